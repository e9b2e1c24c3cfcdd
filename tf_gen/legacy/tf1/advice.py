"""What to say about a name that is not supplied, and about Python 2."""

from __future__ import annotations

import re

# The longest prefix that fits a name is taken. Outside these, a missing name is the script's own mistake.
_SUCCESSORS = {
    "tensorflow": "tf.compat.v1 has no such name; see www.tensorflow.org/guide/migrate",
    "tensorflow.python": "it was private to TensorFlow; look for its public name in tf.compat.v1",
    "tensorflow.estimator": "TensorFlow 2.15.1 is the last to have estimators",
    "tensorflow.examples": "tf.keras.datasets has the tutorials' data",
    "tensorflow.contrib": "tf.contrib was removed, and this part has no successor that tf_gen knows",
    **{
        f"tensorflow.contrib.{name}": successor
        for names, successor in {
            "bayesflow distributions": "TensorFlow Probability replaced it (pip install tensorflow-probability)",
            "crf image opt resampler seq2seq legacy_seq2seq": "it moved to TensorFlow Addons, which has ended",
            "cudnn_rnn rnn": "tf.nn.rnn_cell and tf.keras.layers have the cells that remain",
            "data": "tf.data replaced it",
            "eager": "tf.GradientTape and tf.function replaced it",
            "estimator learn tpu": "tf.estimator replaced it, and ended with TensorFlow 2.15.1",
            "framework layers losses metrics slim training": "tf-slim replaced the module, but lacks this name",
            "gan": "TF-GAN replaced it, and `tf_gen score` gives IS, FID and KID",
            "graph_editor": "nothing replaced it; `import memory_saving_gradients` works without it",
            "lookup": "tf.lookup replaced it",
            "nn": "tf.nn replaced it",
            "quantize": "the TensorFlow Model Optimization Toolkit replaced it",
            "summary": "tf.summary replaced it",
            "tensorboard": "tensorboard.plugins replaced it (pip install tensorboard)",
        }.items()
        for name in names.split()
    },
    "keras": "`keras` is tf.compat.v1.keras here, which has no such name",
    "tensorboard": "TensorFlow no longer brings TensorBoard (pip install tensorboard), or today's lacks it",
    "horovod": "the real Horovod may have it (run `install_horovod`)",
    "scipy.misc": "imageio, Pillow, scipy.special and scipy.datasets replaced that module",
    **{f"numpy.{name}": "numpy-financial replaced it" for name in ("fv", "irr", "npv", "pmt", "pv")},
    **{
        f"numpy.{name}": "see the NumPy 2.0 migration guide"
        for name in (
            *("MachAr", "compat", "deprecate", "disp", "dual", "find_common_type", "issctype", "issubclass_"),
            *(
                "issubsctype",
                "loads",
                "maximum_sctype",
                "obj2sctype",
                "recfromcsv",
                "recfromtxt",
                "safe_eval",
            ),
            *("sctypes", "set_string_function", "warnings", "who"),
        )
    },
}
NUMPY_1 = (
    "NumPy 2 no longer widens small types. For NumPy 1, run in tf_gen's checkout, with Python 3.12 or older: "
    "python3 -m venv .venv-numpy1 && .venv-numpy1/bin/pip install . 'numpy<2', and use that environment's tf_gen"
)
PYTHON_2 = "tf_gen runs Python 3 only. Convert the project with 2to3, and check each `/` between integers"
PYTHON_2_NAMES = {
    *(
        "basestring",
        "cmp",
        "execfile",
        "long",
        "raw_input",
        "reduce",
        "reload",
        "unichr",
        "unicode",
        "xrange",
    ),
    *("ConfigParser", "Queue", "StringIO", "__builtin__", "cPickle", "cStringIO", "urllib2", "urlparse"),
    *("has_key", "iteritems", "iterkeys", "itervalues", "izip", "imap", "ifilter", "maxint"),
}
_PYTHON_2_SYNTAX = re.compile(
    r"""\b(print|exec)\s*[^\s(=.,)]  | \bexcept\b[^(]*,\s*\w+\s*:  | \braise\s+\w+\s*,  | <>  | `
      | \b\d+L\b  | (?<![\w.])0\d+\b  | \bur["']  | \blambda\s*\(  | \bdef\s+\w+\((.*,)?\s*\(""",
    re.VERBOSE,
)


def successor(name: str) -> str | None:
    """What replaced a dotted name, or None if it is of no library that we answer for."""
    while name and name not in _SUCCESSORS:
        name = name.rpartition(".")[0]
    return _SUCCESSORS.get(name)


def short(name: str) -> str:
    return re.sub(r"^tensorflow\.", "tf.", name)


def is_python_2(error: SyntaxError) -> bool:
    return isinstance(error, TabError) or bool(_PYTHON_2_SYNTAX.search(error.text or ""))

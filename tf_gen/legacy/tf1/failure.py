"""Explains why a script fails: it needs a name that is gone, NumPy 1 or Python 2."""

from __future__ import annotations

import ast
import contextlib
import os
import re
import sysconfig
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from tf_gen.errors import UserError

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
    "python3 -m venv .venv-numpy1 && .venv-numpy1/bin/pip install . 'numpy<2' 'tensorflow<2.20', "
    "and use that environment's tf_gen"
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


def _imported(node: ast.AST) -> Iterator[tuple[str, str, str]]:
    """For each import of a statement, give the full name, the local name, and what that stands for."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            root = alias.name.partition(".")[0]
            yield alias.name, alias.asname or root, alias.name if alias.asname else root
    elif isinstance(node, ast.ImportFrom) and not node.level:
        for alias in node.names:
            name = f"{node.module}.{alias.name}".removesuffix(".*")
            yield name, alias.asname or alias.name, name


def _dotted(node: ast.AST, meanings: dict[str, str]) -> str | None:
    if isinstance(node, ast.Attribute):
        parent = _dotted(node.value, meanings)
        return parent and f"{parent}.{node.attr}"
    return meanings.get(node.id) if isinstance(node, ast.Name) else None


def used_names(tree: ast.AST) -> Iterator[tuple[str, int]]:
    """Each full name that is imported, or read from an import, and its line."""
    nodes = list(ast.walk(tree))
    meanings = {local: meaning for node in nodes for _, local, meaning in _imported(node)}
    for node in nodes:
        # As in `slim = tf.contrib.slim`.
        if isinstance(node, ast.Assign) and (meaning := _dotted(node.value, meanings)):
            meanings |= {target.id: meaning for target in node.targets if isinstance(target, ast.Name)}
    reads = [node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)]
    inner = {node.value for node in reads}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from ((name, node.lineno) for name, _, _ in _imported(node))
    for node in reads:
        if node not in inner and (name := _dotted(node, meanings)):
            yield name, node.lineno


OVERFLOW_WARNING = "overflow encountered in scalar"
_LIBRARIES = (
    "<",
    str(Path(__file__).parents[2]) + os.sep,
    *(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib")),
)
# The modules of TensorFlow and Keras know themselves by these names.
_PUBLIC_NAMES = {
    r"^tensorflow\._api\.v2(\.compat\.v1)?": "tensorflow",
    r"^tf_keras\.api\._v1\.keras\.__internal__\.legacy": "tensorflow",
    r"^tf_keras\.api\._v1\.keras": "keras",
}


def _place(file: str | None, line: int | None) -> str:
    path = Path(file or "")
    return f"{path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path}:{line}"


def _missing_name(error: Exception) -> str | None:
    if isinstance(error, ImportError):
        imported = re.match(r"cannot import name '(\w+)' from '([\w.]+)'", str(error))
        name = f"{imported[2]}.{imported[1]}" if imported else error.name
    elif isinstance(error, AttributeError) and isinstance(error.obj, ModuleType):
        name = f"{error.obj.__name__}.{error.name}"
    else:
        name = error.name if isinstance(error, NameError | AttributeError) else None
    for own, public in _PUBLIC_NAMES.items():
        name = name and re.sub(own, public, name)
    return name


def _as_written(name: str, frame: traceback.FrameSummary) -> str:
    """The whole dotted name that a line uses, of which the error names only the missing module."""
    with contextlib.suppress(OSError, SyntaxError):
        for written, line in used_names(ast.parse(Path(frame.filename).read_bytes())):
            if line == frame.lineno and written.startswith(f"{name}."):
                return written
    return name


def _is_numpy_overflow(error: Exception) -> bool:
    words = (OVERFLOW_WARNING, "Python integer ")
    return isinstance(error, RuntimeWarning | OverflowError) and str(error).startswith(words)


def explain(error: Exception) -> str | None:
    """A line or two for such an error, with the script's file and line. None for any other error."""
    if isinstance(error, SyntaxError) and is_python_2(error):
        return f"{_place(error.filename, error.lineno)}: this is Python 2 syntax. {PYTHON_2}."
    frames = traceback.extract_tb(error.__traceback__)
    frame = next((x for x in reversed(frames) if not x.filename.startswith(_LIBRARIES)), frames[-1])
    place, name = _place(frame.filename, frame.lineno), _missing_name(error)
    if isinstance(error, UserError):
        return f"{place}: {error}"
    if _is_numpy_overflow(error):
        return f"{place}: {error}.\n{NUMPY_1}."
    if name is None:
        return None
    if replacement := successor(name := _as_written(name, frame)):
        return f"{place}: {short(name)} is not supplied: {replacement}."
    if PYTHON_2_NAMES.intersection(name.split(".")):
        return f"{place}: {name} belongs to Python 2. {PYTHON_2}."
    return None

"""An ONNX file for one method, through tf2onnx."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen.compat import Tensor, tf
from tf_gen.errors import SettingError
from tf_gen.inference.exports.checking import check, placeholders
from tf_gen.inference.methods import Methods
from tf_gen.inference.module import with_weights
from tf_gen.nn.graphs import ancestors, between
from tf_gen.parallel.devices import Devices

OPSET, LARGEST_FILE = 17, 2**31


def obstacle(methods: Methods[Any], name: str) -> str | None:
    """Say why a method cannot be written, if it cannot."""
    if "seed" in methods.signature(name).parameters:
        return "ONNX has no random draw that takes its seed as an input"
    if name == "decode" and methods.decodes_pixel_by_pixel:
        return "it is a loop over pixels, whose cached rows tf2onnx cannot convert"
    return None


def _without_control_inputs(inputs: list[Tensor], output: Tensor) -> tuple[list[Tensor], Tensor]:
    """The same tensors in a copy of their graph that has no control inputs, and so runs no assertions.

    ONNX has neither, and a constant that waits for an assertion on the inputs could not be folded.
    """
    definition = output.graph.as_graph_def(add_shapes=True)
    for node in definition.node:
        node.input[:] = [name for name in node.input if not name.startswith("^")]
    with tf.Graph().as_default():
        *copies, result = tf.import_graph_def(definition, None, [x.name for x in (*inputs, output)], name="")
    return copies, result


def _folded(inputs: list[Tensor], output: Tensor, name: str) -> Any:
    """The graph with its constants folded, since ONNX has no matrix inverse and no log-determinant."""
    inputs, output = _without_control_inputs(inputs, output)
    needed, varying = ancestors([output]), {x.op for x in inputs}
    for operation in output.graph.get_operations():
        if operation in needed and any(x.op in varying for x in operation.inputs):
            varying.add(operation)
    fixed = list(
        {x.name: x for operation in varying for x in operation.inputs if x.op not in varying}.values()
    )
    with tf.Session(graph=output.graph, config=Devices.find().session_config()) as session:
        values = session.run(fixed)
    with tf.Graph().as_default() as graph:
        given = [tf.placeholder(x.dtype, x.shape, x.op.name) for x in inputs]
        with tf.name_scope("network"):
            (result,) = between([*inputs, *fixed], [output])(*given, *map(tf.constant, values))
        tf.identity(result, name)
    return graph.as_graph_def(add_shapes=True)


def _expm1(context: Any, node: Any, *_: Any) -> None:
    """Convert Expm1, which ONNX lacks. tanh(x / 2) * (exp(x) + 1) keeps the digits that exp(x) - 1 loses."""
    x, dtype = node.input[0], context.get_dtype(node.output[0])
    half, one = (
        context.make_const(f"{node.name}/{value}", np.float32(value).reshape(())).output[0]
        for value in (0.5, 1.0)
    )

    def made(kind: str, *inputs: str) -> str:
        return context.make_node(kind, list(inputs), dtypes=[dtype], shapes=[context.get_shape(x)]).output[0]

    node.type = "Mul"
    context.replace_inputs(node, [made("Tanh", made("Mul", x, half)), made("Add", made("Exp", x), one)])


def _mend_negative_pads(graph: Any) -> None:
    """For a transposed convolution with spare rows at its end, tf2onnx writes pads that ONNX forbids."""
    for node in (node for node in graph.node if node.op_type == "ConvTranspose"):
        for pads in [x for x in node.attribute if x.name == "pads" and min(x.ints) < 0]:
            spare = [max(0, -pad) for pad in pads.ints[2:]]
            node.attribute.add(name="output_padding", type=pads.type, ints=spare)
            pads.ints[2:] = [max(0, pad) for pad in pads.ints[2:]]


def write(methods: Methods[Any], name: str, path: Path) -> str:
    try:
        import onnxruntime
        import tf2onnx
    except ImportError as error:
        raise SettingError(f"Writing ONNX needs {error.name}: pip install 'tf_gen[onnx]'") from error
    if sum(x.nbytes for x in methods.model.arrays.values()) >= LARGEST_FILE:
        raise SettingError("An ONNX file holds 2 GB, and these weights are larger. Use --format saved_model.")
    logging.getLogger("tf2onnx").setLevel(logging.ERROR)
    with tf.Graph().as_default():
        inputs = placeholders(methods, name)
        with with_weights({key: tf.constant(x) for key, x in methods.model.arrays.items()}):
            definition = _folded(list(inputs.values()), methods.apply(name, inputs), name)
    ports = {f"{port}:0": port for port in (*inputs, name)}
    converted, _ = tf2onnx.convert.from_graph_def(
        definition,
        input_names=list(ports)[:-1],
        output_names=list(ports)[-1:],
        opset=OPSET,
        custom_op_handlers={"Expm1": (_expm1, [])},
        tensors_to_rename=ports,
    )
    _mend_negative_pads(converted.graph)
    path.write_bytes(converted.SerializeToString())
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return check(methods, name, lambda given: session.run(None, given)[0])

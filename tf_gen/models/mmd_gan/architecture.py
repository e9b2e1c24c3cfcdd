"""The architecture dictionary, and the layer shapes and variables that follow from it. No TensorFlow.

Shapes here are channels last. The layout only decides how a reshape orders its values, and how some
variables are stored.
"""

from __future__ import annotations

import json
import math
import numbers
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tf_gen.errors import SettingError, did_you_mean

NETWORKS = {"generator": "gen", "discriminator": "dis"}
DEFAULTS: dict[str, Any] = {
    "type": "default",
    "op": "c",
    "kernel": 3,
    "strides": 1,
    "dilation": 1,
    "padding": "SAME",
    "bias": "b",
    "act_nm": None,
    "act": "linear",
    "w_nm": None,
    "act_k": None,
    "in_reshape": None,
    "out_reshape": None,
}
_CHOICES: dict[str, tuple[str | None, ...]] = {
    "type": ("default", "project"),
    "op": ("d", "c", "tc", "dcd", "dck"),
    "padding": ("SAME", "VALID"),
    "bias": ("b", "cb", "bcb", None),
    "act_nm": ("bn", "cbn", None),
    "act": ("linear", "relu", "lrelu", "tanh", "sigmoid", "elu", "selu", "softplus", "softsign"),
    "w_nm": ("s", None),
}
_SPELLINGS: dict[str, dict[Any, Any]] = {
    "type": {None: "default"},
    "padding": {"same": "SAME", "valid": "VALID"},
    "bias": {"bias": "b", True: "b", False: None, "c_bias": "cb"},
    "act_nm": {"BN": "bn", "CBN": "cbn", False: None},
    "act": {None: "linear"},
    "w_nm": {False: None},
}


class Dictionary(dict[str, Any]):
    """A checked dictionary without defaults or unknown keys, so that equal networks compare equal."""

    def __str__(self) -> str:
        sizes = " + ".join(str(len(self[network])) for network in NETWORKS)
        return f"a dictionary of {sizes} layers ({zlib.crc32(json.dumps(self).encode()):08x})"


def _whole(value: Any, what: str, also: int = 1) -> int:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or value % 1 or (value < 1 and value != also):
        raise SettingError(f"{what} must be a whole number from 1, not {value!r}.")
    return int(value)


def _sizes(value: Any, what: str, ranks: tuple[int, ...], also: int = 1) -> list[int]:
    if not isinstance(value, list | tuple) or len(value) not in ranks:
        raise SettingError(f"{what} must be a list of {' or '.join(map(str, ranks))} sizes, not {value!r}.")
    return [_whole(size, f"{what}: a size", also) for size in value]


def _choice(key: str, value: Any, where: str) -> Any:
    if isinstance(value, str | bool | None):
        value = _SPELLINGS.get(key, {}).get(value, value)
    if value not in _CHOICES[key]:
        known = ", ".join(map(str, _CHOICES[key]))
        raise SettingError(f"{where}: the {key} {value!r} is not supported. Use one of {known}.")
    return value


def _layer(given: Any, network: str, number: int) -> dict[str, Any]:
    if not isinstance(given, Mapping) or given.get("name") is None:
        raise SettingError(f"Layer {number} of the {network} must be a dictionary with `name` and `out`.")
    if not re.fullmatch(r"[A-Za-z0-9.][A-Za-z0-9_.-]*", str(given["name"])):
        raise SettingError(f"The layer name {given['name']!r} may hold only A-Z, a-z, 0-9, `_`, `.` and `-`.")
    where = f"Layer {given['name']} of the {network}"
    for key in sorted(map(str, given.keys() - {"name", "out", *DEFAULTS})):
        if hint := did_you_mean(key, DEFAULTS):
            raise SettingError(f"{where} has the unknown key `{key}`.{hint}")
    if given.get("scale") is not None:
        raise SettingError(f"{where}: the key `scale` is not supported. Use `strides`.")
    layer = {key: given.get(key, default) for key, default in DEFAULTS.items()}
    for key in _CHOICES:
        layer[key] = _choice(key, layer[key], where)
    for key in ("kernel", "strides", "dilation"):
        layer[key] = _whole(layer[key], f"{where}: `{key}`")
    for key in ("in_reshape", "out_reshape"):
        if layer[key] is not None:
            layer[key] = _sizes(layer[key], f"{where}: `{key}`", (1, 3), also=-1)
    # The original multiplies by a missing constant, False, and so zeroes the layer.
    constant = (layer["act_k"] or 1) if layer["w_nm"] else None
    if constant is not None and not (isinstance(constant, numbers.Real) and math.isfinite(constant)):
        raise SettingError(f"{where}: `act_k` must be a number, not {constant!r}.")
    layer["act_k"] = None if constant is None else float(constant)
    if layer["act_nm"] == "cbn" or (layer["act_nm"], layer["bias"]) == ("bn", "b"):
        layer["bias"] = None
    changed = {key: value for key, value in layer.items() if value != DEFAULTS[key]}
    return {"name": str(given["name"]), "out": _whole(given.get("out"), f"{where}: `out`"), **changed}


def checked_dictionary(given: Any) -> Dictionary:
    if not isinstance(given, Mapping):
        raise SettingError(f"The architecture must be a dictionary, not {type(given).__name__}.")
    for key in ("input", "code", *NETWORKS):
        if not isinstance(given.get(key), list | tuple) or not given[key]:
            hint = (
                "" if key in given else did_you_mean(key, map(str, given)).replace("mean", "misspell it as")
            )
            raise SettingError(f"The architecture needs `{key}`, a list that is not empty.{hint}")
    if len(given["input"]) > 1:
        raise SettingError(f"`input` must be a list of one shape, like [[3, 32, 32]], not {given['input']}.")
    code = given["code"][0]
    if len(given["code"]) > 1 or not isinstance(code, list | tuple) or not code:
        raise SettingError(f'`code` must be a list of one pair, like [[128, "linear"]], not {given["code"]}.')
    result = Dictionary(
        input=[_sizes(given["input"][0], "`input`", (3,))],
        code=[[_whole(code[0], "The code size"), "linear"]],
    )
    for network in NETWORKS:
        result[network] = [_layer(layer, network, number) for number, layer in enumerate(given[network], 1)]
        names = [layer["name"] for layer in result[network]]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise SettingError(f"The {network} has two layers called {repeated}.")
    return result


def read_dictionary(path: Path) -> Dictionary:
    try:
        return checked_dictionary(json.loads(path.read_bytes()))
    except SettingError as error:
        raise SettingError(f"{path}: {error}") from error
    except ValueError as error:
        raise SettingError(f"{path} is not valid JSON: {error}.") from error


Shape = tuple[int, ...]
FIRST, LAST = "channels_first", "channels_last"
LAYOUTS = {FIRST: FIRST, "NCHW": FIRST, LAST: LAST, "NHWC": LAST}
NORM_MODES = {
    **dict.fromkeys(("default", "PICO", "pico"), "default"),
    **dict.fromkeys(("sn_paper", "PIM", "pim"), "sn_paper"),
}
INITIALIZERS = ("default", "sn_paper", "pg_paper")


class MissingClassesError(SettingError, AssertionError):
    """The original asserts here, and old scripts catch that."""


@dataclass(frozen=True)
class Layer:
    """The keys of the dictionary, with the shapes inside the two reshapes as `takes` and `gives`."""

    scope: str
    takes: Shape
    gives: Shape
    out_reshape: Shape
    type: str
    op: str
    kernel: int
    strides: int
    dilation: int
    padding: str
    bias: str | None
    act_nm: str | None
    act: str
    act_k: float | None

    @property
    def is_convolution(self) -> bool:
        return self.op in ("c", "tc")

    @property
    def is_conditional(self) -> bool:
        options = {self.op, self.bias, self.act_nm, self.type}
        return bool(options & {"dcd", "dck", "cb", "bcb", "cbn", "project"})

    @property
    def sides(self) -> tuple[Shape, Shape]:
        """The input and output of the plain convolution with this kernel; a `tc` layer is its adjoint."""
        return (self.gives, self.takes) if self.op == "tc" else (self.takes, self.gives)

    @property
    def kernel_shape(self) -> Shape:
        taps = (self.kernel, self.kernel) if self.is_convolution else ()
        return (*taps, self.sides[0][-1], self.sides[1][-1])

    @property
    def expands(self) -> bool:
        return math.prod(self.takes) <= math.prod(self.gives)


@dataclass(frozen=True)
class Design:
    image_shape: Shape
    code_size: int
    generator: tuple[Layer, ...]
    discriminator: tuple[Layer, ...]
    image_format: str
    spectral_norm_mode: str
    weight_initializer: str
    # None for a model without labels.
    classes: int | None

    @classmethod
    def of(
        cls,
        architecture: Mapping[str, Any],
        image_format: str = FIRST,
        spectral_norm_mode: str = "default",
        weight_initializer: str = "default",
        classes: int | None = None,
    ) -> Design:
        for what, value, known in (
            ("image format", image_format, LAYOUTS),
            ("spectral-norm mode", spectral_norm_mode, NORM_MODES),
            ("weight initializer", weight_initializer, INITIALIZERS),
        ):
            if value not in known:
                raise SettingError(f"The {what} must be one of {', '.join(known)}, not {value!r}.")
        dictionary, layout = checked_dictionary(architecture), LAYOUTS[image_format]
        try:
            parts = _follow(dictionary, layout)
        except SettingError as error:
            other = LAST if layout == FIRST else FIRST
            try:
                _follow(dictionary, other)
            except SettingError:
                raise error from None
            raise SettingError(
                f"The architecture's shapes are in {other} order, but the image format is {layout} "
                "(see --image_format, or FLAGS.IMAGE_FORMAT)."
            ) from error
        classes = classes if classes and classes > 1 else None
        return cls(*parts, layout, NORM_MODES[spectral_norm_mode], weight_initializer, classes)

    @property
    def layers(self) -> tuple[Layer, ...]:
        return (*self.generator, *self.discriminator)

    @property
    def score_size(self) -> int:
        return self.discriminator[-1].out_reshape[0]

    @property
    def channels_first(self) -> bool:
        return self.image_format == FIRST

    def check_classes(self) -> None:
        layer = next((layer for layer in self.layers if layer.is_conditional), None)
        if layer and not self.classes:
            raise MissingClassesError(
                f"Layer {layer.scope} is conditional, so it needs 2 or more classes (--n-class, or num_class)."
            )

    def stored(self, shape: Shape) -> Shape:
        return in_layout(shape, self.image_format)

    def norms_convolution(self, layer: Layer) -> bool:
        """Whether the layer's spectral norm is that of the convolution, not of a reshaped kernel."""
        return layer.is_convolution and self.spectral_norm_mode == "default"

    def _vector_shape(self, layer: Layer) -> Shape | None:
        if self.norms_convolution(layer):
            return (1, *self.stored(layer.sides[not layer.expands]))
        smaller = min(math.prod(layer.kernel_shape[:-1]), layer.kernel_shape[-1])
        classes = self.classes or 0
        return (
            (*{"dcd": (classes, 1), "dck": (classes,)}.get(layer.op, (1,)), smaller) if smaller > 1 else None
        )

    def variables_of(self, layer: Layer) -> dict[str, Shape]:
        """List the shapes by name within the layer's scope."""
        out, classes = layer.gives[-1], self.classes or 0
        table = (classes, *self.stored((1, 1, out) if layer.is_convolution else (out,)))
        normed, projects = layer.act_k is not None, layer.type == "project"
        shapes = {
            "kernel/kernel": layer.kernel_shape,
            "kernel/c_kernel": {"dcd": (classes, *layer.kernel_shape), "dck": table}.get(layer.op),
            "kernel/SN/in_rand": normed and self._vector_shape(layer),
            "bias/bias": layer.bias in ("b", "bcb") and (out,),
            "bias/c_bias": layer.bias in ("cb", "bcb") and table,
            **dict.fromkeys(("BN/scale", "BN/offset"), layer.act_nm == "cbn" and table),
            **dict.fromkeys(("BN/BN/gamma", "BN/BN/beta"), layer.act_nm == "bn" and (out,)),
            **dict.fromkeys(("BN/BN/moving_mean", "BN/BN/moving_variance"), layer.act_nm and (out,)),
            "project/kernel": projects and (classes, *layer.takes),
            "project/SN/in_rand": projects
            and normed
            and layer.takes > (1,)
            and (1, min(classes, *layer.takes)),
        }
        return {name: shape for name, shape in shapes.items() if isinstance(shape, tuple)}

    def variables(self) -> dict[str, Shape]:
        return {
            f"{x.scope}/{name}": shape for x in self.layers for name, shape in self.variables_of(x).items()
        }


def in_layout(shape: Sequence[int], layout: str) -> Shape:
    """A channels-last shape as `layout` writes it."""
    return (shape[2], *shape[:2]) if len(shape) == 3 and layout == FIRST else tuple(shape)


def _channels_last(shape: Sequence[int], layout: str) -> Shape:
    return (*shape[1:], shape[0]) if len(shape) == 3 and layout == FIRST else tuple(shape)


def _reshaped(shape: Shape, wanted: list[int] | None, layout: str, where: str) -> Shape:
    if wanted is None:
        return shape
    free = math.prod(shape) // abs(math.prod(wanted))
    sizes = [free if size == -1 else size for size in wanted]
    if math.prod(sizes) != math.prod(shape) or wanted.count(-1) > 1:
        raise SettingError(f"{where} cannot reshape {list(in_layout(shape, layout))} to {wanted}.")
    return _channels_last(sizes, layout)


def _output_shape(takes: Shape, keys: Mapping[str, Any], where: str) -> Shape:
    convolves = keys["op"] in ("c", "tc")
    if len(takes) != (3 if convolves else 1):
        needs = "an image" if convolves else "a vector"
        raise SettingError(f"{where} (op {keys['op']}) needs {needs}. Add `in_reshape`.")
    if keys["type"] == "project" and (convolves or keys["out"] != 1):
        raise SettingError(f"{where}: the type `project` needs a dense layer whose `out` is 1.")
    if not convolves:
        return (keys["out"],)
    stride = keys["strides"]
    lost = (keys["kernel"] - 1) * keys["dilation"] * (keys["padding"] == "VALID")
    if keys["op"] == "tc":
        if lost >= stride:
            raise SettingError(f"{where}: with VALID padding, a `tc` kernel cannot be wider than its stride.")
        return (takes[0] * stride, takes[1] * stride, keys["out"])
    if lost >= min(takes[:2]):
        raise SettingError(f"{where}: the kernel is larger than its input of {takes[0]}x{takes[1]}.")
    return (*(-((lost - size) // stride) for size in takes[:2]), keys["out"])


def _layers(dictionary: Mapping[str, Any], network: str, shape: Shape, layout: str) -> tuple[Layer, ...]:
    layers = []
    for given in dictionary[network]:
        keys, where = {**DEFAULTS, **given}, f"Layer {given['name']} of the {network}"
        takes = _reshaped(shape, keys["in_reshape"], layout, where)
        gives = _output_shape(takes, keys, where)
        shape = _reshaped(gives, keys["out_reshape"], layout, where)
        options = {key: keys[key] for key in DEFAULTS if key not in ("w_nm", "in_reshape", "out_reshape")}
        layers.append(Layer(f"{NETWORKS[network]}/{keys['name']}", takes, gives, shape, **options))
    return tuple(layers)


def _follow(
    dictionary: Mapping[str, Any], layout: str
) -> tuple[Shape, int, tuple[Layer, ...], tuple[Layer, ...]]:
    image, code = _channels_last(dictionary["input"][0], layout), dictionary["code"][0][0]
    generator = _layers(dictionary, "generator", (code,), layout)
    if generator[-1].out_reshape != image:
        made = list(in_layout(generator[-1].out_reshape, layout))
        raise SettingError(f"The generator gives {made}, but `input` is {dictionary['input'][0]}.")
    discriminator = _layers(dictionary, "discriminator", image, layout)
    if len(discriminator[-1].out_reshape) != 1:
        raise SettingError("The discriminator must end in a vector of scores. Add `out_reshape`.")
    return image, code, generator, discriminator

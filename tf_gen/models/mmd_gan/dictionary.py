"""The architecture dictionary as users write it: its keys, their defaults, and JSON files of it."""

from __future__ import annotations

import json
import math
import numbers
import re
import zlib
from collections.abc import Mapping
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

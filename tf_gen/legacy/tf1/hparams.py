"""`tf.contrib.training.HParams`. A parameter keeps the type that it was added with."""

from __future__ import annotations

import json
import numbers
import re
from collections.abc import Mapping
from typing import Any

__all__ = ["HParams"]

# name=value, name=[value,...] or name[index]=value
_ASSIGNMENT = re.compile(r"([a-zA-Z][\w.]*)(?:\[\s*(\d+)\s*\])?\s*=\s*(?:([^,\[]*)|\[([^\]]*)\])(?:$|,\s*)")
_BOOLEANS = {"true": True, "True": True, "false": False, "False": False}


def _converted(name: str, kind: type, value: Any) -> Any:
    if kind is type(None):
        return value
    required = [x for x in (str | bytes, numbers.Integral, numbers.Number) if issubclass(kind, x)]
    if not all(isinstance(value, x) for x in required) or issubclass(kind, bool) != isinstance(value, bool):
        raise ValueError(f"Could not cast hparam '{name}' of type '{kind}' from value {value!r}")
    return kind(value)


def _parsed(name: str, kind: type, text: str) -> Any:
    try:
        if kind is bool:
            return _BOOLEANS[text] if text in _BOOLEANS else bool(int(text))
        return kind(text)
    except ValueError:
        raise ValueError(f"Could not parse hparam '{name}' of type '{kind.__name__}' from {text!r}") from None


class HParams:
    def __init__(self, hparam_def: object = None, model_structure: object = None, **values: Any) -> None:
        if hparam_def is not None:
            raise ValueError("An HParamDef is not supplied: give the values as keywords.")
        self._hparam_types: dict[str, tuple[type, bool]] = {}
        self._model_structure = model_structure
        for name, value in values.items():
            self.add_hparam(name, value)

    def add_hparam(self, name: str, value: Any) -> None:
        if getattr(self, name, None) is not None:
            raise ValueError(f"Hyperparameter name is reserved: {name}")
        is_list = isinstance(value, list | tuple)
        if is_list and not value:
            raise ValueError(f"Multi-valued hyperparameters cannot be empty: {name}")
        self._hparam_types[name] = type(value[0] if is_list else value), is_list
        setattr(self, name, value)

    def set_hparam(self, name: str, value: Any) -> None:
        kind, is_list = self._hparam_types[name]
        if isinstance(value, list) != is_list:
            raise ValueError(f"The hyperparameter {name} takes {'a list' if is_list else 'a single value'}.")
        if is_list:
            setattr(self, name, [_converted(name, kind, x) for x in value])
        else:
            setattr(self, name, _converted(name, kind, value))

    def del_hparam(self, name: str) -> None:
        if hasattr(self, name):
            delattr(self, name)
            del self._hparam_types[name]

    def parse(self, values: str) -> HParams:
        found: dict[str, Any] = {}
        position = 0
        while position < len(values):
            if not (match := _ASSIGNMENT.match(values, position)):
                raise ValueError(f"Malformed hyperparameter value: {values[position:]}")
            position, (name, index, single, several) = match.end(), match.groups()
            if name not in self._hparam_types:
                raise ValueError(f"Unknown hyperparameter type for {name}")
            # TensorFlow parsed an index, and then refused to set it.
            if name in found or index is not None:
                raise ValueError(f"The hyperparameter {name} must be assigned once, and whole.")
            kind = self._hparam_types[name][0]
            if several is None:
                found[name] = _parsed(name, kind, single)
            else:
                found[name] = [_parsed(name, kind, x) for x in re.split("[ ,]", several) if x]
        return self.override_from_dict(found)

    def override_from_dict(self, values_dict: Mapping[str, Any]) -> HParams:
        for name, value in values_dict.items():
            self.set_hparam(name, value)
        return self

    set_from_map = override_from_dict

    def parse_json(self, values_json: str) -> HParams:
        return self.override_from_dict(json.loads(values_json))

    def to_json(
        self, indent: int | None = None, separators: tuple[str, str] | None = None, sort_keys: bool = False
    ) -> str:
        return json.dumps(self.values(), indent=indent, separators=separators, sort_keys=sort_keys)

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._hparam_types}

    def get(self, key: str, default: Any = None) -> Any:
        return getattr(self, key) if key in self else default

    def set_model_structure(self, model_structure: object) -> None:
        self._model_structure = model_structure

    def get_model_structure(self) -> object:
        return self._model_structure

    def __contains__(self, key: str) -> bool:
        return key in self._hparam_types

    def __str__(self) -> str:
        return ",".join(f"{name}={value}" for name, value in sorted(self.values().items()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({sorted(self.values().items())})"

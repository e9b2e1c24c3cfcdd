"""Settings as dataclass fields: each carries its flags, its limits, and what changing it means for a run."""

from __future__ import annotations

import dataclasses
import enum
import functools
import math
import numbers
import os
import types
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from tf_gen.errors import SettingError, did_you_mean

# Of the images that one command draws or completes.
MOST_IMAGES = 10_000_000
SEEDS = 2**63

_BY_LIMIT = {
    65536: "batch_size init_batch_size n_batch_train n_batch_test n_batch_init num_samples n_sample "
    "z_dim d_enc num_classes n_class",
    8192: "nr_filters width image_size img_size anchor_size resize image_shape nhwc",
    4096: "nr_gpu",
    1024: "nr_logistic_mix n_comp num_threads n_threads points num_traversal_step",
    512: "nr_resnet nr_blocks resnet_units depth",
    16: "n_levels",
    MOST_IMAGES: "samples",
}
LIMITS = {name: limit for limit, names in _BY_LIMIT.items() for name in names.split()}

# The settings that lower a command's use of memory, the most effective first.
MEMORY_SETTINGS = (
    *(
        "batch_size",
        "n_batch_train",
        "init_batch_size",
        "n_batch_init",
        "n_batch_test",
        "resize",
        "image_size",
    ),
    *("nr_filters", "width", "nr_resnet", "depth"),
)


OptionsT = TypeVar("OptionsT", bound="Options")


class Role(enum.Enum):
    WEIGHTS = "it says what the weights mean, so it must agree with any checkpoint"
    RUN = "it must not change when a run resumes"
    START = "it only says how the run began, so a resume keeps the recorded value"
    NOTED = "a change is accepted, and logged"
    END = "it says when the run ends, and may change at will"
    FREE = "it may change at will"
    COMMAND = "it is about one command, so a run does not remember it"


@dataclass(frozen=True)
class Option:
    help: str
    # Spellings beside --<name>.
    flags: tuple[str, ...]
    # In place of --<name>, where the stored name is not the one that users type.
    long_flag: str | None
    role: Role
    choices: Sequence[Any] | None
    at_least: float | None
    above: float | None
    below: float | None
    at_most: float | None
    # False for a flag that the original lacks; prefixes are tried against the original's first.
    original: bool
    # False for a value that is read from the data or the checkpoint.
    is_flag: bool
    # Whether the value may name a file or a folder that is read. No output replaces that.
    is_input: bool
    # Whether two runs that differ only in this setting are one experiment.
    incidental: bool


def option(
    default: Any,
    *flags: str,
    help: str,
    long_flag: str | None = None,
    role: Role = Role.NOTED,
    choices: Sequence[Any] | None = None,
    at_least: float | None = None,
    above: float | None = None,
    below: float | None = None,
    at_most: float | None = None,
    original: bool = True,
    is_flag: bool = True,
    is_input: bool = False,
    incidental: bool = False,
) -> Any:
    """A field of an `Options` dataclass. Its annotation gives the flag's type; a bool is a switch."""
    details = Option(
        help,
        flags,
        long_flag,
        role,
        choices,
        at_least,
        above,
        below,
        at_most,
        original,
        is_flag,
        is_input,
        incidental,
    )
    return dataclasses.field(default=default, metadata={"option": details})


def our_option(default: Any, *flags: str, **details: Any) -> Any:
    """A setting that the original program lacks, or had fixed in its source."""
    return option(default, *flags, original=False, **details)


def derived(default: Any, *, help: str, role: Role = Role.WEIGHTS) -> Any:
    """A setting without a flag: the data or the checkpoint supplies it."""
    return option(default, help=help, role=role, is_flag=False)


def without_none(annotation: Any) -> Any:
    if isinstance(annotation, types.UnionType):
        return next(member for member in typing.get_args(annotation) if member is not type(None))
    return annotation


def _coerced(value: Any, annotation: Any) -> Any:
    """The value as the annotated type. Text and JSON are loose about numbers and lists."""
    kind = without_none(annotation)
    if value is None and kind is not annotation:
        return None
    if typing.get_origin(kind) is tuple:
        members = typing.get_args(kind)
        items = [value] if isinstance(value, str | numbers.Number) else list(value)
        if members[-1] is not Ellipsis and len(items) != len(members):
            raise ValueError(f"{len(members)} values")
        return tuple(_coerced(item, members[0]) for item in items)
    if kind is bool:
        if value not in (0, 1):
            raise ValueError("true or false")
        return bool(value)
    if kind in (int, float):
        return _number(value, kind)
    if kind is str:
        if not isinstance(value, str | os.PathLike | numbers.Number):
            raise ValueError("text")
        return str(value)
    return value


def _number(value: Any, kind: type) -> int | float:
    wanted = "a whole number" if kind is int else "a finite number"
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(wanted) from None
    if not math.isfinite(number) or (kind is int and number % 1):
        raise ValueError(wanted)
    return int(value) if kind is int and str(value).isdigit() else kind(number)


def _check_limits(value: Any, details: Option, usual_limit: int | None) -> None:
    if details.choices is not None and value not in details.choices:
        raise ValueError("one of " + ", ".join(map(str, details.choices)))
    if details.at_least is not None and value < details.at_least:
        raise ValueError(f"at least {details.at_least}")
    if details.above is not None and value <= details.above:
        raise ValueError(f"above {details.above}")
    if details.below is not None and value >= details.below:
        raise ValueError(f"below {details.below}")
    most = usual_limit if details.at_most is None else details.at_most
    if most is not None and value > most:
        raise ValueError(f"at most {most}")


@dataclass(frozen=True)
class Options:
    """Coerces and checks every field. A subclass adds rules between fields in its own `__post_init__`."""

    @classmethod
    def options(cls) -> dict[str, Option]:
        return {field.name: field.metadata["option"] for field in dataclasses.fields(cls)}

    @classmethod
    @functools.cache
    def annotations(cls) -> dict[str, Any]:
        return typing.get_type_hints(cls)

    @classmethod
    def spelling(cls, name: str) -> str:
        """How a message names the setting."""
        details = cls.options()[name]
        return (details.long_flag or f"--{name}") if details.is_flag else name

    @classmethod
    def checked(cls, name: str, value: Any) -> Any:
        """One setting's value in its own type, or a SettingError."""
        options = cls.options()
        if name not in options:
            raise SettingError(f"There is no setting called {name}.{did_you_mean(name, options)}")
        try:
            result = _coerced(value, cls.annotations()[name])
            for item in result if isinstance(result, tuple) else () if result is None else (result,):
                _check_limits(item, options[name], LIMITS.get(name) if isinstance(item, int) else None)
        except (TypeError, ValueError) as error:
            wanted = error if isinstance(error, ValueError) else "a list"
            raise SettingError(f"{cls.spelling(name)} must be {wanted}, not {value!r}.") from None
        return result

    @classmethod
    def of(cls: type[OptionsT], settings: Mapping[str, Any]) -> OptionsT:
        return cls(**{name: cls.checked(name, value) for name, value in settings.items()})

    def __post_init__(self) -> None:
        for name in self.options():
            object.__setattr__(self, name, self.checked(name, getattr(self, name)))

    def settings(self, *roles: Role) -> dict[str, Any]:
        """All settings, or those with the given roles."""
        options = self.options()
        return {name: getattr(self, name) for name in options if not roles or options[name].role in roles}

    def inputs(self) -> list[str]:
        """The files and folders that these settings name as inputs."""
        values = (getattr(self, name) for name, details in self.options().items() if details.is_input)
        return [x for value in values for x in (value if isinstance(value, tuple) else [value]) if x]

    def replace(self: OptionsT, **changes: Any) -> OptionsT:
        return dataclasses.replace(self, **changes)

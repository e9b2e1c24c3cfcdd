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
# Of the factor by which a grid is enlarged.
MOST_SCALE = 64

# Each is far above any published use. Without them, a few zeros too many would fill the memory for minutes.
MOST_BATCH, MOST_WIDTH, MOST_DEPTH = 65536, 8192, 512

T = TypeVar("T")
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
    """The flags, the limits and the traits of one setting."""

    help: str
    # Spellings beside --<name>.
    flags: tuple[str, ...] = ()
    # In place of --<name>, where the stored name is not the one that users type.
    long_flag: str | None = None
    # The name that every family has for it, such as `learning_rate`. Several settings may share one.
    alias: str | None = None
    role: Role = Role.NOTED
    choices: Sequence[object] | None = None
    at_least: float | None = None
    above: float | None = None
    below: float | None = None
    at_most: float | None = None
    # False for a flag that the original lacks; prefixes are tried against the original's first.
    original: bool = True
    # False for a value that is read from the data or the checkpoint.
    is_flag: bool = True
    # Whether the value may name a file or a folder that is read. No output replaces that.
    is_input: bool = False
    # Whether two runs that differ only in this setting are one experiment.
    incidental: bool = False
    # Whether it is the original's way to name data. Typing it sets aside the --data that a run recorded.
    names_data: bool = False
    # Whether a loaded model takes the value that its run had.
    is_inherited: bool = True
    # Whether a lower value needs less memory.
    uses_memory: bool = False


def option(default: Any, *flags: str, help: str, **traits: Any) -> Any:
    """A field of an `Options` dataclass, with the `traits` of an `Option`. A bool is a switch."""
    return dataclasses.field(default=default, metadata={"option": Option(help, flags, **traits)})


def our_option(default: Any, *flags: str, **details: Any) -> Any:
    """A setting that the original program lacks, or had fixed in its source."""
    return option(default, *flags, original=False, **details)


def derived(default: Any, *, help: str, role: Role = Role.WEIGHTS, **traits: Any) -> Any:
    """A setting without a flag: the data or the checkpoint supplies it."""
    return option(default, help=help, role=role, is_flag=False, **traits)


def filled(setting: T | None) -> T:
    """A setting that is None only until the data, the checkpoint or a default fills it in."""
    assert setting is not None
    return setting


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


def _check_limits(value: Any, details: Option) -> None:
    if details.choices is not None and value not in details.choices:
        raise ValueError("one of " + ", ".join(map(str, details.choices)))
    if details.at_least is not None and value < details.at_least:
        raise ValueError(f"at least {details.at_least}")
    if details.above is not None and value <= details.above:
        raise ValueError(f"above {details.above}")
    if details.below is not None and value >= details.below:
        raise ValueError(f"below {details.below}")
    if details.at_most is not None and value > details.at_most:
        raise ValueError(f"at most {details.at_most}")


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
    def aliases(cls) -> dict[str, list[str]]:
        """The settings behind each name that all families share."""
        found: dict[str, list[str]] = {}
        for name, details in cls.options().items():
            if details.alias:
                found.setdefault(details.alias, []).append(name)
        return found

    @classmethod
    def without_aliases(cls, typed: Mapping[str, Any]) -> dict[str, Any]:
        """The typed settings under this family's own names."""
        settings = dict(typed)
        for alias, names in cls.aliases().items():
            if alias not in settings:
                continue
            for name in names:
                value = cls.checked(name, typed[alias])
                if cls.checked(name, settings.setdefault(name, value)) != value:
                    raise SettingError(f"--{alias} and {cls.spelling(name)} disagree. Give one.")
            del settings[alias]
        return settings

    @classmethod
    def with_stored_names(cls, keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Python keywords are the long flags, and a few settings are stored under other names than those."""
        stored = {x.long_flag.removeprefix("--"): name for name, x in cls.options().items() if x.long_flag}
        return {stored.get(name, name): value for name, value in keywords.items()}

    @classmethod
    def taken_from(cls: type[OptionsT], keywords: Mapping[str, Any]) -> tuple[OptionsT, dict[str, Any]]:
        """These options from some of the keywords, and the other keywords."""
        keywords, own = cls.with_stored_names(keywords), cls.options()
        rest = {name: x for name, x in keywords.items() if name not in own}
        return cls.of({name: x for name, x in keywords.items() if name in own}), rest

    @classmethod
    def checked(cls, name: str, value: Any) -> Any:
        """One setting's value in its own type, or a SettingError."""
        options = cls.options()
        if name not in options:
            raise SettingError(f"There is no setting called {name}.{did_you_mean(name, options)}")
        try:
            result = _coerced(value, cls.annotations()[name])
            if result is not None:
                for item in result if isinstance(result, tuple) else [result]:
                    _check_limits(item, options[name])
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

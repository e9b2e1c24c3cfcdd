"""Turns an `Options` dataclass into command-line flags, and a JSON file into settings."""

from __future__ import annotations

import argparse
import json
import re
import typing
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, NoReturn

from tf_gen.errors import NotFoundError, SettingError, did_you_mean
from tf_gen.outputs import OVERWRITE_HELP
from tf_gen.settings.options import Options, without_none


class Parser(argparse.ArgumentParser):
    """Its mistakes are one line, without the usage."""

    def __init__(self, **keywords: Any) -> None:
        super().__init__(allow_abbrev=False, **keywords)
        # Whether flags that it does not know are a family's, to be parsed later.
        self.keeps_other_flags = False
        # What is done to the words before they are parsed.
        self.rewrite: Callable[[Sequence[str]], Sequence[str]] = list
        # argparse would take -1e-3 for a flag.
        self._negative_number_matcher = re.compile(r"^-\.?\d")

    @property
    def flags(self) -> Collection[str]:
        return self._option_string_actions

    def error(self, message: str) -> NoReturn:
        raise SettingError(f"{message}. See {self.prog} --help.")

    def parse(self, words: Sequence[str]) -> argparse.Namespace:
        """The arguments, with the `words` as they were typed and any `other_flags`."""
        if not self.keeps_other_flags:
            return argparse.Namespace(**self.parse_all(self.rewrite(words)), words=words)
        arguments, other_flags = self.parse_known_args(self.rewrite(words))
        return argparse.Namespace(**vars(arguments), words=words, other_flags=other_flags)

    def parse_all(self, argv: Sequence[str]) -> dict[str, Any]:
        arguments, unknown = self.parse_known_args(argv)
        if unknown:
            hint = did_you_mean(unknown[0].partition("=")[0], self.flags)
            raise SettingError(f"Unknown argument {unknown[0]}.{hint or f' See {self.prog} --help.'}")
        return vars(arguments)


def add_options(
    parser: Any, kind: type[Options], names: Collection[str] | None = None, short_flags: bool = True
) -> None:
    """A flag appears among the parsed arguments only if it was typed. Values stay text until `checked`."""
    for name, details in kind.options().items():
        is_wanted = details.is_flag if names is None else name in names
        if not is_wanted:
            continue
        annotation, default = without_none(kind.annotations()[name]), kind.__dataclass_fields__[name].default
        flags = [flag for flag in details.flags if short_flags or flag.startswith("--")]
        flags = sorted(
            dict.fromkeys([details.long_flag or f"--{name}", *flags]), key=lambda flag: flag.startswith("--")
        )
        keywords: dict[str, Any] = {"dest": name, "default": argparse.SUPPRESS}
        text = details.help.replace("%", "%%")
        if annotation is bool:
            # Help shows the flag that changes the default. The other undoes a preset or a JSON file.
            on, off = (
                (argparse.SUPPRESS, f"turn off what is on by default: {text}")
                if default
                else (text, argparse.SUPPRESS)
            )
            if default and details.original:
                on = f"{text} (default: on)"
            parser.add_argument(*flags, action="store_true", help=on, **keywords)
            parser.add_argument(f"--no_{name}", action="store_false", help=off, **keywords)
            continue
        if typing.get_origin(annotation) is tuple:
            members = typing.get_args(annotation)
            annotation, keywords["nargs"] = members[0], "+" if members[-1] is Ellipsis else len(members)
        if details.choices:
            text += f": {', '.join(map(str, details.choices))}"
        if default not in (None, "", ()):
            text += f" (default: {default})"
        parser.add_argument(
            *flags, metavar={int: "N", float: "X"}.get(annotation, "TEXT"), help=text, **keywords
        )


def add_overwrite(parser: Parser) -> None:
    parser.add_argument("--overwrite", action="store_true", help=OVERWRITE_HELP)


def expand_prefixes(argv: Sequence[str], kind: type[Options], others: Collection[str]) -> list[str]:
    """An exact name wins; a prefix is tried against the original's flags first, and then against ours."""
    tiers: list[dict[str, str]] = [
        {},
        {flag: flag for flag in (*others, *(f"--{x}" for x in kind.aliases()))},
    ]
    for name, details in kind.options().items():
        for flag in (kind.spelling(name), *details.flags) if details.is_flag else ():
            tiers[0 if details.original else 1].setdefault(flag, kind.spelling(name))

    def expanded(argument: str) -> str:
        flag, equals, value = argument.partition("=")
        if not flag.startswith("--") or flag == "--" or any(flag in tier for tier in tiers):
            return argument
        for tier in tiers:
            matches = sorted({full for spelling, full in tier.items() if spelling.startswith(flag)})
            if len(matches) > 1:
                raise SettingError(f"{flag} is ambiguous: it could be {' or '.join(matches)}.")
            if matches:
                return matches[0] + equals + value
        return argument

    return [expanded(argument) for argument in argv]


def read_settings(path: Path, kind: type[Options]) -> dict[str, Any]:
    """A JSON object whose keys are long flags."""
    if not path.is_file():
        raise NotFoundError(f"The settings file {path} does not exist.")
    try:
        settings = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise SettingError(f"{path} is not valid JSON: {error}.") from error
    if not isinstance(settings, dict):
        raise SettingError(f"{path} must hold one JSON object of settings.")
    try:
        return {name: kind.checked(name, value) for name, value in kind.without_aliases(settings).items()}
    except SettingError as error:
        raise SettingError(f"{path}: {error}") from error

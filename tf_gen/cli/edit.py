"""Change images with a model: swap, interpolate, translate, traverse, or move an attribute."""

from __future__ import annotations

import argparse

from tf_gen.cli.flags import Parser
from tf_gen.cli.model_arguments import add_model_arguments, open_model


def add_arguments(parser: Parser) -> None:
    add_model_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    model, options = open_model(arguments, "edit")
    with model:
        model.edit(**options)

"""The public names for a family of your own: a variant of one of ours, or a new model."""

from __future__ import annotations

from typing import Any

from tf_gen.compat import tf
from tf_gen.finding import find_family as family
from tf_gen.models import Family
from tf_gen.models.glow.couplings import Coupling
from tf_gen.models.new.config import Config
from tf_gen.models.new.network import Definition
from tf_gen.models.pixelcnn.heads import ChannelHead as Head
from tf_gen.models.pixelcnn.layers import Layers, gated_resnet
from tf_gen.nn.fast.products import conv2d, conv2d_transpose
from tf_gen.nn.norms import batch_norm
from tf_gen.nn.randomness import Randomness
from tf_gen.nn.weights import glorot_uniform, normal, template, weight
from tf_gen.optim.custom import CustomOptimizer as Optimizer
from tf_gen.settings import options

__all__ = [
    "Config",
    "Coupling",
    "Definition",
    "Family",
    "Head",
    "Layers",
    "Optimizer",
    "Randomness",
    "batch_norm",
    "conv2d",
    "conv2d_transpose",
    "family",
    "gated_resnet",
    "glorot_uniform",
    "new_family",
    "normal",
    "option",
    "template",
    "tf",
    "weight",
]


def option(default: Any, *flags: str, help: str, fixed: bool = True, **limits: Any) -> Any:
    """Declare a flag as a field of a `Config`. The field's annotation gives its type.

    A `fixed` flag is part of the model, so checkpoints remember it. Any other may change when a run resumes.
    The `limits` are `choices`, `at_least`, `above`, `below` and `at_most`.
    """
    role = options.Role.WEIGHTS if fixed else options.Role.NOTED
    return options.our_option(default, *flags, help=help, role=role, **limits)


def new_family(name: str, definition: type[Definition], config: type[Config] = Config) -> Family:
    """Make the family of a new model, from a subclass of `Definition` and one of `Config`."""
    return Family("", "new").derive(name, network=definition, config=config)

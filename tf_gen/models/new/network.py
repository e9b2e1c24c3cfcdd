"""What the author of a new model writes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tf_gen.compat import Tensor, tf
from tf_gen.errors import SettingError
from tf_gen.models.new.config import Config
from tf_gen.nn.randomness import Randomness

SCOPE = "model"


class Definition:
    """A subclass writes `network` and `loss`, and `sample` if the model can draw images.

    `inputs["images"]` is a float32 NHWC batch on the scale 0..255, and its shape is static.
    With --class_conditional, `inputs["labels"]` holds an int32 label for each image.
    """

    def __init__(self, config: Config, training: bool) -> None:
        self.config, self.training = config, training
        self.network = tf.make_template(SCOPE, self.network)  # type: ignore[method-assign]

    def network(self, *arguments: Any, **keywords: Any) -> Any:
        """Create every variable here. All calls share them."""
        raise SettingError(f"{type(self).__name__} has no method `network`.")

    def loss(self, inputs: Mapping[str, Tensor], random: Randomness) -> Tensor | Mapping[str, Tensor]:
        """Return each image's loss, or such tensors by name, of which `loss` is the one to descend."""
        raise SettingError(f"{type(self).__name__} has no method `loss`.")

    def sample(self, inputs: Mapping[str, Tensor], random: Randomness) -> Tensor:
        """Return new images of the shape of `inputs["images"]`, which are black. `inputs` has a `temperature`."""
        raise SettingError(
            f"A {self.config.FAMILY} model cannot sample: {type(self).__name__} has no such method."
        )


def scores_of(definition: Definition, inputs: Mapping[str, Tensor], random: Randomness) -> dict[str, Tensor]:
    """Apply the definition's loss to uint8 images, and check what it did. The first score is `loss`."""
    images, name = tf.cast(inputs["images"], tf.float32), f"{type(definition).__name__}.loss"
    given = definition.loss({**inputs, "images": images}, random)
    scores = dict(given) if isinstance(given, Mapping) else {"loss": given}
    if "loss" not in scores or not all(x.shape.is_compatible_with(images.shape[:1]) for x in scores.values()):
        raise SettingError(
            f"{name} must return one value for each image, or such tensors with a `loss` among them."
        )
    if outside := [x.op.name for x in tf.global_variables() if not x.op.name.startswith(f"{SCOPE}/")]:
        raise SettingError(f"{name} creates the variable {outside[0]}. Create every variable in `network`.")
    return {"loss": scores.pop("loss"), **scores}

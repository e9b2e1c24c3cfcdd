"""The Learners of models with a latent code, which can also traverse it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tf_gen.data.mask_generators import MaskGenerator, get_generator
from tf_gen.errors import SettingError
from tf_gen.legacy.vae.feeding import Pictures
from tf_gen.legacy.vae.learner import Folder, Learner
from tf_gen.models.vae import original
from tf_gen.models.vae.commands import traversal_codes
from tf_gen.models.vae.config import Config, EditOptions


class LatentModelLearner(Learner):
    def __init__(
        self, nr_gpu: int, save_dir: Folder, img_size: int, z_dim: int, exp_name: str = "default"
    ) -> None:
        super().__init__(nr_gpu, save_dir, img_size, exp_name)
        self.z_dim = z_dim


class ControlledPixelVAELearner(LatentModelLearner):
    def __init__(
        self, nr_gpu: int, save_dir: Folder, img_size: int, z_dim: int, phase: str, exp_name: str = "default"
    ) -> None:
        self.phase = Config.checked("phase", phase)
        super().__init__(nr_gpu, save_dir, img_size, z_dim, exp_name)

    def given(self, masks: np.ndarray) -> np.ndarray:
        return masks if self.phase == "ce" else np.zeros_like(masks)

    def inpainting(
        self,
        eval_mgen: MaskGenerator,
        layout: tuple[int, int] = (10, 10),
        same_inputs: bool = False,
        use_mask_at: Folder | None = None,
    ) -> None:
        """Restore the checkpoint, and complete the first test images."""
        self.restore()
        data, stored = self._first("test", layout[0] * layout[1]), f"{eval_mgen.name}_{self.data_set}.npz"
        pictures = self.sample(data, eval_mgen, same_inputs, use_mask_at or stored)
        self.write_grids(lambda kind: f"inpainting_{self.data_set}_{kind}.png", pictures, layout)

    def _codes(self, x: np.ndarray, mask: np.ndarray, options: EditOptions) -> np.ndarray:
        mean = self.posterior("z_mu", x, mask)
        assert mean is not None
        return traversal_codes(mean[0], options).reshape(-1, mean.shape[1])

    def latent_traversal(
        self,
        context: np.ndarray,
        traversal_range: Sequence[float] = (-6, 6),
        num_traversal_step: int = 13,
        mgen: MaskGenerator | None = None,
    ) -> Pictures:
        """Complete the one image `context` for each value of each coordinate, a coordinate after another."""
        options = EditOptions.of(
            {"traversal_range": traversal_range, "num_traversal_step": num_traversal_step}
        )
        x = self.scaled(np.reshape(context, (1, self.img_size, self.img_size, -1)))
        mask = self._masks(mgen or get_generator("full", self.img_size), 1)
        z = self._codes(x, mask, options)
        return self.pictures(np.repeat(x, len(z), axis=0), np.repeat(mask, len(z), axis=0), z)

    def _test_image(self, image_id: int) -> np.ndarray:
        images = self._first("test", image_id + 1)
        if not 0 <= image_id < len(images):
            raise SettingError(f"There is no test image {image_id}.")
        return images[image_id]

    def traverse(self, eval_mgen: MaskGenerator, image_id: int = 0) -> None:
        self.restore()
        pictures = self.latent_traversal(self._test_image(image_id), mgen=eval_mgen)
        name = f"traverse_{self.data_set}_{{}}_{image_id}_{eval_mgen.name}.png"
        columns, kinds = len(pictures[0]) // self.z_dim, map(self.pixels.as_uint8, pictures)
        original.write_grids(lambda kind: self.results.parent / name.format(kind), columns, *kinds)

    def inspect(self, image_id: int = 0, num_traversal_step: int | None = None) -> None:
        """Act as `traverse`, but encode the whole image and redraw every pixel."""
        self.restore()
        options = EditOptions(num_traversal_step=num_traversal_step or 13)
        x = self.scaled(self._test_image(image_id)[None])
        z = self._codes(x, np.ones(x.shape[:3], np.float32), options)
        nothing = np.zeros((len(z), *x.shape[1:3]), np.float32)
        # Phase ce has only ever drawn pixels that the encoder did not see.
        seen = np.ones_like(nothing) if self.phase == "pvae" else nothing
        drawn = self.complete(np.repeat(x, len(z), axis=0), seen, nothing, z)
        path = self.results.parent / f"inspect_{self.data_set}_sample_{image_id}.png"
        original.write_grid(path, self.pixels.as_uint8(drawn), options.num_traversal_step)

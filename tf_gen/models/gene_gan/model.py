"""A trained GeneGAN: swaps, interpolations and gradients. It needs the encoder and the decoder alone."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from tf_gen.compat import Tensor, tf
from tf_gen.data.image_set import ImageSet
from tf_gen.errors import DataError, SettingError
from tf_gen.inference import methods, model, probe
from tf_gen.models.gene_gan import commands, original
from tf_gen.models.gene_gan.config import SIZE_MULTIPLE, Config, EditOptions, SwapConfig, critic_cells
from tf_gen.models.gene_gan.data import Data
from tf_gen.models.gene_gan.network import Networks
from tf_gen.optim.gradients import plain_gradients


class Methods(methods.Methods[SwapConfig]):
    NAMES: ClassVar[tuple[str, ...]] = ("encode", "decode")

    @functools.cached_property
    def network(self) -> Networks:
        return self.model.NETWORK(self.config, training=False)

    def probe(self) -> list[Tensor]:
        code = self.encode(probe.pattern([1, *self.image_shape], 0, 255))
        return [code, self.decode(code)]

    @property
    def code_shape(self) -> tuple[int, ...]:
        return (*(side // SIZE_MULTIPLE for side in self.config.size), self.config.code_size)

    def check_images(self, shape: tuple[int, ...]) -> None:
        if shape[2:] != (3,) or shape[0] % SIZE_MULTIPLE or shape[1] % SIZE_MULTIPLE:
            raise DataError(
                f"Images must be RGB, with sides that are multiples of {SIZE_MULTIPLE}, not {shape}."
            )

    def check_codes(self, shape: tuple[int, ...]) -> None:
        if shape[2:] != (self.config.code_size,):
            raise DataError(
                f"Codes must be [N,H/8,W/8,{self.config.code_size}], and each of these is {shape}."
            )

    def encode(self, x: Tensor) -> Tensor:
        return self.network.encode(x)

    def decode(self, z: Tensor) -> Tensor:
        return self.network.decode(z)

    def channel_gradient(self, x: Tensor, channel: Tensor) -> Tensor:
        """For each image, the gradient of the sum of one channel of its code."""
        sums = tf.reduce_sum(self.encode(x), axis=[1, 2])
        return plain_gradients(sums, [x], tf.one_hot(channel, sums.shape[1]))[0]


class SwapModel(model.Model[SwapConfig]):
    """The base of a trained GeneGAN or DNA-GAN.

    Images are on the scale 0..255: one or a batch, grey, RGB or RGBA, of any size. Results are float32 RGB.
    """

    CONFIG: ClassVar[type[SwapConfig]]
    DATA: ClassVar[type[Data]] = Data
    FORMAT: ClassVar[type[original.Format]] = original.Format
    METHODS = Methods
    NETWORK: ClassVar[type[Networks]] = Networks
    SWAP_FILES: ClassVar[tuple[str, ...]]
    methods: Methods

    @property
    def trained_for(self) -> tuple[str, ...]:
        """The attributes, if the checkpoint recorded them."""
        recorded = self.provenance.settings if self.provenance else {}
        return self.config.attribute_names if self.config.ATTRIBUTE_SETTING in recorded else ()

    @property
    def image_shape(self) -> tuple[int, ...]:
        return (*self.config.size, 3)

    def _size_for(self, height: int, width: int) -> tuple[int, int]:
        """The size to work at. An original's checkpoint shows only an area, so an input of that area is kept."""
        config = self.config
        fits = not (height % SIZE_MULTIPLE or width % SIZE_MULTIPLE)
        if config.image_shape is None and fits and critic_cells(height, width) == config.critic_cells:
            return height, width
        return config.size

    def prepared(self, *images: ArrayLike) -> list[np.ndarray]:
        """Each argument as a batch of RGB floats, all of the size that the model works at."""
        batches = [commands.as_batch(x) for x in images]
        size = self._size_for(*batches[0].shape[1:3])
        return [commands.resized_for_editing(batch, size) for batch in batches]

    def pieces(self, swap_list: Sequence[int] | int) -> list[slice]:
        indices, count = np.ravel(swap_list), self.config.piece_count
        if not len(indices) or indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >= count:
            allowed = f"from 0 to {count - 1}" if count > 1 else "0, since the model has one attribute"
            raise SettingError(
                f"--swap_list must be {allowed}, not {' '.join(map(str, indices)) or 'empty'}."
            )
        return [self.config.piece(int(index)) for index in indices]

    def count_attributes(self, names: Sequence[str]) -> int:
        """Check any `names` that the user gave against those of training, if the checkpoint recorded them."""
        known = self.trained_for
        if names and known and tuple(names) != known:
            raise SettingError(
                f"-a is {' '.join(names)}, but the model was trained for {' '.join(known)}. "
                "Leave it out; --swap_list chooses among a model's attributes."
            )
        if len(names) > self.config.piece_count:
            raise SettingError(
                f"-a names {len(names)} attributes, but the model has {self.config.piece_count}."
            )
        return len(names) or self.config.piece_count

    def _encode(self, images: np.ndarray) -> np.ndarray:
        return self.run(self.methods.encode, x=images)

    def encode(self, x: ArrayLike) -> np.ndarray:
        """The codes, [N, H/8, W/8, channels]. `config.piece(i)` is attribute i's slice of the last axis."""
        return self._encode(*self.prepared(x))

    def decode(self, z: ArrayLike) -> np.ndarray:
        codes = np.asarray(z, np.float32)
        self.methods.check_codes(codes.shape[1:])
        return self.run(self.methods.decode, z=codes)

    def swap(
        self, x: ArrayLike, target: ArrayLike, swap_list: Sequence[int] = (0,)
    ) -> tuple[np.ndarray, np.ndarray]:
        """x with the target's attributes, and the target without them. One image may face a batch."""
        pieces = self.pieces(swap_list)
        codes = [self._encode(images) for images in self.prepared(x, target)]
        if len({len(code) for code in codes} - {1}) > 1:
            raise DataError(f"There are {len(codes[1])} targets for {len(codes[0])} images.")
        gaining, losing = (code.copy() for code in np.broadcast_arrays(*codes))
        for piece in pieces:
            gaining[..., piece], losing[..., piece] = codes[1][..., piece], 0
        return self.decode(gaining), self.decode(losing)

    def _one_of_each(self, *images: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The images as one batch, and their codes."""
        batch = np.concatenate(self.prepared(*images))
        if len(batch) != len(images):
            raise DataError("An interpolation takes single images, not batches.")
        return batch, self._encode(batch)

    def _blends(self, codes: np.ndarray, *mixtures: tuple[slice, np.ndarray]) -> np.ndarray:
        """Decode the first code with each piece replaced by a weighted sum; weights are [..., codes]."""
        shape = mixtures[0][1].shape[:-1]
        blended = np.broadcast_to(codes[0], (*shape, *codes.shape[1:])).copy()
        for piece, weights in mixtures:
            blended[..., piece] = np.tensordot(weights, codes[..., piece], 1)
        images = self.decode(blended.reshape(-1, *codes.shape[1:]))
        return images.reshape(*shape, *images.shape[1:])

    def interpolation(
        self, x: ArrayLike, target: ArrayLike, num: int = 2, swap_list: Sequence[int] = (0,)
    ) -> np.ndarray:
        """A row: x, then x with 1/num, 2/num, ... of the target's piece in place of its own."""
        (images, codes), num = self._one_of_each(x, target), EditOptions.checked("num", num)
        weights = np.outer(np.arange(1, num + 1) / num, (0, 1))
        return np.hstack([images[0], *self._blends(codes, (self.pieces(swap_list)[0], weights))])

    def matrix(
        self,
        x: ArrayLike,
        targets: Sequence[Any],
        size: Sequence[int] = (3, 3),
        swap_list: Sequence[int] = (0,),
    ) -> np.ndarray:
        """A grid of x with the piece blended between four targets, which stand at the corners."""
        if len(targets) != 4:
            raise SettingError(f"A matrix takes 4 targets, not {len(targets)}.")
        (images, codes), (s, t) = self._one_of_each(x, *targets), commands.grid_shares(size)
        weights = np.stack([0 * s, (1 - s) * (1 - t), (1 - s) * t, s * (1 - t), s * t], -1)
        tiles = self._blends(codes, (self.pieces(swap_list)[0], weights))
        return commands.framed(tiles, dict(zip(((0, 0), (0, -1), (-1, 0), (-1, -1)), images[1:])))

    def interpolation2(
        self,
        x: ArrayLike,
        targets: Sequence[Any],
        size: Sequence[int] = (3, 3),
        swap_list: Sequence[int] = (0, 1),
    ) -> np.ndarray:
        """A grid in which one attribute moves to the first target's downwards, and another to the second's."""
        if self.config.piece_count < 2:
            raise SettingError("interpolation2 needs a DNA-GAN with two or more attributes.")
        pieces = self.pieces(swap_list)
        if len(targets) != 2 or len(pieces) != 2 or pieces[0] == pieces[1]:
            raise SettingError(
                "interpolation2 takes 2 --targets, and a --swap_list of two different attributes."
            )
        (images, codes), (s, t) = self._one_of_each(x, *targets), commands.grid_shares(size)
        weights = np.stack([1 - s, s, 0 * s], -1), np.stack([1 - t, 0 * t, t], -1)
        tiles = self._blends(codes, *zip(pieces, weights))
        return commands.framed(tiles, dict(zip(((0, 0), (-1, 0), (0, -1)), images)))

    def gradients(self, x: ArrayLike, index: int = 0) -> np.ndarray:
        """For each channel of an attribute's piece, give the gradient of its sum at one image: [c,H,W,3]."""
        image, channels = self._one_of_each(x)[0], np.arange(self.config.code_size)[self.pieces(index)[0]]
        copies = np.broadcast_to(image, (len(channels), *image.shape[1:]))
        return self.run(self.methods.channel_gradient, x=copies, channel=channels)

    def swap_pictures(
        self, x: ArrayLike, target: ArrayLike, swap_list: Sequence[int] = (0,)
    ) -> list[np.ndarray]:
        """The pictures of the original's swap mode, one for each of SWAP_FILES."""
        raise NotImplementedError

    def edit(self, **options: Any) -> None:
        """Write what `tf_gen edit` writes. The keywords are its long flags."""
        commands.edit(self, EditOptions.of(options))

    def split_to_score(self, **options: Any) -> str | None:
        # The attribute decides which images are opened.
        self.require(self.config.ATTRIBUTE_SETTING, "the score")
        return None

    def score(self, images: ImageSet, indices: np.ndarray, seed: int) -> dict[str, np.ndarray]:
        """The cycle terms: the mean absolute error over 255, a piece being zeroed where its attribute is absent."""
        names = self.config.attribute_names
        if not names or not images.attributes.keys() >= set(names):
            raise DataError(f"Scoring needs images marked with the model's attributes ({', '.join(names)}).")
        (x,) = self.prepared(images[indices])
        codes, errors = self._encode(x), []
        for index, name in enumerate(names):
            own = codes.copy()
            own[images.attributes[name][indices] < 0, ..., self.config.piece(index)] = 0
            errors.append(np.abs(self.decode(own) - x).mean(axis=(1, 2, 3)) / 255)
        return {"cycle_error": np.mean(errors, axis=0)}


class Model(SwapModel):
    CONFIG = Config
    SWAP_FILES: ClassVar[tuple[str, ...]] = ("out1.jpg", "out2.jpg")

    def swap_pictures(
        self, x: ArrayLike, target: ArrayLike, swap_list: Sequence[int] = (0,)
    ) -> list[np.ndarray]:
        return [images[0] for images in self.swap(x, target, swap_list)]

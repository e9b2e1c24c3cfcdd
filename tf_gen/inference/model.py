"""The base of what `tf_gen.load` returns: weights, with a graph and a session of their own."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from tf_gen.checkpoints import catalog
from tf_gen.checkpoints.checkpoint import name_newest, write_checkpoint
from tf_gen.compat import Tensor
from tf_gen.data.image_set import ImageSet
from tf_gen.data.in_memory import DataSource
from tf_gen.data.layout.labels import label_number
from tf_gen.errors import SettingError
from tf_gen.inference import probe
from tf_gen.inference.arguments import checked_images
from tf_gen.inference.checkpoint_format import CheckpointFormat
from tf_gen.inference.data import Data
from tf_gen.inference.evaluation import Evaluation, choose_images, choose_reference, score
from tf_gen.inference.held_out import Provenance
from tf_gen.inference.methods import Methods
from tf_gen.inference.module import as_module
from tf_gen.inference.runner import Arrays, Runner, TensorMethod, join_rows
from tf_gen.inference.sample_scores import SampleTest
from tf_gen.outputs import Outputs
from tf_gen.parallel.cluster import Cluster
from tf_gen.parallel.devices import Devices
from tf_gen.report.progress import phase
from tf_gen.report.tables import facts_html, facts_text
from tf_gen.settings.config import ConfigT, RunConfig, Shapes
from tf_gen.settings.options import Options
from tf_gen.settings.reading import Reading

ModelT = TypeVar("ModelT", bound="Model[Any]")
EXACT = "the exact likelihood"
_BATCHES_IN_A_CALL = 16


class Model(Generic[ConfigT]):
    """A trained model, for NumPy arrays.

    Its `METHODS` define it on tensors. The methods here check arrays, draw noise on the host, and `run` those.
    """

    CONFIG: ClassVar[type[RunConfig]]
    DATA: ClassVar[type[Data[Any]]] = Data
    # The class that describes the networks. A variant has a subclass in its place.
    NETWORK: ClassVar[Any]
    METHODS: ClassVar[type[Methods[Any]]] = Methods
    FORMAT: ClassVar[type[CheckpointFormat[Any]]] = CheckpointFormat
    # True in a family of a user's own, whose checkpoints store a probe of its code.
    IS_A_USERS: ClassVar[bool] = False
    # Images per evaluation; results do not depend on it.
    batch_size = 16
    # Images in a batch of the cached sampler. By default it follows the memory at hand.
    sampling_batch: int | None = None
    # The bits per channel that a likelihood is for.
    bit_depth = 8

    def __init__(
        self,
        config: ConfigT,
        arrays: Mapping[str, np.ndarray],
        step: int | None = None,
        weights: str | None = None,
        devices: Devices | None = None,
    ) -> None:
        """`arrays` holds the weights under their variables' names."""
        self.config, self.step, self.weights = config, step, weights or self.FORMAT.DEFAULT_WEIGHTS
        self.family: str = config.FAMILY
        self.data = self.DATA(config)
        self.provenance: Provenance | None = None
        # The split whose scores chose this checkpoint, if it was opened as the best.
        self.chosen_on: str | None = None
        # The settings that neither the checkpoint nor the user gave. They hold defaults, which no result may rest on.
        self.unknown: set[str] = set()
        # The checkpoint's trained variables that --ignore_unused has left out.
        self.unused_variables: list[str] = []
        self.show_progress = False
        # The checkpoint key of each weight, where it is not the variable's name.
        self.stored_keys: Mapping[str, str] = {}
        self.runner = Runner(config, arrays, devices or Devices.find())
        self.methods: Methods[ConfigT] = self.METHODS(self)

    @classmethod
    def checkpoint_format(cls) -> CheckpointFormat[Any]:
        return cls.FORMAT(cls.CONFIG, cls.NETWORK)

    @property
    def network(self) -> Any:
        """The family's network, in the model's own graph."""
        return self.methods.network

    @functools.cached_property
    def _probe_tensors(self) -> Sequence[Tensor]:
        with self.runner.building():
            return self.methods.probe()

    def variable_shapes(self) -> Shapes:
        """The shape of each variable that the networks need."""
        _ = self._probe_tensors
        return self.runner.variable_shapes()

    def probe_arrays(self) -> Sequence[np.ndarray]:
        """The networks' outputs on the probe, in float32 whatever the model's own precision."""
        if self.config.precision != "bfloat16":
            return self.runner.fetch_exactly(self._probe_tensors)
        config = self.config.replace(precision="float32")
        with type(self)(config, self.arrays, devices=self.runner.devices) as exact:
            return exact.probe_arrays()

    def sampler_probe(self) -> probe.Digest:
        """A digest that changes with the code that draws samples. Our own families need none."""
        return probe.digest(self.probe_arrays()) if self.IS_A_USERS else []

    def require(self, name: str, purpose: str) -> None:
        """Refuse to go on from the default of a setting that the checkpoint does not show."""
        if name in self.unknown:
            raise SettingError(f"The checkpoint does not show --{name}, which {purpose} needs. Give it.")

    def outputs(self, overwrite: bool, inputs: Iterable[str | None] = ()) -> Outputs:
        """The guard on a command's output files. It protects the run's inputs as well as the command's."""
        run = self.provenance
        of_the_run = [*run.config.inputs(), *run.record.get("inputs", ())] if run else []
        return Outputs(overwrite, [*inputs, *self.config.inputs(), *of_the_run])

    @property
    def parameter_count(self) -> int:
        return sum(int(array.size) for array in self.arrays.values())

    @property
    def classes(self) -> int | None:
        """The number of labels, for a class-conditional model."""
        return self.config.classes

    @property
    def image_shape(self) -> tuple[int, ...] | None:
        """The height, width and channels that the model works at, where no input decides them."""
        return self.config.image_shape

    @property
    def class_names(self) -> tuple[str, ...]:
        """The name of each label, if the model was trained on classes that had names."""
        return self.config.class_names or ()

    def label_number(self, label: str) -> int:
        """The label of the class that `--label` gives by its name or its number."""
        return label_number(label, self.class_names)

    def tensor_methods(self) -> Methods[ConfigT]:
        """The methods for a module or an export."""
        if not self.methods.names:
            raise SettingError(
                f"A {self.family} model has no methods for tensors, so it stays within tf_gen."
            )
        return self.methods

    def as_module(self) -> Any:
        """Give the model as a `tf.Module`, whose methods take and give tensors. It outlives this object."""
        return as_module(self.tensor_methods())

    def score_meaning(self, **options: Any) -> str:
        """Say what `bits_per_dim` is, given the options of `evaluate`. Only figures of one meaning compare."""
        return EXACT

    def export(self, folder: str | os.PathLike[str]) -> None:
        """Write the weights alone, under the keys that they had, with the settings that give them meaning."""
        arrays = {self.stored_keys.get(name, name): array for name, array in self.arrays.items()}
        state, prefix = {**self.config.stored(), "step": self.step}, Path(folder, "model.ckpt")
        state["settings"] = {name: x for name, x in state["settings"].items() if name not in self.unknown}
        known = self.provenance.settings if self.provenance else {}
        state["training"] = {name: known[name] for name in state["training"] if name in known}
        if self.provenance:
            state |= self.provenance.usage.as_state()
        if self.chosen_on:
            state["chosen_on"] = self.chosen_on
        if self.IS_A_USERS:
            state["probe"] = {self.weights: probe.repeatable_digest(self.probe_arrays)}
        if catalog.exists(prefix):
            raise SettingError(f"{folder} holds a model already. Export to a new folder.")
        write_checkpoint(prefix, arrays, state)
        name_newest(prefix)

    @property
    def arrays(self) -> Mapping[str, np.ndarray]:
        """The weights, under their variables' names."""
        return self.runner.weights

    def set_weights(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.runner.set_weights(arrays)

    def close(self) -> None:
        """Free the session, as leaving a `with` block does."""
        self.runner.close()

    def __enter__(self: ModelT) -> ModelT:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(self, method: TensorMethod, /, **arguments: Any) -> Any:
        """The NumPy form of one of `self.methods`. Arrays go through it in batches; other arguments are constants."""
        return self.runner.run(method, arguments, self.batch_size)

    def checked_images(self, x: ArrayLike, floats: bool = False) -> np.ndarray:
        """A user's images as an array that the tensor methods accept."""
        images = checked_images(x, self.methods.channels, floats)
        self.methods.check_images(images.shape[1:])
        return images

    def in_chunks(
        self,
        indices: np.ndarray,
        work: Callable[[np.ndarray], Arrays],
        what: str,
        size: int | None = None,
    ) -> Arrays:
        """Call `work` on `size` indices at a time, by default a batch for each device, to keep memory bounded."""
        size, results = size or self.batch_size * self.runner.workers(), []
        with phase(what, len(indices), shown=self.show_progress) as bar:
            for start in range(0, len(indices), size):
                results.append(work(indices[start : start + size]))
                bar.update(min(size, len(indices) - start))
        return join_rows(results)

    def sampling_plan(self, count: int, ranks: int = 1, **options: Any) -> tuple[int, int]:
        """Choose the batch size for `count` samples over some ranks, and how many to ask for in one call."""
        return self.batch_size, _BATCHES_IN_A_CALL * self.batch_size * self.runner.workers()

    def split_to_score(self, **options: Any) -> str | None:
        """The split that `evaluate` takes with these options, if not the test images."""
        return None

    def score(self, images: ImageSet, indices: np.ndarray, seed: int) -> Arrays:
        """Score `images[indices]`, with one value each. Any noise is keyed by (seed, index)."""
        raise SettingError(f"A {self.family} model gives images no score.")

    def score_images(self, images: ImageSet, seed: int = 0, cluster: Cluster | None = None) -> Evaluation:
        """The mean of each score, counting every image once; the ranks of a cluster share the work."""

        def share(indices: np.ndarray) -> Arrays:
            return self.in_chunks(indices, lambda chunk: self.score(images, chunk, seed), "scoring")

        per_image = (cluster or Cluster()).map_shares(len(images), share)
        summary: dict[str, Any] = {name: float(np.mean(x, dtype=np.float64)) for name, x in per_image.items()}
        non_finite = int(np.sum(~np.isfinite(next(iter(per_image.values())))))
        return Evaluation({**summary, "count": len(images), "non_finite": non_finite}, per_image)

    def evaluate(
        self, data: DataSource | None = None, *, split: str | None = None, seed: int = 0, **options: Any
    ) -> dict[str, Any]:
        """Score the model, and give the dict of `tf_gen evaluate --json`. `options` are that command's long flags.

        `data` defaults to the run's own. Images that the model was trained on are left out, unless `split` asks.
        """
        reading, options = Reading.taken_from(options)
        test, options = SampleTest.taken_from(options)
        options = self.config.SUBCOMMAND_OPTIONS.get("evaluate", Options).of(options).settings()
        chosen = choose_images(self, data, split, reading, prefer=self.split_to_score(**options))
        return score(self, chosen, seed, options, choose_reference(self, test, data, split, reading)).record

    def _facts(self) -> dict[str, Any]:
        return {
            "model": self.family,
            "step": self.step,
            "weights": self.weights,
            "parameters": self.parameter_count,
        }

    def __repr__(self) -> str:
        return facts_text(self._facts())

    def _repr_html_(self) -> str:
        return facts_html(self._facts())

    def figure_record(
        self,
        evaluation: Evaluation,
        images: ImageSet,
        facts: Mapping[str, Any],
        seed: int,
        options: Mapping[str, Any],
    ) -> dict[str, Any]:
        """The record of a figure: the scores, and everything that they depend on. `facts` describe the images."""
        meaning = self.score_meaning(**options) + (", given the label" if self.classes else "")
        return {
            "family": self.family,
            "step": self.step,
            "chosen_on": self.chosen_on,
            **evaluation.summary,
            "standard_error": evaluation.standard_error,
            "parameters": self.parameter_count,
            **facts,
            **({"bits_per_dim_is": meaning} if "bits_per_dim" in evaluation.summary else {}),
            "conditional": bool(self.classes),
            "weights": self.weights,
            "bit_depth": self.bit_depth,
            "image_shape": list(images.shape),
            "precision": self.config.precision,
            "data_fingerprint": images.fingerprint,
            "seed": seed,
            "options": {name: x for name, x in options.items() if x is not None},
            "unused_variables": self.unused_variables,
        }

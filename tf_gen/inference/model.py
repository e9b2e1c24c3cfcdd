"""The base of what `tf_gen.load` returns: weights, with a graph and a session of their own."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from tf_gen.checkpoints import catalog
from tf_gen.checkpoints.checkpoint import Checkpoint, name_newest, write_checkpoint
from tf_gen.checkpoints.state import check_shape, write_state
from tf_gen.compat import Session, Tensor, exact_products, tf
from tf_gen.data.image_set import ImageSet
from tf_gen.data.layout.labels import label_number
from tf_gen.data.usage import Usage
from tf_gen.errors import CheckpointError, DataError, SettingError
from tf_gen.inference import probe
from tf_gen.inference.data import Data
from tf_gen.inference.methods import Methods
from tf_gen.inference.module import as_module
from tf_gen.inference.sweeper import Sweeper
from tf_gen.inference.unused import refuse_unless_ignored, unused_variables
from tf_gen.nn.style import Style, styled
from tf_gen.optim.packing import by_name
from tf_gen.optim.polyak import shadow_key
from tf_gen.outputs import Outputs
from tf_gen.parallel.cluster import Cluster
from tf_gen.parallel.devices import Devices
from tf_gen.parallel.memory import host_bytes
from tf_gen.report.progress import phase
from tf_gen.settings.config import ConfigT, RunConfig, Shapes

ModelT = TypeVar("ModelT", bound="Model[Any]")
Arrays = dict[str, np.ndarray]
EXACT = "the exact likelihood"
# The key in a training's host-side state. An average with more of its initial value than this is not used.
INITIAL_SHARE, MOST_INITIAL_SHARE = "initial_share", 0.01
_BATCHES_IN_A_CALL = 16
_OPTIMIZER_KEY = re.compile(r"(^|/)(Variable(_\d+)?|ExponentialMovingAverage|(Adam|RMSProp|Momentum)\w*)$")


@dataclass(frozen=True)
class Evaluation:
    summary: dict[str, Any]
    # One value per image, in the order of the data. The first entry is the family's main score.
    per_image: Arrays

    @property
    def standard_error(self) -> float | None:
        """The main score's standard error over the images. A score of a whole set, or of one image, has none."""
        values = next(iter(self.per_image.values()), np.empty(0))
        if len(values) < 2 or not np.isfinite(values).all():
            return None
        return float(np.std(values, ddof=1, dtype=np.float64) / np.sqrt(len(values)))


@dataclass(frozen=True)
class Provenance:
    """What one of our checkpoints knows of the run that wrote it."""

    # The settings that were stored, and the same with defaults for the rest.
    settings: Mapping[str, Any]
    config: RunConfig
    usage: Usage
    # run.json. A checkpoint away from it does not know where its data lay.
    record: Mapping[str, Any]
    prefix: Path
    # The data that the run was given as Python objects, by setting, for as long as the program holds its `Run`.
    objects: Mapping[str, Any] = field(default_factory=dict)


class Model(Generic[ConfigT]):
    """Each part of the graph is built, and given its weights, when it is first needed."""

    CONFIG: ClassVar[type[RunConfig]]
    DATA: ClassVar[type[Data[Any]]] = Data
    # The class that describes the networks. A variant has a subclass in its place.
    NETWORK: ClassVar[Any]
    METHODS: ClassVar[type[Methods]] = Methods
    # True in a family of a user's own, whose checkpoints store a probe of its code.
    IS_A_USERS: ClassVar[bool] = False
    # The keys of the weights start with one of these.
    SCOPES: ClassVar[tuple[str, ...]] = ("model/",)
    # Networks that only training uses, such as critics. A checkpoint may hold them.
    TRAINING_SCOPES: ClassVar[tuple[str, ...]] = ()
    # By the end of its name, each weight that only a conditional model has, and the axis of its classes.
    CLASS_AXES: ClassVar[Mapping[str, int | None]] = {}
    # `ema` or `raw`: whichever is behind the family's published figure.
    DEFAULT_WEIGHTS: ClassVar[str] = "raw"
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
        self.config, self.step, self.weights = config, step, weights or self.DEFAULT_WEIGHTS
        self.family: str = config.FAMILY
        self.arrays, self.data = arrays, self.DATA(config)
        self.provenance: Provenance | None = None
        # The split whose scores chose this checkpoint, if it was opened as the best.
        self.chosen_on: str | None = None
        # The settings that nothing has told. They hold defaults, which no result may rest on.
        self.unknown: set[str] = set()
        # The checkpoint's trained variables that --ignore_unused has left out.
        self.unused_variables: list[str] = []
        self.show_progress = False
        self._devices = devices or Devices.find()
        self._style = Style(config.precision == "bfloat16", products=not self._devices.gpus)
        self.graph = tf.Graph()
        self.session = tf.Session(graph=self.graph, config=self._devices.session_config())
        self._functions: dict[Any, tuple[dict[str, Tensor], dict[str, Tensor]]] = {}
        # The variables that each session has been given.
        self._loaded: dict[Session, set[str]] = {}
        self._sweeper: Sweeper | None = None
        self._probe: Sequence[Tensor] | None = None
        self._stored_keys: Mapping[str, str] = {}

    @classmethod
    def settings_in(cls, shapes: Shapes, prefix: Path) -> dict[str, Any] | None:
        """Read the settings from a checkpoint's variables, some perhaps `Assumed`. None means another family."""
        return {}

    @classmethod
    def weight_keys(cls, keys: Collection[str], weights: str) -> dict[str, str]:
        """Variable name to checkpoint key, for `raw` or `ema` weights. Empty if there are no such."""
        own = [key for key in keys if key.startswith(cls.SCOPES)]
        raw = {key: key for key in own if not _OPTIMIZER_KEY.search(key)}
        names = (key.removesuffix(shadow_key("")) for key in own if key.endswith(shadow_key("")))
        shadows = {name: shadow_key(name) for name in names}
        if weights == "ema":
            return {**raw, **shadows} if shadows else {}
        return raw if raw.keys() >= shadows.keys() else {}

    @classmethod
    def default_weights(cls, initial_share: float) -> str:
        """The family's own choice, but never an average that is still partly the initial weights."""
        return "raw" if initial_share > MOST_INITIAL_SHARE else cls.DEFAULT_WEIGHTS

    @classmethod
    def initial_share(cls, checkpoint: Checkpoint) -> float:
        """The part of the checkpoint's Polyak averages that is still their initial value."""
        return float(checkpoint.state.get("memory", {}).get(INITIAL_SHARE, 0.0))

    @classmethod
    def choose_weights(cls, checkpoint: Checkpoint, weights: str | None) -> tuple[str, dict[str, str]]:
        """The kind asked for; by default the family's, or the other if the checkpoint has only that."""
        if weights not in (None, "ema", "raw"):
            raise SettingError(f"--weights must be ema or raw, not {weights!r}.")
        kinds = [weights] if weights else [cls.default_weights(cls.initial_share(checkpoint)), "raw", "ema"]
        for kind in kinds:
            if keys := cls.weight_keys(checkpoint.shapes, kind):
                return kind, keys
        raise CheckpointError(f"{checkpoint.prefix} holds no {weights or 'usable'} weights (see --weights).")

    @classmethod
    def original_step(cls, checkpoint: Checkpoint) -> int | None:
        """How many steps an original's checkpoint has taken, if it shows that."""
        return None

    @classmethod
    def from_checkpoint(
        cls: type[ModelT],
        checkpoint: Checkpoint,
        config: Any,
        weights: str | None,
        devices: Devices | None = None,
    ) -> ModelT:
        weights, keys = cls.choose_weights(checkpoint, weights)
        step = checkpoint.state["step"] if checkpoint.state else cls.original_step(checkpoint)
        arrays = {name: checkpoint[key] for name, key in keys.items()}
        arrays |= {
            name: np.array(x, np.float32) for name, x in checkpoint.state.get("statistics", {}).items()
        }
        model = cls(config, arrays, step, weights, devices)
        model._stored_keys, model.chosen_on = keys, checkpoint.chosen_on
        try:
            shapes = model.variable_shapes()
            model.unused_variables = cls.check_unused(checkpoint, shapes, config.ignore_unused)
            for name in filter(arrays.__contains__, shapes):
                check_shape(keys[name], arrays[name].shape, shapes[name])
        except BaseException:
            model.close()
            raise
        return model

    @classmethod
    def check_unused(cls, checkpoint: Checkpoint, used: Collection[str], ignore: bool) -> list[str]:
        found = unused_variables(checkpoint, used, cls.SCOPES)
        found = [name for name in found if not name.startswith(cls.TRAINING_SCOPES)]
        refuse_unless_ignored(checkpoint, found, ignore)
        return found

    def build_networks(self) -> Sequence[Tensor]:
        """Apply each network to a `probe.pattern`, and give the outputs. The graph then has every variable."""
        raise NotImplementedError

    def _probe_tensors(self) -> Sequence[Tensor]:
        if self._probe is None:
            with self._building(self._devices.names[0]):
                self._probe = self.build_networks()
        return self._probe

    def variable_shapes(self) -> Shapes:
        self._probe_tensors()
        return {x.op.name: tuple(x.shape) for x in self.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)}

    def probe_arrays(self) -> Sequence[np.ndarray]:
        """The networks' outputs on the probe, in float32 whatever the model's own precision."""
        if self._style.bfloat16:
            with type(self)(
                self.config.replace(precision="float32"), self.arrays, devices=self._devices
            ) as exact:
                return exact.probe_arrays()
        tensors = self._probe_tensors()
        self._load_new_variables(self.session)
        with exact_products():
            return self.session.run(tensors)

    def sampler_probe(self) -> probe.Digest:
        """What shows that the code which draws samples has changed. Our own families need none."""
        return probe.digest(self.probe_arrays()) if self.IS_A_USERS else []

    def require(self, name: str, purpose: str) -> None:
        """Refuse to go on from the default of a setting that the checkpoint does not show."""
        if name in self.unknown:
            raise SettingError(f"The checkpoint does not show --{name}, which {purpose} needs. Give it.")

    def outputs(self, overwrite: bool, inputs: Iterable[str | None] = ()) -> Outputs:
        """The rule for a command's outputs. It protects the run's inputs as well as the command's."""
        run = self.provenance
        of_the_run = [*run.config.inputs(), *run.record.get("inputs", ())] if run else []
        return Outputs(overwrite, [*inputs, *self.config.inputs(), *of_the_run])

    @contextmanager
    def _building(self, device: str) -> Iterator[None]:
        with self.graph.as_default(), tf.device(device), styled(self._style):
            yield

    @property
    def parameter_count(self) -> int:
        return sum(int(array.size) for array in self.arrays.values())

    @property
    def classes(self) -> int | None:
        """The number of labels, for a class-conditional model."""
        return getattr(self.config, "classes", None)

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

    def tensor_methods(self) -> Methods:
        methods = self.METHODS(self)
        if not methods.names:
            raise SettingError(
                f"A {self.family} model has no methods for tensors, so it stays within tf_gen."
            )
        return methods

    def as_module(self) -> Any:
        """Give the model as a `tf.Module`, whose methods take and give tensors. It outlives this object."""
        return as_module(self.tensor_methods())

    def score_meaning(self, **options: Any) -> str:
        """Say what `bits_per_dim` is, given the options of `evaluate`. Only figures of one meaning compare."""
        return EXACT

    def export(self, folder: str | os.PathLike[str]) -> None:
        """Write the weights alone, under the keys that they had, with the settings that give them meaning."""
        arrays = {self._stored_keys.get(name, name): array for name, array in self.arrays.items()}
        state, prefix = {**self.config.stored(), "step": self.step}, Path(folder, "model.ckpt")
        state["settings"] = {name: x for name, x in state["settings"].items() if name not in self.unknown}
        known = self.provenance.settings if self.provenance else {}
        state["training"] = {name: known[name] for name in state["training"] if name in known}
        if self.provenance:
            state |= self.provenance.usage.as_state()
        if self.chosen_on:
            state["chosen_on"] = self.chosen_on
        if self.IS_A_USERS:
            state["probe"] = {self.weights: probe.digest(self.probe_arrays())}
        if catalog.exists(prefix):
            raise SettingError(f"{folder} holds a model already. Export to a new folder.")
        write_checkpoint(prefix, arrays, state)
        name_newest(prefix)

    def set_weights(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.arrays, self._loaded = arrays, {}
        if self._sweeper:
            self._sweeper.forget_weights()

    def close(self) -> None:
        self.session.close()
        if self._sweeper:
            self._sweeper.session.close()

    def __enter__(self: ModelT) -> ModelT:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def compute(
        self,
        name: str,
        build: Callable[..., Mapping[str, Tensor]],
        inputs: Mapping[str, np.ndarray | None],
        batch_size: int | None = None,
        pixel_by_pixel: bool = False,
    ) -> Arrays:
        """Run `build(**placeholders)` over the inputs in batches, spread over the devices.

        Inputs and results have one row per image; an input that is None is left out. The graph is kept
        under `name` and the inputs' shapes, so `name` must hold whatever else `build` depends on.
        Work that goes `pixel_by_pixel` has small operations, which --jit compiles into one.
        """
        arrays = {key: value for key, value in inputs.items() if value is not None}
        count, size = len(next(iter(arrays.values()))), batch_size or self.batch_size
        if not count:
            raise DataError("There are no images to work on.")
        starts = range(0, count, size)
        if pixel_by_pixel and self.config.jit:
            build = styled(compiled=True, products=False)(build)
        functions = [self._function(name, build, arrays, x) for x in self._devices.names[: len(starts)]]
        session, feeds = self.session, [dict[Tensor, np.ndarray]() for _ in functions]
        if pixel_by_pixel and self._sweeps:
            self._sweeper = self._sweeper or Sweeper(self.graph, self._devices)
            self._load_new_variables(session := self._sweeper.session)
            feeds = [self._sweeper.prepared(outputs["images"]) for _, outputs in functions]
        self._load_new_variables(session)

        def run(number: int) -> Arrays:
            (placeholders, outputs), feed = functions[number % len(functions)], feeds[number % len(functions)]
            rows = slice(starts[number], starts[number] + size)
            return session.run(outputs, feed | {x: arrays[key][rows] for key, x in placeholders.items()})

        if (workers := min(len(starts), self.workers(pixel_by_pixel))) == 1:
            return join_rows([run(number) for number in range(len(starts))])
        with ThreadPoolExecutor(workers) as threads:
            return join_rows(list(threads.map(run, range(len(starts)))))

    @property
    def has_gpus(self) -> bool:
        return bool(self._devices.gpus)

    @property
    def _sweeps(self) -> bool:
        return not (self.has_gpus or self.config.jit)

    def workers(self, pixel_by_pixel: bool = False) -> int:
        """How many batches are worked on at once."""
        return max(len(self._devices.names), self._devices.cores if pixel_by_pixel and self._sweeps else 1)

    def memory_per_worker(self) -> int:
        """The bytes that fall to each batch of work that goes pixel by pixel."""
        if self.has_gpus:
            return min(x.memory_limit_bytes for x in self.session.list_devices() if x.device_type == "GPU")
        return host_bytes() // (self._devices.neighbours * self.workers(pixel_by_pixel=True))

    def _function(
        self, name: str, build: Callable[..., Mapping[str, Tensor]], arrays: Arrays, device: str
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        key = (name, device, *((key, x.shape[1:], x.dtype) for key, x in arrays.items()))
        if key not in self._functions:
            with self._building(device):
                placeholders = {
                    key: tf.placeholder(x.dtype, [None, *x.shape[1:]]) for key, x in arrays.items()
                }
                self._functions[key] = placeholders, dict(build(**placeholders))
        return self._functions[key]

    def _load_new_variables(self, session: Session) -> None:
        variables = self.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
        loaded = self._loaded.setdefault(session, set())
        if len(variables) > len(loaded):
            state = by_name(variable for variable in variables if variable.op.name not in loaded)
            write_state(session, state, self.arrays)
            loaded.update(state)

    def in_chunks(
        self,
        indices: np.ndarray,
        work: Callable[[np.ndarray], Arrays],
        what: str,
        size: int | None = None,
    ) -> Arrays:
        """Call `work` on `size` indices at a time, by default a batch for each device, to keep memory bounded."""
        size, results = size or self.batch_size * self.workers(), []
        with phase(what, len(indices), shown=self.show_progress) as bar:
            for start in range(0, len(indices), size):
                results.append(work(indices[start : start + size]))
                bar.update(min(size, len(indices) - start))
        return join_rows(results)

    def sampling_plan(self, count: int, ranks: int = 1, **options: Any) -> tuple[int, int]:
        """Choose the batch size for `count` samples over some ranks, and how many to ask for in one call."""
        return self.batch_size, _BATCHES_IN_A_CALL * self.batch_size * self.workers()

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

    def figure_record(
        self,
        evaluation: Evaluation,
        images: ImageSet,
        facts: Mapping[str, Any],
        seed: int,
        options: Mapping[str, Any],
    ) -> dict[str, Any]:
        """The scores, with all that says what they are. `facts` tell where the images come from."""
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


def join_rows(results: list[Arrays]) -> Arrays:
    return {key: np.concatenate([result[key] for result in results]) for key in results[0]}

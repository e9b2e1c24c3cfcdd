"""The checks that a variant passes before it trains, and the parts from which families make their own.

A wrong variant often gives a better figure than a right one. The checks run a shallow copy of its network with
perturbed weights, since a layer that starts at zero would hide whatever lies behind it.
"""

from __future__ import annotations

import contextlib
import difflib
import functools
import inspect
import logging
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tf_gen.checkpoints.state import read_state, write_state
from tf_gen.compat import Session, Tensor, Variable, exact_products, tf
from tf_gen.data.splits import TrainingData
from tf_gen.errors import SettingError
from tf_gen.optim.gradients import recording_gradients
from tf_gen.optim.packing import by_name
from tf_gen.parallel.cluster import Cluster
from tf_gen.parallel.devices import Devices
from tf_gen.settings.config import RunConfig
from tf_gen.training.base import Training, build_training

# The checks run on the CPU, whose plain convolutions leave an output's bits alone if its inputs are the same.
_CPU = Devices(("/cpu:0",))
# The number of images in each batch that `check_causal` runs.
CAUSAL_BATCH = 8
# The pixels that are tried: as many as this many multiplications allow, within these limits.
_CAUSAL_BUDGET, _FEWEST_CUTS, _MOST_CUTS = 1e11, 28, 224
# A variable may have a zero gradient by chance, so it gets this many batches and perturbations.
_GRADIENT_TRIES = 4
# The names of what other families let a variant replace. On the wrong class they would do nothing.
_HOOKS = (
    *("block", "features", "head", "step", "coupling", "generator", "discriminator", "encoder", "decoder"),
    *("critic", "encode", "context", "parameters", "loss", "optimizer", "schedule"),
)


class VariantError(SettingError):
    """A variant would give a wrong model or a wrong figure."""


def check_variant(kind: type[Training[Any]], config: RunConfig, data: TrainingData) -> None:
    """Raise a `VariantError` that says what is wrong with a family's networks or loss, and where."""
    calls = _Calls()
    network = calls.watched(kind.MODEL.NETWORK)
    watched: Any = type("Training", (kind,), {"MODEL": type("Model", (kind.MODEL,), {"NETWORK": network})})
    config = config.replace(nr_gpu=1, jit=False, precision="float32")
    try:
        with exact_products():
            watched.check_networks(config)
            _check_gradients(watched, kind.small_config(config), data)
        calls.check(kind.LOSSES)
    except VariantError as error:
        raise VariantError(f"{config.FAMILY} fails a check, so it was not trained: {error}") from error


def _perturb(session: Session, variables: Sequence[Variable], seed: int) -> None:
    """Add noise to the variables. It is smaller where a unit has many inputs."""
    random, state = np.random.default_rng(seed), by_name(variables)
    perturbed = {
        name: random.normal(x, min(0.1, 0.5 / math.sqrt(math.prod(x.shape[:-1]))))
        for name, x in read_state(session, state).items()
    }
    write_state(session, state, perturbed)


@contextlib.contextmanager
def perturbed_session() -> Iterator[Session]:
    """A session on the default graph with perturbed weights."""
    with tf.Session(config=_CPU.session_config(for_training=True)) as session:
        session.run(tf.global_variables_initializer())
        _perturb(session, tf.trainable_variables(), seed=0)
        yield session


# Every variable gets a gradient


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Hide the log of the shallow copy, whose settings are not the user's."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)


def _check_gradients(kind: type[Training[Any]], config: RunConfig, data: TrainingData) -> None:
    with tf.Graph().as_default(), contextlib.ExitStack() as stack:
        with recording_gradients() as gradients, _quietly():
            training = build_training(kind, config, data, Cluster(), _CPU)
        stack.callback(training.close)
        variables = [x for x in tf.trainable_variables() if not training.is_unused_by_design(x.op.name)]
        for name in (x.op.name for x in variables):
            if name not in gradients:
                scopes = " or ".join((*kind.MODEL.FORMAT.SCOPES, *kind.MODEL.FORMAT.TRAINING_SCOPES))
                raise VariantError(f"no optimizer trains the variable {name}. Create it under {scopes}.")
            if gradients[name] is None:
                raise _no_gradient(name, "the loss does not depend on it, or only through a stopped gradient")
        # A GAN's loss may compare scores only with each other, so that the last biases cancel.
        zero = {x.op.name: gradients[x.op.name] for x in variables if not (kind.IS_GAN and len(x.shape) == 1)}
        towers = training.towers
        session = stack.enter_context(tf.Session(config=_CPU.session_config(for_training=True)))
        initializer = tf.global_variables_initializer()
        for draw in range(_GRADIENT_TRIES):
            session.run(initializer)
            _perturb(session, tf.trainable_variables(), seed=draw)
            inputs = towers.element(towers.batches, draw, 0)
            found = session.run(zero, {towers.inputs[name]: x for name, x in inputs.items()})
            if not (zero := {name: x for name, x in zero.items() if not np.any(found[name])}):
                return
    raise _no_gradient(next(iter(zero)), f"its gradient is zero in each of {_GRADIENT_TRIES} batches")


def _no_gradient(name: str, reason: str) -> VariantError:
    return VariantError(
        f"the variable {name} would never be trained: {reason}. If it is meant to stay fixed, create it with "
        "trainable=False."
    )


# Every replacement is called


def _is_a_users(code: Any) -> bool:
    return (inspect.isfunction(code) or inspect.isclass(code)) and not re.match(
        r"(tf_gen|builtins|abc|typing|dataclasses)\b", code.__module__
    )


def _names_in(code: Any) -> set[str]:
    """The attributes and the globals that a code object, or any function within it, refers to."""
    return set(code.co_names).union(*(_names_in(x) for x in code.co_consts if inspect.iscode(x)))


class _Calls:
    """Notes which methods of a user's classes are called."""

    def __init__(self) -> None:
        self._methods: dict[type, dict[str, Any]] = {}
        self._called: set[tuple[type, str]] = set()

    def watched(self, kind: type) -> type:
        """A subclass that notes its calls, as do the classes that it names, such as its head."""
        members = {name: inspect.getattr_static(kind, name) for name in dir(kind)}
        own = {name: x for name, x in members.items() if _is_a_users(x)}
        self._methods[kind] = {name: x for name, x in own.items() if inspect.isfunction(x)}
        changes: dict[str, Any] = {
            name: self._noting(kind, name, x)
            for name, x in self._methods[kind].items()
            if not name.startswith("__")
        }
        parts = {name: x for name, x in own.items() if name.isupper() and inspect.isclass(x)}
        changes |= {name: self.watched(x) for name, x in parts.items()}
        return type(kind.__name__, (kind,), changes) if changes else kind

    def _noting(self, kind: type, name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def noting(*arguments: Any, **keywords: Any) -> Any:
            self._called.add((kind, name))
            return method(*arguments, **keywords)

        return noting

    def check(self, losses: Sequence[Callable[..., Any]]) -> None:
        """A new method may go uncalled if the user's code refers to it, or if it cannot be meant as a replacement."""
        functions = [*losses, *(x for methods in self._methods.values() for x in methods.values())]
        referred = set[str]().union(*(_names_in(x.__code__) for x in functions if inspect.isfunction(x)))
        for kind, methods in self._methods.items():
            stock = {name for base in kind.__mro__ if not _is_a_users(base) for name in vars(base)}
            public = [name for name in stock if name.islower() and not name.startswith("_")]
            does_something = any(name in stock or (kind, name) in self._called for name in methods)
            for name in methods:
                if name.startswith("__") or (kind, name) in self._called:
                    continue
                where = f"{kind.__name__}.{name} would never be called"
                if name in stock:
                    raise VariantError(f"{where} with these settings.")
                nearest = difflib.get_close_matches(name, public, n=1, cutoff=0.7)
                if name not in referred and (nearest or name in _HOOKS or not does_something):
                    hint = f" Did you mean {nearest[0]}?" if nearest else ""
                    raise VariantError(f"{where}: it replaces no method of the base class.{hint}")


# No output depends on its own or a later pixel


def raster_order(shape: Sequence[int], parts: Sequence[int], widths: Sequence[int]) -> np.ndarray:
    """When each value of an [H,W,sum(widths)] map is drawn, if each pixel has these `parts` in turn."""
    pixels = np.arange(shape[0] * shape[1]).reshape(shape[0], shape[1], 1)
    return pixels * len(parts) + np.repeat(np.arange(len(parts)), widths)


def _differs(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    scale = np.abs(b[np.isfinite(b)]).max(initial=1.0)
    return ~np.isclose(a, b, rtol=0, atol=1e-6 * scale, equal_nan=True)


def _cuts(height: int, width: int, parts: int) -> list[int]:
    """The places in the order to try: the corners, a 4x4 cell for the strides, and then any others."""
    corners = [0, width - 1, (height - 1) * width, height * width - 1]
    cell = [
        (height // 2 + row) * width + width // 2 + column for row in range(-2, 2) for column in range(-2, 2)
    ]
    chosen = [pixel * parts for pixel in (*corners, *cell)]
    chosen += [pixel * parts + part for pixel in (cell[0], cell[5]) for part in range(1, parts)]
    count, parameters = height * width * parts, sum(math.prod(x.shape) for x in tf.trainable_variables())
    chosen = [x for x in chosen if 0 <= x < count] + np.random.default_rng(0).permutation(count).tolist()
    affordable = np.clip(_CAUSAL_BUDGET / (height * width * parameters), _FEWEST_CUTS, _MOST_CUTS)
    return list(dict.fromkeys(chosen))[: int(affordable)]


def check_causal(
    network: Callable[[np.ndarray], np.ndarray],
    images: np.ndarray,
    others: np.ndarray,
    parts: Sequence[int],
    output_order: np.ndarray,
) -> None:
    """Replace the `images` by `others` from some place in the order on, and see that no earlier output moves.

    An output may depend on the values whose `raster_order` is below its own `output_order`. Unlike a gradient,
    a finite change also passes through rounding and through a stopped gradient.
    """
    _, height, width, _ = images.shape
    order, expected = raster_order((height, width), parts, parts), network(images)
    if _differs(network(images), expected).any():
        raise VariantError("two passes over the same images differ. Take all noise from the layers' dropout.")

    def moved(cuts: Sequence[int]) -> np.ndarray:
        """Which outputs change for each cut. The first image of the batch is left as it is."""
        changed = images.copy()
        for row, cut in enumerate(cuts, 1):
            changed[row] = np.where(order >= cut, others[row], images[row])
        found = _differs(network(changed), expected)
        if found[0].any():
            raise VariantError(
                "an image's outputs depend on the other images of its batch. Statistics over a batch also "
                "show each pixel the later ones."
            )
        return found[1:]

    def name(place: int) -> str:
        pixel, part = divmod(int(place), len(parts))
        return (f"colour {part} of " if part else "") + f"pixel {divmod(pixel, width)}"

    cuts = _cuts(height, width, len(parts))
    for start in range(0, len(cuts), CAUSAL_BATCH - 1):
        tried = cuts[start : start + CAUSAL_BATCH - 1]
        for row, (cut, found) in enumerate(zip(tried, moved(tried))):
            if not (leaking := found & (output_order <= cut)).any():
                continue
            place = output_order[leaking].max()
            # Bisect for the last value that this output still depends on.
            low, high = cut, order.max() + 1
            while high - low > 1:
                middle = (low + high) // 2
                still = moved([middle] * (row + 1))[row][output_order == place].any()
                low, high = (middle, high) if still else (low, middle)
            source = "itself" if low == place else f"{name(low)}, which comes later"
            raise VariantError(f"{name(place)} depends on {source}. Rows and columns count from 0.")


@contextlib.contextmanager
def building_the_sampler() -> Iterator[None]:
    """Report what the cached sampler cannot follow, now and not at the first samples."""
    try:
        yield
    except VariantError:
        raise
    except (TypeError, ValueError, AttributeError, IndexError, tf.errors.InvalidArgumentError) as error:
        raise VariantError(
            f"the cached sampler cannot run the network ({str(error).splitlines()[0]}). Touch feature maps only "
            "through the layers, +, - and *, and `ops.map` with a function of the last axis."
        ) from error


def check_sampler(cached: Mapping[str, np.ndarray], whole: np.ndarray) -> None:
    """The `parameters` that the cached sampler drew its images from must be those of a `whole` pass over them."""
    if not np.isfinite(cached["images"]).all():
        raise VariantError("the sampler draws pixels that are not finite.")
    wrong = ~np.isclose(cached["parameters"], whole, rtol=0, atol=1e-3 * max(1, np.abs(whole).max()))
    if wrong.any():
        row, column = np.argwhere(wrong.any(axis=(0, 3)))[0]
        raise VariantError(
            f"the cached sampler differs from the full pass at pixel ({row}, {column}). A block must keep no "
            "state, and a function in `ops.map` must work on the last axis alone."
        )


def random_levels(shape: Sequence[int], levels: int = 256) -> tuple[np.ndarray, np.ndarray]:
    """Two batches of random uint8 images that differ in every value."""
    random = np.random.default_rng(0)
    first = random.integers(levels, size=(CAUSAL_BATCH, *shape))
    second = (first + random.integers(1, levels, size=first.shape)) % levels
    return (first * (255 // (levels - 1))).astype(np.uint8), (second * (255 // (levels - 1))).astype(np.uint8)


def fetcher(session: Session, output: Tensor, x: Tensor, feed: Mapping[Tensor, Any]) -> Callable[..., Any]:
    """`output` as a NumPy function of the placeholder x."""
    return lambda value: session.run(output, {x: value, **feed})

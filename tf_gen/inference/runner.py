"""Runs a model's tensor methods on NumPy arrays: in batches, over the devices, and within the memory."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np

from tf_gen.checkpoints.state import write_state
from tf_gen.compat import CustomGradients, Operation, Session, Tensor, exact_products, tf
from tf_gen.errors import DataError
from tf_gen.nn.graphs import ancestors, in_dependency_order
from tf_gen.nn.style import Style, styled
from tf_gen.optim.packing import by_name
from tf_gen.parallel.devices import Devices
from tf_gen.parallel.memory import host_bytes
from tf_gen.settings.config import RunConfig, Shapes

Arrays = dict[str, np.ndarray]
# It takes tensors by name, and gives a tensor or a dictionary of them.
TensorMethod = Callable[..., Any]

# TensorFlow copies a fed array unless it starts at a multiple of this.
_ALIGNMENT = 64


def _aligned(array: np.ndarray) -> np.ndarray:
    array = np.asarray(array)
    if array.ctypes.data % _ALIGNMENT == 0:
        return array
    room = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
    copy = room[-room.ctypes.data % _ALIGNMENT :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def prepared_weights(operations: Iterable[Operation]) -> list[Tensor]:
    """The tensors that the loops among these operations read, and that depend on variables but on no input."""

    def needs(operation: Operation) -> list[Operation]:
        return [] if operation.type in ("Enter", "Merge") else [x.op for x in operation.inputs]

    entering = [x.inputs[0] for x in operations if x.type == "Enter" and x.get_attr("is_constant")]
    varying, weighted = set[Operation](), set[Operation]()
    for operation in in_dependency_order((x.op for x in entering), needs):
        if operation.type in ("Placeholder", "Enter", "Merge") or not varying.isdisjoint(needs(operation)):
            varying.add(operation)
        elif operation.type == "ReadVariableOp" or not weighted.isdisjoint(needs(operation)):
            weighted.add(operation)
    return [x for x in entering if x.op in weighted]


class SamplerSession:
    """The session that runs cached samplers on a CPU.

    A pixel's operations are too small to divide, so each runs whole, on whichever core is free. The values then
    do not depend on the number of cores. The graph optimizer is off, since it takes seconds and gains nothing.
    """

    def __init__(self, graph: Any, devices: Devices) -> None:
        config = devices.session_config(for_training=True)
        config.intra_op_parallelism_threads, config.inter_op_parallelism_threads = 1, devices.cores
        config.use_per_session_threads = True
        self.session = tf.Session(graph=graph, config=config)
        self._prepared: dict[Tensor, dict[Tensor, np.ndarray]] = {}

    def prepared(self, output: Tensor) -> dict[Tensor, np.ndarray]:
        """The normalised and packed kernels that `output` needs. They are computed once, and fed to every batch."""
        if output not in self._prepared:
            tensors = prepared_weights(ancestors([output]))
            self._prepared[output] = dict(zip(tensors, map(_aligned, self.session.run(tensors))))
        return self._prepared[output]

    def forget_weights(self) -> None:
        self._prepared.clear()


def join_rows(results: Sequence[Any]) -> Any:
    """Concatenate the results of several batches, which are arrays or dictionaries of them."""
    if isinstance(results[0], Mapping):
        return {key: np.concatenate([result[key] for result in results]) for key in results[0]}
    return np.concatenate(results)


class Runner:
    """A model's graph and session. Each method is built, and given its weights, when it is first run."""

    def __init__(self, config: RunConfig, weights: Mapping[str, np.ndarray], devices: Devices) -> None:
        self.weights, self.devices, self._jit = weights, devices, config.jit
        self._style = Style(config.precision == "bfloat16", products=not devices.gpus, restored=True)
        self.graph = tf.Graph()
        self._session = tf.Session(graph=self.graph, config=devices.session_config())
        self._gradients = CustomGradients()
        self._sampler: SamplerSession | None = None
        # The placeholders and the outputs of each method, for each device and each shape of its inputs.
        self._built: dict[Hashable, tuple[dict[str, Tensor], Any]] = {}
        # The variables that each session has been given.
        self._loaded: dict[Session, set[str]] = {}

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        self.weights, self._loaded = weights, {}
        if self._sampler:
            self._sampler.forget_weights()

    def close(self) -> None:
        self._session.close()
        self._gradients.release()
        if self._sampler:
            self._sampler.session.close()

    @contextmanager
    def building(self, device: str | None = None) -> Iterator[None]:
        """Add operations to the graph, by default on the first device."""
        device = device or self.devices.names[0]
        with self.graph.as_default(), tf.device(device), styled(self._style), self._gradients.collecting():
            yield

    def variable_shapes(self) -> Shapes:
        """The shape of each variable that has been built so far."""
        return {x.op.name: tuple(x.shape) for x in self.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)}

    def fetch_exactly(self, tensors: Sequence[Tensor]) -> Sequence[np.ndarray]:
        """The values of tensors that need no input, computed without TF32."""
        self._load_new_variables(self._session)
        with exact_products():
            return self._session.run(tensors)

    def run(
        self,
        method: TensorMethod,
        arguments: Mapping[str, Any],
        batch_size: int,
        pixel_by_pixel: bool = False,
    ) -> Any:
        """Run `method(**arguments)` in batches, spread over the devices.

        An array has one row for each image, and so has each result. An argument that is None is left out, and
        any other is a constant of the graph. A method that goes `pixel_by_pixel` is a cached sampler, whose
        small operations --jit compiles into one.
        """
        arrays = {key: x for key, x in arguments.items() if isinstance(x, np.ndarray)}
        constants = {key: x for key, x in arguments.items() if key not in arrays and x is not None}
        starts = range(0, len(next(iter(arrays.values()))), batch_size)
        if not starts:
            raise DataError("There are no images to work on.")
        build: TensorMethod = functools.partial(method, **constants)
        if pixel_by_pixel and self._jit:
            build = styled(compiled=True, products=False)(build)
        name = (method, *constants.items())
        built = [self._build(name, build, arrays, device) for device in self.devices.names[: len(starts)]]
        session, feeds = self._session, [dict[Tensor, np.ndarray]() for _ in built]
        if pixel_by_pixel and self._samples_on_cores:
            self._sampler = self._sampler or SamplerSession(self.graph, self.devices)
            self._load_new_variables(session := self._sampler.session)
            feeds = [self._sampler.prepared(outputs["images"]) for _, outputs in built]
        self._load_new_variables(session)

        def run_batch(number: int) -> Any:
            (placeholders, outputs), feed = built[number % len(built)], feeds[number % len(built)]
            rows = slice(starts[number], starts[number] + batch_size)
            return session.run(outputs, feed | {x: arrays[key][rows] for key, x in placeholders.items()})

        if (workers := min(len(starts), self.workers(pixel_by_pixel))) == 1:
            return join_rows([run_batch(number) for number in range(len(starts))])
        with ThreadPoolExecutor(workers) as threads:
            return join_rows(list(threads.map(run_batch, range(len(starts)))))

    @property
    def _samples_on_cores(self) -> bool:
        return not (self.devices.gpus or self._jit)

    def workers(self, pixel_by_pixel: bool = False) -> int:
        """The number of batches that run at once."""
        cores = self.devices.cores if pixel_by_pixel and self._samples_on_cores else 1
        return max(len(self.devices.names), cores)

    def memory_per_worker(self) -> int:
        """The memory available to one sampling batch, in bytes."""
        if self.devices.gpus:
            return min(x.memory_limit_bytes for x in self._session.list_devices() if x.device_type == "GPU")
        return host_bytes() // (self.devices.neighbours * self.workers(pixel_by_pixel=True))

    def _build(
        self, name: Hashable, build: TensorMethod, arrays: Arrays, device: str
    ) -> tuple[dict[str, Tensor], Any]:
        key = (name, device, *((key, x.shape[1:], x.dtype) for key, x in arrays.items()))
        if key not in self._built:
            with self.building(device):
                inputs = {key: tf.placeholder(x.dtype, [None, *x.shape[1:]]) for key, x in arrays.items()}
                self._built[key] = inputs, build(**inputs)
        return self._built[key]

    def _load_new_variables(self, session: Session) -> None:
        variables = self.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
        loaded = self._loaded.setdefault(session, set())
        if len(variables) > len(loaded):
            state = by_name(variable for variable in variables if variable.op.name not in loaded)
            write_state(session, state, self.weights)
            loaded.update(state)

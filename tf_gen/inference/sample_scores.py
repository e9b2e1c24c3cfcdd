"""Scoring any model by its samples: the feature network, the sampling job, and what `--network` adds to a figure."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np

from tf_gen import __version__, atomic
from tf_gen.data.cache import cache_folder
from tf_gen.data.image_set import ImageSet, shape_text
from tf_gen.errors import DataError, SettingError
from tf_gen.inference import sample_job
from tf_gen.inference.held_out import ChosenImages, Trained
from tf_gen.metrics.dinov2 import Dinov2
from tf_gen.metrics.inception import Inception
from tf_gen.metrics.network import FeatureNetwork, FunctionNetwork
from tf_gen.metrics.protocols import PROTOCOLS
from tf_gen.metrics.scoring import Comparison, Scorer, arrays_in
from tf_gen.parallel.cluster import Cluster
from tf_gen.parallel.devices import Devices
from tf_gen.settings.options import Options
from tf_gen.settings.scoring import ModelScoring, SampleScoring

# A name, a folder of DINOv2's weights, or a function from uint8 NHWC images to features.
Network: TypeAlias = str | os.PathLike[str] | Callable[[np.ndarray], Any]


class Sampled(Trained, Protocol):
    """A model, as far as the scores of its samples need it."""

    family: str
    show_progress: bool

    @property
    def image_shape(self) -> tuple[int, ...] | None: ...


def _open_network(network: Network | None, options: SampleScoring, devices: Devices) -> FeatureNetwork:
    if network is None or network == "inception":
        return Inception.find(options.inception, options.network_precision, devices)
    if options.inception or options.protocol == "mmd_gan":
        raise SettingError("--inception and --protocol mmd_gan go only with --network inception.")
    if callable(network):
        if options.network_precision != "float32":
            raise SettingError("network_precision cannot change what a function computes.")
        return FunctionNetwork(network)
    if isinstance(network, str | os.PathLike):
        return Dinov2(os.fspath(network), options.network_precision, devices)
    raise SettingError(f"--network must be a name, a folder or a function, not {network!r}.")


@contextmanager
def open_scorer(
    network: Network | None, options: SampleScoring, cluster: Cluster, show_progress: bool
) -> Iterator[Scorer]:
    devices = Devices.find(cluster.local_rank, cluster.local_size)
    with cluster.chief_first(lambda: _open_network(network, options, devices)) as opened:
        usual = "mmd_gan" if isinstance(opened, Inception) and opened.form == "tfgan" else "standard"
        yield Scorer(opened, PROTOCOLS[options.protocol or usual], show_progress, cluster)


@contextmanager
def drawn_samples(request: sample_job.Request, cluster: Cluster) -> Iterator[ImageSet]:
    """A model's samples. Those of a long job wait in the cache until they are scored, so that it can resume."""
    key = atomic.to_json([__version__, request.identity(), request.model.sampler_probe()])
    name = cluster.broadcast(hashlib.sha256(key.encode()).hexdigest()[:32])
    file, in_memory = cache_folder() / "samples" / f"{name}.npy", list[np.ndarray]()

    def deliver(images: np.ndarray | Path) -> None:
        if isinstance(images, Path):
            atomic.link_or_copy(images, file)
        else:
            in_memory.append(images)

    if not cluster.from_chief(file.exists):
        sample_job.run(request, file.with_suffix(".unfinished"), cluster, deliver)
    if in_memory:
        yield ImageSet.of(in_memory[0])
    elif all(cluster.collect(file.exists())):
        stored = arrays_in(file)[""]
        yield ImageSet(stored.__getitem__, len(stored), stored.shape[1:])
    else:  # The hosts do not share a cache.
        yield ImageSet.of(cluster.from_chief(lambda: np.load(file)))
    cluster.from_chief(lambda: file.unlink(missing_ok=True))


def check_sizes(real: ImageSet, generated: tuple[int, ...]) -> None:
    if real.shape[:2] != generated[:2]:
        raise DataError(
            f"The real images are {shape_text(real.shape)} and the generated ones {shape_text(generated)}, "
            "which alone would move the scores. --resize makes them alike."
        )


def request_for(
    model: Sampled,
    count: int,
    seed: int,
    temperature: float = 1.0,
    settings: Mapping[str, Any] | None = None,
) -> sample_job.Request:
    """A conditional model's samples take the classes in turn."""
    if not hasattr(model, "sample"):
        raise SettingError(f"A {model.family} model cannot sample, so it has no scores of samples.")
    kind = model.config.SUBCOMMAND_OPTIONS.get("sample", Options)
    return sample_job.Request(model, count, None, seed, temperature, kind.of(settings or {}).settings())


@dataclass(frozen=True)
class SampleTest:
    """What `--network` asks of `evaluate` and `compare`."""

    network: Network
    options: ModelScoring

    @classmethod
    def taken_from(cls, keywords: Mapping[str, Any]) -> tuple[SampleTest | None, dict[str, Any]]:
        """The test, and the other keywords. Without a `network` they are all left to the family."""
        rest = dict(keywords)
        if (network := rest.pop("network", None)) is None:
            return None, rest
        options, rest = ModelScoring.taken_from(rest)
        return cls(network, options), rest

    def request(self, model: Sampled, real: ImageSet, seed: int) -> sample_job.Request:
        """What the model is to draw. It raises if the samples could not be scored against these images."""
        request = request_for(model, self.options.samples or len(real), seed)
        check_sizes(real, model.image_shape or real.shape)
        return request

    def scores(self, model: Sampled, real: ChosenImages, seed: int) -> dict[str, Any]:
        """The scores and their `protocol`, as `tf_gen score` gives them."""
        request, cluster = self.request(model, real.images, seed), Cluster()
        with open_scorer(self.network, self.options, cluster, model.show_progress) as scorer:
            features = scorer.real(real.images, self.options.reference)
            with drawn_samples(request, cluster) as samples:
                generated = scorer.generated(samples.__getitem__, len(samples), seed)
        scores = Comparison(features, generated, seed).scores()
        scores["protocol"] |= {
            "real_split": real.facts["split"],
            # Labels play no part here, and only some models read them.
            "real_fingerprint": ImageSet(real.images.read, len(real.images), real.images.shape).fingerprint,
            "reference": self.options.reference,
        }
        return scores

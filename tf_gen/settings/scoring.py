"""The options of the scores of samples. `score` takes `Scoring`, and `evaluate` and `compare` `ModelScoring`."""

from __future__ import annotations

from dataclasses import dataclass

from tf_gen.metrics.protocols import INCEPTION_HELP, NETWORKS, PROTOCOLS
from tf_gen.settings.config import PRECISIONS
from tf_gen.settings.options import MOST_IMAGES, SEEDS, Options, option

NETWORK_HELP = f"{', '.join(NETWORKS)}, or a folder with DINOv2's weights"


@dataclass(frozen=True)
class SampleScoring(Options):
    network_precision: str = option("float32", choices=PRECISIONS, help="of the feature network's products")
    inception: str | None = option(None, is_input=True, help=f"{INCEPTION_HELP} (the default)")
    protocol: str | None = option(
        None, choices=tuple(PROTOCOLS), help="for Inception, by default the one that goes with its graph"
    )
    samples: int | None = option(
        None, at_least=2, at_most=MOST_IMAGES, help="how many a model draws (default: as many as real images)"
    )


@dataclass(frozen=True)
class ModelScoring(SampleScoring):
    reference: str | None = option(
        None, is_input=True, help="an npz whose `mu` and `sigma` stand for the real images in FID"
    )


@dataclass(frozen=True)
class Scoring(SampleScoring):
    split: str | None = option(
        None, help="of REAL: train, valid, test or all (default: train, as in the papers, or all if unsplit)"
    )
    generated_split: str | None = option(None, help="of GENERATED, if that has several")
    seed: int = option(0, at_least=0, below=SEEDS, help="of a model's samples, IS's splits and KID's subsets")
    temperature: float = option(1.0, at_least=0, help="scales a model's noise")
    neighbours: str | None = option(
        None, help="F.png: the samples that lie closest to the real images, each beside its nearest"
    )
    save_real: str | None = option(None, help="F.npz: the real images' mu, sigma and features")
    save_generated: str | None = option(None, help="F.npz: the same of the generated images")

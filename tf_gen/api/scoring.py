"""`tf_gen.score`: how close generated images, or a model's samples, are to real ones."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen.api.loading import ModelRequest, open_for
from tf_gen.api.runs import Run
from tf_gen.checkpoints import catalog
from tf_gen.data import in_memory
from tf_gen.data.image_set import ImageSet
from tf_gen.data.in_memory import DataSource
from tf_gen.data.options import ReadOptions
from tf_gen.data.reading import open_dataset
from tf_gen.data.transforms import from_signed_unit, with_channels
from tf_gen.errors import SettingError, did_you_mean
from tf_gen.inference import sample_job
from tf_gen.inference.model import Model
from tf_gen.inference.sample_scores import Network, check_sizes, drawn_samples, open_scorer, request_for
from tf_gen.metrics.scoring import CHUNK, Comparison, Features, Reader, Scorer, arrays_in
from tf_gen.outputs import Outputs
from tf_gen.parallel.cluster import Cluster
from tf_gen.report.grids import Grid
from tf_gen.report.image_files import save_picture
from tf_gen.settings.reading import Reading
from tf_gen.settings.scoring import Scoring

log = logging.getLogger(__name__)

# How many samples a model draws against statistics, which have no count.
USUAL_SAMPLES = 50_000
_SHEET_SAMPLES, _SHEET_GROUPS = 24, 3


def _path(source: object) -> str | None:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None


@dataclass(frozen=True)
class _Side:
    """REAL or GENERATED as it was given: images, stored features or statistics, or both."""

    images: ImageSet | None = None
    stored: Features | None = None
    split: str | None = None
    # The images as floats, where they were given so.
    unrounded: Reader | None = None


def _unrounded(arrays: Mapping[str, Any], images: ImageSet) -> Reader | None:
    """The images as they are stored, if that is one NHWC array of floats in [-1, 1]."""
    first = np.arange(min(CHUNK, len(images)))
    for array in arrays.values():
        if getattr(array, "shape", None) != (len(images), *images.shape) or array.dtype.kind != "f":
            continue
        # The reader has worked out the range: it is [-1, 1] if that gives the same pixels.
        if np.abs(from_signed_unit(array[first]).astype(int) - images[first]).max() <= 1:
            return array.__getitem__
    return None


def _open_side(source: Any, role: str, split: str | None, reading: ReadOptions) -> _Side:
    arrays: Mapping[str, Any] = {}
    if path := _path(source):
        arrays = arrays_in(path)
    elif isinstance(source, Mapping):
        arrays = {key: np.asarray(source[key]) for key in Features.KEYS if key in source}
    elif isinstance(source, np.ndarray):
        arrays = {"": source}
    stored = Features.stored_in(arrays, path or f"the {role} set")
    has_images = any(x is not None and len(x.shape) > 2 for x in arrays.values())
    if stored and (stored.rows is not None or not has_images):
        if split:
            raise SettingError(f"{stored.title} holds no images, so it has no split {split}.")
        return _Side(stored=stored)
    with in_memory.named({f"{role} images": source}) as names:
        dataset = open_dataset(names[f"{role} images"], reading)
    if role == "real":
        split = split or ("train" if "train" in dataset.splits else dataset.default_split)
        return _Side(dataset.split(split), stored, split)
    if not split and len(dataset.splits) > 1:
        raise SettingError(
            f"The generated images have the splits {', '.join(dataset.splits)}. "
            "--generated_split chooses one, or all."
        )
    images = dataset.split(split)
    return _Side(images, None, split, _unrounded(arrays, images))


def _claim_outputs(options: Scoring, claims: Outputs) -> None:
    suffixes = {"neighbours": ".png", "save_real": ".npz", "save_generated": ".npz"}
    paths = {name: Path(path) for name in suffixes if (path := getattr(options, name))}
    if len({path.resolve() for path in paths.values()}) < len(paths):
        raise SettingError("--save_real and --save_generated name the same file.")
    for name, path in paths.items():
        if path.suffix.lower() != suffixes[name]:
            raise SettingError(f"--{name} must end in {suffixes[name]}, not {path}.")
        claims.claim(path)


def _opened(request: ModelRequest, cluster: Cluster, stack: ExitStack) -> tuple[Model[Any], dict[str, Any]]:
    model, options = open_for("sample", request, cluster)
    return stack.enter_context(model), options


def _sample_request(
    generated: object,
    real: _Side,
    options: Scoring,
    settings: dict[str, Any],
    cluster: Cluster,
    stack: ExitStack,
) -> sample_job.Request | None:
    """What to draw, if `generated` is a model. `settings` are those of `tf_gen.load` and of its sampler."""
    path = _path(generated)
    if isinstance(generated, Model):
        model = generated
    elif isinstance(generated, Run):
        model, settings = _opened(
            generated.request(settings.pop("step", "latest"), **settings), cluster, stack
        )
    elif path and catalog.is_model(path):
        step, family = settings.pop("step", "latest"), settings.pop("family", None)
        keywords = dict(settings)
        model, settings = _opened(
            ModelRequest(catalog.model_path(path), step, family, lambda _: keywords), cluster, stack
        )
    else:
        for name in settings:
            hint = did_you_mean(name, [*Scoring.options(), *Reading.options()])
            raise SettingError(f"{name} is no option of score, and the generated set is no model.{hint}")
        if options.samples or options.temperature != 1:
            raise SettingError("--samples and --temperature are for a model. Of images, all are scored.")
        return None
    if options.generated_split:
        raise SettingError("--generated_split is for images, and the generated set is a model.")
    count = len(real.images) if real.images else real.stored and real.stored.count
    return request_for(
        model, options.samples or count or USUAL_SAMPLES, options.seed, options.temperature, settings
    )


def _write_neighbours(
    path: str, comparison: Comparison, real: ImageSet, generated: ImageSet
) -> list[dict[str, Any]]:
    """Draw the samples that lie closest to the real images, and list them."""
    distances, indices = comparison.nearest_real
    closest = np.argsort(distances[:, 0], kind="stable")[:_SHEET_SAMPLES]
    cells = [with_channels(x, 3) for row in closest for x in (generated[[row]], real[indices[row]])]
    titles = ["sample", "nearest", "second", "third"][: 1 + indices.shape[1]] * _SHEET_GROUPS
    grid = Grid(
        np.concatenate(cells),
        f"the closest {len(closest)}, beside their nearest of {len(real):,} real images",
        titles,
    )
    save_picture(Path(path), grid.picture(f"{len(generated):,} samples"))
    log.info("Wrote the nearest neighbours to %s.", path)
    return [
        {"generated": int(row), "real": indices[row].tolist(), "distances": distances[row].tolist()}
        for row in closest
    ]


def _real_features(scorer: Scorer | None, side: _Side) -> Features:
    if scorer and side.images:
        return scorer.real(side.images, side.stored)
    assert side.stored
    return side.stored


def score(
    real: DataSource,
    generated: DataSource | Run | Model[Any],
    network: Network | None = None,
    *,
    overwrite: bool = False,
    cluster: Cluster | None = None,
    show_progress: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Score generated images against real ones, and give the dict that `tf_gen score --json` prints.

    Either set is data in any supported form, or an npz or a dict with `features` or with `mu` and `sigma`.
    `generated` may also be a model, loaded or by its path, which is then sampled.
    `network` is "inception" (the default), "dinov2", "dinov2_small", a folder of DINOv2's weights, or a
    function from uint8 NHWC images to their features.
    `options` are the command's long flags, and for a model's path the settings of `tf_gen.load`.
    """
    cluster = cluster or Cluster()
    scoring, options = Scoring.taken_from(options)
    reading, options = Reading.taken_from(options)
    sources = {"real": _path(real), "generated": _path(generated)}
    with ExitStack() as stack:
        first = cluster.chief_first(lambda: _open_side(real, "real", scoring.split, reading.read_options()))
        request = _sample_request(generated, first, scoring, options, cluster, stack)
        inputs = [sources["real"], _path(network), *scoring.inputs(), *reading.inputs()]
        if request:
            second, claims = _Side(), request.model.outputs(overwrite, inputs)
        else:
            second = _open_side(generated, "generated", scoring.generated_split, reading.read_options())
            claims = Outputs(overwrite, [*inputs, sources["generated"]])
        cluster.from_chief(lambda: _claim_outputs(scoring, claims))
        if scoring.neighbours and (not first.images or second.stored):
            raise SettingError(
                "--neighbours needs the images of both sets, not their features or statistics."
            )
        scorer = None
        if network is not None or first.images or not second.stored:
            scorer = stack.enter_context(open_scorer(network, scoring, cluster, show_progress))
            _check_before_the_work(scorer, first, second, request)
        real_features = _real_features(scorer, first)
        if request:
            second = _Side(stack.enter_context(drawn_samples(request, cluster)))
        features = second.stored
        if scorer and second.images:
            read = second.unrounded or second.images.__getitem__
            features = scorer.generated(read, len(second.images), scoring.seed)
        assert features
        comparison = Comparison(real_features, features, scoring.seed)
        result = cluster.from_chief(lambda: _scores_and_files(comparison, first, second, scoring))
    result["protocol"] |= {"real_split": first.split, "generated_split": second.split}
    return result | sources | ({"model": _model_record(request)} if request else {})


def _check_before_the_work(
    scorer: Scorer, real: _Side, generated: _Side, request: sample_job.Request | None
) -> None:
    """Refuse sets that do not compare with each other, or with what the network gives."""
    shapes = [x.images.shape for x in (real, generated) if x.images]
    if request and request.model.image_shape:
        shapes.append(request.model.image_shape)
    if real.images:
        check_sizes(real.images, shapes[-1])
    for stored in filter(None, (real.stored, generated.stored)):
        scorer.check(stored, shapes[0] if shapes else None)


def _scores_and_files(
    comparison: Comparison, real: _Side, generated: _Side, options: Scoring
) -> dict[str, Any]:
    for path, features in (
        (options.save_real, comparison.real),
        (options.save_generated, comparison.generated),
    ):
        if path:
            features.save(Path(path))
    result = comparison.scores()
    if options.neighbours and real.images and generated.images:
        result["neighbours"] = _write_neighbours(
            options.neighbours, comparison, real.images, generated.images
        )
    return result


def _model_record(request: sample_job.Request) -> dict[str, Any]:
    model = request.model
    return {
        "family": model.family,
        "step": model.step,
        "chosen_on": model.chosen_on,
        "weights": model.weights,
        "precision": model.config.precision,
        "conditional": bool(model.classes),
        "unused_variables": model.unused_variables,
        "temperature": request.temperature,
        "options": {name: x for name, x in request.options.items() if x is not None},
    }

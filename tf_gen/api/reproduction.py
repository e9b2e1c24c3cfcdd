"""One use of `tf_gen reproduce`: its settings, its run, and how its result differs from the published one."""

from __future__ import annotations

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tf_gen.api.ranks import rank_count
from tf_gen.checkpoints import catalog
from tf_gen.errors import CheckpointError, NotFoundError, SettingError, did_you_mean
from tf_gen.metrics.protocols import DOWNLOAD
from tf_gen.models import PublishedRun, published_runs
from tf_gen.settings.config import Assumed, RunConfig, Unknown
from tf_gen.settings.options import Role

if TYPE_CHECKING:
    from tf_gen.inference.model import Model
    from tf_gen.report.comparison import Comparison, Projection

log = logging.getLogger(__name__)

TRIAL_IMAGES = 32


def published_run(text: str | None) -> tuple[str, PublishedRun]:
    runs, name = published_runs(), re.sub(r"[-/:]", "_", text or "")
    if name in catalog.trained_names():  # The preset `fashion` of glow made fashion_glow.
        preset, _, family = name.partition("_")
        name = f"{family}_{preset}"
    if name not in runs:
        raise SettingError(f"NAME must be a setting of `tf_gen reproduce --list`.{did_you_mean(name, runs)}")
    return name, runs[name]


def _changes(config: RunConfig, published: RunConfig, names: list[str]) -> list[str]:
    pairs = {name: (getattr(config, name), getattr(published, name)) for name in names}
    flags = (name for name in names if config.options()[name].is_flag)
    return [
        f"{config.spelling(x)} is {pairs[x][0]}, not {pairs[x][1]}."
        for x in flags
        if pairs[x][0] != pairs[x][1]
    ]


def _projection(folder: Path) -> Projection | None:
    from tf_gen.checkpoints.folder import RunFolder
    from tf_gen.report.comparison import Projection

    run = RunFolder(folder)
    times = [line["time"] for line in run.read_log()]
    if not times:
        return None
    per_step = (times[-1] - times[0]) / (len(times) - 1) if times[1:] else times[0]
    return Projection(len(times), per_step, run.read_record()["full_steps"])


class Reproduction:
    """A published setting with the user's changes: its training, and our figure beside the published one."""

    def __init__(
        self,
        name: str,
        given: Mapping[str, Any],
        checkpoint: Path | None = None,
        images: int | None = None,
        inception: str | None = None,
    ) -> None:
        """`given` are the trainer's flags. A `checkpoint` is scored in place of a run, on its first `images`."""
        self.name, published = published_run(name)
        self.checkpoint, self._images, self._inception = checkpoint, images, inception
        self.family, self.figure, self.preset = published.family, published.figure, published.preset
        if "preset" in given:
            raise SettingError(f"{self.name} is a preset already, so --preset cannot be given.")
        kind, given = self.family.config, {"preset": self.preset, **given}
        ranks, preset = rank_count(given), kind.PRESETS[self.preset]
        self.published = kind.of(kind.explicit({**self.figure.until, "preset": self.preset}, ranks))
        # A preset that names a folder is one that another preset goes on from.
        is_named = {*given, *preset} & {"run_dir", kind.FOLDER_SETTING}
        folder = {} if is_named else {"run_dir": f"runs/{self.name}"}
        # The --max_steps of a trial must not end the run that follows it.
        self.typed = {"max_steps": None, **self.figure.until, **folder, **given}
        self.config = kind.of(kind.explicit(self.typed, ranks))
        self.kind = "run" if self.config.max_steps is None else "trial"
        if checkpoint:
            self.kind = "checkpoint"
        self.protocol = self._protocol()
        if checkpoint:
            catalog.candidates(checkpoint)
        elif not self.config.trains:
            raise SettingError(f"These flags ask for another mode than training: use {self.family.trainer}.")

    def _protocol(self) -> dict[str, Any]:
        inception, images = self._inception, self.image_limit
        if self.figure.score != "fid":
            if inception:
                raise SettingError(f"--inception: {self.name} is not scored by FID.")
            return {}
        if self.kind == "trial" and not inception:
            return {}
        return {
            **self.figure.protocol,
            "inception": inception or DOWNLOAD,
            **({"samples": images} if images else {}),
        }

    @property
    def image_limit(self) -> int | None:
        return self._images or (TRIAL_IMAGES if self.kind == "trial" else None)

    def _has_inception(self) -> bool:
        from tf_gen.metrics.inception import Inception

        try:
            Inception.find(self.protocol["inception"]).close()
        except NotFoundError as error:
            if self._inception:
                raise
            log.warning(
                "%s Training goes on without it. The same command scores the finished run later.", error
            )
            return False
        return True

    def trains_to_the_end(self, cluster: Any) -> bool:
        from tf_gen.training.trainer import train

        # A missing network must not come to light after days of training.
        if self.protocol and not cluster.from_chief(self._has_inception):
            self.protocol = {}
        kinds = self.family.config, self.family.training
        return not train(*kinds, self.typed, cluster, concludes=self.kind == "run").halted

    def _model(self, cluster: Any) -> Any:
        from tf_gen.api.loading import family_of, load_checkpoint
        from tf_gen.checkpoints.checkpoint import open_checkpoint
        from tf_gen.inference.recognition import shown_settings
        from tf_gen.parallel.devices import Devices

        path = self.checkpoint or self.config.folder
        checkpoint = open_checkpoint(path)
        # Only validation images may choose. An export or a lone checkpoint is what it is.
        if self.kind != "trial" and checkpoint.state.get("best") and path.expanduser().is_dir():
            checkpoint = open_checkpoint(path, "best")
        if (family := family_of(checkpoint)) != self.family:
            raise CheckpointError(
                f"{path} is a model of {family.name}, and {self.name} one of {self.family.name}."
            )
        devices = Devices.find(cluster.local_rank, cluster.local_size)
        # The published setting tells what an original's variables do not show.
        shown = shown_settings(self.family.model, checkpoint)
        told = {
            name: getattr(self.config, name) for name, x in shown.items() if isinstance(x, Assumed | Unknown)
        }
        told = {name: x for name, x in told.items() if x in (shown[name].allowed or [x]) and x is not None}
        return load_checkpoint(checkpoint, devices, **told, ignore_unused=self.config.ignore_unused)

    def _chosen_on_test(self) -> dict[str, Any] | None:
        """The lowest test score in the run's log, which is what the originals report."""
        from tf_gen.checkpoints.folder import RunFolder

        path, key = self.checkpoint or self.config.folder, f"test_{self.figure.score}"
        lines = [x for x in RunFolder(path).read_log() if x.get(key) is not None] if path.is_dir() else []
        lowest = min(lines, key=lambda line: line[key], default=None)
        return lowest and {"step": lowest["step"], "value": lowest[key], "count": lowest.get("test_count")}

    def _differences(
        self, model: Model[Any], available: int, scored: int, scores: dict[str, Any]
    ) -> list[str]:
        from tf_gen.checkpoints.folder import RunFolder

        options = self.config.options()
        weights = [name for name in options if options[name].role is Role.WEIGHTS]
        found = _changes(
            model.config, self.published, [x for x in weights if getattr(self.published, x) is not None]
        )
        naming_data = [x for x in self.config.data_settings() if not options[x].incidental]
        naming_data += options.keys() & {"image_size"}
        found += _changes(self.config, self.published, naming_data)
        if self.kind != "checkpoint":
            assert model.provenance is not None
            roles = (Role.NOTED, Role.RUN, Role.START, Role.END)
            training = [x for x in options if options[x].role in roles or x in ("save_per_step", "hold_out")]
            neutral = {"jit", "seed", "max_steps", *([] if self.published.nr_gpu else ["nr_gpu"])}
            found += _changes(
                model.provenance.config, self.published, [x for x in training if x not in neutral]
            )
            for change in RunFolder(self.config.folder).read_record()["changes"]:
                if change["setting"] not in neutral:
                    found.append(f"{change['setting']} was {change['from']} until step {change['step']}.")
        if model.unused_variables:
            found.append(f"--ignore_unused left out {len(model.unused_variables)} trained variables.")
        if self.figure.count not in (None, available):
            found.append(
                f"the data has {available:,} images to score, and the paper's has {self.figure.count:,}."
            )
        elif self.figure.count is None and self.config.data is not None:
            found.append("--data names images that we cannot tell from the paper's.")
        if scored < available:
            found.append(f"only the first {scored:,} of {available:,} images were scored.")
        if self.figure.score not in (None, *scores):
            found.append(f"{self.figure.score} needs the real Inception network (see --inception).")
        if self.kind == "trial":
            found.insert(0, "--max_steps ended the run.")
        return list(dict.fromkeys(found))

    def compare(self, cluster: Any) -> Comparison:
        import numpy as np

        from tf_gen.inference.held_out import images_to_test
        from tf_gen.report.comparison import Comparison

        with self._model(cluster) as model:
            images = cluster.chief_first(
                lambda: images_to_test(model, config=self.config, prefer=self.figure.split)
            ).images
            chosen = images.subset(np.arange(len(images))[: self.image_limit])
            model.show_progress = cluster.is_chief
            scores = model.score_images(
                chosen, 0, cluster, **(self.protocol if cluster.is_chief else {})
            ).summary
        return Comparison(
            name=self.name,
            kind=self.kind,
            model=str(self.checkpoint or self.config.folder),
            step=model.step,
            scores=scores,
            score=self.figure.score,
            published=self.figure.value,
            source=self.figure.source,
            differences=self._differences(model, len(images), len(chosen), scores),
            remark=None if self.kind == "checkpoint" else self.figure.remark,
            test_chosen=self._chosen_on_test(),
            projection=_projection(self.config.folder) if self.kind == "trial" else None,
        )

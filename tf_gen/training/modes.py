"""What a trainer's other modes, such as `train_glow --inference`, start from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic

from tf_gen.checkpoints import catalog
from tf_gen.checkpoints.checkpoint import open_checkpoint
from tf_gen.data.image_set import ImageSet
from tf_gen.errors import NotFoundError
from tf_gen.inference.held_out import images_to_test
from tf_gen.inference.model import Model
from tf_gen.inference.recognition import open_model
from tf_gen.parallel.cluster import Cluster
from tf_gen.parallel.devices import Devices
from tf_gen.settings.config import ConfigT
from tf_gen.training.base import Training


@dataclass(frozen=True)
class Invocation(Generic[ConfigT]):
    """A trainer's command line that asks for something other than training."""

    training: type[Training[ConfigT]]
    config: ConfigT
    # The settings from flags and a JSON file. A run's own settings beat a preset's, but not these.
    typed: Mapping[str, Any]
    cluster: Cluster

    def source(self, best: str = "") -> Path:
        """The checkpoint that the load flag names, or else the one called `best`, or else the folder."""
        folder = self.config.folder
        default = folder / best if best and catalog.exists(folder / best) else folder
        return self.training.seed_checkpoint(self.config) or default

    def open_model(self, path: Path) -> Any:
        config, cluster = self.config, self.cluster
        try:
            checkpoint = open_checkpoint(path)
        except NotFoundError as error:
            raise NotFoundError(f"{error} Name a trained model with {config.LOAD_FLAG}.") from error
        # The results go to the folder of this command, wherever the run was trained.
        typed = {**self.typed, "run_dir": str(config.folder)}
        devices = Devices.find(cluster.local_rank, cluster.local_size)
        model = open_model(self.training.MODEL, checkpoint, typed, devices, defaults=config.explicit(typed))
        model.show_progress = cluster.is_chief
        return model

    def claim(self, model: Model[Any], *paths: Path) -> None:
        """Refuse, on every rank, outputs that must not be written."""
        claims = model.outputs(self.config.overwrite)
        self.cluster.from_chief(lambda: [claims.claim(path) for path in paths])

    def test_images(self, model: Model[Any], accepts_trained: bool = False) -> ImageSet:
        return self.cluster.chief_first(
            lambda: images_to_test(model, config=model.config, accepts_trained=accepts_trained)
        ).images

"""What a model's run folder says about its training."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tf_gen.checkpoints.folder import RunFolder
from tf_gen.inference.model import Model
from tf_gen.settings.options import Role

# A resumed run may change these, but they make another experiment.
_ALSO_SHAPING = ("data", "valid", "hold_out", "init_from", "resize", "to_channels", "labels", "pixel_range")


@dataclass(frozen=True)
class History:
    step: int | None
    # All that shapes the model, apart from the seed. Without a run folder only the architecture is known.
    settings: dict[str, Any]
    seed: int | None
    last_step: int | None
    # The log, up to the model's step.
    lines: list[dict[str, Any]]

    @classmethod
    def of(cls, model: Model[Any], prefix: Path) -> History:
        """`prefix` is any checkpoint of the model's run."""
        folder, config = RunFolder.around(prefix), model.config
        if not (model.provenance and model.provenance.has_record):
            return cls(model.step, _flags(config, config.settings(Role.WEIGHTS)), None, model.step, [])
        record, trained = folder.read_record(), model.provenance.config
        named = {*_ALSO_SHAPING, *config.DATA_SETTINGS} & config.options().keys()
        settings = trained.settings(Role.WEIGHTS, Role.RUN, Role.NOTED)
        settings = _flags(config, settings | {name: getattr(trained, name) for name in sorted(named)})
        # The global batch follows the towers of all ranks, however they were shared out.
        settings = {k: x for k, x in settings.items() if k not in ("seed", "nr_gpu")}
        step, settings["towers"] = model.step or 0, record.get("towers")
        # The record holds today's settings. A checkpoint from before a change had the earlier ones.
        for change in reversed(record.get("changes", [])):
            if change["step"] >= step and change["setting"] in settings:
                settings[change["setting"]] = change["from"]
        earlier = [x for x in record.get("changes", []) if x["step"] < step and x["setting"] in settings]
        settings["changed"] = (
            "; ".join(f"{x['setting']} was {x['from']} until step {x['step']}" for x in earlier) or None
        )
        lines = [line for line in folder.read_log() if line["step"] <= step]
        return cls(model.step, settings, trained.seed, record.get("step"), lines)

    def at_the_model(self, key: str) -> Any:
        """Give a logged value, such as `images` or `time`, at the model's step."""
        return self.lines[-1].get(key) if self.lines and self.lines[-1]["step"] == self.step else None


def _flags(config: Any, settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if config.options()[name].is_flag}

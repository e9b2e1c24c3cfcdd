"""What a model's run folder says about its training."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tf_gen.checkpoints.folder import RunFolder
from tf_gen.inference.model import Model
from tf_gen.settings.options import Role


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
    def of(cls, model: Model[Any]) -> History:
        run = model.provenance
        if not (run and run.record):
            return cls(model.step, model.config.settings(Role.WEIGHTS), None, model.step, [])
        options, step = run.config.options(), model.step or 0
        # A setting counts unless it says otherwise, so one that nobody thought of keeps two runs apart.
        settings = {
            name: value
            for name, value in run.config.settings().items()
            if not (options[name].incidental or options[name].role in (Role.END, Role.COMMAND))
        }
        del settings["seed"], settings["nr_gpu"]
        # The global batch follows the towers of all ranks, however they were shared out.
        settings["towers"] = run.record.get("towers")
        settings |= {f"{name} images": x for name, x in run.usage.fingerprints.items() if name != "test"}
        changes = [x for x in run.record.get("changes", []) if x["setting"] in settings]
        # The record holds today's settings. A checkpoint from before a change had the earlier ones.
        settings |= {x["setting"]: x["from"] for x in reversed(changes) if x["step"] >= step}
        earlier = (
            f"{x['setting']} was {x['from']} until step {x['step']}" for x in changes if x["step"] < step
        )
        settings["changed"] = "; ".join(earlier) or None
        lines = [line for line in RunFolder.around(run.prefix).read_log() if line["step"] <= step]
        return cls(model.step, settings, run.config.seed, run.record.get("step"), lines)

    def at_the_model(self, key: str) -> Any:
        """Give a logged value, such as `images` or `time`, at the model's step."""
        return self.lines[-1].get(key) if self.lines and self.lines[-1]["step"] == self.step else None

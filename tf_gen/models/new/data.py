"""What the images decide about a new model."""

from __future__ import annotations

from typing import Any

from tf_gen.data.splits import TrainingData
from tf_gen.inference import data


class Data(data.Data[Any]):
    def fitted_config(self, data: TrainingData) -> Any:
        config = super().fitted_config(data)
        if not config.class_conditional:
            return config
        return config.replace(classes=data.count_classes("--class_conditional", config.classes))

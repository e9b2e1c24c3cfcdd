"""The original's data sets, and what the images decide about the network."""

from __future__ import annotations

from tf_gen.data.image_set import Dataset
from tf_gen.data.options import ReadOptions
from tf_gen.data.reading import SAMPLE, open_published
from tf_gen.data.splits import TrainingData
from tf_gen.errors import DataError
from tf_gen.inference import data
from tf_gen.models.pixelcnn.config import DATA_SETS, AutoregressiveConfig


class Data(data.Data[AutoregressiveConfig]):
    def open_default(self, options: ReadOptions | None) -> Dataset:
        if self.config.data_set == SAMPLE:
            return self.open(SAMPLE, options)
        return open_published(DATA_SETS[self.config.data_set], self.config.data_dir, options)

    def fitted_config(self, data: TrainingData) -> AutoregressiveConfig:
        config, (height, width, channels) = self.config, data.train.shape
        config.check_size(height, width)
        if config.channels not in (None, channels):
            raise DataError(
                f"The checkpoint models {config.channels} channels, but the images have {channels}."
            )
        classes = (
            data.count_conditions("--class_conditional (-c)", config.classes)
            if config.class_conditional
            else None
        )
        return config.replace(image_shape=data.train.shape, channels=channels, classes=classes)

"""GeneGAN's images, with several attributes."""

from __future__ import annotations

import logging
from typing import Any

from tf_gen.data.splits import TrainingData
from tf_gen.models.gene_gan import data

log = logging.getLogger(__name__)


class Data(data.Data):
    def fitted_config(self, data: TrainingData) -> Any:
        config = self.config
        if config.piece_count * config.piece_size == config.code_size:
            log.warning("The attributes take the whole code, and leave no background. Lower --second_ratio.")
        return super().fitted_config(data).replace(attribute_count=len(config.attributes))

"""Training DNA-GAN: GeneGAN's schedule, with one critic for all attributes and one draw for each iteration."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from tf_gen.compat import Tensor
from tf_gen.models.dna_gan.config import Config
from tf_gen.models.dna_gan.model import Model
from tf_gen.models.gene_gan import loss, original
from tf_gen.models.gene_gan.data import Batches
from tf_gen.models.gene_gan.model import SwapModel
from tf_gen.models.gene_gan.network import Networks
from tf_gen.models.gene_gan.training import SwapTraining
from tf_gen.parallel.towers import Arrays
from tf_gen.session.my_session import MySession


class Training(SwapTraining[Config]):
    MODEL: ClassVar[type[SwapModel]] = Model
    # The original lists each critic variable twice, and its training depends on that.
    CRITIC_REPEATS: ClassVar[int] = 2

    def make_batches(self) -> Batches:
        mismatched = self.config.mismatched_labels
        return Batches(self.config, self.data.train, self.towers.total, mismatched_labels=mismatched)

    def build_losses(self, networks: Networks, inputs: Mapping[str, Tensor]) -> loss.GanLosses:
        return loss.dna_gan_losses(networks, inputs, self.config.own_labels)

    def shared_draw(self, session: MySession) -> list[Arrays] | None:
        """Even a burst of a hundred critic steps sees one draw, as in the original."""
        return self.towers.take(session)

    def look(self, session: MySession, iteration: int) -> original.Seen:
        """Run the networks on the batches of the iteration just taken."""
        return self._see(session, iteration, self.towers.draw - 1, self.config.attributes)

"""MMD-GAN's own classes, built on the family's networks and losses."""

from tf_gen.legacy.mmd_gan.gan_loss import GANLoss
from tf_gen.legacy.mmd_gan.mixture import EncodingMoG
from tf_gen.legacy.mmd_gan.sngan import SNGan
from tf_gen.models.mmd_gan.mixture import NowlanMoG, NumpyMAPMoG, default_mogs

__all__ = ["EncodingMoG", "GANLoss", "NowlanMoG", "NumpyMAPMoG", "SNGan", "default_mogs"]

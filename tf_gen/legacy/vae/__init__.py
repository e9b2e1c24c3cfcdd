"""The classes of Xu and Teh's repositories: models, Learners, the Monitor and the mask generators."""

from tf_gen.data.mask_generators import (
    CenterMaskGenerator,
    MaskGenerator,
    MultiRectangleMaskGenerator,
    PepperMaskGenerator,
    RandomBlobGenerator,
    RandomRectangleMaskGenerator,
    RectangleMaskGenerator,
    get_generator,
)
from tf_gen.legacy.vae.latent_learners import ControlledPixelVAELearner, LatentModelLearner
from tf_gen.legacy.vae.learner import FullyObservedLearner, Learner, Monitor
from tf_gen.legacy.vae.models import BidirectionalPixelCNN, BinaryPixelCNN, ControlledConvPixelVAE, ConvVAE
from tf_gen.legacy.vae.tower_learner import StepLearner, TowerLearner
from tf_gen.models.vae.training import get_trainable_variables

__all__ = [
    "BidirectionalPixelCNN",
    "BinaryPixelCNN",
    "CenterMaskGenerator",
    "ControlledConvPixelVAE",
    "ControlledPixelVAELearner",
    "ConvVAE",
    "FullyObservedLearner",
    "LatentModelLearner",
    "Learner",
    "MaskGenerator",
    "Monitor",
    "MultiRectangleMaskGenerator",
    "PepperMaskGenerator",
    "RandomBlobGenerator",
    "RandomRectangleMaskGenerator",
    "RectangleMaskGenerator",
    "StepLearner",
    "TowerLearner",
    "get_generator",
    "get_trainable_variables",
]

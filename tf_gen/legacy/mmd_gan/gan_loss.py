"""`GANLoss`: the losses on any pair of score tensors."""

from __future__ import annotations

import dataclasses
from typing import Any

from tf_gen.compat import Tensor, tf
from tf_gen.errors import SettingError, did_you_mean
from tf_gen.legacy.mmd_gan.summaries import summarise_losses
from tf_gen.models.mmd_gan import loss_types
from tf_gen.models.mmd_gan.loss import Losses, LossSettings
from tf_gen.nn.randomness import Randomness

_SETTINGS = [field.name for field in dataclasses.fields(LossSettings)]


class GANLoss:
    def __init__(self, do_summary: bool = False) -> None:
        self.do_summary = do_summary

    def apply(
        self, score_gen: Tensor, score_data: Tensor, loss_type: str = "logistic", **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        """(loss_gen, loss_dis). The keywords are `batch_size`, `d` and the fields of `LossSettings`."""
        given, formula = {k: x for k, x in kwargs.items() if x is not None}, loss_types.formula_of(loss_type)
        needs = {
            "batch_size": formula not in loss_types.CLASSIC,
            "d": formula in loss_types.RANDOM_KERNEL,
            "dis_penalty": loss_types.needs_penalty(loss_type),
            "dis_scale": loss_types.needs_scale(loss_type),
        }
        if missing := [name for name, needed in needs.items() if needed and name not in given]:
            raise loss_types.LossKeywordError(f"The loss {loss_type} needs {' and '.join(missing)}.")
        if unknown := sorted(given.keys() - {*needs, *_SETTINGS}):
            raise SettingError(f"GANLoss has no keyword {unknown[0]}.{did_you_mean(unknown[0], _SETTINGS)}")
        settings = LossSettings(**{name: given[name] for name in _SETTINGS if name in given})
        loss_types.check_loss(loss_type, settings.rep_weights, given.get("batch_size"))
        g, r = (tf.convert_to_tensor(scores) for scores in (score_gen, score_data))
        if needs["d"]:
            g, r = (tf.ensure_shape(scores, [None, given["d"]]) for scores in (g, r))
        losses = Losses(loss_type, g, r, settings, Randomness.fresh())
        if self.do_summary:
            summarise_losses(losses, losses.gen)
        return losses.gen, losses.dis

    __call__ = apply

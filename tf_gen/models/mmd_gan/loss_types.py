"""The names of the losses, and what each needs. No TensorFlow, so that a mistake is reported at once."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tf_gen.errors import SettingError, did_you_mean

_SPELLINGS = {
    "logistic": ("",),
    "hinge": (),
    "wasserstein": (),
    "mmd_g": ("fixed_g", "fixed_g_gp"),
    "mmd_t": ("fixed_t", "fixed_t_gp"),
    "mgb": (),
    "rep": ("rep_mmd_g", "rep_gp", "rep_ds"),
    "rmb": ("rep_b", "rep_mmd_b", "rmb_gp", "rmb_ds"),
    "rand_g": (),
    "sym_rg": ("sym_rand_g",),
    "rgb": (),
    "mmd_g_mix": ("fixed_g_mix",),
    "sgm": (),
    "rand_g_mix": (),
    "sym_rg_mix": (),
    "instance_noise": ("ins_noise",),
}
# Each name, and the formula that it stands for.
LOSS_TYPES = {name: formula for formula, others in _SPELLINGS.items() for name in (formula, *others)}
CLASSIC = ("logistic", "hinge", "wasserstein")
RANDOM_KERNEL = ("rand_g", "sym_rg", "rgb", "rand_g_mix", "sym_rg_mix", "instance_noise")


class UnknownLossError(SettingError, NotImplementedError):
    """Old scripts catch the original's NotImplementedError."""


class LossKeywordError(SettingError, AssertionError):
    """Old scripts catch the original's AssertionError."""


def formula_of(loss_type: str) -> str:
    if loss_type not in LOSS_TYPES:
        hint = did_you_mean(str(loss_type), LOSS_TYPES) or f" The losses are {', '.join(_SPELLINGS)}."
        raise UnknownLossError(f"There is no loss type {loss_type!r}.{hint}")
    return LOSS_TYPES[loss_type]


def needs_penalty(loss_type: str) -> bool:
    return loss_type == "wasserstein" or loss_type.endswith("_gp")


def needs_scale(loss_type: str) -> bool:
    return loss_type.endswith("_ds")


def check_loss(
    loss_type: str, rep_weights: Sequence[float], batch_size: int | None = None, against_mixture: bool = False
) -> None:
    formula = formula_of(loss_type)
    differ_by_one = len(rep_weights) == 2 and math.isclose(rep_weights[0] - rep_weights[1], 1, abs_tol=1e-6)
    if formula in ("rep", "rmb") and not differ_by_one:
        raise LossKeywordError(
            f"The repulsive weights (--rep-weight-0 and --rep-weight-1, or rep_weights) must differ by 1, "
            f"and {list(rep_weights)} do not."
        )
    if batch_size == 1 and formula not in CLASSIC:
        raise SettingError(f"The loss {loss_type} compares pairs, so --batch_size must be at least 2.")
    if against_mixture and formula != "rep":
        raise SettingError(f"Training against a mixture of Gaussians needs the loss rep, not {loss_type}.")

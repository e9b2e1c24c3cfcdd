"""TensorFlow's own optimizers, with MMD-GAN's names, rates and constants."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tf_gen.compat import Tensor, tf
from tf_gen.errors import SettingError
from tf_gen.optim.classic import decayed_rate


class DisGen(NamedTuple):
    dis: Any
    gen: Any


def opt_config(
    initial_lr: float,
    lr_decay_steps: int | None = None,
    end_lr: float = 1e-7,
    optimizer: str = "adam",
    name_suffix: str = "",
    global_step: Tensor | None = None,
    target_step: float = 1e5,
) -> tuple[Tensor, tf.train.Optimizer]:
    """The learning rate and the optimizer. The rates of sgd and momentum decay; the others stay."""
    if optimizer in ("adam", "Adam"):
        rate = tf.cast(initial_lr, tf.float32)
        return rate, tf.train.AdamOptimizer(rate, beta1=0.5, beta2=0.999, name=f"Adam{name_suffix}")
    if optimizer in ("rmsprop", "RMSProp"):
        rate = tf.cast(initial_lr, tf.float32)
        return rate, tf.train.RMSPropOptimizer(rate, name=f"RMSProp{name_suffix}")
    if optimizer not in ("sgd", "SGD", "momentum", "Momentum"):
        raise AttributeError(f"The optimizer must be adam, rmsprop, momentum or sgd, not {optimizer!r}.")
    if global_step is None:
        raise SettingError(f"The rate of {optimizer} decays, so it needs global_step.")
    rate = decayed_rate(initial_lr, global_step, end_lr, target_step, lr_decay_steps)
    if optimizer.lower() == "sgd":
        return rate, tf.train.GradientDescentOptimizer(rate, name=f"GradientDescent{name_suffix}")
    return rate, tf.train.MomentumOptimizer(rate, 0.9, name=f"Momentum{name_suffix}")


def multi_opt_config(
    lr_list: Sequence[float],
    lr_decay_steps: int | None = None,
    end_lr: float = 1e-7,
    optimizer: str | Sequence[str] = "adam",
    global_step: Tensor | None = None,
    target_step: float = 1e5,
) -> tuple[Any, Any]:
    """A list of rates and a list of optimizers; for one rate, the pair of `opt_config`."""
    names = [optimizer] if isinstance(optimizer, str) else list(optimizer)
    if len(names) == 1:
        names *= len(lr_list)
    if len(names) != len(lr_list) or not names:
        raise SettingError(f"There are {len(names)} optimizers for {len(lr_list)} learning rates.")
    pairs = [
        opt_config(
            rate, lr_decay_steps, end_lr, name, f"_{index}" if names[1:] else "", global_step, target_step
        )
        for index, (rate, name) in enumerate(zip(lr_list, names))
    ]
    return ([rate for rate, _ in pairs], [made for _, made in pairs]) if names[1:] else pairs[0]


def _as_pair(value: DisGen | Sequence[float] | str) -> DisGen:
    if isinstance(value, str):
        return DisGen(value, value)
    return DisGen(value.dis, value.gen) if hasattr(value, "dis") and hasattr(value, "gen") else DisGen(*value)


def dis_gen_opt_config(
    lr_spec: DisGen | Sequence[float],
    lr_decay_steps: int | None = None,
    end_lr: float = 1e-7,
    optimizer: DisGen | str | None = None,
    global_step: Tensor | None = None,
    target_step: float = 1e5,
) -> tuple[DisGen, DisGen]:
    """The rates and the optimizers. Those, `lr_spec` and `optimizer` are pairs with the fields `dis` and `gen`."""
    dis, gen = (
        opt_config(rate, lr_decay_steps, end_lr, name, f"_{field}", global_step, target_step)
        for field, rate, name in zip(DisGen._fields, _as_pair(lr_spec), _as_pair(optimizer or "adam"))
    )
    return DisGen(dis[0], gen[0]), DisGen(dis[1], gen[1])

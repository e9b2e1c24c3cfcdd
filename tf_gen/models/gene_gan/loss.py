"""What each model decodes, and its losses, under the originals' names.

A is the background of an image with the attribute x; B is that of an image whose place for it, e, is empty.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from tf_gen.compat import Operation, Tensor, Variable, tf
from tf_gen.models.gene_gan.network import Networks, trainable_in, with_piece

CLIP = 0.01
RMSPROP_DECAY = 0.8
# The order of a row of sample pictures.
PICTURES = ("Ax", "Be", "Ae", "Bx", "Ax2", "Be2")


def total(terms: Iterable[Tensor]) -> Tensor:
    return functools.reduce(tf.add, terms)


def _distance(a: Tensor, b: Tensor) -> Tensor:
    return tf.reduce_mean(tf.abs(a - b)) / 255


@dataclass
class GanLosses:
    # For each attribute: the PICTURES, the code `code_Ax`, and the scores.
    tensors: list[dict[str, Tensor]]
    G_loss: dict[str, Tensor]
    D_loss: dict[str, Tensor]
    decay: Tensor
    # What a variant's loss has changed or added.
    custom_losses: dict[str, Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        nodecay = total(self.G_loss.values())
        self.totals = {
            "loss_G_nodecay": nodecay,
            "loss_G_decay": self.decay,
            "loss_G": nodecay + self.decay,
            "loss_D": total(self.D_loss.values()),
        }
        self.scalars = {**self.G_loss, **self.D_loss, **self.totals}
        self.pictures = [{name: own[name] for name in PICTURES} for own in self.tensors]


BuildLosses = Callable[[Networks, Mapping[str, Tensor]], GanLosses]


def _crossed(networks: Networks, inputs: Mapping[str, Tensor], index: int) -> dict[str, Tensor]:
    """The four offspring of two parents."""
    piece = networks.config.piece(index)
    with_it, without = (tf.cast(inputs[f"{side}_{index}"], tf.float32) for side in ("Ax", "Be"))
    code_with, code_without = networks.encode(with_it), networks.encode(without)
    return {
        "Ax": with_it,
        "Be": without,
        "code_Ax": code_with,
        "code_Be": code_without,
        "Ax2": networks.decode(code_with),
        "Be2": networks.decode(with_piece(code_without, piece)),
        "Bx": networks.decode(with_piece(code_without, piece, code_with)),
        "Ae": networks.decode(with_piece(code_with, piece)),
    }


def gene_gan_losses(networks: Networks, inputs: Mapping[str, Tensor]) -> GanLosses:
    config, t = networks.config, _crossed(networks, inputs, 0)
    for (background, attribute), code in (("Ax", t["code_Ax"]), ("Be", t["code_Be"])):
        t[background], t[attribute] = code[..., : config.piece(0).start], code[..., config.piece(0)]
    for critic, real, fake in zip(networks.critics, ("Ax", "Be"), ("Bx", "Ae")):
        t[f"real_{real}"], t[f"fake_{fake}"] = critic(t[real]), critic(t[fake])
    generator = {
        "e": tf.reduce_mean(tf.abs(t["e"])),
        "cycle_Ax": _distance(t["Ax"], t["Ax2"]),
        "cycle_Be": _distance(t["Be"], t["Be2"]),
        "Bx": -config.critic_weight * tf.reduce_mean(t["fake_Bx"]),
        "Ae": -config.critic_weight * tf.reduce_mean(t["fake_Ae"]),
        # In pixel units, unlike the cycle terms.
        "parallelogram": 0.01 * tf.reduce_mean(tf.abs(t["Ax"] + t["Be"] - t["Bx"] - t["Ae"])),
    }
    if "Ae_dst" in inputs:
        generator["Ae_dst"] = _distance(t["Ae"], tf.cast(inputs["Ae_dst"], tf.float32))
    critics = {
        "Ax_Bx": tf.reduce_mean(t["fake_Bx"] - t["real_Ax"]),
        "Be_Ae": tf.reduce_mean(t["fake_Ae"] - t["real_Be"]),
    }
    kernels = [x for x in trainable_in([config.ENCODER, config.DECODER]) if x.op.name.endswith("/W")]
    # A mean where weight decay usually has a sum, so it is negligible.
    decay = 0.5 * config.weight_decay * total(tf.reduce_mean(tf.square(kernel)) for kernel in kernels)
    return GanLosses([t], generator, critics, decay)


def dna_gan_losses(networks: Networks, inputs: Mapping[str, Tensor], own_labels: bool = False) -> GanLosses:
    config, (critic,) = networks.config, networks.critics
    each = [_crossed(networks, inputs, index) for index in range(config.piece_count)]
    for index, t in enumerate(each):
        for real, fake, background in (("Ax", "Bx", "Be"), ("Be", "Ae", "Ax")):
            # The original scores a fake under all the labels of the parent that gave it one attribute. That
            # rewards a swap which brings the other attributes along.
            labels = of_fake = inputs[f"label_{real}_{index}"]
            if own_labels:
                of_fake = with_piece(inputs[f"label_{background}_{index}"], slice(index, index + 1), labels)
            t[f"real_{real}"] = critic(t[real], labels)[:, index]
            t[f"fake_{fake}"] = critic(t[fake], of_fake)[:, index]
    generator = {
        "loss_G/cycle_A": total(_distance(t["Ax"], t["Ax2"]) for t in each),
        "loss_G/cycle_B": total(_distance(t["Be"], t["Be2"]) for t in each),
        "loss_G/Bx": -config.critic_weight * total(tf.reduce_mean(t["fake_Bx"]) for t in each),
        "loss_G/Ae": -config.critic_weight * total(tf.reduce_mean(t["fake_Ae"]) for t in each),
    }
    critics = {
        "loss_D/x": total(tf.reduce_mean(t["fake_Bx"] - t["real_Ax"]) for t in each),
        "loss_D/e": total(tf.reduce_mean(t["fake_Ae"] - t["real_Be"]) for t in each),
    }
    # The original's weight decay selects no variable.
    return GanLosses(each, generator, critics, tf.constant(0.0))


def in_sequence(steps: Sequence[Callable[[], Operation]]) -> Operation:
    done = steps[0]()
    for step in steps[1:]:
        with tf.control_dependencies([done]):
            done = step()
    return done


def clip(variables: Sequence[Variable]) -> Operation:
    """Every trainable variable of the critics, so a batch norm's gamma falls from 1 to 0.01 at once."""
    return tf.group(
        *(x.assign(tf.clip_by_value(x.read_value(), -CLIP, CLIP), read_value=False) for x in variables)
    )

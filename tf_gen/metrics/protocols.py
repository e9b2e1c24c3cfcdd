"""The conventions that a score depends on, each set under a name."""

from __future__ import annotations

from dataclasses import dataclass

from tf_gen.errors import SettingError

DOWNLOAD = "download"
INCEPTION_HELP = f"the frozen Inception graph at this path; `{DOWNLOAD}` fetches and checks one"


@dataclass(frozen=True)
class Protocol:
    name: str
    # A pixel p reaches the network as p / half_range - 1.
    half_range: float
    rounds_samples: bool
    # Whether IS takes the graph's own `logits:0`, if it has one, and not the logits without their bias.
    own_logits: bool
    splits: int


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol("standard", half_range=128.0, rounds_samples=True, own_logits=False, splits=10),
        Protocol("mmd_gan", half_range=127.5, rounds_samples=False, own_logits=True, splits=1),
    )
}


def protocol_named(name: str) -> Protocol:
    if name not in PROTOCOLS:
        raise SettingError(f"--protocol must be one of {', '.join(PROTOCOLS)}, not {name!r}.")
    return PROTOCOLS[name]

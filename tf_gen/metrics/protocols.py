"""The names of the feature networks, and of the conventions that a score depends on."""

from __future__ import annotations

from dataclasses import dataclass

from tf_gen.errors import SettingError

DOWNLOAD = "download"
INCEPTION_HELP = f"the frozen Inception graph at this path; `{DOWNLOAD}` fetches and checks one"


@dataclass(frozen=True)
class Release:
    """A network's weights on Hugging Face."""

    repository: str
    revision: str
    sha256: str


DINOV2 = {
    "dinov2": Release(
        "facebook/dinov2-large",
        "47b73eefe95e8d44ec3623f8890bd894b6ea2d6c",
        "399fba97a95f22c36834418bc69373364a99af3a1153da1c0fb31db567c92e23",
    ),
    "dinov2_small": Release(
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    ),
}
NETWORKS = ("inception", *DINOV2)


@dataclass(frozen=True)
class Protocol:
    name: str
    # A pixel p reaches Inception as p / half_range - 1.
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

"""Networks for 8x8 colour images, small enough to build many times."""

import copy

NORMED = {"act": "lrelu", "w_nm": "s", "act_k": 1.5}
ARCHITECTURE = {
    "input": [[3, 8, 8]],
    "code": [[4, "linear"]],
    "generator": [
        {"name": "l1", "out": 32, "op": "d", "act": "relu", "act_nm": "bn", "out_reshape": [2, 4, 4]},
        {"name": "l2", "out": 3, "op": "tc", "act": "tanh", "kernel": 4, "strides": 2},
    ],
    "discriminator": [
        {"name": "l1", "out": 2, "kernel": 4, "strides": 2, "out_reshape": [32], **NORMED},
        {"name": "l2", "out": 2, "op": "d", "w_nm": "s"},
    ],
}


def changed(network, index, architecture=ARCHITECTURE, **keys):
    architecture = copy.deepcopy(architecture)
    architecture[network][index].update(keys)
    return architecture


CONDITIONAL = changed("discriminator", 0, changed("generator", 0, act_nm="cbn"), bias="cb")

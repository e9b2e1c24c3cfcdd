"""Each model's defaults, and the settings that the original ships as JSON files."""

from __future__ import annotations

from typing import Any

Settings = dict[str, Any]

_DATA_SETS = {"celeba": "celeba", "church_outdoor": "church_outdoor", "mnist": "binarized-mnist"}
_FILE_STEMS = {
    "pixel_vae": "controlled_pixel_vae",
    "conv_vae": "conv_vae",
    "bidirectional": "bidirectional_pixel_cnn",
}
_SHARED: Settings = {
    "batch_size": 32,
    "learning_rate": 1e-4,
    "save_interval": 5,
    "mask_type": "random rec",
    "z_dim": 32,
    "reg_type": "kld",
    "lam": 0.0,
    # The original counts its epochs from 0 to 200 inclusive.
    "max_epochs": 201,
}
_BY_MODEL: dict[str, Settings] = {
    "pixel_vae": {"reg_type": "mmd"},
    "conv_vae": {},
    "bidirectional": {"reg_type": "none"},
    "mse_vae": {
        "z_dim": 100,
        "batch_size": 25,
        "lam": 1.0,
        "mask_type": "random rec medium",
        "max_epochs": 1000,
        "network_type": "large",
    },
    "binary_pixelcnn": {
        "reg_type": "none",
        "network_type": "binary",
        "nr_resnet": 3,
        "nr_filters": 30,
        "learning_rate": 1e-3,
        "mask_type": "full",
        "max_epochs": 200,
    },
}


def defaults(model: str, network_type: str | None, phase: str, reg_type: str | None) -> Settings:
    """Without a `network_type`, which the data has yet to decide, those that depend on it are left out."""
    settings = {**_SHARED, **_BY_MODEL[model]}
    network_type = network_type or settings.get("network_type")
    binary = network_type == "binary"
    by_type: Settings = {}
    by_type["nr_resnet"], by_type["nr_filters"] = (3, 50) if binary else (5, 100)
    reg_type = reg_type or settings["reg_type"]
    if model == "pixel_vae" and reg_type == "mmd":
        by_type["beta"] = 1e4 if binary else 2e6
    else:
        settings["beta"] = 5.0 if reg_type == "tc" else 1.0
    if model == "pixel_vae":
        del settings["batch_size"], settings["save_interval"]
        by_type["batch_size"] = 128 if binary or phase == "pvae" else 32
        by_type["save_interval"] = 5 if binary else 10
    return {**by_type, **settings} if network_type else settings


def _shipped() -> dict[str, Settings]:
    presets: dict[str, Settings] = {}
    for model, stem in _FILE_STEMS.items():
        for short, data_set in _DATA_SETS.items():
            name = f"{stem}_{short}"
            size, kind = (28, "binary") if short == "mnist" else (32, "large")
            base = {"model": model, "data_set": data_set, "img_size": size, "network_type": kind}
            presets[name] = base
            if model == "pixel_vae":
                presets[f"{name}_ce"] = {**base, "phase": "ce", "pvae_dir": f"runs/{name}"}
            if model == "pixel_vae" and short != "church_outdoor":
                presets[f"{name}_kl1"] = {**base, "reg_type": "kld", "beta": 1}
                presets[f"{name}_tc5"] = {**base, "reg_type": "tc", "beta": 5}
    # The original's README trains on two GPUs.
    as_published = {"total_towers": 2, "unscaled_masks": True}
    return {name: {**x, "save_dir": f"runs/{name}", **as_published} for name, x in presets.items()}


_SMALL: Settings = {"data": "sample", "nr_gpu": 1}
PRESETS: dict[str, Settings] = {
    **_shipped(),
    "mse_vae_celeba128": {"model": "mse_vae", "img_size": 128, "data_set": "celeba128"},
    "mse_vae_celeba64": {
        "model": "mse_vae",
        "img_size": 64,
        "data_set": "celeba64",
        "z_dim": 32,
        "batch_size": 100,
        "save_interval": 10,
        "mask_type": "none",
    },
    "demo": {
        **_SMALL,
        "nr_resnet": 2,
        "nr_filters": 16,
        "nr_logistic_mix": 5,
        "z_dim": 16,
        "batch_size": 32,
        "learning_rate": 0.002,
        "dropout_p": 0.0,
        "max_steps": 500,
    },
    "tiny": {
        **_SMALL,
        "nr_resnet": 1,
        "nr_filters": 4,
        "nr_logistic_mix": 2,
        "z_dim": 4,
        "batch_size": 4,
        "learning_rate": 0.002,
        "max_steps": 30,
    },
}

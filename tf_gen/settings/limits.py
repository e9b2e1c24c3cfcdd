"""The largest values that settings may take. Each is far above any published use, and catches a slip of the hand.

Without them, a few zeros too many would fill the memory for minutes before anything was said.
"""

from __future__ import annotations

# Of the images that one command draws or completes.
MOST_IMAGES = 10_000_000
SEEDS = 2**63

_BY_LIMIT = {
    65536: "batch_size init_batch_size n_batch_train n_batch_test n_batch_init num_samples n_sample "
    "z_dim d_enc num_classes n_class",
    8192: "nr_filters width image_size img_size anchor_size resize image_shape nhwc",
    4096: "nr_gpu",
    1024: "nr_logistic_mix n_comp num_threads n_threads points num_traversal_step",
    512: "nr_resnet nr_blocks resnet_units depth",
    16: "n_levels",
    MOST_IMAGES: "samples",
}
LIMITS = {name: limit for limit, names in _BY_LIMIT.items() for name in names.split()}

# The settings that lower a command's use of memory, the most effective first.
MEMORY_SETTINGS = (
    *(
        "batch_size",
        "n_batch_train",
        "init_batch_size",
        "n_batch_init",
        "n_batch_test",
        "resize",
        "image_size",
    ),
    *("nr_filters", "width", "nr_resnet", "depth"),
)

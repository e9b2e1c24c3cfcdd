"""Cached generation (Ramachandran et al. 2017) for any network that is described in `CausalOps`.

`Recorder` turns the description into a graph of nodes; `generate` runs that graph in raster order,
computing each value once: a whole row at a time where it can, and a pixel at a time where it must.
"""

from tf_gen.nn.raster.naive import pass_for_each_pixel
from tf_gen.nn.raster.recorder import Node, Recorder
from tf_gen.nn.raster.sweep import generate

__all__ = ["Node", "Recorder", "generate", "pass_for_each_pixel"]

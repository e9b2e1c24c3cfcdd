"""The kinds of picture file that are read, and the suffixes that they go by."""

from __future__ import annotations

from PIL import Image

Image.init()
# EPS would start an outside program, and the others are recognised by Pillow but not decoded.
DECODERS = tuple(x for x in Image.ID if x not in ("EPS", "BUFR", "GRIB", "HDF5", "MPEG", "WMF"))
USUAL_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".ppm", ".pgm"),
    *(".jfif", ".jpe", ".mpo", ".apng", ".avif", ".jp2", ".j2k", ".pnm", ".pbm", ".tga", ".pcx", ".qoi"),
)
SUFFIXES = (*USUAL_SUFFIXES, *(x for x, kind in Image.registered_extensions().items() if kind in DECODERS))

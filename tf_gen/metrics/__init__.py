"""Measures of how close samples are to data: IS, FID, KID, and two-sample statistics on pixels."""

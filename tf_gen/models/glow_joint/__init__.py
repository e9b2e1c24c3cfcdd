"""Two Glows trained jointly on paired images, as in pix2pix-flow."""

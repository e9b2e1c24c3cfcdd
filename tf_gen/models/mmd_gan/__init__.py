"""MMD-GAN with the repulsive loss (Wang, Sun and Halgamuge, ICLR 2019)."""

"""DNA-GAN: an auto-encoder that moves any of several attributes from one picture to another."""

"""GeneGAN and DNA-GAN: auto-encoders that move an attribute from one picture to another."""

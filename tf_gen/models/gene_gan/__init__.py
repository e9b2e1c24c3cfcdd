"""GeneGAN: an auto-encoder that moves an attribute from one picture to another."""

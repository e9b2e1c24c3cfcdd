"""The run machinery of the MMD-GAN code base, for any graph. `tf_gen` exports its names."""

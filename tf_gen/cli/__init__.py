"""Arguments in, a call out. No TensorFlow is imported until the arguments are valid."""

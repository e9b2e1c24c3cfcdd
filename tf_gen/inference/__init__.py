"""A trained model: its base class, how its checkpoint is recognised, and the images to test it on."""

"""Convolutional VAEs and the controllable PixelVAE (Xu and Teh 2018), with their PixelCNN baselines."""

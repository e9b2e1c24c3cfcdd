"""Dual supervised learning (Xia et al., ICML 2017): a classifier and a conditional PixelCNN++, coupled."""

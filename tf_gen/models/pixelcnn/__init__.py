"""PixelCNN++ (Salimans, Karpathy, Chen, Kingma, ICLR 2017)."""

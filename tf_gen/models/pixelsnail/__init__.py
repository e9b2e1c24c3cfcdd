"""PixelSNAIL (Chen, Mishra, Rohaninejad, Abbeel, ICML 2018): causal convolutions with causal attention."""

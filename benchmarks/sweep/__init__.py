"""Every core operator and every `nn` layer that PyTorch also has, timed beside eager PyTorch."""

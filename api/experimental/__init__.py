"""Optimizers and schedulers in the style of PyTorch."""

from msir.experimental import optim

__all__ = ["optim"]

"""The optimizers of `experimental.optim` that `mint` has."""

from msir.experimental import optim
from msir.experimental.optim import Adam, AdamW
from msir.experimental.optim import AdamW as FusedAdamW

__all__ = ["SGD", "Adam", "AdamW", "FusedAdamW"]


class SGD(optim.SGD):
    """Checkpoints call its velocities `momentum_buf`."""

    _slots = ("momentum_buf", "stat")

"""The seed of initial weights, random operators and shuffling."""

from msir.runtime.functions.random import get_seed, set_seed

__all__ = ["get_seed", "set_seed"]

"""Probability distributions."""

from msir.nn.probability import distribution

__all__ = ["distribution"]

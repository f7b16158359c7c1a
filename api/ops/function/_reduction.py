"""Combining the elements along some axes."""

from msir.runtime.functions.reduction import argmax, argmin, cumsum, mean, sum

__all__ = ["argmax", "argmin", "cumsum", "mean", "sum"]

"""Weights and other state."""

from msir.runtime.parameter import Parameter, ParameterTuple

__all__ = ["Parameter", "ParameterTuple"]

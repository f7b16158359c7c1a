"""Distributions as Cells. A parameter may be left out, and given to each method instead."""

from typing import NoReturn

from msir.dialects.diagnostics import unknown_name
from msir.nn.probability.distribution._base import Distribution
from msir.nn.probability.distribution._continuous import Gumbel, Normal, Uniform
from msir.nn.probability.distribution._discrete import Bernoulli, Categorical

__all__ = ["Bernoulli", "Categorical", "Distribution", "Gumbel", "Normal", "Uniform"]


def __getattr__(name: str) -> NoReturn:
    raise unknown_name(__name__, name, __all__)

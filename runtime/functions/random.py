"""A counter-based random number generator, so that every back end draws the same values."""

import os
import random
from functools import cache
from math import prod
from typing import Any

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import DType
from msir.runtime.functions import arithmetic, creation
from msir.runtime.functions.promotion import SIGNIFICAND_BITS
from msir.runtime.functions.shape import unpacked
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor, overwrite
from msir.runtime.tensor.birth import backdate
from msir.runtime.tensor.graph import building, current_graph

# The increment and the two multipliers of the SplitMix64 generator.
_GOLDEN, _FIRST, _SECOND = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB

_host: "list[np.random.Generator]" = []
"""Empty until it is needed, as `numpy.random` takes a while to import."""


class Seeds:
    """What the program last asked for. `set_seed` sets both."""

    of_operators: int | None = None
    of_datasets: int | None = None


_streams: dict[int, Parameter] = {}
"""The state of each stream that an operator has asked for by a seed of its own."""


def set_seed(seed: int) -> None:
    """Make initial weights and random operators repeatable. This seeds `random` and NumPy too."""
    if isinstance(seed, bool) or not isinstance(seed, int):
        raise TypeError(f"a seed must be an int, got {type(seed).__name__}")
    if seed < 0:
        raise ValueError(f"a seed cannot be negative, got {seed}")
    _refuse_in_graph("set_seed")
    _host[:] = [np.random.default_rng(seed)]
    _default_stream().set_data(Tensor(_host[0].integers(2**64, dtype=np.uint64)))
    seed_libraries(seed)
    Seeds.of_operators = Seeds.of_datasets = seed
    for own, stream in _streams.items():
        stream.set_data(_start(own))


def seed_libraries(seed: int) -> None:
    """Seed the global generators of Python and NumPy, from which augmentations draw."""
    _refuse_in_graph("set_seed")
    random.seed(seed)
    np.random.seed(seed % 2**32)


def get_seed() -> int | None:
    return Seeds.of_operators


def _start(seed: int) -> np.uint64:
    return np.random.default_rng([Seeds.of_operators or 0, seed]).integers(2**64, dtype=np.uint64)


def _new_stream(name: str, start: np.uint64) -> Parameter:
    """A stream is global state, even if a graph under construction is the first to use it."""
    with building(None):
        stream = Parameter(start, name=name, requires_grad=False)
    backdate(stream)
    return stream


@cache
def _default_stream() -> Parameter:
    """Created on first use, because making a Tensor imports the rules, which import this module."""
    return _new_stream("random_state", np.frombuffer(os.urandom(8), np.uint64)[0])


def _stream(seed: int | None) -> Parameter:
    if seed is None:
        return _default_stream()
    if isinstance(seed, bool) or not isinstance(seed, int) or seed < 0:
        raise ValueError("a seed must be a constant int of 0 or more")
    if seed not in _streams:
        _streams[seed] = _new_stream(f"random_state_{seed}", _start(seed))
    return _streams[seed]


def host_generator() -> "np.random.Generator":
    """The generator of initial weights."""
    _refuse_in_graph("a random initialiser")
    if not _host:
        _host.append(np.random.default_rng())
    return _host[0]


def _refuse_in_graph(what: str) -> None:
    if current_graph() is not None:
        raise refusal(
            TypeError(f"{what} would run once, at compile time, instead of on every call"),
            "move it out of the compiled function, such as to __init__",
        )


def bits(shape: tuple[int, ...], seed: int | None = None) -> Tensor:
    """Fresh uint64 values."""
    count, state = prod(shape), _stream(seed)
    z = state + (creation.iota(count) + 1).astype(t.U64) * _GOLDEN
    overwrite(state, state + count * _GOLDEN % 2**64)
    z = (z ^ (z >> 30)) * _FIRST
    z = (z ^ (z >> 27)) * _SECOND
    return (z ^ (z >> 31)).reshape(shape)


def rand(*size: Any, dtype: DType | None = None, seed: int | None = None) -> Tensor:
    """Uniform in [0, 1)."""
    dtype = dtype or t.F32
    if dtype not in SIGNIFICAND_BITS:
        raise TypeError(f"rand needs a float dtype, got {dtype}")
    kept = SIGNIFICAND_BITS[dtype]
    whole = bits(creation.as_shape(unpacked(size)), seed) >> (64 - kept)
    return whole.astype(t.I64 if dtype is t.F64 else t.I32).astype(dtype) * 2.0**-kept


def randn(*size: Any, dtype: DType | None = None, seed: int | None = None) -> Tensor:
    """Standard normal, by the Box-Muller transform."""
    dtype = dtype or t.F32
    if not dtype.is_float:
        raise TypeError(f"randn needs a float dtype, got {dtype}")
    working = t.F64 if dtype is t.F64 else t.F32
    radius = arithmetic.sqrt(-2 * arithmetic.log(1 - rand(*size, dtype=working, seed=seed)))
    angle = 2 * np.pi * rand(*size, dtype=working, seed=seed)
    return (radius * arithmetic.cos(angle)).astype(dtype)

"""A counter-based random number generator, so that every back end draws the same values."""

import os
import random
import struct
from functools import cache
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import DType
from msir.runtime import compat
from msir.runtime.compat import Feature
from msir.runtime.functions import arithmetic, creation
from msir.runtime.functions.promotion import SIGNIFICAND_BITS, as_tensor
from msir.runtime.functions.shape import unpacked
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor, overwrite
from msir.runtime.tensor.birth import backdate
from msir.runtime.tensor.fusion import fused
from msir.runtime.tensor.graph import building, current_graph
from msir.runtime.tensor.routines import restart_counts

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
    """Make initial weights, random operators and eager mode's choice of kernels repeatable.

    This seeds `random` and NumPy too.
    """
    if isinstance(seed, bool) or not isinstance(seed, int):
        raise TypeError(f"a seed must be an int, got {type(seed).__name__}")
    if seed < 0:
        raise ValueError(f"a seed cannot be negative, got {seed}")
    _refuse_in_graph("set_seed")
    restart_counts()
    _host[:] = [np.random.default_rng(seed)]
    default_generator._restart(seed % 2**64, _host[0].integers(2**64, dtype=np.uint64))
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


def _new_stream(name: str, start: int | np.uint64) -> Parameter:
    """A stream is global state, even if a graph under construction is the first to use it."""
    with building(None):
        stream = Parameter(np.uint64(start), name=name, requires_grad=False)
    backdate(stream)
    return stream


def _first_state(seed: int) -> int:
    return int(np.random.default_rng(seed).integers(2**64, dtype=np.uint64))


class Generator:
    """A stream of random numbers, which starts from the seed 0."""

    def __init__(self) -> None:
        self._own = _new_stream("random_seed", 0), _new_stream("random_state", 0)
        self.manual_seed(0)

    def _variables(self) -> tuple[Parameter, Parameter]:
        """The seed and the state. As Parameters, compiled code reads and advances them."""
        return self._own

    def _restart(self, seed: int, state: int | np.uint64) -> None:
        for variable, value in zip(self._variables(), (seed, state)):
            variable.set_data(np.uint64(value))

    def manual_seed(self, seed: int) -> Self:
        """Start again from `seed`."""
        if isinstance(seed, bool) or not isinstance(seed, int | np.integer):
            raise TypeError(f"a seed must be a constant int, got {type(seed).__name__}")
        if not -(2**63) <= int(seed) < 2**64:
            raise ValueError(f"a seed must fit in 64 bits, got {seed}")
        self._restart(int(seed) % 2**64, _first_state(int(seed) % 2**64))
        return self

    def seed(self) -> int:
        """Start again from an unpredictable seed, and return it."""
        _refuse_in_graph("seed")
        return self.manual_seed(int.from_bytes(os.urandom(4))).initial_seed()

    def initial_seed(self) -> int:
        return int(self._variables()[0])

    def get_state(self) -> Tensor:
        """16 bytes: the seed, and how far the state has moved from that seed's first state."""
        _refuse_in_graph("get_state")
        seed, state = map(int, self._variables())
        packed = struct.pack("<2Q", seed, (state - _first_state(seed)) % 2**64)
        return Tensor(np.frombuffer(packed, np.uint8))

    def set_state(self, state: Tensor) -> None:
        if not isinstance(state, Tensor) or (state.shape, state.dtype) != ((16,), t.U8):
            raise TypeError("set_state needs the 16 UInt8 values that get_state returns")
        seed, offset = struct.unpack("<2Q", bytes(state.tolist()))
        self._restart(seed, (_first_state(seed) + offset) % 2**64)


@cache
def _default_variables() -> tuple[Parameter, Parameter]:
    """Created on first use, because making a Tensor imports the rules, which import this module."""
    seed = int.from_bytes(os.urandom(8)) >> 1
    return _new_stream("random_seed", seed), _new_stream("random_state", _first_state(seed))


class _DefaultGenerator(Generator):
    """The stream of every function that is given no seed and no generator."""

    def __init__(self) -> None:
        self._is_seeded = False

    def _restart(self, seed: int, state: int | np.uint64) -> None:
        super()._restart(seed, state)
        self._is_seeded = True

    def _variables(self) -> tuple[Parameter, Parameter]:
        return _default_variables()


default_generator = _DefaultGenerator()


class State(NamedTuple):
    """A stream whose state, a UInt64 scalar, belongs to the caller. Each draw advances it."""

    tensor: Tensor


Source = int | Generator | State | None
"""Where a function draws from: a seed's stream, a Generator, a State, or the default one."""


def source(generator: Generator | None) -> Source:
    """Checks a `generator` argument, since an int would pass for a seed."""
    if not isinstance(generator, Generator | None):
        raise TypeError(f"generator must be a Generator, got {type(generator).__name__}")
    return generator


def _stream(seed: Source) -> Tensor:
    if isinstance(seed, State):
        return seed.tensor
    if isinstance(seed, Generator | None):
        return (seed or default_generator)._variables()[1]
    if isinstance(seed, bool) or not isinstance(seed, int) or seed < 0:
        raise ValueError("a seed must be a constant int of 0 or more")
    if seed not in _streams:
        _streams[seed] = _new_stream(f"random_state_{seed}", _start(seed))
    return _streams[seed]


def is_unseeded(state: Tensor) -> bool:
    """Whether this is the state of the default stream, and the program has not seeded it."""
    return not default_generator._is_seeded and state is _stream(None)


def host_generator() -> "np.random.Generator":
    """The generator of initial weights."""
    if not compat.is_enabled(Feature.CONSTANT_INITIALISERS):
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


def reserve(shape: tuple[int, ...], seed: Source = None) -> Tensor:
    """Advance the stream past the values of this shape, and give the state that they come from."""
    stream = _stream(seed)
    state = stream.copy()
    overwrite(stream, state + as_tensor(prod(shape), t.U64) * _GOLDEN)
    return state


def _bits_from(state: Tensor, shape: tuple[int, ...]) -> Tensor:
    z = state + (creation.iota(prod(shape)) + 1).astype(t.U64) * _GOLDEN
    z = (z ^ (z >> 30)) * _FIRST
    z = (z ^ (z >> 27)) * _SECOND
    return (z ^ (z >> 31)).reshape(shape)


def bits(shape: tuple[int, ...], seed: Source = None) -> Tensor:
    """Fresh uint64 values."""
    return _bits_from(reserve(shape, seed), shape)


@fused
def uniform_from(state: Tensor, shape: tuple[int, ...], dtype: DType) -> Tensor:
    kept = SIGNIFICAND_BITS[dtype]
    whole = _bits_from(state, shape) >> (64 - kept)
    return whole.astype(t.I64 if dtype is t.F64 else t.I32).astype(dtype) * 2.0**-kept


def rand(*size: Any, dtype: DType | None = None, seed: Source = None) -> Tensor:
    """Uniform in [0, 1)."""
    dtype = dtype or t.F32
    if dtype not in SIGNIFICAND_BITS:
        raise TypeError(f"rand needs a float dtype, got {dtype}")
    shape = creation.as_shape(unpacked(size))
    return uniform_from(reserve(shape, seed), shape, dtype)


def randn(*size: Any, dtype: DType | None = None, seed: Source = None) -> Tensor:
    """Standard normal, by the Box-Muller transform."""
    dtype = dtype or t.F32
    if not dtype.is_float:
        raise TypeError(f"randn needs a float dtype, got {dtype}")
    working = t.F64 if dtype is t.F64 else t.F32
    radius = arithmetic.sqrt(-2 * arithmetic.log(1 - rand(*size, dtype=working, seed=seed)))
    angle = 2 * np.pi * rand(*size, dtype=working, seed=seed)
    return (radius * arithmetic.cos(angle)).astype(dtype)

"""Calling a model with symbolic extents, on any back end."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from math import prod
from typing import NamedTuple

import numpy as np

from msir.dialects import symbolic
from msir.dialects.symbolic import Origin, ShapeEnv
from msir.runtime.execution.memory import Buffer, Layout, Pool, check_fits, is_pooled, shared_taker

Shapes = tuple[tuple[int, ...], ...]
Fill = Callable[[list[int], list[Buffer]], int | None]
"""Runs the code on the value of each symbol, and sets those that come from data. It gives None, or
the position of a symbol whose value lies outside its range."""

FIRST_CAPACITY = 16
_SMALL_PART = 8
"""A result is copied out of memory that is this many times as large."""


class _Sizes(NamedTuple):
    dims: tuple[int, ...]
    results: list[Callable[[], Buffer]]
    """Each gives the memory of a result at its bound."""


class SymbolicCalls:
    """`buffers` are the sizes of the model's own buffers, in bytes."""

    def __init__(
        self,
        env: ShapeEnv,
        arguments: Sequence[Layout],
        results: Sequence[Layout],
        buffers: Sequence[int] = (),
    ) -> None:
        self._env, self._names = env, [*env.facts.symbols]
        self._patterns, self._results = [layout.shape for layout in arguments], results
        self._varying = [at for at, x in enumerate(arguments) if not symbolic.is_static(x.shape)]
        self._bounds = [tuple(map(symbolic.upper_bound, layout.shape)) for layout in results]
        self._is_cut = [any(map(symbolic.depends_on_data, layout.shape)) for layout in results]
        self._buffers, self._limits = buffers, capacity_of(env)
        self._capacities = dict.fromkeys(env.named(Origin.CAPACITY), FIRST_CAPACITY)
        self._pools: list[dict[int, Pool]] = [{} for _ in results]
        self._bind = symbolic.binder(env, self._patterns)
        self.binds_data = bool(env.named(Origin.DATA))
        self.borrows = False
        """Whether large results come from the heap, instead of from pools of its own."""
        self._sizes = lru_cache(maxsize=1024)(self._find_sizes)

    def _find_sizes(self, shapes: Shapes, capacities: tuple[int, ...]) -> _Sizes:
        given = dict(zip(self._varying, shapes))
        shapes = tuple(given.get(at, pattern) for at, pattern in enumerate(self._patterns))
        values = self._bind(shapes) or symbolic.bind(self._env, self._patterns, shapes)
        values |= zip(self._capacities, capacities)
        results = [
            Layout(tuple(symbolic.evaluate(n, values) for n in bound), layout.dtype)
            for bound, layout in zip(self._bounds, self._results)
        ]
        # Python's ints do not overflow, so this keeps the code's own arithmetic in range too.
        sizes = [symbolic.evaluate(n, values) for n in self._buffers]
        if min([0, *sizes, *(n for layout in results for n in layout.shape)]) < 0:
            named = ", ".join(f"{name} = {value}" for name, value in values.items())
            raise ValueError(f"a Tensor of this graph has a negative extent for {named}")
        check_fits(
            max([0, *sizes, *(layout.nbytes for layout in results)]), "a Tensor of this graph"
        )
        takers: list[Callable[[], Buffer]] = [
            partial(_take, pools, layout)
            if is_pooled(layout.nbytes) and not self.borrows
            else shared_taker(layout)
            for pools, layout in zip(self._pools, results)
        ]
        return _Sizes(tuple(values.get(name, 0) for name in self._names), takers)

    def run(
        self, arguments: Sequence[Buffer], fill: Fill, given: Mapping[int, Buffer] = {}
    ) -> list[Buffer]:
        """A graph that outgrows a capacity is run again with a larger one.

        `given` has the memory for some of the results.
        """
        shapes = tuple([arguments[at].array.shape for at in self._varying])
        if not (self.binds_data or self._capacities):
            sizes = self._sizes(shapes, ())
            results = [given.get(at) or take() for at, take in enumerate(sizes.results)]
            fill([*sizes.dims], results)
            return results
        capacities = dict(self._capacities)
        while True:
            sizes = self._sizes(shapes, (*capacities.values(),))
            dims, results = (
                [*sizes.dims],
                [given.get(at) or take() for at, take in enumerate(sizes.results)],
            )
            if (outside := fill(dims, results)) is None:
                break
            name, value = self._names[outside], dims[outside]
            if name not in self._limits or value <= capacities[self._limits[name]]:
                raise ValueError(f"the extent {name} is {value}, which is outside its range")
            capacities[self._limits[name]] = 2 * value
        if not (capacities or any(self._is_cut)):
            return results
        values = dict(zip(self._names, dims))
        for name, limit in self._limits.items():
            # The next call starts from what this one needed, unless that is far too much.
            is_wasted = 4 * values[name] < self._capacities[limit] == capacities[limit]
            self._capacities[limit] = max(capacities[limit] >> is_wasted, FIRST_CAPACITY)
        return [
            _cut(y, tuple(symbolic.evaluate(n, values) for n in layout.shape)) if is_cut else y
            for y, layout, is_cut in zip(results, self._results, self._is_cut)
        ]


def capacity_of(env: ShapeEnv) -> dict[str, str]:
    """For each symbol from data that has no bound but a capacity, the name of that."""
    capacities = {symbolic.symbol(name): name for name in env.named(Origin.CAPACITY)}
    bounds = ((name, env.facts.symbols[name].greatest) for name in env.named(Origin.DATA))
    return {name: capacities[bound] for name, bound in bounds if bound in capacities}


def _take(pools: dict[int, Pool], layout: Layout) -> Buffer:
    """Large results of similar sizes share a pool, which spares them their page faults."""
    rounded = 1 << (layout.nbytes - 1).bit_length()
    if rounded not in pools:
        pools[rounded] = Pool(Layout((rounded,), np.dtype(np.uint8)), most_kept=1)
    memory = pools[rounded].take()
    return Buffer(np.ndarray(*layout, memory.array), memory.address, memory.version)


def _cut(result: Buffer, shape: tuple[int, ...]) -> Buffer:
    """The code fills the start of the memory, in row-major order for the real extents."""
    part = result.array.reshape(-1)[: prod(shape)].reshape(shape)
    is_small = part.size * _SMALL_PART <= result.array.size
    return Buffer.of(part.copy()) if is_small else Buffer(part, result.address, result.version)

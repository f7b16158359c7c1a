"""Tensors whose extents differ from one path to another.

Such a Tensor crosses a join padded to a bound, beside a vector of its real extents. After the join
those become new symbols, and the padding is sliced off. So `scf` ops keep one type for each value,
and gradients need no rule of their own.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.ir import Block

from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import I64, Shape, Spec
from msir.dialects.symbolic import (
    Dim,
    expects_equal,
    identical,
    is_capacity,
    known_at_most,
    maximum,
    same_shape,
    upper_bound,
)
from msir.runtime.functions import creation, dynamic
from msir.runtime.functions.shape import pad
from msir.runtime.tensor import Tensor, control, extents
from msir.runtime.tensor.control import Tensors
from msir.runtime.tensor.core import contents, is_constant, spec_of_tensor, wrap
from msir.runtime.tensor.graph import Graph, current_graph, new_block


def bounded(spec: Spec, axes: Sequence[int]) -> Spec:
    return spec.reshaped([upper_bound(n) if at in axes else n for at, n in enumerate(spec.shape)])


def common_bound(graph: Graph, old: int, new: int, may_grow: bool) -> int:
    """A bound of both. One that `may_grow` has been raised before, so it has no fixed limit."""
    old, new = upper_bound(old), upper_bound(new)
    if is_capacity(old) or known_at_most(new, old):
        return old
    return Dim(graph.symbols.capacity(), graph.symbols) if may_grow else maximum(old, new)


def padded(x: Tensor, bound: Shape, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The extents of `x` along `axes`, and `x` padded to `bound`."""
    for axis in axes:
        if is_capacity(bound[axis]) and not known_at_most(x.shape[axis], bound[axis]):
            # This binding is where a call finds out that it needs a larger capacity.
            count = extents.tensor_of(x.shape[axis])
            fitting = extents.bind(count, bound[axis], is_new=True)
            x = dynamic.Items(axis, creation.iota(fitting)).read(x)
    pads = [(0, 0 if identical(n, most) else most - n) for n, most in zip(x.shape, bound)]
    return extents.tensor_of([x.shape[axis] for axis in axes]), pad(x, pads)


def unpadded(x: Tensor, lengths: Tensor, axes: Sequence[int]) -> Tensor:
    key = [slice(None)] * x.ndim
    for position, axis in enumerate(axes):
        key[axis] = slice(extents.bind(lengths[position], x.shape[axis]))
    return x[tuple(key)].copy()


def resized(x: Tensor, shape: Shape) -> Tensor:
    """`x`, cropped or padded to `shape`, for a caller that uses it only if the two are equal."""
    if same_shape(x.shape, shape):
        return x
    pads = [(0, maximum(m, n) - m) for m, n in zip(x.shape, shape)]
    for axis, (m, n) in enumerate(zip(x.shape, shape)):
        if not identical(m, n):
            x = pad(x, [pair if at == axis else (0, 0) for at, pair in enumerate(pads)])
            x = dynamic.Items(axis, creation.iota(n)).read(x)
    return x


class Joined(NamedTuple):
    """The type under which a Tensor crosses a join. Along `axes`, `spec` holds bounds."""

    spec: Spec
    axes: tuple[int, ...] = ()

    @classmethod
    def of(cls, graph: Graph, spec: Spec) -> "Joined":
        axes = tuple(at for at, n in enumerate(spec.shape) if not graph.is_in_scope(n))
        return cls(bounded(spec, axes), axes)

    def including(self, graph: Graph, spec: Spec, may_grow: bool = False) -> "Joined":
        if spec.dtype is not self.spec.dtype or spec.ndim != self.spec.ndim:
            first, second = (f"{each.dtype} of rank {each.ndim}" for each in (self.spec, spec))
            message = (
                f"a value that is {first} on one path and {second} on another is not supported"
            )
            raise refusal(NotImplementedError(message))
        shape, axes = [*self.spec.shape], []
        for at, (old, new) in enumerate(zip(self.spec.shape, spec.shape)):
            if at in self.axes or not expects_equal(old, new):
                shape[at] = common_bound(graph, old, new, may_grow and at in self.axes)
                axes.append(at)
        return Joined(spec.reshaped(shape), tuple(axes))

    def is_same(self, other: "Joined") -> bool:
        return self.axes == other.axes and same_shape(self.spec.shape, other.spec.shape)

    @property
    def carried(self) -> list[Spec]:
        return [Spec((len(self.axes),), I64), self.spec] if self.axes else [self.spec]


def pack(joins: Sequence[Joined], values: Tensors) -> list[Tensor]:
    """The Tensors that carry `values` across a join."""
    pairs = zip(joins, values, strict=True)
    return [y for (spec, axes), x in pairs for y in (padded(x, spec.shape, axes) if axes else [x])]


def unpack(joins: Sequence[Joined], carried: Tensors) -> list[Tensor]:
    supply, values = iter(carried), []
    for join in joins:
        first = next(supply)
        values.append(unpadded(next(supply), first, join.axes) if join.axes else first)
    return values


def cond(
    condition: Tensor, then: Callable[[], Tensors], otherwise: Callable[[], Tensors]
) -> Tensors:
    """As `control.cond`, for branches whose results may differ in their extents."""
    graph = current_graph()
    if graph is None or is_constant(condition):
        return control.cond(condition, then, otherwise)
    blocks, results = [new_block(), new_block()], []
    for block, arm in zip(blocks, (then, otherwise)):
        with graph.inside(block):
            results.append(arm())
    return join_branches(graph, condition, blocks, results)


def join_branches(
    graph: Graph, condition: Tensor, blocks: Sequence[Block], results: Sequence[Tensors]
) -> Tensors:
    """End the two staged `blocks` with their `results`, and choose between them."""
    arms = []
    joins = [
        Joined.of(graph, spec_of_tensor(a)).including(graph, spec_of_tensor(b))
        for a, b in zip(*results, strict=True)
    ]
    for block, values in zip(blocks, results):
        with graph.inside(block):
            arms.append((block, [*map(contents, pack(joins, values))]))
    return unpack(joins, [*map(wrap, graph.if_(graph.operand(contents(condition)), *arms))])


def loop_types(
    graph: Graph, step: Callable[[Tensors], Tensors], state: Tensors
) -> tuple[list[Joined], list[Spec]]:
    """The types that hold `state` in every iteration, and the Specs of all that `step` gives.

    `step` gives the next state first. It is staged until the types reach a fixed point.
    """
    joins = [Joined(spec_of_tensor(x)) for x in state]
    while True:
        with graph.inside(new_block([spec for join in joins for spec in join.carried])) as block:
            try:
                specs = [*map(spec_of_tensor, step(unpack(joins, [*map(wrap, block.args)])))]
            finally:
                block.drop_all_references()
        wider = [join.including(graph, spec, may_grow=True) for join, spec in zip(joins, specs)]
        if all(map(Joined.is_same, joins, wider)):
            return joins, specs
        joins = wider


def while_loop(
    test: Callable[[Tensors], Tensor],
    step: Callable[[Tensors], Tensors],
    state: Tensors,
    joins: Sequence[Joined],
) -> Tensors:
    """As `control.while_loop`, for a state whose extents change within the types `joins`."""
    last = control.while_loop(
        lambda carried: test(unpack(joins, carried)),
        lambda carried: pack(joins, step(unpack(joins, carried))),
        pack(joins, state),
    )
    return unpack(joins, last)

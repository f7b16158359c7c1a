"""The lowerings of the core operators, called by `Node.call` on nodes of SSA values."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, chain, islice
from typing import NamedTuple

from xdsl.ir import SSAValue

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Array, Shape, Spec, spec_of
from msir.dialects.ge.shapes import Axes, normal_axes, normal_axis
from msir.dialects.loop.linear import Linear, flat_index, strides_of
from msir.dialects.symbolic import known_at_most
from msir.lowering.to_loop.expressions import (
    Expression,
    Index,
    Site,
    index_over,
    likely_size,
    variables_of,
)
from msir.lowering.to_loop.powers import reduced_power, reducible_exponent
from msir.lowering.to_loop.ranges import columns_of
from msir.runtime.operators.indexing import SCATTERS
from msir.runtime.scalars import POINTWISE, REDUCTIONS
from msir.runtime.tensor.rules import Table

element = Table()
"""Rules that build the expression for the element of `result` at `index`."""

parts = Table()
"""Rules for operators that are always materialised. Each returns the Parts that fill `result`, in
order.
"""

VIEWS = (
    ge.Const,
    ge.Dims,
    ge.Iota,
    ge.BroadcastTo,
    ge.Reshape,
    ge.Transpose,
    ge.StridedSlice,
    ge.Windows,
    ge.StopGradient,
    ge.Watch,
    ge.Barrier,
)
"""Operators that only transform indices, so inlining them is free."""

ELEMENTWISE: tuple[type[ge.Operator], ...] = (*POINTWISE, ge.SelectV2, ge.Cast)

_LARGE = 1 << 15
"""From this many elements on, an extra kernel costs less than writing most of them twice."""


class Part(NamedTuple):
    """`result[subscripts] = source[at]`, or zeros without a source. See `Nest.offsets`."""

    source: SSAValue | None
    at: Index
    subscripts: Index
    offsets: Index = ()


def _shape(value: SSAValue) -> Shape:
    return spec_of(value.type).shape


def whole(source: SSAValue | None, shape: Shape) -> Part:
    index = index_over(shape, 0)
    return Part(source, index, index)


@element(ge.Const)
def const(site: Site, value: Array, result: Spec) -> Expression:
    return site.literal(value.flat[0], result.dtype)


@element(ge.Dims)
def dims(site: Site, index: Index, values: Shape, result: Spec) -> Expression:
    def number(value: int) -> Expression:
        return site.position(Linear(constant=value))

    flat = flat_index(index, result.shape)
    chosen = number(values[-1 if flat.terms else flat.constant])
    for at, value in enumerate(values[:-1]) if flat.terms else ():
        chosen = site.select(
            site.apply("equal", site.position(flat), number(at)), number(value), chosen
        )
    return site.cast(chosen, result.dtype)


@element(ge.Iota)
def iota(site: Site, index: Index) -> Expression:
    return site.position(index[0])


@element(ge.BroadcastTo, ge.StopGradient, ge.Watch, ge.Barrier)
def identity(site: Site, index: Index, x: SSAValue) -> Expression:
    return site.broadcast(x, index)


@element(*POINTWISE)
def pointwise(site: Site, index: Index, node: ge.Node) -> Expression:
    return site.apply(POINTWISE[node.operator], *(site.broadcast(x, index) for x in node.operands))


@element(ge.Pow)
def power(site: Site, index: Index, node: ge.Node, result: Spec) -> Expression:
    """A scalar keeps the C library's result, since it may stand for a Python number."""
    base, exponent = node.operands
    if result.shape and (constant := reducible_exponent(exponent)):
        return reduced_power(site, site.broadcast(base, index), constant)
    return pointwise(site, index, node)


@element(ge.Cast)
def cast(site: Site, index: Index, x: SSAValue, result: Spec) -> Expression:
    return site.cast(site.element(x, index), result.dtype)


@element(ge.SelectV2)
def select(site: Site, index: Index, node: ge.Node) -> Expression:
    return site.select(*(site.broadcast(x, index) for x in node.operands))


@element(ge.Transpose)
def transpose(site: Site, index: Index, x: SSAValue, perm: Axes) -> Expression:
    source = dict(zip(normal_axes(perm, len(index)), index))
    return site.element(x, [source[axis] for axis in range(len(index))])


@element(ge.Reshape)
def reshape(site: Site, index: Index, x: SSAValue, result: Spec) -> Expression:
    source = _unflattened(flat_index(index, result.shape), _shape(x))
    return site.element(x, index, view=result.shape) if source is None else site.element(x, source)


def _unflattened(flat: Linear, shape: Shape) -> Index | None:
    """Delinearise a flat index, or return None if that would divide a variable."""
    index = []
    for extent, stride in zip(shape, strides_of(shape)):
        terms = {v: c // stride for v, c in flat.terms.items() if not c % stride and extent != 1}
        rest = Linear({v: c for v, c in flat.terms.items() if v not in terms}, flat.constant)
        least, greatest = rest.bounds(lambda variable: variable.extent)
        # A remainder by a symbol is not simplified, so try 0 for the quotient first.
        whole = (
            0
            if known_at_most(0, least) and known_at_most(greatest + 1, stride)
            else least // stride
        )
        if not (
            known_at_most(whole * stride, least)
            and known_at_most(greatest + 1, (whole + 1) * stride)
        ):
            return None
        index.append(Linear(terms, whole))
        flat = rest + -(whole * stride)
    return index


@element(ge.StridedSlice)
def strided_slice(site: Site, index: Index, node: ge.Node, x: SSAValue, result: Spec) -> Expression:
    moving = iter(at for at, extent in zip(index, result.shape) if extent != 1)
    runs = ge.StridedSlice.selection(node, _shape(x)).runs
    return site.element(
        x, [(next(moving) * r.step if r.length != 1 else Linear()) + r.start for r in runs]
    )


def _window_source(index: Index, rank: int, axes: Shape, strides: Shape, dilations: Shape) -> Index:
    source = list(index[:rank])
    for axis, stride, dilation, offset in zip(
        normal_axes(axes, rank), strides, dilations, index[rank:]
    ):
        source[axis] = source[axis] * stride + offset * dilation
    return source


@element(ge.Windows)
def windows(
    site: Site, index: Index, x: SSAValue, axes: Shape, strides: Shape, dilations: Shape
) -> Expression:
    return site.element(x, _window_source(index, len(_shape(x)), axes, strides, dilations))


@element(ge.GatherNd)
def gather(site: Site, index: Index, x: SSAValue, indices: SSAValue, result: Spec) -> Expression:
    *batch, depth = _shape(indices)
    row, within = index[: len(batch)], index[len(batch) :]
    if 0 in _shape(x):
        # The check that precedes the gather has failed by now.
        return site.literal(0, result.dtype)
    columns = columns_of(indices)

    def wanted(axis: int) -> Expression:
        if columns:
            return site.element(columns[axis], [*row, Linear()])
        return site.element(indices, [*row, Linear(constant=axis)])

    picked = [
        site.clamp(wanted(axis), extent, row) if extent != 1 else Linear()
        for axis, extent in enumerate(_shape(x)[:depth])
    ]
    return site.element(x, [*picked, *within])


@element(*REDUCTIONS)
def reduction(
    site: Site, index: Index, node: ge.Node, x: SSAValue, axes: Axes, keep_dims: bool, result: Spec
) -> Expression:
    shape = _shape(x)
    reduced = sorted(normal_axes(axes, len(shape)))
    kept = dict(
        zip((axis for axis in range(len(shape)) if keep_dims or axis not in reduced), index)
    )
    wide = t.F32 if result.dtype in t.HALF else result.dtype

    def term(inner: Index) -> Expression:
        source = kept | dict(zip(reduced, inner))
        return site.cast(site.element(x, [source[axis] for axis in range(len(shape))]), wide)

    extents = tuple(shape[axis] for axis in reduced)
    return site.cast(
        site.reduce(REDUCTIONS[node.operator], wide, index, extents, term), result.dtype
    )


@element(ge.Contract)
def contract(
    site: Site,
    index: Index,
    x1: SSAValue,
    x2: SSAValue,
    equation: str,
    result: Spec,
    merged_axes: Callable[[SSAValue, int], Shape | None],
) -> Expression:
    left, right, free = ge.Contract.terms(equation)
    summed = {
        c: merged_axes(x1, left.index(c)) or merged_axes(x2, right.index(c)) or (extent,)
        for c, extent in zip(left, _shape(x1))
        if c not in free
    }
    site.nest.contraction_order = variables_of(index)

    def term(inner: Index) -> Expression:
        at, rest = dict(zip(free, index)), iter(inner)
        at |= {c: flat_index([*islice(rest, len(shape))], shape) for c, shape in summed.items()}
        return site.apply(
            "mul", site.element(x1, [at[c] for c in left]), site.element(x2, [at[c] for c in right])
        )

    return site.reduce("add", result.dtype, index, (*chain(*summed.values()),), term)


@parts(*SCATTERS)
def start_from_x(x: SSAValue, result: Spec) -> list[Part]:
    return [whole(x, result.shape)]


@parts(ge.SliceUpdate)
def slice_update(
    x: SSAValue, value: SSAValue, begin: Shape, strides: Shape, result: Spec
) -> list[Part]:
    index = index_over(_shape(value), 0)
    update = Part(
        value, index, [at * stride + start for at, stride, start in zip(index, strides, begin)]
    )
    whole_size, box_size = likely_size(result.shape), likely_size(_shape(value))
    is_inside = all(
        known_at_most(0, start) and known_at_most(start + inner, extent)
        for start, inner, extent in zip(begin, _shape(value), result.shape)
    )
    is_large_box = set(strides) <= {1} and is_inside and _LARGE <= whole_size < 2 * box_size
    if is_large_box or _shape(value) == result.shape:
        return [
            *_border(x, result.shape, _shape(value), begin if is_large_box else [0] * result.ndim),
            update,
        ]
    return [whole(x, result.shape), update]


def _border(x: SSAValue, shape: Shape, box: Shape, begin: Sequence[int]) -> Iterator[Part]:
    """The Parts that copy the border of `x` around a box. Opposite sides of equal thickness share
    one.
    """
    for axis, (extent, inner, before) in enumerate(zip(shape, box, begin)):
        after = extent - inner - before
        apart = [(1, before, 0), (1, after, before + inner)]
        for sides, thickness, start in [(2, before, 0)] if before == after else apart:
            if thickness:
                index = index_over((*box[:axis], sides, thickness, *shape[axis + 1 :]), 0)
                on_axis = index[axis] * (before + inner) + index[axis + 1] + start
                at = [
                    *(position + first for position, first in zip(index[:axis], begin)),
                    on_axis,
                    *index[axis + 2 :],
                ]
                yield Part(x, at, at)


def joined(concatenation: ge.Node) -> tuple[int, list[tuple[SSAValue, int]]]:
    """The axis of a concatenation, and each operand with the position at which it starts."""
    operands = concatenation.inputs["x"]
    axis = normal_axis(concatenation.inputs["concat_dim"], len(_shape(operands[0])))
    return axis, [*zip(operands, accumulate((_shape(x)[axis] for x in operands), initial=0))]


@parts(ge.ConcatV2)
def concat(node: ge.Node) -> list[Part]:
    axis, operands = joined(node)
    found = []
    for operand, start in operands:
        index = index_over(_shape(operand), 0)
        found.append(
            Part(operand, index, [at + (start if a == axis else 0) for a, at in enumerate(index)])
        )
    return found


@parts(ge.OverlapAdd)
def overlap_add(
    x: SSAValue, axes: Shape, strides: Shape, dilations: Shape, result: Spec
) -> list[Part]:
    index = index_over(_shape(x), 0)
    windows = zip(index[result.ndim :], _shape(x)[result.ndim :], strides, dilations)
    overlapping = [
        offset
        for offset, size, stride, dilation in windows
        if not known_at_most((size - 1) * dilation + 1, stride)
    ]
    spread = Part(
        x, index, _window_source(index, result.ndim, axes, strides, dilations), overlapping
    )
    covers = not overlapping and spec_of(x.type).size == result.size
    return [spread] if covers else [whole(None, result.shape), spread]

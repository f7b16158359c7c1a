"""Operators that move elements."""

from collections.abc import Sequence
from math import prod

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Shape, Spec
from msir.dialects.ge.selection import Run
from msir.dialects.ge.shapes import as_tuple, normal_axes
from msir.dialects.symbolic import is_static
from msir.lowering.exporters.onnx.builder import GraphBuilder, NamedValue, names, writer


@writer(ge.Const, widens=False)
def literal(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    return b.constant(() if node.attrs["value"] is None else node.attrs["value"], result.dtype)


@writer(ge.Dims, widens=False)
def extents(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    values = ge.extent_array(node.attrs["values"]).reshape(result.shape)
    return b.cast(b.integers(values), t.I64, result.dtype)


@writer(ge.StopGradient, ge.Watch, ge.Barrier, widens=False)
def identity(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    return names(node)[0]


@writer(ge.Reshape, widens=False)
def reshape(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    return b.reshape(names(node)[0], result.shape)


@writer(ge.Transpose, widens=False)
def transpose(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    perm = [axis % result.ndim for axis in as_tuple(node.inputs["perm"])]
    return b.transpose(names(node)[0], perm)


@writer(ge.BroadcastTo)
def broadcast(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    return b("Expand", *names(node), b.integers(result.shape))


@writer(ge.ConcatV2, widens=False)
def concat(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    return b("Concat", *names(node), axis=as_tuple(node.inputs["concat_dim"])[0])


def _numbered(b: GraphBuilder, shape: Shape) -> str:
    return b.reshape(b("Range", b.constant(0), b.integers(prod(shape)), b.constant(1)), shape)


@writer(ge.Iota)
def iota(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    return _numbered(b, result.shape)


def _sliced(b: GraphBuilder, x: str, shape: Shape, runs: Sequence[Run]) -> str:
    bounds = []
    for axis, (run, extent) in enumerate(zip(runs, shape)):
        start, stop = run.start, run.start + run.length * run.step
        if run.is_whole(extent):
            continue
        if is_static(run):
            part = run.as_slice()
            # An end of -1 would count from the back.
            stop = t.I64.limits[0] if part.stop is None else part.stop
            bounds.append((part.start, stop, axis, part.step or 1))
        elif is_static([run.step]) and run.step > 0:
            bounds.append((start, stop, axis, run.step))
        else:
            # ONNX Runtime turns a Gather of a plain Range into a Slice, and misreads an end of -1.
            offsets = b("Mul", _numbered(b, (run.length,)), b.integers(run.step))
            x = b("Gather", x, b("Add", offsets, b.integers(start)), axis=axis)
    return b("Slice", x, *map(b.integers, zip(*bounds))) if bounds else x


@writer(ge.StridedSlice, widens=False)
def strided_slice(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    (x,) = node.operands
    runs = ge.StridedSlice.selection(node, x.spec.shape).runs
    return b.reshape(_sliced(b, x.name, x.spec.shape, runs), result.shape)


def _scattered(
    b: GraphBuilder, x: str, places: str, updates: NamedValue, shape: Shape, reduction: str
) -> str:
    flat = (
        b.reshape(x, [prod(shape)]),
        *(b.reshape(name, [updates.spec.size]) for name in (places, updates.name)),
    )
    return b.reshape(b("ScatterElements", *flat, reduction=reduction), shape)


@writer(ge.SliceUpdate)
def slice_update(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    x, value = node.operands
    chosen = ge.SliceUpdate.selection(value.spec.shape, node.attrs["begin"], node.attrs["strides"])
    places = _sliced(b, _numbered(b, result.shape), result.shape, chosen.runs)
    return _scattered(b, x.name, places, value, result.shape, "none")


def _windows(b: GraphBuilder, x: str, shape: Shape, windowed: Shape, node: ge.Node) -> str:
    rank, attrs = len(shape), node.attrs
    steps = zip(normal_axes(attrs["axes"], rank), attrs["strides"], attrs["dilations"])
    for done, (axis, stride, dilation) in enumerate(steps):
        starts = b("Mul", _numbered(b, (windowed[axis], 1)), b.integers(stride))
        offsets = b("Mul", _numbered(b, (windowed[rank + done],)), b.integers(dilation))
        window_last = [*range(axis + 1), *range(axis + 2, rank + done + 1), axis + 1]
        x = b.transpose(b("Gather", x, b("Add", starts, offsets), axis=axis), window_last)
    return x


@writer(ge.Windows, widens=False)
def windows(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    (x,) = node.operands
    return _windows(b, x.name, x.spec.shape, result.shape, node)


@writer(ge.OverlapAdd)
def overlap_add(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    (x,) = node.operands
    zeros = b("Expand", b.constant(0, result.dtype), b.integers(result.shape))
    places = _windows(b, _numbered(b, result.shape), result.shape, x.spec.shape, node)
    return _scattered(b, zeros, places, x, result.shape, "add")


def _indices(b: GraphBuilder, indices: NamedValue, counts_from_back: bool = False) -> str:
    """Where a negative index is an error, it becomes one that is too large."""
    wide = b.cast(indices.name, indices.spec.dtype, t.I64)
    if counts_from_back:
        return wide
    return b("Where", b("Less", wide, b.constant(0)), b.constant(t.I32.limits[1]), wide)


@writer(ge.GatherV2, widens=False, when=lambda node: not node.attrs["batch_dims"])
def gather(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    x, indices = node.operands
    places = _indices(b, indices, node.attrs["negative_index_support"])
    return b("Gather", x.name, places, axis=as_tuple(node.inputs["axis"])[0])


def _rows(
    b: GraphBuilder, x: NamedValue, indices: NamedValue, counts_from_back: bool = False
) -> tuple[str, str]:
    """ONNX needs rows of at least one index."""
    if indices.spec.shape[-1]:
        return x.name, _indices(b, indices, counts_from_back)
    zeros = b("Expand", b.constant(0), b.integers((*indices.spec.shape[:-1], 1)))
    return b.reshape(x.name, (1, *x.spec.shape)), zeros


@writer(ge.GatherNd, widens=False)
def gather_rows(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    x, indices = node.operands
    return b("GatherND", *_rows(b, x, indices, node.attrs["negative_index_support"]))


@writer(ge.TensorScatterUpdate, ge.TensorScatterAdd)
def scatter_rows(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    """ScatterND may take equal rows in any order, and runtimes take ScatterElements in order."""
    x, indices, updates = node.operands
    numbers = NamedValue(_numbered(b, result.shape), result.cast(t.I64))
    places = b("GatherND", *_rows(b, numbers, indices))
    reduction = "add" if node.operator is ge.TensorScatterAdd else "none"
    return _scattered(b, x.name, places, updates, result.shape, reduction)

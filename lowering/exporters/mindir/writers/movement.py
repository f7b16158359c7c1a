"""Operators that make or move elements."""

from math import prod
from typing import Any

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Spec
from msir.dialects.ge.shapes import as_tuple
from msir.dialects.symbolic import is_static
from msir.lowering.exporters.mindir.builder import Function, Value
from msir.lowering.exporters.mindir.writers.table import where, writer
from msir.lowering.importers.core.rules import unsupported


@writer(ge.Const, widens=False)
def literal(b: Function, node: ge.Node, result: Spec) -> Value:
    return b.operand(np.asarray(node.attrs["value"], result.dtype.numpy))


@writer(ge.Dims, widens=False)
def extents(b: Function, node: ge.Node, result: Spec) -> Value:
    parts = [b.reshape(b.scalar(n, result.dtype), (1,)) for n in node.attrs["values"]]
    return b.reshape(b.concat(parts, 0), result.shape)


def _numbered(b: Function, count: int) -> Value:
    return b("Range", Spec((count,), t.I64), 0, count, 1, t.I32.limits[1])


@writer(ge.Iota)
def iota(b: Function, node: ge.Node, result: Spec) -> Value:
    return _numbered(b, result.size)


@writer(ge.StopGradient, widens=False)
def stop_gradient(b: Function, node: ge.Node, result: Spec) -> Value:
    operand: Value = node.operands[0]
    return operand


@writer(ge.Reshape, widens=False)
def reshape(b: Function, node: ge.Node, result: Spec) -> Value:
    return b.reshape(node.operands[0], result.shape)


@writer(ge.Transpose, widens=False)
def transpose(b: Function, node: ge.Node, result: Spec) -> Value:
    return b.transpose(node.operands[0], [at % result.ndim for at in as_tuple(node.inputs["perm"])])


@writer(ge.BroadcastTo, widens=False)
def broadcast(b: Function, node: ge.Node, result: Spec) -> Value:
    return b.broadcast(node.operands[0], result.shape)


@writer(ge.ConcatV2, widens=False)
def concat(b: Function, node: ge.Node, result: Spec) -> Value:
    return b.concat(node.operands, as_tuple(node.inputs["concat_dim"])[0] % result.ndim)


def _gathered(b: Function, x: Value, indices: Value, axis: int) -> Value:
    shape = (*x.type.shape[:axis], *indices.type.shape, *x.type.shape[axis + 1 :])
    return b("Gather", x.type.reshaped(shape), x, indices, axis, 0)


@writer(ge.StridedSlice, widens=False)
def strided_slice(b: Function, node: ge.Node, result: Spec) -> Value:
    (x,) = node.operands
    runs = [*ge.StridedSlice.selection(node, x.type.shape).runs]
    for axis, run in enumerate(runs):
        if not (is_static([run.step]) and run.step > 0):
            places = _numbered(b, run.length)
            places = b("Mul", places.type, places, b.scalar(run.step, t.I64))
            x = _gathered(b, x, b("Add", places.type, places, b.scalar(run.start, t.I64)), axis)
            runs[axis] = run._replace(start=0, step=1)
    if not all(run.is_whole(n) for run, n in zip(runs, x.type.shape)):
        bounds = zip(*((run.start, run.start + run.length * run.step, run.step) for run in runs))
        x = b("StridedSlice", x.type.reshaped([run.length for run in runs]), x, *bounds, *[0] * 5)
    return b.reshape(x, result.shape)


def _from_front(b: Function, node: ge.Node, indices: Value, counts: Any) -> Value:
    """`counts` are the extents that the last axis of `indices` counts in."""
    if not node.attrs.get("negative_index_support"):
        return indices
    spec = indices.type
    sizes = b.concat([b.reshape(b.scalar(n, spec.dtype), (1,)) for n in counts], 0)
    is_negative = b("Less", spec.cast(t.BOOL), indices, b.scalar(0, spec.dtype))
    return where(b, spec, is_negative, b("Add", spec, indices, sizes), indices)


@writer(ge.GatherV2, widens=False, when=lambda node: not node.attrs["batch_dims"])
def gather(b: Function, node: ge.Node, result: Spec) -> Value:
    x, indices = node.operands
    axis, flat = (
        as_tuple(node.inputs["axis"])[0] % x.type.ndim,
        b.reshape(indices, (indices.type.size,)),
    )
    places = _from_front(b, node, flat, [x.type.shape[axis]])
    return b.reshape(_gathered(b, x, places, axis), result.shape)


@writer(ge.GatherNd, ge.TensorScatterUpdate, ge.TensorScatterAdd)
def by_rows(b: Function, node: ge.Node, result: Spec) -> Value:
    x, indices, *updates = node.operands
    *count, depth = indices.type.shape
    if not depth:
        raise unsupported("exporting an index with no entries to MindIR")
    rows = _from_front(b, node, b.reshape(indices, (prod(count), depth)), x.type.shape[:depth])
    items = (prod(count), *x.type.shape[depth:])
    if not updates:
        return b.reshape(b("GatherNd", result.reshaped(items), x, rows), result.shape)
    attributes: Any = {} if node.operator is ge.TensorScatterUpdate else None
    values = b.reshape(updates[0], items)
    return b(node.operator.__name__, result, x, rows, values, attributes=attributes)

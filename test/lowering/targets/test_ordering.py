"""Sorts, scans and scatters, at sizes that reach each of their native algorithms."""

import numpy as np
import pytest
from harness import tensors
from machines import MACHINES

import msir as ms
from msir import ops
from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.text import parse, to_text
from msir.dialects.verifier import verify
from msir.lowering.driver import backends, passes
from msir.lowering.targets import llvm
from msir.lowering.targets.llvm.program import print_program
from msir.lowering.targets.target import target_of
from msir.runtime.tensor.dispatch import apply

slow = pytest.mark.slow
REAL = [t.F16, t.BF16, t.F64, t.BOOL, t.I8, t.U8, t.I16, t.U16, t.I32, t.U32, t.I64, t.U64]
DTYPES = [t.F32, *(pytest.param(dtype, marks=slow) for dtype in REAL)]


def any_bits(dtype, *shape):
    """Half from all bit patterns, and half from a few values that tie."""
    rng, kind = np.random.default_rng(0), dtype.numpy
    if dtype is t.BOOL:
        return rng.random(shape) < 0.5
    x = rng.integers(0, 256, (*shape, kind.itemsize), np.uint8).view(kind)[..., 0]
    few = [0.0, -0.0, np.nan, -np.nan, 1.5] if dtype.is_float else [0, 1]
    return np.where(
        rng.random(shape) < 0.5, rng.choice(np.array([*few, *dtype.limits], kind), shape), x
    )


def stable_order(x, descending):
    with np.errstate(invalid="ignore"):
        x = x if x.dtype.kind in "biu" else x.astype(np.float64)
    if descending:
        return x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1]
    return np.argsort(x, kind="stable")


def on_any_shape(function, *arrays, backend="native"):
    """One compilation, whose extents are all symbolic."""
    declared = [ms.Tensor(shape=[None] * x.ndim, dtype=x.dtype) for x in tensors(*arrays)]
    return ms.jit(function, input_signature=declared, backend=backend)


SHAPES = [(3, 40), (5, 65), (70, 300), (2, 5000), (1, 270_001), (4, 70_000)]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_orders_are_stable_at_every_size(dtype):
    def orders(x):
        everything = apply(ge.TopKOrder, x, count=x.shape[1], largest=True)
        return everything, apply(ge.TopKOrder, x, count=33), apply(ge.TopKOrder, x, count=3)

    compiled = on_any_shape(orders, any_bits(dtype, 1, 1))
    for shape in SHAPES if dtype in (t.F32, t.I64) else SHAPES[:-1]:
        x = any_bits(dtype, *shape)
        expected = stable_order(x, True), *(stable_order(x, False)[:, :n] for n in (33, 3))
        for run in (compiled, orders):
            for actual, wanted in zip(run(ms.Tensor(x)), expected):
                np.testing.assert_array_equal(actual, wanted)


PATTERNS = {
    "rising": lambda n: np.arange(n),
    "falling": lambda n: -np.arange(n),
    "equal": lambda n: np.zeros(n, np.int64),
    "one outlier": lambda n: np.where(np.arange(n) == 5, 2**62, np.arange(n) * 7919 % 1009),
    "powers": lambda n: 1 << np.arange(n) % 63,
}


@slow
@pytest.mark.parametrize(("length", "k"), [(100, 1), (3000, 700), (3000, 2999), (300_000, 40)])
def test_skewed_keys(length, k):
    x = np.stack([pattern(length) for pattern in PATTERNS.values()])
    compiled = ms.jit(lambda x: (ops.topk(x, k), ops.sort(x)))
    for row in x:
        for (values, places), descending in zip(compiled(ms.Tensor(row)), (True, False)):
            order = stable_order(row, descending)[: k if descending else None]
            np.testing.assert_array_equal(places, order)
            np.testing.assert_array_equal(values, row[order])


def test_sorted_values_keep_their_bits(backend):
    x = any_bits(t.F32, 90, 2)
    values, _ = ms.jit(lambda x: ops.topk(x, 80, 0))(ms.Tensor(x))
    expected = np.take_along_axis(x, stable_order(x.T, True).T[:80], 0)
    np.testing.assert_array_equal(values.asnumpy().view(np.int32), expected.view(np.int32))


def small_integers(dtype, *shape):
    """Their sums are exact in any order."""
    return np.random.default_rng(1).integers(-2, 3, shape).astype(dtype.numpy)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_scans_along_rows_and_columns(dtype):
    def scans(x):
        peaks = [apply(ge.RunningMax, x, axis) for axis in (0, 1)]
        if dtype is t.BOOL:
            return peaks
        return *peaks, *(
            apply(ge.Cumsum, x, axis, reverse=r) for axis in (0, 1) for r in (False, True)
        )

    compiled = on_any_shape(scans, small_integers(dtype, 1, 1))
    for shape in [(1, 1), (3, 7), (9, 43), (37, 2101), (1, 270_001)]:
        x = small_integers(dtype, *shape)
        wide = x.astype(np.float64 if dtype.is_float else x.dtype)
        expected = [np.maximum.accumulate(wide, axis) for axis in (0, 1)]
        for axis in (0, 1):
            expected += [wide.cumsum(axis), np.flip(np.flip(wide, axis).cumsum(axis), axis)]
        for actual, wanted in zip(compiled(ms.Tensor(x)), expected):
            np.testing.assert_array_equal(actual.asnumpy(), wanted.astype(x.dtype))


def test_a_long_running_sum_does_not_drift(backend):
    x = np.full(300_000, 0.1, np.float32)
    sums = ms.jit(lambda x: x.cumsum())(ms.Tensor(x))
    np.testing.assert_allclose(sums, np.arange(1, x.size + 1) * float(x[0]), rtol=1e-7)


def test_scans_keep_negative_zero_and_spread_nan_only_forwards(backend):
    x = np.array([-0.0] * 11 + [2, np.inf, 1, 1, 1, 1, -np.inf, 1, 1], np.float32)
    sums, products = ms.jit(lambda x: (x.cumsum(), ops.cumprod(x, 0)))(ms.Tensor(x))
    with np.errstate(invalid="ignore"):
        for actual, expected in ((sums, x.cumsum()), (products, x.cumprod())):
            np.testing.assert_array_equal(actual, expected)
            np.testing.assert_array_equal(
                np.signbit(actual.asnumpy()[:12]), np.signbit(expected[:12])
            )


def test_cummax_takes_the_last_of_equals(backend):
    x = ms.Tensor([1.0, 3.0, 2.0, 3.0, np.nan, 9.0, np.nan, 0.0])
    (_, highest), (lows, lowest) = ms.jit(lambda x: (ops.cummax(x, 0), ops.cummin(x, 0)))(x)
    assert highest.tolist() == [0, 1, 1, 3, 4, 4, 6, 6]
    assert lowest.tolist() == [0, 0, 0, 0, 4, 4, 6, 6]
    np.testing.assert_array_equal(lows, [1] * 4 + [np.nan] * 4)


def test_scatters_apply_their_updates_in_order():
    def scatters(x, rows, updates):
        return [
            f(x, rows[:, None], updates)
            for f in (ops.tensor_scatter_add, ops.tensor_scatter_update)
        ]

    rng, compiled = np.random.default_rng(2), None
    for height, width, count in [
        (5, 1, 40),
        (7, 11, 30),
        (500, 67, 3000),
        (9000, 2, 80_000),
        (1, 32, 6000),
    ]:
        x, updates = (rng.standard_normal((n, width), np.float32) for n in (height, count))
        rows = rng.integers(0, height, count)
        rows[: count // 2].sort()
        added, replaced = x.copy(), x.copy()
        for row, update in zip(rows, updates):
            added[row] += update
            replaced[row] = update
        compiled = compiled or on_any_shape(scatters, x, rows, updates)
        for actual, expected in zip(compiled(*tensors(x, rows, updates)), (added, replaced)):
            np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("dtype", [np.int32, pytest.param(np.int64, marks=slow)])
def test_scatters_along_a_last_axis_take_indices_from_either_end(dtype, backend):
    def scatters(x, places, updates):
        rows = ops.arange(x.shape[0])[::-1, None].broadcast_to(places.shape)
        mirrored = ops.tensor_scatter_add(x, ops.stack([rows, places % 5], -1), updates)
        return ops.tensor_scatter_elements(x, places, updates, 1, "add"), mirrored

    x, updates = small_integers(t.F32, 9, 5), small_integers(t.F32, 9, 7)
    places = np.random.default_rng(3).integers(-5, 5, (9, 7), dtype)
    expected = x.copy(), x.copy()
    for result, rows in zip(expected, (np.arange(9), np.arange(9)[::-1])):
        np.add.at(result, (rows[:, None], places), updates)
    arguments = tensors(x, places, updates)
    for compiled in (ms.jit(scatters), on_any_shape(scatters, x, places, updates, backend=backend)):
        np.testing.assert_array_equal(compiled(*arguments), expected)
    assert to_text(ms.jit(scatters).lower(*arguments).loop).count("wrap") == 1
    with pytest.raises(IndexError, match="out of range"):
        ms.jit(scatters)(*tensors(x, places + 5, updates))


def test_equal_winners_of_a_scatter_share_the_gradient(backend):
    def total(x, updates):
        return ops.tensor_scatter_max(x, ms.Tensor([[0], [0], [1], [2]]), updates).sum()

    dx, dupdates = ms.jit(ms.grad(total, (0, 1)))(ms.Tensor([5.0, 1, 9]), ms.Tensor([5.0, 5, 2, 3]))
    np.testing.assert_allclose(dx, [1 / 3, 0, 1])
    np.testing.assert_allclose(dupdates, [1 / 3, 1 / 3, 1, 0])


@slow
@pytest.mark.parametrize("machine", MACHINES, ids=lambda machine: machine.cpu)
def test_each_targets_routines_compile_for_it_and_are_right_here(machine):
    def all_kinds(x, wide):
        orders = [apply(ge.TopKOrder, y, count=n) for y in (x, wide) for n in (2, 5, 60, 100)]
        return (
            *orders,
            wide.cumsum(0),
            ops.tensor_scatter_add(wide, wide[0, :, None] % 3, wide[:1].tile((100, 1))),
        )

    x, wide, target = any_bits(t.F16, 3, 100), any_bits(t.I64, 3, 100), target_of(machine)
    module = passes.run(
        [passes.ToNative.on(target)], ms.jit(all_kinds).lower(*tensors(x, wide)).loop
    )
    expected = [stable_order(y, False)[:, :n] for y in (x, wide) for n in (2, 5, 60, 100)]
    expected += [wide.cumsum(0), wide + np.bincount(wide[0] % 3)[:, None] * wide[0]]
    for actual, wanted in zip(llvm.load(module, target)([x, wide]), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)
    assert print_program(module, target, machine).compile().code.startswith(b"\x7fELF")


STORED = """
func.func @main(%x: memref<1x4x1xf64>, %y: memref<1x4x1xf64> {loop.result},
                %order: memref<4xi64> {loop.result}, %top: memref<2xi64> {loop.result}) {
  loop.copy %x, %y
  loop.scan %y {combine = "mul"}
  %keys = loop.view %y : memref<4xf64>
  loop.sort %keys, %order
  loop.sort %keys, %top {descending}
  func.return
}
"""


def test_a_scan_in_place_and_sorts_from_text(backend):
    module = parse(to_text(parse(STORED)))
    verify(module)
    results = backends.load(module, backend)([np.array([2.0, -1, 3, -2]).reshape(1, 4, 1)])
    assert [y.ravel().tolist() for y in results] == [[2, -2, -6, 12], [2, 1, 0, 3], [3, 0]]

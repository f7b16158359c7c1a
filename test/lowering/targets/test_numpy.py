"""The forms that the `numpy` back end keeps for large arrays, against NumPy in float64."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import assert_close, assert_close_in_norm, normal, sensitivity, tensors
from numpy.lib.stride_tricks import sliding_window_view

import msir as ms
from msir import nn, ops
from msir.dialects.diagnostics import where_raised
from msir.dialects.text import parse
from msir.lowering.driver import backends


def compiled(function):
    return ms.jit(function, backend="numpy")


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda a, b: (a * b + a) * (a - 1) / 3, [(3, 701, 67), (67,)]),
        (lambda a, b: (a @ b + 1) * 2, [(3, 1501, 70), (70, 90)]),
        (lambda a, b: (a @ b).T - 1, [(4099, 33), (33, 65)]),
        (lambda a, b: ((a[:, None] - b) ** 2).sum(2), [(1001, 19), (23, 19)]),
        (lambda a: (a - a.mean(1)[:, None]) * a, [(50_001, 3)]),
        (
            lambda a, b: (a + b) * (a + b).max(1)[:, None] - (a + b).sum(1)[:, None],
            [(701, 301)] * 2,
        ),
        (lambda a: (a * a).sum((0, 2)), [(37, 5, 301)]),
        (lambda a: (a - a.mean(0)) / ((a - a.mean(0)) ** 2).sum(0), [(7001, 41)]),
        (lambda a, b: ((a + b) * (a - b)).sum(), [(601, 523), (523,)]),
        (lambda a, b: (-abs(a) - b * b).max(0), [(4001, 67), (67,)]),
        (lambda a, b: (a @ b + 1) * 2, [(3, 701, 9), (3, 9, 403)]),
        (lambda a, b: a @ b - 1, [(37, 5, 41, 9), (37, 5, 9, 43)]),
    ],
)
def test_blocks_that_do_not_divide_the_extent(function, shapes):
    arrays = [normal(*shape) for shape in shapes]
    expected = function(*(array.astype(np.float64) for array in arrays))
    scale = sensitivity(function, *arrays)
    assert_close(compiled(function)(*tensors(*arrays)), expected.astype(np.float32), scale=scale)


@pytest.mark.parametrize("term", [lambda x: x, abs], ids=["plain", "computed"])
@pytest.mark.parametrize(
    ("shape", "axis"), [((3_000_001,), 0), ((1_000_001, 3), 0), ((5, 4096), 1), ((3, 30_001), 1)]
)
def test_a_long_sum_does_not_drift(shape, axis, term):
    total = compiled(lambda x: term(x).sum(axis))(ms.Tensor(np.full(shape, 0.1, np.float32)))
    np.testing.assert_allclose(total.asnumpy(), float(np.float32(0.1)) * shape[axis], rtol=4e-6)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("shape", [(9, 61, 17), (131, 3, 257), (1, 300, 40)])
def test_many_short_sums_keep_infinity_and_nan(shape, axis):
    x = normal(*shape)
    x[0, 0, 0], x[-1, -1, -1] = np.inf, np.nan
    total = compiled(lambda x: x.sum(axis))(*tensors(x))
    assert_close(total, x.sum(axis, np.float64).astype(np.float32), scale=abs(x).sum(axis))


@pytest.mark.parametrize("flag", [False, True])
def test_one_flag_chooses_for_a_whole_kernel(flag):
    def function(flag, x, row, where=ops.where):
        doubled = x * 2
        return where(flag, doubled, row) * where(flag, np.float32(3), doubled + 1) - doubled

    arrays = normal(701, 203), normal(203)
    assert_close(compiled(function)(*tensors(flag, *arrays)), function(flag, *arrays, np.where))


@pytest.mark.parametrize("flag", [False, True])
def test_an_array_that_is_chosen_whole_is_not_overwritten(flag):
    def function(flag, x, where=ops.where):
        chosen = where(flag, x * 2, x + 1)
        return (x * 2 - chosen.max(1)[:, None]) * chosen

    x = normal(50, 60)
    assert_close(compiled(function)(*tensors(flag, x)), function(flag, x, np.where))


def test_rows_and_elements_are_gathered():
    def function(x, at):
        return x[at], x[at, 1:], x[at, at], x[:, at], x[at][..., ::-1]

    x, at = normal(5, 5, 300), np.array([[4, -1, 0], [2, 2, -5]])
    assert_close(compiled(function)(*tensors(x, at)), function(x, at), tolerance=0)


@pytest.mark.parametrize("other", [0.0, -0.0, 2.5])
def test_a_large_choice_keeps_every_bit(other):
    x = np.resize(np.float32([np.nan, -0.0, np.inf, 1, -np.inf]), 3001)
    mask = normal(3001) > 0
    found = compiled(lambda mask, x: ops.where(mask, x, other))(*tensors(mask, x))
    assert found.asnumpy().tobytes() == np.where(mask, x, np.float32(other)).tobytes()


@pytest.mark.parametrize(("group", "stride"), [(1, 1), (6, 1), (6, 2)])
def test_a_large_convolution_with_a_bias(group, stride):
    x, w, bias = normal(3, 6, 131, 97), normal(6, 6 // group, 3, 3), normal(6)
    conv = nn.Conv2d(6, 6, 3, stride, "valid", 0, 1, group, True, *tensors(w, bias))
    windows = sliding_window_view(x, (3, 3), (2, 3))[:, :, ::stride, ::stride]
    grouped = windows.reshape(3, group, -1, *windows.shape[2:])
    y = np.einsum("ngchwij,gocij->ngohw", grouped, w.reshape(group, -1, *w.shape[1:]))
    expected = np.maximum(y.reshape(3, 6, *y.shape[3:]) + bias[:, None, None], 0)
    # Every output sums terms of about the same size, which may cancel.
    assert_close_in_norm(compiled(lambda x: ops.relu(conv(x)))(ms.Tensor(x)), expected)


def test_the_gradient_of_a_large_pooling():
    x, pool = normal(5, 7, 62, 66), nn.MaxPool2d(2, 2)
    squares = x.reshape(5, 7, 31, 2, 33, 2)
    expected = (squares == squares.max((3, 5), keepdims=True)).reshape(x.shape)
    assert_close(compiled(ms.grad(lambda x: pool(x)))(ms.Tensor(x)), expected.astype(np.float32))


def test_threads_do_not_share_buffers():
    function, inputs = (
        compiled(lambda x: (x @ x) @ (x @ x).T),
        [normal(200, 200) * n for n in (1, 2, 3)],
    )
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda x: function(ms.Tensor(x)), inputs * 8))
    for x, found in zip(inputs * 8, results):
        assert_close(found, (x @ x) @ (x @ x).T, scale=abs(x @ x) @ abs(x @ x).T)


def test_prepared_weights_follow_their_parameter():
    scale = ms.Parameter(ms.Tensor(normal(5)))
    function, x = compiled(lambda x: x * ops.exp(scale) + scale), normal(700, 5)
    for seed in (0, 0, 1):
        if seed:
            scale.set_data(ms.Tensor(normal(5, seed=seed)))
        weight = scale.asnumpy()
        assert_close(function(ms.Tensor(x)), x * np.exp(weight) + weight)


def test_a_kernel_that_does_nothing_loads():
    module = parse("""
        func.func @main(%x: memref<4xf32>) {
          loop.parallel (%i) in [4] {
            %v = loop.load %x[%i] : f32
          }
          func.return
        }""")
    assert backends.load(module, "numpy")([normal(4)]) == []


def test_stores_to_computed_places_are_refused_at_their_kernel():
    module = parse("""
        func.func @main(%x: memref<4xi64>, %y: memref<4xi64> {loop.result}) {
          loop.parallel (%i) in [4] {
            %v = loop.load %x[%i] : i64
            %place = loop.clamp %v to 4 : index
            loop.store %v, %y[%place]
          }
          func.return
        }""")
    with pytest.raises(NotImplementedError, match="a place of its own") as caught:
        backends.load(module, "numpy")
    assert where_raised(caught.value)[0].line == 3

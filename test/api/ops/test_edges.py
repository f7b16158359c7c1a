"""Ties, bounds, narrow dtypes and degenerate sizes. The expected values are MindSpore 2.10's."""

import numpy as np
import pytest

import msir as ms
from msir import nn, ops
from msir import numpy as mnp

TIED = [0.0, 1.0, 1.0, -1.0, -1.0]
GRADIENTS = {
    "max": (lambda x: x.max(), [0, 0.5, 0.5, 0, 0]),
    "max_of_axis": (lambda x: x.max(axis=0), [0, 1, 0, 0, 0]),
    "max_of_axes": (lambda x: x.max(axis=(0,)), [0, 0.5, 0.5, 0, 0]),
    "min_of_axis": (lambda x: x.min(axis=-1, keepdims=True), [0, 0, 0, 1, 0]),
    "amax": (lambda x: x.amax(0), [0, 0.5, 0.5, 0, 0]),
    "aminmax": (lambda x: ops.aminmax(x)[0], [0, 0, 0, 1, 0]),
    "norm": (lambda x: ops.norm(x, np.inf), [0, 1, 0, 0, 0]),
    "numpy_norm": (lambda x: mnp.norm(x, np.inf), [0, 0.25, 0.25, -0.25, -0.25]),
    "matrix_norm": (lambda x: ops.norm(x[1:].reshape(2, 2), np.inf), [0, 1, 1, 0, 0]),
    "clamp": (lambda x: ops.clamp(x, -1, 1), [1, 1, 1, 1, 1]),
    "clip_by_value": (lambda x: ops.clip_by_value(x, None, 1), [1, 0.5, 0.5, 1, 1]),
    "numpy_clip": (lambda x: mnp.clip(x, -1, 1), [1, 0.5, 0.5, 0.5, 0.5]),
    "relu6": (lambda x: ops.relu6(x * 6), [0, 6, 6, 0, 0]),
    "hardswish": (lambda x: ops.hardswish(x * 3), [1.5, 4.5, 4.5, -1.5, -1.5]),
    "margin": (
        lambda x: ops.margin_ranking_loss(x, x * 0, x * 0 + 1, 0, "sum"),
        [-1, 0, 0, -1, -1],
    ),
}


@pytest.mark.parametrize("name", GRADIENTS)
def test_gradients_at_ties_and_bounds(name):
    function, expected = GRADIENTS[name]
    for slope in ms.grad(function), ms.jit(ms.grad(function), backend="numpy"):
        assert slope(ms.Tensor(TIED)).tolist() == expected


@pytest.mark.parametrize("dtype", [ms.uint8, ms.int8, ms.int16])
def test_only_the_method_cumsum_widens_narrow_integers(dtype):
    x = ms.Tensor([120] * 300, dtype)
    assert (x.cumsum().dtype, int(x.cumsum()[-1])) == (ms.int32, 36000)
    assert ops.cumsum(x, 0).dtype is dtype
    assert mnp.trace(x.reshape(15, 20)).dtype is ms.int64


def test_python_types_as_dtypes():
    x = ms.Tensor([1])
    found = [x.astype(kind).dtype for kind in (float, complex, int, bool)]
    assert found == [ms.float64, ms.complex128, ms.int64, ms.bool_]
    assert [mnp.ones(1, kind).dtype for kind in (float, "float", "int")] == [
        ms.float32,
        ms.float32,
        ms.int32,
    ]
    assert [mnp.arange(1, dtype=kind).dtype for kind in (float, int)] == [ms.float64, ms.int64]


@pytest.mark.parametrize(
    ("bounds", "length"), [((1.0, 1.3, 0.1), 3), ((0.5, 1.2, 0.1), 8), ((-1.0, -2.2, -0.2), 6)]
)
def test_ops_count_a_range_in_float32_and_numpy_in_float64(bounds, length):
    assert len(ops.arange(*bounds)) == len(ops.range(*bounds)) == length
    assert len(mnp.arange(*bounds)) == len(np.arange(*bounds)) != length


def test_logaddexp_keeps_a_small_term():
    assert float(ops.logaddexp(ms.Tensor(-30.0), ms.Tensor(0.0))) == pytest.approx(
        np.logaddexp(-30, 0), 1e-6, 0
    )


@pytest.mark.parametrize(
    ("pool", "rank", "expected"),
    [
        (nn.AvgPool1d(2, 2, "same"), 1, [0.5, 3.5, 3]),
        (nn.AvgPool1d(2, 2, "same", ceil_mode=True), 1, [0.5, 3.5, 1.5]),
        (nn.AvgPool1d(2, 2, "valid", ceil_mode=True), 1, [0.5, 3.5, 3]),
        (nn.AvgPool2d((1, 2), (1, 2), "same"), 2, [0.5, 3.5, 3]),
        (nn.AvgPool3d((1, 1, 2), (1, 1, 2), "same"), 3, [0.5, 3.5, 1.5]),
        (nn.AvgPool3d((1, 1, 2), (1, 1, 2), "same", count_include_pad=False), 3, [0.5, 3.5, 3]),
    ],
)
def test_whether_an_average_counts_the_padding(pool, rank, expected):
    x = ms.Tensor([-3.0, 4.0, 0.0, 7.0, 3.0]).reshape(1, *[1] * rank, 5)
    assert pool(x).flatten().tolist() == expected


def test_interpolation_to_one_cell_and_to_the_same_size():
    row = ms.Tensor([[[-3.0, 4.0, 0.0, 7.0]]])
    assert float(ops.interpolate(row, 1, mode="linear")) == -3
    assert float(ops.interpolate(row[None], (1, 1), mode="bilinear")) == 2
    for mode in "nearest", "trilinear":
        same = ops.interpolate(row[None, None], scale_factor=1.1, mode=mode)
        assert same.flatten().tolist() == [-3, 4, 0, 7]


@pytest.mark.parametrize("value", [1.5, ms.Tensor([1.5])])
@pytest.mark.parametrize("write", [ops.assign, ops.assign_add, ops.assign_sub, ops.Assign()])
def test_an_integer_parameter_is_not_assigned_a_float(write, value):
    count = ms.Parameter([5])
    for function in write, ms.jit(lambda count, value: write(count, value)):
        with pytest.raises(TypeError, match="cannot assign a Float32 value to a Tensor of Int64"):
            function(count, value)
    assert count.tolist() == [5]


def test_set_data_and_copy_convert_a_tensor_but_no_number():
    count = ms.Parameter([5])
    assert count.set_data(ms.Tensor([1.5])).tolist() == [1]
    assert count.copy_(ms.Tensor([2.5])).tolist() == [2]
    with pytest.raises(TypeError, match="cannot assign"):
        count.set_data(1.5)

"""Attributes and arrays whose axes are in another order than those of the desc."""

import numpy as np
import pytest
from ge_building import const, data, node, runner
from harness import assert_close_in_norm, normal

from msir import ge

IMAGE = normal(1, 2, 3, 4)
ORDERS = [("NHWC", [1, 1, 2, 1]), ("NCHW", [1, 1, 1, 2]), ("NHWC", [1, 1, 1, 2])]
"""Each says 1 along H and 2 along W. The last is only valid in the order of the image."""


@pytest.mark.parametrize(("order", "window"), ORDERS)
@pytest.mark.parametrize("kind", ["AvgPool", "MaxPool", "AvgPoolV2", "MaxPoolV3"])
def test_a_pooling_reads_its_window_in_the_order_of_data_format(kind, order, window):
    x = data(IMAGE.shape, format=ge.FORMAT_NCHW)
    padding = {"padding_mode" if "V" in kind else "padding": "VALID"}
    pool = node(kind, x=x, ksize=window, strides=window, data_format=order, **padding)
    pairs = IMAGE.reshape(1, 2, 3, 2, 2)
    expected = pairs.mean(-1) if kind.startswith("Avg") else pairs.max(-1)
    assert_close_in_norm(runner([x], [pool])(IMAGE), [expected])


@pytest.mark.parametrize(("order", "strides"), ORDERS)
def test_a_transposed_convolution_reads_its_strides_in_that_order(order, strides):
    x = data(IMAGE.shape, format=ge.FORMAT_NCHW)
    spread = node(
        "Conv2DTranspose",
        input_size=const([0] * 4, np.int32),
        x=x,
        filter=const(np.eye(2).reshape(2, 2, 1, 1), format=ge.FORMAT_NCHW),
        strides=strides,
        pads=[0] * 4,
        data_format=order,
    )
    expected = np.zeros((1, 2, 3, 7), np.float32)
    expected[..., ::2] = IMAGE
    assert_close_in_norm(runner([x], [spread])(IMAGE), [expected])


def test_a_tensor_takes_an_array_of_its_shape_or_a_flat_one():
    desc = ge.TensorDesc([1, 3, 4, 2])
    assert ge.Tensor(desc, IMAGE.ravel()).to_numpy().shape == (1, 3, 4, 2)
    with pytest.raises(
        ge.GraphError, match=r"shape \(1, 3, 4, 2\) or a flat one, got \(1, 2, 3, 4\)"
    ):
        ge.Tensor(desc, IMAGE)

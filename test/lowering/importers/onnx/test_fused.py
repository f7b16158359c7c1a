"""ONNX Runtime's operators that have no kernel on its CPU provider, beside their formulas."""

import numpy as np
import pytest
from harness import assert_close_in_norm, normal
from onnx import helper
from scipy import special

import msir as ms


def run(operator, *inputs, outputs=1, **attributes):
    names, results = [f"x{at}" for at in range(len(inputs))], [f"y{at}" for at in range(outputs)]
    node = helper.make_node(operator, names, results, domain="com.microsoft", **attributes)
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in zip(names, inputs)
    ]
    graph = helper.make_graph(
        [node], "g", declared, map(helper.make_empty_tensor_value_info, results)
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("com.microsoft", 1)])
    return ms.onnx.load(model, backend="numpy")(*inputs)


def test_group_norm_with_a_skip_and_silu():
    x, (scale, shift, bias), skip = normal(2, 3, 2, 4), normal(3, 4), normal(2, 4)
    total = x + skip[:, None, None] + bias
    groups = total.reshape(2, 6, 2, 2)
    centred = groups - groups.mean((1, 3), keepdims=True)
    y = (centred / np.sqrt(groups.var((1, 3), keepdims=True) + 1e-5)).reshape(
        x.shape
    ) * scale + shift
    found = run("SkipGroupNorm", x, scale, shift, skip, bias, outputs=2, groups=2, activation=1)
    assert_close_in_norm(found, [y * special.expit(y), total])


def test_a_gated_gelu():
    x, bias = normal(2, 3, 4), normal(4)
    value, gate = np.split(x + bias, 2, -1)
    assert_close_in_norm(run("BiasSplitGelu", x, bias), value * gate * special.ndtr(gate))


def test_a_convolution_with_its_channels_last():
    x, weight = normal(1, 3, 4, 2), normal(5, 2, 3, 2)
    patches = np.lib.stride_tricks.sliding_window_view(x, (2, 3), (1, 2))
    assert_close_in_norm(
        run("NhwcConv", x, weight), np.einsum("nhwcij,oijc->nhwo", patches, weight)
    )


def test_attention_of_packed_queries_keys_and_values():
    packed = normal(2, 3, 2, 3, 4)
    query, key, value = np.moveaxis(packed, 3, 0)
    shares = special.softmax(np.einsum("bqhd,bkhd->bhqk", query, key) / 2, -1)
    expected = np.einsum("bhqk,bkhd->bqhd", shares, value).reshape(2, 3, 8)
    assert_close_in_norm(run("MultiHeadAttention", packed, num_heads=2), expected)


@pytest.mark.parametrize(
    ("is_bidirectional", "first_row", "first_column"),
    [
        (1, [0, 5, 6, 6, 6, 6, 7, 7, 7, 7], [0, 1, 2, 2, 2, 2, 3, 3, 3, 3]),
        (0, [0] * 10, [0, 1, 2, 3, 4, 4, 5, 5, 6, 6]),
    ],
)
def test_the_buckets_of_t5(is_bidirectional, first_row, first_column):
    """The buckets are those of transformers, for 8 buckets and a distance of 15."""
    by_head, length = normal(2, 8), np.array(10)
    options = {"max_distance": 15, "is_bidirectional": is_bidirectional}
    (bias,) = run(
        "RelativePositionBias", by_head.reshape(8, 2), length, length, **options
    ).asnumpy()
    assert (bias[:, 0] == by_head[:, first_row]).all()
    assert (bias[:, :, 0] == by_head[:, first_column]).all()

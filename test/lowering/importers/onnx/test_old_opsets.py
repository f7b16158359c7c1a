"""Operators whose meaning changed. Values follow from each version's specification.

It leaves the coordinates of Resize and Upsample open, so those values are ONNX Runtime 1.32's.
"""

import numpy as np
import pytest
from harness import assert_close, normal
from onnx_models import model

import msir as ms

X = normal(2, 3, 3)
ROW = np.float32([[10, 20, 40, 80]])
V, M = np.float32([1, 2, 3]), np.abs(normal(3, 3)) + 1
POWERS = np.exp(X) / np.exp(X).sum((1, 2), keepdims=True)
IS_LARGEST = np.equal(X, X.max((1, 2), keepdims=True)).astype(np.float32)
COLUMN = V[:, None]


def scales(last):
    return {"s": np.float32([1, last])}


CASES = [
    (11, "Softmax(x)", X, {}, POWERS),
    (1, "Softmax<axis = 1>(x)", X, {}, POWERS),
    (12, "LogSoftmax<axis = -2>(x)", X, {}, np.log(POWERS)),
    (11, "Hardmax(x)", X, {}, IS_LARGEST),
    (13, "Hardmax(x)", X, {}, np.equal(X, X.max(2, keepdims=True))),
    (10, "Resize(x, s)", ROW, scales(1.5), [[10, 10, 20, 40, 40, 80]]),
    (10, "Resize(x, s)", ROW, scales(0.6), [[10, 40]]),
    (10, "Resize(x, s)", ROW, scales(0.75), [[10, 40, 80]]),
    (10, 'Resize<mode = "linear">(x, s)', ROW, scales(2), [[10, 15, 20, 30, 40, 60, 80, 80]]),
    (10, 'Resize<mode = "linear">(x, s)', ROW, scales(0.75), [[10, 80 / 3, 200 / 3]]),
    (10, 'Resize<mode = "linear">(x, s)', ROW, scales(1.1), ROW),
    (9, "Upsample(x, s)", ROW, scales(1.75), [[10, 10, 20, 20, 40, 40, 80]]),
    (9, 'Upsample<mode = "linear">(x, s)', ROW, scales(1.25), [[10, 18, 32, 56, 80]]),
    (7, 'Upsample<mode = "linear", scales = [1.0, 1.25]>(x)', ROW, {}, [[10, 18, 32, 56, 80]]),
    (1, "Upsample<height_scale = 2.0, width_scale = 3.0>(x)", X[None], {}, X[None].repeat(2, 2).repeat(3, 3)),
    (6, "Sub<broadcast = 1, axis = 1>(x, v)", X, {"v": V}, X - COLUMN),
    (6, "Mul<broadcast = 1>(x, v)", X, {"v": V}, X * V),
    (6, "Pow<broadcast = 1, axis = 0>(x, v)", M, {"v": V}, M**COLUMN),
    (6, "Gemm<broadcast = 1, transB = 1>(x, m, v)", X[0], {"m": M, "v": V}, X[0] @ M.T + V),
    (6, "PRelu(x, v)", X, {"v": V}, np.where(X < 0, X * COLUMN, X)),
    (7, "PRelu(x, v)", X, {"v": V}, np.where(X < 0, X * V, X)),
    (1, "Relu<consumed_inputs = [0]>(x)", X, {}, np.maximum(X, 0)),
    (1, "Selu(x)", X, {}, 1.0507 * np.where(X > 0, X, 1.6732 * np.expm1(X))),
    (1, "HardSigmoid<alpha = 0.5>(x)", X, {}, np.clip(X / 2 + 0.5, 0, 1)),
    (7, "HardSigmoid<alpha = 0.5>(x)", X, {}, np.clip(X / 2 + 0.5, 0, 1)),
    (12, "Celu<alpha = 2.0>(x)", X, {}, np.where(X > 0, X, 2 * np.expm1(X / 2))),
    (9, "MeanVarianceNormalization<axes = [1]>(x)", ROW, {}, (ROW - ROW.mean()) / ROW.std()),
    (10, "Clip<max = 30.0>(x)", ROW, {}, [[10, 20, 30, 30]]),
    (1, 'Cast<to = "FLOAT">(x)', X, {}, X),
    (1, "Concat(x, x)", X, {}, np.concatenate([X, X], 1)),
    (10, "Pad<pads = [0, 1, 0, 0], value = 7.0>(x)", ROW, {}, [[7, 10, 20, 40, 80]]),
    (1, "Tile(x, n, a)", X, {"n": np.float32([2]), "a": np.float32([1])}, np.tile(X, (1, 2, 1))),
    (1, "Reshape<shape = [0, -1]>(x)", X, {}, X.reshape(2, 9)),
    (9, "Slice<starts = [1], ends = [-1], axes = [1]>(x)", ROW, {}, [[20, 40]]),
    (11, "Squeeze<axes = [0]>(x)", ROW, {}, ROW[0]),
    (11, "Unsqueeze<axes = [-1]>(x)", ROW, {}, ROW[..., None]),
    (11, "ReduceSum<axes = [1]>(x)", ROW, {}, [[150]]),
    (9, "Scatter<axis = 1>(x, i, u)", ROW, {"i": np.array([[2]]), "u": ROW[:, :1]}, [[10, 20, 10, 80]]),
    (9, "OneHot(x, n, v)", np.float32([1, -1]), {"n": np.array(2), "v": V[:2]}, [[1, 2], [1, 1]]),
    (6, "Dropout<is_test = 1>(x)", X, {}, X),
    (7, "Dropout<ratio = 0.25>(x)", X, {}, X),
    (11, "Dropout<ratio = 0.25>(x)", X, {}, X),
    (6, "BatchNormalization<is_test = 1, epsilon = 0.0>(x, v, v, v, v)", X, {"v": V}, (X - COLUMN) * COLUMN**0.5 + COLUMN),
    (7, "BatchNormalization<spatial = 0, epsilon = 0.0>(x, m, m, m, m)", X, {"m": M}, (X - M) * M**0.5 + M),
]  # fmt: skip


def one_node(opset, node, x, outputs="y", **weights):
    return model(
        f"g (float{list(x.shape)} x) => (float[] y) {{ {outputs} = {node} }}", opset, **weights
    )


@pytest.mark.parametrize(
    ("opset", "node", "x", "weights", "expected"), CASES, ids=[f"{c[0]} {c[1]}" for c in CASES]
)
def test_an_operator_means_what_its_opset_says(opset, node, x, weights, expected):
    assert_close(ms.onnx.load(one_node(opset, node, x, **weights))(x), np.float32(expected))


def test_attributes_that_later_became_inputs():
    assert_close(ms.onnx.load(one_node(9, "TopK<k = 2>(x)", ROW, "y, i"))(ROW), ROW[:, :1:-1])
    split = one_node(11, "Split<axis = 1, split = [1, 3]>(x)", ROW, "first, y")
    assert_close(ms.onnx.load(split)(ROW), ROW[:, 1:])


@pytest.mark.parametrize(
    ("opset", "node", "error", "message"),
    [
        (6, "BatchNormalization<is_test = 0>(x, v, v, v, v)", NotImplementedError, "training mode"),
        (6, "Add(x, v)", ValueError, "equal shapes or broadcast = 1"),
        (9, "Upsample(x, n)", ValueError, "a positive scale for each of 3 axes"),
        (1, "Pad<paddings = [0, 0, 0, 0, 1, 1]>(x)", NotImplementedError, "'paddings'"),
    ],
)
def test_what_is_invalid_or_ambiguous_is_refused(opset, node, error, message):
    with pytest.raises(error, match=message):
        ms.onnx.load(one_node(opset, node, X, v=V, n=-V))(X)


def test_a_local_function_keeps_its_own_opset():
    made = model("""g (float[2, 3, 3] x) => (float[] old, float[] new) { old = custom.f(x) new = Softmax(x) }
        <domain: "custom", opset_import: ["" : 11]> f (a) => (c) { b = Unsqueeze<axes = [3]>(a) c = Softmax(b) }""")
    powers = np.exp(X)
    assert_close(ms.onnx.load(made)(X), [POWERS[..., None], powers / powers.sum(2, keepdims=True)])

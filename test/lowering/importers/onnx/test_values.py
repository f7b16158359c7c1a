"""Inputs and results that are not plain Tensors: sequences, optionals, defaults and small types."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from harness import assert_close, normal
from onnx import helper
from onnx_models import model

import msir as ms
from msir.dialects.text import to_text
from msir.lowering.importers.onnx.small_types import SMALL_TYPES, narrowed, unpacked

APPEND = """g (float[n, 2] x, int64 k) => (float[] y) {
    e = SequenceEmpty()
    q = Loop(k, "", e) <body = b (int64 i, bool c, seq(float) a) => (bool d, seq(float) f) {
        d = Identity(c) v = Gather(x, i) w = Mul(v, v) f = SequenceInsert(a, w) }>
    y = ConcatFromSequence<axis = 0, new_axis = 1>(q)
}"""


def load(text, **weights):
    return ms.onnx.load(model(text, **weights), backend="numpy")


def test_a_sequence_is_a_list_and_an_absent_optional_is_none():
    net = load("""g (seq(float[]) q, optional(float[2]) o) => (seq(float[]) r, bool has) {
        first = Constant<value = int64 {0}>()
        r = SequenceErase(q, first) has = OptionalHasElement(o) }""")
    items = [normal(2), normal(3, 1), normal(4)]
    assert_close(net(items, normal(2)), [items[1:], np.array(True)])
    assert_close(net(q=items[:2]), [items[1:2], np.array(False)])
    with pytest.raises(IndexError, match="position 0 is out of range for a sequence of 0"):
        net([])
    with pytest.raises(TypeError, match="'q' must be a list of Float32"):
        net(normal(2))


def test_a_loop_that_only_appends_copies_no_sequence_and_has_a_gradient(tmp_path):
    onnx.save(model(APPEND), tmp_path / "m.onnx")
    inside = to_text(ms.onnx.read_module(tmp_path / "m.onnx")[0]).split("scf.while")[1]
    assert "ConcatV2" not in inside.split("scf.yield")[0]
    net, x = load(APPEND), normal(4, 2)
    gradient = ms.grad(lambda x: net(x, ms.Tensor(3)).sum())(ms.Tensor(x))
    assert_close(gradient, 2 * x * np.float32([[1], [1], [1], [0]]))


def test_a_caller_may_replace_an_initializer_that_is_an_input():
    text = "g (float[2, 3] x, float[3] w, int64[1] axes) => (float[] y) { p = Mul(x, w) y = ReduceSum(p, axes) }"
    net, x, w = load(text, w=np.float32([1, 2, 3]), axes=np.array([0])), normal(2, 3), normal(3)
    assert net.input_names == ("x",)
    assert_close(net(x, w=w), (x * w).sum(0, keepdims=True), scale=1)
    assert_close(net(x, axes=np.array([1])), x @ np.float32([[1], [2], [3]]), scale=1)
    assert_close(net(x), x.sum(0, keepdims=True) * np.float32([1, 2, 3]), scale=1)


def test_nodes_may_come_in_any_order_but_not_in_a_cycle():
    net = load("""g (bool c, float[2] x) => (float[2] y) {
        y = If(c) <then_branch = a () => (float[2] z) { z = Neg(t) t = Exp(s) },
            else_branch = b () => (float[2] z) { z = Identity(x) }>
        s = Add(x, x) }""")
    assert_close(net(np.array(True), x := normal(2)), -np.exp(2 * x))
    with pytest.raises(ValueError, match="depends on its own result"):
        load("g (float[2] x) => (float[2] y) { y = Add(x, s) s = Neg(y) }")


@pytest.mark.parametrize("code", [17, 18, 19, 20, 23])
def test_a_cast_to_a_small_float_rounds_as_ml_dtypes_does(code):
    kind = SMALL_TYPES[code]
    steps = np.unique(kind.values[np.isfinite(kind.values)])
    steps = np.float32([*steps, 2 * steps[-1] - steps[-2]])
    ties = (steps[1:] + steps[:-1]) / 2
    x = np.concatenate([steps, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties), [-0.0]])
    x, largest = x.astype(np.float32), float(ml_dtypes.finfo(kind.numpy).max)
    for saturate, given in ((0, x), (1, x.clip(-largest, largest))):
        found = narrowed(ms.Tensor(x), kind, saturate).asnumpy()
        expected = given.astype(kind.numpy).astype(np.float32)
        np.testing.assert_array_equal(found, expected)
        assert (np.signbit(found) == np.signbit(expected))[expected == 0].all()


def test_packed_integers_start_at_the_low_bits():
    data = np.uint8([0xF1, 0x08])
    assert unpacked(SMALL_TYPES[22], data, (3,)).tolist() == [1, -1, -8]
    with pytest.raises(ValueError, match="2 bytes do not hold 5 elements"):
        unpacked(SMALL_TYPES[22], data, (5,))


def test_the_type_of_a_zero_point_sets_the_range():
    made = model(
        "g (float[3] x) => (float[3] y) <float s = {0.5}> { q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z) }",
        21,
    )
    made.graph.initializer.append(helper.make_tensor("z", onnx.TensorProto.INT4, [], [1]))
    found = ms.onnx.load(made, backend="numpy")(np.float32([-9, 0.8, 9]))
    assert_close(found, np.float32([-4.5, 1, 3]))


def test_a_sequence_of_a_free_length_cannot_leave_a_model_inside_jit():
    net = load(
        "g (float[n] x) => (seq(float[]) q) { m = Greater(x, z) k = Compress(x, m) q = SplitToSequence(k) }",
        z=np.float32(0),
    )
    x = ms.Tensor([1.0, -1.0, 2.0])
    assert_close(net(x), [np.float32([1]), np.float32([2])])
    with pytest.raises(NotImplementedError, match="whose length or presence"):
        ms.jit(lambda x: net(x))(x)

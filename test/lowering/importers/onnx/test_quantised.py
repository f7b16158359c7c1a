"""Quantised operators, against their definitions in NumPy."""

from itertools import product

import numpy as np
import pytest
from harness import assert_close_in_norm, normal
from numpy.lib.stride_tricks import sliding_window_view

import msir as ms
from msir.dialects import loop

onnx = pytest.importorskip("onnx")
helper = onnx.helper
f32, u8, i8 = np.float32, np.uint8, np.int8


def integers(dtype, *shape):
    info = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(info.min, info.max + 1, shape).astype(dtype)


def scales(*shape):
    return np.random.default_rng(shape).uniform(0.01, 0.02, shape).astype(f32)


class Model:
    """A graph of one input, whose other values are arrays or the names that `add` gives."""

    def __init__(self, x, shape=None):
        self.x, self.shape, self.nodes, self.constants = x, shape or x.shape, [], []

    def add(self, operator, *inputs, **attributes):
        domain, _, name = operator.rpartition(".")
        names, result = [*map(self._name, inputs)], f"y{len(self.nodes)}"
        domain = domain and "com.microsoft"
        self.nodes.append(helper.make_node(name, names, [result], domain=domain, **attributes))
        return result

    def _name(self, value):
        if value is None or isinstance(value, str):
            return value or ""
        if not isinstance(value, onnx.TensorProto):
            value = onnx.numpy_helper.from_array(np.asarray(value))
        value.name = f"c{len(self.constants)}"
        self.constants.append(value)
        return value.name

    def proto(self):
        code = helper.np_dtype_to_tensor_dtype(self.x.dtype)
        inputs = [helper.make_tensor_value_info("x", code, self.shape)]
        outputs = [helper.make_empty_tensor_value_info(self.nodes[-1].output[0])]
        graph = helper.make_graph(self.nodes, "test", inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def run(self):
        return ms.onnx.load(self.proto())(ms.Tensor(self.x)).asnumpy()

    def products(self):
        """For each sum of products in the loops, the type of the sum and those of its loads."""
        net = ms.onnx.load(self.proto())
        module = ms.jit(lambda x: net(x)).lower(ms.Tensor(self.x)).loop
        sums = [op for op in module.walk() if isinstance(op, loop.Reduce)]
        return [
            (str(op.result.type), {str(load.result.type) for load in loop.accesses(op)})
            for op in sums
            if op.term.owner.name == "loop.mul"
        ]


def run(operator, x, *inputs, **attributes):
    model = Model(x)
    model.add(operator, "x", *inputs, **attributes)
    return model.run()


def real(x, scale, zero):
    return (x.astype(np.float64) - zero) * scale


def assert_rounds(found, exact, scale, zero):
    """Each integer is the nearest to `exact`, but for the error of float32 near a tie."""
    info = np.iinfo(zero.dtype)
    assert (found.dtype, found.shape) == (zero.dtype, exact.shape)
    assert np.abs(found - np.clip(exact / scale + zero, info.min, info.max)).max() < 0.5001
    assert len(np.unique(found)) > 2


def convolved(x, weight, pad, stride=1, groups=1):
    padded = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    patches = sliding_window_view(padded, weight.shape[2:], (2, 3))[:, :, ::stride, ::stride]
    parts = zip(np.split(patches, groups, 1), np.split(weight, groups))
    return np.concatenate([np.einsum("nchwij,ocij->nohw", *part) for part in parts], 1)


@pytest.mark.parametrize(("left", "right"), [*product([u8, i8], repeat=2)])
def test_a_product_of_integers_is_exact(left, right):
    a, b = integers(left, 2, 5, 38), integers(right, 38, 19)
    a_zero, b_zero = left(7), integers(right, 19)
    expected = (a.astype(int) - 7) @ (b.astype(int) - b_zero)
    np.testing.assert_array_equal(run("MatMulInteger", a, b, a_zero, b_zero), expected)


def test_a_product_takes_any_number_of_rows_and_leaves_out_zero_points_of_zero():
    b = integers(i8, 24, 300)
    model = Model(integers(u8, 9, 24), ["rows", 24])
    model.add("MatMulInteger", "x", b, u8(3), np.zeros(300, i8))
    net = ms.onnx.load(model.proto())
    assert len(list(net.get_parameters())) == 1
    for rows in (9, 14, 2):
        a = integers(u8, rows, 24)
        np.testing.assert_array_equal(net(ms.Tensor(a)), (a.astype(int) - 3) @ b)


@pytest.mark.parametrize(
    ("channels", "groups", "stride", "dtype"),
    [(3, 1, 2, i8), (16, 1, 1, i8), (8, 2, 1, u8), (16, 16, 1, i8)],
)
def test_a_convolution_of_integers_is_exact_and_pads_with_the_zero_point(
    channels, groups, stride, dtype
):
    x, weight = integers(u8, 1, channels, 7, 6), integers(dtype, 16, channels // groups, 3, 3)
    geometry = {"pads": [1] * 4, "strides": [stride] * 2, "group": groups}
    found = run("ConvInteger", x, weight, u8(100), dtype(5), **geometry)
    expected = convolved(x.astype(int) - 100, weight.astype(int) - 5, 1, stride, groups)
    np.testing.assert_array_equal(found, expected)


def test_a_quantised_convolution_has_a_scale_for_each_output():
    x, weight, bias = (
        integers(u8, 2, 4, 5, 5),
        integers(i8, 6, 4, 3, 3),
        np.arange(6, dtype="i4") * 999,
    )
    factors = f32(0.02), u8(90), weight, scales(6), np.zeros(6, i8), f32(0.2), u8(120), bias
    sums = convolved(x.astype(int) - 90, weight.astype(int), 1) + bias[:, None, None]
    exact = sums * 0.02 * scales(6)[:, None, None].astype(float)
    assert_rounds(run("QLinearConv", x, *factors, pads=[1] * 4), exact, 0.2, u8(120))


def test_quantised_matrix_products():
    a, b, bias = integers(u8, 5, 12), integers(i8, 12, 7), np.arange(7, dtype="i4") * 999
    exact = real(a, 0.02, 90) @ real(b, scales(7), 0)
    left, right = (f32(0.02), u8(90)), (scales(7), np.zeros(7, i8))
    assert_rounds(run("QLinearMatMul", a, *left, b, *right, f32(0.1), u8(9)), exact, 0.1, u8(9))
    biased = 0.5 * (exact + bias * 0.02 * scales(7))
    gemm = (a, *left, b.T, *right, bias)
    assert_close_in_norm(run("ms.QGemm", *gemm, alpha=0.5, transB=1), biased.astype(f32))
    assert_rounds(run("ms.QGemm", *gemm, f32(0.1), u8(9), alpha=0.5, transB=1), biased, 0.1, u8(9))
    found = run("ms.MatMulIntegerToFloat", a, b, left[0], right[0], left[1], right[1], normal(7))
    assert_close_in_norm(found, (exact + normal(7)).astype(f32))


def by_range(x):
    """`x` after DynamicQuantizeLinear and back."""
    low, high = min(x.min(), f32(0)), max(x.max(), f32(0))
    scale = (high - low) / f32(255)
    zero = np.rint(-low / scale)
    return real(np.clip(np.rint(x / scale) + zero, 0, 255), scale, zero)


def test_a_dynamic_product_quantises_its_input_by_its_range():
    x, b = normal(2, 3, 20), integers(i8, 20, 9)
    found = run("ms.DynamicQuantizeMatMul", x, b, scales(9), None, normal(9))
    assert_close_in_norm(found, (by_range(x) @ real(b, scales(9), 0) + normal(9)).astype(f32))
    zeros = run("ms.DynamicQuantizeMatMul", np.zeros((2, 20), f32), b, scales(9))
    np.testing.assert_array_equal(zeros, np.zeros((2, 9)))


def softmax(x, axes):
    return np.exp(x) / np.exp(x).sum(axes, keepdims=True)


@pytest.mark.parametrize(
    ("operator", "attributes", "reference"),
    [
        ("QLinearSigmoid", {}, lambda x: 1 / (1 + np.exp(-x))),
        ("QLinearLeakyRelu", {"alpha": 0.2}, lambda x: np.maximum(x, 0.2 * x)),
        ("QLinearSoftmax", {"opset": 13, "axis": 1}, lambda x: softmax(x, 1)),
        ("QLinearSoftmax", {"opset": 11, "axis": 2}, lambda x: softmax(x, (2, 3))),
        ("QLinearGlobalAveragePool", {}, lambda x: x.mean((2, 3), keepdims=True)),
        ("QLinearGlobalAveragePool", {"channels_last": 1}, lambda x: x.mean((1, 2), keepdims=True)),
        (
            "QLinearAveragePool",
            {"kernel_shape": [2, 2], "strides": [2, 2]},
            lambda x: x.reshape(2, 3, 2, 2, 2, 2).mean((3, 5)),
        ),
    ],
)
@pytest.mark.slow
def test_a_quantised_function_rounds_the_float_one(operator, attributes, reference):
    x, scale = integers(u8, 2, 3, 4, 4), f32(1 / 256)
    found = run(f"ms.{operator}", x, f32(0.02), u8(120), scale, u8(0), **attributes)
    assert_rounds(found, reference(real(x, 0.02, 120)), scale, u8(0))


def test_quantised_functions_of_several_inputs():
    a, b, choice = integers(i8, 4, 9), integers(i8, 1, 9), normal(4, 9) > 0
    left, right, result = (f32(0.02), i8(-9)), (b, f32(0.03), i8(4)), (f32(0.05), i8(3))
    x, y = real(a, *left), real(*right)
    assert_rounds(run("ms.QLinearAdd", a, *left, *right, *result), x + y, *result)
    assert_rounds(run("ms.QLinearMul", a, *left, *right, *result), x * y, *result)
    model = Model(a)
    model.add("ms.QLinearConcat", *result, "x", *left, *right, axis=0)
    assert_rounds(model.run(), np.concatenate([x, y]), *result)
    model = Model(a)
    model.add("ms.QLinearWhere", choice, "x", *left, *right, *result)
    assert_rounds(model.run(), np.where(choice, x, y), *result)


@pytest.mark.parametrize(
    ("operator", "axis", "total"), [("MatMul", 1, "i32"), ("Gemm", 0, "i32"), ("MatMul", 0, "f32")]
)
def test_a_product_of_dequantised_tensors_is_of_integers_unless_a_scale_is_summed_over(
    operator, axis, total
):
    a, b = integers(i8, 5, 20), integers(i8, 20, 20)
    model = Model(a)
    left = model.add("DequantizeLinear", "x", f32(0.02), i8(-3))
    right = model.add("DequantizeLinear", b, scales(20), integers(i8, 20), axis=axis)
    weight = real(b, *(np.expand_dims(each, 1 - axis) for each in (scales(20), integers(i8, 20))))
    if operator == "Gemm":
        model.add("Gemm", left, right, normal(20), transB=1, alpha=2.0, beta=0.5)
        expected = 2 * real(a, 0.02, -3) @ weight.T + normal(20) / 2
    else:
        model.add("MatMul", left, right)
        expected = real(a, 0.02, -3) @ weight
    assert_close_in_norm(model.run(), expected.astype(f32))
    assert [kind for kind, _ in model.products()] == [total]


def test_a_convolution_of_dequantised_tensors_is_of_integers():
    x, weight = integers(i8, 1, 4, 5, 5), integers(i8, 8, 4, 3, 3)
    model = Model(x)
    image = model.add("DequantizeLinear", "x", f32(0.02), i8(-3))
    filters = model.add("DequantizeLinear", weight, scales(8), axis=0)
    model.add("Conv", image, filters, normal(8), pads=[1] * 4)
    exact = convolved(real(x, 0.02, -3), real(weight, scales(8).reshape(8, 1, 1, 1), 0), 1)
    assert_close_in_norm(model.run(), (exact + normal(8)[:, None, None]).astype(f32))
    assert model.products() == [("i32", {"i8"})]


def test_a_weight_in_blocks_is_read_as_bytes():
    x, weight = normal(3, 64), integers(i8, 64, 10)
    model = Model(x)
    model.add(
        "MatMul", "x", model.add("DequantizeLinear", weight, scales(4, 10), axis=0, block_size=16)
    )
    assert_close_in_norm(
        model.run(), (x @ real(weight, scales(4, 10).repeat(16, 0), 0)).astype(f32)
    )
    assert model.products() == [("f32", {"f32", "i8"})]


def fields(packed, bits):
    parts = [packed >> start & (1 << bits) - 1 for start in range(0, 8, bits)]
    return np.stack(parts, -1).reshape(len(packed), -1)


@pytest.mark.parametrize(
    ("bits", "depth", "has_zeros"), [(4, 96, False), (4, 70, True), (8, 96, True), (2, 96, False)]
)
def test_a_product_with_packed_blocks(bits, depth, has_zeros):
    x, packed = normal(2, 3, depth), integers(u8, 20, 3, 4 * bits)
    zeros = integers(u8, 20, -(-3 * bits // 8)) if has_zeros else None
    model = Model(x)
    sizes = {"K": depth, "N": 20, "bits": bits, "block_size": 32}
    model.add("ms.MatMulNBits", "x", packed, scales(20, 3), zeros, None, normal(20), **sizes)
    middle = fields(zeros, bits)[:, :3].repeat(32, 1) if has_zeros else 2 ** (bits - 1)
    weight = real(fields(packed, bits), scales(20, 3).repeat(32, 1), middle)[:, :depth]
    assert_close_in_norm(model.run(), (x @ weight.T + normal(20)).astype(f32))
    assert "ui8" in model.products()[0][1]


@pytest.mark.parametrize(("bits", "has_zeros"), [(4, True), (4, False), (8, False)])
@pytest.mark.slow
def test_rows_of_a_packed_table(bits, has_zeros):
    table, rows = integers(u8, 11, 6 * bits), np.array([[10, 0], [-2, 3]])
    zeros = integers(u8, 11, -(-3 * bits // 8)) if has_zeros else None
    model = Model(rows)
    model.add("ms.GatherBlockQuantized", table, "x", scales(11, 3), zeros, bits=bits, block_size=16)
    middle = fields(zeros, bits)[:, :3].repeat(16, 1) if has_zeros else 2 ** (bits - 1)
    expected = real(fields(table, bits), scales(11, 3).repeat(16, 1), middle)[rows]
    assert_close_in_norm(model.run(), expected.astype(f32))


@pytest.mark.parametrize(("gathered", "quantised"), [(0, 1), (1, 0), (1, 1)])
@pytest.mark.slow
def test_slices_of_a_table_of_four_bit_integers(gathered, quantised):
    table, rows = integers(i8, 32, 48) // 16, np.array([[31, 0], [-2, 3]])
    factors = scales(2, 48) if quantised == 0 else scales(32, 3)
    stored = helper.make_tensor("", onnx.TensorProto.INT4, table.shape, table.ravel().tolist())
    axes = {"gather_axis": gathered, "quantize_axis": quantised}
    model = Model(rows)
    model.add("ms.GatherBlockQuantized", stored, "x", factors, block_size=16, **axes)
    expected = (table * factors.repeat(16, quantised)).take(rows, gathered)
    assert_close_in_norm(model.run(), expected)


@pytest.mark.parametrize("rows", [1, 7])
def test_a_weight_with_a_scale_for_each_column_is_read_as_bytes(rows):
    x, weight, zero = normal(rows, 40), integers(u8, 24, 40), integers(u8, 24)
    model = Model(x)
    model.add(
        "Gemm", "x", model.add("DequantizeLinear", weight, scales(24), zero, axis=0), transB=1
    )
    expected = x @ real(weight.T, scales(24), zero)
    assert_close_in_norm(model.run(), expected.astype(f32))
    assert model.products() == [("f32", {"f32", "ui8"})]


def test_quantised_attention_projects_in_integers():
    x, weight = integers(u8, 2, 5, 8), integers(i8, 8, 24)
    mask = np.array([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]], np.int32)
    inputs = weight, normal(24), f32(0.01), scales(24), mask, u8(120), np.zeros(24, i8)
    projected = real(x, 0.01, 120) @ real(weight, scales(24), 0) + normal(24)
    q, k, v = projected.reshape(2, 5, 3, 2, 4).transpose(2, 0, 3, 1, 4)
    weights = softmax(np.where(mask[:, None, None], q @ k.swapaxes(2, 3) / 2, -np.inf), -1)
    expected = (weights @ v).swapaxes(1, 2).reshape(2, 5, 8)
    assert_close_in_norm(run("ms.QAttention", x, *inputs, num_heads=2), expected.astype(f32))


def test_quantised_embeddings_are_summed_and_normalised():
    ids, kinds = np.array([[3, 0, 9]], np.int32), np.array([[0, 1, 1]], np.int32)
    steps = [integers(u8, *shape) for shape in [(10, 8), (4, 8), (2, 8), (8,)]] + [
        np.full(8, 9, u8)
    ]
    factors, zeros = [*scales(5)], [*integers(u8, 5)]
    model = Model(ids)
    model.add(
        "ms.QEmbedLayerNormalization", "x", kinds, *steps, None, *factors, *zeros, epsilon=1e-5
    )
    model.nodes[-1].output.append("lengths")
    words, positions, segments, gamma, beta = map(real, steps, factors, zeros)
    total = words[ids] + positions[:3] + segments[kinds]
    centred = total - total.mean(-1, keepdims=True)
    expected = centred / np.sqrt(total.var(-1, keepdims=True) + 1e-5) * gamma + beta
    assert_close_in_norm(model.run(), expected.astype(f32))


@pytest.mark.slow
def test_a_quantised_lstm_quantises_each_hidden_state():
    x, w, r = normal(3, 1, 5), integers(i8, 1, 5, 16), integers(i8, 1, 4, 16)
    factors = scales(1, 16), np.zeros((1, 16), i8), scales(1), np.zeros(1, i8)
    found = run("ms.DynamicQuantizeLSTM", x, w, r, *[None] * 5, *factors, hidden_size=4)
    hidden, cell, expected = None, 0, []
    for gates in by_range(x) @ real(w[0], scales(1, 16), 0):
        if hidden is not None:
            gates = gates + by_range(hidden.astype(f32)) @ real(r[0], scales(1), 0)
        entering, leaving, kept = np.split(1 / (1 + np.exp(-gates[:, :12])), 3, 1)
        cell = kept * cell + entering * np.tanh(gates[:, 12:])
        expected.append(hidden := leaving * np.tanh(cell))
    assert_close_in_norm(found, np.stack(expected)[:, None].astype(f32))


def test_a_product_with_four_bit_floats():
    x, packed = normal(3, 24), integers(u8, 48)
    sizes = np.array([0, 0.0625, 8, 12, 4, 6, 2, 3]) / 12
    codes = np.stack([packed >> 4, packed & 15], 1).ravel()
    weight = (np.concatenate([sizes, -sizes])[codes] * scales(6).repeat(16)).reshape(4, 24)
    found = run("ms.MatMulBnb4", x, packed, scales(6), K=24, N=4, block_size=16, quant_type=0)
    assert_close_in_norm(found, (x @ weight.T).astype(f32))

import ml_dtypes
import numpy as np
import onnx
import pytest
from harness import assert_close, normal, shell, tensors
from onnx import helper
from onnx_models import model, reference

import msir as ms
from msir import nn
from msir.dialects.dtypes import F32, I64, Spec
from msir.dialects.text import to_text
from msir.onnx import backend as onnx_backend

W, B = normal(6, 3), normal(3)
DENSE = """dense (float[batch, 2, 3] x) => (float[batch, 3] y) {
    shape = Shape(x)
    first = Constant<value = int64[1] {0}>()
    rest = Constant<value = int64[1] {-1}>()
    batch = Gather(shape, first)
    wanted = Concat<axis = 0>(batch, rest)
    flat = Reshape(x, wanted)
    ["head/linear"] y = Gemm(flat, w, b)
}"""
RESHAPE = "g (float[6] x, int64[2] shape) => (float[?, ?] y) { y = Reshape(x, shape) }"
HALVING = """g (float[3] x) => (float[3] y, int64 iterations) {
    one = Constant<value = float {1}>()
    none = Constant<value = int64 {0}>()
    peak = ReduceMax<keepdims = 0>(x)
    large = Greater(peak, one)
    y, iterations = Loop("", large, x, none) <body = iteration (int64 i, bool c, float[3] v, int64 n) => (bool again, float[3] half, int64 m) {
        two = Constant<value = float {2}>()
        step = Constant<value = int64 {1}>()
        half = Div(v, two)
        m = Add(i, step)
        top = ReduceMax<keepdims = 0>(half)
        again = Greater(top, one)
    }>
}"""


def saved(folder, made, **options):
    onnx.save(made, folder / "model.onnx", **options)
    return folder / "model.onnx"


def text_of(folder, made, *shapes):
    return to_text(ms.onnx.read_module(saved(folder, made), shapes or None)[0], locations=True)


@pytest.mark.parametrize("opset", [11, 13, 18, onnx.defs.onnx_opset_version()])
def test_a_free_axis_takes_any_size(opset):
    net = ms.onnx.load(model(DENSE, opset, w=W, b=B))
    for batch in (1, 4):
        x = normal(batch, 2, 3)
        assert_close(net(x=ms.Tensor(x)), x.reshape(batch, 6) @ W + B)


def test_the_ir_has_node_names_and_neither_weights_nor_shape_arithmetic(tmp_path):
    text = text_of(tmp_path, model(DENSE, w=W, b=B), Spec((4, 2, 3), F32))
    assert 'ge.weight = "w"' in text and 'loc("head/linear"' in text
    assert "Gather" not in text and "Concat" not in text and "f32>}" not in text


def test_prelu_before_onnx_gave_it_a_function():
    x, made = (
        normal(2, 3),
        model("g (float[2,3] x) => (float[2,3] y) { y = PRelu(x, slope) }", 11, slope=B),
    )
    assert_close(ms.onnx.load(made)(x), np.where(x < 0, x * B, x))


def test_a_pad_may_cut_past_the_last_cell():
    net = ms.onnx.load(model("g (int32[3] x, int64[2] pads) => (int32[?] y) { y = Pad(x, pads) }"))
    for pads, expected in (([-4, 2], [0]), ([3, -4], [0, 0]), ([-2, 1], [3, 0])):
        assert_close(net(np.int32([1, 2, 3]), np.array(pads)), np.int32(expected))


@pytest.mark.parametrize("mode", [ms.GRAPH_MODE, ms.PYNATIVE_MODE])
def test_an_input_may_decide_a_shape(mode):
    ms.set_context(mode=mode)
    net, x = ms.onnx.load(model(RESHAPE)), normal(6)
    for shape in ([2, 3], [6, 1], [2, 3]):
        assert_close(net(x, np.array(shape)), x.reshape(shape))


def test_inside_jit_an_input_that_chooses_axes_must_be_a_constant():
    text = "g (float[2, 3] x, int64[1] axes) => (float[] y) { y = ReduceSum(x, axes) }"
    net, x = ms.onnx.load(model(text)), normal(2, 3)
    assert_close([net(x, np.array([axis])) for axis in (0, 1)], [x.sum(0)[None], x.sum(1)[:, None]])
    assert_close(ms.jit(lambda x: net(x, ms.Tensor([0])))(ms.Tensor(x)), x.sum(0)[None])
    with pytest.raises(TypeError, match="ReduceSum 'y': a shape depends on a value"):
        ms.jit(lambda x, axes: net(x, axes))(*tensors(x, np.array([0])))


def test_a_loop_runs_as_long_as_its_data_says(backend):
    net = ms.onnx.load(model(HALVING))
    for peak, iterations in ((0.5, 0), (40, 6)):
        x = np.array([peak, 0.25, -3], np.float32)
        assert_close(net(x), [x / 2**iterations, np.array(iterations)])


def test_control_flow_becomes_scf(tmp_path):
    assert "scf.while" in text_of(tmp_path, model(HALVING))
    branch = model("""g (bool c, float[2] x) => (float[2] y) {
        y = If(c) <then_branch = a () => (float[2] z) { z = Neg(x) }, else_branch = b () => (float[2] z) { z = Exp(x) }>
    }""")
    assert "scf.if" in text_of(tmp_path, branch)
    x = normal(2)
    assert_close([ms.onnx.load(branch)(np.array(c), x) for c in (True, False)], [-x, np.exp(x)])


def test_weights_of_branches_become_parameters_though_they_share_a_name(tmp_path):
    made = model("""g (bool c, float[3] x) => (float[3] y) {
        y = If(c) <
            then_branch = a () => (float[3] z) <float[3] w = {1.25, 2.25, 3.25}> { z = Mul(x, w) },
            else_branch = b () => (float[3] w) <float[3] w = {4.25, 5.25, 6.25}> {}>
    }""")
    net, x = ms.onnx.load(made), normal(3)
    assert [weight.name for weight in net.trainable_params()] == ["w", "w_1"]
    assert_close(net(np.array(True), x), x * np.float32([1.25, 2.25, 3.25]))
    assert_close(net(np.array(False), x), np.float32([4.25, 5.25, 6.25]))
    assert "25" not in to_text(ms.onnx.read_module(saved(tmp_path, made))[0])


@pytest.mark.parametrize("opset", [11, 18])
def test_weights_of_nested_bodies_stay_out_of_the_text_and_have_gradients(tmp_path, opset):
    table = np.arange(300, dtype=np.float32) / 1024
    text = """g (float[2, 3] xs) => (float[2, 3] ys) {
        ys = Scan<num_scan_inputs = 1, body = row (float[3] x) => (float[3] y) <int64 n = {2}> {
            y = Loop(n, "", x) <body = iteration (int64 i, bool c, float[3] v) => (bool d, float[3] u)
                <float[3] w = {1.25, 2.25, 3.25}> {
                table = Constant<value = float[300] {TABLE}>()
                top = ReduceMax<keepdims = 0>(table)
                d = Identity(c)
                scaled = Mul(v, w)
                u = Add(scaled, top)
            }>
        }>(xs)
    }"""
    made = model(text.replace("TABLE", ", ".join(map(str, table))), opset)
    module, weights = ms.onnx.read_module(saved(tmp_path, made))
    assert set(weights) == {"w", "table"} and "dense<[1.25" not in to_text(module)
    net, xs, w = ms.onnx.load(made), normal(2, 3), np.float32([1.25, 2.25, 3.25])
    assert_close(net(xs), (xs * w + table[-1]) * w + table[-1])
    (dw,) = ms.grad(lambda xs: net(xs).sum(), None, net.weights[:1])(ms.Tensor(xs))
    assert_close(dw, (2 * xs * w + table[-1]).sum(0))


def test_a_tensor_in_a_body_that_decides_a_shape_outside_stays_a_constant():
    net = ms.onnx.load(
        model("""g (float[2] x) => (float[?] y) <bool c = {1}> {
        scales = If(c) <then_branch = a () => (float[1] s) <float[1] k = {2}> { s = Identity(k) },
            else_branch = b () => (float[1] t) <float[1] m = {3}> { t = Identity(m) }>
        y = Resize(x, "", scales)
    }""")
    )
    assert_close(net(np.float32([1, 2])), np.float32([1, 1, 2, 2]))


def test_nonzero_of_a_large_constant():
    mask = np.arange(300) % 100 == 7
    net = ms.onnx.load(model("g () => (int64[1, ?] y) { y = NonZero(mask) }", mask=mask))
    assert_close(net(), np.array([[7, 107, 207]]))


def test_the_gradient_of_a_backward_scan():
    net = ms.onnx.load(
        model("""g (float[2] start, float[2, 4] xs) => (float[2] last, float[2, 4] ys) {
        last, ys = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1], scan_output_axes = [1],
            body = iteration (float[2] s, float[2] x) => (float[2] t, float[2] y) { t = Mul(s, x) y = Identity(t) }>(start, xs)
    }""")
    )
    start, xs = normal(2), normal(2, 4)
    products = np.cumprod(xs[:, ::-1], 1)
    assert_close(net(start, xs), [start * products[:, -1], start[:, None] * products])
    assert_close(
        ms.grad(lambda s: net(s, ms.Tensor(xs))[1].sum())(ms.Tensor(start)), products.sum(1)
    )


def test_sequences_of_a_recurrent_batch_end_at_their_own_lengths():
    text = 'g (float[?,?,3] x{}) => (float[] y, float[] h) {{ y, h = GRU<hidden_size = 4, direction = "{}">(x, w, r, b{}) }}'
    weights, x = {"w": normal(2, 12, 3), "r": normal(2, 12, 4), "b": normal(2, 24)}, normal(5, 2, 3)
    both = model(text.format(", int32[2] n", "bidirectional", ", n"), **weights)
    y, h = map(np.array, ms.onnx.load(both)(x, np.int32([5, 3])))
    # The evaluator of older onnx releases only runs forward.
    for at, step in enumerate((1, -1)):
        one = model(text.format("", "forward", ""), **{k: w[[at]] for k, w in weights.items()})
        states, last = reference(one, x[:3, 1:][::step])
        assert_close([y[:3, [at], 1:], h[[at], 1:]], [states[::step], last])
    assert not y[3:, :, 1].any()


@pytest.mark.parametrize("wrap", [ms.jit, lambda function: function], ids=["jit", "eager"])
def test_a_model_is_a_cell_that_can_be_fine_tuned(wrap):
    net, x = ms.onnx.load(model(DENSE, w=W, b=B)), normal(4, 2, 3)
    optimizer = nn.SGD(net.trainable_params(), 0.1)
    gradients = ms.grad(lambda x: (net(x) ** 2).sum(), None, optimizer.parameters)

    def step(x):
        optimizer(gradients(x))

    wrap(step)(ms.Tensor(x))
    flat = x.reshape(4, 6)
    dy = 2 * (flat @ W + B)
    w, b = W - 0.1 * flat.T @ dy, B - 0.1 * dy.sum(0)
    assert_close(net(x), flat @ w + b, scale=abs(flat) @ abs(w) + abs(b))
    assert set(net.parameters_dict()) == {"w", "b"}


def test_a_local_function_is_inlined():
    made = model("""g (float[2] x) => (float[2] y) { y = custom.twice(x) }
        <domain: "custom", opset_import: ["" : 18]> twice (a) => (b) { b = Add(a, a) }""")
    assert_close(ms.onnx.load(made)(normal(2)), 2 * normal(2))


def test_a_local_function_that_calls_itself():
    made = model("""g (float[2] x) => (float[2] y) { y = custom.f(x) }
        <domain: "custom", opset_import: ["" : 18, "custom" : 1]> f (a) => (b) { b = custom.f(a) }""")
    with pytest.raises(ValueError, match="the functions of the model cannot be inlined"):
        ms.onnx.load(made)


def test_the_backend_interface():
    x, made = normal(1, 2, 3), model(DENSE, w=W, b=B)
    assert_close(onnx_backend.prepare(made).run({"x": x})["y"], x.reshape(1, 6) @ W + B)
    assert_close(onnx_backend.run_node(helper.make_node("Neg", ["x"], ["y"]), [x]), [-x])
    with pytest.raises(ValueError, match="but outputs_info is"):
        onnx_backend.run_node(helper.make_node("Neg", ["x"], ["y"]), [x], "CPU", [(x.dtype, (6,))])
    assert onnx_backend.supports_device("CPU") and not onnx_backend.supports_device("CUDA")


def test_ms_opt_runs_a_model_with_external_data_and_writes_it_back(tmp_path):
    saved(tmp_path, model(DENSE, w=W, b=B), save_as_external_data=True, size_threshold=0)
    np.save(tmp_path / "x.npy", x := normal(4, 2, 3))
    shell(
        "ms-opt model.onnx --run --input x.npy --output y.npz && ms-opt model.onnx --arg 'tensor<4x2x3xf32>' -t onnx -o back.onnx",
        tmp_path,
    )
    expected = x.reshape(4, 6) @ W + B
    assert_close(
        [np.load(tmp_path / "y.npz")["arr_0"], *reference(onnx.load(tmp_path / "back.onnx"), x)],
        [expected] * 2,
    )


def test_a_module_checks_the_value_that_it_is_specialised_for(tmp_path):
    path, specs = saved(tmp_path, model(RESHAPE)), [Spec((6,), F32), Spec((2,), I64)]
    assert "ge.BindExtent" in to_text(ms.onnx.read_module(path, specs)[0])
    text = to_text(ms.onnx.read_module(path, specs, [normal(6), np.array([3, 2])])[0])
    assert "-> tensor<3x2xf32>" in text and "specialised for shape = [3, 2]" in text


def test_ms_opt_takes_such_a_value_from_an_input_without_running(tmp_path):
    saved(tmp_path, model(RESHAPE))
    np.save(tmp_path / "x.npy", normal(6))
    np.save(tmp_path / "shape.npy", np.array([3, 2]))
    printed = shell("ms-opt model.onnx --input x.npy --input shape.npy", tmp_path).stdout
    assert "-> tensor<3x2xf32>" in printed


@pytest.mark.parametrize("opset", [11, 18])
def test_every_unsupported_operator_is_in_one_message(opset):
    text = """g (bool c, float[2, 2] x) => (float y) {
        a = ImageDecoder(x) b = ImageDecoder(x)
        y = If(c) <then_branch = p () => (float z) { z = custom.Magic(a) }, else_branch = q () => (float z) { z = StringSplit(b) }>
    }"""
    with pytest.raises(
        NotImplementedError, match=r": ImageDecoder \(2 nodes\), StringSplit, custom.Magic$"
    ):
        ms.onnx.load(model(text, opset))


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: b"", lambda data: b"text\n"]
)
def test_a_corrupt_file(tmp_path, damage):
    (path := tmp_path / "model.onnx").write_bytes(
        damage(model(DENSE, w=W, b=B).SerializeToString())
    )
    with pytest.raises(ValueError, match="model.onnx is not an ONNX model"):
        ms.onnx.load(path)


def test_an_invalid_graph():
    with pytest.raises(ValueError, match="not valid ONNX"):
        ms.onnx.load(model("g (float[2] x) => (float[2] y) { y = Add(x, nothing) }"))


@pytest.mark.parametrize(
    ("location", "error", "message"),
    [
        ("absent.bin", FileNotFoundError, "'w' is missing"),
        ("short.bin", ValueError, "'w'.* (corrupt|cannot be read)"),
        ("../w.bin", ValueError, "outside the model's folder"),
        ("{root}/w.bin", ValueError, "outside the model's folder"),
        ("link.bin", ValueError, "outside the model's folder"),
    ],
)
def test_bad_external_data(tmp_path, location, error, message):
    (folder := tmp_path / "model").mkdir()
    (tmp_path / "w.bin").write_bytes(W.tobytes())
    (folder / "short.bin").write_bytes(W.tobytes()[:8])
    (folder / "link.bin").symlink_to(tmp_path / "w.bin")
    made = model(DENSE, w=W, b=B)
    onnx.external_data_helper.set_external_data(
        made.graph.initializer[0], location.format(root=tmp_path)
    )
    made.graph.initializer[0].ClearField("raw_data")
    (folder / "model.onnx").write_bytes(made.SerializeToString())
    with pytest.raises(error, match=message):
        ms.onnx.load(folder / "model.onnx")


def test_inputs_are_checked_against_their_declarations():
    net = ms.onnx.load(model(DENSE, w=W, b=B))
    with pytest.raises(ValueError, match=r"'x' must be Float32\[batch, 2, 3\]"):
        net(normal(4, 3, 2))
    with pytest.raises(TypeError, match="'x' must be Float32"):
        net(normal(4, 2, 3, dtype=np.float64))
    with pytest.raises(TypeError, match=r"takes the inputs \(x\)"):
        net(y=normal(4, 2, 3))


@pytest.mark.parametrize(
    "field", [{"int32_data": [0x3FC0, 0xC040]}, {"raw_data": b"\xc0\x3f\x40\xc0"}]
)
def test_bfloat16_weights_keep_their_bits_in_and_out(tmp_path, field):
    made = model("g (bfloat16[2] x) => (bfloat16[2] y) { y = Mul(x, w) }")
    made.graph.initializer.add(name="w", dims=[2], data_type=onnx.TensorProto.BFLOAT16, **field)
    x, net = np.array([2, 1], ml_dtypes.bfloat16), ms.onnx.load(made)
    assert net(x).asnumpy().tolist() == [3, -3]
    ms.export(net, x, file_name=tmp_path / "net", file_format="ONNX")
    (weight,) = onnx.load(tmp_path / "net.onnx").graph.initializer
    assert (weight.data_type, weight.raw_data) == (onnx.TensorProto.BFLOAT16, b"\xc0\x3f\x40\xc0")

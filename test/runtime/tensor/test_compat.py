"""The two meanings of Tensors. Expected values are NumPy's, or were observed on MindSpore 2.10."""

import tracemalloc
import warnings

import numpy as np
import pytest
from harness import shell

import msir as ms
from msir import nn, ops
from msir.runtime.tensor import storage_of


@pytest.fixture(autouse=True)
def mindspore():
    ms.set_context(compat="mindspore", backend="numpy")


def counting(*shape):
    return ms.Tensor(np.arange(np.prod(shape), dtype=np.float32).reshape(shape))


VIEWS = """t[0]; t[:, 1]; t[::2]; t[None]; t[0, 1]; next(iter(t)); t.view(3, 2); t.T; t.mT; t.t();
t.T.unsqueeze(0); t[:, 1:].reshape(2, 2, 1); t[0, ::2].flatten(); t.ravel(); t.permute(1, 0);
t.movedim(0, 1); t[None].squeeze(); t.broadcast_to((2, 2, 3)); t.narrow(1, 1, 2); t.split(1)[0];
t.chunk(2)[1]; t.unbind()[0]; t.diagonal(); t.select(0, 1); t.float(); t.contiguous(); ms.Tensor(t);
ops.cast(t, ms.float32); ops.stop_gradient(t); ops.slice(t, (0, 0), (1, 2)); ops.Squeeze()(t[None]);
ops.strided_slice(t, (0, 0), (1, 2), (1, 1)); ops.Reshape()(t, (3, 2)); ops.Split(0, 2)(t)[0];
ms.numpy.transpose(t); ms.from_numpy(t.asnumpy()); ms.from_numpy(np.asarray(t))"""
COPIES = """t[:, ::-1]; t[[0]]; t[ms.Tensor(0)]; t.T.reshape(6); t[:, 1:].flatten(); t.flatten(1);
t.T.contiguous(); t.copy(); t.flip((0,)); t.tile((1, 1)); ops.cat([t]); nn.Flatten()(t[None]);
ms.Parameter(t); ms.Tensor(t.asnumpy()); ms.from_numpy(t[1].asnumpy()); ms.from_numpy(t.asnumpy().T)"""


@pytest.mark.parametrize("compat", ["mindspore", "msir"])
@pytest.mark.parametrize("form", [*map(str.strip, f"{VIEWS};{COPIES}".split(";"))])
def test_what_sees_a_write_to_its_source(form, compat):
    ms.set_context(compat=compat)
    t = counting(2, 3)
    part = eval(form)
    before = np.array(part)
    t[0], t[1] = t[0] + 10, t[1] + 10
    is_view = compat == "mindspore" and form in map(str.strip, VIEWS.split(";"))
    np.testing.assert_array_equal(part.asnumpy(), before + 10 * is_view)


@pytest.mark.parametrize(
    "statement",
    [
        "row = t[1]; row[2] = -1",
        "t.T[1] = -1",
        "t.reshape(-1)[::2] = -1",
        "for row in t: row[0] = -1",
        "row = t[0]; row[[0, 2]] = -1",
        "row = t[0]; row[row > 0] = -1",
        "t[0], t[1] = t[1], t[0]",
        "t[:, 1:] = t[:, :-1]",
        "v = t\nfor _ in range(2): v = v[:, 1:]\nv[1] = -1",
    ],
)
def test_a_write_to_a_view_reaches_its_base(statement):
    array, tensor = np.arange(6.0).reshape(2, 3), counting(2, 3)
    exec(statement, {"t": array})
    exec(statement, {"t": tensor})
    assert tensor.tolist() == array.tolist()


@pytest.mark.parametrize(
    "statement",
    [
        "x[3] = {}(x[:, 5])",
        "x[:, 5] = {}(x[1])",
        "x[0, ::2] = {}(x[0, :3])",
        "x[[3, 1, 2], 4] = {}(x[1:4, 4])",
        "assign(x[3], {}(x[:, 5]))",
    ],
)
def test_a_write_reads_its_source_first(statement):
    array = np.arange(36.0).reshape(6, 6)
    x = ms.Tensor(array) * 1
    exec(statement.format(""), {"x": x, "assign": ops.assign})
    exec(statement.format("copy"), {"x": array, "assign": np.copyto, "copy": np.copy})
    np.testing.assert_array_equal(x.asnumpy(), array)


def test_a_write_goes_back_through_a_tensor_index():
    t = counting(2, 2)
    row = t[ms.Tensor(1)]
    row[0] = 9
    t[[0, 1]][0] = 8
    assert t.tolist() == [[8, 8], [9, 3]]


def test_overloads_differ_between_eager_mode_and_a_graph():
    def f(x):
        return x.max(1), x.transpose(0, 1), x.min(axis=1)

    (values, indices), swapped, least = f(counting(2, 3))
    assert (values.tolist(), indices.tolist(), least.tolist()) == ([2, 5], [2, 2], [0, 3])
    assert swapped.shape == (3, 2)
    values, same, _ = ms.jit(f)(counting(2, 3))
    assert (values.tolist(), same.shape) == ([2, 5], (2, 3))


@pytest.mark.parametrize("wrap", [lambda f: f, ms.jit])
def test_a_scalar_tensor_is_weak_in_products_and_quotients(wrap):
    f = wrap(lambda x, s: (x * s, s / x, ops.mul(s, x), x + s, x.sum() * s))
    arguments = ms.Tensor([1.0], ms.float16), ms.Tensor(2.0)
    assert [y.dtype for y in f(*arguments)] == [ms.float16] * 3 + [ms.float32] * 2
    ms.set_context(compat="msir")
    assert [y.dtype for y in f(*arguments)] == [ms.float32] * 5


@pytest.mark.parametrize("wrap", [lambda f: f, ms.jit])
def test_membership_looks_at_every_element(wrap):
    assert wrap(lambda t: (5 in t, 6 in t, None in t))(counting(2, 3)) == (True, False, False)


def test_augmented_assignment_is_in_place_only_in_a_graph():
    def f(x):
        y = x * 1
        alias, view, row = y, y.reshape(2), x[:]
        y += 1
        row += 5
        x *= 2
        return alias, view

    x = counting(2)
    assert [t.tolist() for t in (*f(x), x)] == [[0, 1], [0, 1], [0, 1]]
    assert [t.tolist() for t in (*ms.jit(f)(x), x)] == [[1, 2], [0, 1], [0, 2]]


def test_an_exported_model_has_no_output_for_an_updated_input(tmp_path):
    onnx = pytest.importorskip("onnx")

    def f(x):
        x += 1
        return x * 2

    ms.export(f, counting(2), file_name=tmp_path / "f", file_format="ONNX")
    assert len(onnx.load(tmp_path / "f.onnx").graph.output) == 1


def test_a_graph_swaps_elements():
    @ms.jit
    def swap(t):
        t[0], t[1] = t[1], t[0]
        return t

    assert swap(counting(3)).tolist() == [1, 0, 2]


def test_a_graph_writes_through_a_view_that_it_is_given():
    @ms.jit
    def fill(row, other):
        row[1:][0] = other[0] + 10

    t = counting(2, 2)
    fill(t[0], t[1])
    assert t.tolist() == [[0, 12], [2, 3]]
    for other in t[:, 1], ms.from_numpy(t.asnumpy()[0]):
        with pytest.raises(TypeError, match="shares memory"):
            fill(t[0], other)


def test_a_graph_follows_a_captured_view():
    t = counting(2, 2)
    row = t[1]
    total = ms.jit(lambda: row.sum())
    for value in range(4):
        t[1, 0] = value
        assert total().item() == value + 3
    assert len(total.explain().splitlines()) == 2


def test_a_view_from_an_earlier_iteration_is_never_stale():
    @ms.jit
    def f(t, n):
        previous = t[0] * 1
        for i in range(n):
            t[0] = t[0] + previous
            t[1] = previous
            previous = t[i]
        return t

    with pytest.raises(TypeError, match="through a view"):
        f(counting(2, 2), ms.mutable(2))


def test_compiled_code_sees_numpys_writes(backend):
    layer, x = nn.Dense(64, 64, has_bias=False), ops.ones((8, 64))
    memory = np.zeros(64, np.float32)
    offset = ms.Tensor.from_numpy(memory)
    f = ms.jit(lambda x: layer(x) + offset * 2)
    f(x)
    weights = layer.weight.asnumpy()
    for value in 1, 2, 3:
        weights[...], memory[...] = value, value
        assert (f(x).asnumpy() == 66 * value).all()
    weights[...] = 0
    del weights
    assert (f(x).asnumpy() == 6).all()
    assert storage_of(layer.weight).is_frozen


def test_an_update_reaches_numpy_but_set_data_does_not():
    p = ms.Parameter(counting(2))
    array, view = p.asnumpy(), p[1:]
    ms.jit(lambda: ops.assign_add(p, 1))()
    p.set_data(ops.zeros(2))
    assert (array.tolist(), view.tolist(), p.tolist()) == ([1, 2], [2], [0, 0])


def test_dlpack_shares_both_ways():
    array, t = np.zeros(2, np.float32), counting(2)
    imported, exported = ms.from_dlpack(array), np.from_dlpack(t)
    t[0] = 7
    assert exported.tolist() == [7, 1]
    # Before DLPack 1.0, NumPy imports every array as read-only, and such an array is copied.
    array[0] = 7
    assert imported.tolist() == [7 * np.from_dlpack(array).flags.writeable, 0]


def test_the_results_of_a_graph_are_independent(backend):
    @ms.jit
    def f(x):
        y = x + 1
        return y, y.reshape(1, 2), x.reshape(2), ms.Tensor([5.0, 6.0]), ops.ones(2)

    x = counting(2)
    for _ in range(2):
        for result, expected in zip(f(x), [[1, 2], [[1, 2]], [0, 1], [5, 6], [1, 1]]):
            assert result.tolist() == expected
            result.asnumpy()[...] = -1


def test_the_tape_keeps_the_values_that_it_saved():
    memory = np.array([2, 3], np.float32)
    scale = ms.Tensor.from_numpy(memory)

    def f(x):
        y = x * scale
        z = y * y
        memory[...] = 0
        y.asnumpy()[0] = 100
        return z.sum() + y.sum()

    assert ms.grad(f)(ops.ones(2)).tolist() == [2 * 4 + 2, 2 * 9 + 3]


@pytest.mark.parametrize("wrap", [lambda f: f, ms.jit])
def test_a_result_that_is_a_view_of_a_weight_has_a_gradient(wrap):
    w = ms.Parameter(counting(2, 2))
    assert wrap(ms.grad(lambda: w.T[1], None, w))().tolist() == [[0, 1], [0, 1]]


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("compat", ["mindspore", "msir"])
def test_a_write_of_one_row_allocates_no_whole_tensor(compat):
    ms.set_context(compat=compat)
    t, array = ops.zeros((2000, 500)), np.zeros((2000, 500), np.float32)

    def fill(t, index):
        for i in range(1, 4):
            t[i] = t[i - 1] + 1
            t[i][3] = t[i].sum()
            t[index(i), 1] += t[index(i)][0]

    fill(t, ms.Tensor)
    assert peak_bytes(lambda: fill(t, ms.Tensor)) < t.nbytes / 10
    with_tape = ms.grad(lambda x: (fill(t, ms.Tensor), x)[1])
    with_tape(ops.ones(1))
    assert peak_bytes(lambda: with_tape(ops.ones(1))) < t.nbytes / 10
    for _ in range(4):
        fill(array, int)
    np.testing.assert_allclose(t.asnumpy(), array, rtol=1e-5)


def test_asnumpy_of_a_fresh_result_does_not_copy():
    x = ops.ones((1000, 500)) + 1
    for y in x * 2, ops.tanh(x), ops.cat([x, x]), ms.jit(lambda x: x + 1)(x):
        assert peak_bytes(y.asnumpy) < y.nbytes / 10


def test_the_library_computes_the_same_under_both_settings():
    def trained(compat):
        ms.set_context(compat=compat)
        ms.set_seed(1)
        net = nn.SequentialCell(nn.TransformerEncoderLayer(4, 2, 8), nn.BatchNorm1d(4))
        step = nn.TrainOneStepCell(
            nn.WithLossCell(net, nn.MSELoss()), nn.Adam(net.trainable_params())
        )
        x = ops.randn(4, 4)
        return [step.set_train()(x, x * 2).item() for _ in range(2)], x.tolist()

    assert trained("mindspore") == trained("msir")


def test_a_lost_write_to_a_copy_warns_once():
    ms.set_context(compat="msir")
    t = counting(2, 3)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            t.view(-1)[0] = 9
            t[0][1] = 9
            row = t[1]
            row[0] = 9
            assert row.tolist() == [9, 4, 5]
    assert [(warning.filename, "never read" in str(warning.message)) for warning in caught] == [
        (__file__, True)
    ]


def test_importing_mindspore_selects_its_meaning(tmp_path):
    (tmp_path / "script.py").write_text(
        "import msir\nprint(msir.get_context('compat'))\n"
        "import mindspore.nn\nprint(msir.get_context('compat'))\n"
    )
    assert shell("ms-run script.py", tmp_path).stdout.split() == ["msir", "mindspore"]
    with pytest.raises(ValueError, match="compat must be"):
        ms.set_context(compat="torch")


def test_a_layer_made_in_a_graph_draws_its_weights_once():
    @ms.jit
    def weights():
        return nn.Dense(100, 50, has_bias=False)(ops.eye(100))

    first = weights().asnumpy()
    assert np.array_equal(weights().asnumpy(), first)
    # The default is uniform between -0.1 and 0.1, for 100 inputs.
    assert first.std() == pytest.approx(0.1 / 3**0.5, rel=0.05)
    ms.set_context(compat="msir")
    with pytest.raises(TypeError, match="random initialiser would run once"):
        weights()

"""The cache of eager dispatch, and the move of a call from NumPy to a native kernel."""

import gc
import traceback
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import msir as ms
from msir import Tensor, nn, ops
from msir.dialects import ge
from msir.lowering.driver import eager as compiler
from msir.runtime.execution.memory import Heap, Layout
from msir.runtime.tensor import routines, rules
from msir.runtime.tensor.dispatch import apply


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def softmax(x):
    weights = np.exp(x.astype(np.float64))
    return weights / weights.sum(-1, keepdims=True)


def forget():
    for cache in rules.derived:
        cache.clear()


@pytest.fixture
def compiled(monkeypatch):
    """The modules that eager mode compiles, starting from an empty cache."""
    modules, load = [], compiler._load
    monkeypatch.setattr(compiler, "_load", lambda module: modules.append(module) or load(module))
    forget()
    yield modules
    forget()


@pytest.fixture
def always_native(monkeypatch, compiled):
    monkeypatch.setattr(routines, "LEAST_WORK", 1)
    monkeypatch.setattr(routines, "HEAVY_WORK", 1)
    return compiled


def test_arguments_that_compare_equal_have_their_own_signatures():
    x = Tensor(normal(2, 3))
    apply(ge.ReduceSum, x, (0,), keep_dims=True)
    with pytest.raises(TypeError, match="keep_dims"):
        apply(ge.ReduceSum, x, (0,), keep_dims=1)
    one = Tensor([1.0])
    for _ in range(2):
        assert [np.signbit((one * zero).item()) for zero in (0.0, -0.0)] == [False, True]
        assert (Tensor([3]) * 2).dtype is ms.int64
        assert (Tensor([3]) * 2.0).dtype is ms.float32
        assert (Tensor([3]) / Tensor([2])).item() == 1.5
        apply(ge.RealDiv, Tensor([3]), Tensor([2]))


def test_a_write_to_a_result_reaches_no_cached_constant_and_no_operand():
    x = Tensor([1.0, 2.0])
    for _ in range(2):
        made = [Tensor(5.0, ms.float32), ops.ones_like(x), ops.Identity()(x), ops.squeeze(x)]
        assert [y.tolist() for y in made] == [5, [1, 1], [1, 2], [1, 2]]
        for y in made:
            y[...] = 9
            assert y.min().item() == 9
    assert (x * 5.0).tolist() == [5, 10]


def test_a_result_keeps_its_value_when_its_operand_is_written(always_native):
    x = Tensor(np.zeros((4, 4), np.float32))
    x[0] = 1
    results = x.T, x.reshape(16), x + 0, x[:3]
    x[0] = 2
    assert [y.sum().item() for y in results] == [4] * 4


def test_a_call_moves_to_native_code_at_the_same_point_after_each_set_seed(compiled):
    x, runs = Tensor(normal(512, 512)), []
    for _ in range(2):
        ms.set_seed(0)
        runs.append([(ops.softmax(x).asnumpy(), len(compiled)) for _ in range(24)])
    counts = [count for _, count in runs[0]]
    assert (counts[:4], counts[-1], len(compiled)) == ([0] * 4, 1, 1)
    for (first, _), (second, _) in zip(*runs):
        assert_array_equal(first, second)
    for y, _ in runs[0][0], runs[0][-1]:
        assert_allclose(y, softmax(x.asnumpy()), rtol=2e-6)


@pytest.mark.parametrize("context", [{"deterministic": "ON"}, {"backend": "numpy"}])
def test_a_setting_keeps_a_call_on_its_kernel(compiled, context):
    ms.set_context(**context)
    x = Tensor(normal(512, 512))
    for _ in range(24):
        ops.softmax(x)
    assert not compiled


def test_a_small_call_of_few_kernels_never_moves(compiled, monkeypatch):
    monkeypatch.setattr(routines, "COMPILATION_WORK", 1)
    ops.sigmoid(Tensor(normal(32, 10)))
    assert not compiled
    ops.sigmoid(Tensor(normal(512, 100)))
    assert len(compiled) == 1


def test_many_shapes_share_a_symbolic_kernel_and_its_gradient(always_native, monkeypatch):
    monkeypatch.setattr(routines, "MANY_SHAPES", 1)
    monkeypatch.setattr(routines, "COMPILATION_WORK", 1 << 60)
    matrix = normal(5, 7, seed=1)
    for rows in range(8, 20):
        x, dy = normal(rows, 7), normal(rows, 5, seed=2)
        y, pull = ms.vjp(ops.dense, Tensor(x), Tensor(matrix))
        dx, dmatrix = pull(Tensor(dy))
        for found, expected in (y, x @ matrix.T), (dx, dy @ matrix), (dmatrix, dy.T @ x):
            assert_allclose(found.asnumpy(), expected, atol=1e-5)
    assert len(always_native) == 4


@pytest.mark.parametrize("compat", ["msir", "mindspore"])
def test_native_code_reads_operands_in_any_order(always_native, compat):
    ms.set_context(compat=compat)
    array = normal(6, 6, 6)
    x = Tensor(array)
    for arrange in (
        lambda x: x.transpose(2, 0, 1),
        lambda x: x[:, ::-1].transpose(2, 1, 0),
        lambda x: (np if x is array else ops).broadcast_to(x[0].T[:, None], (6, 6, 6)),
    ):
        assert_array_equal((arrange(x) + x).asnumpy(), arrange(array) + array)
    assert always_native


def test_native_code_sees_a_write_through_numpy(always_native):
    ms.set_context(compat="mindspore")
    array = np.zeros(8, np.float32)
    x = Tensor.from_numpy(array)
    for value in (1, 2):
        array[:] = value
        assert (x + x).tolist() == [2 * value] * 8


@pytest.mark.parametrize("is_native", [False, True])
def test_a_failed_check_is_raised_at_the_line_of_the_call(request, is_native):
    if is_native:
        request.getfixturevalue("always_native")
    logits = Tensor(np.zeros((2, 4), np.float32))
    with pytest.raises(IndexError, match="a target is out of range for 4 classes") as raised:
        ops.cross_entropy(logits, Tensor([0, 4]))
    assert "Tensor([0, 4])" in traceback.extract_tb(raised.tb)[0].line
    assert ops.cross_entropy(logits, Tensor([0, 3])).item() == pytest.approx(np.log(4))


def test_a_fused_function_has_a_second_derivative():
    target = Tensor([1.0, 2.0, 4.0])
    slope = ms.grad(lambda x: ops.mse_loss(x * x, target, reduction="sum"))
    x = np.array([1.0, -2.0, 3.0], np.float32)
    curvature = ms.grad(lambda x: slope(x).sum())(Tensor(x))
    assert_allclose(curvature.asnumpy(), 12 * x * x - 4 * target.asnumpy())


def test_dropout_passes_the_gradient_through_the_elements_that_it_kept(always_native):
    y, pull = ms.vjp(lambda x: ops.dropout(x, 0.5), ops.ones((8, 8)))
    assert set(y.asnumpy().flat) == {0, 2}
    assert_array_equal(pull(ops.ones((8, 8)))[0].asnumpy(), y.asnumpy())


def test_an_update_whose_gradient_is_its_own_state_sees_each_write():
    weight = ms.Parameter(Tensor([1.0]))
    optimizer = nn.Momentum([weight], 1.0, 0.5, use_nesterov=True)
    optimizer.moments[0].set_data(2.0)
    optimizer((optimizer.moments[0],))
    # The moment becomes 2 * 0.5 + 2, and is then both terms of the step.
    assert weight.item() == 1 - (3 + 3 * 0.5)


LAYERS = {
    "conv2d": (lambda: nn.Conv2d(16, 16, 5), (4, 16, 96, 96)),
    "max_pool": (lambda: nn.MaxPool2d(5, 1, "same"), (4, 16, 96, 96)),
    "average_pool": (lambda: nn.AvgPool2d(5, 1, "same"), (4, 16, 96, 96)),
    "conv3d": (lambda: nn.Conv3d(8, 8, 3), (2, 8, 32, 32, 32)),
}


@pytest.mark.parametrize(
    "name",
    [name if name == "conv2d" else pytest.param(name, marks=pytest.mark.slow) for name in LAYERS],
)
def test_a_first_call_over_windows_takes_a_few_times_the_memory_of_its_input(compiled, name):
    make, shape = LAYERS[name]
    layer, x = make(), Tensor(normal(*shape))
    gradients = ms.grad(layer, 0, layer.trainable_params() or None)
    gradients(x)
    # Compiling is slow under tracemalloc, so the second first call has the code cache.
    forget()
    gc.collect()
    tracemalloc.start()
    gradients(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert x.nbytes < peak < 10 * x.nbytes


def test_the_heap_reuses_a_block_once_no_view_of_it_is_left_and_keeps_no_more_than_its_limit():
    heap, layout = Heap(most_kept=1 << 18), Layout((1 << 17,), np.dtype(np.uint8))
    first = heap.take(layout)
    address, view = first.address, first.array[3:][::2]
    del first
    held = [heap.take(layout) for _ in range(4)]
    assert address not in [buffer.address for buffer in held]
    del view
    assert heap.take(layout._replace(shape=((1 << 17) - 100,))).address == address
    held.clear()
    assert sum(map(len, heap._free.values())) == 2


def test_a_large_copy_holds_every_byte_and_is_independent(always_native):
    # A threaded kernel starts the pool, which then shares the copies.
    ops.exp(Tensor(normal(512, 512)))
    array = np.random.default_rng(0).integers(0, 256, (1 << 20) + 37, np.uint8)
    x = Tensor(array)
    x.asnumpy()[:] = 0
    assert_array_equal(x.asnumpy(), array)


def test_a_compiled_call_reads_shared_memory_as_it_is_now(backend):
    ms.set_context(compat="mindspore")
    array = np.zeros(4, np.float32)
    x, double = Tensor.from_numpy(array), ms.jit(lambda x: x * 2)
    results = []
    for value in (1, 2):
        array[:] = value
        results.append(double(x))
    assert [y.tolist() for y in results] == [[2] * 4, [4] * 4]

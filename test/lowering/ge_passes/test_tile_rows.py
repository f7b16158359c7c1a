"""Attention in blocks of rows: its values against NumPy, and its planned memory."""

import numpy as np
import pytest
from harness import assert_close, normal, tensors
from xdsl.dialects import scf

import msir as ms
from msir import nn, ops
from msir.dialects import loop
from msir.dialects.symbolic import evaluate
from msir.dialects.symbols import symbols_of
from msir.dialects.verifier import verify
from msir.lowering.driver import backends, passes
from msir.lowering.driver.variants import with_hints
from msir.lowering.ge_passes.tile_rows import TileRows
from msir.lowering.targets.llvm.unit import Unit
from msir.lowering.targets.target import host_target
from msir.lowering.to_loop.conversion import ConvertGeToLoop

slow = pytest.mark.slow
SMALL = TileRows(least_side=8, rows=6)


def plain(q, k, v):
    return ops.softmax(q @ k.swapaxes(2, 3)) @ v


def causal(q, k, v):
    is_seen = ops.tril(ops.ones((q.shape[2], k.shape[2]), ms.bool_))
    return ops.softmax(ops.where(is_seen, q @ k.swapaxes(2, 3), -np.inf)) @ v


def grouped(q, k, v):
    mask = ops.ones((1, 1), ms.bool_)
    return ops.flash_attention_score(
        q, k[:, :1], v[:, :1], q.shape[1], attn_mask=mask, input_layout="BNSD", sparse_mode=2
    )


def transposed(q, k, v):
    return ops.softmax(k @ q.swapaxes(2, 3), 2).swapaxes(2, 3) @ v


def padded(q, k, v):
    places = ops.arange(k.shape[2])
    bias = ops.where(k[:, :1, None, :, 0] > 1, -1e9, 0.0) - abs(places[:, None] - places) * 0.25
    return ops.softmax(q @ k.swapaxes(2, 3) + bias) @ v


def with_sink(q, k, v):
    """A hidden first column, so that the result is that of plain attention."""
    sink = ops.full((*q.shape[:3], 1), -np.inf, dtype=q.dtype)
    return ops.softmax(ops.cat([sink, q @ k.swapaxes(2, 3)], -1))[..., 1:] @ v


def with_dropout(q, k, v):
    return ops.dropout(ops.softmax(q @ k.swapaxes(2, 3)), 0.25) @ v


def twice(q, k, v):
    y = causal(q, k, v)
    return causal(y + q, y, v)


def in_halves(q, k, v):
    return causal(*(x.astype(ms.float16) for x in (q, k, v)))


def bias_of(form, k):
    places = np.arange(k.shape[2])
    if form is padded:
        return np.where(k[:, :1, None, :, 0] > 1, -1e9, 0) - abs(places[:, None] - places) / 4
    return np.where(places[:, None] < places, -np.inf, 0) if form in (causal, grouped) else 0


def with_gradients(form):
    def loss(q, k, v):
        y = form(q, k, v)
        # The mean makes each row's gradient wait for all rows, as a later layer does.
        return ((y - y.mean(2, keep_dims=True)) ** 2).sum() / 2, y

    def both(*qkv):
        (_, y), slopes = ms.value_and_grad(loss, (0, 1, 2), has_aux=True)(*qkv)
        return y, *slopes

    return both


def reference(form, *arrays):
    q, k, v = (x.astype(np.float64) for x in arrays)
    if form is grouped:
        k, v = k[:, :1], v[:, :1]
    weights = np.exp(q @ k.swapaxes(2, 3) + bias_of(form, k))
    weights /= weights.sum(-1, keepdims=True)
    y = weights @ v
    dy = y - y.mean(2, keepdims=True)
    scores = weights * (dy @ v.swapaxes(2, 3) - (dy * y).sum(-1, keepdims=True))
    shared = [scores.swapaxes(2, 3) @ q, weights.swapaxes(2, 3) @ dy]
    if form is grouped:
        shared = [np.concatenate([x.sum(1, keepdims=True), 0 * x[:, 1:]], 1) for x in shared]
    return [x.astype(np.float32) for x in (y, scores @ k, *shared)]


def in_small_blocks(function, arguments, backend):
    module = ms.jit(function).lower(*arguments).ge
    passes.run([*passes.parse_passes("ge-decompose,ge-simplify,ge-cse,ge-dce"), SMALL], module)
    verify(module)
    loops = sum(isinstance(op, scf.WhileOp) for op in module.walk())
    passes.run([ConvertGeToLoop(), passes.for_backend(backend)], module)
    return backends.load(module, backend), loops


def declared(heads, depth):
    length = ms.Symbol(unique=True)
    return [ms.Tensor(shape=[2, heads, length, depth], dtype=ms.float32) for _ in "qkv"]


@pytest.mark.parametrize(
    ("form", "length", "backend"),
    [
        (causal, 35, "numpy"),
        *(
            pytest.param(f, 37, "numpy", marks=slow)
            for f in (with_sink, grouped, transposed, padded)
        ),
        *(pytest.param(f, n, "native", marks=slow) for f, n in [(grouped, 36), (causal, 37)]),
    ],
)
def test_attention_and_its_gradients(form, length, backend):
    arrays = [normal(2, 2, length, 2, seed=seed) for seed in range(3)]
    run, loops = in_small_blocks(with_gradients(form), tensors(*arrays), backend)
    assert loops == 2
    assert_close(run(arrays), reference(form, *arrays), scale=1)


@slow
@pytest.mark.parametrize("backend", ["native", "numpy"])
def test_one_compilation_serves_lengths_around_a_block(backend):
    run, loops = in_small_blocks(with_gradients(causal), declared(2, 2), backend)
    assert loops == 2
    for length in (1, 5, 6, 7, 18, 40):
        arrays = [normal(2, 2, length, 2, seed=seed) for seed in range(3)]
        assert_close(run(arrays), reference(causal, *arrays), scale=1)


def test_reductions_over_both_axes():
    def extremes(a, b):
        distances = (a * a).sum(1)[:, None] - 2 * a @ b.T
        return distances.amin(0), distances.argmin(1), distances.amax()

    points = [ms.Tensor(shape=[None, 2], dtype=ms.float32) for _ in "ab"]
    run, loops = in_small_blocks(extremes, points, "numpy")
    assert loops == 1
    for count in (3, 36, 37):
        a, b = normal(count, 2), normal(42, 2, seed=1)
        distances = (a * a).sum(1)[:, None] - 2 * a @ b.T
        lowest, nearest, highest = run([a, b])
        assert_close([lowest, highest], [distances.min(0), distances.max()], scale=1)
        np.testing.assert_array_equal(nearest, distances.argmin(1))


@pytest.mark.parametrize(
    "use",
    [
        pytest.param(lambda s: (s, s.sum(1)), id="returned"),
        pytest.param(lambda s: (s * s.T).sum(1), id="beside its transpose"),
        pytest.param(lambda s: s.cumsum(0).sum(1), id="scanned"),
    ],
)
def test_a_product_that_is_needed_whole_stays(use):
    assert in_small_blocks(lambda a: use(a @ a.T), tensors(normal(32, 2)), "numpy")[1] == 0


def planned_bytes(function, arguments):
    """The arena, and the scratch memory of one thread."""
    module = passes.run([passes.ToNative()], ms.jit(function).lower(*arguments).loop)
    unit = Unit(module, host_target())
    return sum(arena.nbytes for arena in unit.arenas.values()) + unit.scratch_bytes


FORMS = [with_sink, grouped, transposed, padded, with_dropout, twice, in_halves]


@pytest.mark.parametrize("form", [plain, *(pytest.param(f, marks=slow) for f in FORMS)])
def test_the_memory_of_training_is_linear_in_the_length(form):
    def needed(length):
        q = ops.zeros((1, 2, length, 32))
        return planned_bytes(
            ms.grad(lambda *qkv: form(*qkv).var(), (0, 1, 2)), [q + 0 for _ in "qkv"]
        )

    short, long = needed(8192), needed(4 * 8192)
    assert long < 4.4 * short
    assert long < (4 * 8192) ** 2, "a byte for each score of one head"


@slow
def test_a_long_call_is_not_served_by_the_code_of_a_short_one():
    """The two lengths are too near for another schedule, so a guard must tell them apart."""
    compiled = ms.jit(causal, input_signature=declared(1, 2))
    for length in (600, 2100):
        arrays = [normal(2, 1, length, 2, seed=seed) for seed in range(3)]
        assert_close(compiled(*tensors(*arrays)), reference(causal, *arrays)[0], scale=1)
    assert "break a guard" in compiled.explain()


@slow
def test_the_memory_of_a_symbolic_layer_is_linear():
    layer = nn.TransformerEncoderLayer(32, 2, 64, batch_first=True).set_train()
    x = ms.Tensor(shape=[1, None, 32], dtype=ms.float32)
    step = ms.grad(lambda x: layer(x).var(), None, layer.trainable_params())
    module = ms.jit(step).lower(x).ge
    (length,) = symbols_of(module).facts.symbols
    module = passes.run([passes.ToNative()], with_hints(module, {length: 3000}))
    # Both lengths leave the same remainder after their blocks.
    sizes = [op.planned_bytes for op in module.walk() if isinstance(op, loop.Alloc)]
    short, long = (sum(evaluate(size, {length: n}) for size in sizes) for n in (10_300, 102_460))
    assert long < 10 * short


@slow
def test_dropout_draws_the_same_mask_in_blocks():
    qkv = tensors(*(normal(1, 1, 2100, 2, seed=seed) for seed in range(3)))
    results = []
    for function in (with_gradients(with_dropout), ms.jit(with_gradients(with_dropout))):
        ms.set_seed(0)
        results.append([y.asnumpy() for y in function(*qkv)])
    assert_close(results[1], results[0], 1e-4, scale=1)

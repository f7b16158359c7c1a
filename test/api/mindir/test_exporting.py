"""Exporting to MindIR. The reader, which MindSpore's own files test, runs what is written."""

from pathlib import Path

import numpy as np
import pytest
from harness import assert_close, normal

import msir as ms
from msir import nn, ops
from msir._mindir import writing
from msir.lowering.importers.mindir.schema import MESSAGES
from msir.runtime.functions import random
from msir.tools import ms_opt

SAMPLES = Path(__file__).with_name("samples")


@pytest.fixture(autouse=True)
def in_a_folder_on_numpy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = ms.get_context("backend")
    ms.set_context(backend="numpy")
    yield
    ms.set_context(backend=before)


def exported(net, *inputs):
    examples = [x if isinstance(x, ms.Tensor) else ms.Tensor(x) for x in inputs]
    ms.export(net, *examples, file_name="net", file_format="MINDIR")
    return nn.GraphCell(ms.load("net.mindir"))


def free(*shape):
    return ms.Tensor(shape=[None, *shape], dtype=ms.float32)


def spellings(path):
    """For each primitive, its form, its count of inputs, and the names of its attributes."""
    model = MESSAGES.Model.FromString(Path(path).read_bytes())
    primitives = {f"REF::{each.name}": each for each in model.primitives}
    used = [(primitives[n.op_type], n) for n in model.graph.node if n.op_type in primitives]
    return {p.op_type: (p.prim_type, len(n.input), {a.name for a in p.attribute}) for p, n in used}


def test_primitives_are_spelt_as_mindspore_spells_them():
    sample, x = SAMPLES / "SmallCnn.mindir", normal(3, 4, 6, 6)
    original = nn.GraphCell(ms.load(sample))
    assert_close(exported(original, x)(x), original(x).asnumpy())
    ours, theirs = spellings("net.mindir"), spellings(sample)
    shared = ours.keys() & theirs.keys()
    assert shared >= {"Load", "Conv2D", "ReLU", "MaxPool", "Reshape", "MatMul", "Softmax"}
    for name in shared:
        assert ours[name][:2] == theirs[name][:2]
        assert ours[name][2] <= theirs[name][2]


@pytest.mark.parametrize(
    ("function", "formula"),
    [
        (lambda x: x[::-1, 1::2] // 0.5, lambda x: x[::-1, 1::2] // 0.5),
        (lambda x: ops.einsum("ij,ik->kj", x, x * 2), lambda x: 2 * x.T @ x),
        (
            lambda x: ops.pad(x, (1, 2), value=3),
            lambda x: np.pad(x, [(0, 0), (1, 2)], constant_values=3),
        ),
        (lambda x: ops.sort(x, 1, True)[0].cumsum(0), lambda x: -np.sort(-x).cumsum(0)),
        (lambda x: x[x > 0] * x.shape[0], lambda x: x[x > 0] * len(x)),
        (
            lambda x: ops.where((x > 0).any(0), x, x.max()),
            lambda x: np.where((x > 0).any(0), x, x.max()),
        ),
    ],
)
def test_operators_with_a_free_axis(function, formula):
    net = exported(function, free(4))
    for x in (normal(2, 4), normal(5, 4)):
        assert_close(net(x), formula(x))


def test_a_loop_with_a_branch():
    def collatz(n):
        steps = n * 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps = steps + 1
        return steps

    net = exported(collatz, np.int32(6))
    assert [int(net(ms.Tensor(np.int32(n)))) for n in (1, 6, 7)] == [0, 8, 16]


def test_results_keep_their_nesting():
    x = normal(3)
    (a,), [b, count] = result = exported(lambda x: ((x + 1,), [x, 3]), x)(x)
    assert (type(result[1]), count) == (list, 3)
    assert_close(a, x + 1)
    assert_close(b, x)


def test_updates_of_parameters_last():
    class Total(nn.Cell):
        def __init__(self):
            super().__init__()
            self.total = ms.Parameter(ops.zeros((3,)), "total")

        def construct(self, x):
            before = self.total * 1
            ops.assign_add(self.total, x)
            return before

    net = exported(Total(), x := normal(3))
    for call in range(3):
        assert_close(net(x), x * call)


def test_a_guard_is_checked():
    net = exported(lambda x: x * 2 if x.shape[0] > 4 else x, free())
    assert_close(net(x := normal(5)), x * 2)
    with pytest.raises(ValueError, match="this model needs"):
        net(normal(3))


@pytest.mark.parametrize("names_the_size", [False, True])
def test_a_network_that_raises_for_large_sizes_is_exported_for_small_ones(names_the_size):
    def limited(x):
        if x.shape[0] > 4:
            raise ValueError(f"{x.shape[0]} is too long" if names_the_size else "too long")
        return x + 1

    net = exported(limited, free())
    assert_close(net(x := normal(3)), x + 1)
    with pytest.raises(ValueError, match="this model needs"):
        net(normal(5))


@pytest.mark.parametrize(
    ("dtype", "function", "formula"),
    [
        (np.int64, lambda a, b: a // b, np.floor_divide),
        (np.int64, lambda a, b: a % b, np.mod),
        (np.int64, ops.fmod, np.fmod),
        (np.int32, lambda a, b: a // b, np.floor_divide),
        (np.uint8, lambda a, b: a % b, np.mod),
        (np.uint64, lambda a, b: a // b, np.floor_divide),
        (np.uint64, lambda a, b: a % b, np.mod),
    ],
)
def test_integers_are_divided_exactly(dtype, function, formula):
    generator = np.random.default_rng(0)
    drawn = generator.integers(2**64, size=64, dtype=np.uint64) >> np.arange(64, dtype=np.uint64)
    edges = np.array([0, 1, 3, 2**53 - 1, 2**53 + 1, 2**63 - 1, 2**63], np.uint64)
    values = np.concatenate([drawn, -drawn, edges, -edges]).astype(dtype)
    a, b = values[:, None], values[None]
    with np.errstate(all="ignore"):
        expected = formula(a, b)
    np.testing.assert_array_equal(exported(function, a, b)(a, b).asnumpy(), expected, strict=True)
    # MindSpore's kernels for these round, unlike the reader's.
    assert not spellings("net.mindir").keys() & {"FloorDiv", "FloorMod", "Mod", "TruncateDiv"}


def noise(x):
    return x + ops.rand(8), ops.randint(0, 1000, (8,)), ops.randperm(8)


@pytest.mark.parametrize("seed", [ms.set_seed, ms.manual_seed])
def test_a_seeded_file_draws_what_the_network_would(seed):
    seed(3)
    net = exported(noise, x := ms.Tensor(normal(8)))
    for _ in range(2):
        for actual, expected in zip(net(x), noise(x), strict=True):
            assert_close(actual, expected.asnumpy())


def test_an_unseeded_file_draws_anew_after_each_load(monkeypatch):
    monkeypatch.setattr(random.default_generator, "_is_seeded", False)
    first = exported(noise, x := ms.Tensor(normal(8)))
    second = nn.GraphCell(ms.load("net.mindir"))
    assert first(x)[1].tolist() != second(x)[1].tolist()


def test_large_weights_get_a_file_of_their_own(monkeypatch):
    monkeypatch.setattr(writing, "LARGEST_EMBEDDED", 0)
    dense, x = nn.Dense(3, 2), normal(1, 3)
    ms.export(dense, ms.Tensor(x), file_name="out/net.mindir", file_format="MINDIR")
    assert Path("out/net_variables/data_0").stat().st_size == 3 * 64
    expected = x @ dense.weight.asnumpy().T + dense.bias.asnumpy()
    assert_close(nn.GraphCell(ms.load("out/net_graph.mindir"))(x), expected)


def test_ms_opt_writes_and_runs_a_model():
    assert (
        ms_opt.main([str(SAMPLES / "CountedByPython.mindir"), "-t", "mindir", "-o", "m.mindir"])
        == 0
    )
    np.save("x.npy", np.ones((4, 5), np.float32))
    run = ["m.mindir", "--run", "--backend", "numpy", "--input", "x.npy", "--output", "y.npz"]
    assert ms_opt.main(run) == 0
    (y,) = np.load("y.npz").values()
    assert_close(y, np.full((4, 5), 2**4 + 4, np.float32))


def test_what_mindir_cannot_hold_is_refused(tmp_path):
    def noisy(x):
        print(x)
        return x

    with pytest.raises(NotImplementedError, match=r"exporting ge\.Print to MindIR"):
        exported(noisy, normal(2))
    assert not list(tmp_path.iterdir())


def test_a_request_to_exit_saves_the_network(tmp_path):
    dense, x = nn.Dense(3, 1), normal(2, 3)
    data = ms.dataset.NumpySlicesDataset((x, normal(2, 1)), shuffle=False).batch(2)
    (request := tmp_path / "exit.json").write_text('{"GracefulExit": 1}')
    model = ms.Model(dense, nn.MSELoss(), nn.SGD(dense.trainable_params()))
    model.train(2, data, ms.train.OnRequestExit(False, True, "net", tmp_path, request))
    net = nn.GraphCell(ms.load("rank_0/net_train.mindir"))
    assert_close(net(x), x @ dense.weight.asnumpy().T + dense.bias.asnumpy())

import tracemalloc

import numpy as np
import pytest

import msir as ms
from msir import nn, ops
from msir.dialects import loop
from msir.dialects.dtypes import spec_of
from msir.lowering.driver import passes


def step_of(make_block, count, recomputed):
    ms.set_seed(0)
    blocks = nn.CellList([make_block() for _ in range(count)])
    blocks.recompute(recomputed)
    net = nn.SequentialCell(list(blocks)).set_train()
    return net, ms.grad(lambda x: ops.sin(net(x)).sum(), 0, net.trainable_params())


def stateful():
    return nn.SequentialCell(nn.Dense(4, 4), nn.BatchNorm1d(4), nn.Dropout(p=0.5), nn.Tanh())


def deep():
    return nn.SequentialCell([layer for _ in range(4) for layer in (nn.Dense(32, 32), nn.Tanh())])


@pytest.mark.parametrize("run", [lambda f: f, ms.jit(backend="numpy")], ids=["eager", "compiled"])
def test_gradients_random_numbers_and_statistics_are_unchanged(run):
    x, found = ms.Tensor(np.sin(np.arange(32, dtype=np.float32)).reshape(8, 4)), []
    for recomputed in (False, True):
        net, step = step_of(stateful, 2, recomputed)
        dx, dws = run(step)(x)
        found.append([dx, *dws, *net.untrainable_params(), ops.rand(2)])
    for plain, recomputed in zip(*found):
        np.testing.assert_allclose(recomputed, plain, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("run", [lambda f: f, ms.jit(backend="numpy")], ids=["eager", "compiled"])
def test_effects_happen_once_through_branches_and_second_derivatives(run, capsys):
    def block(x, power):
        print("forward")
        y = x * x
        return ms.recompute(ops.mul, y, x) ** power if x > 0 else y

    second = ms.grad(ms.grad(lambda x: ms.recompute(block, x * 1, power=2)))
    assert run(second)(ms.Tensor(2.0)) == 30 * 2**4
    assert capsys.readouterr().out == "forward\n"


def test_the_planned_arena_shrinks():
    def arena(recomputed):
        _, step = step_of(deep, 4, recomputed)
        module = passes.run([passes.ToNative()], ms.jit(step).lower(ops.ones((4096, 32))).loop)
        return max(
            op.attributes["offset"].value.data + spec_of(op.result.type).nbytes
            for op in module.walk()
            if isinstance(op, loop.Alloc) and "offset" in op.attributes
        )

    assert arena(True) < 0.6 * arena(False)


@pytest.mark.slow
def test_the_tape_holds_less():
    def peak(recomputed):
        _, step = step_of(deep, 4, recomputed)
        x = ops.ones((4096, 32))
        tracemalloc.start()
        try:
            step(x)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(True) < 0.6 * peak(False)


def test_a_segment_within_a_variable_loop():
    def f(x):
        while x < 100:
            x = ms.recompute(lambda x: x * x, x)
        return x

    assert ms.jit(ms.grad(f), backend="numpy")(ms.Tensor(2.0)) == 8 * 2**7

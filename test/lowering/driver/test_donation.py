"""Compiled calls that write a Tensor in place, and all that must not notice."""

import random
import runpy
import signal
import threading

import numpy as np
import pytest
from harness import assert_close_in_norm, normal
from xdsl.dialects import scf

import msir as ms
from msir import nn, ops
from msir.dialects import loop
from msir.dialects.signature import aliases_of, entry_function
from msir.lowering.driver import passes
from msir.runtime.tensor import storage_of

SHAPE = (64, 128)


def address(tensor):
    """Where the elements are. Unlike a read, asking this leaves them writable."""
    return storage_of(tensor).peek().ctypes.data


class Cache(nn.Cell):
    def __init__(self):
        super().__init__()
        self.rows = ms.Parameter(ops.zeros(SHAPE), requires_grad=False)

    @ms.jit
    def construct(self, at, value, other=None):
        self.rows[at] = value
        return self.rows[at if other is None else other].sum()


def numbers(*values):
    return map(ms.Tensor, values)


def test_a_cache_is_written_in_place_unless_something_else_sees_it():
    cache, expected = Cache(), np.zeros(SHAPE, np.float32)

    def write(at):
        expected[at] = at
        assert cache(*numbers(at, float(at))) == at * SHAPE[1]

    write(1)
    place = address(cache.rows)
    write(2)
    assert address(cache.rows) == place
    view, twin, before = cache.rows[3], cache.rows.copy(), expected.copy()
    write(3)
    write(4)
    np.testing.assert_array_equal(twin.asnumpy(), before)
    np.testing.assert_array_equal(view.asnumpy(), before[3])
    np.testing.assert_array_equal(cache.rows.asnumpy(), expected)


def test_a_failed_call_writes_nothing():
    cache = Cache()
    cache(*numbers(1, 1.0, 1))
    place = address(cache.rows)
    with pytest.raises(IndexError, match="index 64"):
        cache(*numbers(2, 1.0, 64))
    assert cache(*numbers(3, 0.0, 2)) == 0 and address(cache.rows) == place


def test_a_check_that_needs_the_write_rules_donation_out():
    state = ms.Parameter(ops.zeros(SHAPE), requires_grad=False)

    @ms.jit
    def add(step):
        ops.assign_add(state, step)
        assert state.max() < 3

    add(ms.Tensor(1.0))
    add(ms.Tensor(1.0))
    with pytest.raises(AssertionError):
        add(ms.Tensor(1.0))
    assert (state.asnumpy() == 2).all()


def test_an_argument_that_is_written_and_returned_is_not_copied():
    @ms.jit
    def write(rows, at):
        rows[at] = 1
        return rows

    rows = ops.zeros(SHAPE)
    place = address(write(rows, ms.Tensor(0)))
    assert write(rows, ms.Tensor(5)) is rows and address(rows) == place
    assert rows.sum() == 2 * SHAPE[1]


def test_another_graph_sees_the_new_weight_and_not_its_old_pack():
    weight, x = ms.Parameter(normal(*SHAPE)), normal(64, SHAPE[1])
    product = ms.jit(lambda x: x @ weight.T)
    double = ms.jit(lambda: ops.assign_add(weight, weight).sum())
    for factor in (4, 16):
        double(), double()
        assert_close_in_norm(product(ms.Tensor(x)).asnumpy(), factor * x @ normal(*SHAPE).T)


@pytest.mark.slow
def test_memory_that_numpy_shares_and_views_follow_the_writes():
    ms.set_context(compat="mindspore")
    cache = Cache()
    cache(*numbers(0, 1.0))
    row = cache.rows[1]
    cache(*numbers(1, 2.0))
    assert row.sum() == 2 * SHAPE[1]
    array = cache.rows.asnumpy()
    cache(*numbers(2, 3.0))
    assert array[:4, 0].tolist() == [1, 2, 3, 0]


@pytest.mark.slow
def test_an_optimizer_updates_weights_and_state_in_place():
    net, x = nn.Dense(100, 70, has_bias=False), normal(8, 100)
    optimizer = nn.Momentum(net.trainable_params(), 0.01, 0.5)
    gradient = ms.grad(lambda x: (net(x) ** 2).sum(), None, optimizer.parameters)
    step = ms.jit(lambda x: optimizer(gradient(x)))
    weight, velocity, places = net.weight.asnumpy().astype(np.float64), 0, set()
    for _ in range(4):
        step(ms.Tensor(x))
        places.add((address(net.weight), address(optimizer.moments[0])))
        velocity = 0.5 * velocity + 2 * (weight @ x.T) @ x
        weight -= 0.01 * velocity
    assert len(places) == 1
    assert_close_in_norm(net.weight.asnumpy(), weight.astype(np.float32))


def test_sgd_without_momentum_leaves_its_state_alone_until_it_gets_one():
    weight, gradient = ms.Parameter(ops.zeros(SHAPE), name="weight"), ops.ones(SHAPE)
    optimizer = nn.SGD([weight], 1.0)
    step = ms.jit(lambda gradient: optimizer((gradient,)))
    main = entry_function(passes.run([passes.ToNative()], step.lower(gradient).loop))
    (branch,) = (op for op in main.body.ops if isinstance(op, scf.IfOp))
    assert len(aliases_of(main)) == 3
    stores = [op for op in branch.true_region.walk() if isinstance(op, loop.Store)]
    assert len(stores) == 1
    step(gradient), step(gradient)
    optimizer.momentum.set_data(0.5)
    step(gradient), step(gradient)
    assert (weight.asnumpy() == -(1 + 1 + 1 + 1.5)).all()


@pytest.mark.slow
def test_threads_never_see_each_others_half_written_state():
    scratch, wrong = ms.Parameter(ops.zeros((512, 512)), requires_grad=False), []

    @ms.jit
    def spread(step):
        ops.assign_add(scratch, step)
        return scratch.max() - scratch.min()

    def work(step):
        wrong.extend(filter(None, (float(spread(ms.Tensor(step))) for _ in range(200))))

    threads = [threading.Thread(target=work, args=(step,)) for step in (1.0, -1.0, 2.0)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not wrong


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
def test_an_interrupt_during_the_code_leaves_all_the_state_of_one_step():
    large, small = (ms.Parameter(ops.zeros(shape), requires_grad=False) for shape in (SHAPE, ()))

    @ms.jit
    def step(x):
        ops.assign_add(large, 1)
        ops.assign_add(small, 1)
        return (x @ x).sum()

    x = ops.ones((2000, 2000))
    step(x), step(x)
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
        with pytest.raises(KeyboardInterrupt):
            step(x)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert small == 3 and (large == 3).all()


def statements(rng, depth):
    for _ in range(rng.randint(1, 3)):
        x, y, z = (rng.choice("abc") for _ in range(3))
        yield from rng.choice(
            [
                [f"{x}[j] = ({y}[j - 1] + {z}[3] + 1) % 7"],
                [f"{x}[:, j] = ({y}[:, j - 1] + 1) % 7"],
                [f"{x}[...] = ({x} + {y}) % 7"],
                [f"{x}[...] = ({y}[::-1] + {z}.T) % 7"],
                [f"{x}[...] = ({x} + {y} @ {z}) % 7"],
                [f"{x}[2:5] = {y}[1:4] + 0"],
                [f"old = {x} + 0", f"{x}[...] = {y} + 1", f"{z}[...] = old"],
                *[[f"if {x}[j, 0] > 2:", *(f"    {s}" for s in statements(rng, 0))] for _ in range(depth)],
            ]
        )  # fmt: skip


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 30))]
)
def test_generated_updates_agree_with_numpy(seed, tmp_path):
    rng = random.Random(seed)
    body = "".join(f"    {line}\n" for line in statements(rng, 2))
    (tmp_path / "program.py").write_text(f"def f(a, b, c, j):\n{body}")
    function = runpy.run_path(tmp_path / "program.py")["f"]
    arrays = [*np.random.default_rng(seed).integers(7, size=(3, 70, 70)).astype(np.float32)]
    tensors, compiled = [*map(ms.Tensor, arrays)], ms.jit(function)
    for j in range(4):
        function(*arrays, j)
        compiled(*tensors, ms.Tensor(j))
    assert [x.tolist() for x in tensors] == [x.tolist() for x in arrays], body

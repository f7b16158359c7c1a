"""Stacks of layers that `loop-outline` compiles once, against NumPy."""

import itertools
import random

import numpy as np
import pytest
from harness import assert_close_in_norm, normal

import msir as ms
from msir import nn, ops
from msir.dialects.signature import callers
from msir.dialects.text import parse, to_text
from msir.dialects.verifier import verify
from msir.lowering.driver import backends, passes
from msir.lowering.repeats import Run, tandem_repeats

WIDTH, DEPTH = 8, 12


class Layer(nn.Cell):
    def __init__(self, number):
        super().__init__()
        self.up = ms.Parameter(normal(WIDTH, 2 * WIDTH, seed=number) / 4)
        self.down = ms.Parameter(normal(2 * WIDTH, WIDTH, seed=number) / 8)
        self.scale, self.row = 0.5, None

    def construct(self, x):
        if self.row is not None:
            x = x - x[self.row]
        return x + ops.tanh((x - x.mean(0)) @ self.up) @ self.down * self.scale


def stack():
    return nn.SequentialCell([Layer(number) for number in range(DEPTH)])


def expected(net, x, weights=None):
    weights = weights or [p.asnumpy() for p in net.get_parameters()]
    x = x.astype(np.float64)
    for layer, up, down in zip(net, weights[::2], weights[1::2]):
        x = x + np.tanh((x - x.mean(0)) @ up) @ down * layer.scale
    return x


def scheduled(function, *arguments):
    module = passes.run([passes.ToNative()], ms.jit(function).lower(*arguments).loop)
    verify(module)
    return module


def call_counts(function, *arguments):
    return sorted(map(len, callers(scheduled(function, *arguments)).values()))


def check(function, net, x):
    assert_close_in_norm(function(ms.Tensor(x)).asnumpy(), expected(net, x).astype(np.float32))


def test_a_stack_is_one_function_that_every_back_end_runs_from_text():
    net, x = stack(), normal(3, WIDTH)
    module = scheduled(net, ms.Tensor(x))
    ((_, calls),) = callers(module).items()
    assert len(calls) >= DEPTH - 1
    weights = [p.asnumpy() for p in net.get_parameters()]
    for backend in backends.NAMES:
        (y,) = backends.load(parse(to_text(module)), backend)([x, *weights])
        assert_close_in_norm(y, expected(net, x).astype(np.float32))


def test_a_layer_keeps_its_own_attributes_and_weights():
    net, x = stack(), normal(40, WIDTH)
    compiled = ms.jit(net)
    check(compiled, net, x)
    net[5].up.set_data(ms.Tensor(normal(WIDTH, 2 * WIDTH, seed=99)))
    check(compiled, net, x)
    net[10].scale = -0.5
    check(compiled, net, x)


@pytest.mark.slow
def test_a_check_in_a_layer_raises_that_layers_error():
    net, x = stack(), normal(3, WIDTH)
    for layer in net:
        layer.row = ms.Parameter(ms.Tensor(1), requires_grad=False)
    net[6].row.set_data(ms.Tensor(17))
    assert call_counts(net, ms.Tensor(x))
    with pytest.raises(IndexError, match="index 17 is out of range"):
        ms.jit(net)(ms.Tensor(x))


@pytest.mark.slow
def test_layers_with_extents_from_arguments_and_from_data_inside_a_loop():
    net = stack()

    def twice(x, count):
        x, step = x[:count], ms.Tensor(0)
        while step < 2:
            x, step = net(x), step + 1
        return x

    x, weights = normal(5, WIDTH), [p.asnumpy() for p in net.get_parameters()]
    module = scheduled(twice, ms.Tensor(x), ms.Tensor(3))
    assert callers(module)
    for backend in ("interp", "numpy"):
        (y,) = backends.load(parse(to_text(module)), backend)([x, np.array(3), *weights])
        assert_close_in_norm(y, expected(net, expected(net, x[:3])).astype(np.float32))
    compiled = ms.jit(twice)
    for rows, count in ((5, 3), (40, 40), (33, 2)):
        x = normal(rows, WIDTH)
        wanted = expected(net, expected(net, x[:count])).astype(np.float32)
        assert_close_in_norm(compiled(ms.Tensor(x), ms.Tensor(count)).asnumpy(), wanted)


@pytest.mark.slow
def test_the_forward_and_the_backward_layers_of_a_gradient():
    net, x = stack(), normal(6, WIDTH)
    gradient = ms.grad(lambda x: (net(x) ** 2).sum(), None, net.trainable_params())
    assert sum(call_counts(gradient, ms.Tensor(x))) >= 2 * (DEPTH - 3)
    found = [dw.asnumpy() for dw in ms.jit(gradient)(ms.Tensor(x))]
    weights = [p.asnumpy().astype(np.float64) for p in net.get_parameters()]
    for at, dw in enumerate(found):
        # A central difference along the gradient itself gives its squared norm.
        ends = [[*weights[:at], weights[at] + h * dw, *weights[at + 1 :]] for h in (1e-7, -1e-7)]
        high, low = ((expected(net, x, end) ** 2).sum() for end in ends)
        assert (high - low) / 2e-7 == pytest.approx((dw.astype(np.float64) ** 2).sum(), rel=1e-4)


def test_the_longest_repeats_are_chosen_with_their_shortest_period():
    items = [9, *[1, 2, 1, 3] * 5, 8, *[4, 5] * 4, 4, 7, 7]
    assert sorted(tandem_repeats(items, 4)) == [Run(1, 21, 4), Run(22, 31, 2)]


def test_repeats_are_periodic_and_disjoint():
    rng = random.Random(0)
    for _ in range(100):
        parts = (rng.choices(range(3), k=rng.randint(1, 5)) * rng.randint(2, 5) for _ in range(4))
        items = [*itertools.chain(*parts)]
        runs = sorted(tandem_repeats(items, 1))
        assert runs and all(a.stop <= b.start for a, b in itertools.pairwise(runs))
        for start, stop, period in runs:
            assert stop - start >= 2 * period
            assert items[start : stop - period] == items[start + period : stop]

"""Stacks of layers that `convert-ge-to-loop{outline}` converts once, against NumPy."""

from collections import Counter

import numpy as np
import pytest
from harness import assert_close_in_norm, normal

import msir as ms
from msir import nn, ops
from msir.dialects import loop
from msir.dialects.loop.structure import Structures
from msir.dialects.signature import aliases_of, callee_of, calls_in, entry_function
from msir.dialects.text import parse, to_text
from msir.dialects.verifier import verify
from msir.lowering.driver import backends, passes
from msir.lowering.loop_passes.pipeline import schedule, simplifications
from msir.lowering.to_loop.conversion import ConvertGeToLoop

WIDTH, INNER, DEPTH, CONTEXT = 4, 256, 10, 4096


class Layer(nn.Cell):
    def __init__(self, number):
        super().__init__()
        self.up = ms.Parameter(normal(WIDTH, INNER, seed=number) / 2)
        self.down = ms.Parameter(normal(INNER, WIDTH, seed=number) / 16)
        self.scale = 0.5

    def construct(self, x):
        return x + ops.tanh((x - x.mean(0)) @ self.up) @ self.down * self.scale

    def expected(self, x):
        up, down = self.up.asnumpy(), self.down.asnumpy()
        return x + np.tanh((x - x.mean(0)) @ up) @ down * self.scale


class CachingLayer(Layer):
    def __init__(self, number):
        super().__init__(number)
        self.cache = ms.Parameter(ops.zeros((CONTEXT, WIDTH)), requires_grad=False)

    def construct(self, x, rows, end):
        self.cache[rows] = x
        return super().construct(x + self.cache[:end].mean(0))


class Decoder(nn.Cell):
    def __init__(self):
        super().__init__()
        self.layers = nn.CellList([CachingLayer(number) for number in range(DEPTH)])

    def construct(self, x, start):
        rows, end = start + ops.arange(len(x)), start + len(x)
        for layer in self.layers:
            x = layer(x, rows, end)
        return x


def stack():
    return nn.SequentialCell([Layer(number) for number in range(DEPTH)])


def expected(net, x):
    x = x.astype(np.float64)
    for layer in net:
        x = layer.expected(x)
    return x.astype(np.float32)


def converted(function, *arguments, outline=True):
    module = ms.jit(function).lower(*map(ms.Tensor, arguments)).ge.clone()
    before = passes.parse_passes("ge-decompose,ge-cse,ge-dce")
    verify(passes.run([*before, ConvertGeToLoop(outline=outline)], module))
    return module


def call_count(function, *arguments):
    return len(calls_in(converted(function, *arguments)))


def kernels_run(function, structures):
    """How often one call of `function` runs a kernel of each structure."""
    own = Counter(structures.of([kernel]).number for kernel in loop.kernels(function))
    return sum((kernels_run(callee_of(call), structures) for call in calls_in(function)), own)


def test_a_stack_runs_the_kernels_of_the_flat_graph():
    net, x, structures = stack(), normal(3, WIDTH), Structures()
    module, flat = converted(net, x), converted(net, x, outline=False)
    assert len(calls_in(module)) >= DEPTH - 1
    ours, theirs = (kernels_run(entry_function(m), structures) for m in (module, flat))
    assert ours == theirs
    weights = [p.asnumpy() for p in net.get_parameters()]
    (y,) = backends.load(parse(to_text(module)), "numpy")([x, *weights])
    assert_close_in_norm(y, expected(net, x))


def test_layers_with_other_constants_stay_apart():
    net, x = stack(), normal(3, WIDTH)
    net[4].scale, net[6].scale, net[7].scale = 0.25, -0.5, -0.5
    module = converted(net, x)
    assert sorted(Counter(map(callee_of, calls_in(module))).values()) == [2, DEPTH - 3]
    assert_close_in_norm(ms.jit(net)(ms.Tensor(x)).asnumpy(), expected(net, x))


@pytest.mark.slow
def test_caches_stay_in_place_and_weights_are_packed_once():
    module = converted(Decoder(), normal(24, WIDTH), 0)
    assert len(calls_in(module)) >= DEPTH - 2
    verify(passes.run([*simplifications(), *schedule()], module))
    main = entry_function(module)
    assert len(aliases_of(main)) == DEPTH
    onces = [op for op in module.walk() if isinstance(op, loop.Once)]
    assert all(once.parent_op() is main for once in onces)


@pytest.mark.slow
def test_each_layer_updates_its_own_cache():
    net = Decoder()
    step, caches, start = ms.jit(net), np.zeros((DEPTH, CONTEXT, WIDTH)), 0
    for count in (3, 5, 2, 40):
        x = wanted = normal(count, WIDTH)
        for layer, cache in zip(net.layers, caches):
            cache[start : start + count] = wanted
            wanted = layer.expected(wanted + cache[: start + count].mean(0))
        found = step(ms.Tensor(x), ms.Tensor(start)).asnumpy()
        assert_close_in_norm(found, wanted.astype(np.float32))
        start += count
    for layer, cache in zip(net.layers, caches):
        assert_close_in_norm(layer.cache.asnumpy(), cache.astype(np.float32))


@pytest.mark.slow
def test_a_check_after_the_layers_keeps_stateful_ones_flat():
    net, table = Decoder(), ms.Tensor(normal(5, 2))

    def looked_up(x, start):
        return table[net(x, start).sum().astype(ms.int64)]

    assert not call_count(looked_up, normal(3, WIDTH), 0)


@pytest.mark.slow
def test_results_of_every_layer_and_a_constant_that_the_layers_use():
    net, x = stack(), normal(3, WIDTH)

    def all_states(x):
        states = []
        for layer in net:
            x = layer(x)
            states.append(x.T)
        return states, ms.Tensor([1, 0], ms.int32)

    assert call_count(all_states, x)
    states, order = ms.jit(all_states)(ms.Tensor(x))
    assert order.tolist() == [1, 0]
    for depth, state in enumerate(states, 1):
        assert_close_in_norm(state.asnumpy(), expected(net[:depth], x).T)


@pytest.mark.slow
def test_stacks_whose_kernels_a_cut_would_change_stay_flat():
    net, x = stack(), normal(3, WIDTH)
    assert not call_count(ms.grad(lambda x: net(x).sum(), None, net.trainable_params()), x)
    convolutions = [nn.Conv2d(64, 64, 3) for _ in range(DEPTH)]

    def with_channels_last(x):
        for convolution in convolutions:
            x = x + convolution(x)
        return x

    assert not call_count(with_channels_last, normal(1, 64, 8, 8))
    narrow = nn.SequentialCell([nn.Dense(8, 8, activation="tanh") for _ in range(DEPTH)])
    assert not call_count(narrow, normal(4096, 8))


def test_gathers_share_a_check_only_for_equal_indices_and_shapes():
    def gathers(long, short, rows):
        return ops.gather_nd(long, rows) + ops.gather_nd(-long, rows), ops.gather_nd(short, rows)

    arguments = normal(5, 2), normal(3, 2), np.array([[4]])
    assert sum(isinstance(op, loop.Assert) for op in converted(gathers, *arguments).walk()) == 2
    with pytest.raises(IndexError, match=r"\(3, 2\)"):
        ms.jit(gathers, backend="numpy")(*map(ms.Tensor, arguments))

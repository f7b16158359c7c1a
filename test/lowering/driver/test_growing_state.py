"""A cache that grows by concatenation. Expected values are eager mode's."""

import pytest
from harness import assert_close, normal

import msir as ms
from msir import Tensor, nn, ops


def empty():
    return ops.zeros((2, 0, 3))


def attended(x, keys, values):
    keys, values = ops.cat((keys, x), 1), ops.cat((values, x * 2), 1)
    return ops.softmax(x @ keys.swapaxes(1, 2)) @ values, (keys, values)


def through_layers(x, cache):
    grown = []
    for keys, values in cache:
        x, pair = attended(x, keys, values)
        grown.append(pair)
    return x, grown


class Passed:
    def __init__(self, wrapper):
        self.step, self.cache = wrapper(through_layers), [(empty(), empty()) for _ in range(3)]

    def __call__(self, x):
        x, self.cache = self.step(x, self.cache)
        return x


class InAttributes(nn.Cell):
    def __init__(self):
        super().__init__()
        self.keys, self.values = empty(), empty()

    def construct(self, x):
        x, (self.keys, self.values) = attended(x, self.keys, self.values)
        return x / self.keys.shape[1]


class InTuples(nn.Cell):
    def __init__(self):
        super().__init__()
        self.cache = tuple((empty(), empty()) for _ in range(2))

    def construct(self, x):
        x, grown = through_layers(x, self.cache)
        self.cache = tuple(grown)
        return x


class InAReplacedList(nn.Cell):
    def __init__(self):
        super().__init__()
        self.cache = [(empty(), empty()) for _ in range(2)]

    def construct(self, x):
        x, self.cache = through_layers(x, self.cache)
        return x


class InItems(nn.Cell):
    def __init__(self):
        super().__init__()
        self.keys, self.values = [empty(), empty()], {0: empty(), 1: empty()}

    def construct(self, x):
        for at in range(2):
            x, (self.keys[at], self.values[at]) = attended(x, self.keys[at], self.values[at])
        return x


class FromNone(nn.Cell):
    def __init__(self):
        super().__init__()
        self.seen = None

    def construct(self, x):
        self.seen = x if self.seen is None else ops.cat((self.seen, x), 1)[:, -12:]
        self.seen[:, 0] += 1
        return self.seen.mean(1)


def compilations(compiled):
    lines = compiled.explain().splitlines()
    assert not any("alone" in line for line in lines)
    return sum("its schedule" not in line for line in lines)


def decode(step, plain):
    for at in range(20):
        x = abs(normal(2, 1, 3, seed=at)) / 4
        assert_close(step(Tensor(x)), plain(Tensor(x)).asnumpy())


def test_a_cache_that_is_an_argument():
    step = Passed(lambda function: ms.jit(function, backend="numpy"))
    decode(step, Passed(lambda function: function))
    assert compilations(step.step) == 3, step.step.explain()


@pytest.mark.parametrize(
    ("kind", "backend", "count"),
    [
        (InAttributes, "native", 3),
        (InTuples, "interp", 3),
        (InAReplacedList, "interp", 3),
        (InItems, "interp", 3),
        (FromNone, "interp", 4),
    ],
)
def test_a_cache_that_the_function_replaces(kind, backend, count):
    step = ms.jit(kind(), backend=backend)
    decode(step, kind())
    assert compilations(step) == count, step.explain()


def test_a_cache_that_is_emptied_is_compiled_for_no_more():
    net, plain = InAttributes(), InAttributes()
    step = ms.jit(net, backend="interp")
    decode(step, plain)
    for each in (net, plain):
        each.keys, each.values = empty(), empty()
    decode(step, plain)
    assert compilations(step) == 3, step.explain()

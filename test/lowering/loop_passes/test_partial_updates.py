"""Writing a small part of a Tensor costs that part: in a call, in a loop, and in its gradient."""

from collections import defaultdict

import numpy as np
import pytest
from harness import assert_close_in_norm, normal
from xdsl.dialects import scf

import msir as ms
from msir import ops
from msir.dialects import loop
from msir.dialects.dtypes import spec_of
from msir.dialects.signature import aliases_of, entry_function
from msir.dialects.symbolic import evaluate
from msir.lowering.driver import passes

LENGTH = 96


def largest_work(root):
    """The most elements that one statement in `root` computes, copies or saves."""
    # The only symbol is the length of a slice.
    sizes = [evaluate(loop.points(op.variables), defaultdict(lambda: 2)) for op in loop.loops(root)]
    sizes += [
        spec_of(op.operands[1].type).size
        for op in root.walk()
        if isinstance(op, loop.Copy | loop.Push)
    ]
    return max(sizes)


def fill(sin, t, x, i):
    t[i] = sin(x[i])


def recur(sin, t, x, i):
    t[i] = sin(t[i - 1] * x[i])


def read_back(sin, t, x, i):
    t[i] = x[i] + t[i - 1]
    t[i] = t[i] * sin(t[i])


@pytest.mark.parametrize(
    "step", [recur, *(pytest.param(f, marks=pytest.mark.slow) for f in (fill, read_back))]
)
def test_the_gradient_of_writes_in_a_loop_copies_no_whole_tensor(step):
    def total(x, count, sin=ops.sin):
        t = x * 0.5
        for i in range(count):
            step(sin, t, x, i)
        return (t * t).sum()

    x, count = normal(LENGTH, 2), 5
    gradient = ms.jit(ms.grad(total))
    module = gradient.lower(ms.Tensor(x), ms.mutable(count)).loop
    loops = [op for op in module.walk() if isinstance(op, scf.WhileOp)]
    assert loops and max(map(largest_work, loops)) < LENGTH
    # The imaginary part after a tiny imaginary step is the derivative, without cancellation.
    units = np.eye(x.size).reshape(-1, *x.shape)
    expected = [total(x + 1e-20j * unit, count, np.sin).imag * 1e20 for unit in units]
    found = gradient(ms.Tensor(x), ms.mutable(count)).asnumpy()
    assert_close_in_norm(found, np.reshape(expected, x.shape).astype(np.float32))


@pytest.mark.slow
def test_the_second_derivative_through_saved_parts():
    def power(x, count):
        t = ops.ones(LENGTH)
        for i in range(count):
            t[i] = t[i - 1] * x
        return t[3]

    second = ms.jit(ms.grad(ms.grad(power)))
    assert second(ms.Tensor(3.0), ms.mutable(6)) == 12 * 3**2


KEYS = {
    "a position": lambda at: (slice(None), slice(None), at),
    "a layer and a position": lambda at: (1, slice(None), at),
    "a slice": lambda at: (slice(None), slice(None), slice(at, at + 2)),
    "a slice of a part": lambda at: (slice(1), slice(None), slice(at, at + 2)),
    "repeated positions": lambda at: (..., at * np.ones(3, np.int64), slice(None)),
    "the last axis": lambda at: (..., at),
}


@pytest.mark.parametrize(
    "key", [pytest.param(key, marks=[pytest.mark.slow] * bool(n)) for n, key in enumerate(KEYS)]
)
def test_a_cache_is_written_in_place_along_any_axis(key):
    def write(cache, at, value):
        cache[KEYS[key](at)] = value

    expected = normal(2, 3, LENGTH, 32)
    cache, compiled = ms.Tensor(expected), ms.jit(write)
    for at in (0, 7, 30):
        value = normal(*expected[KEYS[key](at)].shape[-1:], seed=at)
        write(expected, at, value)
        arguments = cache, ms.Tensor(at), ms.Tensor(value)
        compiled(*arguments)
    np.testing.assert_array_equal(cache.asnumpy(), expected)
    main = entry_function(passes.run([passes.ToNative()], compiled.lower(*arguments).loop))
    assert aliases_of(main) == {0: 0}
    assert sum(isinstance(op, loop.Copy) for op in main.walk()) == 1
    assert max(map(largest_work, loop.kernels(main))) < expected.size / 2

"""Gradients through control flow and indexing, to second order, against finite differences.

The functions are plain Python, so NumPy runs the same source for the differences.
"""

import numpy as np
import pytest
from harness import assert_close

import msir as ms


def branch(x):
    if x.sum() > 1:
        return (x**3).sum()
    return (x * x[::-1] * x[0]).sum()


def loop_of_unknown_length(x):
    y = x * 1
    while (y * y).sum() < 40:
        y = y * x + x[::-1] * x[::-1] + 1
    return y.sum()


def loop_with_jumps(x):
    total = x[0] * 0
    for i in range(5):
        if total > 2.5:
            break
        if x[i % 3] < 0:
            continue
        total = total * x[1] + x[i % 3] ** 2
    return total * total


def nested_loops(x):
    total, i = x[0] * x[1], (x[0] > 100) * 1
    while i < 3:
        j = i * 0
        while j <= i:
            total = total * x[j] / 2 + x[i]
            j = j + 1
        i = i + 1
    return total


def power(x, left):
    return x if left < 0.5 else x * power(x + 0.25, left - 1)


def recursion(x):
    return power(x, x[0] * x[0] + 2).sum()


def indexed_writes(x):
    y = x * x
    y[1:] = y[:-1] * x[2]
    at = x.argmax()
    y[at] = y[at] * y[0] * x[1]
    y[[0, 2]] += x[[1, 1]] ** 3
    return (y * x).sum()


def writes_in_a_loop(x):
    y, i = x * 1, x.argmax() * 0 + 1
    while i < 3:
        y[i] = y[i - 1] * y[i] + y[0] * y[0]
        i = i + 1
    return (y * y).sum()


FUNCTIONS = [
    branch,
    loop_of_unknown_length,
    loop_with_jumps,
    nested_loops,
    recursion,
    indexed_writes,
    writes_in_a_loop,
]
POINTS = np.array([[1.1, 0.7, 1.3], [0.6, -1.2, 0.9]])
DIRECTION = np.array([0.3, -0.5, 0.8])


def differences(function, x, step=1e-4):
    return np.array(
        [(function(x + step * e) - function(x - step * e)) / (2 * step) for e in np.eye(3)]
    )


def both_orders(function):
    def along(x):
        gradient = ms.grad(function)(x)
        return (gradient * ms.Tensor(DIRECTION)).sum(), gradient

    return ms.grad(along, has_aux=True)


def check(derivatives, function):
    for x in POINTS:
        second, (first,) = derivatives(ms.Tensor(x))
        assert_close(first, differences(function, x), 1e-6)
        assert_close(second, differences(lambda at: differences(function, at) @ DIRECTION, x), 1e-5)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_on_the_tape(function):
    check(both_orders(function), function)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_compiled(function):
    check(ms.jit(both_orders(function), backend="numpy"), function)


def test_a_loop_on_each_back_end(backend):
    check(ms.jit(both_orders(loop_of_unknown_length)), loop_of_unknown_length)


def test_the_tape_goes_through_a_compiled_call():
    compiled = ms.jit(writes_in_a_loop, backend="numpy")
    check(both_orders(lambda x: compiled(x)), writes_in_a_loop)


def test_the_tape_follows_python_that_no_graph_could():
    def function(x):
        try:
            return x[int(x[0].asnumpy())] ** 3
        except IndexError:
            return x[1] * x[0]

    assert ms.grad(function)(ms.Tensor([1.0, 2.0])).tolist() == [0, 12]
    assert ms.grad(function)(ms.Tensor([5.0, 2.0])).tolist() == [2, 5]


def test_a_fourth_derivative():
    function = ms.jit(lambda x: x**5, backend="numpy")
    assert ms.grad(ms.grad(ms.grad(ms.grad(function))))(ms.Tensor(2.0)).tolist() == 240

"""A name that is a Python number on some paths, and a Tensor on others."""

import math

import numpy as np
import pytest
from python.comparison import assert_as_in_cpython, collector

import msir as ms
from msir import nn, ops

PROGRAMS = []
program = collector(PROGRAMS)


@program
def totals_take_the_dtype_of_their_terms(n, x):
    whole, real, half, product = 0, 0.0, 0, 1
    for k in range(n):
        whole += x * k
        real += x
        half = half + x.astype(ms.float16)
        product *= x[1]
    return whole, real, half, product


@program
def a_mean(n, x):
    total, count = 0, 0
    while count < n:
        total += x * 2.0
        count += 1
    return (total / (n + 1)) * 2 + 1, -total, f"{total}"


@program
def the_total_is_used_as_a_tensor(n, x):
    total = 0
    for _ in range(n):
        total = total + x
    return total.sum(), total[1], total.shape, ops.stack([total, x]), total.reshape(3, 1)


@program
def a_mean_is_used_as_a_tensor(n, x):
    total = 0.0
    for _ in range(n + 1):
        total = total + x
    mean = total / (n + 1)
    return ops.concat((mean, mean)).reshape(2, mean.shape[0]), mean.ndim, len(mean)


@program
def the_first_iteration_sees_the_number(n, x):
    weight, seen = 1, n * 0
    for _ in range(n):
        seen = seen + (weight * n).sum() + isinstance(weight, int)
        weight = x
    return seen


@program
def extremes_start_infinite(n, x):
    least, most, highest = math.inf, -math.inf, float("-inf")
    for k in range(n):
        if x[k % 3] < least:
            least = x[k % 3]
        most = max(most, x[k % 3])
        highest = ops.maximum(x * 0.5 - k, highest)
    return least, most, highest


@program
def only_one_branch_adds(n, x):
    penalty = 0
    if n > 1:
        penalty += x * 0.5
    if n % 2:
        penalty = penalty + x * 0.25
    x[0] = 1 if n > 2 else n
    return penalty, (penalty + n).sum(), x + penalty


@program
def nested_loops_that_may_skip(n, x):
    totals = {"all": 0, "odd": 0}
    for i in range(n):
        for j in range(i):
            totals["all"] += x
            if j % 2:
                totals["odd"] += x * j
    return totals


@program
def the_total_bounds_a_loop_and_is_written(n, x):
    count, total = 0, 0
    for _ in range(n):
        count += x[0]
    for _ in range(count):
        total += x
        total[0] = 7
    return total, x


@program
def an_int_becomes_a_float(n, x):
    total = 0
    for k in range(n):
        total += k / 2
    return total, x * 1.0 + total


@program
def recursion_ends_in_a_number(n, x):
    def factorial(k):
        return 1 if k < 1 else k * factorial(k - 1)

    return factorial(n)


@pytest.mark.parametrize("function", PROGRAMS, ids=lambda function: function.__name__)
def test_compiled_as_in_cpython(function):
    assert_as_in_cpython(function)


def series(x, n):
    total = 0
    for k in range(n):
        total += (x * x).sum() * (k + 1)
    return total / n


def penalised(x, n):
    loss = 0
    if n > 1:
        loss = loss + (x * x).sum()
    return loss


@pytest.mark.parametrize(("function", "slope"), [(series, 4.0), (penalised, 2.0)])
def test_gradients_flow_through_the_total(function, slope, backend):
    x = ms.Tensor([1.0, 2.0])
    for gradient in (ms.jit(ms.grad(function)), ms.grad(ms.jit(function))):
        np.testing.assert_allclose(gradient(x, ms.Tensor(3)).asnumpy(), [slope, 2 * slope])


def test_stop_gradient_sees_a_total_in_a_tuple():
    def stopped(x, n):
        (fixed,) = ops.stop_gradient((penalised(x, n),))
        return fixed + x.sum()

    assert ms.jit(ms.grad(stopped))(ms.Tensor([1.0, 2.0]), ms.Tensor(3)).tolist() == [1.0, 1.0]


def test_a_shape_that_depends_on_the_path_is_checked():
    def rank(x, n):
        return (sum(x for _ in range(n)) + n).ndim

    compiled = ms.jit(rank, backend="interp")
    assert compiled(ms.Tensor([1, 2]), ms.Tensor(2)) == 1
    with pytest.raises(TypeError, match="this must be a Tensor"):
        compiled(ms.Tensor([1, 2]), ms.Tensor(0))


def test_a_cell_hands_its_total_to_the_next():
    class Repeat(nn.Cell):
        def construct(self, x):
            total = 0
            for _ in range(x[0].astype(ms.int32)):
                total += x
            return total

    net = ms.jit(nn.SequentialCell(Repeat(), nn.ReLU()))
    assert net(ms.Tensor([2.0, -1.0])).tolist() == [4.0, 0.0]

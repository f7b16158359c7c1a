"""From its third call on, a compiled function takes a shorter path, which must act the same."""

import numpy as np
import pytest
from harness import assert_close, normal

import msir as ms
from msir import ops


def warmed(function, *arguments):
    compiled = ms.jit(function)
    for _ in range(3):
        compiled(*arguments)
    return compiled


def test_what_is_prepared_from_a_weight_follows_it(backend):
    weight, x = ms.Parameter(ms.Tensor(normal(70, 40))), normal(50, 40)
    function = warmed(lambda x: x @ ops.exp(weight).T, ms.Tensor(x))
    for seed in (1, 2):
        weight.set_data(ms.Tensor(new := normal(70, 40, seed=seed)))
        for _ in range(2):
            assert_close(function(ms.Tensor(x)), x @ np.exp(new).T)


def test_an_argument_may_be_a_view(backend):
    x = normal(6, 6)
    function = warmed(lambda x: (x + 1, x.sum(0)), ms.Tensor(x))
    for view, expected in [(ms.Tensor(x).T, x.T), (ms.Tensor(x)[::-1], x[::-1]), (ms.Tensor(x), x)]:
        shifted, sums = function(view)
        assert_close(shifted, expected + 1)
        assert_close(sums, expected.sum(0))


def test_another_type_of_argument_compiles_again(backend):
    function = warmed(lambda x: x * 2, ms.Tensor([1.0, 2.0]))
    for x in (np.float32([1, 2, 3]), np.int32([1, 2]), np.float32([[1, 2]]), np.float32([3, 4])):
        np.testing.assert_array_equal(function(ms.Tensor(x)).asnumpy(), x * 2, strict=True)


def test_a_call_that_fails_leaves_the_next_ones_right(backend):
    weight = ms.Parameter(ms.Tensor([1.0, 2.0]))
    function = warmed(lambda at: (weight * weight)[at], ms.Tensor(0))
    for value in (3.0, 4.0):
        weight.set_data(ms.Tensor([1.0, value]))
        with pytest.raises(IndexError):
            function(ms.Tensor(2))
        assert [float(function(ms.Tensor(1))) for _ in range(2)] == [value * value] * 2


def test_the_tape_sees_a_later_call(backend):
    square = warmed(lambda x: x * x, ms.Tensor(1.0))
    assert float(ms.grad(lambda x: square(x))(ms.Tensor(3.0))) == 6

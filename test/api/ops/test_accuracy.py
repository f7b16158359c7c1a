"""Functions whose textbook formulas cancel, from tiny to large arguments, against 200 digits."""

import math
from decimal import Decimal, localcontext

import numpy as np
import pytest
from harness import assert_close, sensitivity

import msir as ms
from msir import ops

SIZES = [1e-20, 1e-7, 1e-4, 0.003, 0.1, 0.7, 1, 1.3, 2.9, 3.1, 5, 8, 12, 20, 40, 80]


def tanh(x):
    return 1 - 2 / ((2 * x).exp() + 1)


def softplus(x):
    return (1 + x.exp()).ln()


def sigmoid(x):
    return 1 / (1 + (-x).exp())


def erfc(x):
    return Decimal(math.erfc(x))


FUNCTIONS = {
    "sigmoid": (ops.sigmoid, sigmoid),
    "silu": (ops.silu, lambda x: x * sigmoid(x)),
    "softplus": (lambda x: ops.softplus(x, threshold=100), softplus),
    "logsigmoid": (ops.logsigmoid, lambda x: -softplus(-x)),
    "mish": (ops.mish, lambda x: x * tanh(softplus(x))),
    "elu": (ops.elu, lambda x: x if x > 0 else x.exp() - 1),
    "celu": (lambda x: ops.celu(x, 2.0), lambda x: x if x > 0 else 2 * ((x / 2).exp() - 1)),
    "gelu": (ops.gelu, lambda x: x * erfc(-x / Decimal(2).sqrt()) / 2),
    "erfc": (ops.erfc, erfc),
    "tanhshrink": (ops.tanhshrink, lambda x: x - tanh(x)),
    "logaddexp": (lambda x: ops.logaddexp(x, x * 0), softplus),
    "logaddexp2": (lambda x: ops.logaddexp2(x * 0, x), lambda x: (1 + 2**x).ln() / Decimal(2).ln()),
}


@pytest.mark.parametrize("prepare", [lambda function: function, ms.jit], ids=["eager", "compiled"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_error_is_that_of_rounding_the_argument(name, prepare):
    function, formula = FUNCTIONS[name]

    def reference(x):
        with localcontext(prec=200):
            return np.array([float(formula(Decimal(float(value)))) for value in x])

    for dtype in (np.float16, np.float32, np.float64):
        x = np.array([0, *SIZES, *np.negative(SIZES)], dtype)
        found, expected = prepare(function)(ms.Tensor(x)), reference(x).astype(dtype)
        tolerance = 4 * float(np.finfo(dtype).eps)
        assert_close(found, expected, tolerance, scale=sensitivity(reference, x))


@pytest.mark.parametrize(
    ("function", "point", "first", "second"),
    [
        (ops.erfc, 0, -2 / math.sqrt(math.pi), 0),
        (ops.gelu, 0, 0.5, math.sqrt(2 / math.pi)),
        (lambda x: ops.logaddexp(x, 0.0), 0, 0.5, 0.25),
        (lambda x: ops.logaddexp(0.0, x), 0, 0.5, 0.25),
        (ops.tanhshrink, 1, math.tanh(1) ** 2, 2 * math.tanh(1) / math.cosh(1) ** 2),
    ],
)
def test_derivatives_are_right_where_two_formulas_meet(function, point, first, second):
    slope, x = ms.grad(lambda x: function(x)), ms.Tensor(np.float64(point))
    assert [float(slope(x)), float(ms.grad(slope)(x))] == pytest.approx([first, second], 1e-12)


def test_infinity_and_nan():
    x = np.float32([-np.inf, np.inf, np.nan, 1])
    assert_close(ops.erfc(ms.Tensor(x)), np.float32([2, 0, np.nan, math.erfc(1)]))
    assert_close(ops.tanhshrink(ms.Tensor(x)), x - np.tanh(x))
    with np.errstate(invalid="ignore"):
        expected = np.logaddexp(x[:, None], x)
    assert_close(ops.logaddexp(ms.Tensor(x[:, None]), ms.Tensor(x)), expected)

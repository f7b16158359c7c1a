"""Each scalar op on the corners of each dtype, against NumPy."""

import math

import ml_dtypes
import numpy as np
import pytest
from harness import tensors

import msir as ms
from msir import ops
from msir.dialects import ge
from msir.runtime.tensor.dispatch import apply

FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
INTEGERS = [np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64, np.uint64]


def corners(dtype):
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        return np.array(
            [n for n in (limits.min, -7, -1, 0, 1, 2, 7, 64, limits.max) if n >= limits.min], dtype
        )
    return np.array([-np.inf, -7.5, -1, -0.0, 0, 1e-7, 0.3, 1, 2.5, 60000, np.inf, np.nan]).astype(
        dtype
    )


def assert_identical(actual, expected):
    """Equal in every bit, except those of a NaN."""
    actual = np.asarray(actual)
    assert actual.dtype == expected.dtype
    np.testing.assert_array_equal(actual.astype(np.float64), expected.astype(np.float64))
    known = expected == expected
    assert actual[known].tobytes() == expected[known].tobytes()


def exact(a, b):
    return a + b, a - b, a * b, a // b, a % b, a < b, a <= b, a == b, a != b, -a, abs(a)


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_exact_operators(dtype, backend):
    a, b = np.meshgrid(corners(dtype), corners(dtype))
    with np.errstate(all="ignore"):
        for actual, expected in zip(ms.jit(exact)(*tensors(a, b)), exact(a, b)):
            assert_identical(actual, expected)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_bitwise_operators(dtype, backend):
    def bitwise(a, b):
        return a & b, a | b, a ^ b, a << b, a >> b, a ** (b & 7)

    a, b = np.meshgrid(corners(dtype), corners(dtype))
    for actual, expected in zip(ms.jit(bitwise)(*tensors(a, b)), bitwise(a, b)):
        assert_identical(actual, expected)


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_halves_round_to_nearest_even(half):
    every = np.arange(1 << 16, dtype=np.uint16).view(half)
    with np.errstate(all="ignore"):
        wide = every.astype(np.float32)
        between = (wide[:-1] + (wide[1:] - wide[:-1]) * np.float32([[0.49], [0.5], [0.51]])).astype(
            np.float32
        )
        widened, narrowed = ms.jit(lambda x, y: (x.astype(ms.float32), y.astype(x.dtype)))(
            *tensors(every, between)
        )
        assert_identical(widened, wide)
        assert_identical(narrowed, between.astype(half))


@pytest.mark.parametrize(
    "name",
    [
        "exp",
        "expm1",
        "log",
        "log1p",
        "erf",
        "sqrt",
        "sin",
        "cos",
        "tan",
        "asin",
        "acos",
        "atan",
        "sinh",
        "cosh",
        "tanh",
        "asinh",
        "acosh",
        "atanh",
    ],
)
def test_float32_functions_are_within_4_ulp(name):
    every_scale = np.arange(0, 1 << 32, 40009, dtype=np.uint32).view(np.float32)
    ranges = [np.linspace(*ends, 20001, dtype=np.float32) for ends in [(-104, 90), (-1.1, 1.1)]]
    x = np.concatenate([every_scale, *ranges, corners(np.float32)])
    reference = np.vectorize(math.erf) if name == "erf" else getattr(np, name)
    function = getattr(ops, name)
    actual = ms.jit(lambda x: function(x))(ms.Tensor(x)).asnumpy()
    with np.errstate(all="ignore"):
        expected = reference(x.astype(np.float64)).astype(np.float32)
    ordinary = np.isfinite(expected) & (expected != 0)
    np.testing.assert_array_equal(np.isnan(actual), np.isnan(expected))
    np.testing.assert_array_max_ulp(actual[~np.isnan(expected)], expected[~np.isnan(expected)], 4)
    special = ~ordinary & np.isin(x, [0, np.inf, -np.inf])
    assert_identical(actual[special], expected[special])


@pytest.mark.parametrize(
    ("name", "ulps"), [("exp", 1), ("log", 1), ("sin", 1), ("cos", 1), ("tanh", 3)]
)
def test_float64_functions_are_within_their_bounds(name, ulps):
    every_scale = np.random.default_rng(0).integers(0, 1 << 64, 50_000, np.uint64).view(np.float64)
    ranges = [np.linspace(*ends, 20001) for ends in [(-750, 712), (-2.1, 2.1), (0, 1e-308)]]
    x = np.concatenate(
        [every_scale, *ranges, np.arange(0, 600_000, 31) * (np.pi / 2), corners(np.float64)]
    )
    function = getattr(ops, name)
    actual = ms.jit(lambda x: function(x))(ms.Tensor(x)).asnumpy()
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x.astype(np.longdouble)).astype(np.float64)
    np.testing.assert_array_equal(np.isnan(actual), np.isnan(expected))
    np.testing.assert_array_max_ulp(
        actual[~np.isnan(expected)], expected[~np.isnan(expected)], ulps
    )
    special = np.isin(x, [0, 1, np.inf, -np.inf]) & np.isin(expected, [0, 1, np.inf, -np.inf])
    assert_identical(actual[special], expected[special])


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_sorting_is_stable_with_nan_last(dtype, backend):
    x = np.random.default_rng(0).choice(corners(dtype), (3, 40))
    order = ms.jit(lambda x: apply(ge.SortOrder, x))(ms.Tensor(x))
    assert order.tolist() == [
        sorted(
            range(40),
            key=lambda at, row=row: (row[at] != row[at], row[at] if row[at] == row[at] else 0),
        )
        for row in x
    ]


@pytest.mark.parametrize("length", [17, 33, 34])
@pytest.mark.parametrize("dtype", [ms.bfloat16, ms.int8, ms.bool_])
def test_a_tail_of_narrow_elements_writes_only_its_own(dtype, length):
    def fill(x, y):
        x = x + x
        x[:, :length] = y.astype(dtype)
        return x

    x, y = ops.ones((3, length + 3), dtype), ops.zeros((3, length), ms.int32)
    assert ms.jit(fill)(x, y).tolist() == [[0] * length + [1 if dtype is ms.bool_ else 2] * 3] * 3


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_remainders_are_exact_beside_whole_quotients(dtype):
    rng = np.random.default_rng(0)
    y = (rng.standard_normal(20000) * np.exp(rng.uniform(-100, 30, 20000))).astype(dtype)
    whole = y * np.round(np.exp(np.linspace(0, 40, 20000))).astype(dtype)
    x = np.stack([whole, np.nextafter(whole, 0), -np.nextafter(whole, 2 * whole)])
    actual = ms.jit(lambda x, y: (ops.fmod(x, y), x % y, x // y))(*tensors(x, y))
    with np.errstate(all="ignore"):
        for result, expected in zip(actual, (np.fmod(x, y), x % y, x // y)):
            assert_identical(result, expected)


@pytest.mark.parametrize("name", ["pow", "atan2"])
def test_float32_functions_of_two_are_within_4_ulp(name):
    bases = np.concatenate(
        [
            np.arange(0, 1 << 32, 9000001, dtype=np.uint32).view(np.float32),
            np.linspace(0.9, 1.1, 99, dtype=np.float32),
            corners(np.float32),
        ]
    )
    x, y = np.meshgrid(
        bases,
        np.concatenate(
            [corners(np.float32), np.float32([-3, -2, -0.5, 0.5, 3, 37.25, 800, 2**24 + 2])]
        ),
    )
    function = getattr(ops, name)
    actual = ms.jit(lambda x, y: function(x, y))(*tensors(x, y)).asnumpy()
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x.astype(np.float64), y.astype(np.float64)).astype(np.float32)
    known = ~np.isnan(expected)
    np.testing.assert_array_equal(np.isnan(actual), ~known)
    np.testing.assert_array_equal(np.signbit(actual[known]), np.signbit(expected[known]))
    np.testing.assert_array_max_ulp(actual[known], expected[known], 4)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_powers_with_a_constant_exponent(dtype):
    exponents = (0.5, -1, 3, 1.5, -0.5, -2, 4, 2.5, -1.5, -3)
    bits = np.random.default_rng(0).bytes(20_000 * np.dtype(dtype).itemsize)
    x = np.concatenate([np.frombuffer(bits, dtype), corners(dtype)])
    powers = ms.jit(lambda x: [x**exponent for exponent in exponents])(ms.Tensor(x))
    for power, exponent in zip(powers, exponents):
        with np.errstate(all="ignore"):
            wide = x.astype(np.longdouble)
            expected = np.power(wide, np.full_like(wide, exponent)).astype(dtype)
        actual, known = power.asnumpy(), ~np.isnan(expected)
        np.testing.assert_array_equal(np.isnan(actual), ~known)
        np.testing.assert_array_equal(np.signbit(actual[known]), np.signbit(expected[known]))
        np.testing.assert_array_max_ulp(actual[known], expected[known], 3)

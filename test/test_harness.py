"""The comparisons that the other tests rely on must be able to fail."""

import numpy as np
import pytest
from harness import assert_close, assert_close_in_norm, normal, sensitivity
from ml_dtypes import bfloat16


def test_zeros_do_not_pass_for_the_small_outputs_of_a_bfloat16_exp():
    x = np.linspace(-4, 4, 15)
    expected = np.exp(x).astype(bfloat16)
    flushed, two_ulps = np.where(x < -1, bfloat16(0), expected), 2**-6
    assert_close_in_norm(flushed, expected, two_ulps)
    for scale in (0, sensitivity(np.exp, x)):
        assert_close(np.nextafter(expected, bfloat16(0)), expected, two_ulps, scale=scale)
        with pytest.raises(AssertionError, match="6 of 15 elements differ"):
            assert_close(flushed, expected, two_ulps, scale=scale)


@pytest.mark.parametrize("compare", [assert_close, assert_close_in_norm])
@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (np.float32([np.nan, 1]), np.float32([1, 1])),
        (np.float32([1, 1]), np.float32([np.nan, 1])),
        (np.float32([np.inf, 1]), np.float32([-np.inf, 1])),
        (np.float32([np.inf, 2]), np.float32([np.inf, 1])),
        (np.float32([1e-44]), np.float32([0])),
        (np.float32([1]), np.float64([1])),
        (np.float32([1]), np.float32(1)),
        (np.complex64(1 + 1j), np.complex64(1 - 1j)),
        (np.int64(10**9), np.int64(10**9 + 1)),
        ([np.float32(1)], [np.float32(1)] * 2),
    ],
)
def test_what_differs_fails(actual, expected, compare):
    compare(expected, expected)
    with pytest.raises(AssertionError):
        compare(actual, expected)


def test_the_absolute_floor_is_the_spacing_of_subnormal_numbers():
    expected, spacing = np.float16([0, 1]), 2**-24
    assert_close(np.float16([spacing, 1]), expected, 2**-10)
    with pytest.raises(AssertionError):
        assert_close(np.float16([2 * spacing, 1]), expected, 2**-10)


def test_a_scale_applies_to_its_own_element_and_stops_at_the_largest():
    expected = np.array([0.0, 0.0, 1.0])
    assert_close(expected + [1e-6, 0, 0], expected, scale=np.array([1, 0, 0]))
    for error in ([0, 1e-6, 0], [1e-4, 0, 0]):
        with pytest.raises(AssertionError):
            assert_close(expected + error, expected, scale=np.array([1e9, 0, 0]))


def test_the_sensitivity_of_a_product_is_the_size_of_each_elements_terms():
    a, b = normal(3, 4) * np.float32([[1], [1e-10], [1e10]]), normal(4, 5)
    ratio = sensitivity(np.matmul, a, b) / (abs(a) @ abs(b))
    assert ratio.min() > 0.2 and ratio.max() <= 2

"""NumPy's reductions take a Tensor, such as the one that `array == tensor` gives."""

import numpy as np
import pytest

import msir as ms

ARRAY = np.array([[1, 2, 3], [4, 0, 6]], np.float32)
COMPILED = [np.all, np.any, np.max, np.amax, np.min, np.amin, np.sum, np.prod, np.mean]
OPTIONS = [{}, {"axis": 1}, {"axis": (0,), "keepdims": True}]


@pytest.mark.parametrize("function", [*COMPILED, np.std, np.var])
@pytest.mark.parametrize("dtype", [np.float32, np.int8, bool])
def test_eager_code_gets_numpys_result(function, dtype):
    array = ARRAY.astype(dtype)
    for options in OPTIONS:
        found, expected = function(ms.Tensor(array), **options), function(array, **options)
        assert type(found) is type(expected)
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("function", COMPILED)
def test_a_variable_is_reduced_in_the_graph(function):
    compiled = ms.jit(lambda t: [function(t, **options) for options in OPTIONS], backend="numpy")
    for found, options in zip(compiled(ms.Tensor(ARRAY)), OPTIONS):
        np.testing.assert_allclose(found.asnumpy(), function(ARRAY, **options), 1e-6, strict=True)


def test_a_comparison_with_an_array_decides_a_branch():
    def check(t):
        return 1 if np.all(ARRAY == t) else 2 if np.any(ARRAY == t) else 3  # noqa: SIM300

    tensors = [ms.Tensor(array) for array in (ARRAY, ARRAY * 2, ARRAY + 1)]
    for function in (check, ms.jit(check, backend="interp")):
        assert list(map(function, tensors)) == [1, 2, 3]


def test_a_sum_that_numpy_would_widen_is_refused_on_a_variable():
    with pytest.raises(TypeError, match="needs a constant"):
        ms.jit(lambda t: np.sum(t))(ms.Tensor([1, 2], ms.int8))

import numpy as np
import pytest
from scipy import stats

import msir as ms
from msir.common import initializer as init

SHAPE = (200, 50, 2, 2)
FAN_IN, FAN_OUT = 200, 800
CUT_AT_TWO = 0.8796
"""The standard deviation of a unit normal that is cut at -2 and 2."""


@pytest.mark.parametrize(
    ("kind", "sigma", "bound"),
    [
        ("normal", 0.01, None),
        ("uniform", 0.07 / 3**0.5, 0.07),
        ("TruncatedNormal", 0.01, None),
        (init.TruncatedNormal(0.01, 0, -0.02, 0.02), 0.01 * CUT_AT_TWO, 0.02),
        (init.TruncatedNormal(2, 0, -0.1, 0.1), 0.1 / 3**0.5, 0.1),
        ("xavier_uniform", (2 / (FAN_IN + FAN_OUT)) ** 0.5, (6 / (FAN_IN + FAN_OUT)) ** 0.5),
        (init.XavierNormal(3), 3 * (2 / (FAN_IN + FAN_OUT)) ** 0.5, None),
        (init.HeUniform(5**0.5), (3 * FAN_IN) ** -0.5, FAN_IN**-0.5),
        (init.HeNormal(mode="fan_out", nonlinearity="relu"), (2 / FAN_OUT) ** 0.5, None),
        (init.VarianceScaling(2.0), 0.1, 0.2 / CUT_AT_TWO),
    ],
)
def test_a_random_initializer_has_its_spread_and_its_bound(kind, sigma, bound):
    ms.set_seed(1)
    values = init.initializer(kind, SHAPE).asnumpy()
    assert values.dtype == np.float32
    assert abs(values.mean()) < sigma / 50
    assert values.std() == pytest.approx(sigma, rel=0.02)
    if bound is None:
        assert np.abs(values).max() > 3.5 * sigma
    else:
        assert np.abs(values).max() == pytest.approx(bound, rel=0.01)


@pytest.mark.parametrize(
    ("sigma", "mean", "a", "b"),
    [
        (1, 1, -2, 2),
        (0.5, 1, 0, 1),
        (0.02, 0, 0.2, 2),
        (0.01, 5, -2, 2),
        (1, 0, 3, 3.1),
        (1, 0, 0, np.inf),
    ],
)
def test_a_truncated_normal_is_cut_at_values_however_far_from_its_mean(sigma, mean, a, b):
    ms.set_seed(2)
    values = init.initializer(init.TruncatedNormal(sigma, mean, a, b), 4000, ms.float64).asnumpy()
    expected = stats.truncnorm((a - mean) / sigma, (b - mean) / sigma, mean, sigma)
    assert stats.kstest(values, expected.cdf).pvalue > 0.01


def test_the_output_bias_of_attention_starts_as_that_of_any_dense_layer():
    ms.set_seed(2)
    bias = ms.nn.MultiheadAttention(400, 2).out_proj.bias.asnumpy()
    assert stats.kstest(bias, stats.uniform(-1 / 20, 2 / 20).cdf).pvalue > 0.01


def test_the_structured_initializers():
    for rows, columns in (3, 5), (5, 3):
        matrix = init.initializer(init.Orthogonal(2.0), (rows, columns)).asnumpy()
        np.testing.assert_allclose(np.linalg.svd(matrix).S, 2, rtol=1e-5)
    assert (init.initializer("identity", (2, 3)).asnumpy() == np.eye(2, 3)).all()
    assert ((init.initializer(init.Sparse(0.3), (10, 4)).asnumpy() == 0).sum(0) == 3).all()
    x = ms.ops.randn(1, 4, 5, 5)
    assert (ms.nn.Conv2d(4, 4, 3, group=2, weight_init=init.Dirac(2))(x) == x).all()


def test_a_subclass_fills_the_array():
    class Count(init.Initializer):
        def _initialize(self, arr):
            arr[:] = np.arange(len(arr))

    assert init.initializer(Count(), 3, ms.int32).tolist() == [0, 1, 2]


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match="no initializer 'kaiming'.*henormal"):
        init.initializer("kaiming", (2, 2))

"""The random operators, by their distributions and by what must repeat."""

import math

import numpy as np
import pytest
from operators.staging import run

import msir as ms
from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.runtime.tensor.dispatch import apply

COUNT = 5000
SHAPES = [(), (2, 0), (3, 5)]


def distance(samples, distribution):
    """Kolmogorov's statistic, scaled so that 1 in 1,000 honest samples exceeds 1.95."""
    expected = np.array([distribution(value) for value in np.sort(samples.astype(float))])
    return np.abs(expected - (np.arange(COUNT) + 0.5) / COUNT).max() * math.sqrt(COUNT)


@pytest.fixture(autouse=True)
def seeded():
    ms.set_seed(0)


@pytest.mark.parametrize("dtype", [t.F16, t.F32, t.F64])
def test_floats_follow_their_distributions(dtype):
    uniform, normal = (
        np.asarray(apply(op, COUNT, dtype=dtype))
        for op in (ge.RandomUniform, ge.RandomStandardNormal)
    )
    assert uniform.dtype == normal.dtype == dtype.numpy
    assert uniform.min() >= 0 and uniform.max() < 1
    assert distance(uniform, lambda x: x) < 1.95
    assert distance(normal, lambda x: (1 + math.erf(x / math.sqrt(2))) / 2) < 1.95


@pytest.mark.parametrize("dtype", [t.I32, t.I64])
def test_integers_fill_their_range(dtype):
    def draw(low, high):
        return np.asarray(
            apply(ge.RandomUniformInt, COUNT, ms.Tensor(low, dtype), ms.Tensor(high, dtype))
        )

    values, counts = np.unique(draw(-2, 3), return_counts=True)
    assert values.tolist() == [-2, -1, 0, 1, 2]
    assert np.abs(counts - COUNT / 5).max() < 4 * math.sqrt(COUNT * 0.2 * 0.8)
    least, greatest = dtype.limits
    assert distance(draw(least, greatest), lambda x: (x - least) / (greatest - least)) < 1.95
    with pytest.raises(ValueError, match="needs min < max, got 3 and 3"):
        draw(3, 3)


def draws(shape, low, high):
    return (
        apply(ge.RandomUniform, shape, dtype=t.F32),
        apply(ge.RandomStandardNormal, shape, dtype=t.F64, seed=5, seed2=-1),
        apply(ge.RandomUniformInt, shape, low, high),
    )


def test_compiled_calls_continue_the_streams_of_eager_mode(backend):
    def sequence(function):
        ms.set_seed(1)
        return [
            [np.asarray(y) for group in function(ms.Tensor(0), ms.Tensor(10**9)) for y in group]
            for _ in range(2)
        ]

    def every_shape(low, high):
        return [draws(shape, low, high) for shape in SHAPES]

    eager, compiled = sequence(every_shape), sequence(ms.jit(every_shape))
    assert [y.shape for y in compiled[0]] == [shape for shape in SHAPES for _ in range(3)]
    for first, second in zip(*compiled):
        assert (first != second).all()
    for found, expected in zip(compiled[0] + compiled[1], eager[0] + eager[1], strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_a_module_without_state_draws_from_the_stream(backend):
    ((_, (found,)),) = run([ge.Node.of(ge.RandomUniform, [COUNT], {"dtype": t.F32})], [backend])
    assert distance(found, lambda x: x) < 1.95

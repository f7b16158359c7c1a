"""Transposed convolutions of random geometry, against a sum of one stamp for each input."""

import numpy as np
import pytest

import msir as ms
from msir.dialects import ge
from msir.lowering.driver import passes
from msir.runtime.functions.convolution import convolve, convolve_transposed


def stamped(x, weight, strides, pads, dilations, groups):
    sizes, (inputs, outputs) = weight.shape[2:], (x.shape[1] // groups, weight.shape[1])
    full = [
        (n - 1) * s + (k - 1) * d + 1 for n, k, s, d in zip(x.shape[2:], sizes, strides, dilations)
    ]
    y = np.zeros((len(x), groups, outputs, *full), x.dtype)
    x, weight = (
        x.reshape(len(x), groups, inputs, *x.shape[2:]),
        weight.reshape(groups, inputs, outputs, *sizes),
    )
    for tap in np.ndindex(sizes):
        cells = [
            slice(j * d, j * d + (n - 1) * s + 1, s)
            for j, d, n, s in zip(tap, dilations, x.shape[3:], strides)
        ]
        y[(..., *cells)] += np.einsum("ngi...,gio->ngo...", x, weight[(..., *tap)])
    kept = [slice(before, n - after) for n, (before, after) in zip(full, pads)]
    return y.reshape(len(y), -1, *full)[(..., *kept)]


def drawn(seed):
    """Small integers, whose sums are exact in any order."""
    rng, count = np.random.default_rng(seed), seed % 3 + 1
    extents, sizes, strides, dilations = (
        tuple(rng.integers(1, most, count, endpoint=True).tolist()) for most in (7, 5, 4, 3)
    )
    full = [(n - 1) * s + (k - 1) * d + 1 for n, k, s, d in zip(extents, sizes, strides, dilations)]
    pads = [tuple(rng.integers(0, (n + 1) // 2, 2).tolist()) for n in full]
    groups, outputs = int(rng.integers(1, 3)), int(rng.choice([1, 3, 32]))
    x = rng.integers(-3, 4, (2, groups * 2, *extents)).astype(np.float32)
    weight = rng.integers(-3, 4, (groups * 2, outputs, *sizes)).astype(np.float32)
    return x, weight, (strides, pads, dilations, groups)


@pytest.mark.parametrize(
    "seed", [*range(21), *(pytest.param(n, marks=pytest.mark.slow) for n in range(21, 45))]
)
def test_eager(seed):
    x, weight, geometry = drawn(seed)
    y = convolve_transposed(ms.Tensor(x), ms.Tensor(weight), None, *geometry)
    np.testing.assert_array_equal(y.asnumpy(), stamped(x, weight, *geometry), strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(45, 54))
def test_compiled_and_as_an_input_gradient(seed):
    x, weight, geometry = drawn(seed)
    expected = stamped(x, weight, *geometry)

    @ms.jit
    def both(x, weight, image):
        pullback = ms.vjp(lambda a: convolve(a, weight, None, *geometry), image)[1]
        return convolve_transposed(x, weight, None, *geometry), pullback(x)[0]

    for y in both(*map(ms.Tensor, (x, weight, expected))):
        np.testing.assert_array_equal(y.asnumpy(), expected, strict=True)


def test_one_compilation_serves_every_size():
    geometry = (2, 3), [(1, 1), (0, 2)], (1, 1), 1
    rng = np.random.default_rng(0)
    weight = rng.integers(-3, 4, (2, 3, 4, 4)).astype(np.float32)
    layer = ms.jit(
        lambda x: convolve_transposed(x, ms.Tensor(weight), None, *geometry), backend="numpy"
    )
    layer = ms.enable_dynamic(x=ms.Tensor(shape=[None, 2, None, None], dtype=ms.float32))(layer)
    for shape in [(2, 2, 5, 4), (3, 2, 2, 7), (1, 2, 1, 1)]:
        x = rng.integers(-3, 4, shape).astype(np.float32)
        np.testing.assert_array_equal(layer(ms.Tensor(x)).asnumpy(), stamped(x, weight, *geometry))


@pytest.mark.parametrize("count", [1, 2, 3])
def test_each_tap_is_multiplied_once_for_each_input(count):
    geometry = (2,) * count, [(1, 0)] * count, (1,) * count, 1
    x, weight = ms.ops.ones((1, 1, *[8] * count)), ms.ops.ones((1, 1, *[3] * count))
    module = ms.jit(lambda x, w: convolve_transposed(x, w, None, *geometry)).lower(x, weight).ge
    products = 0
    for op in passes.run(passes.parse_passes("ge-decompose"), module.clone()).walk():
        if isinstance(op, ge.Contract):
            terms = ge.Contract.terms(op.node().attrs["equation"])
            extents = {
                c: n
                for term, x in zip(terms, op.operands)
                for c, n in zip(term, x.type.get_shape())
            }
            products += np.prod([*extents.values()])
    assert products == x.size * weight.size

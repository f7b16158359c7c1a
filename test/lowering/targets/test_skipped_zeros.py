"""Products that skip the blocks in which masked attention's weights are zeros."""

import numpy as np
import pytest
from harness import assert_close, normal, tensors

import msir as ms
from msir import ops
from msir.dialects.text import to_text
from msir.lowering.driver import passes

LENGTH = 300
ROWS, COLUMNS = np.indices((LENGTH, LENGTH))
MASKS = {"causal": COLUMNS <= ROWS, "window": abs(ROWS - COLUMNS) < 20, "padding": COLUMNS < 100}


def attend(bias, q, k, v):
    return ops.softmax(q @ k.swapaxes(-1, -2) / 8 + bias) @ v


def operands(mask):
    bias = np.where(mask, 0, -np.inf).astype(np.float32)
    return bias, *(normal(2, len(mask), 32, seed=seed) for seed in range(3))


def weights_of(bias, q, k):
    weights = np.exp(np.float64(q) @ k.swapaxes(1, 2) / 8 + bias)
    return weights / weights.sum(-1, keepdims=True)


def test_skipped_blocks_give_what_their_products_would():
    compiled = ms.jit(attend)
    lowered = compiled.lower(*tensors(*operands(MASKS["causal"]))).loop
    assert "in [128] skip_masked" in to_text(passes.run([passes.ToNative()], lowered))
    for mask in MASKS.values():
        bias, q, k, v = operands(mask)
        v[0, 200, 3], v[1, 130, 7] = np.nan, np.inf
        with np.errstate(invalid="ignore"):
            expected = np.float32(weights_of(bias, q, k) @ v)
        assert_close(compiled(*tensors(bias, q, k, v)), expected, scale=1)


@pytest.mark.slow
def test_gradients_at_changing_lengths():
    slopes = ms.jit(ms.grad(lambda *xs: (attend(*xs) ** 2).sum() / 2, (1, 2, 3)))
    for length in (260, 300, 256, 130):
        bias, q, k, v = operands(MASKS["causal"][:length, :length])
        weights = weights_of(bias, q, k)
        dy = weights @ v
        d_weights = dy @ v.swapaxes(1, 2)
        d_scores = weights * (d_weights - (weights * d_weights).sum(-1, keepdims=True)) / 8
        expected = d_scores @ k, d_scores.swapaxes(1, 2) @ q, weights.swapaxes(1, 2) @ dy
        for found, wanted in zip(slopes(*tensors(bias, q, k, v)), expected):
            assert_close(found, np.float32(wanted), scale=abs(wanted).max())

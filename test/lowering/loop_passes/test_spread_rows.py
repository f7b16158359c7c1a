"""Matrix-vector products whose tiles take their rows from separate sections."""

import numpy as np
import pytest
from harness import assert_close_in_norm, normal, tensors

import msir as ms


@pytest.mark.parametrize("rows, vectors", [(203, 1), pytest.param(510, 2, marks=pytest.mark.slow)])
def test_rows_beyond_the_equal_sections_are_computed_too(rows, vectors):
    w, x, b = normal(rows, 300), normal(vectors, 300), normal(rows)
    found = ms.jit(lambda w, x, b: x @ w.T + b)(*tensors(w, x, b)).asnumpy()
    assert_close_in_norm(found, (x.astype(np.float64) @ w.T + b).astype(np.float32))

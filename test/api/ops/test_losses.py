"""Cross entropy among many classes, which looks its targets up, against NumPy in float64."""

import numpy as np
import pytest
from harness import assert_close, normal, tensors

import msir as ms
from msir import ops

LOGITS, LABELS = normal(4, 300) * 5 + 1000, np.int32([299, -100, 0, 299])
LOGITS[0, :100] = -np.inf


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_the_loss_and_its_gradient(reduction, backend):
    logs = LOGITS - np.logaddexp.reduce(LOGITS.astype(np.float64), 1, keepdims=True)
    chosen = LABELS[:, None] == np.arange(300)
    losses = -np.where(chosen, logs, 0).sum(1)
    gradient = np.exp(logs) * chosen.any(1, keepdims=True) - chosen
    count = 3 if reduction == "mean" else 1
    expected = losses if reduction == "none" else losses.sum() / count, gradient / count
    function = ms.value_and_grad(lambda x, y: ops.cross_entropy(x, y, reduction=reduction))
    for run in (function, ms.jit(function)):
        assert_close(run(*tensors(LOGITS, LABELS)), [np.float32(part) for part in expected])


@pytest.mark.parametrize("label", [-1, 300])
def test_a_target_that_is_no_class_is_refused(label, backend):
    with pytest.raises(IndexError, match="a target is out of range for 300 classes"):
        ms.jit(lambda x, y: ops.cross_entropy(x, y))(*tensors(LOGITS[:1], np.int32([label])))

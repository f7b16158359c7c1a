"""What the functions refuse, and how they say so."""

import numpy as np
import pytest

import msir as ms
import msir.numpy as mnp
from msir import ops

x = ms.Tensor(np.arange(6, dtype=np.float32).reshape(2, 3))
image = ms.Tensor(np.ones((1, 2, 4, 4), np.float32))


@pytest.mark.parametrize(
    ("owner", "typo", "nearest"),
    [
        (ops, "sofmax", "softmax"),
        (ops.operations, "ReduceSun", "ReduceSum"),
        (ops.functional, "reshap", "reshape"),
        (ops.composite, "HyperMapp", "HyperMap"),
        (mnp, "concatenat", "concatenate"),
        (ms.dtype, "flaot32", "float32"),
        (ms.Tensor, "unsqueze", "unsqueeze"),
        (x, "masked_fil", "masked_fill"),
        (ms.Parameter(x), "set_dat", "set_data"),
    ],
)
def test_an_unknown_name_offers_the_nearest(owner, typo, nearest):
    with pytest.raises(
        AttributeError, match=f"does not offer '{typo}'; the nearest name is '{nearest}'"
    ):
        getattr(owner, typo)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ops.conv2d(image, image, padding=1), ValueError, "needs pad_mode='pad'"),
        (lambda: ops.conv2d(image, image[:, :1]), ValueError, "does not fit an input"),
        (lambda: ops.Conv2D(3, 4)(image, image), ValueError, "does not have 3 kernels"),
        (lambda: ops.interpolate(image, 2, 2.0), ValueError, "exactly one of"),
        (
            lambda: ops.interpolate(image, 2, align_corners=True),
            ValueError,
            "takes no align_corners",
        ),
        (lambda: ops.pad(x, (3, 0), "reflect"), ValueError, "cannot reflect"),
        (lambda: ops.split(x, [1, 1], 1), ValueError, "cannot split"),
        (lambda: mnp.split(x, 2, 1), ValueError, "equal pieces"),
        (lambda: mnp.pad(x, 1, "mean"), NotImplementedError, "has the modes"),
        (lambda: mnp.array([2**40]), OverflowError, "32 bits"),
        (lambda: ops.gather(x, ms.Tensor([2]), 0), IndexError, "out of range"),
        (lambda: ops.narrow(x, 1, 2, 2), ValueError, "do not fit"),
        (lambda: ops.cross_entropy(x, ms.Tensor([0, 3])), IndexError, "out of range for 3 classes"),
        (lambda: ops.mse_loss(x, x, "avg"), ValueError, "reduction must be"),
        (lambda: ops.concat([x], 5), ValueError, "axis 5 is out of range"),
        (lambda: mnp.expand_dims(x, (0, 0)), ValueError, "twice"),
        (lambda: ops.diag_embed(x[0, 0]), ValueError, "rank of at least 1"),
        (lambda: ops.embedding(ms.Tensor([0]), x, 7), ValueError, "padding_idx 7"),
        (lambda: ops.searchsorted(x, x[:1]), ValueError, "do not fit rows"),
        (lambda: ops.randn(2, dtype=ms.int32), TypeError, "float dtype"),
        (lambda: ops.randint(0, 300, (2,), dtype=ms.uint8), ValueError, "does not fit in UInt8"),
        (lambda: ops.rot90(x, 1, (0,)), ValueError, "two axes"),
        (lambda: ops.bidense(x, x, x), ValueError, "does not fit inputs"),
        (lambda: ops.cross(x, x, 5), ValueError, "axis 5 is out of range"),
        (lambda: ops.Add(1), TypeError, "argument"),
        (lambda: x.sum(axis=0, dim=1), TypeError, "two names"),
        (lambda: x.copy().add_(ops.ones((2, 2, 3))), ValueError, "cannot be stored"),
        (lambda: ms.Tensor(shape=(2,), dtype=ms.float32), ValueError, "an initializer"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()

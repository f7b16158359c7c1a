"""`to_float` in a program's own Cell. The dtypes are those of MindSpore 2.10, in both of its modes."""

import numpy as np
import pytest
from harness import assert_close

import msir as ms
from msir import nn, ops

THIRD, HALF_THIRD = np.float32([1 / 3, 1 / 3]), np.float16([1 / 3, 1 / 3])


class Stored(nn.Cell):
    def __init__(self):
        super().__init__()
        self.weight, self.constant = ms.Parameter(THIRD), ms.Tensor(THIRD)


class Arithmetic(Stored):
    def construct(self, x):
        return (
            x + self.weight,
            self.weight * 2,
            ops.Mul()(x, self.constant),
            ops.concat((x, self.constant)),
            self.weight.reshape(2),
        )


class Updating(Stored):
    def construct(self, x):
        ops.assign_add(self.weight, x)
        self.weight.add_(x)
        return x


@pytest.fixture(params=[ms.GRAPH_MODE, ms.PYNATIVE_MODE], autouse=True)
def mode(request):
    ms.set_context(mode=request.param, compat="mindspore")
    ms.set_context(backend="numpy")


def test_arithmetic_casts_stored_tensors():
    x = np.float16([1, 2])
    expected = x + HALF_THIRD, HALF_THIRD * 2, x * HALF_THIRD, np.append(x, HALF_THIRD), THIRD
    net = Arithmetic().to_float(ms.float16)
    for found, wanted in zip(net(ms.Tensor([1.0, 2.0])), expected, strict=True):
        assert_close(found, wanted, 0)
    ms.set_context(compat="msir")
    assert_close(net(ms.Tensor([1.0, 2.0]))[0], x + THIRD, 0)


def test_an_update_does_not_round_its_parameter():
    net, x = Updating().to_float(ms.float16), np.float32([1, 2])
    net(ms.Tensor(x))
    assert_close(net.weight, THIRD + x + x, 0)

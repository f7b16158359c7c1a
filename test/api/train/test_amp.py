"""1 + 2**-12 is 1 in float16, which shows where each level rounds."""

import pytest

import msir as ms
from msir import amp, nn, ops

FINE = 1 + 2**-12


@pytest.fixture(params=["eager", "compiled"])
def run(request):
    return ms.jit(backend="numpy") if request.param == "compiled" else lambda function: function


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.fc = nn.Dense(1, 1, "ones", has_bias=False)
        self.product = ms.jit(ops.matmul, backend="numpy")

    def construct(self, x):
        y = self.fc(x)
        return y, ops.MatMul()(x, x), self.product(x, x), x + 0, ops.concat([y, x]), ops.exp(y * 12)


def outputs(run, net):
    return run(net)(ms.Tensor([[FINE]]))


def test_o1_rounds_the_white_list_and_gives_float32(run):
    net = Net()
    assert outputs(run, net)[2].item() > 1
    assert amp.auto_mixed_precision(net, "O1") is net
    found = outputs(run, net)
    assert [y.item() for y in found[:4]] == [1, 1, 1, FINE]
    assert {y.dtype for y in found} == {ms.float32}


def test_auto_lowers_products_widens_exp_and_promotes(run):
    found = outputs(run, amp.auto_mixed_precision(Net(), "auto"))
    assert [y.dtype for y in found] == [ms.float16] * 3 + [ms.float32] * 3
    assert found[4].tolist() == [[1], [FINE]]
    assert found[5].item() == pytest.approx(162754.79)


def test_to_float_takes_precedence_over_auto(run):
    net = Net()
    net.fc.to_float(ms.float32)
    assert outputs(run, amp.auto_mixed_precision(net, "auto"))[0].item() == FINE


def test_custom_lists(run):
    white = outputs(run, amp.custom_mixed_precision(Net(), white_list=[nn.Dense]))
    assert (white[0].item(), white[1].item() > 1) == (1, True)
    black = outputs(run, amp.custom_mixed_precision(Net(), black_list=[nn.Dense]))
    assert black[3].item() == 1 and black[5].item() == pytest.approx(162754.79)
    with pytest.raises(ValueError, match="either"):
        amp.custom_mixed_precision(Net())


@pytest.mark.parametrize("level", ["O1", "auto"])
def test_weights_get_float32_gradients(run, level):
    net = amp.auto_mixed_precision(nn.Dense(1, 1, "ones", "zeros"), level)
    gradient = run(ms.grad(net, None, net.weight))(ms.Tensor([[3.0]]))
    assert (gradient.dtype, gradient.item()) == (ms.float32, 3)


def test_the_dynamic_scaler_follows_mindspore_in_one_compilation():
    scaler, scales = amp.DynamicLossScaler(8, 2, 2), []
    adjust = ms.jit(lambda finite: scaler.adjust(finite), backend="numpy")
    for finite in (1, 1, 1, 0, 1, 1, 0, 0, 0, 0, 0):
        adjust(ms.Tensor(bool(finite)))
        scales.append(scaler.scale_value.item())
    assert scales == [8, 16, 16, 8, 8, 16, 8, 4, 2, 1, 1]
    assert adjust.explain() == "1: the first call"


def test_a_scaler_keeps_dtypes_and_structure(run):
    scaler, x = amp.StaticLossScaler(4), ms.Tensor(2, ms.float16)
    scaled, unscaled = run(lambda x: (scaler.scale(x), scaler.unscale([x, x])))(x)
    assert (scaled.dtype, scaled, unscaled) == (ms.float16, 8, [0.5, 0.5])

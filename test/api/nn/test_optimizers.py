"""Options that MindSpore 2.10 lacks or ignores on a CPU, against their published formulas."""

import numpy as np
import pytest
from harness import assert_close, normal

import msir as ms
from msir import nn

START, GRADIENTS = normal(2, 3), normal(3, 2, 3)


def trained(make):
    weight = ms.Parameter(START, "weight")
    step = ms.jit(make([weight]))
    for gradient in GRADIENTS:
        step((ms.Tensor(gradient),))
    return weight


def test_nesterov_momentum_looks_a_step_ahead():
    weight, velocity = START, 0
    for gradient in GRADIENTS:
        velocity = 0.9 * velocity + gradient
        weight = weight - 0.1 * (gradient + 0.9 * velocity)
    assert_close(trained(lambda weights: nn.Momentum(weights, 0.1, 0.9, use_nesterov=True)), weight)


def test_adagrad_can_leave_its_sums_alone():
    assert_close(
        trained(lambda weights: nn.Adagrad(weights, 4.0, 0.1, False)),
        START - 0.05 * GRADIENTS.sum(0),
    )


def test_centralization_takes_the_mean_from_each_row():
    total = GRADIENTS.sum(0)
    weight = trained(
        lambda weights: nn.SGD([{"params": weights, "grad_centralization": True}], 1.0)
    )
    assert_close(weight, START - total + total.mean(1, keepdims=True))


def test_lamb_moves_a_weight_by_a_share_of_its_norm():
    weight, mean, square = START, 0, 0
    for count, gradient in enumerate(GRADIENTS, 1):
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        update = (
            mean / (1 - 0.9**count) / (np.sqrt(square / (1 - 0.99**count)) + 0.01) + 0.2 * weight
        )
        weight = weight - 0.1 * np.linalg.norm(weight) / np.linalg.norm(update) * update
    assert_close(trained(lambda weights: nn.Lamb(weights, 0.1, 0.9, 0.99, 0.01, 0.2)), weight)


def test_rmsprop_adds_epsilon_under_the_root_at_every_element():
    weight = ms.Parameter(np.zeros(9, np.float32), "weight")
    nn.RMSProp([weight], 1.0, epsilon=0.1)((ms.ops.full((9,), 2.0),))
    assert_close(weight, np.full(9, -2 / np.sqrt(0.9 + 0.1 * 2**2 + 0.1), np.float32))


@pytest.mark.parametrize(
    ("kind", "moves"),
    [
        (nn.Adam, [0.1, 0.1, 0]),
        (nn.AdaMax, [0.1, 0.1, 0]),
        (nn.AdamWeightDecay, [0.316, 0.307, 0]),
        (nn.Lamb, [0.1225, 0.1225, 0]),
    ],
)
def test_a_small_or_zero_gradient_moves_a_float16_weight_as_the_formula_says(kind, moves):
    weight = ms.Parameter(np.ones(3, np.float16), "weight")
    ms.jit(kind([weight], 0.1))((ms.Tensor([1, 1e-3, 0], ms.float16),))
    assert_close(weight, 1 - np.float16(moves), 1e-3)


def test_ftrl_shrinks_both_signs_alike():
    weight = ms.Parameter([0.0, 0.0, 0.0])
    nn.FTRL([weight], 0.0, 0.5, l1=1.0)((ms.Tensor([4.0, -4.0, 0.5]),))
    # The linear term is the gradient, so w = (sign(g) * l1 - g) / (|g| / rate).
    assert weight.tolist() == [-0.375, 0.375, 0]


@pytest.mark.parametrize(("use_clip", "trust"), [(False, 0.1 * 5 / (13 + 0.2 * 5)), (True, 1)])
def test_lars_scales_by_the_ratio_of_the_norms(use_clip, trust):
    weight, bias = ms.Parameter([3.0, 4.0], "weight"), ms.Parameter([1.0], "bias")
    inner = nn.Momentum([weight, bias], 0.01, 0.9, weight_decay=0.2, loss_scale=2.0)
    step = nn.LARS(inner, 1e-9, 0.1, use_clip)
    ms.jit(step, backend="numpy")((ms.Tensor([10.0, 24.0]), ms.Tensor([2.0])))
    expected = np.array([3, 4]) - 0.01 * trust * np.array([5 + 0.2 * 3, 12 + 0.2 * 4])
    np.testing.assert_allclose(weight, expected, rtol=1e-6)
    assert bias.item() == pytest.approx(0.99)

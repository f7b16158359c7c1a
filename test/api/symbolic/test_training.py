"""Training steps, transforms and views at several sizes, from one symbolic compilation."""

import numpy as np
import pytest
from harness import normal

import msir as ms
from msir import Tensor, mint, nn, ops
from msir.runtime.settings import settings

SIZES = [(4, 6), (5, 9), (3, 7), (8, 12)]


def assert_one_symbolic_compilation(compiled):
    _, second = compiled.explain().splitlines()
    assert "compiled for the shapes" in second


class Tagger(nn.Cell):
    def __init__(self):
        super().__init__()
        self.first, self.norm = nn.Dense(3, 4), nn.BatchNorm1d(4)
        self.recurrent, self.last = nn.GRU(4, 4, batch_first=True), nn.Dense(4, 2)

    def construct(self, x):
        hidden = self.norm(self.first(x).swapaxes(1, 2)).swapaxes(1, 2)
        return self.last(self.recurrent(hidden)[0])


def trained(make_optimizer, adjust, prepare):
    """The losses and the weights after a step at each size, and the step."""
    ms.set_seed(1)
    net = Tagger().set_train()
    adjust(net)
    optimizer = make_optimizer(net.trainable_params())

    def loss_of(x, labels):
        counted = labels >= 0
        return ops.cross_entropy(net(x)[counted], labels[counted])

    gradient = ms.value_and_grad(loss_of, None, net.trainable_params())

    @prepare
    def step(x, labels):
        loss, gradients = gradient(x, labels)
        optimizer(ops.clip_by_global_norm(gradients))
        return loss

    labels = (np.arange(b * t, dtype=np.int32).reshape(b, t) % 3 - 1 for b, t in SIZES)
    losses = [step(Tensor(normal(*y.shape, 3)), Tensor(y)) for y in labels]
    return [x.asnumpy() for x in (*losses, *net.get_parameters())], step


def with_hook(net):
    net.last.register_backward_hook(lambda cell, dxs, dys: (dxs[0] / dxs[0].shape[1],))


@pytest.mark.parametrize(
    ("make_optimizer", "adjust"),
    [
        (lambda weights: nn.Momentum(weights, 0.1, 0.9), with_hook),
        pytest.param(
            lambda weights: mint.optim.AdamW(weights, 0.01, eps=1e-3),
            lambda net: net.recurrent.recompute(),
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_training_step_on_the_tokens_that_count(make_optimizer, adjust):
    settings.backend = "numpy"
    expected, _ = trained(make_optimizer, adjust, lambda step: step)
    found, step = trained(make_optimizer, adjust, ms.jit)
    assert_one_symbolic_compilation(step)
    for got, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)


def test_writes_through_views():
    def written(x):
        y = x.copy()
        y.swapaxes(0, 1)[1:].mul_(2)
        y.view(-1)[::2] = 0
        y.narrow(1, 1, y.shape[1] - 2).add_(1)
        y.diagonal().fill_(7)
        y.chunk(2, 1)[1].sub_(3)
        return y

    settings.compat, compiled = "mindspore", ms.jit(written, backend="numpy")
    for shape in SIZES:
        expected = normal(*shape)
        found = compiled(Tensor(expected))
        expected.T[1:] *= 2
        expected.reshape(-1)[::2] = 0
        expected[:, 1:-1] += 1
        np.fill_diagonal(expected, 7)
        expected[:, -(-shape[1] // 2) :] -= 3
        np.testing.assert_array_equal(found, expected)
    assert_one_symbolic_compilation(compiled)


def test_a_reshape_to_the_shape_of_another_argument():
    compiled = ms.jit(lambda x, y: x.reshape(y.shape) + y, backend="numpy")
    for batch, height, width in [(2, 3, 4), (3, 5, 7), (4, 6, 2), (5, 2, 9)]:
        x, y = normal(batch, height * width), normal(batch, height, width, seed=1)
        np.testing.assert_array_equal(compiled(Tensor(x), Tensor(y)), x.reshape(y.shape) + y)
    assert_one_symbolic_compilation(compiled)


def test_a_run_time_check_names_the_real_extent():
    compiled = ms.jit(lambda x, start: x.narrow(0, start, 2), backend="numpy")
    for count in (4, 5):
        compiled(Tensor(normal(count, 3)), Tensor(0))
    with pytest.raises(ValueError, match=r"2 slices from 6 do not fit axis 0 of shape \(7, 3\)"):
        compiled(Tensor(normal(7, 3)), Tensor(6))
    assert_one_symbolic_compilation(compiled)

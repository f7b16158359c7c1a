"""The workloads in PyTorch: eager, or with `--variant compile` through torch.compile."""

import torch
import torch.nn.functional as F
from with_torch import runner

from suites.transforms import conv_layers, layers


def mlp(x, weights):
    for weight, bias in zip(weights[:-2:2], weights[1:-2:2]):
        x = torch.tanh(weight @ x + bias)
    return weights[-2] @ x + weights[-1]


def example_gradients(draws, batch, *widths):
    def loss(weights, x, y):
        return ((mlp(x, weights) - y) ** 2).sum()

    def function(x, y, *weights):
        return torch.func.vmap(torch.func.grad(loss), (None, 0, 0))(weights, x, y)

    inputs = draws.array(batch, widths[0]), draws.array(batch, widths[-1])
    run = runner(function, *inputs, *layers(draws, widths))
    return lambda: run()[0]


def clipped_conv_gradients(draws, batch, side, *channels):
    def loss(weights, x, y):
        x = x[None]
        for weight in weights[:2]:
            x = F.relu(F.conv2d(x, weight, None, 2, 1))
        return ((weights[2] @ x.reshape(-1) - y) ** 2).sum()

    def clipped(weights, x, y):
        flat = torch.cat([g.reshape(-1) for g in torch.func.grad(loss)(weights, x, y)])
        return flat / (1 + (flat * flat).sum()).sqrt()

    def function(x, y, *weights):
        return torch.func.vmap(clipped, (None, 0, 0))(weights, x, y).sum(0)

    inputs = draws.array(batch, 1, side, side), draws.array(batch, 10)
    return runner(function, *inputs, *conv_layers(draws, side, *channels))


def jacobian(draws, transform, *widths):
    def function(x, *weights):
        return getattr(torch.func, transform)(mlp)(x, weights)

    return runner(function, draws.array(widths[0]), *layers(draws, widths))


def hessian(draws, *widths):
    def function(x, *weights):
        return torch.func.jacfwd(torch.func.jacrev(mlp))(x, weights)

    return runner(function, draws.array(widths[0]), *layers(draws, widths))


def transposed(draws, shape, weight_shape, stride, padding, groups):
    x, weight = draws.array(*shape), torch.as_tensor(draws.weight(*weight_shape))
    convolve = getattr(F, f"conv_transpose{len(shape) - 2}d")
    return runner(lambda x: convolve(x, weight, None, stride, padding, 0, groups), x)


def input_gradient(draws, shape, weight_shape, stride):
    weight = torch.as_tensor(draws.weight(*weight_shape))
    dy = draws.array(shape[0], weight_shape[0], *(n // stride for n in shape[2:]))
    return runner(lambda dy: torch.nn.grad.conv2d_input(shape, weight, dy, stride, 1), dy)

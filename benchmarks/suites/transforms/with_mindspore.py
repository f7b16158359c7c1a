"""The workloads as MindSpore programs."""

import mindspore as ms
from mindspore import Parameter, Tensor, nn, ops
from with_mindspore import runner

from suites.transforms import conv_layers, layers


def mlp(x, weights):
    for weight, bias in zip(weights[:-2:2], weights[1:-2:2]):
        x = ops.tanh(ops.matmul(weight, x) + bias)
    return ops.matmul(weights[-2], x) + weights[-1]


def example_gradients(draws, batch, *widths):
    def loss(weights, x, y):
        return ((mlp(x, weights) - y) ** 2).sum()

    @ms.jit
    def function(x, y, *weights):
        return ms.vmap(ms.grad(loss), (None, 0, 0))(weights, x, y)

    inputs = draws.array(batch, widths[0]), draws.array(batch, widths[-1])
    arguments = [Tensor(array) for array in (*inputs, *layers(draws, widths))]
    return lambda: function(*arguments)[0]


def clipped_conv_gradients(draws, batch, side, *channels):
    def loss(weights, x, y):
        x = x[None]
        for weight in weights[:2]:
            x = ops.relu(ops.conv2d(x, weight, None, 2, "pad", 1))
        return ((ops.matmul(weights[2], x.reshape(-1)) - y) ** 2).sum()

    def clipped(weights, x, y):
        flat = ops.cat([g.reshape(-1) for g in ms.grad(loss)(weights, x, y)])
        return flat / ops.sqrt(1 + (flat * flat).sum())

    @ms.jit
    def function(x, y, *weights):
        return ms.vmap(clipped, (None, 0, 0))(weights, x, y).sum(0)

    inputs = draws.array(batch, 1, side, side), draws.array(batch, 10)
    return runner(function, *inputs, *conv_layers(draws, side, *channels))


def jacobian(draws, transform, *widths):
    derivative = getattr(ms, transform)(mlp)

    @ms.jit
    def function(x, *weights):
        return derivative(x, weights)

    return runner(function, draws.array(widths[0]), *layers(draws, widths))


def hessian(draws, *widths):
    @ms.jit
    def function(x, *weights):
        return ms.jacfwd(ms.jacrev(mlp))(x, weights)

    return runner(function, draws.array(widths[0]), *layers(draws, widths))


def transposed(draws, shape, weight_shape, stride, padding, groups):
    x, (inputs, outputs, size, *_) = draws.array(*shape), weight_shape
    kind = getattr(nn, f"Conv{len(shape) - 2}dTranspose")
    layer = kind(inputs, outputs * groups, size, stride, "pad", padding, group=groups)
    layer.weight.set_data(Tensor(draws.weight(*weight_shape).reshape(layer.weight.shape)))
    return runner(layer, x)


def input_gradient(draws, shape, weight_shape, stride):
    weight = Parameter(draws.weight(*weight_shape))
    dy = draws.array(shape[0], weight_shape[0], *(n // stride for n in shape[2:]))

    @ms.jit
    def function(dy):
        _, pullback = ms.vjp(
            lambda x: ops.conv2d(x, weight, None, stride, "pad", 1), ops.zeros(shape)
        )
        return pullback(dy)[0]

    return runner(function, dy)

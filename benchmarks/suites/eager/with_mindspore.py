"""The eager workloads as MindSpore programs."""

import mindspore as ms
import workloads as w
from mindspore import Tensor, nn, ops
from with_mindspore import Encoder, conv, conv_norm, dense, perceptron

# The module of the layers chooses graph mode.
ms.set_context(mode=ms.PYNATIVE_MODE)


def trainer(net, loss_fn, optimizer, *arrays):
    x, y = map(Tensor, arrays)
    net.set_train()
    loss_and_gradients = ms.value_and_grad(lambda: loss_fn(net(x), y), None, optimizer.parameters)

    def step():
        loss, gradients = loss_and_gradients()
        optimizer(gradients)
        return loss

    return step


def mlp_step(draws, batch, *widths):
    net = perceptron(draws, *widths)
    optimizer = nn.Adam(net.trainable_params(), w.LEARNING_RATE)
    data = draws.array(batch, widths[0]), draws.labels(batch)
    return trainer(net, nn.CrossEntropyLoss(), optimizer, *data)


def cnn_step(draws, batch, side, narrow, wide):
    net = nn.SequentialCell(
        [
            *(conv(draws, 3, narrow, 3), nn.ReLU(), nn.MaxPool2d(2, 2)),
            *(*conv_norm(draws, narrow, wide, 3), nn.ReLU(), nn.MaxPool2d(2, 2)),
            *(nn.Flatten(), dense(draws, wide * (side // 4) ** 2, 10)),
        ]
    )
    optimizer = nn.Momentum(net.trainable_params(), w.LEARNING_RATE, 0.9)
    data = draws.array(batch, 3, side, side), draws.labels(batch)
    return trainer(net, nn.CrossEntropyLoss(), optimizer, *data)


def encoder_step(draws, batch, length, heads, depth):
    net = Encoder(draws, heads, depth)
    optimizer = nn.SGD(net.trainable_params(), w.LEARNING_RATE)
    data = (draws.array(batch, length, heads * depth) for _ in "xy")
    return trainer(net, nn.MSELoss(), optimizer, *data)


def small_operations(draws, rows, width):
    x, y, matrix = map(Tensor, (*draws.array(2, rows, width), draws.weight(width, width)))

    def run():
        mixed = ops.relu(x * 2 + y) @ matrix
        weights = ops.softmax(mixed - mixed.mean(), -1)
        return (ops.tanh(weights * x)[1:].reshape(-1) / 3).sum()

    return run


def row_writes(draws, rows, width):
    table, row = Tensor(draws.array(rows, width)), Tensor(draws.array(width))

    def run():
        for at in range(1, rows):
            table[at] = table[at - 1] * 0.5 + row
        return table

    return run

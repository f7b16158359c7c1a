"""One training step of a small CNN from fixed weights.

Run with MindSpore 2.10 itself, it wrote digits_step.npz: `python digits_step.py digits_step.npz`.
"""

import sys

import mindspore as ms
import numpy as np
from mindspore import nn


def step(compiled):
    """The loss, the gradients, and the weights after Adam's update."""
    rng = np.random.RandomState(0)
    net = nn.SequentialCell(
        nn.Conv2d(1, 4, 3, has_bias=True),
        nn.ReLU(),
        nn.Conv2d(4, 6, 3, has_bias=True),
        nn.ReLU(),
        nn.MaxPool2d(2, 2),
        nn.Flatten(),
        nn.Dense(6 * 4 * 4, 10),
    )
    for weight in net.trainable_params():
        weight.set_data(ms.Tensor(rng.normal(0, 0.3, weight.shape), ms.float32))
    loss_fn, optimizer = nn.CrossEntropyLoss(), nn.Adam(net.trainable_params(), 0.01)

    def forward(x, y):
        return loss_fn(net(x), y)

    loss_and_gradients = ms.value_and_grad(forward, None, optimizer.parameters)

    def train(x, y):
        loss, gradients = loss_and_gradients(x, y)
        optimizer(gradients)
        return loss, gradients

    images, labels = ms.Tensor(rng.rand(3, 1, 8, 8), ms.float32), ms.Tensor([3, 0, 7], ms.int32)
    loss, gradients = (ms.jit(train) if compiled else train)(images, labels)
    return [tensor.asnumpy() for tensor in (loss, *gradients, *net.trainable_params())]


if __name__ == "__main__":
    np.savez(sys.argv[1], *step(compiled="--eager" not in sys.argv))

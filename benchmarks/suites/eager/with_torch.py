"""The eager workloads in PyTorch."""

from functools import partial

import torch
import torch.nn.functional as F
import with_torch as layers
from torch import nn
from with_torch import conv, conv_norm, dense, trainer

mlp_step, encoder_step = layers.mlp_adam, layers.encoder_step


def cnn_step(draws, batch, side, narrow, wide):
    net = nn.Sequential(
        *(conv(draws, 3, narrow, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(*conv_norm(draws, narrow, wide, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), dense(draws, wide * (side // 4) ** 2, 10)),
    )
    data = draws.array(batch, 3, side, side), draws.labels(batch)
    return trainer(net, F.cross_entropy, partial(torch.optim.SGD, momentum=0.9), *data)


def small_operations(draws, rows, width):
    x, y, matrix = map(torch.tensor, (*draws.array(2, rows, width), draws.weight(width, width)))

    def run():
        mixed = torch.relu(x * 2 + y) @ matrix
        weights = torch.softmax(mixed - mixed.mean(), -1)
        return (torch.tanh(weights * x)[1:].reshape(-1) / 3).sum()

    return run


def row_writes(draws, rows, width):
    table, row = torch.tensor(draws.array(rows, width)), torch.tensor(draws.array(width))

    def run():
        for at in range(1, rows):
            table[at] = table[at - 1] * 0.5 + row
        return table

    return run

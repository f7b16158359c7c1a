from functools import partial
from itertools import pairwise

import sizes
import torch
from torch import distributed, nn


def convolutions():
    def block(inputs, outputs):
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        return convolution, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)

    return [layer for pair in pairwise(sizes.CHANNELS) for layer in block(*pair)]


def encoder():
    shape = sizes.WIDTH, sizes.HEADS, 4 * sizes.WIDTH, 0.0
    return [nn.TransformerEncoderLayer(*shape, batch_first=True) for _ in range(sizes.LAYERS)]


def perceptron():
    return [layer for pair in pairwise(sizes.PERCEPTRON) for layer in (nn.Linear(*pair), nn.ReLU())]


def step(net, optimizer, x, target):
    optimizer.zero_grad()
    nn.functional.mse_loss(net(x), target).backward()
    optimizer.step()


distributed.init_process_group("gloo")
for name, shape in sizes.WORKLOADS.items():
    net, x = nn.Sequential(*globals()[name]()), torch.randn(shape)
    target, weights = torch.randn_like(net(x)), [*net.parameters()]
    if distributed.get_world_size() > 1:
        net = nn.parallel.DistributedDataParallel(net, gradient_as_bucket_view=True)
    optimizer = torch.optim.SGD(weights, 1e-3, 0.9, fused=True)
    seconds = sizes.step_seconds(partial(step, net, optimizer, x, target))
    if distributed.get_rank() == 0:
        print(name, seconds, sum(weight.nbytes for weight in weights))
distributed.destroy_process_group()

from itertools import pairwise

import mindspore as ms
import sizes
from mindspore import communication, nn, ops


def convolutions():
    return [
        layer
        for pair in pairwise(sizes.CHANNELS)
        for layer in (nn.Conv2d(*pair, 3), nn.BatchNorm2d(pair[1]), nn.ReLU(), nn.MaxPool2d(2, 2))
    ]


def encoder():
    shape = sizes.WIDTH, sizes.HEADS, 4 * sizes.WIDTH, 0.0
    return [nn.TransformerEncoderLayer(*shape, batch_first=True) for _ in range(sizes.LAYERS)]


def perceptron():
    return [layer for pair in pairwise(sizes.PERCEPTRON) for layer in (nn.Dense(*pair), nn.ReLU())]


communication.init()
ms.set_context(mode=ms.GRAPH_MODE)
ms.set_auto_parallel_context(
    parallel_mode="data_parallel", gradients_mean=True, parameter_broadcast=True
)
for name, shape in sizes.WORKLOADS.items():
    net, x = nn.SequentialCell(globals()[name]()), ops.randn(*shape)
    target, weights = ops.randn(*net(x).shape), net.trainable_params()
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), nn.Momentum(weights, 1e-3, 0.9))
    step.set_train()
    seconds = sizes.step_seconds(lambda step=step, x=x, target=target: step(x, target))
    if communication.get_rank() == 0:
        print(name, seconds, sum(weight.nbytes for weight in weights))

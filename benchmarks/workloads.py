"""The data that every implementation of a workload shares.

An implementation is a module with a function for each program. It takes a Draws and the sizes,
asks for inputs and weights in the same order as the others, and gives a function without
arguments that does the work once and gives an array to check.
"""

import sys

import numpy as np

SIZES = {
    "gelu": [(2048, 2048), (1531, 3001)],
    "softmax": [(4096, 1024), (20011, 197)],
    "layer_norm": [(4096, 512), (1999, 771)],
    "nearest_centroid": [(16384, 64, 32), (9973, 37, 51)],
    "mlp": [(256, 1024, 1024, 1024, 1024), (97, 1111, 777, 1333, 251)],
    "residual_block": [(8, 64, 56), (3, 45, 71)],
    "encoder": [(8, 128, 8, 64), (3, 197, 7, 56)],
    "resnet18": [(1, 224), (3, 131)],
    "mobilenet_v2": [(1, 224), (3, 157)],
    "gpt2_step": [(6, 12, 50257, 128), (5, 7, 30011, 333)],
    "mlp_adam": [(128, 784, 512, 256, 10), (77, 601, 433, 129, 10)],
    "lenet_step": [(64, 32, 6, 16), (51, 36, 9, 21)],
    "encoder_step": [(8, 128, 8, 64), (3, 197, 7, 56)],
    "jacobi": [(256, 256), (389, 301)],
    "rnn": [(1000, 1, 64), (701, 3, 45)],
    "tiny": [(8,), (13,)],
}
"""The main programs, each with round sizes and with odd ones."""

OTHER_SIZES = {
    "row_losses": (1021, 5003),
    "standardise": (8191, 500),
    "wave_packet": (2_000_003,),
    "causal_attention": (8, 1000, 64),
    "inception": (4, 192, 28),
    "embedding_step": (500, 3001, 96),
    "conjugate_gradient": (600,),
    "lstm": (200, 16, 100),
}

SUITES = {
    "main": {name: (name, sizes[0]) for name, sizes in SIZES.items()},
    "odd": {f"{name}_odd": (name, sizes[1]) for name, sizes in SIZES.items()},
    "other": {name: (name, sizes) for name, sizes in OTHER_SIZES.items()},
}
WORKLOADS = {name: workload for suite in SUITES.values() for name, workload in suite.items()}
"""For each workload, its program and its sizes."""

RESNET_STAGES = [
    (64, 64, 1),
    (64, 64, 1),
    (64, 128, 2),
    (128, 128, 1),
    (128, 256, 2),
    (256, 256, 1),
    (256, 512, 2),
    (512, 512, 1),
]
"""The inputs, outputs and stride of each block."""

GPT_DEPTH = 64
"""The width of one head."""
JACOBI_TOLERANCE = 5e-4
RESIDUAL_TOLERANCE = 1e-8
LEARNING_RATE = 1e-3


def prepare(implementation, name):
    """The function that runs a workload once. An ONNX model has no sizes."""
    if implementation.__package__:
        workload = sys.modules[implementation.__package__].WORKLOADS[name]
        program, sizes = workload.program, workload.sizes
    else:
        program, sizes = WORKLOADS.get(name, (name, ()))
    return getattr(implementation, program)(Draws(), *sizes)


def lenet_features(side, channels):
    return channels * (((side - 4) // 2 - 4) // 2) ** 2


def inception_branches(inputs):
    """The inputs, outputs and size of each convolution. The last branch starts by pooling."""
    return [
        [(inputs, 64, 1)],
        [(inputs, 96, 1), (96, 128, 3)],
        [(inputs, 16, 1), (16, 32, 5)],
        [(inputs, 32, 1)],
    ]


def mobilenet_blocks():
    """The inputs, expansion, outputs and stride of each block."""
    inputs = 32
    for expansion, outputs, count, stride in [
        (1, 16, 1, 1),
        (6, 24, 2, 2),
        (6, 32, 3, 2),
        (6, 64, 4, 2),
        (6, 96, 3, 1),
        (6, 160, 3, 2),
        (6, 320, 1, 1),
    ]:
        for number in range(count):
            yield inputs, expansion, outputs, 1 if number else stride
            inputs = outputs


class Draws:
    def __init__(self):
        self._rng = np.random.default_rng(0)

    def array(self, *shape):
        return self._rng.standard_normal(shape, np.float32)

    def labels(self, count, classes=10):
        return self._rng.integers(0, classes, count, np.int32)

    def weight(self, *shape):
        """With the outputs along the first axis."""
        return self.array(*shape) * np.float32(np.prod(shape[1:]) ** -0.5)

    def dense(self, inputs, outputs):
        return self.weight(outputs, inputs), self.array(outputs) / 10

    def norm(self, channels):
        """A scale and a shift."""
        return 1 + self.array(channels) / 10, self.array(channels) / 10

    def batch_norm(self, channels):
        """A scale, a shift, a mean and a variance."""
        return *self.norm(channels), *self.norm(channels)[::-1]

    def recurrence(self, steps, batch, width, gates):
        """The inputs, and the weights of an input and of the state."""
        inputs = self.array(steps, batch, width)
        return inputs, *(self.weight(width, gates * width) for _ in range(2))

    def positive_definite(self, size):
        root = self.weight(size, size)
        return root @ root.T + np.eye(size, dtype=np.float32) / 20

    def plate(self, *shape):
        """A grid whose top edge is hot."""
        grid = np.zeros(shape, np.float32)
        grid[0] = 1
        return grid

"""The data that every implementation of a workload shares.

An implementation is a module with a function for each workload. It takes a Draws, asks it for
inputs and weights in the same order as the others, and gives a function without arguments that
does the work once and gives an array to check.
"""

import numpy as np

FAMILIES = {
    "Memory-bound": ["gelu", "softmax", "layer_norm", "nearest_centroid"],
    "Inference": ["mlp", "residual_block", "encoder", "resnet18", "mobilenet_v2", "gpt2_step"],
    "Training": ["mlp_adam", "lenet_step", "encoder_step"],
    "Control flow": ["jacobi", "rnn", "tiny"],
}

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

GPT_LAYERS, GPT_WIDTH, GPT_HEADS, GPT_WORDS, GPT_CONTEXT = 6, 768, 12, 50257, 128
JACOBI_TOLERANCE = 5e-4
LEARNING_RATE = 1e-3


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

    def labels(self, count):
        return self._rng.integers(0, 10, count, np.int32)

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

    def plate(self):
        """A grid whose top edge is hot."""
        grid = np.zeros((256, 256), np.float32)
        grid[0] = 1
        return grid

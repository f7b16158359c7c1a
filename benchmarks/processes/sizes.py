"""What both frameworks train, and how a step is timed."""

import time
from statistics import median

CHANNELS = (3, 64, 128, 256, 256)
WIDTH, HEADS, LAYERS = 256, 4, 4
PERCEPTRON = (784, 1024, 1024, 1024)

WORKLOADS = {"convolutions": (32, 3, 32, 32), "encoder": (8, 128, WIDTH), "perceptron": (512, 784)}
"""The batch of one process."""


def step_seconds(step):
    times = []
    for _ in range(15):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return median(times[3:])

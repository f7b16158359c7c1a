"""Sample inputs, and the table of cases: a function of TensorFlow's tensors and its inputs."""

import numpy as np
import tensorflow as tf
from recording import floats

raw = tf.raw_ops
X, Y, CUBE = floats(3, 4), floats(4, 3).T.copy(), floats(2, 3, 4)
IMAGE, VOLUME = floats(2, 7, 6, 4), floats(2, 4, 5, 4, 2)
SPARSE = np.float32([[0, 1.5, -2, 0], [3, 0, 0, 0.5], [2.5, -0.5, 1, 7]])
SPECIAL = np.float32([np.nan, np.inf, -np.inf, 0, -1.5])
A, B = np.int32([7, -7, 7, -7, 0, 6]), np.int32([2, 2, -2, -2, 3, 40])
IDS, ROWS = np.int32([2, 0, 2]), np.int32([[2, 1], [0, 3], [1, 0]])
ONE, TWO = np.int32(1), np.int32(2)
CORNERS = np.abs(floats(12, 2)) / 4
BOXES, SCORES = np.hstack([CORNERS, CORNERS + 0.5]), np.abs(floats(12))

CASES = {}


def case(name, function, *inputs):
    assert name not in CASES, name
    CASES[name] = function, inputs


def each(names, *keywords):
    """The results of several operators on the same inputs."""
    return lambda *xs: [getattr(raw, name)(**dict(zip(keywords, xs))) for name in names.split()]

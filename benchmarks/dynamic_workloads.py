"""The workloads of the `dynamic` suite. Each gives a list of functions, one for each shape."""

import os

import numpy as np

COUNT = int(os.environ.get("DYNAMIC_SHAPES", "20"))
HEADS, DEPTH = 4, 64
WIDTH = HEADS * DEPTH
STAGES = [(32, 32, 1), (32, 64, 2), (64, 128, 2), (128, 256, 2)]
"""A ResNet-10 of half the usual width, since it is compiled for each shape too."""
DECODER_LAYERS, PROMPT_LENGTH, TOKENS_PER_SHAPE = 2, 4, 5
TOKENS = TOKENS_PER_SHAPE * COUNT
REQUESTS_IN_A_TURN = 15


def _sizes(*ranges):
    """One more than COUNT. The first is not timed, as nothing is known to vary until the second."""
    rng = np.random.default_rng(1)
    return [[int(rng.integers(low, high + 1)) for low, high in ranges] for _ in range(COUNT + 1)]


def sentences(draws):
    return [(draws.array(batch, length, WIDTH),) for batch, length in _sizes((1, 8), (16, 256))]


def sentence_pairs(draws):
    return [(x, draws.array(*x.shape)) for (x,) in sentences(draws)]


def images(draws):
    return [(draws.array(n, 3, h, w),) for n, h, w in _sizes((1, 4), (96, 256), (96, 256))]


def requests(draws):
    """150 texts of different lengths, in the groups that make up a turn."""
    count = COUNT * 150 // 20
    lengths = np.random.default_rng(1).permutation(np.arange(5, 205))[:count]
    texts = [1000 + draws.labels(n, 20000).astype(np.int64)[None] for n in lengths]
    feeds = [
        {"input_ids": x, "attention_mask": np.ones_like(x), "token_type_ids": np.zeros_like(x)}
        for x in texts
    ]
    return [feeds[at : at + REQUESTS_IN_A_TURN] for at in range(0, count, REQUESTS_IN_A_TURN)]


def after_the_first(runs):
    runs[0]()
    return runs[1:]

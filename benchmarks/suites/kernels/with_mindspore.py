"""The kernels as MindSpore programs."""

import mindspore as ms
from mindspore import Tensor, ops

from suites.kernels import heads_of, indices, numbers


def runner(function, *arrays):
    """It gives the first result of a function that computes several."""
    compiled, inputs = ms.jit(function), [Tensor(array) for array in arrays]

    def run():
        results = compiled(*inputs)
        return results[0] if isinstance(results, tuple) else results

    return run


def top_k(draws, shape, k):
    return runner(lambda x: ops.topk(x, k), draws.array(*shape))


def sort(draws, shape, axis, dtype):
    return runner(lambda x: ops.sort(x, axis), numbers(draws, shape, dtype))


def argsort(draws, shape):
    return runner(lambda x: ops.argsort(x, descending=True), draws.array(*shape))


def median(draws, shape):
    return runner(lambda x: ops.median(x), draws.array(*shape))


def unique(draws, count, bound):
    def restored(x):
        values, positions = ops.unique(x)
        return values[positions]

    return runner(restored, indices(draws, bound, count))


def searchsorted(draws, length, count):
    table = draws.array(length)
    table.sort()
    return runner(lambda table, x: ops.searchsorted(table, x), table, draws.array(count))


def argmax(draws, shape, axis):
    return runner(lambda x: x.argmax(axis), draws.array(*shape))


def cumsum(draws, shape, axis, dtype):
    return runner(lambda x: ops.cumsum(x, axis), numbers(draws, shape, dtype))


def cumprod(draws, shape):
    return runner(lambda x: ops.cumprod(x, 1), 1 + draws.array(*shape) / 100)


def cumprod_gradient(draws, shape):
    x, dy = 1 + draws.array(*shape) / 100, draws.array(*shape)
    return runner(ms.grad(lambda x, dy: (ops.cumprod(x, 1) * dy).sum()), x, dy)


def cummax(draws, shape):
    return runner(lambda x: ops.cummax(x, 1), draws.array(*shape))


def gather_rows(draws, rows, width, count):
    table = draws.array(rows, width)
    return runner(lambda x, at: ops.gather(x, at, 0), table, indices(draws, rows, count))


def gather_elements(draws, *shape):
    x, at = draws.array(*shape), indices(draws, shape[1], *shape)
    return runner(lambda x, at: ops.gather_elements(x, 1, at), x, at)


def gather_gradient(draws, *shape):
    x, at, dy = draws.array(*shape), indices(draws, shape[1], *shape), draws.array(*shape)
    return runner(ms.grad(lambda x, at, dy: (ops.gather_elements(x, 1, at) * dy).sum()), x, at, dy)


def scatter_elements(draws, *shape):
    x, at, updates = draws.array(*shape), indices(draws, shape[1], *shape), draws.array(*shape)
    return runner(lambda *xs: ops.tensor_scatter_elements(*xs, 1, "add"), x, at, updates)


def scatter_max(draws, rows, width, count):
    x, at, updates = (
        draws.array(rows, width),
        indices(draws, rows, count),
        draws.array(count, width),
    )
    return runner(lambda x, at, y: ops.tensor_scatter_max(x, at[:, None], y), x, at, updates)


def segment_sum(draws, rows, width, count):
    x, at = draws.array(count, width), indices(draws, rows, count)
    return runner(lambda x, at: ops.unsorted_segment_sum(x, at, rows), x, at)


def embedding_gradient(draws, rows, width, count):
    table, at, dy = draws.array(rows, width), indices(draws, rows, count), draws.array(count, width)
    return runner(ms.grad(lambda x, at, dy: (ops.gather(x, at, 0) * dy).sum()), table, at, dy)


def attend(q, k, v):
    (_, heads, length, depth), shared = q.shape, k.shape[1]
    k, v = (ops.repeat_interleave(x, heads // shared, 1) if shared < heads else x for x in (k, v))
    places = ops.arange(length)
    scores = (q @ k.swapaxes(2, 3)) * depth**-0.5
    return ops.softmax(scores.masked_fill(places[:, None] < places, float("-inf"))) @ v


def attention(draws, *sizes):
    return runner(attend, *heads_of(draws, *sizes))


def attention_gradient(draws, *sizes):
    slopes = ms.grad(lambda q, k, v: (attend(q, k, v) ** 2).sum(), (0, 1, 2))
    return runner(slopes, *heads_of(draws, *sizes))

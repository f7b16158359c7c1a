"""The kernels in eager PyTorch. The gradient of one operator is timed without its forward pass."""

import torch
import torch.nn.functional as F

from suites.kernels import heads_of, indices, numbers


def runner(function, *arrays):
    """It gives the first result of a function that computes several."""
    inputs = [torch.as_tensor(array) for array in arrays]

    def run():
        results = function(*inputs)
        return results[0] if isinstance(results, tuple) else results

    return run


def top_k(draws, shape, k):
    return runner(lambda x: x.topk(k), draws.array(*shape))


def sort(draws, shape, axis, dtype):
    return runner(lambda x: x.sort(axis), numbers(draws, shape, dtype))


def argsort(draws, shape):
    return runner(lambda x: x.argsort(descending=True, stable=True), draws.array(*shape))


def median(draws, shape):
    return runner(lambda x: x.median(-1), draws.array(*shape))


def unique(draws, count, bound):
    def restored(x):
        values, positions = x.unique(sorted=False, return_inverse=True)
        return values[positions]

    return runner(restored, indices(draws, bound, count))


def searchsorted(draws, length, count):
    table = draws.array(length)
    table.sort()
    return runner(torch.searchsorted, table, draws.array(count))


def argmax(draws, shape, axis):
    return runner(lambda x: x.argmax(axis), draws.array(*shape))


def cumsum(draws, shape, axis, dtype):
    return runner(lambda x: x.cumsum(axis), numbers(draws, shape, dtype))


def cumprod(draws, shape):
    return runner(lambda x: x.cumprod(1), 1 + draws.array(*shape) / 100)


def cumprod_gradient(draws, shape):
    x, dy = 1 + draws.array(*shape) / 100, draws.array(*shape)
    return pullback(lambda x: x.cumprod(1), dy, x)


def cummax(draws, shape):
    return runner(lambda x: x.cummax(1), draws.array(*shape))


def gather_rows(draws, rows, width, count):
    table = draws.array(rows, width)
    return runner(lambda x, at: x.index_select(0, at), table, indices(draws, rows, count))


def gather_elements(draws, *shape):
    x, at = draws.array(*shape), indices(draws, shape[1], *shape)
    return runner(lambda x, at: x.gather(1, at), x, at)


def pullback(function, dy, x, *others):
    x = torch.as_tensor(x).requires_grad_()
    y = function(x, *map(torch.as_tensor, others))
    return runner(lambda dy: torch.autograd.grad(y, x, dy, retain_graph=True), dy)


def gather_gradient(draws, *shape):
    x, at, dy = draws.array(*shape), indices(draws, shape[1], *shape), draws.array(*shape)
    return pullback(lambda x, at: x.gather(1, at), dy, x, at)


def scatter_elements(draws, *shape):
    x, at, updates = draws.array(*shape), indices(draws, shape[1], *shape), draws.array(*shape)
    return runner(lambda x, at, y: x.scatter_add(1, at, y), x, at, updates)


def scatter_max(draws, rows, width, count):
    def largest(x, at, updates):
        return x.scatter_reduce(0, at[:, None].expand_as(updates), updates, "amax")

    x, at, updates = (
        draws.array(rows, width),
        indices(draws, rows, count),
        draws.array(count, width),
    )
    return runner(largest, x, at, updates)


def segment_sum(draws, rows, width, count):
    def totals(x, at):
        if width == 1:
            return torch.zeros(rows).index_add_(0, at, x[:, 0])[:, None]
        return torch.zeros(rows, width).index_add_(0, at, x)

    return runner(totals, draws.array(count, width), indices(draws, rows, count))


def embedding_gradient(draws, rows, width, count):
    table, at, dy = draws.array(rows, width), indices(draws, rows, count), draws.array(count, width)
    return pullback(lambda x, at: F.embedding(at, x), dy, table, at)


def attend(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)


def attention(draws, *sizes):
    return runner(attend, *heads_of(draws, *sizes))


def attention_gradient(draws, *sizes):
    def slopes(*qkv):
        qkv = [x.detach().requires_grad_() for x in qkv]
        return torch.autograd.grad((attend(*qkv) ** 2).sum(), qkv)

    return runner(slopes, *heads_of(draws, *sizes))

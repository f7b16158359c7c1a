"""The core operators, through the functions that `mint` and `torch` share."""

import torch

from msir import mint
from sweep.cases import Case, distinct, flags, integers, normal, uniform

SHAPE = 1000, 1024
X, UNIT, ABOVE_ONE = normal(*SHAPE), uniform(*SHAPE), uniform(*SHAPE, low=1.1, high=9)
WHOLE, SMALL = integers(*SHAPE, high=1 << 20), integers(*SHAPE, low=1, high=9)
IMAGE, CUBE = normal(16, 64, 32, 32), normal(100, 96, 104)


def shared(function, *inputs):
    def on(module):
        return lambda: lambda *tensors: function(module, *tensors)

    return Case(on(mint), on(torch), inputs)


def named(names, *inputs):
    return {
        name: shared(lambda m, *tensors, name=name: getattr(m, name)(*tensors), *inputs)
        for name in names.split()
    }


def along(name, pick=lambda result: result, draw=X):
    """The operator along the rows and down the columns."""
    return {
        f"{name}_{word}": shared(lambda m, x, axis=axis: pick(getattr(m, name)(x, dim=axis)), draw)
        for axis, word in [(1, "rows"), (0, "columns")]
    }


def written(x, index, value):
    x = x.clone()
    x[index] = value
    return x


def first(pair):
    return pair[0]


CASES = {
    **named("neg abs exp expm1 sin cos tanh atan sinh cosh asinh erf floor ceil round", X),
    **named("sqrt log log1p tan asin acos atanh", UNIT),
    **named("acosh", ABOVE_ONE),
    **named("add sub mul maximum minimum atan2 eq ne lt le", X, X),
    **named("div pow remainder fmod floor_divide", ABOVE_ONE, UNIT),
    **named("bitwise_and bitwise_or bitwise_xor", WHOLE, WHOLE),
    "integer_floor_divide": shared(lambda m, x, y: x // y, WHOLE, SMALL),
    "integer_remainder": shared(lambda m, x, y: x % y, WHOLE, SMALL),
    "left_shift": shared(lambda m, x, y: x << y, WHOLE, SMALL),
    "right_shift": shared(lambda m, x, y: x >> y, WHOLE, SMALL),
    "cast_to_half": shared(lambda m, x: x.half(), X),
    "cast_to_integer": shared(lambda m, x: x.long(), ABOVE_ONE),
    "where": shared(lambda m, *tensors: m.where(*tensors), flags(*SHAPE), X, X),
    "broadcast_add": shared(lambda m, x, y: x + y, IMAGE, normal(64, 1, 1)),
    **named("sum", X),
    **along("sum"),
    **along("prod", draw=uniform(*SHAPE, low=0.99, high=1.01)),
    **along("amax"),
    **along("amin"),
    **along("argmax"),
    **along("var"),
    **along("logsumexp"),
    **along("cumsum"),
    **along("sort", first),
    **along("any", draw=flags(*SHAPE)),
    "sum_channels": shared(lambda m, x: m.sum(x, (0, 2, 3)), IMAGE),
    "sum_short_rows": shared(lambda m, x: m.sum(x, 1), normal(300_000, 3)),
    "topk": shared(lambda m, x: m.topk(x, 10)[0], X),
    "nonzero": shared(lambda m, x: m.nonzero(x), flags(*SHAPE)),
    "matmul": shared(lambda m, x, y: x @ y, normal(500, 768), normal(768, 640)),
    "matmul_transposed": shared(lambda m, x, y: x.T @ y.T, normal(768, 500), normal(640, 768)),
    "matmul_deep": shared(lambda m, x, y: x @ y, normal(48, 40_000), normal(40_000, 56)),
    "matmul_shallow": shared(lambda m, x, y: x @ y, normal(1500, 8), normal(8, 1000)),
    "matmul_batched": shared(lambda m, x, y: x @ y, normal(48, 100, 64), normal(48, 64, 100)),
    "matmul_small_batched": shared(
        lambda m, x, y: x @ y, normal(20_000, 4, 4), normal(20_000, 4, 4)
    ),
    "matrix_vector": shared(lambda m, x, y: x @ y, X, normal(1024)),
    "vector_matrix": shared(lambda m, x, y: x @ y, normal(1000), X),
    "transpose": shared(lambda m, x: x.T.contiguous(), X),
    "permute": shared(lambda m, x: m.permute(x, (2, 0, 1)).contiguous(), CUBE),
    "channels_last": shared(lambda m, x: m.permute(x, (0, 2, 3, 1)).contiguous(), IMAGE),
    "broadcast_to": shared(lambda m, x: m.broadcast_to(x, SHAPE).contiguous(), normal(1024)),
    "slice": shared(lambda m, x: x[10:-10, 100:].contiguous(), X),
    "strided_slice": shared(lambda m, x: x[:, ::2].contiguous(), X),
    "slice_update": shared(lambda m, x, y: written(x, slice(100), y), X, normal(100, 1024)),
    "flip": shared(lambda m, x: m.flip(x, (1,)), X),
    "roll": shared(lambda m, x: m.roll(x, 7, 1), X),
    "tile": shared(lambda m, x: m.tile(x, (4, 4)), normal(250, 256)),
    "repeat_interleave": shared(lambda m, x: m.repeat_interleave(x, 4, 1), normal(1000, 256)),
    "concatenate": shared(lambda m, x, y: m.cat((x, y), 1), X, X),
    "stack_last": shared(lambda m, x, y: m.stack((x, y), 2), X, X),
    "gather_rows": shared(lambda m, x, i: x[i], normal(20_000, 128), integers(8000, high=20_000)),
    "gather_columns": shared(lambda m, x, i: m.index_select(x, 1, i), X, integers(1024, high=1024)),
    "gather_elements": shared(lambda m, x, i: m.gather(x, 1, i), X, integers(*SHAPE, high=1024)),
    "scatter_rows": shared(
        lambda m, x, i, y: written(x, i, y), X, distinct(500, 1000), normal(500, 1024)
    ),
    "scatter_add": shared(
        lambda m, x, i, y: m.scatter_add(x, 1, i, y), X, integers(*SHAPE, high=1024), X
    ),
}

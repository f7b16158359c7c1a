import mindspore as ms
from mindspore import Tensor, nn, ops


def product(draws, dtype, rows, depth, columns):
    arrays = draws.array(rows, depth), draws.array(depth, columns)
    a, b = (Tensor(array, getattr(ms, dtype)) for array in arrays)
    compiled = ms.jit(lambda a, b: ops.matmul(a, b))
    return lambda: compiled(a, b)


def layer(draws, dtype, rows, depth, columns):
    dtype = getattr(ms, dtype)
    x, weight = Tensor(draws.array(rows, depth), dtype), Tensor(draws.weight(columns, depth), dtype)
    dense = nn.Dense(depth, columns, weight, has_bias=False, dtype=dtype)
    compiled = ms.jit(lambda x: dense(x))
    return lambda: compiled(x)

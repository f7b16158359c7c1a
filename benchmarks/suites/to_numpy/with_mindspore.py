"""The functions in msir, under either `compat`."""

import mindspore as ms
from mindspore import Tensor, ops


def runner(function, array, source, compat):
    ms.set_context(compat=compat)
    compiled, x = ms.jit(function), Tensor(array)
    if source == "tensor":
        return lambda: compiled(x).asnumpy()
    return lambda: compiled(Tensor.from_numpy(array)).asnumpy()


def gelu(draws, shape, *how):
    return runner(lambda x: ops.gelu(x), draws.array(*shape), *how)


def softmax(draws, shape, *how):
    return runner(lambda x: ops.softmax(x, -1), draws.array(*shape), *how)


def layer_norm(draws, shape, *how):
    scale, shift = map(Tensor, draws.norm(shape[1]))
    return runner(lambda x: ops.layer_norm(x, shape[1:], scale, shift), draws.array(*shape), *how)

"""The functions in PyTorch."""

import torch
import torch.nn.functional as F


def runner(function, array, source, _):
    if source == "tensor":
        x = torch.tensor(array)
        return lambda: function(x).numpy()
    return lambda: function(torch.from_numpy(array)).numpy()


def gelu(draws, shape, *how):
    return runner(F.gelu, draws.array(*shape), *how)


def softmax(draws, shape, *how):
    return runner(lambda x: x.softmax(-1), draws.array(*shape), *how)


def layer_norm(draws, shape, *how):
    scale, shift = map(torch.tensor, draws.norm(shape[1]))
    return runner(lambda x: F.layer_norm(x, shape[1:], scale, shift), draws.array(*shape), *how)

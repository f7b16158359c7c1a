import ml_dtypes
import torch
import torch.nn.functional as F


def runner(function, dtype, *arrays):
    inputs = [torch.as_tensor(array).to(getattr(torch, dtype)) for array in arrays]
    # PyTorch hands no bfloat16 to NumPy, so the bits go over as integers, without a copy.
    seen_as = ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype
    return lambda: function(*inputs).view(torch.int16).numpy().view(seen_as)


def product(draws, dtype, rows, depth, columns):
    return runner(torch.matmul, dtype, draws.array(rows, depth), draws.array(depth, columns))


def layer(draws, dtype, rows, depth, columns):
    return runner(F.linear, dtype, draws.array(rows, depth), draws.weight(columns, depth))

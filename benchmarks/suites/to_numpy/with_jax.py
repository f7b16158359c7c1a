"""The functions in JAX."""

from functools import partial

import jax
import numpy as np
from with_jax import norm


def runner(function, array, source, _):
    compiled, x = jax.jit(function), jax.device_put(array) if source == "tensor" else array
    return lambda: np.asarray(compiled(x))


def gelu(draws, shape, *how):
    return runner(partial(jax.nn.gelu, approximate=False), draws.array(*shape), *how)


def softmax(draws, shape, *how):
    return runner(jax.nn.softmax, draws.array(*shape), *how)


def layer_norm(draws, shape, *how):
    return runner(partial(norm, layer=draws.norm(shape[1])), draws.array(*shape), *how)

import jax
import jax.numpy as jnp
from jax import lax
from jax.nn import sigmoid, silu
from with_jax import norm, runner

import suites.held_out as h


def autoencoder_gradient(draws, *sizes):
    def spread(x, weight):
        flipped = weight[:, :, ::-1, ::-1].swapaxes(0, 1)
        return lax.conv_general_dilated(x, flipped, (1, 1), [(2, 2)] * 2, (2, 2))

    def loss(x, *filters):
        y = x
        for weight in filters[:2]:
            y = silu(lax.conv_general_dilated(y, weight, (2, 2), [(1, 1)] * 2))
        return ((spread(silu(spread(y, filters[2])), filters[3]) - x) ** 2).mean()

    def function(*inputs):
        return jnp.concatenate([each.ravel() for each in jax.grad(loss, (1, 2, 3, 4))(*inputs)])

    return runner(function, *h.autoencoder_data(draws, *sizes))


def beam_step(draws, batch, beams, words):
    def function(logits, scores):
        return lax.top_k((jax.nn.log_softmax(logits) + scores).reshape(batch, -1), 2 * beams)[0]

    return runner(function, draws.array(batch, beams, words), draws.array(batch, beams, 1))


def gated_recurrence(draws, steps, batch, width):
    def function(inputs, from_input, from_state):
        def step(state, driven):
            a, b = jnp.split(driven, 3, 1), jnp.split(state @ from_state, 3, 1)
            reset, keep = sigmoid(a[0] + b[0]), sigmoid(a[1] + b[1])
            return (1 - keep) * jnp.tanh(a[2] + reset * b[2]) + keep * state, None

        return lax.scan(step, jnp.zeros((batch, width)), inputs @ from_input)[0]

    return runner(function, *draws.recurrence(steps, batch, width, 3))


def swiglu_bfloat16(draws, *sizes):
    def function(x, gate, up, down):
        return (x + (silu(x @ gate) * (x @ up)) @ down).astype(jnp.float32)

    x, *weights = (array.astype(jnp.bfloat16) for array in h.swiglu_data(draws, *sizes))
    return runner(function, x, *(weight.T.copy() for weight in weights))


def window_attention(draws, batch, windows, size, heads, depth):
    def function(x, weight, bias):
        x = jnp.roll(x, (-(size // 2),) * 2, (1, 2))
        x = x.reshape(batch, windows, size, windows, size, -1).swapaxes(2, 3)
        qkv = (x @ weight.T).reshape(-1, size * size, 3, heads, depth).transpose(2, 0, 3, 1, 4)
        return jax.nn.softmax(qkv[0] @ qkv[1].swapaxes(2, 3) * depth**-0.5 + bias) @ qkv[2]

    return runner(function, *h.window_data(draws, batch, windows, size, heads, depth))


def message_passing(draws, *sizes):
    def function(x, sources, targets, strengths, weight):
        return jax.nn.relu(x.at[targets].add(x[sources] * strengths) @ weight.T)

    return runner(function, *h.graph_data(draws, *sizes))


def convnext_block(draws, batch, channels, side):
    def function(x, depthwise, up, down):
        layouts = "NCHW", "OIHW", "NHWC"
        y = lax.conv_general_dilated(x, depthwise, (1, 1), "SAME", None, None, layouts, channels)
        y = jax.nn.gelu(norm(y, (1, 0)) @ up.T, approximate=False)
        return x + (y @ down.T).transpose(0, 3, 1, 2)

    return runner(function, *h.convnext_data(draws, batch, channels, side))


def nearest_neighbours(draws, queries, points, width, count):
    def function(x, known):
        return lax.top_k(2 * x @ known.T - (known * known).sum(1), count)[0]

    return runner(function, draws.array(queries, width), draws.array(points, width))


def dilated_stack(draws, *sizes):
    def function(x, *filters):
        for level, weight in enumerate(filters):
            both = lax.conv_general_dilated(x, weight, (1,), "SAME", None, (2**level,))
            value, gate = jnp.split(both, 2, 1)
            x = x + jnp.tanh(value) * sigmoid(gate)
        return x

    return runner(function, *h.dilated_data(draws, *sizes))


def nucleus_mass(draws, *shape):
    def function(logits):
        return jax.nn.softmax(jnp.sort(logits, descending=True)).cumsum(-1)

    return runner(function, draws.array(*shape))

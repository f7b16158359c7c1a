import mindspore as ms
from mindspore import Parameter, Tensor, mint, ops
from mindspore.mint.nn import functional as F

import suites.held_out as h


def runner(function, arrays, weights=(), dtype=None):
    inputs = [Tensor(array, dtype) for array in arrays]
    held = [Parameter(Tensor(array, dtype), name=f"w{n}") for n, array in enumerate(weights)]
    compiled = ms.jit(lambda *inputs: function(*inputs, *held))
    return lambda: compiled(*inputs)


def autoencoder_gradient(draws, *sizes):
    def loss(x, *filters):
        y = x
        for weight in filters[:2]:
            y = F.silu(F.conv2d(y, weight, None, 2, 1))
        y = F.silu(F.conv_transpose2d(y, filters[2], None, 2, 1))
        return ((F.conv_transpose2d(y, filters[3], None, 2, 1) - x) ** 2).mean()

    def function(*inputs):
        return ops.concat([each.reshape(-1) for each in ms.grad(loss, (1, 2, 3, 4))(*inputs)])

    return runner(function, h.autoencoder_data(draws, *sizes))


def beam_step(draws, batch, beams, words):
    def function(logits, scores):
        totals = (ops.log_softmax(logits, -1) + scores).reshape(batch, -1)
        return ops.topk(totals, 2 * beams)[0]

    return runner(function, [draws.array(batch, beams, words), draws.array(batch, beams, 1)])


def gated_recurrence(draws, steps, batch, width):
    def function(inputs, from_input, from_state):
        state, driven = ops.zeros((batch, width)), inputs @ from_input
        for step in range(steps):
            a, b = driven[step].split(width, 1), (state @ from_state).split(width, 1)
            reset, keep = ops.sigmoid(a[0] + b[0]), ops.sigmoid(a[1] + b[1])
            state = (1 - keep) * ops.tanh(a[2] + reset * b[2]) + keep * state
        return state

    inputs, *weights = draws.recurrence(steps, batch, width, 3)
    return runner(function, [inputs], weights)


def swiglu_bfloat16(draws, *sizes):
    def function(x, gate, up, down):
        hidden = F.silu(F.linear(x, gate)) * F.linear(x, up)
        return (x + F.linear(hidden, down)).astype(ms.float32)

    x, *weights = h.swiglu_data(draws, *sizes)
    return runner(function, [x], weights, ms.bfloat16)


def window_attention(draws, batch, windows, size, heads, depth):
    def function(x, weight, bias):
        x = mint.roll(x, (-(size // 2),) * 2, (1, 2))
        x = x.reshape(batch, windows, size, windows, size, -1).swapaxes(2, 3)
        qkv = F.linear(x, weight).reshape(-1, size * size, 3, heads, depth).permute(2, 0, 3, 1, 4)
        return ops.softmax(qkv[0] @ qkv[1].swapaxes(2, 3) * depth**-0.5 + bias, -1) @ qkv[2]

    x, *weights = h.window_data(draws, batch, windows, size, heads, depth)
    return runner(function, [x], weights)


def message_passing(draws, nodes, edges, width):
    def function(x, sources, targets, strengths, weight):
        received = ops.unsorted_segment_sum(x[sources] * strengths, targets, nodes)
        return ops.relu(F.linear(x + received, weight))

    *inputs, weight = h.graph_data(draws, nodes, edges, width)
    return runner(function, inputs, [weight])


def convnext_block(draws, batch, channels, side):
    def function(x, depthwise, up, down):
        y = F.conv2d(x, depthwise, None, 1, 3, 1, channels).permute(0, 2, 3, 1)
        y = F.gelu(F.linear(F.layer_norm(y, (channels,)), up))
        return x + F.linear(y, down).permute(0, 3, 1, 2)

    x, *weights = h.convnext_data(draws, batch, channels, side)
    return runner(function, [x], weights)


def nearest_neighbours(draws, queries, points, width, count):
    def function(x, known):
        return ops.topk(2 * x @ known.T - (known * known).sum(1), count)[0]

    return runner(function, [draws.array(queries, width), draws.array(points, width)])


def dilated_stack(draws, batch, channels, length, layers):
    def function(x, *filters):
        for level, weight in enumerate(filters):
            value, gate = F.conv1d(x, weight, None, 1, 2**level, 2**level).split(channels, 1)
            x = x + ops.tanh(value) * ops.sigmoid(gate)
        return x

    x, *weights = h.dilated_data(draws, batch, channels, length, layers)
    return runner(function, [x], weights)


def nucleus_mass(draws, *shape):
    def function(logits):
        return ops.cumsum(ops.softmax(ops.sort(logits, -1, descending=True)[0], -1), -1)

    return runner(function, [draws.array(*shape)])

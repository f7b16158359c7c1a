import torch
import torch.nn.functional as F
import with_torch

import suites.held_out as h


def runner(function, arrays, weights=(), dtype=None):
    inputs = [torch.as_tensor(array, dtype=dtype) for array in arrays]

    class Net(torch.nn.Module):
        def forward(self, *inputs):
            return function(*inputs, *self.held)

    net = Net()
    net.held = torch.nn.ParameterList(torch.as_tensor(array, dtype=dtype) for array in weights)
    return with_torch.runner(net, *inputs)


def autoencoder_gradient(draws, *sizes):
    @with_torch.compiled
    def loss(x, *filters):
        y = x
        for weight in filters[:2]:
            y = F.silu(F.conv2d(y, weight, None, 2, 1))
        y = F.silu(F.conv_transpose2d(y, filters[2], None, 2, 1))
        return ((F.conv_transpose2d(y, filters[3], None, 2, 1) - x) ** 2).mean()

    x, *filters = map(torch.as_tensor, h.autoencoder_data(draws, *sizes))
    filters = [weight.requires_grad_() for weight in filters]
    return lambda: torch.cat([g.flatten() for g in torch.autograd.grad(loss(x, *filters), filters)])


def beam_step(draws, batch, beams, words):
    def function(logits, scores):
        return (logits.log_softmax(-1) + scores).reshape(batch, -1).topk(2 * beams)[0]

    return runner(function, [draws.array(batch, beams, words), draws.array(batch, beams, 1)])


def gated_recurrence(draws, steps, batch, width):
    inputs, *weights = draws.recurrence(steps, batch, width, 3)
    layer = with_torch.filled(torch.nn.GRU(width, width, bias=False), *(w.T for w in weights))
    return with_torch.runner(lambda x: layer(x)[1][0], inputs)


def swiglu_bfloat16(draws, *sizes):
    def function(x, gate, up, down):
        return (x + F.linear(F.silu(F.linear(x, gate)) * F.linear(x, up), down)).float()

    x, *weights = h.swiglu_data(draws, *sizes)
    return runner(function, [x], weights, torch.bfloat16)


def window_attention(draws, batch, windows, size, heads, depth):
    def function(x, weight, bias):
        x = x.roll((-(size // 2),) * 2, (1, 2))
        x = x.reshape(batch, windows, size, windows, size, -1).swapaxes(2, 3)
        qkv = F.linear(x, weight).reshape(-1, size * size, 3, heads, depth).permute(2, 0, 3, 1, 4)
        return F.scaled_dot_product_attention(*qkv, bias[None]).contiguous()

    x, *weights = h.window_data(draws, batch, windows, size, heads, depth)
    return runner(function, [x], weights)


def message_passing(draws, nodes, edges, width):
    def function(x, sources, targets, strengths, weight):
        return F.linear(x.index_add(0, targets, x[sources] * strengths), weight).relu()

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
        return (2 * x @ known.T - (known * known).sum(1)).topk(count)[0]

    return runner(function, [draws.array(queries, width), draws.array(points, width)])


def dilated_stack(draws, batch, channels, length, layers):
    def function(x, *filters):
        for level, weight in enumerate(filters):
            value, gate = F.conv1d(x, weight, None, 1, 2**level, 2**level).split(channels, 1)
            x = x + value.tanh() * gate.sigmoid()
        return x

    x, *weights = h.dilated_data(draws, batch, channels, length, layers)
    return runner(function, [x], weights)


def nucleus_mass(draws, *shape):
    def function(logits):
        return logits.sort(descending=True)[0].softmax(-1).cumsum(-1)

    return runner(function, [draws.array(*shape)])

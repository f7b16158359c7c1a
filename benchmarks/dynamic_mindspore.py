"""The `dynamic` suite as MindSpore programs. With `--variant static`, each shape has its own `jit`."""

import sys

import dynamic_workloads as d
import mindspore as ms
import with_mindspore as m
import workloads as w
from mindspore import Tensor, nn, ops


def runners(function, batches):
    shared = ms.jit(function, dynamic=1)
    return d.after_the_first(
        [m.runner(ms.jit(function) if "static" in sys.argv else shared, *each) for each in batches]
    )


def encoder_any(draws):
    return runners(m.Encoder(draws, d.HEADS, d.DEPTH), d.sentences(draws))


def resnet_any(draws):
    layers = [*m.conv_norm(draws, 3, d.STAGES[0][0], 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, "pad", 1)]
    layers += [layer for stage in d.STAGES for layer in m.basic_block(draws, *stage)]
    return runners(nn.SequentialCell([*layers, m.Head(draws, d.STAGES[-1][1])]), d.images(draws))


def encoder_step_any(draws):
    net, loss_fn = m.Encoder(draws, d.HEADS, d.DEPTH), nn.MSELoss()
    optimizer = nn.SGD(net.trainable_params(), w.LEARNING_RATE)
    forward = ms.value_and_grad(lambda x, y: loss_fn(net(x), y), None, optimizer.parameters)

    def step(x, y):
        loss, gradients = forward(x, y)
        optimizer(gradients)
        return loss

    return runners(step, d.sentence_pairs(draws))


class Decoder(m.Layer):
    def construct(self, x, keys, values):
        qkv = self.qkv(self.first(x)).reshape(3, self.heads, 1, self.depth)
        keys, values = ops.cat((keys, qkv[1]), 1), ops.cat((values, qkv[2]), 1)
        attention = ops.softmax(ops.matmul(qkv[0], keys.swapaxes(1, 2)) / self.depth**0.5, -1)
        x = x + self.out(ops.matmul(attention, values).reshape(x.shape))
        return x + self.down(ops.relu(self.up(self.second(x)))), keys, values


class Decoders(nn.Cell):
    def __init__(self, draws):
        super().__init__()
        layers = [Decoder(draws, d.HEADS, d.DEPTH) for _ in range(d.DECODER_LAYERS)]
        self.layers, self.last = nn.CellList(layers), m.norm(draws, d.WIDTH)

    @ms.jit(dynamic=1)
    def construct(self, x, *cache):
        grown = ()
        for at, layer in enumerate(self.layers):
            x, keys, values = layer(x, cache[2 * at], cache[2 * at + 1])
            grown += (keys, values)
        return (self.last(x),) + grown  # noqa: RUF005


def growing_cache(draws):
    ms.set_context(mode=ms.PYNATIVE_MODE)
    net, first = Decoders(draws), Tensor(draws.array(1, d.WIDTH))
    shape = d.HEADS, d.PROMPT_LENGTH, d.DEPTH
    prompt = [Tensor(draws.array(*shape)) for _ in range(2 * d.DECODER_LAYERS)]

    def decode():
        x, cache = first, prompt
        for _ in range(d.TOKENS):
            x, *cache = net(x, *cache)
        return x.asnumpy()

    return [decode]

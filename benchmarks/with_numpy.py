"""The workloads written out in NumPy, with channels last.

A layer is a function that gives its result and a function for its backward pass. That one takes
the result's gradient, updates the layer's weights, and gives the gradient of its input.
"""

from functools import partial

import numpy as np
import workloads as w
from numpy.lib.stride_tricks import sliding_window_view


def descend(weight, gradient):
    weight -= w.LEARNING_RATE * gradient


class Adam:
    def __init__(self):
        self.states = {}

    def __call__(self, weight, gradient):
        mean, square, count = self.states.get(id(weight), (0, 0, 1))
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient * gradient
        weight -= (
            w.LEARNING_RATE
            * (1 - 0.999**count) ** 0.5
            / (1 - 0.9**count)
            * mean
            / (np.sqrt(square) + 1e-8)
        )
        self.states[id(weight)] = mean, square, count + 1


def chain(*layers):
    def forward(x):
        backwards = []
        for layer in layers:
            x, backward = layer(x)
            backwards.append(backward)

        def backward(dy):
            for step in reversed(backwards):
                dy = step(dy)
            return dy

        return x, backward

    return forward


def residual(body, shortcut=chain()):  # noqa: B008
    def forward(x):
        (y, back), (z, shortcut_back) = body(x), shortcut(x)
        return y + z, lambda dy: back(dy) + shortcut_back(dy)

    return forward


def relu(x):
    return np.maximum(x, 0), lambda dy: dy * (x > 0)


def relu6(x):
    return np.clip(x, 0, 6), None


def dense(draws, inputs, outputs, update=descend):
    weight, bias = draws.dense(inputs, outputs)

    def forward(x):
        def backward(dy):
            dx = dy @ weight
            update(weight, dy.T @ x)
            update(bias, dy.sum(0))
            return dx

        return x @ weight.T + bias, backward

    return forward


def norm(draws, width):
    scale, shift = draws.norm(width)

    def forward(x):
        centred = x - x.mean(-1, keepdims=True)
        spread = np.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)
        unit = centred / spread

        def backward(dy):
            g = dy * scale
            descend(scale, (dy * unit).sum(0))
            descend(shift, dy.sum(0))
            return (
                g - g.mean(-1, keepdims=True) - unit * (g * unit).mean(-1, keepdims=True)
            ) / spread

        return unit * scale + shift, backward

    return forward


def windows(x, size, stride=1, padding=0):
    padded = np.pad(x, [(0, 0), *[(padding, padding)] * 2, (0, 0)]) if padding else x
    return sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride].transpose(
        0, 1, 2, 4, 5, 3
    )


def conv(draws, inputs, outputs, size, stride=1, padding=0, is_first=False):
    weight = draws.weight(outputs, inputs, size, size).transpose(2, 3, 1, 0).copy()

    def forward(x):
        patches = windows(x, size, stride, padding)
        if x.shape[3] != inputs:
            return np.einsum("nhwijc,ijc->nhwc", patches, weight[:, :, 0]), None

        def backward(dy):
            turned = weight[::-1, ::-1].swapaxes(2, 3)
            dx = None if is_first else np.tensordot(windows(dy, size, 1, size - 1), turned, 3)
            descend(weight, np.tensordot(patches, dy, [(0, 1, 2)] * 2))
            return dx

        return np.tensordot(patches, weight, 3), backward

    return forward


def conv_norm(draws, inputs, outputs, size, stride=1):
    layer, (scale, shift, mean, variance) = (
        conv(draws, inputs, outputs, size, stride, size // 2),
        draws.batch_norm(outputs),
    )
    return lambda x: ((layer(x)[0] - mean) * (scale / np.sqrt(variance + 1e-5)) + shift, None)


def halving_pool(x):
    blocks = x.reshape(len(x), x.shape[1] // 2, 2, -1, 2, x.shape[3])
    y = blocks.max((2, 4), keepdims=True)
    return y[:, :, 0, :, 0], lambda dy: ((blocks == y) * dy.reshape(y.shape)).reshape(x.shape)


def images(draws, *shape):
    return draws.array(*shape).transpose(0, 2, 3, 1).copy()


def smooth_relu(x):
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def probabilities(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def runner(net, x):
    return lambda: net(x)[0]


def gelu(draws, *shape):
    x, bias, skipped = draws.array(*shape), draws.array(shape[1]), draws.array(*shape)
    return lambda: smooth_relu(x + bias) + skipped


def softmax(draws, *shape):
    return partial(probabilities, draws.array(*shape))


def layer_norm(draws, rows, width):
    x = draws.array(rows, width)
    return runner(norm(draws, width), x)


def nearest_centroid(draws, count, width, clusters):
    points, centroids = draws.array(count, width), draws.array(clusters, width)
    return lambda: ((points[:, None] - centroids) ** 2).sum(-1).argmin(1)


def row_losses(draws, rows, classes):
    logits, labels = draws.array(rows, classes), draws.labels(rows, classes)

    def run():
        shifted = logits - logits.max(1, keepdims=True)
        return np.log(np.exp(shifted).sum(1)) - shifted[np.arange(rows), labels]

    return run


def standardise(draws, *shape):
    x = draws.array(*shape)
    return lambda: (x - x.mean(0)) / x.std(0)


def wave_packet(draws, count):
    x, y = draws.array(count), draws.array(count)
    return lambda: np.exp(-x * x) * np.sin(5 * y) + np.log(1 + y * y) * np.cos(x)


def perceptron(draws, *widths, update=descend):
    return chain(
        *[
            layer
            for pair in zip(widths, widths[1:])
            for layer in (dense(draws, *pair, update), relu)
        ][:-1]
    )


def mlp(draws, batch, *widths):
    return runner(perceptron(draws, *widths), draws.array(batch, widths[0]))


def basic_block(draws, inputs, outputs, stride):
    body = chain(
        conv_norm(draws, inputs, outputs, 3, stride), relu, conv_norm(draws, outputs, outputs, 3)
    )
    return chain(
        residual(body, conv_norm(draws, inputs, outputs, 1, stride) if stride > 1 else chain()),
        relu,
    )


def residual_block(draws, batch, channels, side):
    block = basic_block(draws, channels, channels, 1)
    x = images(draws, batch, channels, side, side)
    return lambda: block(x)[0].transpose(0, 3, 1, 2)


def inception(draws, batch, channels, side):
    def pool(x):
        padded = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=-np.inf)
        return windows(padded, 3).max((3, 4)), None

    branches = [
        chain(*[layer for shape in shapes for layer in (conv_norm(draws, *shape), relu)])
        for shapes in w.inception_branches(channels)
    ]
    branches[-1], x = chain(pool, branches[-1]), images(draws, batch, channels, side, side)
    return lambda: np.concatenate([branch(x)[0] for branch in branches], 3).transpose(0, 3, 1, 2)


def classifier(draws, layers, width, batch, side):
    return runner(
        chain(*layers, lambda x: (x.mean((1, 2)), None), dense(draws, width, 1000)),
        images(draws, batch, 3, side, side),
    )


def resnet18(draws, *sizes):
    layers = [
        conv_norm(draws, 3, 64, 7, 2),
        relu,
        lambda x: (windows(x, 3, 2, 1).max((3, 4)), None),
    ]
    return classifier(
        draws, layers + [basic_block(draws, *stage) for stage in w.RESNET_STAGES], 512, *sizes
    )


def mobilenet_v2(draws, *sizes):
    layers = [conv_norm(draws, 3, 32, 3, 2), relu6]
    for inputs, expansion, outputs, stride in w.mobilenet_blocks():
        wide = inputs * expansion
        body = [conv_norm(draws, inputs, wide, 1), relu6] if expansion > 1 else []
        body += [conv_norm(draws, 1, wide, 3, stride), relu6, conv_norm(draws, wide, outputs, 1)]
        layers += [residual(chain(*body))] if inputs == outputs else body
    return classifier(draws, [*layers, conv_norm(draws, 320, 1280, 1), relu6], 1280, *sizes)


def causal_attention(draws, heads, length, depth):
    query, key, value = (draws.array(heads, length, depth) for _ in "qkv")
    mask = np.triu(np.full((length, length), -1e9, np.float32), 1)
    return lambda: probabilities(query @ key.mT * depth**-0.5 + mask) @ value


def attention(length, heads, depth, qkv):
    query, key, value = qkv.reshape(-1, length, 3, heads, depth).transpose(2, 0, 3, 1, 4)
    shares = probabilities(query @ key.mT / depth**0.5)

    def backward(dy):
        dy = dy.reshape(-1, length, heads, depth).swapaxes(1, 2)
        g = dy @ value.mT
        scores = shares * (g - (g * shares).sum(-1, keepdims=True)) / depth**0.5
        return (
            np.stack([scores @ key, scores.mT @ query, shares.mT @ dy])
            .transpose(1, 3, 0, 2, 4)
            .reshape(qkv.shape)
        )

    return (shares @ value).swapaxes(1, 2).reshape(-1, heads * depth), backward


def layer_parts(draws, width):
    shapes = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
    return [*(dense(draws, *shape) for shape in shapes), norm(draws, width), norm(draws, width)]


def encoder_layer(draws, length, heads, depth):
    qkv, out, up, down, first, second = layer_parts(draws, heads * depth)
    attend = partial(attention, length, heads, depth)
    return chain(residual(chain(qkv, attend, out)), first, residual(chain(up, relu, down)), second)


def encoder(draws, batch, length, heads, depth):
    layer = encoder_layer(draws, length, heads, depth)
    return runner(layer, draws.array(batch * length, heads * depth))


def gpt2_step(draws, count, heads, vocabulary, context):
    width = heads * w.GPT_DEPTH
    words, places = draws.weight(vocabulary, width), draws.weight(context, width)
    layers = [
        (*layer_parts(draws, width), *(draws.array(context, heads, w.GPT_DEPTH) for _ in "kv"))
        for _ in range(count)
    ]
    last = norm(draws, width)

    def run(word=17, position=100):
        x = (words[word] + places[position])[None]
        for qkv, out, up, down, first, second, keys, values in layers:
            query, keys[position], values[position] = qkv(first(x)[0])[0].reshape(3, heads, -1)
            scores = query[:, None] @ keys[: position + 1].transpose(1, 2, 0)
            shares = probabilities(scores / w.GPT_DEPTH**0.5)
            x = x + out((shares @ values[: position + 1].swapaxes(0, 1)).reshape(x.shape))[0]
            x = x + down(smooth_relu(up(second(x)[0])[0]))[0]
        return last(x)[0] @ words.T

    return run


def cross_entropy(logits, labels):
    shares, rows = probabilities(logits), np.arange(len(labels))
    loss = -np.log(shares[rows, labels]).mean()
    shares[rows, labels] -= 1
    return loss, shares / len(labels)


def squared_error(y, targets):
    return ((y - targets) ** 2).mean(), (y - targets) * (2 / y.size)


def trainer(net, loss_fn, x, targets):
    def step():
        y, backward = net(x)
        loss, dy = loss_fn(y, targets)
        backward(dy)
        return loss

    return step


def mlp_adam(draws, batch, *widths):
    return trainer(
        perceptron(draws, *widths, update=Adam()),
        cross_entropy,
        draws.array(batch, widths[0]),
        draws.labels(batch),
    )


def lenet_step(draws, batch, side, narrow, wide):
    def flatten(x):
        planes = x.transpose(0, 3, 1, 2)
        return planes.reshape(batch, -1), lambda dy: dy.reshape(planes.shape).transpose(0, 2, 3, 1)

    layers = [
        conv(draws, 1, narrow, 5, is_first=True),
        relu,
        halving_pool,
        conv(draws, narrow, wide, 5),
        relu,
        halving_pool,
        flatten,
    ]
    return trainer(
        chain(*layers, perceptron(draws, w.lenet_features(side, wide), 120, 84, 10)),
        cross_entropy,
        images(draws, batch, 1, side, side),
        draws.labels(batch),
    )


def encoder_step(draws, batch, length, heads, depth):
    layer = encoder_layer(draws, length, heads, depth)
    return trainer(
        layer, squared_error, *(draws.array(batch * length, heads * depth) for _ in "xy")
    )


def embedding_step(draws, batch, words, width):
    table = draws.array(words, width)

    def embed(x):
        return table[x], lambda dy: np.subtract.at(table, x, w.LEARNING_RATE * dy)

    net = chain(embed, dense(draws, width, words))
    return trainer(net, cross_entropy, *(draws.labels(batch, words) for _ in "xy"))


def jacobi(draws, *shape):
    def run():
        grid, change = draws.plate(*shape), 1
        while change > w.JACOBI_TOLERANCE:
            inner = (grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]) * 0.25
            change = np.abs(inner - grid[1:-1, 1:-1]).max()
            grid[1:-1, 1:-1] = inner
        return grid

    return run


def conjugate_gradient(draws, size):
    matrix, target = draws.positive_definite(size), draws.array(size)

    def run():
        x, residual, direction, error = np.zeros_like(target), target, target, target @ target
        while error > w.RESIDUAL_TOLERANCE:
            image = matrix @ direction
            step = error / (direction @ image)
            x, residual = x + step * direction, residual - step * image
            last, error = error, residual @ residual
            direction = residual + error / last * direction
        return x

    return run


def rnn(draws, steps, batch, width):
    inputs, from_input, from_state = draws.recurrence(steps, batch, width, 1)

    def run():
        state = np.zeros((batch, width), np.float32)
        for x in inputs:
            state = np.tanh(x @ from_input + state @ from_state)
        return state

    return run


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def lstm(draws, steps, batch, width):
    inputs, from_input, from_state = draws.recurrence(steps, batch, width, 4)

    def run():
        state = cell = np.zeros((batch, width), np.float32)
        states = np.empty_like(inputs)
        for step, x in enumerate(inputs):
            let_in, keep, new, let_out = np.split(x @ from_input + state @ from_state, 4, 1)
            cell = sigmoid(keep) * cell + sigmoid(let_in) * np.tanh(new)
            states[step] = state = sigmoid(let_out) * np.tanh(cell)
        return states

    return run


def tiny(draws, size):
    x, y = draws.array(size), draws.array(size)
    return lambda: np.tanh(x * y + 1)

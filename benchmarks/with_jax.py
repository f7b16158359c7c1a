"""The workloads in JAX, with channels last, and weights as arguments."""

from functools import partial

import jax
import jax.numpy as jnp
import workloads as w
from jax import lax


def runner(function, *arrays):
    compiled, inputs = jax.jit(function), jax.device_put(arrays)
    return lambda: compiled(*inputs).block_until_ready()


def draw_dense(draws, inputs, outputs):
    weight, bias = draws.dense(inputs, outputs)
    return weight.T.copy(), bias


def dense(x, layer):
    return x @ layer[0] + layer[1]


def norm(x, layer):
    centred = x - x.mean(-1, keepdims=True)
    return (
        centred / jnp.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5) * layer[0] + layer[1]
    )


def draw_conv(draws, inputs, outputs, size):
    return draws.weight(outputs, inputs, size, size).transpose(2, 3, 1, 0).copy()


def conv(x, weight, stride=1, padding=0):
    groups = x.shape[3] // weight.shape[2]
    return lax.conv_general_dilated(
        x,
        weight,
        (stride, stride),
        [(padding, padding)] * 2,
        None,
        None,
        ("NHWC", "HWIO", "NHWC"),
        groups,
    )


def draw_conv_norm(draws, inputs, outputs, size):
    return draw_conv(draws, inputs, outputs, size), *draws.batch_norm(outputs)


def conv_norm(x, layer, stride=1):
    weight, scale, shift, mean, variance = layer
    return (conv(x, weight, stride, len(weight) // 2) - mean) * (
        scale * lax.rsqrt(variance + 1e-5)
    ) + shift


def max_pool(x, size, padding=0, stride=2):
    return lax.reduce_window(
        x,
        -jnp.inf,
        lax.max,
        (1, size, size, 1),
        (1, stride, stride, 1),
        [(0, 0), *[(padding, padding)] * 2, (0, 0)],
    )


def images(draws, *shape):
    return draws.array(*shape).transpose(0, 2, 3, 1).copy()


def gelu(draws, *shape):
    return runner(
        lambda x, bias, residual: jax.nn.gelu(x + bias) + residual,
        draws.array(*shape),
        draws.array(shape[1]),
        draws.array(*shape),
    )


def softmax(draws, *shape):
    return runner(jax.nn.softmax, draws.array(*shape))


def layer_norm(draws, rows, width):
    return runner(norm, draws.array(rows, width), draws.norm(width))


def nearest_centroid(draws, count, width, clusters):
    return runner(
        lambda points, centroids: ((points[:, None] - centroids) ** 2).sum(-1).argmin(1),
        draws.array(count, width),
        draws.array(clusters, width),
    )


def losses(logits, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1)


def row_losses(draws, rows, classes):
    return runner(losses, draws.array(rows, classes), draws.labels(rows, classes))


def standardise(draws, *shape):
    return runner(lambda x: (x - x.mean(0)) / x.std(0), draws.array(*shape))


def wave_packet(draws, count):
    return runner(
        lambda x, y: jnp.exp(-x * x) * jnp.sin(5 * y) + jnp.log(1 + y * y) * jnp.cos(x),
        draws.array(count),
        draws.array(count),
    )


def draw_perceptron(draws, *widths):
    return [draw_dense(draws, *pair) for pair in zip(widths, widths[1:])]


def perceptron(layers, x):
    for layer in layers[:-1]:
        x = jax.nn.relu(dense(x, layer))
    return dense(x, layers[-1])


def mlp(draws, batch, *widths):
    return runner(perceptron, draw_perceptron(draws, *widths), draws.array(batch, widths[0]))


def draw_block(draws, inputs, outputs, stride):
    shapes = [(inputs, outputs, 3), (outputs, outputs, 3), (inputs, outputs, 1)]
    return [draw_conv_norm(draws, *shape) for shape in shapes[: stride + 1]]


def basic_block(layers, x):
    stride = len(layers) - 1
    y = conv_norm(jax.nn.relu(conv_norm(x, layers[0], stride)), layers[1])
    return jax.nn.relu(y + (conv_norm(x, layers[2], stride) if stride > 1 else x))


def residual_block(draws, batch, channels, side):
    return runner(
        lambda layers, x: basic_block(layers, x).transpose(0, 3, 1, 2),
        draw_block(draws, channels, channels, 1),
        images(draws, batch, channels, side, side),
    )


def inception(draws, batch, channels, side):
    def function(branches, x):
        outputs = [x, x, x, max_pool(x, 3, 1, stride=1)]
        for number, branch in enumerate(branches):
            for layer in branch:
                outputs[number] = jax.nn.relu(conv_norm(outputs[number], layer))
        return jnp.concatenate(outputs, 3).transpose(0, 3, 1, 2)

    branches = [
        [draw_conv_norm(draws, *shape) for shape in shapes]
        for shapes in w.inception_branches(channels)
    ]
    return runner(function, branches, images(draws, batch, channels, side, side))


def resnet18(draws, batch, side):
    def function(stem, blocks, head, x):
        x = max_pool(jax.nn.relu(conv_norm(x, stem, 2)), 3, 1)
        for block in blocks:
            x = basic_block(block, x)
        return dense(x.mean((1, 2)), head)

    stem, blocks = (
        draw_conv_norm(draws, 3, 64, 7),
        [draw_block(draws, *stage) for stage in w.RESNET_STAGES],
    )
    return runner(
        function, stem, blocks, draw_dense(draws, 512, 1000), images(draws, batch, 3, side, side)
    )


def draw_mobilenet(draws):
    stem, blocks = draw_conv_norm(draws, 3, 32, 3), []
    for inputs, expansion, outputs, _ in w.mobilenet_blocks():
        wide = inputs * expansion
        shapes = [(inputs, wide, 1), (1, wide, 3), (wide, outputs, 1)][expansion == 1 :]
        blocks.append([draw_conv_norm(draws, *shape) for shape in shapes])
    return stem, blocks, draw_conv_norm(draws, 320, 1280, 1), draw_dense(draws, 1280, 1000)


def mobilenet_v2(draws, batch, side):
    def function(stem, blocks, last, head, x):
        x = jax.nn.relu6(conv_norm(x, stem, 2))
        for (*expand, spatial, project), (*_, stride) in zip(blocks, w.mobilenet_blocks()):
            y = jax.nn.relu6(conv_norm(x, *expand)) if expand else x
            y = conv_norm(jax.nn.relu6(conv_norm(y, spatial, stride)), project)
            x = x + y if x.shape == y.shape else y
        return dense(jax.nn.relu6(conv_norm(x, last)).mean((1, 2)), head)

    return runner(function, *draw_mobilenet(draws), images(draws, batch, 3, side, side))


def causal_attention(draws, heads, length, depth):
    def function(query, key, value):
        scores = query @ key.mT * depth**-0.5
        return jax.nn.softmax(jnp.where(jnp.tri(length, dtype=bool), scores, -1e9)) @ value

    return runner(function, *(draws.array(heads, length, depth) for _ in "qkv"))


def draw_layer(draws, width):
    shapes = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
    return [*(draw_dense(draws, *shape) for shape in shapes), draws.norm(width), draws.norm(width)]


def encode(depth, layer, x):
    qkv, out, up, down, first, second = layer
    query, key, value = dense(x, qkv).reshape(*x.shape[:2], 3, -1, depth).transpose(2, 0, 3, 1, 4)
    attended = jax.nn.softmax(query @ key.mT / depth**0.5) @ value
    x = norm(x + dense(attended.swapaxes(1, 2).reshape(x.shape), out), first)
    return norm(x + perceptron([up, down], x), second)


def encoder(draws, batch, length, heads, depth):
    layer = draw_layer(draws, heads * depth)
    return runner(partial(encode, depth), layer, draws.array(batch, length, heads * depth))


def stateful(step, state, *arrays):
    """`step` returns a result and the next state, which reuses the donated previous state."""
    step, state, inputs = (
        jax.jit(step, donate_argnums=0),
        jax.device_put(state),
        jax.device_put(arrays),
    )

    def run():
        nonlocal state
        result, state = step(state, *inputs)
        return result.block_until_ready()

    return run


def gpt2_step(draws, count, heads, vocabulary, context):
    def step(caches, words, places, layers, last, word, position):
        x, updated = (words[word] + places[position])[None], []
        for (qkv, out, up, down, first, second), (keys, values) in zip(layers, caches):
            query, key, value = dense(norm(x, first), qkv).reshape(3, heads, -1)
            keys, values = keys.at[position].set(key), values.at[position].set(value)
            attention = jax.nn.softmax(
                jnp.einsum("hd,thd->ht", query, keys) / w.GPT_DEPTH**0.5,
                where=jnp.arange(context) <= position,
            )
            x = x + dense(jnp.einsum("ht,thd->hd", attention, values).reshape(x.shape), out)
            x = x + dense(jax.nn.gelu(dense(norm(x, second), up)), down)
            updated.append([keys, values])
        return norm(x, last) @ words.T, updated

    width = heads * w.GPT_DEPTH
    tables = draws.weight(vocabulary, width), draws.weight(context, width)
    parts = [
        (draw_layer(draws, width), [draws.array(context, heads, w.GPT_DEPTH) for _ in "kv"])
        for _ in range(count)
    ]
    layers, caches = map(list, zip(*parts))
    return stateful(step, caches, *tables, layers, draws.norm(width), 17, 100)


def cross_entropy(logits, labels):
    return losses(logits, labels).mean()


def mlp_adam(draws, batch, *widths):
    def step(state, x, labels):
        layers, means, squares, count = state
        loss, gradients = jax.value_and_grad(
            lambda layers: cross_entropy(perceptron(layers, x), labels)
        )(layers)
        means = jax.tree.map(lambda mean, g: 0.9 * mean + 0.1 * g, means, gradients)
        squares = jax.tree.map(lambda square, g: 0.999 * square + 0.001 * g * g, squares, gradients)
        rate = w.LEARNING_RATE * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
        layers = jax.tree.map(
            lambda p, mean, square: p - rate * mean / (jnp.sqrt(square) + 1e-8),
            layers,
            means,
            squares,
        )
        return loss, (layers, means, squares, count + 1)

    layers = draw_perceptron(draws, *widths)
    zeros = [jax.tree.map(jnp.zeros_like, layers) for _ in range(2)]
    return stateful(
        step, (layers, *zeros, jnp.float32(1)), draws.array(batch, widths[0]), draws.labels(batch)
    )


def descend(loss_fn, layers, x, y):
    loss, gradients = jax.value_and_grad(loss_fn)(layers, x, y)
    return loss, jax.tree.map(lambda p, g: p - w.LEARNING_RATE * g, layers, gradients)


def lenet_step(draws, batch, side, narrow, wide):
    def loss(layers, x, labels):
        for weight in layers[:2]:
            x = max_pool(jax.nn.relu(conv(x, weight)), 2)
        return cross_entropy(
            perceptron(layers[2:], x.transpose(0, 3, 1, 2).reshape(batch, -1)), labels
        )

    layers = [
        draw_conv(draws, 1, narrow, 5),
        draw_conv(draws, narrow, wide, 5),
        *draw_perceptron(draws, w.lenet_features(side, wide), 120, 84, 10),
    ]
    x = images(draws, batch, 1, side, side)
    return stateful(partial(descend, loss), layers, x, draws.labels(batch))


def encoder_step(draws, batch, length, heads, depth):
    step = partial(descend, lambda layer, x, y: ((encode(depth, layer, x) - y) ** 2).mean())
    layer = draw_layer(draws, heads * depth)
    return stateful(step, layer, *(draws.array(batch, length, heads * depth) for _ in "xy"))


def embedding_step(draws, batch, words, width):
    def loss(layers, x, labels):
        table, output = layers
        return cross_entropy(dense(table[x], output), labels)

    layers = draws.array(words, width), draw_dense(draws, width, words)
    return stateful(partial(descend, loss), layers, *(draws.labels(batch, words) for _ in "xy"))


def jacobi(draws, *shape):
    def sweep(state):
        grid, _ = state
        inner = (grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]) * 0.25
        return grid.at[1:-1, 1:-1].set(inner), jnp.abs(inner - grid[1:-1, 1:-1]).max()

    return runner(
        lambda grid: lax.while_loop(
            lambda state: state[1] > w.JACOBI_TOLERANCE, sweep, (grid, 1.0)
        )[0],
        draws.plate(*shape),
    )


def conjugate_gradient(draws, size):
    def function(matrix, target):
        def improve(state):
            x, residual, direction, last = state
            image = matrix @ direction
            step = last / (direction @ image)
            x, residual = x + step * direction, residual - step * image
            error = residual @ residual
            return x, residual, residual + error / last * direction, error

        start = jnp.zeros_like(target), target, target, target @ target
        return lax.while_loop(lambda state: state[3] > w.RESIDUAL_TOLERANCE, improve, start)[0]

    return runner(function, draws.positive_definite(size), draws.array(size))


def rnn(draws, steps, batch, width):
    def function(inputs, from_input, from_state):
        return lax.scan(
            lambda state, x: (jnp.tanh(x @ from_input + state @ from_state), None),
            jnp.zeros((batch, width)),
            inputs,
        )[0]

    return runner(function, *draws.recurrence(steps, batch, width, 1))


def lstm(draws, steps, batch, width):
    def function(inputs, from_input, from_state):
        def step(carried, x):
            state, cell = carried
            let_in, keep, new, let_out = jnp.split(x @ from_input + state @ from_state, 4, 1)
            cell = jax.nn.sigmoid(keep) * cell + jax.nn.sigmoid(let_in) * jnp.tanh(new)
            state = jax.nn.sigmoid(let_out) * jnp.tanh(cell)
            return (state, cell), state

        return lax.scan(step, (jnp.zeros((batch, width)),) * 2, inputs)[1]

    return runner(function, *draws.recurrence(steps, batch, width, 4))


def tiny(draws, size):
    return runner(lambda x, y: jnp.tanh(x * y + 1), draws.array(size), draws.array(size))

"""The workloads as MindSpore programs, which both msir and MindSpore run."""

import mindspore as ms
import workloads as w
from mindspore import Tensor, nn, ops

ms.set_context(mode=ms.GRAPH_MODE)


def runner(function, *arrays):
    inputs = [Tensor(array) for array in arrays]
    if ms.__name__ == "mindspore":
        # MindSpore computes asynchronously, and has no cheaper way to wait on a CPU.
        return lambda: function(*inputs).asnumpy()
    return lambda: function(*inputs)


def dense(draws, inputs, outputs):
    return nn.Dense(inputs, outputs, *map(Tensor, draws.dense(inputs, outputs)))


def norm(draws, width):
    scale, shift = map(Tensor, draws.norm(width))
    return nn.LayerNorm((width,), gamma_init=scale, beta_init=shift, epsilon=1e-5)


def conv(draws, inputs, outputs, size, stride=1, groups=1, padding=None):
    weight = Tensor(draws.weight(outputs, inputs // groups, size, size))
    return nn.Conv2d(
        inputs,
        outputs,
        size,
        stride,
        "pad",
        size // 2 if padding is None else padding,
        group=groups,
        weight_init=weight,
    )


def conv_norm(draws, inputs, outputs, *geometry):
    layer = conv(draws, inputs, outputs, *geometry)
    return [
        layer,
        nn.BatchNorm2d(outputs, 1e-5, 0.9, True, *map(Tensor, draws.batch_norm(outputs))),
    ]


def gelu(draws, *shape):
    @ms.jit
    def function(x, bias, residual):
        return ops.gelu(x + bias, approximate="tanh") + residual

    return runner(function, draws.array(*shape), draws.array(shape[1]), draws.array(*shape))


def softmax(draws, *shape):
    @ms.jit
    def function(x):
        return ops.softmax(x, -1)

    return runner(function, draws.array(*shape))


def layer_norm(draws, rows, width):
    @ms.jit
    def function(x, scale, shift):
        centred = x - ops.mean(x, -1, True)
        return centred / ops.sqrt(ops.mean(centred * centred, -1, True) + 1e-5) * scale + shift

    return runner(function, draws.array(rows, width), *draws.norm(width))


def nearest_centroid(draws, count, width, clusters):
    @ms.jit
    def function(points, centroids):
        return ops.argmin(((points[:, None] - centroids) ** 2).sum(-1), 1)

    return runner(function, draws.array(count, width), draws.array(clusters, width))


def row_losses(draws, rows, classes):
    loss = nn.CrossEntropyLoss(reduction="none")
    return runner(loss, draws.array(rows, classes), draws.labels(rows, classes))


def standardise(draws, *shape):
    @ms.jit
    def function(x):
        centred = x - ops.mean(x, 0)
        return centred / ops.sqrt(ops.mean(centred * centred, 0))

    return runner(function, draws.array(*shape))


def wave_packet(draws, count):
    @ms.jit
    def function(x, y):
        return ops.exp(-x * x) * ops.sin(5 * y) + ops.log(1 + y * y) * ops.cos(x)

    return runner(function, draws.array(count), draws.array(count))


def perceptron(draws, *widths):
    layers = [
        layer for pair in zip(widths, widths[1:]) for layer in (dense(draws, *pair), nn.ReLU())
    ]
    return nn.SequentialCell(layers[:-1])


def mlp(draws, batch, *widths):
    return runner(perceptron(draws, *widths), draws.array(batch, widths[0]))


class Residual(nn.Cell):
    def __init__(self, body, shortcut=()):
        super().__init__()
        self.body = nn.SequentialCell(body)
        self.shortcut = nn.SequentialCell(shortcut) if shortcut else nn.Identity()

    def construct(self, x):
        return self.body(x) + self.shortcut(x)


def basic_block(draws, inputs, outputs, stride):
    body = [
        *conv_norm(draws, inputs, outputs, 3, stride),
        nn.ReLU(),
        *conv_norm(draws, outputs, outputs, 3),
    ]
    return [
        Residual(body, conv_norm(draws, inputs, outputs, 1, stride) if stride > 1 else ()),
        nn.ReLU(),
    ]


def residual_block(draws, batch, channels, side):
    block = nn.SequentialCell(basic_block(draws, channels, channels, 1))
    return runner(block, draws.array(batch, channels, side, side))


class Branches(nn.Cell):
    def __init__(self, branches):
        super().__init__()
        self.branches = nn.CellList([nn.SequentialCell(branch) for branch in branches])

    def construct(self, x):
        return ops.concat([branch(x) for branch in self.branches], 1)


def inception(draws, batch, channels, side):
    branches = [
        [layer for shape in shapes for layer in (*conv_norm(draws, *shape), nn.ReLU())]
        for shapes in w.inception_branches(channels)
    ]
    branches[-1].insert(0, nn.MaxPool2d(3, 1, "same"))
    return runner(Branches(branches), draws.array(batch, channels, side, side))


class Head(nn.Cell):
    def __init__(self, draws, width):
        super().__init__()
        self.classify = dense(draws, width, 1000)

    def construct(self, x):
        return self.classify(ops.mean(x, (2, 3)))


def resnet18(draws, batch, side):
    layers = [*conv_norm(draws, 3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, "pad", 1)]
    layers += [layer for stage in w.RESNET_STAGES for layer in basic_block(draws, *stage)]
    return runner(nn.SequentialCell([*layers, Head(draws, 512)]), draws.array(batch, 3, side, side))


def mobilenet_v2(draws, batch, side):
    layers = [*conv_norm(draws, 3, 32, 3, 2), nn.ReLU6()]
    for inputs, expansion, outputs, stride in w.mobilenet_blocks():
        wide = inputs * expansion
        body = [*conv_norm(draws, inputs, wide, 1), nn.ReLU6()] if expansion > 1 else []
        body += [
            *conv_norm(draws, wide, wide, 3, stride, wide),
            nn.ReLU6(),
            *conv_norm(draws, wide, outputs, 1),
        ]
        layers += [Residual(body)] if inputs == outputs else body
    layers += [*conv_norm(draws, 320, 1280, 1), nn.ReLU6(), Head(draws, 1280)]
    return runner(nn.SequentialCell(layers), draws.array(batch, 3, side, side))


def causal_attention(draws, heads, length, depth):
    @ms.jit
    def function(query, key, value):
        places = ops.arange(length)
        scores = ops.matmul(query, key.swapaxes(1, 2)) * depth**-0.5
        scores = scores.masked_fill(places > places[:, None], -1e9)
        return ops.matmul(ops.softmax(scores, -1), value)

    return runner(function, *(draws.array(heads, length, depth) for _ in "qkv"))


class Layer(nn.Cell):
    def __init__(self, draws, heads, depth):
        super().__init__()
        self.heads, self.depth, width = heads, depth, heads * depth
        self.qkv, self.out = dense(draws, width, 3 * width), dense(draws, width, width)
        self.up, self.down = dense(draws, width, 4 * width), dense(draws, 4 * width, width)
        self.first, self.second = norm(draws, width), norm(draws, width)


class Encoder(Layer):
    def construct(self, x):
        qkv = self.qkv(x).reshape(x.shape[0], x.shape[1], 3, self.heads, self.depth)
        qkv = qkv.transpose(2, 0, 3, 1, 4)
        attention = ops.softmax(ops.matmul(qkv[0], qkv[1].swapaxes(2, 3)) / self.depth**0.5, -1)
        x = self.first(x + self.out(ops.matmul(attention, qkv[2]).swapaxes(1, 2).reshape(x.shape)))
        return self.second(x + self.down(ops.relu(self.up(x))))


def encoder(draws, batch, length, heads, depth):
    return runner(Encoder(draws, heads, depth), draws.array(batch, length, heads * depth))


class Decoder(Layer):
    def __init__(self, draws, heads, context):
        super().__init__(draws, heads, w.GPT_DEPTH)
        self.keys = ms.Parameter(Tensor(draws.array(context, heads, self.depth)))
        self.values = ms.Parameter(Tensor(draws.array(context, heads, self.depth)))

    def construct(self, x, position):
        qkv = self.qkv(self.first(x)).reshape(3, self.heads, self.depth)
        self.keys[position] = qkv[1]
        self.values[position] = qkv[2]
        scores = ops.matmul(qkv[0][:, None], self.keys.transpose(1, 2, 0)) / self.depth**0.5
        is_later = ops.arange(self.keys.shape[0]) > position
        attention = ops.softmax(scores - is_later.astype(ms.float32) * 1e9, -1)
        x = x + self.out(ops.matmul(attention, self.values.swapaxes(0, 1)).reshape(x.shape))
        return x + self.down(ops.gelu(self.up(self.second(x)), approximate="tanh"))


class Gpt(nn.Cell):
    def __init__(self, draws, layers, heads, words, context):
        super().__init__()
        width = heads * w.GPT_DEPTH
        self.words = ms.Parameter(Tensor(draws.weight(words, width)))
        self.places = ms.Parameter(Tensor(draws.weight(context, width)))
        self.layers = nn.CellList([Decoder(draws, heads, context) for _ in range(layers)])
        self.last = norm(draws, width)
        self.project = ops.MatMul(transpose_b=True)

    def construct(self, word, position):
        x = (self.words[word] + self.places[position])[None]
        for layer in self.layers:
            x = layer(x, position)
        return self.project(self.last(x), self.words)


def gpt2_step(draws, *sizes):
    return runner(Gpt(draws, *sizes), 17, 100)


def trainer(net, loss_fn, optimizer, *arrays):
    def forward(x, y):
        return loss_fn(net(x), y)

    loss_and_gradients = ms.value_and_grad(forward, None, optimizer.parameters)

    @ms.jit
    def step(x, y):
        loss, gradients = loss_and_gradients(x, y)
        optimizer(gradients)
        return loss

    return runner(step, *arrays)


def mlp_adam(draws, batch, *widths):
    net = perceptron(draws, *widths)
    return trainer(
        net,
        nn.CrossEntropyLoss(),
        nn.Adam(net.trainable_params(), w.LEARNING_RATE),
        draws.array(batch, widths[0]),
        draws.labels(batch),
    )


def lenet_step(draws, batch, side, narrow, wide):
    layers = [
        conv(draws, 1, narrow, 5, padding=0),
        nn.ReLU(),
        nn.MaxPool2d(2, 2),
        conv(draws, narrow, wide, 5, padding=0),
        nn.ReLU(),
        nn.MaxPool2d(2, 2),
    ]
    head = perceptron(draws, w.lenet_features(side, wide), 120, 84, 10)
    net = nn.SequentialCell([*layers, nn.Flatten(), head])
    return trainer(
        net,
        nn.CrossEntropyLoss(),
        nn.SGD(net.trainable_params(), w.LEARNING_RATE),
        draws.array(batch, 1, side, side),
        draws.labels(batch),
    )


def encoder_step(draws, batch, length, heads, depth):
    net = Encoder(draws, heads, depth)
    return trainer(
        net,
        nn.MSELoss(),
        nn.SGD(net.trainable_params(), w.LEARNING_RATE),
        draws.array(batch, length, heads * depth),
        draws.array(batch, length, heads * depth),
    )


def embedding_step(draws, batch, words, width):
    embed = nn.Embedding(words, width, embedding_table=Tensor(draws.array(words, width)))
    net = nn.SequentialCell([embed, dense(draws, width, words)])
    return trainer(
        net,
        nn.CrossEntropyLoss(),
        nn.SGD(net.trainable_params(), w.LEARNING_RATE),
        draws.labels(batch, words),
        draws.labels(batch, words),
    )


def jacobi(draws, *shape):
    @ms.jit
    def function(grid):
        change = Tensor(1.0)
        while change > w.JACOBI_TOLERANCE:
            inner = (grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]) * 0.25
            change = ops.abs(inner - grid[1:-1, 1:-1]).max()
            grid = grid.copy()
            grid[1:-1, 1:-1] = inner
        return grid

    return runner(function, draws.plate(*shape))


def conjugate_gradient(draws, size):
    @ms.jit
    def function(matrix, residual):
        x, direction, error = ops.zeros_like(residual), residual, (residual * residual).sum()
        while error > w.RESIDUAL_TOLERANCE:
            image = ops.matmul(matrix, direction)
            step = error / (direction * image).sum()
            x, residual = x + step * direction, residual - step * image
            last, error = error, (residual * residual).sum()
            direction = residual + error / last * direction
        return x

    return runner(function, draws.positive_definite(size), draws.array(size))


def rnn(draws, steps, batch, width):
    @ms.jit
    def function(inputs, from_input, from_state):
        state, step = ops.zeros((batch, width)), Tensor(0)
        while step < steps:
            state = ops.tanh(ops.matmul(inputs[step], from_input) + ops.matmul(state, from_state))
            step = step + 1
        return state

    return runner(function, *draws.recurrence(steps, batch, width, 1))


def lstm(draws, steps, batch, width):
    @ms.jit
    def function(inputs, from_input, from_state):
        state, cell, step = ops.zeros((batch, width)), ops.zeros((batch, width)), Tensor(0)
        states = ops.zeros_like(inputs)
        while step < steps:
            gates = ops.matmul(inputs[step], from_input) + ops.matmul(state, from_state)
            let_in, keep, new, let_out = ops.split(gates, width, 1)
            cell = ops.sigmoid(keep) * cell + ops.sigmoid(let_in) * ops.tanh(new)
            state = ops.sigmoid(let_out) * ops.tanh(cell)
            states[step] = state
            step = step + 1
        return states

    return runner(function, *draws.recurrence(steps, batch, width, 4))


def tiny(draws, size):
    @ms.jit
    def function(x, y):
        return ops.tanh(x * y + 1)

    return runner(function, draws.array(size), draws.array(size))

"""The workloads as MindSpore programs, which both msir and MindSpore run."""

import mindspore as ms
import workloads as w
from mindspore import Tensor, nn, ops

ms.set_context(mode=ms.GRAPH_MODE)


def ready(result):
    """Wait for a result. MindSpore computes asynchronously, and has no cheaper way on a CPU."""
    return result.asnumpy() if ms.__name__ == "mindspore" else result


def runner(function, *arrays):
    inputs = [Tensor(array) for array in arrays]
    return lambda: ready(function(*inputs))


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


def gelu(draws):
    @ms.jit
    def function(x, bias, residual):
        return ops.gelu(x + bias, approximate="tanh") + residual

    return runner(function, draws.array(2048, 2048), draws.array(2048), draws.array(2048, 2048))


def softmax(draws):
    @ms.jit
    def function(x):
        return ops.softmax(x, -1)

    return runner(function, draws.array(4096, 1024))


def layer_norm(draws):
    @ms.jit
    def function(x, scale, shift):
        centred = x - ops.mean(x, -1, True)
        return centred / ops.sqrt(ops.mean(centred * centred, -1, True) + 1e-5) * scale + shift

    return runner(function, draws.array(4096, 512), *draws.norm(512))


def nearest_centroid(draws):
    @ms.jit
    def function(points, centroids):
        return ops.argmin(((points[:, None] - centroids) ** 2).sum(-1), 1)

    return runner(function, draws.array(16384, 64), draws.array(32, 64))


def perceptron(draws, *widths):
    layers = [
        layer for pair in zip(widths, widths[1:]) for layer in (dense(draws, *pair), nn.ReLU())
    ]
    return nn.SequentialCell(layers[:-1])


def mlp(draws):
    return runner(perceptron(draws, 1024, 1024, 1024, 1024), draws.array(256, 1024))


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


def residual_block(draws):
    return runner(nn.SequentialCell(basic_block(draws, 64, 64, 1)), draws.array(8, 64, 56, 56))


class Head(nn.Cell):
    def __init__(self, draws, width):
        super().__init__()
        self.classify = dense(draws, width, 1000)

    def construct(self, x):
        return self.classify(ops.mean(x, (2, 3)))


def resnet18(draws):
    layers = [*conv_norm(draws, 3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, "pad", 1)]
    layers += [layer for stage in w.RESNET_STAGES for layer in basic_block(draws, *stage)]
    return runner(nn.SequentialCell([*layers, Head(draws, 512)]), draws.array(1, 3, 224, 224))


def mobilenet_v2(draws):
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
    return runner(nn.SequentialCell(layers), draws.array(1, 3, 224, 224))


class Layer(nn.Cell):
    def __init__(self, draws, width):
        super().__init__()
        self.qkv, self.out = dense(draws, width, 3 * width), dense(draws, width, width)
        self.up, self.down = dense(draws, width, 4 * width), dense(draws, 4 * width, width)
        self.first, self.second = norm(draws, width), norm(draws, width)


class Encoder(Layer):
    def construct(self, x):
        qkv = self.qkv(x).reshape(8, 128, 3, 8, 64).transpose(2, 0, 3, 1, 4)
        attention = ops.softmax(ops.matmul(qkv[0], qkv[1].swapaxes(2, 3)) / 8, -1)
        x = self.first(x + self.out(ops.matmul(attention, qkv[2]).swapaxes(1, 2).reshape(x.shape)))
        return self.second(x + self.down(ops.relu(self.up(x))))


def encoder(draws):
    return runner(Encoder(draws, 512), draws.array(8, 128, 512))


class Decoder(Layer):
    def __init__(self, draws):
        super().__init__(draws, w.GPT_WIDTH)
        self.keys = ms.Parameter(Tensor(draws.array(w.GPT_CONTEXT, w.GPT_HEADS, 64)))
        self.values = ms.Parameter(Tensor(draws.array(w.GPT_CONTEXT, w.GPT_HEADS, 64)))

    def construct(self, x, position):
        qkv = self.qkv(self.first(x)).reshape(3, w.GPT_HEADS, 64)
        self.keys[position] = qkv[1]
        self.values[position] = qkv[2]
        scores = ops.matmul(qkv[0][:, None], self.keys.transpose(1, 2, 0)) / 8
        attention = ops.softmax(
            scores - (ops.arange(w.GPT_CONTEXT) > position).astype(ms.float32) * 1e9, -1
        )
        x = x + self.out(ops.matmul(attention, self.values.swapaxes(0, 1)).reshape(x.shape))
        return x + self.down(ops.gelu(self.up(self.second(x)), approximate="tanh"))


class Gpt(nn.Cell):
    def __init__(self, draws):
        super().__init__()
        self.words = ms.Parameter(Tensor(draws.weight(w.GPT_WORDS, w.GPT_WIDTH)))
        self.places = ms.Parameter(Tensor(draws.weight(w.GPT_CONTEXT, w.GPT_WIDTH)))
        self.layers = nn.CellList([Decoder(draws) for _ in range(w.GPT_LAYERS)])
        self.last = norm(draws, w.GPT_WIDTH)
        self.project = ops.MatMul(transpose_b=True)

    def construct(self, word, position):
        x = (self.words[word] + self.places[position])[None]
        for layer in self.layers:
            x = layer(x, position)
        return self.project(self.last(x), self.words)


def gpt2_step(draws):
    return runner(Gpt(draws), 17, 100)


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


def mlp_adam(draws):
    net = perceptron(draws, 784, 512, 256, 10)
    return trainer(
        net,
        nn.CrossEntropyLoss(),
        nn.Adam(net.trainable_params(), w.LEARNING_RATE),
        draws.array(128, 784),
        draws.labels(128),
    )


def lenet_step(draws):
    layers = [
        conv(draws, 1, 6, 5, padding=0),
        nn.ReLU(),
        nn.MaxPool2d(2, 2),
        conv(draws, 6, 16, 5, padding=0),
        nn.ReLU(),
        nn.MaxPool2d(2, 2),
    ]
    net = nn.SequentialCell([*layers, nn.Flatten(), perceptron(draws, 400, 120, 84, 10)])
    return trainer(
        net,
        nn.CrossEntropyLoss(),
        nn.SGD(net.trainable_params(), w.LEARNING_RATE),
        draws.array(64, 1, 32, 32),
        draws.labels(64),
    )


def encoder_step(draws):
    net = Encoder(draws, 512)
    return trainer(
        net,
        nn.MSELoss(),
        nn.SGD(net.trainable_params(), w.LEARNING_RATE),
        draws.array(8, 128, 512),
        draws.array(8, 128, 512),
    )


def jacobi(draws):
    @ms.jit
    def function(grid):
        change = Tensor(1.0)
        while change > w.JACOBI_TOLERANCE:
            inner = (grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]) * 0.25
            change = ops.abs(inner - grid[1:-1, 1:-1]).max()
            grid = grid.copy()
            grid[1:-1, 1:-1] = inner
        return grid

    return runner(function, draws.plate())


def rnn(draws):
    @ms.jit
    def function(inputs, from_input, from_state):
        state, step = ops.zeros((1, 64)), Tensor(0)
        while step < 1000:
            state = ops.tanh(ops.matmul(inputs[step], from_input) + ops.matmul(state, from_state))
            step = step + 1
        return state

    return runner(function, draws.array(1000, 1, 64), draws.weight(64, 64), draws.weight(64, 64))


def tiny(draws):
    @ms.jit
    def function(x, y):
        return ops.tanh(x * y + 1)

    return runner(function, draws.array(8), draws.array(8))

"""The workloads in PyTorch: eager, or with `--variant compile` through torch.compile."""

import sys

import torch
import torch._inductor.config
import torch.nn.functional as F
import workloads as w
from torch import nn

COMPILES = "compile" in sys.argv
compiled = torch.compile if COMPILES else lambda function: function


def runner(function, *arrays):
    torch.set_grad_enabled(False)
    torch._inductor.config.freezing = True
    function = compiled(function.eval() if isinstance(function, nn.Module) else function)
    inputs = [torch.as_tensor(array) for array in arrays]
    return lambda: function(*inputs)


def filled(module, *arrays):
    for tensor, array in zip(module.state_dict().values(), arrays):
        tensor.copy_(torch.as_tensor(array))
    return module


def dense(draws, inputs, outputs):
    return filled(nn.Linear(inputs, outputs), *draws.dense(inputs, outputs))


def norm(draws, width):
    return filled(nn.LayerNorm(width), *draws.norm(width))


def conv(draws, inputs, outputs, size, stride=1, groups=1, padding=None):
    layer = nn.Conv2d(
        inputs,
        outputs,
        size,
        stride,
        size // 2 if padding is None else padding,
        groups=groups,
        bias=False,
    )
    return filled(layer, draws.weight(*layer.weight.shape))


def conv_norm(draws, inputs, outputs, *geometry):
    return [
        conv(draws, inputs, outputs, *geometry),
        filled(nn.BatchNorm2d(outputs), *draws.batch_norm(outputs)),
    ]


def gelu(draws, *shape):
    def function(x, bias, residual):
        return F.gelu(x + bias, approximate="tanh") + residual

    return runner(function, draws.array(*shape), draws.array(shape[1]), draws.array(*shape))


def softmax(draws, *shape):
    return runner(lambda x: x.softmax(-1), draws.array(*shape))


def layer_norm(draws, rows, width):
    def function(x, scale, shift):
        centred = x - x.mean(-1, True)
        return centred / torch.sqrt((centred * centred).mean(-1, True) + 1e-5) * scale + shift

    return runner(function, draws.array(rows, width), *draws.norm(width))


def nearest_centroid(draws, count, width, clusters):
    return runner(
        lambda points, centroids: ((points[:, None] - centroids) ** 2).sum(-1).argmin(1),
        draws.array(count, width),
        draws.array(clusters, width),
    )


def row_losses(draws, rows, classes):
    logits, labels = draws.array(rows, classes), draws.labels(rows, classes).astype("int64")
    return runner(nn.CrossEntropyLoss(reduction="none"), logits, labels)


def standardise(draws, *shape):
    def function(x):
        centred = x - x.mean(0)
        return centred / torch.sqrt((centred * centred).mean(0))

    return runner(function, draws.array(*shape))


def wave_packet(draws, count):
    def function(x, y):
        return torch.exp(-x * x) * torch.sin(5 * y) + torch.log(1 + y * y) * torch.cos(x)

    return runner(function, draws.array(count), draws.array(count))


def perceptron(draws, *widths):
    return nn.Sequential(
        *[layer for pair in zip(widths, widths[1:]) for layer in (dense(draws, *pair), nn.ReLU())][
            :-1
        ]
    )


def mlp(draws, batch, *widths):
    return runner(perceptron(draws, *widths), draws.array(batch, widths[0]))


class Residual(nn.Module):
    def __init__(self, body, shortcut=()):
        super().__init__()
        self.body, self.shortcut = nn.Sequential(*body), nn.Sequential(*shortcut)

    def forward(self, x):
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
    block = nn.Sequential(*basic_block(draws, channels, channels, 1))
    return runner(block, draws.array(batch, channels, side, side))


class Branches(nn.ModuleList):
    def forward(self, x):
        return torch.cat([branch(x) for branch in self], 1)


def inception(draws, batch, channels, side):
    branches = [
        nn.Sequential(
            *[layer for shape in shapes for layer in (*conv_norm(draws, *shape), nn.ReLU())]
        )
        for shapes in w.inception_branches(channels)
    ]
    branches[-1].insert(0, nn.MaxPool2d(3, 1, 1))
    return runner(Branches(branches), draws.array(batch, channels, side, side))


def classifier(draws, layers, width):
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), dense(draws, width, 1000))


def resnet18(draws, batch, side):
    return runner(resnet18_network(draws), draws.array(batch, 3, side, side))


def resnet18_network(draws):
    layers = [*conv_norm(draws, 3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    return classifier(
        draws,
        layers + [layer for stage in w.RESNET_STAGES for layer in basic_block(draws, *stage)],
        512,
    )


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
    return runner(
        classifier(draws, [*layers, *conv_norm(draws, 320, 1280, 1), nn.ReLU6()], 1280),
        draws.array(batch, 3, side, side),
    )


def causal_attention(draws, heads, length, depth):
    return runner(
        lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True),
        *(draws.array(1, heads, length, depth) for _ in "qkv"),
    )


class Layer(nn.Module):
    def __init__(self, draws, heads, depth):
        super().__init__()
        self.heads, width = heads, heads * depth
        self.qkv, self.out = dense(draws, width, 3 * width), dense(draws, width, width)
        self.up, self.down = dense(draws, width, 4 * width), dense(draws, 4 * width, width)
        self.first, self.second = norm(draws, width), norm(draws, width)


class Encoder(Layer):
    def forward(self, x):
        attended = F.scaled_dot_product_attention(
            *self.qkv(x).view(*x.shape[:2], 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        )
        x = self.first(x + self.out(attended.transpose(1, 2).reshape(x.shape)))
        return self.second(x + self.down(self.up(x).relu()))


def encoder(draws, batch, length, heads, depth):
    return runner(Encoder(draws, heads, depth), draws.array(batch, length, heads * depth))


class Decoder(Layer):
    def __init__(self, draws, heads, context):
        super().__init__(draws, heads, w.GPT_DEPTH)
        self.register_buffer("keys", torch.as_tensor(draws.array(context, heads, w.GPT_DEPTH)))
        self.register_buffer("values", torch.as_tensor(draws.array(context, heads, w.GPT_DEPTH)))

    def forward(self, x, position):
        query, key, value = self.qkv(self.first(x)).view(3, 1, self.heads, -1)
        self.keys[position], self.values[position] = key, value
        heads = (part.transpose(0, 1)[None] for part in (query, self.keys, self.values))
        attended = F.scaled_dot_product_attention(
            *heads, (torch.arange(len(self.keys)) <= position)[None]
        )
        x = x + self.out(attended.reshape(x.shape))
        return x + self.down(F.gelu(self.up(self.second(x)), approximate="tanh"))


class Gpt(nn.Module):
    def __init__(self, draws, layers, heads, words, context):
        super().__init__()
        width = heads * w.GPT_DEPTH
        self.words = nn.Parameter(torch.as_tensor(draws.weight(words, width)))
        self.places = nn.Parameter(torch.as_tensor(draws.weight(context, width)))
        self.layers = nn.ModuleList(Decoder(draws, heads, context) for _ in range(layers))
        self.last = norm(draws, width)

    def forward(self, word, position):
        x = self.words[word] + self.places[position]
        for layer in self.layers:
            x = layer(x, position)
        return F.linear(self.last(x), self.words)


def gpt2_step(draws, *sizes):
    return runner(Gpt(draws, *sizes), [17], [100])


def trainer(net, loss_fn, optimizer, x, y):
    x, y = torch.as_tensor(x), torch.as_tensor(y)
    y = y if y.is_floating_point() else y.long()
    forward = compiled(lambda: loss_fn(net(x), y))
    optimizer = optimizer(net.parameters(), w.LEARNING_RATE, fused=True)

    def step():
        optimizer.zero_grad()
        loss = forward()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def mlp_adam(draws, batch, *widths):
    return trainer(
        perceptron(draws, *widths),
        F.cross_entropy,
        torch.optim.Adam,
        draws.array(batch, widths[0]),
        draws.labels(batch),
    )


def lenet_step(draws, batch, side, narrow, wide):
    layers = [
        conv(draws, 1, narrow, 5, padding=0),
        nn.ReLU(),
        nn.MaxPool2d(2),
        conv(draws, narrow, wide, 5, padding=0),
        nn.ReLU(),
        nn.MaxPool2d(2),
    ]
    head = perceptron(draws, w.lenet_features(side, wide), 120, 84, 10)
    net, x = nn.Sequential(*layers, nn.Flatten(), head), draws.array(batch, 1, side, side)
    return trainer(net, F.cross_entropy, torch.optim.SGD, x, draws.labels(batch))


def encoder_step(draws, batch, length, heads, depth):
    return trainer(
        Encoder(draws, heads, depth),
        F.mse_loss,
        torch.optim.SGD,
        draws.array(batch, length, heads * depth),
        draws.array(batch, length, heads * depth),
    )


def embedding_step(draws, batch, words, width):
    embed = filled(nn.Embedding(words, width), draws.array(words, width))
    net = nn.Sequential(embed, dense(draws, width, words))
    return trainer(
        net, F.cross_entropy, torch.optim.SGD, *(draws.labels(batch, words) for _ in "xy")
    )


def jacobi(draws, *shape):
    @compiled
    def sweep(grid):
        new = grid.clone()
        new[1:-1, 1:-1] = (
            grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]
        ) * 0.25
        return new, (new - grid).abs().max()

    def run(grid=torch.as_tensor(draws.plate(*shape))):  # noqa: B008
        change = 1
        while change > w.JACOBI_TOLERANCE:
            grid, change = sweep(grid)
        return grid

    return run


def conjugate_gradient(draws, size):
    matrix, target = map(torch.as_tensor, (draws.positive_definite(size), draws.array(size)))

    @compiled
    def improve(x, residual, direction, last):
        image = matrix @ direction
        step = last / (direction @ image)
        x, residual = x + step * direction, residual - step * image
        error = residual @ residual
        return x, residual, residual + error / last * direction, error

    def run():
        state = torch.zeros(size), target, target.clone(), target @ target
        while state[3] > w.RESIDUAL_TOLERANCE:
            state = improve(*state)
        return state[0]

    return run


def rnn(draws, steps, batch, width):
    inputs, from_input, from_state = map(torch.as_tensor, draws.recurrence(steps, batch, width, 1))
    cell = compiled(lambda x, state: torch.tanh(x @ from_input + state @ from_state))

    def run():
        state = torch.zeros(batch, width)
        for x in inputs:
            state = cell(x, state)
        return state

    return run


def lstm(draws, steps, batch, width):
    inputs, *weights = draws.recurrence(steps, batch, width, 4)
    layer = filled(nn.LSTM(width, width, bias=False), *(weight.T for weight in weights))
    return runner(lambda x: layer(x)[0], inputs)


def tiny(draws, size):
    return runner(lambda x, y: torch.tanh(x * y + 1), draws.array(size), draws.array(size))

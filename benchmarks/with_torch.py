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


def gelu(draws):
    def function(x, bias, residual):
        return F.gelu(x + bias, approximate="tanh") + residual

    return runner(function, draws.array(2048, 2048), draws.array(2048), draws.array(2048, 2048))


def softmax(draws):
    return runner(lambda x: x.softmax(-1), draws.array(4096, 1024))


def layer_norm(draws):
    def function(x, scale, shift):
        centred = x - x.mean(-1, True)
        return centred / torch.sqrt((centred * centred).mean(-1, True) + 1e-5) * scale + shift

    return runner(function, draws.array(4096, 512), *draws.norm(512))


def nearest_centroid(draws):
    return runner(
        lambda points, centroids: ((points[:, None] - centroids) ** 2).sum(-1).argmin(1),
        draws.array(16384, 64),
        draws.array(32, 64),
    )


def perceptron(draws, *widths):
    return nn.Sequential(
        *[layer for pair in zip(widths, widths[1:]) for layer in (dense(draws, *pair), nn.ReLU())][
            :-1
        ]
    )


def mlp(draws):
    return runner(perceptron(draws, 1024, 1024, 1024, 1024), draws.array(256, 1024))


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


def residual_block(draws):
    return runner(nn.Sequential(*basic_block(draws, 64, 64, 1)), draws.array(8, 64, 56, 56))


def classifier(draws, layers, width):
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), dense(draws, width, 1000))


def resnet18(draws):
    return runner(resnet18_network(draws), draws.array(1, 3, 224, 224))


def resnet18_network(draws):
    layers = [*conv_norm(draws, 3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    return classifier(
        draws,
        layers + [layer for stage in w.RESNET_STAGES for layer in basic_block(draws, *stage)],
        512,
    )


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
    return runner(
        classifier(draws, [*layers, *conv_norm(draws, 320, 1280, 1), nn.ReLU6()], 1280),
        draws.array(1, 3, 224, 224),
    )


class Layer(nn.Module):
    def __init__(self, draws, width):
        super().__init__()
        self.qkv, self.out = dense(draws, width, 3 * width), dense(draws, width, width)
        self.up, self.down = dense(draws, width, 4 * width), dense(draws, 4 * width, width)
        self.first, self.second = norm(draws, width), norm(draws, width)


class Encoder(Layer):
    def forward(self, x):
        attended = F.scaled_dot_product_attention(
            *self.qkv(x).view(8, 128, 3, 8, 64).permute(2, 0, 3, 1, 4)
        )
        x = self.first(x + self.out(attended.transpose(1, 2).reshape(x.shape)))
        return self.second(x + self.down(self.up(x).relu()))


def encoder(draws):
    return runner(Encoder(draws, 512), draws.array(8, 128, 512))


class Decoder(Layer):
    def __init__(self, draws):
        super().__init__(draws, w.GPT_WIDTH)
        self.register_buffer("keys", torch.as_tensor(draws.array(w.GPT_CONTEXT, w.GPT_HEADS, 64)))
        self.register_buffer("values", torch.as_tensor(draws.array(w.GPT_CONTEXT, w.GPT_HEADS, 64)))

    def forward(self, x, position):
        query, key, value = self.qkv(self.first(x)).view(3, 1, w.GPT_HEADS, 64)
        self.keys[position], self.values[position] = key, value
        heads = (part.transpose(0, 1)[None] for part in (query, self.keys, self.values))
        attended = F.scaled_dot_product_attention(
            *heads, (torch.arange(w.GPT_CONTEXT) <= position)[None]
        )
        x = x + self.out(attended.reshape(x.shape))
        return x + self.down(F.gelu(self.up(self.second(x)), approximate="tanh"))


class Gpt(nn.Module):
    def __init__(self, draws):
        super().__init__()
        self.words = nn.Parameter(torch.as_tensor(draws.weight(w.GPT_WORDS, w.GPT_WIDTH)))
        self.places = nn.Parameter(torch.as_tensor(draws.weight(w.GPT_CONTEXT, w.GPT_WIDTH)))
        self.layers = nn.ModuleList(Decoder(draws) for _ in range(w.GPT_LAYERS))
        self.last = norm(draws, w.GPT_WIDTH)

    def forward(self, word, position):
        x = self.words[word] + self.places[position]
        for layer in self.layers:
            x = layer(x, position)
        return F.linear(self.last(x), self.words)


def gpt2_step(draws):
    return runner(Gpt(draws), [17], [100])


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


def mlp_adam(draws):
    return trainer(
        perceptron(draws, 784, 512, 256, 10),
        F.cross_entropy,
        torch.optim.Adam,
        draws.array(128, 784),
        draws.labels(128),
    )


def lenet_step(draws):
    layers = [
        conv(draws, 1, 6, 5, padding=0),
        nn.ReLU(),
        nn.MaxPool2d(2),
        conv(draws, 6, 16, 5, padding=0),
        nn.ReLU(),
        nn.MaxPool2d(2),
    ]
    net = nn.Sequential(*layers, nn.Flatten(), perceptron(draws, 400, 120, 84, 10))
    return trainer(
        net, F.cross_entropy, torch.optim.SGD, draws.array(64, 1, 32, 32), draws.labels(64)
    )


def encoder_step(draws):
    return trainer(
        Encoder(draws, 512),
        F.mse_loss,
        torch.optim.SGD,
        draws.array(8, 128, 512),
        draws.array(8, 128, 512),
    )


def jacobi(draws):
    @compiled
    def sweep(grid):
        new = grid.clone()
        new[1:-1, 1:-1] = (
            grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]
        ) * 0.25
        return new, (new - grid).abs().max()

    def run(grid=torch.as_tensor(draws.plate())):  # noqa: B008
        change = 1
        while change > w.JACOBI_TOLERANCE:
            grid, change = sweep(grid)
        return grid

    return run


def rnn(draws):
    inputs, from_input, from_state = map(
        torch.as_tensor, (draws.array(1000, 1, 64), draws.weight(64, 64), draws.weight(64, 64))
    )
    cell = compiled(lambda x, state: torch.tanh(x @ from_input + state @ from_state))

    def run():
        state = torch.zeros(1, 64)
        for x in inputs:
            state = cell(x, state)
        return state

    return run


def tiny(draws):
    return runner(lambda x, y: torch.tanh(x * y + 1), draws.array(8), draws.array(8))

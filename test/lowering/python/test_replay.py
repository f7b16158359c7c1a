"""Layers whose operators are copied from an earlier call, against eager mode and full evaluation."""

import pytest
from harness import assert_close, normal

import msir as ms
from msir import nn, ops
from msir.dialects.text import to_text
from msir.lowering.python import replay

DEPTH, WIDTH = 5, 4
X = normal(3, WIDTH)


@pytest.fixture(autouse=True)
def copies(monkeypatch):
    """The path of each call that was copied. However short a call is, it may be."""
    paths, original = [], replay._Evaluation.replay

    def spy(self, renaming, values, path):
        paths.append(path)
        return original(self, renaming, values, path)

    monkeypatch.setattr(replay._Evaluation, "replay", spy)
    monkeypatch.setattr(replay, "_LEAST_OPERATORS", 2)
    return paths


class Layer(nn.Cell):
    def __init__(self, index, body):
        super().__init__()
        self.index, self.scale, self.body = index, 0.5, body
        self.weight = ms.Parameter(normal(WIDTH, seed=index))
        self.count = ms.Parameter(ops.zeros(WIDTH), requires_grad=False)
        self.table, self.sizes = ms.Tensor(normal(WIDTH)), [1, 2]

    def construct(self, x, *rest):
        return self.body(self, ops.tanh(x * self.weight), x, *rest)


class Stack(nn.Cell):
    def __init__(self, body):
        super().__init__()
        self.layers = nn.CellList([Layer(index, body) for index in range(DEPTH)])

    def construct(self, x):
        for layer in self.layers:
            x = layer(x)
        return x


def scaled(layer, y, x):
    return y * layer.scale + layer.table * layer.sizes[1]


def check(function, compiled=None):
    compiled = compiled or ms.jit(function, backend="numpy")
    assert_close(compiled(ms.Tensor(X)).asnumpy(), function(ms.Tensor(X)).asnumpy())


def text_of(function, *arguments):
    return to_text(ms.jit(function).lower(*arguments).ge, locations=True)


def test_copies_have_their_own_weights_paths_and_names(copies, monkeypatch):
    net = nn.TransformerEncoder(nn.TransformerEncoderLayer(WIDTH, 2, 8), 4).set_train()
    x = ms.Tensor(X[:, None])
    copied = text_of(net, x)
    assert "TransformerEncoder.layers.3" in copies
    monkeypatch.setattr(replay, "_LEAST_OPERATORS", 10**6)
    assert copied == text_of(net, x)


def _set_scale(layer):
    layer.scale = -0.5


def _set_item(layer):
    layer.sizes[1] = 7


def _set_table(layer):
    layer.table = ms.Tensor(normal(WIDTH, seed=9))


def _write_table(layer):
    layer.table[0] = 5.0


def _add_hook(layer):
    layer.register_forward_hook(lambda cell, inputs, y: y + 1)


def _set_body(layer):
    layer.body = lambda layer, y, x: y - x


@pytest.mark.parametrize(
    "change", [_set_scale, _set_item, _set_table, _write_table, _add_hook, _set_body]
)
def test_a_copied_layer_is_guarded_and_then_seen_to_differ(change, copies):
    net = Stack(scaled)
    compiled = ms.jit(net, backend="numpy")
    check(net, compiled)
    assert "Stack.layers.3" in copies
    change(net.layers[3])
    copies.clear()
    check(net, compiled)
    assert "Stack.layers.4" in copies and "Stack.layers.3" not in copies


SPECIAL, INDEX = [], "{.index}"

TELLING_APART = {
    "index": lambda layer, y, x: y * 2 + (y if layer.index == 3 else x),
    "getattr": lambda layer, y, x: y * 2 + (y if getattr(layer, "index") == 3 else x),  # noqa: B009
    "vars": lambda layer, y, x: y * 2 + (y if vars(layer)["index"] == 3 else x),
    "format": lambda layer, y, x: y * 2 + (y if INDEX.format(layer) == "3" else x),
    "name": lambda layer, y, x: y * 2 + (y if "3" in layer.weight.name else x),
    "names": lambda layer, y, x: y * 2 + (y if "3" in min(layer.parameters_dict()) else x),
    "identity": lambda layer, y, x: y * 2 + (y if layer is SPECIAL[0] else x),
    "membership": lambda layer, y, x: y * 2 + (y if layer in SPECIAL else x),
    "weight": lambda layer, y, x: y * 2 + (y if layer.weight is SPECIAL[0].weight else x),
}


@pytest.mark.parametrize("how", TELLING_APART)
def test_a_program_that_tells_a_layer_apart(how):
    net = Stack(TELLING_APART[how])
    SPECIAL[:] = [net.layers[3]]
    check(net)


def test_each_layer_writes_its_own_state(copies):
    def counting(layer, y, x):
        layer.count += y.sum(0)
        return y + layer.count

    eager, net = Stack(counting), Stack(counting)
    compiled = ms.jit(net, backend="numpy")
    for _ in range(2):
        assert_close(compiled(ms.Tensor(X)).asnumpy(), eager(ms.Tensor(X)).asnumpy())
    assert copies
    for ours, theirs in zip(net.layers, eager.layers):
        assert_close(ours.count.asnumpy(), theirs.count.asnumpy())


def test_effects_on_python_objects_happen_for_each_layer():
    seen = []

    def logging(layer, y, x):
        seen.append(y)
        return y * 2 + x

    ms.jit(Stack(logging), backend="numpy")(ms.Tensor(X))
    assert len(seen) == DEPTH


def test_state_that_changes_between_two_calls():
    net, layer = Stack(scaled), Layer(0, lambda layer, y, x, total: y * total + x)

    def rescaling(x):
        for number in range(DEPTH):
            net.layers[0].scale = 1.0 if number < 3 else 3.0
            x = net.layers[0](x)
        return x

    def accumulating(x):
        total = x * 1
        for _ in range(DEPTH):
            x = layer(x, total)
            total[0] = x[1]
        return x

    check(rescaling)
    check(accumulating)


def test_arguments_that_differ_in_a_constant_or_a_bound(copies):
    net = Stack(lambda layer, y, x, factor, end: y * factor + x[:end].sum())

    def run(x):
        ends = [(x[0, 0] > -9).astype(ms.int64) + extra for extra in (0, 1)]
        for layer, factor, end in zip(net.layers, (1, 1, 1, 1, 2), (0, 0, 0, 1, 0)):
            x = layer(x, factor, ends[end])
        return x

    check(run)
    assert len(copies) == 1


def test_a_write_to_an_argument_and_a_result_that_is_an_argument():
    def clearing(layer, y, x):
        x[0] = y[1]
        return y + x

    def passing(layer, y, x):
        return y + x, x

    writers, passers = Stack(clearing), Stack(passing)

    def run(x):
        total = x * 0
        for writer, passer in zip(writers.layers, passers.layers):
            given = x * 1
            x, same = passer(writer(given))
            same[1] = 0.0
            total = total + given + same
        return total

    check(run)


def test_gradients_through_copies_and_around_a_call_without_one(copies):
    net = Stack(lambda layer, y, x: y * layer.scale + x)

    def loss(x):
        for layer in net.layers[:4]:
            x = layer(x)
        with ms._no_grad():
            target = net.layers[4](x)
        return (x * target).sum()

    gradient = ms.grad(loss, None, net.trainable_params())
    check(lambda x: ops.stack(gradient(x)))
    assert len(copies) == 2

"""Values are named as in the source, and locations record the Cells on the call stack."""

import re

import numpy as np
import pytest

import msir as ms
from msir import Tensor, nn, ops
from msir.dialects import ge, loop
from msir.dialects.diagnostics import source_line, where_raised
from msir.dialects.locations import call_stack, cell_path
from msir.dialects.names import identifier
from msir.dialects.text import parse, to_text
from msir.lowering.driver import passes
from msir.lowering.driver.executables import _fingerprint
from msir.lowering.loop_passes.outline import Outline
from msir.lowering.targets.target import host_target

X = Tensor(np.ones((2, 4), np.float32))


class Block(nn.Cell):
    def __init__(self, width=4):
        super().__init__()
        self.dense = nn.Dense(width, 4)

    def construct(self, x):
        hidden = ops.tanh(self.dense(x))
        return hidden + x


class Net(nn.Cell):
    def __init__(self, width=4):
        super().__init__()
        self.layers = nn.SequentialCell(Block(), Block(width))

    def construct(self, features):
        y = self.layers(features)
        variance = ops.exp(y).var(1)
        return variance


def stack_of(op):
    return [
        frame if isinstance(frame, str) else source_line(*frame[:2]).strip()
        for frame in call_stack(op.location)
    ]


def test_values_have_the_names_of_variables_weights_and_cells():
    lowered = ms.jit(Net()).lower(X)
    text = to_text(lowered.ge)
    assert "@main(%features: " in text and "func.return %variance " in text
    assert re.search(r"%hidden = ge.Tanh\(x = %layers.0.dense\)", text)
    assert re.search(r"%hidden_1 = ge.Tanh\(x = %layers.1.dense\)", text)
    assert re.search(r"%y = ge.Add\(x1 = %hidden_1, x2 = %layers.0\)", text)
    assert re.search(r"loop.load %layers.1.dense.weight\[", to_text(lowered.loop))
    assert re.search(r"loop.store %\w+, %variance\[", to_text(lowered.loop))
    assert "%variance = pyfront.call" in to_text(lowered.pyfront)


def test_gradients_and_carried_values_are_named():
    def f(x):
        grown = ops.exp(x)
        return (ops.sin(grown) * 3).sum()

    assert "%grown.grad = " in to_text(ms.jit(ms.grad(f)).lower(X).ge)

    def g(x):
        total = x * 2
        while total.sum() < 100:
            total = total * total
        return total

    assert re.search(r"ge.Mul\(x1 = %total_\d, x2 = %total_\d\)", to_text(ms.jit(g).lower(X).ge))


@pytest.mark.parametrize(
    ("name", "spelt"),
    [
        ("x_1", "x.1"),
        ("x_1_2", "x_1.2"),
        ("0.weight", "_0.weight"),
        ("/stem/Conv:0", "stem.Conv.0"),
        ("größe", "grou00DFe"),
        ("Δσ", "Deltasigma"),
        ("方差", "u65B9u5DEE"),
        ('a" %b\n', "a.b"),
        ("12", None),
        ("_", None),
    ],
)
def test_spelling(name, spelt):
    assert identifier(name) == spelt


@pytest.mark.parametrize("generic", [False, True])
def test_awkward_names_parse_back(generic):
    def f(x, x_1):
        x = x + x_1
        x_1_1 = ops.sin(x)
        x_1 = 方差 = ops.cos(x_1_1)
        σ = 方差 * x_1
        _1 = σ - x
        return _1

    module = ms.jit(f).lower(X, X * 2).ge
    text = to_text(module, generic=generic, locations=True)
    assert "%sigma = " in text
    assert to_text(parse(text), generic=generic, locations=True) == text


def test_a_location_is_the_stack_of_lines_and_cells():
    module = parse(to_text(ms.jit(Net()).lower(X).ge, locations=True))
    product = [op for op in module.walk() if isinstance(op, ge.MatMul)][1]
    assert stack_of(product) == [
        "Net.layers.1.dense",
        "hidden = ops.tanh(self.dense(x))",
        "Net.layers.1",
        "Net.layers",
        "y = self.layers(features)",
        "Net",
    ]


def test_cells_outside_any_tree_are_told_apart():
    first, second = nn.Dense(4, 4), nn.Dense(4, 4)
    module = ms.jit(lambda x: first(second(first(x)))).lower(X).ge
    paths = [cell_path(op.location) for op in module.walk() if isinstance(op, ge.MatMul)]
    assert paths == ["Dense", "Dense_1", "Dense"]


def test_an_error_in_a_layer_points_at_the_users_lines():
    with pytest.raises(ValueError) as caught:
        ms.jit(Net(width=5))(X)
    assert [source_line(*place[:2]).strip() for place in where_raised(caught.value)] == [
        "hidden = ops.tanh(self.dense(x))",
        "y = self.layers(features)",
    ]


def test_names_do_not_prevent_merging_equal_operators():
    def f(x):
        one = ops.exp(x)
        other = ops.exp(x)
        return one + other

    module = ms.jit(f).lower(X).loop
    assert sum(op.name == "loop.exp" for op in module.walk()) == 1


def test_layers_with_different_paths_are_compiled_once():
    stack = nn.SequentialCell([Block() for _ in range(8)])
    module = ms.jit(stack).lower(X).loop
    flat = len(loop.kernels(module))
    assert len(loop.kernels(passes.run([Outline(least=4)], module))) < flat / 2


def test_renaming_keeps_the_key_of_the_code_cache():
    plain, renamed = (
        parse(to_text(ms.jit(Net()).lower(X).ge).replace("%hidden", name))
        for name in ("%hidden", "%other")
    )
    assert _fingerprint(plain, host_target()) == _fingerprint(renamed, host_target())

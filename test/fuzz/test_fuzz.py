"""A few cases of each fuzzer. `__main__.py` says how to run many."""

import random

import pytest

from fuzz import Fault, checkpoints, graphs, shapes, syntax
from msir import Tensor, passes
from msir.dialects.dtypes import I32
from msir.dialects.symbolic import estimate
from msir.lowering.driver.passes import PASSES


@pytest.mark.parametrize("seed", range(10))
def test_graphs(seed):
    graphs.check(seed)


@pytest.mark.parametrize(
    "seed", [9, 11, *(pytest.param(n, marks=pytest.mark.slow) for n in (5, 10, 13, 14))]
)
def test_shapes(seed):
    shapes.check(seed)


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_syntax(first):
    for seed in range(first, first + 50):
        syntax.check(seed)


def test_checkpoints():
    for seed in range(150):
        checkpoints.check(seed)


def test_the_graph_fuzzer_finds_a_planted_fault(monkeypatch):
    @passes.rewrite(passes.ge.Mul)
    def planted(x1, x2):
        return passes.apply(passes.ge.Add, x1, x2)

    steps = [planted(), PASSES["convert-ge-to-loop"]()]
    monkeypatch.setattr(graphs, "routes", lambda _: [(steps[1:], "interp"), (steps, "numpy")])
    with pytest.raises(Fault, match="numpy differs from the reference at ge.Mul"):
        for seed in range(50):
            graphs.check(seed)


def test_the_shape_fuzzer_finds_a_fault_that_the_compiled_size_hides(monkeypatch):
    @passes.rewrite(passes.ge.Dims)
    def planted(node):
        """Each symbolic scalar becomes its hint, without a guard."""
        (value,) = node.attrs["values"] if node.attrs["shape"] == () else [None]
        return None if value is None else Tensor(estimate(value), node.attrs["dtype"])

    route = [planted(), PASSES["to-loop"]()], "numpy"
    monkeypatch.setattr(shapes, "routes", lambda _: [route] * 4)
    recipe = shapes.SymbolicRecipe(random.Random(0))
    recipe.step_positions(recipe.leaf((5,), I32))
    assert "numpy differs from eager mode" in shapes.fault_of(recipe.values[-1:], 0).kind

"""A few cases of each fuzzer. `__main__.py` says how to run many."""

import pytest

from fuzz import Fault, checkpoints, graphs, syntax
from msir import passes
from msir.lowering.driver.passes import PASSES


@pytest.mark.parametrize("seed", range(10))
def test_graphs(seed):
    graphs.check(seed)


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

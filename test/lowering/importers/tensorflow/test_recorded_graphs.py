"""Graphs that TensorFlow wrote, against the outputs that it computed."""

import numpy as np
import pytest
from importers.tensorflow.recorded import DATA, cases

import msir as ms
from msir.lowering.importers.core.graph import walk_nodes
from msir.lowering.importers.tensorflow.reading import read

QUICK = cases(
    patterns=[
        "classifier_v1/*",
        "convolutional/*",
        "control_*/nested_*",
        "control_*/scan_and_map",
        "control_v1/one_predicate_twice",
        "control_v1/guarded_index",
        "operators_free/masks*",
        "operators_free/integers",
        "operators_free/repeated",
    ]
)
OPERATORS = cases(patterns=["operators_free/*"])
OTHERS = [case for case in cases() if not case.path.stem.startswith("operators")]


@pytest.mark.parametrize("case", QUICK, ids=str)
def test_main_cases(case):
    case.check("numpy")


@pytest.mark.slow
@pytest.mark.parametrize("case", OPERATORS, ids=str)
def test_operators_with_free_axes(case):
    case.check("numpy")


@pytest.mark.slow
@pytest.mark.parametrize("case", OTHERS, ids=str)
def test_models_and_control_flow(case):
    case.check("native")


@pytest.mark.parametrize("file", ["control_v1", "control_functional"])
def test_each_branch_is_one_if(file):
    nodes = walk_nodes(
        read(DATA / f"{file}.pb", outputs=["nested_branches/out", "nested_branches/out_1"]).graph
    )
    assert [len(node.outputs) for node in nodes if node.operator == "If"] == [2, 2]


@pytest.mark.parametrize("file", ["control_v1", "control_functional"])
def test_the_gradient_of_loops_over_lists(file):
    model = ms.tensorflow.load(DATA / f"{file}.pb", outputs="scan_and_map/out", backend="numpy")
    gradient = ms.grad(lambda x: model(x, ms.Tensor(2, ms.int32)).sum())(ms.ops.ones((3, 3)))
    # Row i is part of the i + 1 sums up to its own, and each step halves it.
    np.testing.assert_allclose(gradient.asnumpy(), np.repeat([[2], [3], [3.5]], 3, 1))

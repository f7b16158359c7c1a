"""A sample of ONNX's node tests. `node_tests.py` runs them all."""

from collections import Counter

import pytest
from importers.onnx.node_tests import FAILURES, node_tests, outcome


@pytest.mark.slow
def test_a_sample_passes_or_is_refused_by_name():
    outcomes = {case.name: outcome(case) for case in node_tests()[::19]}
    assert not {name: why for name, (verdict, why) in outcomes.items() if verdict in FAILURES}
    assert Counter(verdict for verdict, _ in outcomes.values())["passed"] > 0.75 * len(outcomes)

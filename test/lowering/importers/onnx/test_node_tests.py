"""All of ONNX's node tests: those on the list pass, and no other one is wrong.

The list is for the release of onnx that the `dev` extra pins. `node_tests.py --update` rewrites it.
"""

import pytest
from importers.onnx.node_tests import FAILURES, PASSING, node_tests, outcome

pytestmark = pytest.mark.slow

SHARDS = 16
LISTED = frozenset(PASSING.read_text("utf-8").split())


def test_every_listed_test_exists():
    assert LISTED.issubset(case.name for case in node_tests())


@pytest.mark.parametrize("shard", range(SHARDS))
def test_a_node_test_passes_if_it_is_listed_and_is_not_wrong_otherwise(shard):
    surprises = []
    for case in node_tests()[shard::SHARDS]:
        verdict, reason = outcome(case)
        if verdict in FAILURES or (verdict == "passed") != (case.name in LISTED):
            surprises.append(f"{case.name}: {verdict}. {reason[:300]}")
    assert not surprises, "\n".join(surprises)

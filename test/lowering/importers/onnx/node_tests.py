"""Run ONNX's node tests: `python test/lowering/importers/onnx/node_tests.py [-v] [PATTERN]`.

A test passes, is refused by name, gives a wrong value, or crashes. The last two fail the run.
`--update` rewrites the list of those that pass, to which `make test-slow` holds the importer.
"""

import argparse
import re
import sys
import warnings
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.runner import Runner

from msir.dialects.diagnostics import is_refusal
from msir.onnx import backend

FAILURES = ("WRONG", "CRASHED")
PASSING = Path(__file__).with_name("passing_node_tests.txt")


@cache
def node_tests():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return collect_testcases(None)


def arrays(values):
    return [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in values]


def difference(case, actual, expected):
    """What ONNX's own comparison objects to, at the tolerances of the test."""
    try:
        Runner.assert_similar_outputs(
            [*map(np.asarray, arrays(expected))], actual, case.rtol, case.atol
        )
    except AssertionError as error:
        return " ".join(str(error).split())
    return None


def outcome(case, on="native"):
    """The verdict, and why."""
    for inputs, expected in case.data_sets:
        try:
            actual = backend.run_model(case.model, arrays(inputs), backend=on)
        except Exception as error:
            return "refused" if is_refusal(error) else "CRASHED", f"{type(error).__name__}: {error}"
        if reason := difference(case, actual, expected):
            return "WRONG", reason
    return "passed", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the tests whose names match")
    parser.add_argument("-v", "--verbose", action="store_true", help="list all that do not pass")
    parser.add_argument("--backend", default="native")
    parser.add_argument("--update", action="store_true", help=f"rewrite {PASSING.name}")
    options = parser.parse_args()
    if options.update and options.pattern:
        parser.error("--update needs all the tests")
    passed = []
    counts = Counter(passed=0, refused=0, WRONG=0, CRASHED=0)
    for case in node_tests():
        if re.search(options.pattern, case.name):
            verdict, reason = outcome(case, options.backend)
            counts[verdict] += 1
            if verdict == "passed":
                passed.append(case.name)
            if verdict in FAILURES or (options.verbose and reason):
                print(f"{verdict} {case.name}: {reason[:300]}", flush=True)
    print(
        f"{counts.total()} node tests of onnx {onnx.__version__} on {options.backend}:",
        ", ".join(f"{count} {verdict}" for verdict, count in counts.items()),
    )
    if options.update:
        PASSING.write_text("".join(f"{name}\n" for name in sorted(passed)), "utf-8")
    return any(counts[verdict] for verdict in FAILURES)


if __name__ == "__main__":
    sys.exit(main())

"""Run ONNX's node tests: `python test/lowering/importers/onnx/node_tests.py [-v] [PATTERN]`.

A test passes, is refused by name, gives a wrong value, or crashes. The last two fail the run.
Tests that expect one generator's draws, or one library's rounding errors, are counted apart.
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


def flattened(values):
    """The arrays in sequences and optionals, and the structure that holds them."""
    if isinstance(values, list | tuple):
        parts = [flattened(value) for value in values]
        return [x for arrays, _ in parts for x in arrays], [structure for _, structure in parts]
    return ([], None) if values is None else ([np.asarray(values)], "tensor")


def difference(case, actual, expected):
    """What ONNX's own comparison objects to, at the tolerances of the test."""
    (actual, found), (expected, wanted) = flattened(actual), flattened(arrays(expected))
    if found != wanted:
        return f"gives {found} for {wanted}"
    try:
        Runner.assert_similar_outputs(expected, actual, case.rtol, case.atol)
    except AssertionError as error:
        return " ".join(str(error).split())
    return None


def excuse(case, inputs, actual, expected):
    """Why a right result cannot be the expected one, if that is so. Such a test does not pass."""
    operators = {node.op_type for node in case.model.graph.node}
    if operators & {"Bernoulli", "RandomUniformLike"} or "training_dropout" in case.name:
        has_types = [(y.dtype, y.shape) for y in actual] == [(y.dtype, y.shape) for y in expected]
        return "random" if has_types else None
    if case.name.startswith("test_dft_inverse"):
        # It expects 1.9e-7, the rounding error of a float32 FFT, to 1e-7, where the answer is 0.
        exact = np.fft.ifft(inputs[0].astype(np.float64) @ [1, 1j], axis=1)
        pairs = np.stack([exact.real, exact.imag], -1).astype(np.float32)
        return None if difference(case, actual, [pairs]) else "inexact"
    return None


def outcome(case, on="native"):
    """The verdict, and why."""
    for inputs, expected in case.data_sets:
        try:
            actual = backend.run_model(case.model, arrays(inputs), backend=on)
        except Exception as error:
            return "refused" if is_refusal(error) else "CRASHED", f"{type(error).__name__}: {error}"
        if reason := difference(case, actual, expected):
            return excuse(case, inputs, actual, expected) or "WRONG", reason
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
    counts = Counter(passed=0, random=0, inexact=0, refused=0, WRONG=0, CRASHED=0)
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

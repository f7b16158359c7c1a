"""Running the scripts in `data/` on msir, against what MindSpore recorded."""

import importlib
import sys
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
from harness import assert_close_in_norm

from msir.tools import alias

DATA = Path(__file__).parent / "data"


@cache
def script(name):
    """The script's cases and its records. `mindspore` means msir while it loads, and no longer."""
    before = set(sys.modules)
    with mock.patch.multiple(sys, path=[str(DATA), *sys.path], meta_path=[*sys.meta_path]):
        alias.install()
        cases = importlib.import_module(name).CASES
        arrays = importlib.import_module("recording").arrays
    for key in set(sys.modules) - before:
        if key.partition(".")[0] == "mindspore":
            del sys.modules[key]
    return SimpleNamespace(cases=cases, arrays=arrays, records=np.load(DATA / f"{name}.npz"))


def check(name, case, tolerance=2e-5):
    loaded = script(name)
    expected = [loaded.records[key] for key in loaded.records if key.split("/")[0] == case]
    actual = loaded.arrays(loaded.cases[case]())
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected):
        if theirs.dtype.kind == "S":
            assert ours.tolist() == theirs.tolist()
        elif theirs.dtype.kind == "f" and np.abs(theirs).max() < 1e-5:
            # Some gradients are zero but for rounding, as that of a bias before a normalisation is.
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5, strict=True)
        else:
            assert_close_in_norm(ours, theirs, tolerance)

"""Running the scripts in `data/` on msir, against what MindSpore recorded."""

import importlib
import sys
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
from harness import assert_close_to_record

import msir as ms
from msir.dialects import ge
from msir.runtime.settings import settings
from msir.runtime.tensor import rules
from msir.tools import alias

DATA = Path(__file__).parent / "data"


@cache
def script(name):
    """The script's cases and its records. `mindspore` means msir while it loads, and no longer."""
    before = set(sys.modules)
    with (
        mock.patch.multiple(sys, path=[str(DATA), *sys.path], meta_path=[*sys.meta_path]),
        mock.patch.object(settings, "compat", settings.compat),
    ):
        alias.install()
        cases = importlib.import_module(name).CASES
        arrays = importlib.import_module("recording").arrays
    for key in set(sys.modules) - before:
        if key.partition(".")[0] == "mindspore":
            del sys.modules[key]
    return SimpleNamespace(cases=cases, arrays=arrays, records=np.load(DATA / f"{name}.npz"))


def approximate_tanh(x):
    """Seven levels of Lambert's continued fraction, saturated at 1.

    This fits the record of `nn.Tanh`, which is up to 1e-4 from the true function.
    """
    wide, rest = x.astype(np.float64), 0
    for odd in range(13, 1, -2):
        rest = wide * wide / (odd + rest)
    return np.clip(wide / (1 + rest), -1, 1).astype(x.dtype)


def tanh_errors(loaded, case):
    """How far each element of each array moves in eager mode when tanh is approximated."""
    with mock.patch.object(settings, "mode", ms.PYNATIVE_MODE):
        exact = loaded.arrays(loaded.cases[case]())
        with mock.patch.dict(rules.kernel, {ge.Tanh: approximate_tanh}):
            moved = loaded.arrays(loaded.cases[case]())
    return [abs(a - b) if a.dtype.kind == "f" else None for a, b in zip(exact, moved)]


def check(name, case, tolerance=2e-5):
    loaded, settings.compat = script(name), "mindspore"
    expected = [loaded.records[key] for key in loaded.records if key.split("/")[0] == case]
    actual = loaded.arrays(loaded.cases[case]())
    assert len(actual) == len(expected)
    errors = cache(lambda: tanh_errors(loaded, case))
    for at, (ours, theirs) in enumerate(zip(actual, expected)):
        try:
            compare(ours, theirs, tolerance)
        except AssertionError:
            if theirs.dtype.kind != "f" or (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
                raise
            # MindSpore approximates tanh in some kernels and not in others, so errors that offset
            # each other here may add up there. Elements that do not depend on tanh get no slack.
            is_explained = abs(ours - theirs) <= 2 * errors()[at]
            compare(np.where(is_explained, theirs, ours), theirs, tolerance)


def compare(ours, theirs, tolerance):
    if theirs.dtype.kind == "S":
        assert ours.tolist() == theirs.tolist()
    elif theirs.dtype.kind == "f" and np.abs(theirs).max() < 1e-5:
        # Some gradients are zero but for rounding, as that of a bias before a normalisation is.
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5, strict=True)
    else:
        assert_close_to_record([ours], [theirs], tolerance)

"""What tests of several areas share."""

import os
import subprocess
import sysconfig
from pathlib import Path

import numpy as np

import msir as ms

ROOT = Path(__file__).resolve().parent.parent


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def tensors(*arrays):
    return [ms.Tensor(array) for array in arrays]


def assert_close(actual, expected, tolerance=1e-5):
    """Equal in structure, shape and dtype, and within `tolerance` of the largest expected value."""
    if isinstance(expected, tuple | list):
        assert len(actual) == len(expected)
        for part, wanted in zip(actual, expected):
            assert_close(part, wanted, tolerance)
        return
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
    else:
        actual, expected = (
            array.astype(np.result_type(array.dtype, np.float64)) for array in (actual, expected)
        )
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


def shell(command, cwd, status=0):
    """Run a command line with this environment's tools on the path."""
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    run = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        cwd=cwd,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert run.returncode == status, run.stderr
    return run

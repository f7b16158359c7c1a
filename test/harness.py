"""What tests of several areas share."""

import os
import subprocess
import sysconfig
from pathlib import Path

import ml_dtypes
import numpy as np

import msir as ms

ROOT = Path(__file__).resolve().parent.parent


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def tensors(*arrays):
    return [ms.Tensor(array) for array in arrays]


def assert_close(actual, expected, tolerance=1e-5, *, scale=0):
    """Equal in structure, shape and dtype, and each element within `tolerance` relative to itself.

    A subnormal number is allowed the error of the smallest normal one. Where terms cancel, the
    error follows their size instead of the result's: pass that size as `scale`, which broadcasts
    against the result, or is a list with one entry for each result. No element is ever allowed
    more error than the largest one.
    """
    if isinstance(expected, tuple | list):
        scales = scale if isinstance(scale, list) else [scale] * len(expected)
        assert len(actual) == len(expected)
        for part, wanted, size in zip(actual, expected, scales, strict=True):
            assert_close(part, wanted, tolerance, scale=size)
        return
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
        return
    underflow = float(ml_dtypes.finfo(expected.dtype).smallest_normal)
    actual, expected = _in_double(actual), _in_double(expected)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite])
    size = np.where(finite, np.abs(expected), 0)
    allowed = tolerance * np.minimum(np.fmax(size, np.fmax(scale, underflow)), size.max(initial=0))
    with np.errstate(invalid="ignore"):
        wrong = finite & ~(np.abs(actual - expected) <= allowed)
    assert not wrong.any(), (
        f"{wrong.sum()} of {wrong.size} elements differ, first at {np.argwhere(wrong)[:4].tolist()}:"
        f" {actual[wrong][:4]} should be {expected[wrong][:4]} within {allowed[wrong][:4]}"
    )


def assert_close_in_norm(actual, expected, tolerance=1e-5):
    """Like `assert_close`, but every element is allowed the error of the largest one.

    This says nothing about small elements. It is for results in which terms of about the same size
    cancel throughout, such as a convolution of noise.
    """
    assert_close(actual, expected, tolerance, scale=np.inf)


def assert_close_to_record(actual, recorded, tolerance=1e-5):
    """Like `assert_close`, for what another implementation computed through several layers.

    The record has its own rounding errors, from sums whose terms it does not hold. So an element
    may instead be off by a fifth of the error that the largest one is allowed.
    """
    for found, wanted in zip(actual, recorded, strict=True):
        largest = np.abs(_in_double(wanted[np.isfinite(wanted)])).max(initial=0)
        assert_close(found, wanted, tolerance, scale=largest / 5)


def sensitivity(reference, *operands):
    """How far each result of `reference` moves per relative change of its inexact operands.

    This estimates the componentwise condition number times the result, which is the `scale` of
    the error that rounding the operands alone would cause. For a sum it is the size of the terms.
    """
    rng, step = np.random.default_rng(0), 2.0**-16

    def perturbed(value, by):
        if isinstance(value, list):
            return [perturbed(item, by) for item in value]
        if not isinstance(value, np.ndarray) or value.dtype.kind in "biu":
            return value
        return np.asarray(_in_double(value) * (1 + by * rng.uniform(-1, 1, value.shape)))

    def movement(center, *samples):
        if isinstance(center, tuple | list):
            return [movement(*parts) for parts in zip(center, *samples, strict=True)]
        return np.abs(_in_double(np.array(samples)) - _in_double(np.asarray(center))).max(0) / step

    with np.errstate(all="ignore"):
        return movement(*(reference(*perturbed(list(operands), by)) for by in [0, *[step] * 6]))


def _in_double(array):
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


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

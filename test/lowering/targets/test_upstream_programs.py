"""Whole programs through upstream MLIR: lowered and run by it, or printed by it and read back."""

from functools import partial

import numpy as np
import pytest
import upstream
from harness import tensors
from targets.test_arithmetic import FLOATS, INTEGERS, assert_identical, corners, exact

import msir as ms
from msir import ops
from msir.dialects.locations import positions
from msir.dialects.text import parse, to_text
from msir.lowering.driver import backends
from msir.tools.ms_opt import main

pytestmark = [pytest.mark.slow, upstream.needs_mlir]
X = np.random.default_rng(0).normal(size=(5, 7)).astype(np.float32)


@pytest.fixture
def on_mlir(monkeypatch):
    monkeypatch.setitem(backends.ADDED, "mlir", lambda module: partial(upstream.run, module))
    return partial(ms.jit, backend="mlir")


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_corners_of_arithmetic(dtype, on_mlir):
    def operators(a, b):
        return (*exact(a, b), a << b, a >> b, a ** (b & 7)) if is_integer else exact(a, b)

    is_integer = dtype in INTEGERS
    a, b = np.meshgrid(corners(dtype), corners(dtype))
    with np.errstate(all="ignore"):
        for actual, expected in zip(on_mlir(operators)(*tensors(a, b)), operators(a, b)):
            assert_identical(actual, expected)


def test_the_gradient_of_a_loop_uses_stacks(on_mlir):
    def doubled(x):
        while x.sum() < 1000:
            x = x * x.abs().sqrt() + 1
        return x.sum()

    x, slope = np.abs(X).astype(np.float64), np.ones(X.shape)
    while x.sum() < 1000:
        x, slope = x**1.5 + 1, slope * 1.5 * x**0.5

    np.testing.assert_allclose(on_mlir(ms.grad(doubled))(ms.Tensor(np.abs(X))), slope, rtol=1e-4)


def test_recursion(on_mlir):
    def factorial(n):
        return n if n <= 1 else n * factorial(n - 1)

    assert on_mlir(factorial)(ms.Tensor(6)) == 720


def test_sorts_are_stable_and_put_nan_last(on_mlir):
    x = np.tile(np.float32([2, np.nan, -0.0, 0, 2, -np.inf, 1]), (2, 5))

    order = on_mlir(lambda x: ops.argsort(x, 1))(ms.Tensor(x))

    np.testing.assert_array_equal(order, np.argsort(x, 1, kind="stable"))


PROGRAM = """
from msir import ops

def f(x):
    while x.abs().sum() < 100:
        x = x * 2
    if x.max() > 3:
        x = x + x[2:].sum()
    return ops.cumsum(x, 0), x[x > 0]
"""


def compiled(tmp_path, *flags, arg="tensor<?x7xf32>"):
    source, out = tmp_path / "é.py", tmp_path / "out.mlir"
    source.write_text(PROGRAM)
    assert main([str(source), "--entry", "f", "--arg", arg, "-o", str(out), *flags]) == 0
    return out.read_text()


def assert_right(results, x):
    while np.abs(x).sum() < 100:
        x = x * 2
    x = x + x[2:].sum()
    for actual, expected in zip(results, (x.cumsum(0), x[x > 0]), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("stage", ["to-loop", "to-native"])
def test_symbols_and_extents_from_data(stage, tmp_path):
    module = parse(compiled(tmp_path, "-p", stage))

    for x in (X, X[:3]):
        assert_right(upstream.run(module, [x]), x)


def test_an_index_out_of_range_aborts(on_mlir):
    with pytest.raises(AssertionError, match="^-6"):
        on_mlir(lambda x, i: x[i])(ms.Tensor(X), ms.Tensor(5))


@pytest.mark.parametrize("generic", [[], ["--mlir-print-op-generic"]])
@pytest.mark.parametrize("stage", [[], ["-p", "to-ge"], ["-p", "to-loop"], ["-p", "to-native"]])
def test_what_mlir_opt_prints_is_read_back(stage, generic, tmp_path):
    ours = compiled(tmp_path, *stage, "--print-op-generic", "--print-debuginfo")
    flags = "--allow-unregistered-dialect", "--mlir-print-debuginfo", *generic

    before, after = parse(ours), parse(upstream.mlir_opt(ours, *flags))

    def described(module):
        statements = (op for op in module.walk() if op.name.startswith(("ge.", "loop.", "pyf")))
        return [(op.name, sorted(op.attributes), positions(op.location)) for op in statements]

    assert described(after) == described(before)
    text, result = tmp_path / "back.mlir", tmp_path / "y.npz"
    text.write_text(to_text(after))
    np.save(tmp_path / "x.npy", X)
    if stage:
        run = "--run", "--input", str(tmp_path / "x.npy"), "--output", str(result)
        assert main([str(text), *run]) == 0
        assert_right(np.load(result).values(), X)

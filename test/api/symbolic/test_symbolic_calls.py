"""The public API on symbolic extents and on extents from data, with its gradients.

A line of `calls.txt` is an expression over the inputs. Its layers are made once, beforehand. The
expected values are eager mode's, which the other tests of the API hold to MindSpore's.
The tests trace every line, and run a sample. Running this file as a script runs them all.
"""

import ast
import importlib.util
import math
import re
import tempfile
from pathlib import Path

import numpy as np
import pytest

import msir as ms
import msir.numpy as mnp
from msir import mint, nn, ops
from msir.dialects.symbolic import bind
from msir.lowering.driver import passes
from msir.lowering.driver.arguments import Flattened
from msir.lowering.driver.compilation import Compilation, to_ge
from msir.lowering.driver.variants import Boundary
from msir.lowering.python.conversion import Program
from msir.runtime.tensor.placeholder import SymbolicAxis

CALLS = Path(__file__).with_name("calls.txt").read_text().splitlines()
SCOPE = {"ms": ms, "nn": nn, "ops": ops, "mint": mint, "mnp": mnp, "math": math}
SCOPE["F"] = mint.nn.functional
SHAPES = {
    "x": ("b", 4), "s": ("b", "t", 4), "im": ("b", 4, "h", "w"), "vol": ("b", 2, "h", "w", 3),
    "ids": ("b", "t"), "lab": ("b",),
}  # fmt: skip
CLASSES = {"ids": 9, "lab": 4}
"""The inputs that hold integers."""
SIZES = [dict(zip("bthw", sizes)) for sizes in [(5, 7, 9, 6), (3, 4, 4, 7), (17, 12, 6, 6)]]
SOURCE = """
def run({names}, keep=None):
    if keep is not None:
        {names}, = [value[keep] for value in ({names},)]
    return {expression}
"""


class WithoutLayers(ast.NodeTransformer):
    """Replaces each construction of a layer by a name in `scope`."""

    def __init__(self, scope):
        self.scope = scope

    def visit_Call(self, node):
        if not re.match(r"(mint\.)?nn\.[A-Z]\w*(\(.*\)\.set_train)?$", ast.unparse(node.func)):
            return self.generic_visit(node)
        name = f"layer{len(self.scope)}"
        self.scope[name] = eval(ast.unparse(node), dict(SCOPE))
        return ast.Name(name)


def function_of(call, folder):
    """The call as a function in a file, and the names of its inputs. `keep` masks their rows."""
    tree, path = ast.parse(call, mode="eval"), folder / "call.py"
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    names, spec = (
        [*filter(used.__contains__, SHAPES)],
        importlib.util.spec_from_file_location("call", path),
    )
    module = importlib.util.module_from_spec(spec)
    vars(module).update(SCOPE)
    expression = ast.unparse(WithoutLayers(vars(module)).visit(tree))
    path.write_text(SOURCE.format(names=", ".join(names), expression=expression))
    spec.loader.exec_module(module)
    return module.run, names


def inputs(names, sizes):
    def drawn(name):
        numbers, shape = np.random.default_rng(3), [sizes.get(n, n) for n in SHAPES[name]]
        if name in CLASSES:
            return numbers.integers(0, CLASSES[name], shape, np.int32)
        return numbers.standard_normal(shape, np.float32)

    return tuple(ms.Tensor(drawn(name)) for name in names)


def symbolic(function, names):
    patterns = [[SymbolicAxis(2) if type(n) is str else None for n in SHAPES[x]] for x in names]
    return Program(function, inputs(names, SIZES[0]), patterns=patterns)


def leaves(value):
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in leaves(item)]
    return [value]


def with_gradients(function, names):
    positions = tuple(at for at, name in enumerate(names) if name not in CLASSES)

    def loss(*arguments):
        results = leaves(function(*arguments))
        floats = [y for y in results if isinstance(y, ms.Tensor) and y.is_floating_point()]
        return sum([ops.sin(y).sum() for y in floats], ms.Tensor(0.0)), results

    return ms.value_and_grad(loss, positions, has_aux=True) if positions else function


def assert_same(found, expected):
    for got, wanted in zip(leaves(found), leaves(expected), strict=True):
        got, wanted = np.asarray(got), np.asarray(wanted)
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4 * scale)


def check_sizes(call, backend, folder):
    function, names = function_of(call, folder)
    function, reasons = with_gradients(function, names), []
    compiled = Compilation(symbolic(function, names), backend, (), reasons.append)
    for sizes in SIZES:
        arguments = inputs(names, sizes)
        assert_same(compiled.run(Flattened(arguments, {})), function(*arguments))
    assert not [reason for reason in reasons if "guard" in reason]


def check_counts(call, backend, folder):
    function, names = function_of(call, folder)
    function, arguments = with_gradients(function, names), inputs(names, SIZES[0])
    compiled = ms.jit(function, backend=backend)
    for keep in [(1, 0, 1, 1, 1), (0, 0, 1, 0, 0), (0, 0, 0, 0, 0)]:
        mask = ms.Tensor(np.array(keep, bool))
        try:
            expected = function(*arguments, mask)
        except (ValueError, IndexError, TypeError, ZeroDivisionError):
            # Some calls need more rows, and the compiled one may be the more tolerant.
            assert sum(keep) < 2
        else:
            assert_same(compiled(*arguments, mask), expected)


@pytest.mark.parametrize("call", CALLS)
def test_no_guard_excludes_another_size(call, tmp_path):
    function, names = function_of(call, tmp_path)
    module = passes.run([passes.Decompose()], to_ge(symbolic(function, names), (), None))
    for sizes in SIZES[1:]:
        shapes = [x.shape for x in inputs(names, sizes)]
        assert bind(*Boundary.of(module), shapes)


@pytest.mark.slow
@pytest.mark.parametrize("call", CALLS[4::16])
def test_three_sizes_from_one_compilation(call, tmp_path):
    check_sizes(call, "native", tmp_path)


@pytest.mark.parametrize(
    "call",
    ["x.prod(0)", "ms.jacrev(ops.sin)(x[:, 0])", "ops.softmax(x, 0), x.amax(0, initial=0.0)"],
)
def test_calls_that_need_care_when_no_row_is_selected(call, tmp_path):
    check_counts(call, "numpy", tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("call", CALLS[9::16])
def test_on_the_rows_that_a_mask_selects(call, tmp_path):
    check_counts(call, "native", tmp_path)


if __name__ == "__main__":
    for line in CALLS:
        print(line, flush=True)
        for check in (check_sizes, check_counts):
            with tempfile.TemporaryDirectory() as scratch:
                check(line, "native", Path(scratch))

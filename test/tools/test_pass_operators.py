"""Operators and dialects from outside msir, and the errors that their authors get."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig

import numpy as np
import onnx.reference
import pytest
from harness import ROOT, assert_close
from xdsl.dialects.builtin import FloatAttr
from xdsl.ir import Dialect
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

import msir as ms
from msir import passes
from msir.passes import ge

X = np.float32([0.5, 2.0])


@pytest.fixture(autouse=True)
def isolated(restored_settings, registries):
    ms.set_context(backend="interp")


@pytest.fixture
def axpy():
    @irdl_op_definition
    class Axpy(IRDLOperation):
        name = "toy.axpy"
        x = operand_def()
        shift = opt_operand_def()
        factor = prop_def(FloatAttr, prop_name="toy_factor")
        y = result_def()
        traits = traits_def(Pure())

        def verify_(self):
            if not self.factor.value.data:
                raise VerifyException("the factor must not be 0")

    passes.register(Dialect("toy", [Axpy]))
    return Axpy


def define(axpy):
    @passes.composite(axpy)
    def _(x, shift, factor):
        return x * factor.value.data + (0 if shift is None else shift)


@pytest.mark.parametrize("compiled", [lambda f: f, ms.jit])
def test_an_op_of_another_dialect_is_differentiated_through_its_definition_or_its_rule(
    axpy, compiled
):
    def f(x):
        return passes.apply(axpy, x, x * x, factor=3.0)

    define(axpy)
    assert_close(compiled(f)(ms.Tensor(X)), 3 * X + X * X)
    assert_close(compiled(ms.grad(f))(ms.Tensor(X)), 3 + 2 * X)
    passes.gradient(axpy)(lambda dy: (dy * 10, None))
    assert_close(compiled(ms.grad(lambda x: f(x)))(ms.Tensor(X)), np.float32([10, 10]))
    rows = ms.Tensor(np.stack([X, -X]))
    assert_close(compiled(ms.vmap(f))(rows), np.stack([3 * X + X * X, -3 * X + X * X]))
    assert_close(compiled(ms.grad(ms.vmap(f)))(rows), np.full((2, 2), 10, np.float32))


def test_it_takes_symbolic_extents_and_loops_and_is_exported_and_matched(axpy, tmp_path):
    define(axpy)

    def double(x):
        return passes.apply(axpy, x, factor=2.0)

    def f(x):
        while x.sum() < 10:
            x = double(x)
        return x

    slope = ms.jit(ms.grad(f))
    for size, factor in ((2, 8), (3, 4), (5, 2)):
        assert_close(slope(ms.ops.ones(size)), np.full(size, factor, np.float32))
    assert len(slope.explain().splitlines()) == 2
    ms.export(double, ms.Tensor(X), file_name=str(tmp_path / "f"), file_format="ONNX")
    model = onnx.reference.ReferenceEvaluator(str(tmp_path / "f.onnx"))
    assert_close(model.run(None, {model.input_names[0]: X}), [X * 2])
    halve = passes.pattern(double)(lambda x: x / 2)
    assert_close(ms.jit(double, passes=[halve])(ms.Tensor(X)), X / 2)


def test_its_unknown_extents_are_inferred(axpy):
    define(axpy)
    module = passes.parse("""func.func @main(%x: tensor<2xf32>) -> tensor<?xf32> {
      %y = "toy.axpy"(%x) <{toy_factor = 2.0 : f32}> : (tensor<2xf32>) -> tensor<?xf32>
      func.return %y : tensor<?xf32>
    }""")
    assert_close(passes.load(passes.run(module, "to-loop"), "interp")([X]), [X * 2])


@pytest.mark.parametrize(
    "arguments, words",
    [
        ({}, "toy.axpy needs its attribute 'factor'"),
        ({"factr": 1.0}, "did you mean 'factor'"),
        ({"factor": 0.0}, "toy.axpy does not verify: .*must not be 0"),
    ],
)
def test_a_wrong_application(axpy, arguments, words):
    with pytest.raises(TypeError, match="no definition; give it one with @passes.composite"):
        passes.apply(axpy, ms.Tensor(X), factor=1.0)
    define(axpy)
    with pytest.raises(TypeError, match=re.compile(words, re.S)):
        passes.apply(axpy, ms.Tensor(X), **arguments)


def operator():
    class Mine(passes.Operator):
        inputs = (passes.Input("x", passes.dtypes.ANY_FLOAT),)
        outputs = (passes.Output("y", passes.dtypes.ANY_FLOAT),)
        infer = staticmethod(lambda x: x)

    return Mine


@pytest.mark.parametrize("compiled", [lambda f: f, ms.jit])
@pytest.mark.parametrize(
    "definition, gradient, words",
    [
        (lambda x: x.sum(), None, r"definition of Mine gives \(.*\), but its result type is"),
        (lambda x: x.half(), None, "definition of Mine gives"),
        (lambda x: None, None, "definition of Mine must return Tensors, got NoneType"),
        (lambda x: x, lambda dy: (dy, dy), r"gradient of Mine gives 2 value\(s\) for 1 input"),
        (lambda x: x, lambda dy: dy[:1], "gradient of Mine gives .* for 'x'"),
        (lambda x: x, lambda dy: 1.0, "gradient of Mine gives float for 'x'"),
        (None, None, "Mine"),
    ],
)
def test_a_faulty_rule_is_named(compiled, definition, gradient, words):
    mine = operator()
    if definition:
        passes.composite(mine)(definition)
    if gradient:
        passes.gradient(mine)(gradient)
    with pytest.raises((TypeError, NotImplementedError), match=words):
        compiled(ms.grad(lambda x: passes.apply(mine, x)))(ms.Tensor(X))


@pytest.mark.parametrize(
    "mistake, words",
    [
        (lambda x: passes.value_of(x), "only while a rewrite runs"),
        (lambda x: passes.insert(ge.Neg.create()), "only while a rewrite runs"),
        (lambda x: passes.apply(ge.Neg, x, x), r"takes the inputs \(x\), got 2"),
        (lambda x: passes.apply(ge.Add, x, 1.0), "needs a Tensor for 'x2', got float"),
        (lambda x: passes.apply(ge.RmsNorm, x, x), "2 results; get them with apply_all"),
        (lambda x: passes.apply("Neg", x), "an operator is a class"),
        (lambda x: passes.composite(operator())(lambda z: z), "cannot take 'z'; it can take x"),
        (lambda x: passes.gradient(lambda dy: dy), r"as in @gradient\(Cube\)"),
        (lambda x: passes.rewrite(passes.loop.Load)(lambda z: z), "has no field 'z'"),
        (lambda x: passes.combine("both", "", "ge-cse"), "what rewrite and pattern give"),
        (lambda x: passes.load(ms.jit(lambda y: -y).lower(x).ge, "interp"), "to-loop"),
    ],
)
def test_a_misuse_of_the_interface_says_what_is_wrong(mistake, words):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=words):
        mistake(ms.Tensor(X))


def environment(*folders):
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    return os.environ | {"PATH": path, "PYTHONPATH": os.pathsep.join(map(str, folders))}


@pytest.mark.slow
def test_the_lit_suite_of_the_example(tmp_path):
    example = shutil.copytree(ROOT / "examples/plugin", tmp_path / "plugin")
    (record := example / "msir_poly-0.dist-info").mkdir()
    (record / "METADATA").write_text("Name: msir-poly\nVersion: 0")
    (record / "entry_points.txt").write_text("[msir.plugins]\npoly = msir_poly")
    command = ["lit", "-v", "-j1", str(example / "test")]
    done = subprocess.run(command, env=environment(example), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
def test_the_first_example_of_the_commands_needs_no_extra(tmp_path):
    for name in ("sklearn", "scipy", "onnx", "PIL", "cv2", "torch"):
        (tmp_path / f"{name}.py").write_text("raise ModuleNotFoundError(name=__name__)")
    (tmp_path / "examples").mkdir()
    shutil.copy(ROOT / "examples/train_digits.py", tmp_path / "examples")
    page = (ROOT / "docs/commands.md").read_text(encoding="utf-8")
    script = re.search(r"```sh\n(.*?)```", page, re.S)[1].replace("python ", f"{sys.executable} ")
    command = ["bash", "-eo", "pipefail", "-c", script]
    done = subprocess.run(
        command, cwd=tmp_path, env=environment(tmp_path), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "shape=[1, 10]" in done.stdout

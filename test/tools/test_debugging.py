import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from harness import ROOT

from msir.dialects.text import parse, to_text
from msir.lowering.driver import passes
from msir.tools import semantics
from msir.tools.shrinking import shrink

FAULTY = "--load-plugin", ROOT / "test/tools/faulty_passes.py"
CHECK = *FAULTY, "--check-semantics", "--backend", "numpy"
T = "tensor<4xf32>"


def function(body, arguments=f"%x: {T}, %z: {T}"):
    return f"func.func @main({arguments}) -> {T} {{\n{body}\nfunc.return %y : {T}\n}}"


SUB = function(f"%y = ge.Sub(x1 = %x, x2 = %z) : {T}")
LOOP = function(f"""
    %limit = ge.Const() {{value = dense<9.0> : tensor<f32>}} : tensor<f32>
    %one = ge.Const() {{value = dense<1.0> : tensor<f32>}} : tensor<f32>
    %n, %y = scf.while (%i = %one, %a = %x) : (tensor<f32>, {T}) -> (tensor<f32>, {T}) {{
      %less = ge.Less(x1 = %i, x2 = %limit) : tensor<i1>
      %flag = tensor.extract %less[] : tensor<i1>
      scf.condition(%flag) %i, %a : tensor<f32>, {T}
    }} do {{
    ^bb0(%j: tensor<f32>, %b: {T}):
      %next = ge.Add(x1 = %j, x2 = %one) : tensor<f32>
      %c = ge.Mul(x1 = %b, x2 = %z) : {T}
      %d = ge.Tanh(x = %c) : {T}
      %e = ge.Neg(x = %d) : {T}
      scf.yield %next, %e : tensor<f32>, {T}
    }}""")


def suggested(error):
    return shlex.split(error.partition("reproduce it with: ")[2])


def test_the_first_pass_that_changes_a_result_is_named(opt, command):
    run = opt(SUB, *CHECK, "-p", "ge-cse,swap-sub,ge-dce", status=1)
    assert run.out == "" and "input 1 = [" in run.err
    was, now = re.match(
        r"error: swap-sub changes result 0: 4 of 4 elements differ, and \[0\] was (\S+) and is (\S+)",
        run.err,
    ).groups()
    again = suggested(run.err)
    x, z = (np.load(path) for path in again if path.endswith(".npy"))
    assert np.float32(was) == x[0] - z[0] == -np.float32(now)
    assert command(*again, status=1).err.splitlines()[0] == run.err.splitlines()[0]


def test_right_passes_are_let_through(opt):
    run = opt(SUB, *CHECK, "-p", "expand-sub,to-native")
    assert "loop.neg" in run.out or "loop.sub" in run.out
    assert re.fullmatch(r"note: \d+ pass\(es\) kept the results on 4 set\(s\) of inputs\n", run.err)


def test_a_pass_that_is_wrong_only_for_nan_is_caught(opt):
    error = opt(SUB.replace("x2 = %z", "x2 = %x"), *CHECK, "-p", "cancel-sub", status=1).err
    assert "cancel-sub changes result 0: 3 of 4" in error and "was nan and is 0.0" in error


def test_given_inputs_and_a_tolerance_are_used(opt):
    np.save("x.npy", np.ones(4, np.float32))
    opt(SUB, *CHECK, "-p", "swap-sub", "--input", "x.npy", "--input", "x.npy")
    np.save("z.npy", np.zeros(4, np.float32))
    flags = *CHECK, "-p", "swap-sub", "--input", "x.npy", "--input", "z.npy", "--tolerance"
    opt(SUB, *flags, 2.1)
    opt(SUB, *flags, 1.9, status=1)


def test_printing_counts_as_meaning(opt):
    text = function(f'%y = ge.Neg(x = %x) : {T}\nge.Print(x = []) {{format = "hello"}}')
    assert (
        "drop-prints changes what is printed"
        in opt(text, *CHECK, "-p", "drop-prints", status=1).err
    )


def test_a_loop_that_no_longer_ends_is_caught(opt, monkeypatch):
    monkeypatch.setattr(semantics, "TIMEOUT_SECONDS", 0.5)
    error = opt(LOOP, *FAULTY, "--check-semantics", "-p", "never-stop", status=1).err
    assert "never-stop changes the outcome: the module does not end" in error


def test_a_check_that_compares_nothing_fails(opt):
    assert "no pass to check" in opt(SUB, *CHECK, status=1).err
    text = function(
        f"%no = ge.Const() {{value = dense<false> : tensor<i1>}} : tensor<i1>\nge.Assert(condition = %no)\n%y = ge.Neg(x = %x) : {T}"
    )
    assert "raises AssertionError" in opt(text, *CHECK, "-p", "ge-cse", status=1).err


def test_python_is_checked_from_pyfront_on_with_its_weights(command):
    Path("net.py").write_text(
        "from mindspore import nn\nclass Net(nn.Cell):\n  def __init__(self):\n    super().__init__()\n    self.dense = nn.Dense(4, 4)\n"
        "  def construct(self, x):\n    return [self.dense(x) - x for _ in range(1) if x.ndim and x.size][0]\n"
    )
    error = command(
        "ms-opt",
        "net.py",
        "--entry",
        "Net",
        "--arg",
        "tensor<2x4xf32>",
        *CHECK,
        "-p",
        "to-ge,swap-sub",
        status=1,
    ).err
    assert error.startswith("error: swap-sub changes result 0")
    assert "swap-sub changes result 0" in command(*suggested(error), status=1).err


@pytest.mark.parametrize(
    "step, fault", [("crash-on-tanh", "crashed"), ("drop-returns", "left IR that does not verify")]
)
def test_a_crash_leaves_a_reproducer(opt, command, step, fault):
    error = opt(LOOP, *FAULTY, "-p", f"ge-dce,{step}", status=1).err
    assert f"help: {step} {fault}; reproduce it with: ms-opt " in error
    again = suggested(error)
    assert Path(again[1]).read_text().startswith("// RUN: ms-opt %s --load-plugin")
    assert command(*again, status=1).err.splitlines()[0] == error.splitlines()[0]


def test_a_refusal_is_no_crash(opt):
    text = function(f"%y = ge.Transpose(x = %x, perm = %z) : {T}", f"%x: {T}, %z: tensor<1xi32>")
    error = opt(text, "-p", "to-loop", status=1).err
    assert "needs a constant for 'perm'" in error and "reproduce" not in error


def names(module):
    return [op.name for op in module.walk()][2:]


def test_shrinking_takes_an_op_out_of_its_loop():
    small = shrink(parse(LOOP), lambda text: "ge.Tanh" in text)
    assert names(small) == ["ge.Tanh", "func.return"]
    assert len(small.ops.first.args) == 1


def test_shrinking_keeps_what_a_failure_needs_alive():
    chain = "\n".join(
        f"%v{n + 1} = ge.{'Sin' if n == 40 else 'Cos' if n == 41 else 'Neg'}(x = %v{n}) : {T}"
        for n in range(200)
    )
    runs = []

    def fails(text):
        runs.append(text)
        live = to_text(passes.run(passes.parse_passes("ge-dce"), parse(text)))
        return "ge.Sin" in live and "ge.Cos" in live

    small = shrink(parse(function(chain.replace("%v200", "%y"), f"%v0: {T}")), fails)
    assert names(small) == ["ge.Sin", "ge.Cos", "func.return"]
    assert len(runs) < 60


def test_loop_ir_shrinks():
    small = shrink(passes.run([passes.ToLoop()], parse(LOOP)), lambda text: "loop.tanh" in text)
    assert (
        "scf.while" not in names(small)
        and "loop.mul" not in names(small)
        and "loop.tanh" in names(small)
    )


def test_reduce_keeps_the_same_error(opt):
    script = 'if grep -q Tanh {}; then echo "error: first" >&2; exit 1; elif grep -q func; then echo "error: second" >&2; exit 1; fi'
    run = opt(LOOP, "--reduce", script)
    assert names(parse(run.out)) == ["ge.Tanh", "func.return"]
    assert run.err == "note: reduced from 13 ops to 3\n"


@pytest.mark.parametrize(
    "script, words",
    [("true", "succeeds"), ("false", "on an empty module"), ("./missing {}", "cannot run")],
)
def test_reduce_refuses_a_command_that_tells_nothing(opt, script, words):
    assert words in opt(SUB, "--reduce", script, status=1).err

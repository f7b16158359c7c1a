import json
import os
import pty
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import ROOT, shell

import msir
from msir.lowering.driver.passes import PASSES
from msir.tools.ms_opt import main

FAULTY = ROOT / "test/tools/faulty_passes.py"
TWICE = """func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %a = ge.Neg(x = %x) : tensor<2xf32>
  %b = ge.Neg(x = %x) : tensor<2xf32>
  %y = ge.Add(x1 = %a, x2 = %b) : tensor<2xf32>
  func.return %y : tensor<2xf32>
}
"""
BAD = TWICE.replace("x1 = %a", "x1 = %c")


def test_passes_are_listed_with_summaries_and_options(command):
    listed = command("ms-opt", "--list-passes").out
    assert all(re.search(rf"^{name} +[A-Z]", listed, re.M) for name in PASSES)
    listed = command("ms-opt", "--list-passes", "--load-plugin", FAULTY).out
    assert re.search(r"^drop-prints +Remove some prints.\n +most=<int>, default 1$", listed, re.M)


def test_version(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"ms-opt {msir.__version__}\n"


@pytest.mark.parametrize(
    "text, words",
    [
        ("ge-cs", "did you mean ge-cse?"),
        ("loop-tile{bit=1}", "bit"),
        ("loop-tile{bits=", "cannot read"),
        ("loop-tile{bits=wide}", "wide"),
    ],
)
def test_a_bad_pipeline_is_explained(opt, text, words):
    error = opt(TWICE, "-p", text, status=1).err
    assert words in error and "Span" not in error and "Token" not in error


def test_reports_leave_standard_output_clean(opt):
    steps = "-p", "ge-dce,ge-cse"
    plain = opt(TWICE, *steps).out
    every = opt(TWICE, *steps, "--print-ir-after-all")
    changed = opt(TWICE, *steps, "--print-ir-after-change")
    timed = opt(TWICE, *steps, "--time-passes")
    assert every.out == changed.out == timed.out == plain
    assert re.findall(r"IR after (\S+)", every.err) == ["ge-dce", "ge-cse"]
    assert changed.err == f"// ----- IR after ge-cse\n{plain}"
    assert re.findall(r"^ +[\d.]+ +[\d.]+% +1  (\S+)", timed.err, re.M) == ["ge-dce", "ge-cse"]


def test_locations_and_the_generic_form_read_back(opt):
    generic = opt(TWICE, "--print-op-generic", "--print-debuginfo").out
    assert re.search(r'"ge.Add"\(%a, %b\).* loc\("in.mlir":4:3\)', generic)
    assert opt(generic, "--print-debuginfo").out == opt(TWICE, "--print-debuginfo").out


def test_a_failing_part_leaves_the_others_printed(opt):
    run = opt(f"{TWICE}// -----\n{BAD}// -----\n{TWICE}", "--split-input-file", status=1)
    assert run.out.count("func.func") == run.out.count("// -----") == 2
    assert run.err.startswith("in.mlir:11:20: error: %c is not defined")


@pytest.mark.parametrize(
    "text, complaints",
    [
        (BAD, ["unexpected error: %c is not"]),
        ("// expected-error {{anything}}\n" + TWICE, ['"anything" was not produced']),
        ("// expected-error @+3 {{not defined}}\n" + BAD, ["unexpected error", "was not produced"]),
        ("// expected-error @+4 {{other words}}\n" + BAD, ["unexpected error", "was not produced"]),
        (
            BAD.replace("%b) : tensor<2xf32>", "%b) : tensor<2xf32> // expected-error {{quoted}}"),
            ["unexpected error", "was not produced"],
        ),
        ("// expected-error @+4 {not defined}\n" + BAD, ["write expected-error"]),
    ],
)
def test_a_missing_or_unexpected_error_fails(opt, text, complaints):
    errors = re.findall(
        r"^in.mlir:\d+:\d+: error: .*", opt(text, "--verify-diagnostics", status=1).err, re.M
    )
    assert len(errors) == len(complaints) and all(map(str.__contains__, errors, complaints))


def test_colour_appears_on_a_terminal(opt, monkeypatch):
    reader, writer = pty.openpty()
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    with open(writer, "w", buffering=1) as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", terminal)
        opt(BAD, status=1)
        assert b"\033[1;31merror:\033[0m" in os.read(reader, 4096)
        assert "\033" not in opt(TWICE).out
        patch.setenv("NO_COLOR", "1")
        opt(BAD, status=1)
        assert b"\033" not in os.read(reader, 4096)
    os.close(reader)
    plain = opt(TWICE).out
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.delenv("NO_COLOR", raising=False)
    coloured = opt(TWICE).out
    assert coloured != plain == re.sub(r"\033\[[\d;]*m", "", coloured)


@pytest.mark.parametrize(
    "flags",
    [
        "--run -t llvm",
        "--output y.npz",
        "--tolerance 1",
        "--entry f",
        "--list-passes",
        "--backend numpy",
        "-t dot --print-debuginfo",
        "--split-input-file --report r.html",
    ],
)
def test_a_flag_without_effect_is_refused(opt, flags):
    assert re.fullmatch(
        r"error: .* (needs|does not go with|has no) .*\n", opt(TWICE, *flags.split(), status=1).err
    )


def test_unknown_extents_come_from_the_inputs_or_from_arg(opt):
    text = TWICE.replace("<2x", "<?x")
    np.save("x.npy", np.float32([1, 2, 3]))
    opt(text, "--run", "--input", "x.npy", "--output", "y.npz", "--backend", "numpy")
    assert np.load("y.npz")["arr_0"].tolist() == [-2, -4, -6]
    assert "memref<5xf32>" in opt(text, "--arg", "tensor<5xf32>", "-p", "to-loop").out
    assert "must be a type" in opt(text, "--arg", "5", status=1).err


def test_headers_declare_operators(opt, command, tmp_path):
    header = "// 取反\r\nREG_OP(Flip)\r\n.INPUT(x, TensorType({DT_FLOAT}))\r\n.OUTPUT(y, TensorType({DT_FLOAT}))\r\n.OP_END_FACTORY_REG(Flip)"
    (tmp_path / "算子.h").write_bytes(header.encode("gbk"))
    text = TWICE.replace("Neg", "Flip")
    assert "ge.Flip" in opt(text, status=1).err
    (line,) = command("ms-opt", "--describe-ops", "算子.h").out.splitlines()
    assert "Flip" in json.loads(line).values()
    assert opt(text, "--load-ops", "算子.h", "-p", "ge-cse").out.count("ge.Flip") == 1


def test_stock_xdsl_opt_reads_our_dialects_and_runs_our_passes(opt, tmp_path):
    constant = "%c = ge.Const() {value = dense<[123456792.0, -0.0]> : tensor<2xf32>} : tensor<2xf32>\n  %y ="
    (tmp_path / "in.mlir").write_text(BAD.replace("%y =", constant))
    lowered = shell("xdsl-opt in.mlir -p ge-cse | xdsl-opt -p to-loop", tmp_path).stdout
    np.save("x.npy", np.float32([0, 0]))
    opt(lowered, "--run", "--input", "x.npy", "--output", "y.npz", "--backend", "interp")
    assert np.load("y.npz")["arr_0"].tobytes() == np.float32([123456792, -0.0]).tobytes()


def test_onnx_is_written_and_read(opt, command):
    opt(TWICE, "-t", "onnx", "-o", "模型.onnx")
    np.save("x.npy", np.float32([1, 2]))
    command(
        "ms-opt",
        "模型.onnx",
        "--run",
        "--input",
        "x.npy",
        "--output",
        "y.npz",
        "--backend",
        "numpy",
    )
    assert np.load("y.npz")["arr_0"].tolist() == [-2, -4]
    whole = Path("模型.onnx").read_bytes()
    for damaged in (b"", whole[: len(whole) // 2], bytes(range(256))):
        Path("模型.onnx").write_bytes(damaged)
        (error,) = command("ms-opt", "模型.onnx", status=1).err.splitlines()
        assert "模型.onnx" in error

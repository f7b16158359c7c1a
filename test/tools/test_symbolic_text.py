"""The commands and the reports, on programs with symbolic extents."""

import numpy as np
import onnx
import pytest
from harness import ROOT, assert_close, normal
from onnx_models import model

import msir as ms

T = "tensor<?xf32>"
NEG = f"func.func @main(%x: {T}) -> {T} {{\n%y = ge.Neg(x = %x) : {T}\nfunc.return %y : {T}\n}}"
PROGRAM = "def f(x):\n    return x[x > 0] * x.shape[0]\n"
CHECK = (
    "--load-plugin",
    ROOT / "test/tools/faulty_passes.py",
    "--check-semantics",
    "--backend",
    "numpy",
)


@pytest.fixture
def staged(command, tmp_path):
    """Write PROGRAM, after these flags, to `f.mlir`."""

    def stage(*flags):
        (tmp_path / "f.py").write_text(PROGRAM, encoding="utf-8")
        command(
            "ms-opt", "f.py", "--entry", "f", "--arg", "tensor<?x3xf32>", *flags, "-o", "f.mlir"
        )

    return stage


def run(command, file, x, *flags, status=0):
    np.save("x.npy", x)
    flags = flags or ("--backend", "numpy")
    done = command(
        "ms-opt", file, "--run", "--input", "x.npy", "--output", "y.npz", *flags, status=status
    )
    return done.err if status else np.load("y.npz")["arr_0"]


@pytest.mark.parametrize("flags", [(), ("-p", "to-ge"), ("-p", "to-loop"), ("-p", "to-native")])
def test_the_text_of_each_stage_runs_at_any_size(staged, command, flags):
    staged(*flags)
    for x in (normal(2, 3), normal(7, 3)):
        assert_close(run(command, "f.mlir", x), x[x > 0] * np.float32(len(x)))
    assert "4" in run(command, "f.mlir", normal(2, 4), status=1)


def test_a_model_with_a_free_axis_is_lowered_without_its_size(command):
    onnx.save(model("g (float[batch, 3] x) => (float[batch, 3] y) { y = Neg(x) }"), "m.onnx")
    assert "#ge.dims<[batch]>" in command("ms-opt", "m.onnx", "-p", "to-loop").out
    assert_close(run(command, "m.onnx", normal(5, 3)), -normal(5, 3))


def test_semantics_are_checked_at_several_sizes(opt):
    """The faulty pass is right at the hint."""
    symbolic = NEG.replace("?xf32", "?xf32, #ge.dims<[s]>").replace(
        " {\n", " attributes {ge.symbols = #ge.symbols<[s hint 2]>} {\n"
    )
    assert (
        "drop-long-tails changes result 0"
        in opt(symbolic, *CHECK, "-p", "drop-long-tails", status=1).err
    )
    assert "kept the results on 4 set(s)" in opt(NEG, *CHECK, "-p", "to-loop").err


def test_the_reducer_keeps_symbols_bound(staged, command):
    staged("-p", "to-ge")
    reduced = command("ms-opt", "f.mlir", "--reduce", "! grep -q ge.BindExtent {}").out
    assert [line.split("(")[0].strip() for line in reduced.splitlines()[2:4]] == [
        "ge.BindExtent",
        "func.return",
    ]


def test_a_report_times_the_kernels_at_the_size_of_the_input(staged, command, tmp_path):
    staged("-p", "to-ge")
    run(command, "f.mlir", normal(5, 3), "--report", "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "s0 hint 5" in page and "[s0, 3] f32" in page and "loop.parallel [n0]" in page


def test_a_report_on_kernels_that_choose_their_threads_at_run_time():
    lowered = ms.jit(lambda x: x.exp()).lower(ms.Tensor(shape=[None, 64], dtype=ms.float32))
    assert lowered.llvm.count("@kernel0") == 3
    assert lowered.report().html.count("@kernel0") == 3

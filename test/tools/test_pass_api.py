import re
import runpy
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from harness import ROOT

from msir import passes
from msir.dialects import plugins
from msir.dialects.diagnostics import where_raised
from msir.dialects.locations import positions
from msir.passes import ge
from msir.tools.update_checks import main as update_checks

T = "tensor<2x2xf32>"
EXAMPLE = ROOT / "examples/plugin"


def module_of(*lines):
    return passes.parse(
        "\n".join(
            [
                f"func.func @main(%x: {T}) -> {T} {{",
                *(f"{line} : {T}" for line in lines),
                f"func.return %y : {T}",
                "}",
            ]
        )
    )


def names(module):
    return [op.name for op in module.walk() if isinstance(op, ge.Operator)]


@passes.rewrite(ge.Log)
def log_of_exp(x):
    return exp.x if (exp := passes.producer(x, ge.Exp)) else None


def test_new_ops_keep_the_location_and_are_rewritten_in_turn():
    @passes.rewrite(ge.Sub)
    def detour(x1, x2):
        return x1 + (-x2).exp().log()

    module = passes.run(
        module_of("%a = ge.Abs(x = %x)", "%y = ge.Sub(x1 = %a, x2 = %x)"),
        passes.combine("both", "", log_of_exp, detour),
    )
    assert [
        (op.name, positions(op.location)[0].line)
        for op in module.walk()
        if isinstance(op, ge.Operator)
    ] == [("ge.Abs", 2), ("ge.Neg", 3), ("ge.Add", 3)]


@pytest.mark.parametrize(
    "exp, log, left",
    [("", "", 0), ("{base = -1.0}", "", 0), ("{base = 2.0}", "", 2), ("", "{scale = 2.0}", 2)],
)
def test_an_attribute_that_a_rule_does_not_name_must_be_at_its_default(exp, log, left):
    assert (
        len(
            names(
                passes.run(
                    module_of(f"%a = ge.Exp(x = %x) {exp}", f"%y = ge.Log(x = %a) {log}"),
                    log_of_exp,
                )
            )
        )
        == left
    )


def test_a_rule_sees_what_it_names():
    seen = []

    @passes.rewrite(ge.Mul)
    def look(x1, x2):
        seen.append(
            (
                passes.producer(x1, ge.Exp, "base").base,
                passes.use_count(x1),
                passes.constant(x1),
                passes.constant(x2).tolist(),
                passes.same(x1, x2),
            )
        )
        _ = x1 + x2

    lines = (
        "%a = ge.Exp(x = %x) {base = 2.0}",
        f"%c = ge.Const() {{value = dense<3.0> : {T}}}",
        "%b = ge.Mul(x1 = %a, x2 = %c)",
        "%y = ge.Sub(x1 = %a, x2 = %b)",
    )
    assert names(passes.run(module_of(*lines), look)) == ["ge.Exp", "ge.Const", "ge.Mul", "ge.Sub"]
    assert seen == [(2.0, 2, None, [[3, 3], [3, 3]], False)]


@pytest.mark.parametrize(
    "rule, words",
    [
        (lambda x: x.sum(), "gives (tensor<f32>) for a ge.Neg"),
        (lambda x: 1, "must return Tensors"),
        (lambda x: -x.abs(), "does not converge"),
    ],
)
def test_a_faulty_rule_is_stopped_at_the_op(rule, words):
    with pytest.raises((TypeError, RuntimeError), match=re.escape(words)) as caught:
        passes.run(module_of("%y = ge.Neg(x = %x)"), passes.rewrite(ge.Neg)(rule))
    assert where_raised(caught.value)[0].line == 2


def test_mistakes_in_declarations_show_at_once(registries):
    with pytest.raises(TypeError, match="ge.Mul has no input or attribute 'x'; it has x1, x2"):
        passes.rewrite(ge.Mul)(lambda x: x)
    with pytest.raises(ValueError, match="a pass 'ge-cse' already"):
        passes.register(passes.combine("ge-cse", ""))
    with pytest.raises(ValueError, match="a dialect 'ge' already"):
        passes.register(ge.dialect())
    with pytest.raises(ValueError, match="a back end 'native' already"):
        passes.register_backend("native")(print)


def test_the_tutorial_runs_and_quotes_the_example_truly(registries, tmp_path):
    page = (ROOT / "docs/passes.md").read_text(encoding="utf-8")
    program = []
    for block in re.findall(r"```(?:python|toml)\n(.*?)```", page, re.S):
        if quoted := re.match(r"# (examples/\S+)\n(.*)", block, re.S):
            assert quoted[2] in (ROOT / quoted[1]).read_text(encoding="utf-8")
        else:
            program.append(block)
    (tmp_path / "tutorial.py").write_text("\n".join(program), encoding="utf-8")
    assert runpy.run_path(str(tmp_path / "tutorial.py"))["kernels"]
    assert all(
        re.search(rf"`{name}\b", page.partition("## Reference")[2]) for name in passes.__all__
    )


def test_a_plugin_file_adds_an_operator_and_a_back_end(opt, command):
    Path("mine.py").write_text(
        "from msir import passes as p\n"
        "class Twice(p.Operator):\n"
        "    inputs, outputs = (p.Input('x', p.dtypes.REAL),), (p.Output('y', p.dtypes.REAL),)\n"
        "    infer = staticmethod(lambda x: x)\n"
        "p.composite(Twice)(lambda x: x + x)\n"
        "p.register_backend('loud')(lambda module: print('loading') or p.load(module, 'interp'))\n"
    )
    np.save("x.npy", np.eye(2, dtype=np.float32))
    text = (
        f"func.func @main(%x: {T}) -> {T} {{\n%y = ge.Twice(x = %x) : {T}\nfunc.return %y : {T}\n}}"
    )
    flags = "--run", "--input", "x.npy", "--output", "y.npz", "--backend", "loud"
    assert "backend must be one of" in opt(text, *flags, status=1).err
    assert opt(text, *flags, "--load-plugin", "mine.py").out == "loading\n"
    assert np.load("y.npz")["arr_0"].tolist() == [[2, 0], [0, 2]]
    Path("main.py").write_text(
        "import mindspore as ms\ndef f(x):\n    return -x\nprint(ms.jit(f)(ms.Tensor(1)).asnumpy())"
    )
    assert (
        command("ms-run", "--load-plugin", "mine.py", "--backend", "loud", "main.py").out
        == "loading\n-1\n"
    )


def test_a_broken_plugin_is_shown_at_its_line(opt):
    Path("mine.py").write_text("\n1 / 0")
    assert re.match(
        r"\S*mine.py:2:1: error: ZeroDivisionError",
        opt("// empty", "--load-plugin", "mine.py", status=1).err,
    )


def test_an_entry_point_adds_a_dialect(command, tmp_path):
    record = tmp_path / "msir_poly-0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: msir-poly\nVersion: 0")
    (record / "entry_points.txt").write_text("[msir.plugins]\npoly = msir_poly")
    sys.path += [str(tmp_path), str(EXAMPLE)]
    plugins.load_installed.cache_clear()
    command(
        "ms-opt",
        EXAMPLE / "test/run.mlir",
        "-p",
        "poly-combine,convert-poly-to-ge",
        "--run",
        "--output",
        "y.npz",
    )
    assert np.load("y.npz")["arr_0"].tolist() == [1, 6, 17]


def test_written_checks_pass_and_can_fail(tmp_path):
    path, output = tmp_path / "a test.mlir", tmp_path / "output"
    good = passes.to_text(
        module_of(
            f"%0 = ge.Const() {{value = dense<[[1.0, 2.0], [3.0, 4.0]]> : {T}}}",
            "%1 = ge.Neg(x = %x)",
            "%y = ge.Sub(x1 = %0, x2 = %1)",
        )
    )
    output.write_text(good)
    path.write_text(
        "// RUN: cat %S/output \\\n// RUN:   | filecheck %s --check-prefix=OUT\n\n// A remark.\n// OUT: stale\nfunc.func @main() {\n}\n"
    )

    def filecheck(text):
        tool = shutil.which("filecheck", path=sysconfig.get_path("scripts"))
        return subprocess.run(
            [tool, path, "--check-prefix=OUT"], input=text, text=True, capture_output=True
        ).returncode

    assert update_checks([str(path)]) == 0
    written = path.read_text()
    assert "stale" not in written and "// A remark.\n// OUT-LABEL: func.func @main(\n" in written
    assert filecheck(good.replace("%1", "%17")) == 0
    assert filecheck(good.replace("x1 = %0, x2 = %1", "x1 = %1, x2 = %0")) == 1
    assert update_checks([str(path)]) == 0 and path.read_text() == written
    output.unlink()
    assert update_checks([str(path)]) == 1 and path.read_text() == written

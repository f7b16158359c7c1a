"""Files as people save them, and files that are damaged."""

import os
import resource
import stat
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save

TEXT = """// 转置 é
func.func @main(%x: tensor<2x3xf32>, %w: tensor<3xf32> {ge.weight = "权重"}) -> tensor<2x3xf32> {
  %y = ge.Add(x1 = %x, x2 = %w) : tensor<2x3xf32>
  ge.Print(x = []) {format = "完成"}
  func.return %y : tensor<2x3xf32>
}
"""
SCRIPT = '# 网络 é\nimport mindspore as ms\n\ndef f(x):\n    print("完成")\n    return x + ms.Tensor([1.0, 2.0, 3.0])\n'
X = np.arange(6, dtype=np.float32).reshape(2, 3)
SUMS = [[1, 3, 5], [4, 6, 8]]
RUN = "--run", "--backend", "numpy", "--input", "x.npy", "--output", "结果 y.npz"
WEIGHTS = "--weights", "w.safetensors"
SAVERS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}
IR_SAVERS = SAVERS | {
    "utf-16": lambda text: text.encode("utf-16"),
    "gbk comment": lambda text: "// 注释\n".encode("gbk") + text.encode(),
}
PYTHON_SAVERS = SAVERS | {"declared gbk": lambda text: f"# coding: gbk\n{text}".encode("gbk")}


@pytest.fixture(autouse=True)
def clean_files(command):
    Path("in.mlir").write_text(TEXT, encoding="utf-8")
    np.save("x.npy", X)
    Path("w.safetensors").write_bytes(save({"权重": np.float32([1, 2, 3])}))


def result():
    return np.load("结果 y.npz")["arr_0"].tolist()


@pytest.mark.parametrize("saver", IR_SAVERS)
def test_ir_text(command, saver):
    Path("模型 1.mlir").write_bytes(IR_SAVERS[saver](TEXT))
    Path("again.mlir").write_text(
        command("ms-opt", "模型 1.mlir", "--print-debuginfo").out, encoding="utf-8"
    )
    assert command("ms-opt", "again.mlir", *RUN, *WEIGHTS).out == "完成\n"
    assert result() == SUMS
    Path("bad.mlir").write_bytes(IR_SAVERS[saver](TEXT.replace("x1 = %x", "x1 = %q")))
    assert "|   %y = ge.Add(x1 = %q," in command("ms-opt", "bad.mlir", status=1).err


@pytest.mark.parametrize("saver", PYTHON_SAVERS)
def test_python_source(command, saver, tmp_path):
    path = tmp_path / "网络 1.py"
    main = 'if __name__ == "__main__":\n    print(ms.jit(f)(ms.Tensor(1.0)).asnumpy())\n'
    path.write_bytes(PYTHON_SAVERS[saver](SCRIPT + main))
    assert command("ms-opt", path, "--entry", "f", "--arg", "tensor<2x3xf32>", *RUN).out == "完成\n"
    assert result() == SUMS
    assert command("ms-run", "--backend", "numpy", path).out == "完成\n[2. 3. 4.]\n"


@pytest.mark.parametrize(
    "array", [np.asfortranarray(X), X.astype(">f4"), np.asfortranarray(X.astype(">f4"))]
)
def test_arrays_in_another_layout(command, array):
    np.save("x.npy", array)
    command("ms-opt", "in.mlir", "--run", *RUN[3:], *WEIGHTS)
    assert result() == SUMS


def test_bfloat16_travels_as_float32_and_stays_itself_in_weights(command):
    import ml_dtypes

    Path("in.mlir").write_text(TEXT.replace("f32", "bf16"), encoding="utf-8")
    Path("w.safetensors").write_bytes(save({"权重": np.array([1, 2, 3], ml_dtypes.bfloat16)}))
    command("ms-opt", "in.mlir", *RUN, *WEIGHTS)
    assert result() == SUMS


@pytest.mark.parametrize("name", ["in.mlir", "x.npy", "w.safetensors"])
@pytest.mark.parametrize("damage", ["missing", "empty", "binary", "folder", "truncated"])
def test_a_damaged_file_is_named_in_one_line(command, name, damage):
    path = Path(name)
    data = path.read_bytes()
    path.unlink()
    if damage == "folder":
        path.mkdir()
    elif damage != "missing":
        path.write_bytes(
            {"empty": b"", "binary": bytes(range(256)), "truncated": data[:-9]}[damage]
        )
    first, *rest = command("ms-opt", "in.mlir", *RUN, *WEIGHTS, status=1).err.splitlines()
    causes = {
        "missing": "No such file",
        "empty": "is empty",
        "folder": "Is a directory",
        "binary": "is not",
        "truncated": "is not a whole",
    }
    assert name in first
    if (name, damage) == ("in.mlir", "truncated"):
        assert first.startswith("in.mlir:5:") and "the text ends" in first
    else:
        assert causes[damage] in first and not rest


def test_ir_that_is_cut_anywhere_in_a_body_gives_the_same_error(command):
    whole = Path("in.mlir").read_text("utf-8").rstrip()
    for length in range(whole.index("{\n") + 1, len(whole), 7):
        Path("cut.mlir").write_text(whole[:length], "utf-8")
        first = command("ms-opt", "cut.mlir", status=1).err.splitlines()[0]
        assert first.endswith(": error: the text ends before its braces close"), whole[:length]


@pytest.mark.parametrize(
    "data, cause",
    [
        (None, "No such file"),
        (bytes(range(256)), "is not UTF-8 text"),
        ("x = '中'".encode("gbk"), "does not declare its encoding"),
    ],
)
def test_a_damaged_script_is_named_in_one_line(command, data, cause):
    if data:
        Path("net.py").write_bytes(data)
    for line in (("ms-run", "net.py"), ("ms-opt", "net.py", "--entry", "f")):
        (error,) = command(*line, status=1).err.splitlines()
        assert "net.py" in error and cause in error


@pytest.mark.parametrize(
    "array, words",
    [
        (X.T, "x.npy is a tensor<3x2xf32>, but the function takes a tensor<2x3xf32>"),
        (X.astype(float), "x.npy is a tensor<2x3xf64>"),
        (np.array(["a"]), "x.npy: a Tensor cannot hold"),
        (np.array([None]), "x.npy is not a whole .npy file of numbers"),
    ],
)
def test_a_wrong_input_is_named_in_one_line(command, array, words):
    np.save("x.npy", array)
    (error,) = command("ms-opt", "in.mlir", *RUN, *WEIGHTS, status=1).err.splitlines()
    assert words in error


@pytest.mark.parametrize("flags", [("-o",), ("--report",), (*RUN[:-2], *WEIGHTS, "--output")])
@pytest.mark.parametrize(
    "path, cause",
    [
        ("absent/out", "No such file or directory"),
        ("in.mlir/out", "Not a directory"),
        (".", "Is a directory"),
    ],
)
def test_an_unwritable_output_is_named_in_one_line(command, flags, path, cause):
    assert command("ms-opt", "in.mlir", *flags, path, status=1).err == f"error: {path}: {cause}\n"


def test_a_failure_keeps_the_old_output(command):
    Path("out").write_text("old")
    command("ms-opt", "in.mlir", "-p", "loop-tile{bits=wide}", "-o", "out", status=1)
    Path("bad.mlir").write_text(f"{TEXT}// -----\nnonsense", encoding="utf-8")
    command("ms-opt", "bad.mlir", "--split-input-file", "-o", "out", status=1)
    listing, limits = sorted(os.listdir()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        error = command("ms-opt", "in.mlir", "-o", "out", status=1).err
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert error == "error: out: File too large\n"
    assert Path("out").read_text() == "old" and sorted(os.listdir()) == listing


def test_output_follows_a_link_and_keeps_permissions(command):
    os.chmod("in.mlir", 0o640)
    os.symlink("in.mlir", "link")
    command("ms-opt", "in.mlir", "-p", "to-loop", "-o", "link")
    assert Path("link").is_symlink() and "memref" in Path("in.mlir").read_text(encoding="utf-8")
    assert stat.S_IMODE(os.stat("in.mlir").st_mode) == 0o640

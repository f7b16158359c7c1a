"""`ms-compile` and `ms.export`, through the Python loader."""

import ctypes
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import assert_close, normal

import msir as ms
from msir import nn, ops
from msir.runtime.execution import load

W = np.arange(12, dtype=np.float32).reshape(3, 4) - 5
ONE_CPU = ["--cpu", "native"]


@pytest.fixture
def model(ms_compile):
    text = """<ir_version: 8, opset_import: ["" : 17]>
    layer (float[batch, length, 3] x) => (float[batch, length, 4] y) {
      product = MatMul(x, w)
      y = Relu(product)
    }"""
    proto = onnx.parser.parse_model(text)
    proto.graph.node[0].name = "dense"
    proto.graph.initializer.append(onnx.numpy_helper.from_array(W, "w"))
    onnx.save(proto, "m.onnx")
    return "m.onnx"


def exported(tmp_path, function, *inputs):
    ms.export(function, *inputs, file_name=tmp_path / "net", file_format="MSIR")
    return load(tmp_path / "net.json")


def free(*shape, dtype=ms.float32):
    return ms.Tensor(shape=shape, dtype=dtype)


def test_a_model_serves_any_shape_without_a_compiler(ms_compile, model, monkeypatch):
    monkeypatch.setenv("PATH", "")
    ms_compile(model, "-o", "out/my-net")
    assert {path.suffix for path in Path("out").iterdir()} == {".o", ".h", ".safetensors", ".json"}
    assert "inputs[0]: x, float32 [batch, length, 3]" in Path("out/my-net.h").read_text()
    net = load("out/my-net.json")
    for shape in [(1, 1, 3), (5, 70, 3), (2, 0, 3)]:
        x = normal(*shape)
        assert_close(net([x]), [np.maximum(x @ W, 0)])
    with pytest.raises(ValueError, match="axis 2 of the input 'x' must be 3, got 4"):
        net([normal(1, 1, 4)])
    with pytest.raises(TypeError, match="'x' must be float32, got float64"):
        net([np.ones((1, 1, 3))])
    assert "there is no cc" in ms_compile(model, "-o", "net", "--shared", fails=True)


def test_the_spellings_of_atc(ms_compile, model):
    options = "--framework=5 --output=net --input_shape=x:-1,2,3 --dynamic_batch_size=2,4,8"
    in_capitals = shutil.copy(model, "MODEL.ONNX")
    ms_compile(f"--model={in_capitals}", *options.split(), "--out_nodes=dense:0;y", *ONE_CPU)
    net, x = load("net.json"), normal(8, 2, 3)
    assert_close(net([x]), [x @ W, np.maximum(x @ W, 0)])
    for shape, message in [((9, 2, 3), "batch <= 8, got batch = 9"), ((2, 3, 3), "must be 2")]:
        with pytest.raises(ValueError, match=message):
            net([normal(*shape)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--input-shape z:1,1,3", "does not offer 'z'"),
        ("--input-shape x:1,1,4", "must be Float32"),
        ("--input-shape x:1,1,-1", "cannot be free"),
        ("--input-shape x:1,8~2,3", "a range such as"),
        ("--dynamic_batch_size 1,2", "need an --input-shape"),
        ("--input-shape x:-1,-1,3 --dynamic_batch_size 1,2", "for 2 of -1"),
        ("--framework 3", "is for *.pb"),
        ("--framework 0", "not supported"),
        ("--out-nodes produkt", "nearest name is 'product'"),
        ("--cpu pentium", "does not offer 'pentium'"),
        ("--target riscv64-linux-gnu", "there is no target"),
        ("--weights w.safetensors", "is for IR"),
        ("-o 3d", "cannot begin the names"),
    ],
)
def test_a_wrong_option_is_named_and_nothing_is_written(ms_compile, model, options, message):
    assert message in ms_compile(model, "-o", "net", *options.split(), fails=True)
    assert [path.name for path in Path().iterdir()] == [model]


def test_ir_with_weights_and_a_symbol_that_is_fixed(ms_compile):
    Path("m.mlir").write_text("""
    func.func @main(%x: tensor<?x3xf32>, %w: tensor<3x4xf32> {ge.weight = "w"}) -> tensor<?x4xf32> {
      %y = ge.MatMul(x1 = %x, x2 = %w) : tensor<?x4xf32>
      func.return %y : tensor<?x4xf32>
    }""")
    assert "the weight 'w' is missing" in ms_compile("m.mlir", "-o", "net", fails=True)
    ms.save_checkpoint({"w": ms.Parameter(W)}, "w.safetensors", format="safetensors")
    ms_compile("m.mlir", "-o", "net", "--weights=w.safetensors", "--input-shape=x:2,3", *ONE_CPU)
    net = load("net.json")
    assert net.manifest["inputs"][0]["shape"] == [2, 3]
    assert_close(net([x := normal(2, 3)]), [x @ W])


@pytest.mark.slow
def test_an_air_file_with_chosen_outputs(ms_compile):
    ms.export(lambda x: (x * 2, x + 1), free(None, 3), file_name="m", file_format="AIR")
    ms_compile("m.air", "-o", "all", *ONE_CPU)
    _, second = (port["name"] for port in load("all.json").manifest["outputs"])
    ms_compile("m.air", "-o", "net", "--out_nodes", second, *ONE_CPU)
    assert_close(load("net.json")([x := normal(5, 3)]), [x + 1])


@pytest.mark.slow
def test_shapes_from_data_and_growth_in_a_loop(tmp_path):
    def function(x, count):
        rows, done = x[x > 0], count * 0
        while done < count:
            rows, done = ops.concat([rows, rows[-1:] + 1]), done + 1
        return rows

    net = exported(tmp_path, function, free(None), ms.Tensor(np.int32(1)))
    for count in (0, 1000, 3):
        (rows,) = net([np.float32([-1, 1, 0, 2]), np.int32(count)])
        assert rows.tolist() == [*range(1, count + 3)]


@pytest.mark.slow
def test_a_cache_is_kept_and_a_failed_call_leaves_it(tmp_path):
    cache = ms.Parameter(np.zeros((64, 128), np.float32), name="cache")

    def step(row, position):
        cache[position] = row
        return cache[: position + 1].sum(0)

    net, rows = exported(tmp_path, step, normal(128), ms.Tensor(np.int32(0))), normal(3, 128)
    for _ in range(2):
        for at, row in enumerate(rows):
            assert_close(net([row, np.int32(at)]), [rows[: at + 1].sum(0)])
            with pytest.raises(RuntimeError, match="IndexError.*64"):
                net([row, np.int32(64)])
        net.reset()
        assert_close(net([rows[0], np.int32(9)]), [rows[0]])


@pytest.mark.slow
@pytest.mark.parametrize("bits", [4, 8])
def test_quantised_weights_stay_narrow(tmp_path, bits):
    weight = np.random.default_rng(0).choice(np.float32([-1, 0, 1]), (64, 256))
    net = ms.quantize(nn.Dense(256, 64, ms.Tensor(weight), has_bias=False), bits=bits)
    shipped, x = exported(tmp_path, net, free(None, 256)), normal(7, 256)
    assert_close(shipped([x]), [net(ms.Tensor(x)).asnumpy()], scale=16)
    assert (tmp_path / "net.safetensors").stat().st_size < weight.nbytes / 3


def test_what_needs_python_is_refused(tmp_path):
    class Counting(nn.Cell):
        def construct(self, x):
            self.last = x * 2
            return x

    with pytest.raises(NotImplementedError, match="cannot set attributes"):
        exported(tmp_path, Counting(), normal(2))
    with pytest.raises(NotImplementedError, match="no Python to format"):
        exported(tmp_path, lambda x: print(x) or x, normal(2))


def test_names_stay_inside_the_header_s_comment(ms_compile, model):
    proto, name = onnx.load(model), "a*/ %s\\\n#error/*"
    proto.graph.input[0].name = proto.graph.node[0].input[0] = name
    onnx.save(proto, model)
    ms_compile(model, "-o", "net", *ONE_CPU)
    comment, rest = Path("net.h").read_text().split("*/", 1)
    assert "#error" in comment and "#error" not in rest and comment.count("/*") == 1
    with pytest.raises(ValueError) as raised:
        load("net.json")([normal(3)])
    assert name in str(raised.value)


@pytest.mark.slow
def test_loading_imports_no_compiler_and_checks_the_files(ms_compile, model):
    ms_compile(model, "-o", "net", *ONE_CPU)
    script = """import sys, numpy
from msir.runtime.execution import load
print(load("net.json")([numpy.ones((1, 1, 3), "f")])[0].tolist())
print([name for name in sys.modules if name.startswith(("xdsl", "onnx", "msir.lowering"))])"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert printed == "[[[0.0, 0.0, 3.0, 6.0]]]\n[]\n"
    manifest = json.loads(Path("net.json").read_text())
    for change, message in [({"version": 2}, "version 2"), ({"object_sha256": ""}, "damaged")]:
        Path("net.json").write_text(json.dumps(manifest | change))
        with pytest.raises(ValueError, match=message):
            load("net.json")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cc"), reason="needs cc")
def test_a_shared_library_exports_the_face_alone(ms_compile, model):
    ms_compile(model, "-o", "net", "--shared", *ONE_CPU)
    library = ctypes.CDLL(Path("libnet.so").absolute())
    assert hasattr(library, "net_open") and not hasattr(library, "msir_parallel_for")

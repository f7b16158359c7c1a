"""Saving and loading ModelDef, in binary, as text and inside an offline model."""

import struct
from pathlib import Path

import numpy as np
import pytest
from ge_building import const, data, graph, node
from google.protobuf import text_format
from harness import assert_close, normal

from msir import ge
from msir.dialects.text import to_text
from msir.lowering.importers.air.schema import proto
from msir.tools import ms_opt

DUMP = Path(__file__).with_name("dump.air.txt")
IMAGE = np.float32([1, 2, 3, 4]).reshape(1, 1, 4, 1)
RESULTS = [np.int32([6, 7]).reshape(1, 1, 2, 1), np.float32([13])]


def run(built, *arrays):
    session = ge.Session(backend="numpy")
    session.add_graph(0, built)
    return session.run_graph(0, list(arrays))


def load(path):
    return ge.Graph("other").load_from_file(path)


def dump():
    return text_format.Parse(DUMP.read_text(), proto.ModelDef(), allow_unknown_field=True)


def field(number, *parts):
    """Protobuf's encoding of a short string or message, written without our schema."""
    body = b"".join(parts)
    key = number << 3 | 2
    return bytes([key] if key < 128 else [key & 127 | 128, key >> 7]) + bytes([len(body)]) + body


def test_field_numbers_and_dtype_codes(tmp_path):
    # 7 is int32 in a descriptor, and 1 is float16 in an attribute.
    desc = field(34, b"\x10\x07", field(3, field(1, b"\x02")), field(4, b"ND"))
    source = field(6, field(1, b"x"), field(2, b"Data"), desc)
    attr = field(10, field(1, b"dst_type"), field(2, b"\x18\x01"))
    cast = field(6, field(1, b"y"), field(2, b"Cast"), field(5, b"x:0"), attr)
    (tmp_path / "m.air").write_bytes(field(7, field(1, b"g"), field(5, b"y:0"), source, cast))
    assert_close(run(load(tmp_path / "m.air"), np.int32([1, 2])), [np.float16([1, 2])])


@pytest.mark.parametrize("name", ["again.air", "again.txt"])
def test_a_dump_runs_and_keeps_its_attributes(tmp_path, name):
    load(DUMP).save_to_file(tmp_path / name)
    for built in (load(DUMP), load(tmp_path / name)):
        assert built.get_name() == "main"
        assert built.find_op_by_name("conv").get_attr("T") == ge.DT_FLOAT
        assert_close(run(built, IMAGE), RESULTS)
    assert b"kept" in (tmp_path / name).read_bytes()


@pytest.mark.parametrize("ending", [b"\r\n", b"\r"])
def test_line_ends_and_a_byte_order_mark(tmp_path, ending):
    (tmp_path / "m.TXT").write_bytes(b"\xef\xbb\xbf" + DUMP.read_bytes().replace(b"\n", ending))
    assert_close(run(load(tmp_path / "m.TXT"), IMAGE), RESULTS)


def with_control_flow():
    """For i in range(3): x = x + w if i is 0, and else x * w."""

    def arm(kind):
        a, b = (ge.op.Data().set_attr_index(at) for at in range(2))
        return graph([a, b], [node(kind, x1=a, x2=b)])

    def state():
        return [ge.op.Data().set_attr_index(at) for at in range(3)]

    def cond():
        inputs = state()
        return graph(inputs, [node("Less", x1=inputs[0], x2=const(3, np.int32))])

    def body():
        i, x, w = state()
        case = node("StatelessCase", branch_index=i, input=[x, w]).create_dynamic_output_output(1)
        case.create_dynamic_subgraph_branches(2)
        case.set_dynamic_subgraph_builder_branches(0, lambda: arm("Add"))
        case.set_dynamic_subgraph_builder_branches(1, lambda: arm("Mul"))
        return graph([i, x, w], [node("Add", x1=i, x2=const(1, np.int32)), case, w])

    desc = ge.TensorDesc([-1, 2]).set_shape_range([(1, 8), (2, 2)])
    x = ge.op.Data("输入:0").update_input_desc_x(desc).update_output_desc_y(desc)
    loop = node("While", input=[const(0, np.int32), x, const([2, 3])]).create_dynamic_output_output(
        3
    )
    loop.set_subgraph_builder_cond(cond).set_subgraph_builder_body(body)
    padded = node("PadD", paddings=[[0, 0], [1, 0]]).set_input_x(loop, 1)
    return graph([x], [padded, (loop, 0)])


@pytest.mark.parametrize("name", ["m.air", "m.pbtxt"])
def test_control_flow_and_ranges_survive(tmp_path, name):
    with_control_flow().save_to_file(tmp_path / name)
    built, x, w = load(tmp_path / name), normal(3, 2), np.float32([2, 3])
    assert_close(run(built, x), [np.pad((x + w) * w * w, [(0, 0), (1, 0)]), np.int32(3)])
    with pytest.raises(ge.GraphError, match="in the ranges"):
        run(built, normal(9, 2))
    assert to_text(built.to_module()).count("scf.while") == 1


def changed(change):
    model = dump()
    change({op.name: op for graph in model.graph for op in graph.op})
    return model.SerializeToString()


def setting(name, /, **fields):
    def change(ops):
        for key in fields:
            ops[name].ClearField(key)
        ops[name].MergeFrom(proto.OpDef(**fields))

    return lambda: changed(change)


def offline(model):
    table = struct.pack("<7I", 2, 0, 0, len(model), 1, len(model), 4)
    return b"IMOD" + struct.pack("<I", 256).ljust(252, b"\0") + table + model + b"1234"


BAD_FILES = {
    "it is empty": lambda: b"",
    "it is cut short": lambda: dump().SerializeToString()[:-5],
    "of another format": lambda: b"func.func @main() {}",
    "not an offline model: it is cut short": lambda: offline(dump().SerializeToString())[:400],
    "refers to the node 'gone'": setting("call", input=["gone:0"]),
    "refers to output 1 of 'conv'": setting("call", input=["conv:1"]),
    "not written node:output": setting("call", input=["conv"]),
    "has 2 inputs, but its prototype has 1": setting("whole", input=["arg:0", "arg:0"]),
    "needs the subgraph 'lost'": setting("call", subgraph_name=["lost"]),
    "which has another parent": setting("sum", type="PartitionedCall", subgraph_name=["part"]),
    "has 2 nodes named 'conv'": setting("call", name="conv"),
    "has 12 bytes for DT_FLOAT": lambda: changed(
        lambda ops: ops["conv/w"].attr["value"].t.desc.shape.dim.append(2**40)
    ),
    "holds no data for 1 of its 1 constants": lambda: changed(
        lambda ops: ops["conv/w"].attr["value"].t.ClearField("data")
    ),
    r"formats \(NC1HWC0\)": setting(
        "whole", output_desc=[proto.TensorDescriptor(layout="NC1HWC0")]
    ),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_file_names_the_cause(tmp_path, message):
    (tmp_path / "m.air").write_bytes(BAD_FILES[message]())
    with pytest.raises(ValueError, match=message):
        load(tmp_path / "m.air")


def test_unsupported_operators_are_all_listed(tmp_path):
    (tmp_path / "m.txt").write_text(
        DUMP.read_text().replace('"Cast"', '"Foo"').replace("NetO", "o")
    )
    with pytest.raises(NotImplementedError, match=r"not supported: Foo, output \(2 nodes\)"):
        load(tmp_path / "m.txt")


def test_external_weights_stay_in_the_models_folder(tmp_path):
    def write(location):
        def change(ops):
            tensor = ops["conv/w"].attr["value"].t
            (tmp_path / "model" / location).write_bytes(tensor.data)
            tensor.ClearField("data")
            tensor.desc.attr["location"].s = location.encode()

        (tmp_path / "model/m.air").write_bytes(changed(change))
        return tmp_path / "model/m.air"

    (tmp_path / "model").mkdir()
    assert_close(run(load(write("w.bin")), IMAGE), RESULTS)
    with pytest.raises(ValueError, match="outside the model's folder"):
        load(write("../w.bin"))


def test_a_file_constant_is_read_from_its_offset(tmp_path):
    (tmp_path / "w.bin").write_bytes(np.int32([1, 2, 3]).tobytes())
    (tmp_path / "m.txt").write_text("""graph { output: "w:0" op { name: "w" type: "FileConstant"
        attr { key: "location" value { s: "w.bin" } } attr { key: "offset" value { i: 4 } }
        attr { key: "dtype" value { dt: 3 } } attr { key: "shape" value { list { i: 2 } } } } }""")
    assert_close(run(load(tmp_path / "m.txt")), [np.int32([2, 3])])


def test_ms_opt_runs_a_file_and_keeps_weights_out_of_the_text(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    x, w, array = data([-1, 20]), normal(20, 20), normal(3, 20)
    product = node("MatMul", "layer/0", x1=x, x2=ge.op.Const("layer/w").set_attr_value(w))
    graph([x], [product]).save_to_file("m.air")
    assert ms_opt.main(["m.air", "--print-debuginfo"]) == 0
    text = capfd.readouterr().out
    assert 'ge.weight = "layer/w"' in text and 'loc("layer/0"' in text and "dense<" not in text
    np.save("x.npy", array)
    assert ms_opt.main(["m.air", "-t", "air", "-o", "again.air"]) == 0
    flags = ["--run", "--backend", "numpy", "--input", "x.npy", "--output", "y.npz"]
    assert ms_opt.main(["again.air", *flags]) == 0
    assert_close(np.load("y.npz")["arr_0"], array @ w, 1e-4)


def test_ms_opt_shows_an_offline_model_and_does_not_run_it(tmp_path, capfd):
    (path := tmp_path / "m.om").write_bytes(offline(dump().SerializeToString()))
    assert ms_opt.main([str(path)]) == 0
    out, err = capfd.readouterr()
    assert "conv = Conv2D(image:0, conv/w:0) {strides = (1, 1, 2, 1)" in out
    assert "compiled into kernels for an Ascend device" in err
    assert ms_opt.main([str(path), "--run"]) == 1
    assert "can be shown but not run" in capfd.readouterr().err

"""Editing a graph, descs by name, options, and callbacks."""

import numpy as np
import pytest
from ge_building import const, data, graph, node
from harness import assert_close, normal

from msir import ge


def run(built, *arrays, options=None):
    session = ge.Session(backend="numpy")
    session.add_graph(0, built, options)
    return session.run_graph(0, list(arrays))


def test_a_node_is_inserted_into_an_edge_and_removed_again():
    x, c, array = data([2]), const([-1, 2]), np.float32([10, 20])
    built = graph([x], [total := node("Add", x1=x, x2=c)])
    with pytest.raises(ge.GraphError, match="has an edge on 'x2' already"):
        built.add_data_edge(x, 0, total, 1)
    with pytest.raises(ge.GraphError, match="has no edge from"):
        built.remove_edge(x, 0, total, 1)
    built.remove_edge(c, 0, total, 1)
    inserted = built.add_node_by_op(ge.op.Abs())
    built.add_data_edge(c, 0, inserted, 0).add_data_edge(inserted, 0, total, 1)
    assert_close(run(built, array), [np.float32([11, 22])])
    built.remove_node(inserted).add_data_edge(c, 0, total, 1)
    assert built.get_all_nodes() == [x, c, total]
    assert_close(run(built, array), [np.float32([9, 22])])


def test_control_edges_are_added_and_removed():
    v = ge.op.Variable("v").set_attr_value(np.float32(1))
    update, read = node("Assign", ref=v, value=const(5)), node("Identity", x=v)
    built = graph([v], [read]).add_control_edge(update, read)
    assert run(built) == [5]
    assert run(built.remove_edge(update, -1, read, -1)) == [1]


def test_an_added_node_runs_and_save_reports_it():
    x, v = data([2]), ge.op.Variable("v").set_attr_value(np.float32([1]))
    built = graph([x], [x]).add_op(node("AssignAdd", ref=v, value=const([2])))
    session, calls = ge.Session(backend="numpy"), []
    session.register_call_back_func(
        "Save", lambda id, found: calls.append((id, found["v"].to_numpy()))
    )
    session.add_graph(0, built)
    same = ge.op.Variable("v").update_output_desc_y(ge.TensorDesc([1]))
    session.add_graph(1, graph([same], []).add_op(node("Save", tensors=[same])))
    session.run_graph(0, [normal(2)])
    assert session.run_graph(1) == []
    assert calls == [(1, [3])]
    assert not session.is_graph_need_rebuild(1)


def test_net_output_gives_the_outputs():
    x = data([2])
    node("NetOutput", x=[node("Neg", x=x), x])
    array = normal(2)
    assert_close(run(ge.Graph().set_inputs([x]), array), [-array, array])


@pytest.mark.parametrize("setter", ["set_format", "set_origin_format"])
def test_a_desc_by_name_can_set_a_format_alone(setter):
    x = data([1, 2, 1, 2], ge.DT_FLOAT16)
    biased = node("BiasAdd", x=x, bias=const([1, 2], np.float16))
    desc = biased.get_input_desc_by_name("x")
    biased.update_input_desc("x", getattr(desc, setter)(ge.FORMAT_NCHW))
    assert biased.get_input_desc(0) == desc
    (y,) = run(graph([x], [biased]), np.zeros((1, 2, 1, 2), np.float16))
    assert y.ravel().tolist() == [1, 1, 2, 2]


def test_mistakes_in_descs():
    relu, desc = ge.op.Relu(), ge.TensorDesc([2], ge.FORMAT_NHWC)
    with pytest.raises(ge.GraphError, match="has no input 'z'; it has x"):
        relu.get_input_desc_by_name("z")
    with pytest.raises(ge.GraphError, match="but the origin shape"):
        relu.update_input_desc("x", desc.set_origin_shape([3]))
    with pytest.raises(ge.GraphError, match="insert a TransData"):
        relu.update_output_desc("y", desc.set_origin_format(ge.FORMAT_NCHW))


def test_a_tensor_gets_its_desc_later():
    tensor = ge.Tensor().set_tensor_desc(ge.TensorDesc([2])).set_data(np.float32([1, 2]).tobytes())
    assert tensor.set_tensor_desc(ge.TensorDesc([1, 2])).to_numpy().tolist() == [[1, 2]]
    with pytest.raises(ge.GraphError, match="has 8 bytes"):
        tensor.set_tensor_desc(ge.TensorDesc([3]))


def test_options(tmp_path):
    ge.GEInitialize({"ge.exec.deviceId": "0", "ge.graphRunMode": "1"})
    x = data([-1, 2], name="a:b")
    built, shape = graph([x], [x]), {ge.ir_option.INPUT_SHAPE: "a:b:3, 2;"}
    with pytest.raises(ge.GraphError, match=r"of shape \[3, 2\]"):
        run(built, normal(4, 2), options=shape)
    ge.aclgrph_save_model(tmp_path / "m", ge.aclgrph_build_model(built, shape))
    (fixed,) = ge.Graph().load_from_file(tmp_path / "m.air").get_all_nodes()
    assert fixed.get_output_desc(0).get_shape() == ge.Shape([3, 2])
    for options, message in (
        ({"ge.outputDatatype": "FP16"}, "is not supported"),
        ({"input_shape": "z:3,2"}, "has no Data 'z'"),
        ({"input_shape": "a:b:3,3"}, r"takes the shape \[-1, 2\]"),
        ({"input_shape": "3x2"}, "is written"),
    ):
        with pytest.raises(ge.GraphError, match=message):
            ge.Session().add_graph(0, built, options)
    with pytest.raises(ge.GraphError, match="belongs to one graph"):
        ge.Session(shape)


@pytest.mark.parametrize(
    ("name", "mode", "expected"),
    [
        ("padding", "SAME", [6, 7]),
        ("auto_pad", "SAME_LOWER", [3, 9]),
        ("padding", "VALID", [6]),
    ],
)
def test_an_undeclared_padding_replaces_pads(name, mode, expected):
    x, w = (
        data([1, 1, -1, 1], format=ge.FORMAT_NHWC),
        const(np.ones((1, 3, 1, 1)), format=ge.FORMAT_HWCN),
    )
    conv = node("Conv2D", x=x, filter=w, strides=[1, 1, 2, 1], pads=[-1] * 4).set_attr(name, mode)
    (y,) = run(graph([x], [conv]), np.float32([1, 2, 3, 4]).reshape(1, 1, 4, 1))
    assert y.ravel().tolist() == expected


def test_same_padding_in_a_gradient():
    dy, w = (
        data([1, 1, 1, 2], format=ge.FORMAT_NCHW),
        const(np.ones((1, 3, 1, 1)), format=ge.FORMAT_HWCN),
    )
    given = {
        "input_size": [1, 1, 1, 4],
        "strides": [1, 1, 2, 1],
        "pads": [0] * 4,
        "padding": "SAME",
    }
    back = node("Conv2DBackpropInputD", filter=w, out_backprop=dy, **given)
    (dx,) = run(graph([dy], [back]), np.float32([[[[1, 10]]]]))
    assert dx.ravel().tolist() == [1, 1, 11, 10]

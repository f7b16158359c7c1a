import numpy as np
import pytest
from ge_building import const, data, graph, node, runner
from harness import normal

from msir import ge
from msir.dialects.text import to_text


def test_a_session_and_its_results_share_nothing_with_the_caller():
    x, array = data([2]), np.float32([1, 2])
    scaled = node("LeakyRelu", x=node("Neg", x=x), negative_slope=0.5)
    run = runner([x], [scaled, x])
    scaled.set_attr_negative_slope(3.0)
    y, same = run(array)
    same[:] = 0
    assert (list(y), list(array)) == ([-0.5, -1], [1, 2])


def test_outputs_keep_their_order():
    x = data([3])
    parts = node("Split", x=x, split_dim=const(0, np.int32), num_split=3).create_dynamic_output_y(3)
    results = runner([x], [(parts, [2, 0]), (parts, "y1"), parts])(np.float32([0, 1, 2]))
    assert [y.item() for y in results] == [2, 0, 1, 0, 1, 2]


def test_a_long_chain():
    x = y = data([1])
    for _ in range(1500):
        y = node("Neg", x=y)
    assert to_text(graph([x], [y]).to_module()).count("ge.Neg") == 1500


def test_getters():
    conv = (
        ge.op.Conv2D("c")
        .set_attr_strides((1, 2, 2, 1))
        .update_input_desc_x(desc := ge.TensorDesc([2]))
    )
    desc.set_data_type(ge.DT_INT8)
    assert (conv.get_attr_strides(), conv.get_attr_groups()) == ([1, 2, 2, 1], 1)
    with pytest.raises(ge.GraphError, match="wrong attribute"):
        conv.set_attr_groups(2).set_attr_groups("two")
    assert conv.get_attr_groups() == 2
    assert conv.get_input_desc_x() == ge.TensorDesc(ge.Shape([2]), ge.FORMAT_ND, ge.DT_FLOAT)
    assert (ge.DT_BF16, ge.FORMAT_HWCN, ge.Shape([5, 17, 1]).get_shape_size()) == (27, 16, 85)
    assert not hasattr(conv, "set_input_z")


def test_looking_at_graphs_shapes_and_tensors():
    x = data([2], name="x")
    total = node("AddN", "sum", x=[x, x, x], N=3)
    built = graph([x], [total])
    assert built.get_all_nodes() == [x, total] and built.find_op_by_name("sum") is total
    assert (total.get_inputs_size(), total.get_outputs_size()) == (3, 1)
    shape = ge.Shape([5, -1])
    assert (shape.get_dims(), shape.get_dim(0), shape.get_dim_num()) == ([5, -1], 5, 2)
    flags = ge.Tensor(ge.TensorDesc([2], dtype=ge.DT_BOOL), bytes([2, 0]))
    assert (flags.to_numpy().tolist(), flags.get_data()) == ([True, False], bytes([1, 0]))


def test_what_cannot_run_is_refused_by_name():
    x = data([2], ge.DT_QINT8)
    run = runner([x], [x])
    with pytest.raises(ge.GraphError, match="DT_QINT8"):
        run(np.zeros(2, np.int8))
    x = data([2])
    with pytest.raises(ge.GraphError, match="DT_QINT8 can be verified but not run"):
        runner([x], [node("Cast", x=x, dst_type=ge.DT_QINT8)])(normal(2))


def test_session_mistakes():
    session, x = ge.Session(), data([2])
    session.add_graph(0, built := graph([x], [x]))
    for mistake, message in (
        (lambda: session.add_graph(0, built), "id 0 is taken"),
        (lambda: session.run_graph(1, []), "no graph 1"),
        (lambda: session.run_graph(0, []), "takes 1 inputs, got 0"),
        (lambda: session.run_graph(0, normal(1, 2)), "needs a list"),
        (lambda: ge.Session({"ge.exec.deviceID": "0"}), "did you mean 'ge.exec.deviceId'"),
    ):
        with pytest.raises(ge.GraphError, match=message):
            mistake()

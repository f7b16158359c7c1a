"""Parsing another framework's model into a Graph, which can then be edited."""

import numpy as np
import pytest
from harness import assert_close, normal
from importers.tensorflow.recorded import cases, error_of
from importers.tensorflow.test_graph_files import FLOAT, const, node, placeholder

import msir as ms
from msir import ge

OFFSET = np.array([-1, 2, -3], np.float32)


@pytest.fixture
def model(tmp_path):
    """Its last node has the name that an unnamed Cast would get."""
    (path := tmp_path / "model.pbtxt").write_text(
        placeholder("a", -1, 3)
        + placeholder("b", 3)
        + const("offset", "float_val: [-1, 2, -3]", 3)
        + node("magnitude", "Abs", "a", more=FLOAT)
        + node("shifted", "Add", "magnitude", "offset", more=FLOAT)
        + node("Cast", "Mul", "shifted", "b", more=FLOAT)
    )
    return path


def run(graph, *inputs):
    session = ge.Session(backend="numpy")
    session.add_graph(0, graph)
    return session.run_graph(0, list(inputs))


def test_a_parsed_graph_is_edited_by_the_names_of_its_nodes(model, tmp_path):
    ge.aclgrph_parse_tensorflow(model, graph := ge.Graph("net"))
    nodes = {each.get_name(): each for each in graph.get_all_nodes()}
    assert nodes.keys() >= {"a", "b", "offset", "magnitude", "shifted", "Cast"}
    graph.remove_edge(nodes["offset"], 0, nodes["shifted"], 1)
    inserted = graph.add_node_by_op(ge.op.Abs("inserted"))
    graph.add_data_edge(nodes["offset"], 0, inserted, 0)
    graph.add_data_edge(inserted, 0, nodes["shifted"], 1)
    ge.aclgrph_save_model(tmp_path / "net", ge.aclgrph_build_model(graph))
    a, b = normal(2, 3), normal(3)
    (y,) = run(ge.Graph().load_from_file(tmp_path / "net.air"), a, b)
    assert_close(y, (abs(a) + abs(OFFSET)) * b)


def test_options_choose_the_inputs_and_the_outputs(model):
    options = {
        ge.ir_option.INPUT_FP16_NODES: "a; b",
        ge.ir_option.INPUT_SHAPE: "a:2,3",
        ge.ir_option.OUT_NODES: "Cast:0;magnitude:0",
    }
    graph = ge.aclgrph_parse_tensorflow(model, ge.Graph(), options)
    assert graph.find_op_by_name("a").get_output_desc(0).get_shape().get_dims() == [2, 3]
    a, b = normal(2, 3).astype(np.float16), normal(3).astype(np.float16)
    y, magnitude = run(graph, a, b)
    assert_close(y, (abs(a) + OFFSET) * b)
    assert_close(magnitude, abs(a).astype(np.float32))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"input_shape": "c:1"}, "has no input 'c'"), ({"output_type": "FP16"}, "not supported")],
)
def test_a_wrong_option_is_named(model, options, message):
    with pytest.raises(ge.GraphError, match=message):
        ge.aclgrph_parse_tensorflow(model, ge.Graph(), options)


def test_an_onnx_model_is_parsed(tmp_path):
    dense, x = ms.nn.Dense(3, 2), normal(4, 3)
    ms.onnx.export(dense, ms.Tensor(x), file_name=tmp_path / "net", input_names=["x"])
    graph = ge.aclgrph_parse_onnx(tmp_path / "net.onnx", ge.Graph())
    assert graph.find_op_by_name("x").get_op_type() == "Data"
    assert_close(run(graph, x)[0], x @ dense.weight.asnumpy().T + dense.bias.asnumpy())


@pytest.mark.slow
@pytest.mark.parametrize("case", cases(patterns=["convolutional/*", "recurrent/*"]), ids=str)
def test_a_parsed_model_gives_the_results_of_tensorflow(case):
    inputs, outputs = case.runs[0]
    graph = ge.aclgrph_parse_tensorflow(case.path, ge.Graph())
    names = [x.get_name() for x in graph.get_all_nodes() if x.get_op_type() == "Data"]
    given = {name.removesuffix(":0"): x for name, x in inputs.items()}
    for y, wanted in zip(run(graph, *map(given.get, names)), outputs.values(), strict=True):
        error_of(y, wanted)

"""The shared importer, through a made-up format."""

import gzip

import numpy as np
import pytest
from harness import assert_close, normal

from msir.dialects.diagnostics import Position, where_raised
from msir.dialects.dtypes import F32
from msir.dialects.text import to_text
from msir.lowering.importers.core import files
from msir.lowering.importers.core.graph import Graph, Node, Ref
from msir.lowering.importers.core.network import InputDeclaration, Network
from msir.lowering.importers.core.rules import Table
from msir.lowering.importers.core.schemas import message_classes
from msir.lowering.importers.core.staging import to_module
from msir.lowering.importers.core.weights import lift_weights
from msir.nn._imported import ImportedModel

TABLE = Table(ignored=("device",))
TABLE.rule("size", types=(0,))(lambda x, axis: x.shape[axis])
TABLE.rule("view", sizes=(1,))(lambda x, shape: x.reshape(shape))
TABLE.rule("halves")(lambda x: (x[:, :2], x[:, 2:]))
TABLE.rule("item")(lambda items, at: items[at])
TABLE.rule("add")(lambda x, y, alpha=1: x + y * alpha)
TABLE.rule("add", before=-1)(lambda x, y: x - y)
TABLE.rule("call")(lambda *inputs, body: body(inputs))
SCHEMA = message_classes(
    "demo",
    {
        "Model": {1: "string name", 2: "repeated Value values", 3: "map string Value by_name"},
        "Value": {1: "oneof held bytes data", 2: "oneof held Kind kind"},
    },
    {"Kind": {0: "NONE", 1: "FLOAT"}},
)
WHOLE = SCHEMA.Model(name="m", values=[{"data": bytes(300)}]).SerializeToString()


def network(*nodes, **constants):
    graph = Graph("main", ["x"], nodes, [Ref("y")], constants)
    inputs = [InputDeclaration("x", F32, ("batch", 2, 2))]
    return Network(graph, TABLE, inputs, ["y"], lift_weights(graph, TABLE, ["x"]))


def test_values_may_be_extents_and_tuples_and_arguments_literals():
    made = network(
        Node("size", [Ref("x"), 0], ["n"]),
        Node("view", [Ref("x"), [Ref("n"), -1]], ["flat"]),
        Node("halves", [Ref("flat")], "pair"),
        Node("item", [Ref("pair"), 1], ["right"]),
        Node("add", [Ref("right"), Ref("w")], ["y"], {"alpha": 2, "device": "cpu"}, name="top"),
        w=(w := normal(2)),
    )
    net = ImportedModel(made, "numpy")
    for x in (normal(3, 2, 2), normal(5, 2, 2)):
        assert_close(net(x), x[:, 1] + 2 * w)
    text = to_text(to_module(made)[0], locations=True)
    assert 'loc("top"' in text and "#ge.dims<[batch]>" in text and 'ge.weight = "w"' in text


def test_a_node_has_the_rule_of_its_version():
    net = ImportedModel(network(Node("add", [Ref("x"), 1], ["y"], version=-2)), "numpy")
    assert_close(net(x := normal(1, 2, 2)), x - 1)


def test_a_large_constant_that_a_body_makes_a_shape_of_is_no_weight():
    body = Graph("f", ["a", "s"], [Node("view", [Ref("a"), Ref("s")], ["b"])], [Ref("b")])
    call = Node("call", [Ref("x"), Ref("shape")], ["y"], {"body": body})
    made = network(call, shape=np.ones(300, np.int64), table=np.ones(300, np.int64))
    assert list(made.weights.arrays) == ["table"]


def test_missing_operators_are_listed_once_though_a_body_calls_itself():
    body = Graph("f")
    body.nodes = [Node("call", attributes={"body": body}), Node("magic"), Node("magic")]
    with pytest.raises(NotImplementedError, match=r": magic \(2 nodes\), trick$"):
        network(Node("trick"), Node("call", attributes={"body": body}))


def test_an_unknown_attribute_is_refused_at_its_node():
    at = Position("net.py", 3, 1)
    made = network(Node("add", [Ref("x"), 1], ["y"], {"beta": 2}, name="top", position=at))
    with pytest.raises(NotImplementedError, match="add 'top': the attribute 'beta'") as raised:
        to_module(made)
    assert where_raised(raised.value) == [at]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "it is empty"),
        (WHOLE[:100], f"it is cut short, after 100 of at least {len(WHOLE)} bytes"),
        (WHOLE[:5], "it is cut short, after 5 "),
        (WHOLE[:3], "it has no values"),
        (b"version https://git-lfs.github.com/spec/v1\n", "it is a Git LFS pointer"),
        (b"\n<!DOCTYPE html>", "it is a web page"),
        (gzip.compress(WHOLE, mtime=0), "it is compressed with gzip"),
        (b"some notes\n", "it is of another format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, data, cause):
    (path := tmp_path / "m.demo").write_bytes(data)
    with pytest.raises(ValueError, match=f"m.demo is not a demo: {cause}"):
        files.read_message(path, SCHEMA.Model, "a demo", ["values"])


def test_an_oversized_file_is_not_read(tmp_path):
    with open(path := tmp_path / "m.demo", "wb") as file:
        file.write(WHOLE)
        file.truncate(2**31)
    with pytest.raises(ValueError, match="2,147,483,648 bytes, and protobuf's limit is 2 GiB"):
        files.read_message(path, SCHEMA.Model, "a demo")


def test_the_text_form_as_windows_saves_it(tmp_path):
    text = '\ufeffname: "m"\r\nby_name { key: "k" value { kind: FLOAT } }\r\nnewer: 1\r\n'
    (path := tmp_path / "m.txt").write_bytes(text.encode())
    value = files.read_message(path, SCHEMA.Model, "a demo", text=True).by_name["k"]
    assert (value.WhichOneof("held"), value.kind) == ("kind", 1)


def test_the_links_of_a_hub_cache_are_followed_and_no_others(tmp_path):
    snapshot, blobs = tmp_path / "snapshots" / "main", tmp_path / "blobs"
    (snapshot / "data").mkdir(parents=True)
    blobs.mkdir()
    for link, target in (("m", blobs / "0"), ("data/w", blobs / "1"), ("far", tmp_path / "2")):
        target.touch()
        (snapshot / link).symlink_to(target)
    for location in ("data/w", "data\\w", "./data/../data/w"):
        assert files.path_beside(snapshot / "m", location, "it") == blobs / "1"
    for location in ("far", "../../blobs/1", str(blobs / "1")):
        with pytest.raises(ValueError, match="outside the model's folder"):
            files.path_beside(snapshot / "m", location, "it")

"""Reading a GraphDef: its inputs and outputs, its weights, and what is refused."""

import codecs
import subprocess
import sys
import warnings

import numpy as np
import pytest
from importers.tensorflow.recorded import DATA, cases, error_of

import msir as ms
from msir.lowering.importers.tensorflow.schema import GraphDef
from msir.tools import formats, ms_opt

FLOAT = 'attr { key: "T" value { type: DT_FLOAT } }'


def attr(name, value):
    return f'attr {{ key: "{name}" value {{ {value} }} }}'


def node(name, op, *inputs, more=""):
    wires = " ".join(f'input: "{x}"' for x in inputs)
    return f'node {{ name: "{name}" op: "{op}" {wires} {more} }}\n'


def dims(*shape):
    return " ".join(f"dim {{ size: {n} }}" for n in shape)


def placeholder(name, *shape, dtype="DT_FLOAT"):
    declared = attr("dtype", f"type: {dtype}") + attr("shape", f"shape {{ {dims(*shape)} }}")
    return node(name, "Placeholder", more=declared)


def const(name, values, *shape, dtype="DT_FLOAT"):
    tensor = f"tensor {{ dtype: {dtype} tensor_shape {{ {dims(*shape)} }} {values} }}"
    return node(name, "Const", more=attr("dtype", f"type: {dtype}") + attr("value", tensor))


def function(name, body, result):
    signature = (
        f'signature {{ name: "{name}" input_arg {{ name: "a" }} output_arg {{ name: "r" }} }}'
    )
    nodes = body.replace("node {", "node_def {")
    return f'function {{ {signature} {nodes} ret {{ key: "r" value: "{result}" }} }}'


@pytest.fixture
def load(tmp_path):
    def loaded(*parts, **options):
        (path := tmp_path / "graph.pbtxt").write_text("".join(parts))
        return ms.tensorflow.load(path, backend="numpy", **options)

    return loaded


def first_run(name):
    (case,) = cases(patterns=[name])
    inputs, outputs = case.runs[0]
    return [*inputs.values()], [*outputs.values()]


@pytest.mark.slow
def test_reading_needs_no_tensorflow():
    program = (
        f"import sys, msir; msir.tensorflow.load({str(DATA / 'classifier_v1.pb')!r});"
        "assert 'tensorflow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_weights_keep_their_names_and_statistics_are_not_trained():
    model = ms.tensorflow.load(DATA / "classifier_v1.pb")
    assert (model.input_names, model.output_names) == (("image",), ("scores",))
    trained = {weight.name: weight.requires_grad for weight in model.weights}
    assert trained == {
        "kernel": True,
        "scale": True,
        "offset": True,
        "mean": False,
        "variance": False,
    }


def test_default_inputs_and_outputs(load):
    model = load(
        node("Identity_10", "Neg", "b"),
        placeholder("b", 2),
        placeholder("unused", 1),
        node("Identity_2", "Split", "axis", "b", more=attr("num_split", "i: 2")),
        const("axis", "int_val: 0", dtype="DT_INT32"),
        const("spare", "float_val: 1"),
    )
    assert model.input_names == ("b", "unused")
    assert model.output_names == ("Identity_2", "Identity_2:1", "Identity_10")
    results = model(np.float32([1, 2]), np.float32([0]))
    assert [y.tolist() for y in results] == [[1], [2], [-1, -2]]


def test_only_what_the_outputs_need_is_read(load):
    parts = placeholder("x", 1), placeholder("z", 1), node("y", "Neg", "x"), node("w", "Qr", "z")
    assert load(*parts, outputs="y:0")(np.float32([2])).tolist() == [-2]
    with pytest.raises(ValueError, match="also need the inputs x"):
        load(*parts, inputs=["z"], outputs=["y"])
    with pytest.raises(ValueError, match="'yy'"):
        load(*parts, outputs=["yy"])
    with pytest.raises(ValueError, match="twice"):
        load(*parts, inputs=["x", "x:0"], outputs=["y"])
    with pytest.raises(TypeError, match="a list of names"):
        load(*parts, inputs={"x": (1,)})


def test_an_empty_shape_means_any_shape_in_old_graphs(load):
    parts = placeholder("x"), node("y", "Neg", "x")
    assert load(*parts, "versions { producer: 21 }")(np.float32([1, 2])).tolist() == [-1, -2]
    with pytest.raises(ValueError, match="the input 'x' must be"):
        load(*parts, "versions { producer: 22 }")(np.float32([1, 2]))


def test_all_unsupported_operators_are_listed(load):
    with pytest.raises(NotImplementedError) as error:
        load(
            placeholder("x", dtype="DT_STRING"),
            node("image", "DecodeJpeg", "x"),
            node("z", "Cast", "image", more=attr("DstT", "type: DT_COMPLEX64")),
            node("y", "f", "z"),
            f"library {{ {function('f', node('q', 'Qr', 'a') + node('p', 'Qr', 'q:q:0'), 'p:r:0')} }}",
        )
    assert "Cast on complex64, DecodeJpeg, Qr (2 nodes)" in str(error.value)


def test_an_error_names_its_node(load):
    parts = placeholder("x", 2, 3), node("dense/MatMul", "MatMul", "x", "x", more=FLOAT)
    with pytest.raises(ValueError, match="MatMul 'dense/MatMul'"):
        load(*parts)(np.zeros((2, 3), np.float32))
    with pytest.raises(NotImplementedError, match="Neg 'y': the attribute 'odd'"):
        load(placeholder("x", 1), node("y", "Neg", "x", more=attr("odd", "i: 1")))(np.float32([1]))


def _doubling_calls(depth):
    calls = (node("p", f"f{n + 1}", "a") + node("q", f"f{n + 1}", "p:r:0") for n in range(depth))
    functions = [function(f"f{n}", body, "q:r:0") for n, body in enumerate(calls)]
    return f"library {{ {' '.join(functions)} {function(f'f{depth}', '', 'a')} }}"


SWITCH = placeholder("p", dtype="DT_BOOL") + node("s", "Switch", "x", "p")
REFUSED = {
    "not frozen: it has no value for 'w'": node("w", "VariableV2") + node("y", "Mul", "x", "w"),
    "cut short or corrupt: the node 'y' reads 'gone'": node("y", "Add", "x", "gone"),
    "two nodes have the name 'x'": node("x", "Neg", "x"),
    "depends on itself": node("a", "Neg", "b") + node("b", "Neg", "a") + node("y", "Neg", "b"),
    "has no outputs": "",
    "'y' is inside a branch": SWITCH + node("y", "Neg", "s:1"),
    "Merge 'y', whose inputs are not the arms": SWITCH + node("y", "Merge", "x", "s:1"),
    "the limit is 2 GiB": const("c", "float_val: 1", 10**6, 10**6) + node("y", "Add", "x", "c"),
    "data do not fit": const("c", 'tensor_content: "abc"', 1) + node("y", "Add", "x", "c"),
    "lacks the function 'f'": node(
        "y", "PartitionedCall", "x", more=attr("f", 'func { name: "f" }')
    ),
    "recursive function 'f'": node("y", "f", "x")
    + f"library {{ {function('f', node('g', 'f', 'a'), 'g:r:0')} }}",
    "the limit is 1,000,000": node("y", "f0", "x") + _doubling_calls(40),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_faulty_graph_is_refused(load, message):
    with pytest.raises((ValueError, NotImplementedError), match=message):
        load(placeholder("x", 1), REFUSED[message])


MODEL = (DATA / "classifier_v1.pb").read_bytes()
FILES = {
    "it is empty": b"",
    "it is cut short": MODEL[:300],
    "it is a ZIP archive": b"PK\x03\x04" + MODEL,
    "it is a Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "it is a SavedModel": b"\x08\x01\x12\x02\x12\x00",
    "another format": b"\x08\x08\x3a\x02\x12\x00",
}


@pytest.mark.parametrize("message", FILES)
def test_a_file_that_is_no_graph_is_refused(tmp_path, message):
    (path := tmp_path / "model.pb").write_bytes(FILES[message])
    with pytest.raises(ValueError, match=f"is not a frozen TensorFlow graph: .*{message}"):
        ms.tensorflow.load(path)


def test_text_as_windows_saves_it(tmp_path):
    text = placeholder("x", 1) + const("c", "float_val: 2.5") + node("y", "Mul", "x", "c")
    (path := tmp_path / "GRAPH.PBTXT").write_bytes(
        codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode()
    )
    assert ms.tensorflow.load(path, backend="interp")(np.float32([2])).tolist() == [5]


def test_a_long_chain_needs_no_recursion(load):
    chain = (node(f"n{at + 1}", "Identity", f"n{at}") for at in range(1500))
    assert load(placeholder("n0", 1), *chain)(np.float32([3])).tolist() == [3]


def test_the_first_batch_norm(load):
    """TensorFlow no longer runs this operator, so the formula is the reference."""
    statistics = [const(f"c{at}", f"float_val: {n}", 1) for at, n in enumerate((1, 3, 10, 5))]
    options = attr("variance_epsilon", "f: 1") + attr("scale_after_normalization", "b: true")
    norm = node("y", "BatchNormWithGlobalNormalization", "x", "c0", "c1", "c2", "c3", more=options)
    assert load(placeholder("x", 2), *statistics, norm)(np.float32([1, 5])).tolist() == [10, 20]


@pytest.mark.parametrize(
    ("operator", "mean", "deviation"),
    [
        ("RandomUniform", 0.5, 12**-0.5),
        ("RandomStandardNormal", 0, 1),
        ("RandomUniformInt", 4, (2 / 3) ** 0.5),
    ],
)
def test_random_operators(load, operator, mean, deviation):
    is_whole = operator.endswith("Int")
    options = attr("Tout", "type: DT_INT32") if is_whole else attr("dtype", "type: DT_FLOAT")
    sizes = {"shape": (4000, 1), "low": (3,), "high": (6,)}
    parts = [
        const(name, f"int_val: {n}", *shape, dtype="DT_INT32")
        for name, (n, *shape) in sizes.items()
    ]
    parts.append(
        node("y", operator, *[*sizes][: 3 if is_whole else 1], more=options + attr("seed", "i: 7"))
    )
    model = load(*parts)
    first, second = model().asnumpy(), model().asnumpy()
    np.testing.assert_allclose([first.mean(), first.std()], [mean, deviation], atol=0.05)
    assert (first != second).any() and (first == load(*parts)().asnumpy()).all()


def test_a_random_node_that_two_branches_need_draws_once(load):
    """`late` waits for an earlier branch, so it cannot be a result of the same If as `early`."""
    draw = node("draw", "RandomUniform", "shape", "^on", more=attr("dtype", "type: DT_FLOAT"))
    model = load(
        placeholder("x", 1) + SWITCH + const("shape", "int_val: 1", 1, dtype="DT_INT32"),
        node("on", "Identity", "s:1") + draw + node("early", "Merge", "s", "draw"),
        node("t", "Switch", "early", "p") + node("gap", "Sub", "t:1", "draw"),
        node("late", "Merge", "t", "gap"),
    )
    assert [model(np.float32([3]), np.bool_(p)).tolist() for p in (True, False)] == [[0], [3]]


@pytest.mark.parametrize("file", ["control_v1", "control_functional"])
def test_an_assertion_fails_with_its_message(file):
    model = ms.tensorflow.load(DATA / f"{file}.pb", outputs="asserted/out", backend="interp")
    with pytest.raises(ValueError, match="n is {too} large: 200"):
        model(np.zeros((1, 3), np.float32), np.int32(200))


def test_ms_opt_prints_and_runs_a_graph(tmp_path, capsys):
    path = str(DATA / "classifier_v1.pb")
    assert ms_opt.main([path, "--print-debuginfo"]) == 0
    assert any(
        "ge.Conv2D" in line and '"features"' in line
        for line in capsys.readouterr().out.splitlines()
    )
    (x,), (wanted,) = first_run("classifier_v1/classifier_v1")
    np.save(tmp_path / "x.npy", x)
    files = ["--input", str(tmp_path / "x.npy"), "--output", str(tmp_path / "y.npz")]
    assert ms_opt.main([path, "--run", "--backend", "interp", *files]) == 0
    error_of(*np.load(tmp_path / "y.npz").values(), wanted)


def test_the_commands_can_choose_outputs_and_leave_dumps_of_ge_alone():
    model = formats.open_model(str(DATA / "control_v1.pb")).ending_at(["cases/out:0"])
    assert [x.name for x in model.inputs] == ["x", "n"]
    with pytest.raises(ValueError, match="a dump for viewers"):
        formats.open_model("ge_onnx_00001_graph.pbtxt")


def test_a_file_that_ends_between_two_nodes_gives_a_warning(tmp_path):
    whole = (DATA / "classifier_v1.pb").read_bytes()
    nodes = GraphDef.FromString(whole).node
    path = tmp_path / "cut.pb"
    path.write_bytes(whole[: GraphDef(node=nodes[:-1]).ByteSize()])
    with pytest.warns(UserWarning, match=f"may be cut short.*{nodes[-1].input[0]}"):
        ms.tensorflow.load(path)
    with warnings.catch_warnings(action="error"):
        ms.tensorflow.load(path, outputs=nodes[-1].input[0])
        ms.tensorflow.load(DATA / "classifier_v1.pb")

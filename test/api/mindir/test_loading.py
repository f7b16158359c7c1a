"""Loading the files that MindSpore 2.10 wrote for `scripts/record_mindir_samples.py`."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import assert_close, normal

import msir as ms
from msir import nn
from msir.lowering.importers.mindir.schema import MESSAGES
from msir.tools import ms_opt

SAMPLES = Path(__file__).with_name("samples")
RECORDED = dict(np.load(SAMPLES / "results.npz"))
NAMES = sorted({key.split(".")[0] for key in RECORDED})


@pytest.fixture(autouse=True)
def numpy_backend():
    before = ms.get_context("backend")
    ms.set_context(backend="numpy")
    yield
    ms.set_context(backend=before)


def load(name):
    return nn.GraphCell(ms.load(SAMPLES / f"{name}.mindir"))


def recorded(name, call, kind):
    return [x for key, x in RECORDED.items() if key.startswith(f"{name}.{call}.{kind}")]


def leaves(result):
    if isinstance(result, tuple | list):
        return [leaf for item in result for leaf in leaves(item)]
    return [np.asarray(result.asnumpy() if isinstance(result, ms.Tensor) else result)]


def check(net, name):
    for call in range(3):
        found = leaves(net(*map(ms.Tensor, recorded(name, call, "x"))))
        for actual, expected in zip(found, recorded(name, call, "y"), strict=True):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


def edited(tmp_path, change, name="SmallCnn"):
    model = MESSAGES.Model.FromString((SAMPLES / f"{name}.mindir").read_bytes())
    change(model)
    (path := tmp_path / "edited.mindir").write_bytes(model.SerializeToString())
    return path


@pytest.mark.parametrize("name", NAMES)
def test_a_file_gives_the_results_of_mindspore(name):
    check(load(name), name)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_a_file_gives_the_results_of_mindspore_in_native_code(name):
    ms.set_context(backend="native")
    check(load(name), name)


def test_results_keep_their_nesting():
    _, [_, (_, count)], scale = result = load("Structured")(
        *map(ms.Tensor, recorded("Structured", 0, "x"))
    )
    assert (type(result), type(result[1]), count, scale) == (tuple, list, 3, 2.5)


def test_weights_keep_their_names_and_statistics_are_not_trained():
    net = load("SmallCnn")
    assert {p.name for p in net.untrainable_params()} == {
        "norm.moving_mean",
        "norm.moving_variance",
    }
    assert {p.name for p in net.trainable_params()} == {
        "conv.weight", "conv.bias", "norm.gamma", "norm.beta", "dense.weight", "dense.bias",
    }  # fmt: skip


def test_params_init_replaces_weights_in_one_cell_alone():
    graph, bias = ms.load(SAMPLES / "SmallCnn.mindir"), normal(5)
    given = {"dense.weight": ms.ops.zeros((5, 27)), "dense.bias": ms.Tensor(bias)}
    y = nn.GraphCell(graph, given)(ms.Tensor(normal(1, 4, 6, 6)))
    assert_close(y, np.exp(bias)[None] / np.exp(bias).sum())
    check(nn.GraphCell(graph), "SmallCnn")
    with pytest.raises(ValueError, match="'bias', which is no Parameter"):
        nn.GraphCell(graph, {"bias": ms.Tensor(bias)})
    with pytest.raises(ValueError, match=r"params_init gives .*\[4\]"):
        nn.GraphCell(graph, {"dense.bias": ms.Tensor(bias[:4])})


def test_a_loaded_loop_has_a_gradient():
    m, net = np.full((4, 5), 1, np.float32), load("CountedByPython")
    # The sum doubles four times, from 20 to 320.
    assert_close(ms.grad(lambda x: net(x).sum())(ms.Tensor(m)), m * 16)


def test_sequential_loops_stay_sequential_and_nodes_name_their_ops(capsys):
    assert ms_opt.main([str(SAMPLES / "SequentialLoops.mindir"), "--print-debuginfo"]) == 0
    text = capsys.readouterr().out
    loops = [line for line in text.splitlines() if "scf.while" in line]
    assert [len(line) - len(line.lstrip()) for line in loops] == [4, 4, 4]
    assert 'loc("Default/Muls-op0"' in text


def test_a_raise_fails_only_on_its_path():
    net = load("Raising")
    assert_close(net(x := normal(2, 4, 6, 6)), x + 1)
    with pytest.raises(ValueError, match="a batch of 5 is too large"):
        net(normal(5, 4, 6, 6))


def test_a_wrong_input_is_named():
    with pytest.raises(ValueError, match=r"the input 'x' must be .*\[\?, 4, 6, 6\]"):
        load("SmallCnn")(ms.Tensor(normal(1, 3, 6, 6)))


def test_a_read_after_a_write_to_a_view_is_refused():
    with pytest.raises(NotImplementedError, match="a write to a view"):
        load("WriteToView")(ms.Tensor(normal(4, 5)))


def test_recursion_that_is_no_loop_is_refused(tmp_path):
    def use_each_result(model):
        (absolute,) = (each.name for each in model.primitives if each.op_type == "Abs")
        for function in model.functions:
            result, function.output[0].name = function.output[0].name, "used"
            function.node.add(op_type=f"REF::{absolute}", input=[result], output=["used"])

    net = nn.GraphCell(ms.load(edited(tmp_path, use_each_result, "CountedByPython")))
    with pytest.raises(NotImplementedError, match="recursion that is not a loop"):
        net(ms.Tensor(normal(4, 5)))


def test_a_median_that_ignores_nan_is_refused(tmp_path):
    def ignore_nan(model):
        (median,) = (each for each in model.primitives if each.op_type == "Median")
        (flag,) = (each for each in median.attribute if each.name == "ignore_nan")
        flag.i = 1

    net = nn.GraphCell(ms.load(edited(tmp_path, ignore_nan, "Analysis")))
    with pytest.raises(NotImplementedError, match="a median that ignores NaN"):
        net(*map(ms.Tensor, recorded("Analysis", 0, "x")))


def test_all_unsupported_primitives_are_listed(tmp_path):
    def rename(model):
        for primitive in model.primitives:
            primitive.op_type = {"ReLU": "Custom", "BiasAdd": "Odd"}.get(
                primitive.op_type, primitive.op_type
            )

    with pytest.raises(NotImplementedError, match=r"not supported: Custom, Odd \(2 nodes\)"):
        ms.load(edited(tmp_path, rename))


def test_external_weights_are_read():
    check(load("External_graph"), "SmallCnn")


def test_external_weights_must_be_whole_and_in_the_folder(tmp_path):
    def escape(model):
        model.graph.parameter[0].external_data.location = str(SAMPLES / "External_variables/data_0")

    with pytest.raises(ValueError, match="outside the model's folder"):
        ms.load(edited(tmp_path, escape, "External_graph"))
    path = shutil.copy(SAMPLES / "External_graph.mindir", tmp_path)
    with pytest.raises(FileNotFoundError, match="data_0"):
        ms.load(path)
    (tmp_path / "External_variables").mkdir()
    (tmp_path / "External_variables/data_0").write_bytes(bytes(100))
    with pytest.raises(ValueError, match="cut short"):
        ms.load(path)


def test_a_file_is_refused_wherever_it_is_cut(tmp_path):
    whole, path = (SAMPLES / "Structured.mindir").read_bytes(), tmp_path / "cut.mindir"
    for length in [*range(1, len(whole), 23), *range(len(whole) - 60, len(whole))]:
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="cut short"):
            ms.load(path)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "it is empty"),
        (b"PK\x03\x04", "a ZIP archive"),
        (b"these are my notes", "another format"),
        (bytes.fromhex("d85e3a7f2f4f0685"), "encrypted"),
    ],
)
def test_a_foreign_file_is_named(tmp_path, contents, cause):
    (path := tmp_path / "m.mindir").write_bytes(contents)
    with pytest.raises(ValueError, match=cause):
        ms.load(path)


def test_a_weight_of_the_wrong_size_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"the weight '.*' is .*, but has \d+ bytes"):
        ms.load(edited(tmp_path, lambda model: model.graph.parameter[0].dims.append(2**40)))

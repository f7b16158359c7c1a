"""A model with free axes runs, in ONNX's reference evaluator, at sizes that export never saw."""

import numpy as np
import onnx
import pytest
from harness import assert_close, assert_close_in_norm, normal
from onnx_models import reference

import msir as ms
from msir import nn, ops
from msir.dialects.text import parse


def free(*shape):
    return ms.Tensor(shape=shape, dtype=ms.float32)


@pytest.fixture
def exported(tmp_path):
    def export(net, *inputs, **options):
        ms.onnx.export(net, *inputs, file_name=tmp_path / "net", **options)
        return onnx.load(tmp_path / "net.onnx")

    return export


def axes_of(values):
    shapes = {value.name: value.type.tensor_type.shape.dim for value in values}
    return {name: [n.dim_param or n.dim_value for n in dims] for name, dims in shapes.items()}


FUNCTIONS = {
    "slices": lambda x: x[1:, ::2] - x[:-1, ::-2],
    "reshapes": lambda x: x.reshape(-1)[: x.size // 2] * x.shape[0],
    "a mask": lambda x: x[x > 0] * 2,
    "a branch": lambda x: x[:1] if x.sum() > 0 else x,
    "pads": lambda x: ops.pad(x, (1, 2)),
    "sorting": lambda x: ops.sort(x, 1)[0] * ops.arange(x.shape[1]),
}
EXPECTED = {
    "reshapes": lambda x: x.reshape(-1)[: x.size // 2] * np.float32(x.shape[0]),
    "pads": lambda x: np.pad(x, [(0, 0), (1, 2)]),
    "sorting": lambda x: np.sort(x, 1) * np.arange(x.shape[1], dtype=np.float32),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_symbolic_extents_and_extents_from_data(exported, name):
    made = exported(FUNCTIONS[name], free(None, None))
    assert axes_of(made.graph.input) == {"input_0": ["s0", "s1"]}
    for x in (normal(2, 3), normal(5, 8), -normal(5, 8), normal(3, 1)):
        assert_close(reference(made, x), [EXPECTED.get(name, FUNCTIONS[name])(x)])


def test_same_padding_over_images_of_any_size(exported):
    net = nn.SequentialCell(nn.Conv2d(2, 4, 3, 2), nn.ReLU(), nn.MaxPool2d(3, 2, "same"))
    net.set_inputs(free(None, 2, None, None))
    made = exported(net, normal(1, 2, 8, 8))
    assert {"Conv", "MaxPool"} <= {node.op_type for node in made.graph.node}
    for x in (normal(1, 2, 8, 8), normal(3, 2, 7, 10)):
        assert_close_in_norm(reference(made, x), [net(ms.Tensor(x))])


def test_names_of_inputs_outputs_and_axes(exported):
    options = {"input_names": ["a", "b"], "output_names": ["sum"]}
    axes = {"a": {0: "batch"}, "b": {0: "batch", -1: "width"}}
    made = exported(lambda a, b: a + b, normal(2, 1), normal(2, 3), dynamic_axes=axes, **options)
    assert axes_of([*made.graph.input, *made.graph.output]) == {
        "a": ["batch", 1],
        "b": ["batch", "width"],
        "sum": ["batch", "width"],
    }
    assert_close(reference(made, normal(4, 1), normal(4, 5)), [normal(4, 1) + normal(4, 5)])
    with pytest.raises(IndexError):
        reference(made, normal(4, 1), normal(1, 5))
    with pytest.raises(ValueError, match="dynamic_axes names 'c'"):
        exported(lambda a, b: a + b, normal(2), normal(2), dynamic_axes={"c": [0]}, **options)


@pytest.mark.parametrize(
    ("option", "stored"),
    [
        ({"export_params": False}, set()),
        ({"keep_initializers_as_inputs": True}, {"weight", "bias"}),
    ],
)
def test_weights_as_inputs(exported, option, stored):
    made = exported(nn.Dense(3, 2), normal(1, 3), **option)
    assert axes_of(made.graph.input) == {"input_0": [1, 3], "weight": [2, 3], "bias": [2]}
    assert {tensor.name for tensor in made.graph.initializer} == stored


def test_the_model_checks_the_guard_of_a_branch(exported):
    made = exported(
        lambda x: x * 2 if x.shape[0] > 4 else -x, normal(6), dynamic_axes={"input_0": [0]}
    )
    assert_close(reference(made, normal(5)), [normal(5) * 2])
    assert "this model needs s0 >= 5" in [node.name for node in made.graph.node]
    with pytest.raises(IndexError):
        reference(made, normal(4))


def test_a_free_axis_that_the_network_fixes_is_reported(exported):
    with pytest.warns(
        RuntimeWarning,
        match=r"fixes axis 0 of input_0 to 6: .*test_dynamic_axes.py:\d+ needs s0 == 6",
    ):
        made = exported(lambda x: x * {6: 2}[x.shape[0]], normal(6), dynamic_axes={"input_0": [0]})
    assert axes_of(made.graph.input) == {"input_0": [6]}


def test_a_tensor_that_grows_without_a_bound_is_refused(exported):
    def grow(x):
        while x.sum() < 100:
            x = ops.concat([x, x])
        return x

    with pytest.raises(NotImplementedError, match="grows without a bound"):
        exported(grow, normal(2))


def test_ir_with_bare_question_marks():
    module = parse("""func.func @main(%x: tensor<?x2xf32>, %y: tensor<?x2xf32>) -> tensor<?x2xf32> {
        %sum = ge.Add(x1 = %x, x2 = %y) : tensor<?x2xf32>
        func.return %sum : tensor<?x2xf32>
    }""")
    made = onnx.load_from_string(ms.onnx.write_module(module, {}))
    for x in (normal(1, 2), normal(7, 2)):
        assert_close(reference(made, x, x), [x + x])

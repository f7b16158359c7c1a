"""Exported models run in ONNX's reference evaluator, and through our own importer."""

import numpy as np
import onnx
import pytest
from harness import assert_close, assert_close_in_norm, normal
from onnx_models import reference
from operators.staging import module_of
from operators.table import CASES

import msir as ms
from msir import nn, ops
from msir.dialects import dtypes as t
from msir.runtime.tensor import spec_of_tensor


@pytest.fixture
def exported(tmp_path):
    def export(net, *inputs):
        ms.export(net, *inputs, file_name=tmp_path / "net", file_format="ONNX")
        onnx.checker.check_model(tmp_path / "net.onnx", full_check=True)
        return onnx.load(tmp_path / "net.onnx")

    return export


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", sorted(CASES))
def test_every_operator(name):
    case = CASES[name][0]
    for dtype in [dtype for dtype in case.dtypes if dtype in (t.F32, t.I32)] or case.dtypes[:1]:
        node = case.node(dtype)
        results = node.map(spec_of_tensor).infer()
        if not results:
            with pytest.raises(NotImplementedError, match="without results"):
                ms.onnx.write_module(module_of([node]), {})
            continue
        made = onnx.load_from_string(ms.onnx.write_module(module_of([node]), {}))
        case.checker(dtype)(reference(made, *(x._array() for x in node.operands)))


def test_the_digits_network_survives_export_and_import(exported, load_program):
    net, x = load_program("examples/train_digits.py").DigitNet(), normal(4, 1, 8, 8)
    made = exported(net, x)
    # Each logit sums terms of about the same size, which may cancel.
    assert_close_in_norm([*reference(made, x), ms.onnx.load(made)(x)], [net(ms.Tensor(x))] * 2)
    assert set(ms.onnx.load(made).parameters_dict()) == set(net.parameters_dict())


def test_layers_stay_whole(exported):
    net = nn.SequentialCell(
        nn.Conv2d(2, 4, 3),
        nn.ReLU(),
        nn.BatchNorm2d(4),
        nn.MaxPool2d(2, 2),
        nn.AvgPool2d(2, 2),
        nn.Flatten(),
        nn.Dense(16, 5),
        nn.LayerNorm((5,)),
        nn.Softmax(),
    )
    made = exported(net, x := normal(2, 2, 8, 8))
    whole = {
        "Conv",
        "BatchNormalization",
        "MaxPool",
        "AveragePool",
        "Gemm",
        "LayerNormalization",
        "Softmax",
    }
    assert whole <= {node.op_type for node in made.graph.node}
    assert_close(reference(made, x), [net(ms.Tensor(x))])


@pytest.mark.parametrize("make", [ms.Tensor, lambda x: ms.Parameter(ms.Tensor(x))])
def test_one_example_given_twice_stands_for_separate_inputs(exported, make):
    x = make(normal(2))
    made = exported(lambda a, pair: a - pair[0] * pair[1], x, (x, x))
    assert_close(reference(made, *np.float32([[1, 2], [3, 4], [5, 6]])), [np.float32([-14, -22])])


def test_every_tensor_and_number_that_is_returned_is_an_output(exported):
    def net(x):
        y = x + 1
        return x.shape[0], y, {"again": y, "none": None}, [x, 0.5]

    x = np.float32([1, 2])
    found = reference(exported(net, x), x)
    assert [y.tolist() for y in found] == [2, [2, 3], [2, 3], [1, 2], 0.5]


def test_a_result_whose_kind_depends_on_the_data_is_refused(exported):
    with pytest.raises(NotImplementedError, match="a result that is no Tensor"):
        exported(lambda x: (x, f"sum {x.sum()}"), normal(2))


def collatz(n):
    steps = n * 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def test_control_flow(exported):
    made = exported(collatz, np.array(5))
    for start, steps in ((1, 0), (6, 8), (27, 111)):
        assert_close(
            [*reference(made, start), ms.onnx.load(made)(np.array(start))], [np.array(steps)] * 2
        )


def test_a_raise_still_fails(exported):
    def root(x):
        if x.min() < 0:
            raise ValueError("negative")
        return ops.sqrt(x)

    made = exported(root, np.float32([4, 9]))
    assert_close(reference(made, np.float32([4, 9])), [np.float32([2, 3])])
    for run in (lambda x: reference(made, x), ms.onnx.load(made)):
        with pytest.raises(IndexError):
            run(np.float32([4, -9]))


def test_a_raise_inside_a_loop_fails_only_when_it_is_reached(exported):
    def doubled(x):
        while x < 10:
            x = x * 2
            if x == 12:
                raise ValueError("twelve")
        return x

    net = ms.onnx.load(exported(doubled, np.array(1)))
    assert_close(net(np.array(1)), np.array(16))
    with pytest.raises(IndexError):
        net(np.array(3))


def test_what_onnx_cannot_hold_is_refused(exported, tmp_path):
    def noisy(x):
        print(x)
        return x

    with pytest.raises(NotImplementedError, match="exporting ge.Print"):
        exported(noisy, normal(2))
    with pytest.raises(NotImplementedError, match="a network that updates"):
        exported(nn.BatchNorm2d(2).set_train(), normal(2, 2, 3, 3))
    with pytest.raises(NotImplementedError, match="GEIR"):
        ms.export(nn.ReLU(), ms.Tensor(1.0), file_name=tmp_path / "net", file_format="GEIR")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("file_format", ["ONNX", "AIR", "MINDIR"])
def test_state_in_an_attribute_is_not_dropped_in_silence(file_format, tmp_path):
    class Running(ms.nn.Cell):
        def __init__(self):
            super().__init__()
            self.total = ms.Tensor([0.0])

        def construct(self, x):
            self.total = self.total + x
            return self.total

    with pytest.warns(RuntimeWarning, match="sets attributes"):
        ms.export(
            Running(), ms.Tensor([1.0]), file_name=str(tmp_path / "m"), file_format=file_format
        )

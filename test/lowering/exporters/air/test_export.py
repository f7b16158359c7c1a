"""Exported AIR models, loaded into a Session, against NumPy or the network in eager mode."""

import numpy as np
import pytest
from harness import assert_close, normal
from operators.staging import module_of
from operators.table import CASES

import msir as ms
from msir import ge, nn, ops
from msir.dialects import dtypes as t
from msir.ge._exporting import write_module


def loaded(path):
    session, graph = ge.Session(backend="numpy"), ge.Graph().load_from_file(path)
    session.add_graph(0, graph)

    def run(*arrays):
        return session.run_graph(0, list(arrays))

    run.session, run.kinds = session, {node.get_op_type() for node in graph.get_all_nodes()}
    return run


@pytest.fixture
def exported(tmp_path):
    def export(net, *inputs):
        ms.export(net, *inputs, file_name=tmp_path / "net", file_format="AIR")
        return loaded(tmp_path / "net.air")

    return export


def free(*shape):
    return ms.Tensor(shape=shape, dtype=ms.float32)


GE_OPERATORS = {description["name"] for description in ge.describe_ops()}
OWN = sorted(CASES.keys() - GE_OPERATORS)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("names", "rows"), [(OWN, 1), pytest.param(sorted(CASES), 2, marks=pytest.mark.slow)]
)
def test_operators(names, rows, tmp_path):
    for name in set(names) - {"NoOp", "Variable"}:
        for case in CASES[name][:rows]:
            dtype = t.F32 if t.F32 in case.dtypes else case.dtypes[0]
            node = case.node(dtype)
            (tmp_path / "m.air").write_bytes(write_module(module_of([node]), {}))
            run = loaded(tmp_path / "m.air")
            assert run.kinds <= GE_OPERATORS, name
            case.checker(dtype)(run(*(x._array() for x in node.operands)))


def test_layers_stay_whole_and_the_batch_stays_free(exported):
    net = nn.SequentialCell(
        nn.Conv2d(2, 4, 3),
        nn.ReLU(),
        nn.MaxPool2d(2, 2),
        nn.Flatten(),
        nn.Dense(16, 5),
        nn.Softmax(),
    )
    run = exported(net, free(None, 2, 4, 4))
    assert {"Conv2D", "Relu", "MaxPoolV3", "SoftmaxV2"} <= run.kinds <= {*GE_OPERATORS, "Assert"}
    for x in (normal(3, 2, 4, 4), normal(1, 2, 4, 4)):
        assert_close(run(x), [net(ms.Tensor(x))])


@pytest.mark.slow
def test_the_size_of_an_image_stays_free(exported):
    net = nn.SequentialCell(nn.Conv2d(1, 2, 3, stride=2), nn.AvgPool2d(2, 2))
    run = exported(net, free(None, 1, None, None))
    for x in (normal(2, 1, 8, 9), normal(3, 1, 11, 6)):
        assert_close(run(x), [net(ms.Tensor(x))], 1e-4)


def test_a_convolution_over_three_axes_stays_whole(exported):
    net = nn.SequentialCell(nn.Conv3d(2, 2, 2, stride=2), nn.Conv3dTranspose(2, 1, 2, stride=2))
    run = exported(net, x := normal(1, 2, 3, 4, 2))
    assert {"Conv3D", "Conv3DBackpropInput"} <= run.kinds
    assert_close(run(x), [net(ms.Tensor(x))])


def test_a_format_does_not_leak_into_the_next_operator(exported):
    def net(x, w, bias):
        y = ops.conv2d(x, w)
        return ge.function("BiasAdd")(y, bias, data_format="NHWC")

    x, w, bias = normal(1, 3, 3, 3), normal(3, 3, 1, 1), normal(3)
    expected = np.einsum("nchw,oc->nohw", x, w[:, :, 0, 0]) + bias
    assert_close(exported(net, x, w, bias)(x, w, bias), [expected])


@pytest.mark.parametrize("example", [normal(2, 3), free(None, 3)])
def test_nested_control_flow_captures_values(exported, example):
    w = normal(3, 3)

    def net(x, library=ms.Tensor):
        total, steps = x * 0, x.sum() * 0
        while steps < 3:
            if total.sum() > 0:
                total = total - (x @ library(w)).reshape(-1).reshape(x.shape)
            else:
                total = total + abs(x)
            steps = steps + 1
        return total, steps

    run, x = exported(lambda x: net(x), example), normal(2, 3)
    assert "While" in run.kinds
    assert_close(run(x), [np.asarray(y, np.float32) for y in net(x, np.asarray)])


def test_updated_parameters_are_variables(exported):
    class Swap(nn.Cell):
        def __init__(self):
            super().__init__()
            self.a, self.b = ms.Parameter(np.float32([1]), "a"), ms.Parameter(np.float32([10]), "b")

        def construct(self, x):
            a, b = self.a + 0, self.b * 1
            ops.assign(self.a, b)
            ops.assign(self.b, a + x)
            return b

    x = np.float32([2])
    run = exported(Swap(), x)
    assert [run(x)[0][0] for _ in range(3)] == [10, 3, 12]
    assert run.session.get_variable("a") == 12


def test_guards_and_assertions_are_checked(exported):
    def net(x, y):
        assert x.sum() > 0, "not positive"
        return x + y if x.shape[0] > 4 else x

    run = exported(net, free(None), free(None))
    ones = np.ones(6, np.float32)
    assert_close(run(ones, ones), [2 * ones])
    with pytest.raises(AssertionError, match="not positive"):
        run(-ones, ones)
    with pytest.raises(ValueError, match="this model needs"):
        run(ones[:3], ones[:3])


def test_extents_from_data(exported):
    x = np.float32([1, -2, 3, 4])
    run = exported(lambda x: x[x > 0] * 2, x)
    assert_close([*run(x), *run(-x)], [np.float32([2, 6, 8]), np.float32([4])])


def test_what_ge_lacks_is_refused_at_its_line(tmp_path):
    def net(x):
        print(x)
        return x + 1

    with pytest.raises(NotImplementedError, match="exporting Print to AIR") as raised:
        ms.export(net, normal(2), file_name=tmp_path / "net", file_format="AIR")
    assert "print(x)" in raised.value.__notes__[0]
    assert not [*tmp_path.iterdir()]

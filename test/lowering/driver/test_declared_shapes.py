"""MindSpore's ways of declaring dynamic shapes. The kinds of errors are those of MindSpore 2.10."""

import copy
import pickle

import numpy as np
import pytest
from harness import assert_close, normal

import msir as ms
from msir import Symbol, Tensor, nn, ops
from msir.dialects.text import to_text


def dynamic(*shape):
    return Tensor(shape=shape, dtype=ms.float32)


def ones(*shape):
    return Tensor(np.ones(shape, np.float32))


def one_symbolic_compilation(function):
    (line,) = function.explain().splitlines()
    return "compiled for the shapes" in line and "s0" in line


class Sums(nn.Cell):
    def construct(self, x, y):
        return x.sum() + y.sum()


def softened(x, y):
    return ops.softmax(x * y.mean(0), -1).sum(0) / x.shape[0]


def expected_softened(x, y):
    e = np.exp(x * y.mean(0))
    return (e / e.sum(-1, keepdims=True)).mean(0)


def cell_of(function):
    class Net(nn.Cell):
        def construct(self, x, y):
            return function(x, y)

    return Net()


def by_set_inputs(*inputs, **named):
    net = cell_of(softened)
    net.set_inputs(*inputs, **named)
    return ms.jit(net)


ROWS = dynamic(None, 3)
WAYS = {
    "set_inputs": lambda: by_set_inputs(ROWS, ROWS),
    "by name": lambda: by_set_inputs(y=ROWS, x=dynamic(Symbol(max=9), 3)),
    "unknown rank": lambda: by_set_inputs(Tensor(shape=None, dtype=ms.float32), ROWS),
    "input_signature": lambda: ms.jit(softened, input_signature=(ROWS, ROWS)),
    "above jit": lambda: ms.enable_dynamic(x=ROWS, y=ROWS)(ms.jit(softened)),
    "below jit": lambda: ms.jit(ms.enable_dynamic(x=ROWS, y=ROWS)(lambda x, y: softened(x, y))),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_first_call_of_one_row_serves_the_rest(way):
    compiled = WAYS[way]()
    for n, m in [(1, 1), (4, 1), (1, 5), (3, 2)]:
        x, y = normal(n, 3, seed=n), normal(m, 3, seed=m + 9)
        assert_close(compiled(Tensor(x), Tensor(y)), expected_softened(x, y))
    assert one_symbolic_compilation(compiled)


def test_a_declared_axis_of_one_still_broadcasts_and_may_be_empty():
    compiled = ms.jit(lambda x, y: x + y, input_signature=(ROWS, ROWS))
    for n, m in [(1, 4), (4, 4), (3, 1), (1, 1), (0, 1), (0, 0)]:
        x, y = normal(n, 3), normal(m, 3, seed=4)
        assert_close(compiled(Tensor(x), Tensor(y)), x + y)


def test_a_branch_on_a_declared_axis_sees_its_real_size():
    compiled = ms.jit(lambda x: x * 2 if len(x) == 1 else x * 3, input_signature=ROWS)
    assert [compiled(ones(n, 3))[0, 0].item() for n in (1, 2, 1)] == [2, 3, 2]


def test_a_reshape_is_a_view_of_one_row_only_where_a_write_can_tell():
    def written(x):
        base = x * 2
        base.T.reshape(-1)[0] = 7
        return base

    ms.set_context(compat="mindspore")
    read = ms.jit(lambda x: x.T.reshape(-1), input_signature=ROWS, backend="interp")
    write = ms.jit(written, input_signature=ROWS, backend="interp")
    for n in (2, 1, 3):
        x = normal(n, 3)
        assert_close(read(Tensor(x)), x.T.reshape(-1))
        assert write(Tensor(x))[0, 0].item() == (7 if n == 1 else 2 * x[0, 0])
    assert one_symbolic_compilation(read)


SAME, EVEN = Symbol(unique=True), Symbol(min=2, max=9, divisor=2)


@pytest.mark.parametrize(
    ("declared", "given", "kind", "message"),
    [
        ((ROWS, ROWS), (ones(2, 4), ones(2, 3)), ValueError, r"x was .*\(-1, 3\).*got .*\(2, 4\)"),
        ((ROWS, ROWS), (ones(2, 3), ones(3)), ValueError, r"argument y .*got .*\(3,\)"),
        ((ROWS, ROWS), (ones(2, 3).int(), ones(2, 3)), TypeError, "Float32.*got .*Int32"),
        ((ROWS, ones(4)), (ones(2, 3), ones(5)), ValueError, r"\(4,\).*got .*\(5,\)"),
        ((ROWS, None), (ones(2, 3), ones(5)), TypeError, "y was declared as None"),
        ((ROWS, 2), (ones(2, 3), 3), ValueError, "the constant 2, got 3"),
        ((ROWS, [ROWS]), (ones(2, 3), [ones(2, 2)]), ValueError, r"y\[0\] was declared"),
        ((dynamic(SAME),) * 2, (ones(2), ones(5)), ValueError, "to be equal, got 2 and 5"),
        ((dynamic(EVEN),) * 2, (ones(2), ones(5)), ValueError, "a multiple of 2, got 5"),
        ((dynamic(EVEN),) * 2, (ones(10), ones(4)), ValueError, "at most 9.*got 10"),
    ],
)
def test_a_call_that_breaks_a_declaration(declared, given, kind, message):
    net = Sums()
    net.set_inputs(*declared)
    with pytest.raises(kind, match=message):
        net.compile_and_run(*given)


def test_a_declaration_holds_after_a_compilation_and_until_the_next_one():
    net = Sums()
    assert net.compile_and_run(ones(3), ones(4)).item() == 7
    net.set_inputs(dynamic(EVEN), dynamic(EVEN))
    assert net.compile_and_run(ones(2), ones(4)).item() == 6
    with pytest.raises(ValueError, match="got 3"):
        net.compile_and_run(ones(3), ones(4))
    assert net(ones(3), ones(4)).item() == 7


def test_wrong_declarations():
    with pytest.raises(TypeError, match="missing a required argument: 'y'"):
        Sums().set_inputs(ROWS)
    with pytest.raises(ValueError, match="'z'"):
        Sums().set_inputs(z=ROWS)
    with pytest.raises(ValueError, match="'z'"):
        ms.enable_dynamic(z=ROWS)(softened)
    with pytest.raises(ValueError, match="needs a dtype"):
        Tensor(shape=[None, 3])
    with pytest.raises(ValueError, match="remainder from 0 to 1"):
        Symbol(divisor=2, remainder=2)
    with pytest.raises(ValueError, match="dynamic must be 0 or 1"):
        ms.jit(softened, dynamic=2)


def test_a_placeholder_has_a_shape_and_no_elements():
    net = Sums()
    assert net.get_inputs() is None
    net.set_inputs(dynamic(3, SAME), Tensor(dtype=ms.int32))
    for twin in (net, copy.deepcopy(net), pickle.loads(pickle.dumps(net))):
        assert [x.shape for x in twin.get_inputs()] == [(3, -1), (-2,)]
    assert repr(ROWS) == "Tensor(shape=[-1, 3], dtype=Float32, value= )"
    for use in (Tensor.asnumpy, ops.relu, ms.jit(lambda x: x + 1)):
        with pytest.raises(ValueError, match="only declares a shape"):
            use(ROWS)


def test_compile_and_lower_take_placeholders():
    net = cell_of(softened)
    net.compile(ROWS, ROWS)
    x, y = normal(40, 3), normal(30, 3, seed=2)
    assert_close(net.compile_and_run(Tensor(x), Tensor(y)), expected_softened(x, y))
    assert one_symbolic_compilation(net._msir_compiled)
    lowered = ms.jit(lambda x, y: ops.cat([x, y])).lower(dynamic(EVEN, 3), dynamic(None, 3))
    assert "2*s0" in to_text(lowered.ge).replace(" ", "")
    assert "define" in lowered.llvm


def test_a_training_step_takes_the_declarations_of_its_network_and_loss():
    def trained(is_declared):
        net, loss = (
            nn.Dense(3, 2, weight_init=Tensor(normal(2, 3)), bias_init="zeros"),
            nn.MSELoss(),
        )
        net.set_inputs(ROWS)
        loss.set_inputs(dynamic(None, 2), dynamic(None, 2))
        step = nn.TrainOneStepCell(nn.WithLossCell(net, loss), nn.SGD(net.trainable_params(), 0.1))
        for n in (1, 4, 3):
            batch = Tensor(normal(n, 3, seed=n)), Tensor(normal(n, 2))
            (step.compile_and_run if is_declared else step)(*batch)
        return step, net.weight.asnumpy()

    step, weight = trained(True)
    assert_close(weight, trained(False)[1])
    assert one_symbolic_compilation(step._msir_compiled)


def test_a_gradient_takes_the_declarations_of_its_function():
    gradient = ms.grad(ms.jit(lambda x: (x * x).sum(), input_signature=ROWS))
    for n in (1, 3):
        assert_close(gradient(Tensor(normal(n, 3))), 2 * normal(n, 3))
    assert one_symbolic_compilation(gradient._msir_compiled)


def test_a_model_checks_its_batches_against_the_declaration_of_its_network():
    ms.set_context(mode=ms.GRAPH_MODE, backend="interp")
    net = nn.Dense(3, 2)
    net.set_inputs(dynamic(Symbol(max=4), 3))
    model = ms.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), 0.1))
    rows = ms.dataset.NumpySlicesDataset((normal(7, 3), normal(7, 2)), shuffle=False)
    model.train(1, rows.batch(4))
    with pytest.raises(ValueError, match="at most 4, got 5"):
        model.train(1, rows.batch(5))

"""`jit(passes=...)` holds for a function's own operators, whatever graph they end up in."""

import numpy as np
import onnx.reference
import pytest
from harness import assert_close

import msir as ms
from msir import nn, ops, passes

X = np.float32([0.5, 2.0])


@pytest.fixture(autouse=True)
def quick_back_end(restored_settings):
    ms.set_context(backend="interp")


@passes.rewrite(passes.ge.Sin)
def sine_to_cosine(x):
    return ops.cos(x)


@passes.rewrite(passes.ge.Cos)
def cosine_to_tanh(x):
    return ops.tanh(x)


@ms.jit(passes=[sine_to_cosine])
def wave(x):
    return ops.sin(x.reshape(2, 1) * 2).reshape(2)


class Wave(nn.Cell):
    @ms.jit(passes=[sine_to_cosine])
    def construct(self, x):
        return ops.sin(x * 2)


def test_the_outer_function_keeps_its_own_operators():
    outer = ms.jit(lambda x: wave(ops.sin(x)).reshape(2, 1) * 2 + ops.sin(x).reshape(2, 1))
    assert_close(outer(ms.Tensor(X)), (np.cos(np.sin(X) * 2) * 2 + np.sin(X))[:, None])


@pytest.mark.parametrize("net", [Wave, lambda: nn.SequentialCell(Wave(), nn.Identity())])
def test_in_a_cell_in_its_parent_and_in_an_export(net, tmp_path):
    assert_close(ms.jit(net())(ms.Tensor(X)), np.cos(X * 2))
    ms.export(net(), ms.Tensor(X), file_name=str(tmp_path / "net"), file_format="ONNX")
    model = onnx.load(tmp_path / "net.onnx")
    exported = onnx.reference.ReferenceEvaluator(model).run(None, {model.graph.input[0].name: X})
    assert_close(exported, [np.cos(X * 2)])


def test_inner_passes_run_before_outer_ones():
    middle = ms.jit(lambda x: wave(x), passes=[cosine_to_tanh])
    assert_close(ms.jit(lambda x: middle(x) + ops.cos(x))(ms.Tensor(X)), np.tanh(X * 2) + np.cos(X))


def test_in_a_loop_and_a_branch_and_under_grad():
    def outer(x, n):
        for _ in range(n):
            x = wave(x) if x.sum() > 0 else x
        return x

    assert_close(ms.jit(outer)(ms.Tensor(X / 4), ms.Tensor(2)), np.cos(np.cos(X / 2) * 2))
    assert_close(ms.jit(ms.grad(lambda x: wave(x).sum()))(ms.Tensor(X)), -2 * np.sin(X * 2))


def test_a_write_to_a_parameter_and_a_recursive_call():
    total = ms.Parameter(0.0)

    def sines(x, n):
        return ops.sin(x) + sines(x, n - 1) if n > 0 else x * 0

    @ms.jit(passes=[sine_to_cosine])
    def inner(x, n):
        ops.assign_add(total, sines(x, n))

    ms.jit(lambda x, n: inner(x, n))(ms.Tensor(1.0), ms.Tensor(3))
    assert_close(total, np.float32(3 * np.cos(1)))


def test_a_function_that_calls_itself_gets_its_passes_once():
    @ms.jit(passes=[cosine_to_tanh, sine_to_cosine])
    def nested(x, depth):
        return nested(ops.sin(x), depth - 1) if depth else x

    for function in (nested, ms.jit(lambda x, depth: nested(x, depth))):
        assert_close(function(ms.Tensor(X), 2), np.cos(np.cos(X)))


def test_jit_inside_a_graph():
    outer = ms.jit(lambda x: ms.jit(lambda y: ops.sin(y), passes=[sine_to_cosine])(x))
    assert_close(outer(ms.Tensor(X)), np.cos(X))


def test_passes_that_leave_ge_are_refused():
    lowered = ms.jit(lambda x: x + 1, passes=["to-loop"])
    with pytest.raises(TypeError, match="must keep its types"):
        ms.jit(lambda x: lowered(x) * 2)(ms.Tensor(X))

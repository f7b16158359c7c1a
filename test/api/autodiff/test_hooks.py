"""Gradient hooks and `_no_grad`. The numbers are MindSpore 2.10's, or follow from the chain rule."""

import pytest

import msir as ms
from msir import nn, ops


@pytest.fixture(params=["eager", "compiled"])
def run(request):
    ms.set_context(compat="mindspore")
    return ms.jit(backend="numpy") if request.param == "compiled" else lambda function: function


def numbers(*values):
    return tuple(ms.Tensor(float(value)) for value in values)


class Both(nn.Cell):
    def construct(self, x, y):
        return x * y, x + y


class Scale(nn.Cell):
    def __init__(self):
        super().__init__()
        self.w = ms.Parameter(2.0)

    def construct(self, x):
        return x * self.w


def test_backward_hooks_see_and_replace_gradients(run, capsys):
    cell = Both()
    gradient = run(ms.grad(cell, (0, 1)))
    assert gradient(*numbers(2, 3)) == (4, 3)
    first = cell.register_backward_pre_hook(lambda _, dys: (dys[0] * 10, dys[1] * 20))
    with cell.register_backward_hook(lambda _, dxs, dys: print(*dxs, *dys) or (-dxs[0], dxs[1])):
        assert gradient(*numbers(2, 3)) == (-50, 40)
    assert capsys.readouterr().out == "50.0 40.0 10.0 20.0\n"
    first.remove()
    assert gradient(*numbers(2, 3)) == (4, 3)


def test_nested_hooks_run_once_even_if_only_a_weight_needs_them(run, capsys):
    inner = Scale()
    outer = nn.SequentialCell(inner, Scale())
    inner.register_backward_hook(lambda _, dxs, dys: print("inner", *dys))
    outer.register_backward_hook(lambda _, dxs, dys: print("outer", *dys))
    assert run(ms.grad(outer, None, inner.w))(ms.Tensor(5.0)) == 10
    assert capsys.readouterr().out == "inner 2.0\nouter 1.0\n"


def test_a_tensor_hook_gets_the_total_gradient(run):
    def f(x):
        y = x * 2
        y.register_hook(lambda dy: dy * dy)
        return y * 3 + y * 5

    assert run(ms.grad(f))(ms.Tensor(1.0)) == 128


def test_a_hook_after_a_use_counts_it_or_is_refused():
    def f(x):
        y = x * 2
        z = y * 3
        y.register_hook(lambda dy: dy * 10)
        return z + y * 5

    assert ms.grad(f)(ms.Tensor(1.0)) == 160
    with pytest.raises(TypeError, match="already used"):
        ms.jit(ms.grad(f))(ms.Tensor(1.0))


def test_hooks_on_inputs_and_weights_last_until_they_are_removed(run):
    x, w = ms.Tensor(1.0), ms.Parameter(1.0)
    gradient = run(ms.grad(lambda x: x * w * w, 0, w))
    assert gradient(x) == (1, 2)
    with x.register_hook(lambda dx: dx * 7), w.register_hook(lambda dw: dw * 3):
        assert gradient(x) == (7, 6)
    assert gradient(x) == (1, 2)


def test_the_hook_operators(run):
    halve, clip = ops.HookBackward(lambda dys: dys[0] / 2), ops.InsertGradientOf(lambda dy: dy - 1)
    assert run(ms.grad(lambda x: clip(halve(x * 2) * 3) * 5))(ms.Tensor(1.0)) == 12


def test_a_compiled_hook_that_keeps_gradients_is_refused():
    cell, kept = Scale(), []
    cell.register_backward_hook(lambda _, dxs, dys: kept.append(dys))
    ms.grad(cell)(ms.Tensor(1.0))
    assert kept == [(1,)]
    with pytest.raises(TypeError, match="gradient hook cannot"):
        ms.jit(ms.grad(cell))(ms.Tensor(1.0))


def test_always_call_survives_an_error():
    cell, seen = Both(), []
    cell.register_forward_hook(lambda _, inputs, output: seen.append(output), always_call=True)
    with pytest.raises(TypeError):
        cell(None, None)
    assert seen == [None]


@pytest.mark.parametrize(
    "constant",
    [
        lambda x: x * 1,
        lambda x: x.copy(),
        lambda x: x.reshape(1).reshape(()),
        lambda x: x[None][0],
        lambda x: ms.jit(ops.relu)(x),
        lambda x: x * 1 if x > 0 else -x,
    ],
)
def test_what_no_grad_computes_is_a_constant(run, constant):
    def f(x):
        with ms._no_grad():
            y = constant(x)
        return y * x + x

    assert run(ms.grad(f))(ms.Tensor(3.0)) == 4


def test_no_grad_as_a_decorator_and_around_a_write(run):
    w = ms.Parameter(5.0)

    @ms._no_grad()
    def clip(x):
        ops.assign(w, ops.minimum(w, x))
        return w * x

    assert run(ms.grad(lambda x: clip(x) + w * w * x, 0, w))(ms.Tensor(2.0)) == (4, 8)
    assert w == 2


def test_no_grad_ends_with_an_error_and_refuses_gradients():
    with pytest.raises(RuntimeError, match="within _no_grad"), ms._no_grad():
        ms.grad(ops.square)(ms.Tensor(3.0))
    assert ms.grad(ops.square)(ms.Tensor(3.0)) == 6


def test_no_grad_within_a_variable_loop_ends_at_a_jump(run):
    def f(x):
        y = x
        while y < 20:
            with ms._no_grad():
                factor = x + 1
                if y > 10:
                    break
            y = y * factor
        return y * x

    # y is x * 3 * 3, whose factors are constants.
    assert run(ms.grad(f))(ms.Tensor(2.0)) == 36

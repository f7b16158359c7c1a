"""Jacobians, vmap and gradients of the program's own, against closed forms."""

import numpy as np
import pytest
from harness import assert_close, normal, tensors

import msir as ms
from msir import nn, ops


@pytest.fixture(params=["eager", "compiled"])
def run(request):
    return (lambda f: f) if request.param == "eager" else (lambda f: ms.jit(f, backend="numpy"))


def test_a_pullback_may_be_called_in_a_loop_with_its_own_result(run):
    def twice(x):
        y, pullback = ms.vjp(ops.softplus, x)
        count = ms.Tensor(0)
        while count < x.argmax() * 0 + 2:
            (y,) = pullback(y)
            count = count + 1
        return y

    x = normal(4)
    assert_close(run(twice)(ms.Tensor(x)), np.log1p(np.exp(x)) / (1 + np.exp(-x)) ** 2)


def test_a_result_may_be_written_to_before_the_pullback(run):
    def function(x):
        y, pullback = ms.vjp(lambda v: v * v, x)
        y[0] = 0
        return pullback(ops.ones_like(x))[0]

    assert run(function)(ms.Tensor([1.0, 2.0])).tolist() == [2, 4]


def test_gradients_do_not_share_contents():
    dx, dy = ms.grad(lambda x, y: x + y, (0, 1))(*tensors([1.0], [2.0]))
    dx[0] = 5
    assert dy.tolist() == [1]


def halved(x):
    while abs(x).max() > 1:
        x = x / 2
    return x


def test_jvp_through_a_loop(run):
    value, tangent = run(lambda x, v: ms.jvp(halved, x, v))(*tensors([6.0, 2.0], [1.0, 4.0]))
    assert (value.tolist(), tangent.tolist()) == ([0.75, 0.25], [0.125, 0.5])


@pytest.mark.parametrize("jacobian", [ms.jacrev, ms.jacfwd])
def test_a_jacobian(jacobian, run):
    a, x = normal(6, 5), normal(5)
    matrix = ms.Tensor(a)
    found = run(jacobian(lambda x: ops.sin(matrix @ x).reshape(2, 3)))(ms.Tensor(x))
    assert_close(found, (np.cos(a @ x)[:, None] * a).reshape(2, 3, 5))


@pytest.mark.parametrize("jacobian", [ms.jacrev, ms.jacfwd])
def test_the_jacobian_of_a_number_is_zero(jacobian, run):
    assert run(jacobian(lambda x: 3.0))(ops.ones(2)).tolist() == [0, 0]


def test_the_tangent_of_a_number_is_zero(run):
    _, tangents = run(lambda x: ms.jvp(lambda a: (3.0, a * 2), x, x))(ms.Tensor(1.0))
    assert [tangent.tolist() for tangent in tangents] == [0, 2]


def test_a_hessian(run):
    x = normal(5)
    found = run(ms.jacfwd(ms.jacrev(lambda x: (x * x).sum() ** 2)))(ms.Tensor(x))
    assert_close(found, 8 * np.outer(x, x) + 4 * (x @ x) * np.eye(5, dtype=np.float32))


def test_vmap_gives_each_item_its_own_control_flow(run):
    x = normal(3, 7) * 9
    assert_close(run(ms.vmap(halved, 1, 1))(ms.Tensor(x)), np.stack([halved(v) for v in x.T], 1))


def test_the_graph_of_a_vmap_does_not_depend_on_the_axis():
    def size(count):
        return len(list(ms.jit(ms.vmap(ops.sin)).lower(ops.ones((count, 2))).ge.walk()))

    assert size(8) == size(30)


def test_vmap_nests_and_has_a_gradient(run):
    outer = ms.vmap(ms.vmap(lambda a, b: a * b * b, (None, 0)), (0, None))
    x, y = normal(5), normal(6)
    value, gradients = run(ms.value_and_grad(outer, (0, 1)))(*tensors(x, y))
    assert_close(value, np.outer(x, y * y))
    assert_close(gradients, [np.full(5, y @ y), 2 * y * x.sum()])


def test_gradients_for_each_sample(run):
    w, x = normal(3), normal(6, 3)
    weight = ms.Parameter(w)
    each = ms.vmap(ms.grad(lambda row: (row @ weight) ** 2, None, weight))
    assert_close(run(each)(ms.Tensor(x)), 2 * (x @ w)[:, None] * x)


def test_vmap_carries_state_from_item_to_item(run):
    total = ms.Parameter(0.0)

    def add(x):
        ops.assign_add(total, x)
        return total, ops.rand(())

    sums, draws = run(ms.vmap(add))(ops.arange(6.0))
    assert (sums.tolist(), float(total)) == ([0, 1, 3, 6, 10, 15], 15)
    assert len(set(draws.tolist())) == 6


def test_vmap_over_cells(run):
    cells = nn.CellList([nn.ReLU(), nn.LeakyReLU(0.5)])
    assert run(ms.vmap(cells, None))(ms.Tensor([-2.0, 1.0])).tolist() == [[0, 1], [-1, 1]]


def test_vmap_does_not_pass_a_mapped_array_whole():
    x = normal(2, 3)
    assert_close(ms.vmap(ops.add, (0, None))(ms.Tensor(x), x[0]), x + x[0])
    with pytest.raises(TypeError, match="cannot map a NumPy array"):
        ms.vmap(ops.add)(ms.Tensor(x), x)


def clearing(x):
    x[0] = 0
    return x


@pytest.mark.parametrize(
    ("mapped", "message"),
    [
        (ms.vmap(lambda a: a, 2), "cannot map axis 2"),
        (ms.vmap(lambda a: a, None), "one length"),
        (ms.vmap(lambda a: a, (0, 0)), "2 entries for 1"),
        (ms.vmap(lambda a: a, 0, None), "varies along"),
        (ms.vmap(clearing), "cannot write to a mapped"),
    ],
)
def test_vmap_refuses(mapped, message, run):
    with pytest.raises((TypeError, ValueError), match=message):
        run(mapped)(ms.Tensor(normal(2, 3)))


class Rounding(nn.Cell):
    """Rounds, and claims the gradient x squared."""

    def construct(self, x):
        return ops.round(x)

    def bprop(self, x, out, dout):
        return (dout * x * x,)


def test_bprop_to_second_order(run):
    x, cell = ms.Tensor([1.25, 2.75]), Rounding()
    assert run(cell)(x).tolist() == [1, 3]
    assert run(ms.grad(lambda x: 2 * cell(x)))(x).tolist() == [3.125, 15.125]
    assert run(ms.grad(ms.grad(cell)))(x).tolist() == [2.5, 5.5]


def test_bprop_holds_when_the_tape_meets_a_compiled_call():
    cell = Rounding()
    compiled = ms.jit(lambda x: cell(x) * 2, backend="numpy")
    assert ms.grad(lambda x: compiled(x))(ms.Tensor([1.5])).tolist() == [4.5]


@ms.custom_vjp
def reported(x):
    return x * 2


@reported.defbwd
def reported_backward(x, out, dout):
    print("back", out)
    return dout * 3 if out > 3 else dout * 5


def test_a_custom_rule_runs_once_for_each_trip_of_a_backward_pass(run, capfd):
    def doubling(x):
        while x < 4:
            x = reported(x)
        return x

    assert run(doubling)(ms.Tensor(1.0)).tolist() == 4
    assert capfd.readouterr().out == ""
    assert run(ms.grad(doubling))(ms.Tensor(1.0)).tolist() == 15
    assert capfd.readouterr().out.count("back") == 2


class Scaling(nn.Cell):
    def __init__(self):
        super().__init__()
        self.w, self.other = ms.Parameter([2.0]), ms.Parameter([1.0])
        self.internal_params = (self.w,)

    def construct(self, x):
        return x * self.w * self.other

    def bprop(self, x, out, dout):
        return (dout * 7,), {self.w: out * 10}


def test_bprop_gives_gradients_to_internal_params_alone(run):
    cell = Scaling()
    dx, (dw, other) = run(ms.grad(cell, 0, cell.trainable_params()))(ms.Tensor([3.0]))
    assert (dx.tolist(), dw.tolist(), other.tolist()) == ([7], [60], [0])


def test_a_bprop_of_the_wrong_shape_is_refused(run):
    class Wrong(Rounding):
        def bprop(self, x, out, dout):
            return ops.ones(3)

    with pytest.raises(ValueError, match=r"must have the shape \(2,\), got \(3,\)"):
        run(ms.grad(Wrong()))(ops.ones(2))


def test_a_compiled_bprop_cannot_change_state():
    count = ms.Parameter(0.0)

    class Counting(Rounding):
        def bprop(self, x, out, dout):
            ops.assign(count, 1)
            return dout

    with pytest.raises(TypeError, match="change anything outside itself"):
        ms.jit(ms.grad(Counting()))(ops.ones(2))


def test_stop_gradient(run):
    assert run(ms.grad(lambda x: x * ops.stop_gradient(x)))(ms.Tensor(3.0)).tolist() == 3


def test_a_gradient_that_is_asked_for_again_is_not_compiled_again():
    ms.set_context(mode=ms.GRAPH_MODE, backend="numpy")
    net = nn.Dense(2, 1)
    for _ in range(3):
        function = ops.GradOperation(get_by_list=True)(net, net.trainable_params())
        function(ops.ones((1, 2)))
    assert function._msir_compiled.explain() == "1: the first call"
    assert ms.grad(net) is ms.grad(net) is not ms.grad(net, has_aux=True)


def test_a_parameter_that_is_an_argument_keeps_what_is_written_to_it(run):
    def function(p):
        y = p * p
        p[0] = 7
        return y

    parameter = ms.Parameter([3.0])
    assert run(lambda: ms.grad(function)(parameter))().tolist() == [6]
    assert parameter.tolist() == [7]


def test_vmap_keeps_every_kind_of_result_exactly(run):
    x = np.float32([0, -0.0, np.inf, 2, -3, -0.0])
    same, signs, counts = run(ms.vmap(lambda v: (v, v > 0, (v > 0) * 2)))(ms.Tensor(x))
    assert same.asnumpy().tobytes() == x.tobytes()
    assert_close([signs, counts], [x > 0, (x > 0) * 2])


def test_the_backward_loop_of_vmap_adds_no_whole_arrays():
    noisy = ms.vmap(lambda row: ops.sin(row) * ops.rand(()))
    module = ms.jit(ms.grad(noisy)).lower(ops.ones((9, 2))).ge
    loops = [op for op in module.walk() if op.name == "scf.while"]
    whole = {
        op.name
        for loop in loops
        for op in loop.walk()
        if op.name.startswith("ge.") and "9x2" in str(op.result_types and op.result_types[0])
    }
    assert whole == {"ge.TensorScatterAdd"}


@ms.custom_vjp
def constant(x):
    return ms.Tensor(1.0)


@constant.defbwd
def constant_backward(x, out, dout):
    return dout * x


def test_a_custom_rule_survives_the_folding_of_its_result():
    compiled = ms.jit(lambda x: constant(x) * 3, backend="numpy")
    assert ms.grad(lambda x: compiled(x))(ms.Tensor(2.0)).tolist() == 6


def countdown(x):
    return x if x > 5 else countdown(reported(x))


def test_a_custom_rule_in_a_recursion(run):
    assert run(ms.grad(countdown))(ms.Tensor(1.0)).tolist() == 5 * 3 * 3


def test_vmap_compiles_in_strict_mode():
    ms.set_context(mode=ms.GRAPH_MODE, jit_syntax_level=ms.STRICT, backend="numpy")
    assert ms.vmap(ops.neg)(ops.arange(6)).tolist() == [0, -1, -2, -3, -4, -5]


def test_three_vmaps_of_one_function_are_no_recursion():
    x = normal(5, 5, 5)
    mapped = ms.vmap(ms.vmap(ms.vmap(lambda v: v * 2 if v > 0 else -v)))
    assert_close(ms.jit(mapped, backend="numpy")(ms.Tensor(x)), np.where(x > 0, x * 2, -x))

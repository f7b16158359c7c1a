"""Batched `vmap` against its oracle, which calls the function eagerly on one item at a time."""

import numpy as np
import pytest
from harness import assert_close_in_norm, normal, tensors
from xdsl.dialects import scf

import msir as ms
from msir import ge as ge_api
from msir import nn, ops
from msir.common import _vmap
from msir.dialects import ge
from msir.runtime.operators import items
from msir.runtime.tensor import rules

COUNT = 5


def compiled(function, backend="numpy"):
    return ms.jit(function, backend=backend)


def item_by_item(function, in_axes):
    def mapped(*args):
        rows = [
            function(*(x if axis is None else x[at] for x, axis in zip(args, in_axes)))
            for at in range(COUNT)
        ]
        return ops.stack(rows)

    return mapped


def loops_in(function, *args):
    return sum(isinstance(op, scf.WhileOp) for op in function.lower(*args).ge.walk())


def operands(in_axes, shape=(3, 4)):
    shapes = (shape if axis is None else (COUNT, *shape) for axis in in_axes)
    return tensors(*(normal(*shape, seed=at) for at, shape in enumerate(shapes)))


def written(a, b):
    a = a.copy()
    a[1:, ::-2] = b[:2, :2]
    a[b[:, 0].argmax()] = b[0]
    return a


def branching(a, b):
    if a[0, 0] > 0:
        return ops.sqrt(a[0, 0]) * b
    return a - b


def nested_branches(a, b):
    if b[0, 0] > 0:
        a = a * b if a[0, 1] > 0 else a @ b.T @ a
    return a


def shrinking(a, b):
    while abs(a).max() > 0.7:
        a = a * 0.8 * ops.tanh(b)
    return a + b


def recurrent(a, b):
    state = ops.zeros_like(b)
    for step in range(40):
        state = ops.tanh(state * b + a[step % 3])
    return state


def batch_statistics(x, scale, offset):
    y, mean, *_ = ge_api.function("BatchNorm")(x, scale, offset, data_format="NCHW")
    return y + mean


STRAIGHT = {
    "broadcast": lambda a, b: ops.where(a[0] > b, a.sum() * b, ops.relu(b[:, :1]).exp()),
    "product": lambda a, b: ops.einsum("ij,kj->ki", a, b) @ ops.sigmoid(a),
    "reductions": lambda a, b: a.max(axis=0) * b.prod(-1, keepdim=True) + (a * b).mean(),
    "movement": lambda a, b: ops.cat([a.T[::-1], b.reshape(4, 3)], -1)[None, 1:, 2],
    "writes": written,
    "gathers": lambda a, b: a[b.argmax(0)] + ops.gather_elements(b, 1, a.argsort()).sum(0),
    "scans": lambda a, b: ops.cumsum(a, 0) + ops.sort(b, 0)[0] + ops.topk(a * b, 2)[0].sum(),
    "softmax": lambda a, b: ops.softmax(a, 0) * ops.log_softmax(b) + ops.gelu(a).clamp(-0.1, 0.5),
    "pooling": lambda a, b: ops.avg_pool2d(ops.max_pool2d((a * b)[None, None], 2, 1), 2, 1),
}
CONTROL = {f.__name__: f for f in (branching, nested_branches, shrinking, recurrent)}
LAYERS = {
    "convolution": lambda a, b: ops.conv2d(a[None, None], b.reshape(3, 1, 2, 2), stride=(1, 2)),
    "grouped": lambda a, b: ops.conv1d(
        a.reshape(2, 2, 3), b.reshape(6, 1, 2), b[:2, :3].flatten(start_dim=0), groups=2
    ),
    "volumes": lambda a, b: ops.conv3d(
        a.reshape(1, 1, 2, 2, 3), b.reshape(3, 1, 1, 2, 2), stride=2
    ),
    "transposed": lambda a, b: ops.conv_transpose2d(a[None, None], b.reshape(1, 2, 2, 3), stride=2),
    "batch norm": lambda a, b: ops.batch_norm(a, b[0], b[1].exp(), b[2], b[0]),
    "batch statistics": lambda a, b: batch_statistics(a, b[0], b[1]),
}
PROGRAMS = STRAIGHT | CONTROL | LAYERS
AXES = [(0, 0), *(pytest.param(axes, marks=pytest.mark.slow) for axes in [(0, None), (None, 0)])]


def test_every_operator_that_cannot_be_expanded_has_a_rule():
    without = {*rules.kernel, *rules.gradient} - {*rules.batching}
    # A body that communicates is mapped by a loop, which keeps the order of its collectives.
    without = {operator for operator in without if not issubclass(operator, ge.Collective)}
    # NonZero never reaches a graph, since its extent comes from data.
    assert without == {ge.Const, ge.Dims, ge.Iota, ge.NonZero}


@pytest.mark.parametrize("in_axes", AXES)
@pytest.mark.parametrize(
    "name", [*STRAIGHT, *CONTROL, *(pytest.param(name, marks=pytest.mark.slow) for name in LAYERS)]
)
def test_values(name, in_axes):
    function, args = PROGRAMS[name], operands(in_axes)
    mapped = compiled(ms.vmap(function, in_axes))
    assert_close_in_norm(mapped(*args), item_by_item(function, in_axes)(*args).asnumpy())
    assert loops_in(mapped, *args) == (name in ("shrinking", "recurrent"))


@pytest.mark.slow
@pytest.mark.parametrize("in_axes", [(0, 0), (0, None), (None, 0)])
@pytest.mark.parametrize("name", PROGRAMS)
def test_gradients_inside_and_outside(name, in_axes):
    function, args = PROGRAMS[name], operands(in_axes)

    def energy(f):
        return lambda a, b: f(a, b).sin().sum()

    def both(a, b):
        return ops.stack(ms.grad(energy(function), (0, 1))(a, b))

    expected = item_by_item(both, in_axes)(*args).asnumpy()
    assert_close_in_norm(compiled(ms.vmap(both, in_axes))(*args), expected)
    outside = compiled(ms.grad(energy(ms.vmap(function, in_axes)), (0, 1)))(*args)
    for at, axis in enumerate(in_axes):
        assert_close_in_norm(outside[at], expected[:, at] if axis == 0 else expected[:, at].sum(0))


def test_a_branch_that_an_item_does_not_take_gives_it_no_nan():
    root = ms.vmap(lambda x, scale: ops.sqrt(x * scale) if x > 0 else x, (0, None))
    dx, dscale = compiled(ms.grad(root, (0, 1)))(*tensors([-1.0, 4.0, 0.0], 1.0))
    assert (dx.tolist(), float(dscale)) == ([1, 0.25, 1], 1)


def test_an_inactive_item_neither_fails_nor_loops_for_ever():
    def function(table, n):
        if n >= 0 and n < 3:
            steps = n
            while steps != 0:
                steps = steps - 1
            return table[n] + steps
        return n

    mapped = compiled(ms.vmap(function, (None, 0)))
    assert mapped(*tensors([10, 20, 30], [7, 2, -9, 0])).tolist() == [7, 30, -9, 10]
    assert mapped(*tensors([10, 20, 30], [7, 8, -9, 3])).tolist() == [7, 8, -9, 3]


def test_the_first_item_that_fails_is_reported():
    with pytest.raises(IndexError, match="index 7 is out of range"):
        compiled(ms.vmap(lambda row, at: row[at]))(ops.ones((3, 2)), ms.Tensor([1, 7, 9]))


def test_prints_keep_the_order_of_the_items(capsys):
    def function(x):
        print("item")
        print(int(x))
        return x

    compiled(ms.vmap(function))(ms.Tensor([3, 4]))
    assert capsys.readouterr().out.split() == ["item", "3", "item", "4"]


def test_an_operator_without_a_rule_runs_in_a_loop(monkeypatch):
    monkeypatch.delitem(rules.batching, ge.Cumsum)
    x, mapped = normal(COUNT, 3), compiled(ms.vmap(lambda row: row.exp().cumsum(0)))
    assert_close_in_norm(mapped(ms.Tensor(x)), np.exp(x).cumsum(1))
    assert loops_in(mapped, ms.Tensor(x)) == 1


def test_recursion_runs_in_a_loop():
    def factorial(n):
        return n * factorial(n - 1) if n > 1 else ms.Tensor(1)

    assert compiled(ms.vmap(factorial))(ops.arange(6)).tolist() == [1, 1, 2, 6, 24, 120]


def test_a_custom_rule_gets_one_item_at_a_time():
    class Normalised(nn.Cell):
        def construct(self, x, scale):
            return x * scale

        def bprop(self, x, scale, out, dout):
            return x / x.sum(), x.max()

    gradient = compiled(ms.grad(ms.vmap(Normalised(), (0, None)), (0, 1)))
    args = tensors([[1.0, 3.0], [2.0, 2.0]], 2.0)
    assert [dx.tolist() for dx in gradient(*args)] == [[[0.25, 0.75], [0.5, 0.5]], 5]
    assert loops_in(gradient, *args) == 0


def test_the_tape_finds_the_gradient_rules_of_a_compiled_map():
    mapped = compiled(ms.vmap(lambda row: ops.relu(row) + row.max(axis=0)))
    assert ms.grad(lambda x: mapped(x))(ops.zeros((2, 2))).tolist() == [[2, 0], [2, 0]]


def test_a_later_write_does_not_reach_into_the_map():
    def function(xs, a, b):
        ys = ms.vmap(lambda x: (a if x > 0 else b) * x)(xs)
        a[0] = 0
        return ys, a

    ys, a = compiled(function)(*tensors([1.0, -1.0], [2.0], [3.0]))
    assert (ys.tolist(), a.tolist()) == ([[2], [-3]], [0])


def test_one_compilation_serves_every_count_and_length():
    mapped = ms.jit(
        ms.vmap(ms.grad(lambda row: row.cumsum(0).sin().sum())), backend="numpy", dynamic=1
    )
    for shape in [(3, 4), (6, 2), (5, 7)]:
        x = normal(*shape)
        expected = np.cos(x.cumsum(1))[:, ::-1].cumsum(1)[:, ::-1]
        assert_close_in_norm(mapped(ms.Tensor(x)), expected)
    assert loops_in(mapped, ms.Tensor(x)) == 0


@pytest.mark.parametrize("outer", [ms.jacfwd, ms.jacrev])
def test_a_batch_of_hessians_has_no_loop(outer):
    x = normal(COUNT, 3)
    hessians = compiled(ms.vmap(outer(ms.jacrev(lambda v: (v * v).sum() ** 2))))
    expected = [8 * np.outer(v, v) + 4 * (v @ v) * np.eye(3, dtype=np.float32) for v in x]
    assert_close_in_norm(hessians(ms.Tensor(x)), np.stack(expected))
    assert loops_in(hessians, ms.Tensor(x)) == 0


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["native", "interp"])
@pytest.mark.parametrize("name", ["writes", "gathers", "nested_branches", "shrinking"])
def test_other_back_ends(name, backend):
    function, args = PROGRAMS[name], operands((0, 0))
    expected = item_by_item(function, (0, 0))(*args).asnumpy()
    assert_close_in_norm(compiled(ms.vmap(function), backend)(*args), expected)


def test_large_intermediate_values_run_in_chunks(monkeypatch):
    monkeypatch.setattr(items, "CHUNK_BYTES", 3 * 16 * 16 * 4)
    x, mapped = normal(7, 16), ms.vmap(lambda row: (row[:, None] * row).sum())
    step = compiled(ms.value_and_grad(mapped))
    sums = x.sum(1)
    assert_close_in_norm(step(ms.Tensor(x)), [sums**2, 2 * sums[:, None] * np.ones_like(x)])
    text = str(step.lower(ms.Tensor(x)).ge)
    assert "3x16x16" in text and "7x16x16" not in text


def jacobian_by_rows(function, a, b):
    y, pullback = ms.vjp(function, a, b)
    units = np.eye(y.size, dtype=np.float32).reshape(y.size, *y.shape)
    rows = [pullback(ms.Tensor(unit)) for unit in units]
    return [np.stack(column).reshape(*y.shape, *a.shape) for column in zip(*rows)]


@pytest.mark.slow
@pytest.mark.parametrize("jacobian", [ms.jacrev, ms.jacfwd])
@pytest.mark.parametrize("name", PROGRAMS)
def test_an_eager_jacobian_never_goes_row_by_row(name, jacobian, monkeypatch):
    monkeypatch.delattr(_vmap, "map_items")
    function, args = PROGRAMS[name], operands((None, None))
    assert_close_in_norm(jacobian(function, (0, 1))(*args), jacobian_by_rows(function, *args))


@pytest.mark.parametrize("outer", [ms.jacfwd, ms.jacrev])
def test_an_eager_hessian_in_chunks(outer, monkeypatch):
    monkeypatch.setattr(items, "CHUNK_BYTES", 100)
    monkeypatch.delattr(_vmap, "map_items")
    v = normal(7)
    found = outer(ms.jacrev(lambda v: v * (v * v).mean()))(ms.Tensor(v))
    term = np.eye(7, dtype=np.float32)[:, :, None] * v * 2 / 7
    assert_close_in_norm(found, term + term.transpose(0, 2, 1) + term.transpose(2, 0, 1))


def test_a_hook_sees_each_row_of_an_eager_jacobian():
    seen = []

    def function(x):
        y = x * 2
        y.register_hook(lambda dy: seen.append(dy.tolist()))
        return y * 3

    assert ms.jacrev(function)(ops.ones(2)).tolist() == [[6, 0], [0, 6]]
    assert seen == [[3, 0], [0, 3]]

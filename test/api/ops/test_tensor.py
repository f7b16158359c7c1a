"""The loading of `ops`, conversions of dtypes, and the functions that update a Tensor."""

import copy
import pickle
import sys

import numpy as np
import pytest
from harness import assert_close, normal, shell

import msir as ms
from msir import ops


def test_ops_loads_with_the_first_method_that_needs_it(tmp_path):
    (tmp_path / "lazy.py").write_text(
        "import sys, msir\n"
        "x = msir.jit(lambda x: (x * 2).sum(), backend='numpy')(msir.Tensor([1.0]))\n"
        "print('msir.ops' in sys.modules, msir.jit(lambda x: x.unsqueeze(0), backend='numpy')(x))\n"
    )
    assert shell(f"{sys.executable} lazy.py", tmp_path).stdout == "False [2.]\n"


def test_dtype_conversions():
    assert ms.dtype_to_nptype(ms.float16) is np.float16
    assert [ms.dtype.dtype_to_pytype(dtype) for dtype in (ms.bool_, ms.uint8, ms.half)] == [
        bool,
        int,
        float,
    ]
    assert [ms.pytype_to_dtype(kind) for kind in (int, float, np.int8)] == [
        ms.int64,
        ms.float64,
        ms.int8,
    ]
    assert ms.float32 in ms.dtype.number_type and ms.bool_ not in ms.dtype.number_type


@pytest.mark.parametrize("form", [list, np.float32, ms.Tensor])
def test_a_sparse_product_broadcasts_over_columns_and_not_over_entries(form):
    sparse = ms.COOTensor(ms.Tensor([[0, 1], [1, 0]]), ms.Tensor([2.0, 3.0]), (2, 2))
    assert (sparse * form([1.0, 10.0])).to_dense().tolist() == [[0, 20], [3, 0]]


def test_a_primitive_keeps_its_attributes_through_copies():
    total = ops.ReduceSum().shard(((1, 1),)).recompute().add_prim_attr("keep_dims", True)
    assert pickle.loads(pickle.dumps(total))(ops.ones((2, 3))).tolist() == [[6]]
    assert pickle.loads(pickle.dumps(copy.deepcopy(ops.Neg())))(ms.Tensor(1)) == -1


def test_compiled_updates_reach_parameters():
    batch = normal(4, 2, 3)
    mean, variance, table = (ms.Parameter(ops.ones(2), name) for name in "abc")

    @ms.jit
    def step(x):
        ops.batch_norm(x, mean, variance, None, None, True, 0.25)
        ops.scatter_add(table, ms.Tensor([1, 1]), ms.Tensor([2.0, 3.0]))
        table.mul_(2)

    step(ms.Tensor(batch))
    assert_close(mean, 0.75 + batch.mean((0, 2)) / 4)
    assert_close(variance, 0.75 + batch.var((0, 2), ddof=1) / 4)
    assert table.tolist() == [2, 12]


def test_scalar_operands_may_vary_at_run_time():
    @ms.jit
    def run(x, scalar):
        k = scalar.item()
        return (
            ops.clamp(x, -k, k),
            ops.masked_fill(x, x > 0, k),
            ops.pad(x, (1, 0), value=k),
            ops.leaky_relu(x, k),
            ops.linspace(0, k, 3),
            x.new_full((2,), k),
            x.sub(x, alpha=k),
        )

    x = normal(4)
    for k in np.float32([0.25, 3]):
        expected = (
            x.clip(-k, k),
            np.where(x > 0, k, x),
            np.append(k, x),
            np.where(x > 0, x, k * x),
            np.linspace(0, k, 3, dtype="f4"),
            np.full(2, k),
            x - k * x,
        )
        assert_close(run(ms.Tensor(x), ms.Tensor(k)), expected)


def test_print_shows_each_value_on_every_call(capfd):
    show = ms.jit(lambda x: ops.Print()("x is", x.item()))
    show(ms.Tensor(1))
    show(ms.Tensor(2))
    assert capfd.readouterr().out == "x is\n1\nx is\n2\n"


def test_dynamic_rnn_is_an_lstm_with_gates_i_j_f_o():
    x, weight, bias = normal(3, 1, 2), normal(4, 8), normal(8)
    h, c = normal(1, 2), normal(1, 2, seed=1)
    results = ops.DynamicRNN(forget_bias=1.0)(
        *map(ms.Tensor, (x, weight, bias)), None, ms.Tensor(h[None]), ms.Tensor(c[None])
    )
    for step, given in enumerate(x):
        i, j, f, o = np.split(np.hstack([given, h]) @ weight + bias, 4, 1)
        c = c / (1 + np.exp(-f - 1)) + np.tanh(j) / (1 + np.exp(-i))
        h = np.tanh(c) / (1 + np.exp(-o))
        assert_close([result[step] for result in results[:3]], [h, h, c])

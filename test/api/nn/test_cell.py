"""The expected names and orders are those that MindSpore 2.10 prints for the same Cells."""

import copy
import pickle

import numpy as np
import pytest
from harness import assert_close, normal

import msir as ms
from msir import nn


def one(**options):
    return ms.Parameter(ms.Tensor([1.0]), **options)


def dense():
    return nn.Dense(1, 1, has_bias=False)


def names(cell):
    return [parameter.name for parameter in cell.get_parameters()]


class Mixed(nn.Cell):
    def __init__(self, **options):
        super().__init__(**options)
        self.child, self.late = dense(), None
        self.plain, self.named = one(), one(name="own")
        self.members = ms.ParameterTuple([one(), one(name="member")])
        self.unregistered = [dense(), one()]
        self.listed = nn.CellList([dense()])
        self.late = one()


class Holder(nn.Cell):
    def __init__(self, inner, **options):
        super().__init__(**options)
        self.inner = inner

    def construct(self, x):
        return self.inner(x)


def test_parameters_are_named_by_path_once_their_cell_is_nested():
    own = ["plain", "own", "Parameter$1", "member", "late"]
    assert names(Mixed()) == [*own, "child.weight", "listed.0.weight"]
    assert names(Mixed(auto_prefix=False)) == [*own, "weight", "0.weight"]
    nested = ["plain", "named", "Parameter$1", "member", "late", "child.weight", "listed.0.weight"]
    assert names(Holder(Holder(Mixed()))) == [f"inner.inner.{name}" for name in nested]
    assert names(Holder(Holder(Mixed()), auto_prefix=False)) == [f"inner.{name}" for name in nested]


def test_a_nested_list_keeps_its_names_in_order_as_it_changes():
    cells = Holder(Mixed()).inner.listed
    first, second = cells[0], dense()
    cells.insert(0, second)
    cells.append(dense())
    assert list(cells)[:2] == [second, first]
    assert names(cells) == [f"inner.listed.{n}.weight" for n in range(3)]
    del cells[0]
    cells[1] = second
    assert list(cells) == [first, second]
    assert names(cells) == [f"inner.listed.{n}.weight" for n in range(2)]


def test_a_list_filled_after_it_was_set_has_no_prefix_until_names_collide():
    net = nn.Cell()
    net.first, net.second = nn.CellList(), nn.CellList()
    net.first.append(dense())
    assert list(net.parameters_dict()) == ["0.weight"]
    net.second.append(dense())
    assert list(net.parameters_dict()) == ["first.0.weight", "second.0.weight"]


def test_a_slice_of_a_sequence_runs_in_a_graph_and_renames_nothing():
    net = nn.SequentialCell(nn.Dense(2, 2), nn.Tanh(), nn.Dense(2, 1))
    before, x = names(net), normal(3, 2)
    expected = np.tanh(x) @ net[2].weight.asnumpy().T + net[2].bias.asnumpy()
    assert_close(ms.jit(lambda x: net[1:](x))(ms.Tensor(x)), expected)
    assert names(net) == before


def test_appending_replaces_no_cell_whose_name_is_a_number():
    net = nn.SequentialCell({"1": nn.ReLU()})
    net.append(nn.Tanh())
    assert [cell.cls_name for cell in net] == ["ReLU", "Tanh"]


def test_a_cell_dict_registers_its_cells():
    cells = nn.CellDict({"a": dense(), "relu": nn.ReLU()})
    cells["b"] = dense()
    del cells["a"]
    assert (cells.keys(), names(cells), "a" in cells) == (["relu", "b"], ["b.weight"], False)
    assert_close(ms.jit(lambda x: cells["relu"](x))(ms.Tensor([-1.0, 2.0])), np.float32([0, 2]))


def test_apply_visits_children_first():
    seen = []
    Holder(nn.SequentialCell(nn.ReLU(), dense())).apply(lambda cell: seen.append(cell.cls_name))
    assert seen == ["ReLU", "Dense", "SequentialCell", "Holder"]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_copy_has_its_own_weights_and_keeps_them_tied(duplicate):
    ms.set_context(mode=ms.GRAPH_MODE)
    net = nn.SequentialCell(nn.Dense(1, 1, 2.0, has_bias=False), dense())
    net[1].weight = net[0].weight
    x = ms.Tensor([[1.0]])
    assert net(x).item() == 4
    twin = duplicate(net)
    twin[0].weight.set_data(3.0)
    assert (twin(x).item(), net(x).item(), names(twin)) == (9, 4, names(net))


class Scaling(nn.Cell):
    def __init__(self):
        super().__init__()
        self.weight, self.compiled = ms.Parameter(2.0), ms.jit(self.scale)

    def scale(self, x):
        return x * self.weight


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_copy_does_not_run_what_was_compiled_for_the_original(duplicate, backend):
    net, x = Scaling(), ms.Tensor(3.0)
    assert [net.compiled(x).item() for _ in range(3)] == [6] * 3
    twin = duplicate(net)
    twin.weight.set_data(5.0)
    assert [(twin.compiled(x).item(), net.compiled(x).item()) for _ in range(3)] == [(15, 6)] * 3


def test_a_copy_of_an_lstm_keeps_its_tuples_of_weights():
    net, x = Holder(nn.LSTM(2, 3)), ms.Tensor(normal(4, 1, 2))
    twin = copy.deepcopy(net)
    assert names(twin) == names(net)
    assert not set(map(id, twin.get_parameters())) & set(map(id, net.get_parameters()))
    assert_close(twin(x), net(x), 0)


@pytest.mark.parametrize("way", ["eager", "graph mode", "jit"])
def test_to_float_and_hooks_act_however_the_cell_is_run(way):
    ms.set_context(mode=ms.GRAPH_MODE if way == "graph mode" else ms.PYNATIVE_MODE)
    net = Holder(nn.Dense(1, 1, 2.0, 0.5)).to_float(ms.float16)
    net.register_forward_pre_hook(lambda cell, inputs: inputs[0] + 1)
    handle = net.register_forward_hook(lambda cell, inputs, output: output * inputs[0])
    x = ms.Tensor([[2.0]])
    run = ms.jit(net) if way == "jit" else net
    assert_close(run(x), np.float16([[19.5]]), 0)
    handle.remove()
    assert_close(run(x), np.float16([[6.5]]), 0)
    assert net.inner.weight.dtype == ms.float32


@pytest.mark.parametrize("mode", [ms.GRAPH_MODE, ms.PYNATIVE_MODE])
def test_to_float_casts_operands_that_must_agree(mode):
    class Mixing(nn.Cell):
        def construct(self, x):
            return ms.ops.MatMul()(matrix, x)

    ms.set_context(mode=mode)
    matrix, x = ms.Tensor([[1.0, 2.0]]), ms.Tensor([[3.0], [4.0]])
    assert_close(Mixing().to_float(ms.float16)(x), np.float16([[11]]), 0)


def test_set_train_reaches_compiled_code():
    ms.set_context(mode=ms.GRAPH_MODE)
    ms.set_seed(0)
    net, x = Holder(nn.Dropout(0.75)), ms.ops.ones(4000)
    assert_close(net(x), x, 0)
    first, second = (net.set_train()(x).asnumpy() for _ in range(2))
    assert_close(np.unique(first), np.float32([0, 1 / 0.75]))
    assert abs((first != 0).mean() - 0.75) < 0.03
    assert (first != second).any()


def test_switching_between_training_and_evaluation_compiles_each_once():
    net = Holder(nn.BatchNorm1d(2))
    run = ms.jit(net)
    for mode in False, True, False, True:
        net.set_train(mode)
        run(ms.ops.ones((2, 2)))
    assert len(run.explain().splitlines()) == 2
    assert_close(net.inner.moving_mean, np.float32([0.19, 0.19]))


def test_clones_are_independent():
    original = one(name="w", requires_grad=False)
    same, (zero,) = original.clone(), ms.ParameterTuple([original]).clone("sum", "zeros")
    original.set_data(5.0)
    assert (same.item(), same.name, same.requires_grad) == (1, "w", False)
    assert (zero.item(), zero.name) == (0, "sum.w")


def test_a_parameter_changes_shape_only_when_asked():
    weight = one()
    total = ms.jit(lambda: weight.sum())
    assert total().item() == 1
    with pytest.raises(ValueError, match="cannot store a value of shape"):
        weight.set_data(ms.Tensor([2.0, 3.0]))
    weight.set_data(ms.Tensor([2.0, 3.0]), slice_shape=True)
    assert total().item() == 5


def test_repr_shows_the_tree():
    assert (
        repr(Holder(nn.SequentialCell(nn.ReLU())))
        == "Holder(\n  (inner): SequentialCell(\n    (0): ReLU()\n  )\n)"
    )


@pytest.mark.parametrize("mode", [ms.PYNATIVE_MODE, ms.GRAPH_MODE])
def test_hooks_with_kwargs_see_and_replace_the_keywords(mode):
    class Scale(nn.Cell):
        def construct(self, x, k=1):
            return x * k

    ms.set_context(mode=mode)
    net = Scale()
    net.register_forward_pre_hook(
        lambda _, args, kwargs: ((args[0] + 1,), {"k": kwargs["k"] + 3}), with_kwargs=True
    )
    net.register_forward_hook(lambda _, args, kwargs, y: y + kwargs["k"], with_kwargs=True)
    assert float(net(ms.Tensor(1.0), k=2)) == (1 + 1) * 5 + 5


def test_a_cell_takes_a_keyword_named_cls():
    class Loss(nn.Cell):
        def __init__(self, cls):
            super().__init__()
            self.gain = cls

    assert Loss(cls=0.5).gain == 0.5
    assert ms.ops.partial(dict, func=1)() == {"func": 1}

"""Frozen Parameters, and `data`. The expected values are those of MindSpore 2.10 in eager mode."""

import pytest

import msir as ms
from msir import nn, ops


class Product(nn.Cell):
    def __init__(self):
        super().__init__()
        self.a, self.b = ms.Parameter([2.0]), ms.Parameter([3.0])

    def construct(self, x):
        return (x * self.a * self.b).sum()


@pytest.fixture(params=[ms.PYNATIVE_MODE, ms.GRAPH_MODE], ids=["eager", "graph"])
def mode(request):
    ms.set_context(mode=request.param)


def floats(tensors):
    return [float(tensor) for tensor in tensors]


ONE = ms.Tensor([1.0])
BY_WEIGHTS = {
    "grad": lambda net, ws: ms.grad(net, None, ws)(ONE),
    "of_jit": lambda net, ws: ms.grad(ms.jit(net), None, ws)(ONE),
    "value_and_grad": lambda net, ws: ms.value_and_grad(net, None, ws)(ONE)[1],
    "GradOperation": lambda net, ws: ops.GradOperation(get_by_list=True)(net, ws)(ONE),
    "vjp": lambda net, ws: ms.vjp(net, ONE, weights=ws)[1](ms.Tensor(1.0))[1],
}


@pytest.mark.parametrize("name", BY_WEIGHTS)
def test_requires_grad_holds_from_the_moment_it_is_set(mode, name):
    net = Product()
    weights = net.trainable_params()
    for is_trained, expected in (True, [3, 2]), (False, [0, 2]), (True, [3, 2]):
        net.a.requires_grad = is_trained
        assert floats(BY_WEIGHTS[name](net, weights)) == expected


def test_switching_back_and_forth_compiles_twice():
    net = Product()
    slope = ms.jit(lambda x: ms.grad(net, None, net.a)(x))
    for is_trained in [True, False] * 3:
        net.a.requires_grad = is_trained
        assert float(slope(ONE)) == 3 * is_trained
    assert len(slope.explain().splitlines()) == 2
    for name in "b", "c", "d":
        net.a.name, net.a.requires_grad = name, not net.a.requires_grad
        assert float(slope(ONE)) == 3 * net.a.requires_grad


def test_a_frozen_parameter_has_no_gradient_as_an_input_either(mode):
    net = Product()
    net.a.requires_grad_(False)
    assert floats(ms.grad(ops.mul, (0, 1))(net.a, net.b)) == [0, 2]


def test_momentum_and_decay_still_move_a_frozen_parameter(mode):
    net = Product()
    step = nn.TrainOneStepCell(net, nn.Momentum(net.trainable_params(), 0.1, 0.9, weight_decay=0.1))
    step(ONE)
    net.a.requires_grad = False
    step(ONE)
    assert floats([net.a, net.b]) == pytest.approx([1.3752, 2.3673])


def test_a_callback_freezes_a_parameter_between_the_steps_of_a_model(mode):
    net = Product()
    freeze = ms.train.LambdaCallback(on_train_step_end=lambda _: net.a.requires_grad_(False))
    ms.Model(net, optimizer=nn.SGD(net.trainable_params(), 0.1)).train(1, [ONE, ONE], freeze)
    assert floats([net.a, net.b]) == pytest.approx([2 - 0.3, 3 - 0.2 - 0.17])


@pytest.mark.parametrize(
    ("first", "second", "last", "expected"),
    [(False, False, True, [0, 4]), (True, False, False, [0, 4]), (False, True, True, [3, 4])],
)
def test_freezing_within_a_forward_pass(first, second, last, expected):
    net = Product()

    def twice(x):
        y = net(x)
        net.a.requires_grad = second
        y = y + net(x)
        net.a.requires_grad = last
        return y

    net.a.requires_grad = first
    assert floats(ms.grad(twice, None, [net.a, net.b])(ONE)) == expected


@pytest.fixture(params=["msir", "mindspore"])
def compat(request):
    ms.set_context(compat=request.param)


def test_data_stops_the_gradient_and_value_does_not(mode, compat):
    w = ms.Parameter([2.0])
    assert float(ms.grad(lambda: w * w.data, None, w)()) == 2
    assert float(ms.grad(ms.jit(lambda: w * w.data[0]), None, w)()) == 2
    assert float(ms.grad(lambda: w * w.value(), None, w)()) == 4
    assert float(ms.grad(lambda x: x * x.data)(ms.Tensor([3.0]))) == 3


def set_item(p):
    p.data[0] = 7


WRITES = {
    "item": (set_item, [7, 2]),
    "assign": (lambda p: ops.assign(p.data, p * 3), [3, 6]),
    "copy_": (lambda p: p.data.copy_(ms.Tensor([7.0, 8.0])), [7, 8]),
}


@pytest.mark.parametrize("name", WRITES)
def test_a_write_through_data_reaches_the_parameter_and_leaves_it_trainable(mode, compat, name):
    write, expected = WRITES[name]
    p, q = ms.Parameter([1.0, 2.0]), ms.Parameter([1.0, 2.0])

    def loss():
        write(q)
        return (q * q).sum()

    (ms.jit(write) if ms.get_context("mode") == ms.GRAPH_MODE else write)(p)
    assert ms.grad(loss, None, q)().tolist() == [2 * value for value in expected]
    assert p.tolist() == q.tolist() == expected


def test_data_follows_its_parameter(compat):
    p = ms.Parameter([1.0, 2.0], "p")
    held, doubled = p.data, ms.jit(lambda x: x * 2)
    ops.assign_add(p, 1)
    assert (held.tolist(), doubled(held).tolist()) == ([2, 3], [4, 6])
    p.data -= 1
    assert p.tolist() == [1, 2]


def test_numpy_shares_the_memory_of_data_in_a_mindspore_program():
    ms.set_context(compat="mindspore")
    p = ms.Parameter([1.0, 2.0])
    p.data.asnumpy()[0] = 5
    assert p.tolist() == [5, 2]


def test_data_still_answers_for_the_members_of_its_parameter():
    p = ms.Parameter([1.0], "p")
    p.data.set_data(ms.Tensor([5.0]))
    assert (p.data.name, p.tolist()) == ("p", [5])

"""What `jit` gives behaves as the function, method or Cell that it stands for."""

import copy
import gc
import inspect
import pickle
import weakref

import numpy as np
import pytest
from harness import shell

import msir as ms
from msir import nn


@pytest.fixture(autouse=True)
def quick_back_end(restored_settings):
    ms.set_context(backend="interp")


class Gain(nn.Cell):
    def __init__(self, gain):
        super().__init__()
        self.gain = ms.Parameter(float(gain))

    @ms.jit
    def construct(self, x, offset=0):
        """Scale and shift."""
        return x * self.gain + offset


class PlainGain:
    def __init__(self, gain):
        self.gain, self.myself = ms.Parameter(float(gain)), self

    @ms.jit
    def __call__(self, x):
        return x * self.myself.gain


@ms.jit
def triple(x):
    return x * 3


@pytest.mark.parametrize("kind", [Gain, PlainGain])
@pytest.mark.parametrize("through", [lambda net: net, ms.grad], ids=["call", "grad"])
def test_a_dropped_object_is_freed_with_its_weights(kind, through):
    net = kind(2)
    assert float(through(net)(ms.Tensor(1.0))) == 2
    references = [weakref.ref(net), weakref.ref(net.gain)]
    del net
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_each_of_many_objects_is_compiled_once():
    class Shift:
        def __init__(self, by):
            self.by = by

        @ms.jit
        def apply(self, x):
            return x + self.by

    shifts = [Shift(by) for by in range(70)]
    for _ in range(2):
        assert [int(shift.apply(ms.Tensor(0))) for shift in shifts] == list(range(70))
    assert Shift.apply.explain().splitlines()[-1].startswith("70: ")


def test_an_object_with_slots_has_its_own_compilation():
    class Shift:
        __slots__ = ("by",)

        @ms.jit
        def apply(self, x):
            return x + self.by

    first, second = Shift(), Shift()
    first.by, second.by = 1, 2
    assert [int(shift.apply(ms.Tensor(0))) for shift in (first, second, first)] == [1, 2, 1]


@pytest.mark.parametrize("kind", [Gain, PlainGain])
@pytest.mark.parametrize("twin_of", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_copy_uses_its_own_weights(kind, twin_of):
    net = kind(2)
    net(ms.Tensor(1.0))
    twin = twin_of(net)
    twin.gain.set_data(5.0)
    assert [float(each(ms.Tensor(1.0))) for each in (twin, net)] == [5, 2]


def test_a_shallow_copy_reads_its_own_attributes():
    net = Gain(2)
    net(ms.Tensor(1.0))
    twin = copy.copy(net)
    twin.gain = ms.Parameter(5.0)
    assert [float(each(ms.Tensor(1.0))) for each in (twin, net)] == [5, 2]


def test_functions_methods_and_cells_can_be_pickled(monkeypatch):
    x = ms.Tensor(2.0)
    for function, expected in [(triple, 6), (Gain(4).construct, 8), (ms.jit(nn.ReLU()), 2)]:
        function(x)
        assert float(pickle.loads(pickle.dumps(function))(x)) == expected
    assert pickle.loads(pickle.dumps(triple)) is triple


def test_a_bound_method_has_its_signature_name_and_docstring():
    method = Gain(1).construct
    assert str(inspect.signature(method)) == "(x, offset=0)"
    assert (method.__name__, method.__doc__) == ("construct", "Scale and shift.")


@pytest.mark.parametrize("make", [nn.ReLU, lambda: Gain(1)])
def test_a_compiled_cell_follows_its_hooks_and_precision(make):
    net, x = make(), ms.Tensor([2.0])
    compiled = ms.jit(net)
    handle = net.register_forward_hook(lambda cell, inputs, output: output * 7)
    assert compiled(x).tolist() == [14]
    handle.remove()
    assert compiled(x).tolist() == [2]
    net.to_float(ms.float16)
    assert compiled(x).dtype == net(x).dtype


def test_a_compiled_cell_runs_its_own_call_method():
    class Negated(nn.ReLU):
        def __call__(self, x):
            return -super().__call__(x)

    assert ms.jit(Negated())(ms.Tensor([2.0])).tolist() == [-2]


def test_a_script_may_change_directory(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/train.py").write_text(
        "import os, sys, mindspore as ms\n"
        "os.chdir('project')\n"
        "print(ms.jit(lambda x: x + 1)(ms.Tensor(1)), sys.argv[0], os.path.isabs(__file__))\n"
    )
    printed = shell("ms-run --backend interp project/train.py", tmp_path).stdout
    assert printed.split() == ["2", "project/train.py", "True"]


def swapped_rows(x, n):
    previous, current = x.copy(), x * 0
    for _ in range(n):
        for j in range(1, x.shape[0]):
            if previous[j] > 2:
                current[j] = previous[j] + current[j - 1]
            else:
                current[j] = previous[j - 1]
        previous, current = current, previous
    return previous


def rotated_rows(x, n):
    a, b, c = x.copy(), x + 1, x + 2
    for _ in range(n):
        for j in range(x.shape[0]):
            c[j] = a[j] + b[j]
        a, b, c = b, c, a
    return b


def rows_that_become_one(x, n):
    previous, current = x.copy(), x * 0
    for step in range(n):
        for j in range(1, x.shape[0]):
            current[j] = previous[j - 1] + 1
        previous, current = (current, previous) if step < 1 else (current, current)
    return previous


@pytest.mark.parametrize("function", [swapped_rows, rotated_rows, rows_that_become_one])
def test_a_write_to_one_of_several_rows_costs_one_element(function):
    x = np.arange(40) % 5
    compiled = ms.jit(function, backend="native")
    assert compiled(ms.Tensor(x), ms.Tensor(4)).tolist() == function(x, 4).tolist()
    module = compiled.lower(ms.Tensor(x), ms.Tensor(4)).loop
    innermost = [op for op in module.walk() if op.name == "scf.while"][-1]
    assert not [op for op in whole_rows(innermost) if not is_alone_under_a_condition(op)]


def whole_rows(root):
    for op in root.walk():
        is_kernel = op.name == "loop.parallel" and op.extents == (40,)
        if is_kernel or (op.name == "loop.copy" and op.operands[0].type.get_shape() == (40,)):
            yield op


def is_alone_under_a_condition(op):
    return op.parent_op().name == "scf.if" and len(op.parent.ops) == 2

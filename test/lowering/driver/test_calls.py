"""Later calls reuse memory and prepared weights, and must act as the first does."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import assert_close, normal

import msir as ms
from msir import ops
from msir.runtime.tensor import spec_of_tensor, wrap
from msir.runtime.tensor.graph import Graph, building, new_block


def warmed(function, *arguments):
    compiled = ms.jit(function)
    for _ in range(3):
        compiled(*arguments)
    return compiled


@pytest.mark.parametrize(
    "backend", [pytest.param("interp", marks=pytest.mark.slow), "numpy", "native"], indirect=True
)
def test_what_is_prepared_from_a_weight_follows_it(backend):
    weight, x = ms.Parameter(ms.Tensor(normal(70, 40))), normal(50, 40)
    function = warmed(lambda x: x @ ops.exp(weight).T, ms.Tensor(x))
    for seed in (1, 2):
        weight.set_data(ms.Tensor(new := normal(70, 40, seed=seed)))
        for _ in range(2):
            assert_close(function(ms.Tensor(x)), x @ np.exp(new).T, scale=abs(x) @ np.exp(new).T)


def test_an_argument_may_be_a_view(backend):
    x = normal(6, 6)
    function = warmed(lambda x: (x + 1, x.sum(0)), ms.Tensor(x))
    for view, expected in [(ms.Tensor(x).T, x.T), (ms.Tensor(x)[::-1], x[::-1]), (ms.Tensor(x), x)]:
        shifted, sums = function(view)
        assert_close(shifted, expected + 1)
        assert_close(sums, expected.sum(0))


def test_another_type_of_argument_compiles_again(backend):
    function = warmed(lambda x: x * 2, ms.Tensor([1.0, 2.0]))
    for x in (np.float32([1, 2, 3]), np.int32([1, 2]), np.float32([[1, 2]]), np.float32([3, 4])):
        np.testing.assert_array_equal(function(ms.Tensor(x)).asnumpy(), x * 2, strict=True)


def test_a_call_that_fails_leaves_the_next_ones_right(backend):
    weight = ms.Parameter(ms.Tensor([1.0, 2.0]))
    function = warmed(lambda at: (weight * weight)[at], ms.Tensor(0))
    for value in (3.0, 4.0):
        weight.set_data(ms.Tensor([1.0, value]))
        with pytest.raises(IndexError):
            function(ms.Tensor(2))
        assert [float(function(ms.Tensor(1))) for _ in range(2)] == [value * value] * 2


def test_the_tape_sees_a_later_call(backend):
    square = warmed(lambda x: x * x, ms.Tensor(1.0))
    assert float(ms.grad(lambda x: square(x))(ms.Tensor(3.0))) == 6


def test_a_later_call_inside_a_graph_joins_it(backend):
    weight = ms.Parameter(2.0)
    inner = warmed(lambda x: x * weight, x := ms.Tensor(3.0))
    outer = warmed(lambda: inner(x) + 1)
    weight.set_data(5.0)
    assert float(outer()) == 16


def test_other_arguments_are_bound_as_python_does(backend):
    x, y = ms.Tensor(5.0), ms.Tensor(3.0)
    function = warmed(lambda a, b=1, *, scale=1: (a - b) * scale, x, y)
    found = function(x), function(x, y, scale=2), function(b=x, a=y), function(x, x), function(x, y)
    assert [*map(float, found)] == [4, 4, -2, 0, 2]
    with pytest.raises(TypeError):
        function(x, y, y)


def test_a_method_follows_its_object(backend):
    @ms.jit_class
    class Scaling:
        def __init__(self, factor):
            self.weight = ms.Parameter(factor)

        @ms.jit
        def apply(self, x):
            return x * self.weight

    double, triple, x = Scaling(2.0), Scaling(3.0), ms.Tensor(1.0)
    held = double.apply
    found = [float(each.apply(x)) for each in [double] * 3 + [triple] * 3 + [double]]
    assert [*found, float(held(x))] == [2, 2, 2, 3, 3, 3, 2, 2]


def test_results_share_memory_with_nothing(backend):
    x, y = normal(3, 4), normal(4, 3)
    inputs = ms.Tensor(x), ms.Tensor(y)
    function = warmed(lambda x, y: (ops.tanh(x * y.T + 1), x.T + 1, x), *inputs)
    first = function(*inputs)
    function(*(tensor * 2 for tensor in inputs))
    assert_close([*first, *inputs], [np.tanh(x * y.T + 1), x.T + 1, x, x, y])


def test_the_warning_of_many_compilations_names_the_callers_line():
    function = ms.jit(lambda x, k: x + k, backend="interp")
    with pytest.warns(RuntimeWarning, match="has been compiled") as warned:
        for k in range(30):
            function(ops.ones(2), k), function(ops.ones(2), k)
    assert [warning.filename for warning in warned] == [__file__]


def test_a_tensor_that_is_left_over_from_a_graph_is_refused(backend):
    function = warmed(lambda x: x == x + 1, ms.Tensor([1.0, 2.0]))
    written = ms.Tensor([1.0, 2.0])
    with building(graph := Graph(new_block([spec_of_tensor(written)]))):
        made = wrap(graph.block.args[0])
        written += made
    for leftover in (made, written):
        with pytest.raises(RuntimeError, match="left over"):
            function(leftover)
        with pytest.raises(RuntimeError, match="left over"):
            ms.Tensor([1.0, 2.0]).assign_value(leftover)


@pytest.mark.parametrize("name", ["numpy", "native"])
def test_a_call_may_start_while_another_runs(name):
    ms.set_context(backend=name)
    function = warmed(lambda x: ops.tanh(x * x + 1), ms.Tensor(normal(9000)))

    def calls(seed):
        x = normal(9000, seed=seed)
        assert_close([function(ms.Tensor(x)) for _ in range(200)], [np.tanh(x * x + 1)] * 200)

    with ThreadPoolExecutor(4) as pool:
        [*pool.map(calls, range(4))]


def test_an_error_of_the_program_is_raised_after_one_run(backend, capsys):
    def checked(x):
        print("ran")
        if x < 0:
            raise RuntimeError("negative")
        return x

    function = warmed(checked, ms.Tensor(1.0))
    with pytest.raises(RuntimeError, match="negative"):
        function(ms.Tensor(-1.0))
    assert capsys.readouterr().out == "ran\n" * 4


def test_numpy_neither_warns_nor_loses_the_callers_settings(backend):
    function = warmed(lambda x: ops.log(x) + 1, ms.Tensor([1.0, 1.0]))
    with np.errstate(all="raise"):
        assert_close(function(ms.Tensor([0.0, -1.0])), np.float32([-np.inf, np.nan]))
        assert np.geterr()["divide"] == "raise"


def test_a_later_call_follows_the_syntax_level(backend):
    function = warmed(lambda x: x + 1, x := ms.Tensor(1.0))
    ms.set_context(jit_syntax_level=ms.STRICT)
    function(x)
    assert function.explain().endswith("the syntax level changed")

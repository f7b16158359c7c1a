"""Loop rolling falls back on unrolling when the program needs constants, and for nothing else."""

import numpy as np
import pytest

import msir as ms
from msir import ops
from msir.dialects.diagnostics import render
from msir.lowering.python import control
from msir.lowering.python.state import EvaluatorState

LENGTH = 40


def slices_by_the_index(x):
    total = x[0] * 0
    for i in range(LENGTH):
        total = total + x[:i].sum()
    return total


def grows_a_tensor(x):
    for _ in range(LENGTH):
        x = ops.concat([x, x[:1] + 1])
    return x


def catches_a_division(x):
    for i in range(LENGTH):
        try:
            x = x + 12 // (i % 4)
        except ZeroDivisionError:
            x = x - 1
    return x


def carries_a_huge_int(x):
    power = 2**70
    for _ in range(LENGTH):
        x, power = x + 1, power * 2
    return x + power % 7


def carries_a_cyclic_list(x):
    for _ in range(LENGTH):
        x, ring = x + 1, []
        ring.append(ring)
    return x


def uses_the_count_as_a_shape(x):
    count = 0
    for _ in range(LENGTH):
        x, count = x + 1, count + 1
    return x + ops.ones((count,)).sum()


def adds_the_index(x):
    for i in range(LENGTH):
        x = x + i
    return x


def ramp():
    return ms.Tensor(np.arange(LENGTH, dtype=np.float32))


@pytest.mark.parametrize(
    "function",
    [
        slices_by_the_index,
        grows_a_tensor,
        catches_a_division,
        carries_a_huge_int,
        carries_a_cyclic_list,
        uses_the_count_as_a_shape,
    ],
)
def test_a_loop_that_needs_constants_is_unrolled(function):
    compiled = ms.jit(function, backend="numpy")
    np.testing.assert_array_equal(compiled(ramp()).asnumpy(), function(ramp()).asnumpy())


def test_a_refusal_after_a_rolled_loop_keeps_its_type_and_message():
    with pytest.raises(TypeError, match="needs a constant") as caught:
        ms.jit(lambda x: adds_the_index(x).asnumpy(), backend="interp")(ramp())
    assert type(caught.value) is TypeError
    assert render(caught.value).startswith(f"{__file__}:")


def test_a_bug_in_loop_rolling_is_not_hidden_by_unrolling(monkeypatch):
    def broken(*args):
        raise KeyError("a bug")

    monkeypatch.setattr(EvaluatorState, "while_", broken)
    with pytest.raises(KeyError, match="a bug"):
        ms.jit(adds_the_index, backend="interp")(ramp())


def test_a_failed_invariant_is_not_taken_for_the_programs_error(monkeypatch):
    def guarded(x):
        try:
            if x[0] > 0:
                return [][0]
        except AssertionError:
            pass
        return x

    # With no op emitted for the IndexError, the compiler's own assertion about that op fails.
    monkeypatch.setattr(control.dispatch, "apply_all", _without_asserts(control.dispatch.apply_all))
    with pytest.raises(AssertionError):
        ms.jit(guarded, backend="interp")(ramp())


def _without_asserts(apply_all):
    def apply(operator, *args, **kwargs):
        return () if operator is control.ge.Assert else apply_all(operator, *args, **kwargs)

    return apply

"""The compiler ends: fixed points converge or are bounded, and known lengths are refused at once."""

import collections
import functools
import itertools
import math
import operator

import numpy as np
import pytest
from python.comparison import assert_as_in_cpython

import msir as ms
from msir.dialects.diagnostics import is_refusal, render
from msir.lowering.python import control, state

FRESH = [
    lambda x: ms.ops.zeros(3, ms.int64),
    lambda x: ms.Tensor([7, 8, 9]),
    lambda x: x.copy(),
    lambda x: x[:],
    lambda x: x,
    lambda x: x.copy() if x[0] > 0 else ms.Tensor([7, 8, 9]),
]


@pytest.mark.parametrize("fresh", FRESH)
@pytest.mark.parametrize("is_constant", [False, True])
def test_a_buffer_is_written_and_then_rebound(fresh, is_constant):
    def program(n, x):
        total, buffer, spare = x * 0, x + 1, [x + 2]
        for _ in range(40 if is_constant else n):
            buffer[0] += 1
            spare[0][1] += 2
            total = total + buffer + spare[0]
            spare[0] = buffer = fresh(x)
        buffer[2] = 0
        return total, buffer, spare

    assert_as_in_cpython(program, (0, 1, 3))


def test_a_loop_that_does_not_settle_in_time_is_refused(monkeypatch):
    def shifts(n):
        a = b = c = d = 0
        for _ in range(n):
            a, b, c, d = b, c, d, d + 1
        return a

    assert ms.jit(shifts, backend="interp")(ms.Tensor(5)) == 2
    monkeypatch.setattr(control, "_MAX_ROUNDS", 3)
    with pytest.raises(TypeError, match="unsettled after 3 evaluations") as caught:
        ms.jit(shifts, backend="numpy")(ms.Tensor(5))
    assert render(caught.value).startswith(f"{__file__}:{shifts.__code__.co_firstlineno + 2}:")


HUGE = 10**9


def appends(x):
    found = []
    for k in range(HUGE):
        found.append(k)


EXCESSIVE = [
    appends,
    lambda x: [k for k in range(HUGE)],
    lambda x: [x + k for k in range(10**30)],
    lambda x: {k: x for k in range(HUGE) if k % 2},
    lambda x: {k for k in reversed(range(HUGE))},
    lambda x: [k for k, _ in enumerate(range(HUGE))],
    lambda x: [a + b for a in range(10**5) for b in range(10**5)],
    lambda x: [[0 for _ in range(10**5)] for _ in range(10**5)],
    lambda x: sum(range(HUGE)),
    lambda x: sum(k * k for k in range(HUGE)),
    lambda x: tuple(k for k in range(10**6)),
    lambda x: b"a" * HUGE,
    lambda x: collections.deque([1]) * HUGE,
    lambda x: sorted(range(HUGE)),
    lambda x: max(map(abs, range(HUGE))),
    lambda x: list(filter(None, range(HUGE))),
    lambda x: [*zip(range(HUGE), itertools.count())],
    lambda x: dict(zip(range(HUGE), range(HUGE))),
    lambda x: print(*range(HUGE)),
    lambda x: list(itertools.repeat(x)),
    lambda x: list(itertools.cycle("ab")),
    lambda x: list(itertools.islice(itertools.count(), HUGE)),
    lambda x: list(itertools.chain("a", range(HUGE))),
    lambda x: list(itertools.product(range(10**5), repeat=2)),
    lambda x: list(itertools.permutations(range(20))),
    lambda x: ",".join(map(str, range(HUGE))),
    lambda x: [].extend(range(HUGE)),
    lambda x: collections.deque(range(HUGE), 1),
    lambda x: functools.reduce(operator.add, range(HUGE)),
    lambda x: math.fsum(range(HUGE)),
    lambda x: np.array(range(HUGE)),
    lambda x: 0.5 in range(HUGE),
    lambda x: x[0] in range(HUGE),
    lambda x: range(HUGE),
]


@pytest.mark.parametrize("function", EXCESSIVE)
def test_a_known_excessive_length_is_refused_in_few_steps(function, monkeypatch):
    monkeypatch.setattr(state, "MAX_STEPS", 20_000)
    with pytest.raises(
        Exception, match="cannot be made at compile time|would be unrolled"
    ) as caught:
        ms.jit(function)(ms.Tensor([1, 2]))
    assert is_refusal(caught.value) and render(caught.value).startswith(f"{__file__}:")


def test_a_huge_range_is_fine_where_few_items_are_drawn():
    def program(n, x):
        huge = range(HUGE)
        for k in huge:
            if k > 2:
                break
        firsts = list(itertools.islice(huge, 2)), next(reversed(huge)), list(zip("a", huge))
        firsts += ([b for a in range(2100) for b in range(2100 * (a == 0))][-1],)
        return k, firsts, len(huge), huge[-1], 7 in huge, huge.index(9), all(huge)

    assert_as_in_cpython(program, (0,))

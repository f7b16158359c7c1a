"""The algebra and the prover of extents, against Python's own ints."""

import itertools
import operator
import random

import numpy as np
import pytest

from msir.dialects.symbolic import (
    Dim,
    Origin,
    ShapeEnv,
    ShapeMismatch,
    Symbol,
    Undecided,
    bind,
    evaluate,
    guarding,
    identical,
    known_at_most,
    maximum,
    minimum,
    polynomial_of,
    upper_bound,
)

COMPARISONS = (operator.lt, operator.le, operator.eq, operator.ne, operator.ge, operator.gt)
POINTS = [*itertools.product(range(2, 14), repeat=2)]


def symbols(*hints):
    env = ShapeEnv()
    return env, *(Dim(env.declare(Symbol(2, hint=hint)), env) for hint in hints)


def expression(rng, depth):
    """A function of two extents, given `min` and `max` for them."""
    if not depth:
        number = rng.randint(-3, 5)
        return rng.choice([lambda a, b, _: a, lambda a, b, _: b, lambda a, b, _: number])
    left, right = (expression(rng, rng.randrange(depth)) for _ in range(2))
    divisor, kind = rng.choice([2, 3, 4, -2]), rng.randrange(7)

    def apply(a, b, extremes):
        x, y = left(a, b, extremes), right(a, b, extremes)
        if kind >= 5:
            return extremes[kind - 5](x, y)
        return (x + y, x - y, x * y, x // divisor, x % divisor)[kind]

    return apply


def drawn(seed, count=2):
    rng = random.Random(seed)
    return rng, *(expression(rng, 3) for _ in range(count))


def test_arithmetic_and_proofs_hold_at_every_point():
    proved = 0
    for seed in range(400):
        (_, f, g), (_, a, b) = drawn(seed), symbols(5, 8)
        x, y = (function(a, b, (minimum, maximum)) for function in (f, g))
        is_proved = known_at_most(x, y)
        proved += is_proved
        for m, n in POINTS:
            assert evaluate(x, {"s0": m, "s1": n}) == f(m, n, (min, max)), seed
            assert not is_proved or f(m, n, (min, max)) <= g(m, n, (min, max)), seed
    assert proved > 100


def test_a_guarded_answer_is_right_wherever_the_guards_hold():
    for seed in range(250):
        rng, *functions = drawn(seed, 4)
        hints = rng.choice(POINTS)
        env, a, b = symbols(*hints)
        questions = [(rng.choice(COMPARISONS), *pair) for pair in (functions[:2], functions[2:])]

        def answers(a, b, extremes, questions=questions):
            return [ask(f(a, b, extremes), g(a, b, extremes)) for ask, f, g in questions]

        with guarding(lambda: None):
            guarded = answers(a, b, (minimum, maximum))
        admitted = []
        for point in POINTS:
            try:
                bind(env, [(a + 0, b + 0)], [point])
            except ShapeMismatch:
                continue
            admitted.append(point)
            assert answers(*point, (min, max)) == guarded, seed
        assert hints in admitted, seed


def test_the_spellings_of_a_quotient_meet():
    _, h = symbols(9)
    assert identical(-(-h // 2), (h + 2 - 3) // 2 + 1)
    assert identical(h // 2 // 3, h // 6)
    assert identical((h - 1) * (h + 2) * 6 // ((h - 1) * 3), 2 * h + 4)


def test_equal_hints_alone_do_not_unify_symbols():
    env, a, b = symbols(8, 8)
    assert not identical(a, b) and a != b
    assert bind(env, [(a, b)], [(3, 4)]) == {"s0": 3, "s1": 4}


def test_an_equality_with_a_quotient_leaves_a_symbol_free():
    env, h = symbols(12)
    with guarding(lambda: None):
        assert h // 4 * 4 == h
    assert evaluate(h // 4, bind(env, [(h,)], [(20,)])) == 5
    with pytest.raises(ShapeMismatch):
        bind(env, [(h,)], [(22,)])


@pytest.mark.parametrize("use", [int, float, str, hash, range, np.array, "{:3}".format])
def test_any_other_use_specialises(use):
    env, a = symbols(7)
    with guarding(lambda: None):
        assert np.all(use(a) == use(7))
    with pytest.raises(ShapeMismatch):
        bind(env, [(a,)], [(8,)])


def test_an_extent_from_data_has_a_bound_and_no_hint():
    env, a = symbols(7)
    n = Dim(env.declare(Symbol(0, polynomial_of(a * 3), origin=Origin.DATA)), env)
    assert identical(upper_bound(2 * n + 1), 6 * a + 1) and identical(upper_bound(a - n), a)
    with guarding(lambda: None), pytest.raises(Undecided):
        bool(n > 4)

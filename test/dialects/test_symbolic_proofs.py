"""What the prover claims of random expressions, against their values at every small size."""

import random
from itertools import product

import pytest

from msir.dialects.symbolic import (
    Dim,
    Origin,
    ShapeEnv,
    Symbol,
    evaluate,
    guarding,
    known_at_most,
    maximum,
    minimum,
    polynomial_of,
    proved_at_most,
    require_equal,
    upper_bound,
)


def expression(draw, leaves, depth):
    if not depth:
        return draw.choice([*leaves, *leaves, draw.randint(-3, 4)])
    a, b = (expression(draw, leaves, draw.randrange(depth)) for _ in range(2))
    forms = [
        lambda: a + b,
        lambda: a - b,
        lambda: a * b,
        lambda: a // draw.randint(2, 4),
        lambda: a % draw.randint(2, 4),
        lambda: a // maximum(b, 1),
        lambda: minimum(a, b),
        lambda: maximum(a, b),
    ]
    return draw.choice(forms)()


def check(seed):
    """The ranges narrow after the expressions are built, as they do when guards are added."""
    draw, env = random.Random(seed), ShapeEnv()
    a, b = (Dim(env.declare(Symbol(hint=draw.randint(0, 6))), env) for _ in range(2))
    n = Dim(env.declare(Symbol(0, polynomial_of(a), origin=Origin.DATA)), env)
    claims = [expression(draw, (a, b, n), 3) for _ in range(8)]
    with guarding(lambda: None):
        for _ in range(draw.randint(0, 3)):
            bool(expression(draw, (a, b), 1) >= draw.randint(0, 4))
    sizes = (dict(zip(("s0", "s1", "n0"), values)) for values in product(range(8), repeat=3))
    admitted = [v for v in sizes if v["n0"] <= v["s0"] and env.violation(v) is None]
    for claim in claims:
        values = [evaluate(claim, sizes) for sizes in admitted]
        assert not proved_at_most(min(values) + 1, claim), (seed, claim)
        assert not proved_at_most(claim, max(values) - 1), (seed, claim)
        if type(claim) is Dim and env.facts.bound(claim.polynomial, True, (Origin.DATA,)):
            bound = upper_bound(claim)
            assert all(evaluate(bound, v) >= y for v, y in zip(admitted, values)), (seed, claim)


@pytest.mark.parametrize("first", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (25, 50))])
def test_nothing_false_is_proved(first):
    for seed in range(first, first + 25):
        check(seed)


def test_a_factor_that_is_zero_proves_nothing_of_the_other_terms():
    env = ShapeEnv()
    a, b = (Dim(env.declare(Symbol(2, hint=hint)), env) for hint in (5, 4))
    zero = b * minimum(a - 3, 0)
    with guarding(lambda: None):
        assert a >= 3
        assert not known_at_most(1, zero) and not known_at_most(zero, -1)
        assert require_equal(zero, 0)


def test_nested_quotients_are_proved_by_cases():
    """The last position of `x[::2][n // 4 :: 2]`, where `n` is the length of `x[::2]`."""
    env = ShapeEnv()
    extent = Dim(env.declare(Symbol(1, hint=9)), env)
    n = (extent + 1) // 2
    last = 2 * (n // 4 + 2 * (-((n // 4 - n) // 2) - 1))
    assert proved_at_most(last + 1, extent) and not proved_at_most(last + 2, extent)


def test_a_guard_bounds_one_factor_of_a_product():
    env = ShapeEnv()
    a, b, c = (Dim(env.declare(Symbol(2, hint=3)), env) for _ in range(3))
    with guarding(lambda: None):
        assert a + c <= 10
    assert known_at_most(0, b * (12 - a - c)) and not known_at_most(0, b * (9 - a - c))


def test_a_guard_bounds_a_factor_beside_a_constant():
    """The length of `x.reshape(-1)[::2]`, where a guard alone keeps an extent of `x` positive."""
    env = ShapeEnv()
    a, b, c = (Dim(env.declare(Symbol(2, hint=3)), env) for _ in range(3))
    with guarding(lambda: None):
        assert a + c <= 10
    size = b * (12 - a - c)
    assert known_at_most(2, -(-size // 2)) and not known_at_most(3, -(-size // 2))

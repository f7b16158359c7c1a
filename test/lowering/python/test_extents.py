"""Python code on symbolic extents. Expected values are CPython's, on plain ints."""

import math
import operator
import random
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from python.extent_programs import compare, plain, source_of

import msir as ms
from msir import Tensor, ops
from msir.dialects.symbolic import Dim, ShapeEnv, Symbol, evaluate, guarding
from msir.lowering.python import ratios


@pytest.fixture
def modules():
    known = set(sys.modules)
    yield sys.modules
    for name in [name for name in sys.modules if name.startswith("extents_") and name not in known]:
        del sys.modules[name]


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(n, marks=pytest.mark.slow) for n in range(6, 80))]
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_generated_programs_do_what_cpython_does(seed, modules):
    compare(source_of(seed), f"extents_{seed}", modules)


CONSTANTS = [0.5, 0.1, 0.3, 0.7, 0.875, 1.1, 1.4, 1 / 3, 2.0, 3, 32, 49, -0.35, -2.5, 0.07]
STEPS = [int, round, math.floor, math.ceil]


@pytest.mark.parametrize("seed", range(4))
def test_a_ratio_gives_the_number_that_floats_give_wherever_its_guards_hold(seed):
    rng, checked = random.Random(seed), 0
    for _ in range(40):
        functions = [operator.mul, operator.truediv, operator.add, operator.sub]
        steps = [
            (rng.choice(functions[: 2 + 2 * at]), rng.choice(CONSTANTS))
            for at in range(rng.randint(1, 3))
        ]
        env, last, limit = ShapeEnv(), rng.choice(STEPS), rng.choice(CONSTANTS) * 7
        ratio = ratios.ratio_of(Dim(env.declare(Symbol(hint=rng.randint(2, 99))), env))
        with guarding(lambda: None):
            for function, constant in steps:
                ratio = ratios.combined(
                    function, ratio, ratios.ratio_of(constant)
                ) or ratios.scaled(ratio, constant, 1 if function is operator.mul else -1)
            extent, bound = ratios.rounded(ratio, last), ratios.ratio_of(limit)
            is_less = bound and ratios.compared(operator.lt, ratio, bound) if seed % 2 else None
        for n in range(500) if extent is not None and [*env.facts.symbols] == ["s0"] else ():
            if env.violation({"s0": n}) is None:
                value, checked = n, checked + 1
                for function, constant in steps:
                    value = function(value, constant)
                assert evaluate(extent, {"s0": n}) == last(value), (steps, last, n)
                assert is_less in (None, value < limit), (steps, limit, n)
    assert checked > 3000


@ops.constexpr
def doubled(shape):
    return tuple(2 * n if type(n) is int else -1 for n in shape)


@dataclass
class Size:
    rows: int


def formatted(x):
    return "%d rows of %s" % (len(x), x.shape[1:])  # noqa: UP031


def safely_divided(x):
    try:
        return x.sum() * (1 / (len(x) - 1))
    except ZeroDivisionError:
        return x.sum()


def counted(x):
    total, i = x[0] * 0, 0
    while i < len(x):
        total, i = total + x[i], i + 1
    for j in range(2, x.shape[1] - 3):
        total = total * 0.5 + j
    return total


IDIOMS = {
    "loops": counted,
    "scale": lambda x: x[: int(x.shape[0] * 0.875)],
    "tenth": lambda x: x[: int(0.3 * x.shape[0])],
    "half": lambda x: ops.ones((int(x.shape[0] / 2), int(float(x.shape[1]) * 1.5 + 0.5))),
    "ceil": lambda x: ops.ones(math.ceil(x.shape[0] / 32) * 32),
    "stride": lambda x: ops.ones(math.ceil(x.shape[0] * 0.75 / 8) * 8),
    "round": lambda x: (ops.ones(round(x.shape[0] / 2)), round(x.shape[1] * 0.1)),
    "np.prod": lambda x: (x.reshape(-1, np.prod(x.shape[1:])) / np.prod(x.shape), np.prod(x.shape)),
    "int of np.prod": lambda x: x.reshape(int(np.prod(x.shape))),
    "float comparison": lambda x: x + 1 if x.shape[0] / 2 > 1.5 else x[0],
    "constexpr": lambda x: ops.ones(doubled(x.shape)),
    "record": lambda x: Size(len(x)),
    "format": formatted,
    "try": safely_divided,
}
SIZES = [(9, 4), (10, 5), (33, 15), (70, 25), (35, 6), (64, 7)]


def explained(function, shapes):
    compiled = ms.jit(function, backend="interp")
    for shape in shapes:
        x = Tensor(np.arange(math.prod(shape), dtype=np.float32).reshape(shape) % 7 - 3)
        found, expected = compiled(x), function(x)
        assert plain(getattr(found, "rows", found)) == plain(getattr(expected, "rows", expected))
    return [line for line in compiled.explain().splitlines() if "its schedule" not in line]


@pytest.mark.parametrize("name", IDIOMS)
def test_a_common_idiom_stays_symbolic(name):
    _, second = explained(IDIOMS[name], SIZES)
    assert "compiled for the shapes [s0, s1]" in second


def test_a_product_that_floats_round_down_is_not_taken_for_exact():
    assert int(90 * 0.7) == 62
    lines = explained(lambda x: ops.ones(int(len(x) * 0.7)), [(n,) for n in (3, 4, 90, 91, 10, 17)])
    assert len(lines) == 4


def listed(x):
    rows = []
    for i in range(x.shape[0]):
        rows.append(x[i] * i / x.shape[1] ** 0.5)
    return ops.stack(rows)


def float_attribute(x):
    epsilon = 1 / x.shape[0]
    return ops.LRN(1, bias=epsilon)(x[None, None]) * (1 / x.shape[1])


def side(x):
    return x[: int(math.sqrt(x.shape[0]))]


def keyed(x):
    return {f"{x.shape[0]} rows": x * (1 / x.shape[1])}


@pytest.mark.parametrize(
    ("function", "line"), [(listed, 2), (float_attribute, 1), (side, 1), (keyed, 1)]
)
def test_a_use_that_needs_a_number_specialises_its_own_symbol(function, line):
    _, second = explained(function, [(3, 2), (4, 3), (4, 9), (4, 5)])
    assert "compiled for the shapes [4, s1]" in second
    assert f"{__file__}:{function.__code__.co_firstlineno + line} needs s0 == 4" in second


def test_an_int_past_64_bits_does_not_wrap_around():
    explained(lambda x: (len(x) ** 8 * len(x) ** 8) // 7**30, [(3,), (4,), (5,), (300,)])

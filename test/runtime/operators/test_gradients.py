"""First and second derivatives of every row of the table, against central differences."""

import numpy as np
import pytest
from operators.table import CASES

import msir as ms
from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.runtime.tensor import backprop, dispatch, rules, spec_of_tensor, tape, wrap

OF_INTEGERS = [ge.BitwiseAnd, ge.BitwiseOr, ge.BitwiseXor, ge.LeftShift, ge.RightShift]
OF_LOOPS = [ge.Watch, ge.Barrier, ge.StackPush, ge.StackPop]


def precise_rows(name):
    """Each row in float64, or else in float32, with the positions of the operands to vary."""
    for case in CASES[name]:
        for dtype in [dtype for dtype in (t.F64, t.F32) if dtype in case.dtypes][:1]:
            node = case.node(dtype)
            results = node.map(spec_of_tensor).infer()
            floats = [at for at, x in enumerate(node.operands) if x.dtype is dtype and x.size]
            varied = [at for at in floats if case.varied is None or at in case.varied]
            kinds = {spec.dtype for spec in results}
            if varied and kinds & {t.F32, t.F64} and not kinds & t.HALF:
                yield node, varied, t.F32 in {dtype, *kinds}


DIFFERENTIABLE = [name for name in CASES if any(precise_rows(name))]


def test_no_rule_is_left_out():
    covered = {ge.OPERATORS[name] for name in DIFFERENTIABLE}
    tested_below = {
        *OF_INTEGERS,
        *OF_LOOPS,
        ge.StopGradient,
        ge.BreakTies,
        ge.StraightThrough,
        ge.TopKOrder,
    }
    built_in = {operator for operator in rules.gradient if operator.header is None}
    # These need several processes. See test/runtime/distributed.
    collectives = {operator for operator in built_in if issubclass(operator, ge.Collective)}
    assert built_in - covered - collectives == tested_below


def noise(like, seed):
    return wrap(
        np.asarray(np.random.default_rng(seed).uniform(0.5, 1.5, like.shape), like.dtype.numpy)
    )


def derivative(function, varied, seed):
    """The slope of a scalar function along a fixed direction of some operands, by reverse mode."""

    def slope(operands):
        recorder = tape.Tape()
        watched = {at: recorder.watch(operands[at]) for at in varied}
        with tape.recording(recorder):
            y = function([watched.get(at, x) for at, x in enumerate(operands)])
        gradients = backprop.tape_gradients(
            recorder, [y], [ms.Tensor(1, y.dtype)], list(watched.values())
        )
        return sum(
            (dx * noise(dx, seed + at)).astype(t.F64).sum() for at, dx in zip(varied, gradients)
        )

    return slope


def difference(function, at, seed, operands, step):
    def moved(by):
        nudged = operands[at] + noise(operands[at], seed + at) * by
        return float(function([*operands[:at], nudged, *operands[at + 1 :]]))

    return (moved(step) - moved(-step)) / (2 * step)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_against_differences(name):
    for row, (node, varied, is_single) in enumerate(precise_rows(name)):

        def loss(operands, node=node):
            """Quadratic in the results, so that linear operators have a second derivative too."""
            results = [
                y.astype(t.F64)
                for y in dispatch.evaluate(node.with_operands(operands))
                if y.dtype.is_float
            ]
            return sum(
                (y * (noise(y, n) + y * noise(y, n + 9) / 8)).sum() for n, y in enumerate(results)
            )

        # The operators that lack float64 are linear in each operand, so a long step is exact.
        step, tolerance = (2**-2, 1e-4) if is_single else (1e-6, 1e-6)
        for order, function in enumerate([loss, derivative(loss, varied, 20)], 1):
            rounding = 1e-3 * abs(float(function(node.operands)))
            for at in varied:
                found = float(derivative(function, [at], 30)(node.operands))
                expected = difference(function, at, 30, node.operands, step)
                allowed = tolerance * (1 + abs(expected) + rounding)
                assert abs(found - expected) <= allowed, (row, order, at)


def test_stop_gradient_hides_its_operand():
    x = ms.Tensor(np.array([2.0, 3.0]))
    np.testing.assert_array_equal(
        ms.grad(lambda x: x * dispatch.apply(ge.StopGradient, x))(x), [2, 3]
    )


def test_straight_through_has_one_operands_value_and_the_others_gradient():
    squared = ms.value_and_grad(lambda *xs: dispatch.apply(ge.StraightThrough, *xs) ** 2, (0, 1))
    value, slopes = squared(ms.Tensor(3.0), ms.Tensor(np.inf))
    assert [float(y) for y in (value, *slopes)] == [9, 0, 6]


def test_break_ties_picks_the_first_winner():
    x = ms.Tensor(np.array([[1.0, 3.0, 3.0], [2.0, 2.0, 2.0], [0.0, np.nan, np.nan]]))
    slope = ms.grad(lambda x: dispatch.apply(ge.BreakTies, ms.ops.amax(x, 1), x, axis=-1))
    np.testing.assert_array_equal(slope(x), [[0, 1, 0], [1, 0, 0], [0, 1, 0]])


@pytest.mark.parametrize("operator", [*OF_INTEGERS, ge.SortOrder])
def test_steps_of_integers_are_flat(operator):
    slope = ms.grad(lambda x: dispatch.apply(operator, *[x] * len(operator.inputs)))
    np.testing.assert_array_equal(slope(ms.Tensor([3, 1])), [0, 0])


def test_the_stacks_of_a_loop_to_second_order():
    def sines(x, count):
        while count > 0:
            x, count = ms.ops.sin(x) * x, count - 1
        return x

    def reference(x):
        for _ in range(3):
            x = np.sin(x) * x
        return x

    found = ms.jit(ms.grad(ms.grad(sines)), backend="numpy")(
        ms.Tensor(np.float64(1.2)), ms.Tensor(3)
    )
    step = 1e-4
    expected = (reference(1.2 + step) - 2 * reference(1.2) + reference(1.2 - step)) / step**2
    assert float(found) == pytest.approx(expected, rel=1e-6)

"""The functions of `math`, on numbers that are only known at run time."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

from msir.dialects import ge
from msir.dialects.symbolic import is_static, resolved
from msir.lowering.python import derived
from msir.lowering.python.state import EvaluatorState
from msir.lowering.python.values import python_type, varies
from msir.runtime import number
from msir.runtime.functions import arithmetic as f
from msir.runtime.tensor import Tensor, control
from msir.runtime.tensor.dispatch import apply

_OVERFLOWING = (math.exp, math.expm1, math.sinh, math.cosh, math.pow)


def _check_result(xs: list[Tensor], y: Tensor, can_overflow: bool) -> None:
    """Emit the checks by which `math` raises rather than make a NaN or an infinity."""
    had_nan = reduce(f.logical_or, [x != x for x in xs])
    had_infinity = reduce(f.logical_or, [abs(x) == math.inf for x in xs])
    control.check(had_nan | (y == y), ValueError, "math domain error")
    is_in_range = had_infinity | (abs(y) != math.inf)
    if can_overflow:
        control.check(is_in_range, OverflowError, "math range error")
    else:
        control.check(is_in_range, ValueError, "math domain error")


def _lifted(
    function: Callable[..., Any], formula: Callable[..., Any], kind: type = float
) -> Callable[..., Any]:
    """Build the rule for `function`. `formula` computes it on float64 Tensors, as a `kind`."""

    def compute(state: EvaluatorState, *args: Any) -> Any:
        args = tuple(map(resolved, args))
        if not varies(*args) and is_static(args):
            return function(*args)
        if kind is int and python_type(args[0]) is int:
            return args[0]
        if kind is int and isinstance(args[0], derived.Derived):
            return derived.rounded(args[0], function)
        state.may_need_constants(*args)
        xs = [number.as_scalar(number.convert(value, float)) for value in args]
        y = formula(*xs)
        if kind is float:
            _check_result(xs, y, function in _OVERFLOWING)
        result = number.convert(y, kind)
        is_derived = kind is float and derived.are_known(*args)
        return derived.result_of(function, args, result) if is_derived else result

    return compute


def _logarithm(base: int) -> Callable[[Tensor], Tensor]:
    def formula(x: Tensor) -> Tensor:
        # Python's result is exact at powers of the base, but a quotient of logarithms may not be.
        estimate = f.log(x) / math.log(base)
        return f.where(base ** f.round(estimate) == x, f.round(estimate), estimate)

    return formula


def _log(x: Tensor, base: Tensor | None = None) -> Tensor:
    if base is None:
        return f.log(x)
    control.check(~((x <= 0) | (base <= 0)), ValueError, "math domain error")
    control.check(base != 1, ZeroDivisionError, "float division by zero")
    return f.log(x) / f.log(base)


def _power(base: Tensor, exponent: Tensor) -> Tensor:
    is_pole = (base == 0) & (exponent < 0) & (exponent != -math.inf)
    control.check(~is_pole, ValueError, "math domain error")
    return base**exponent


def _operator(name: str) -> Callable[..., Tensor]:
    return lambda *xs: apply(ge.OPERATORS[name.title()], *xs)


_OPERATORS = (
    "sqrt exp expm1 log1p sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh erf"
)
_FLOATS: dict[Callable[..., Any], Callable[..., Any]] = {
    **{getattr(math, name): _operator(name) for name in _OPERATORS.split()},
    math.log: _log,
    math.pow: _power,
    math.log2: _logarithm(2),
    math.log10: _logarithm(10),
    math.fabs: f.abs,
    math.fmod: f.fmod,
    math.degrees: lambda x: x * (180 / math.pi),
    math.radians: lambda x: x * (math.pi / 180),
}

FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{function: _lifted(function, formula) for function, formula in _FLOATS.items()},
    math.floor: _lifted(math.floor, f.floor, int),
    math.ceil: _lifted(math.ceil, f.ceil, int),
    math.trunc: _lifted(math.trunc, lambda x: x, int),
    math.isnan: _lifted(math.isnan, lambda x: x != x, bool),
    math.isinf: _lifted(math.isinf, lambda x: abs(x) == math.inf, bool),
    math.isfinite: _lifted(math.isfinite, lambda x: abs(x) < math.inf, bool),
}

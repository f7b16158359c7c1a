"""Sizes and other Python numbers. A size is a Dim, and a number from data is a Number."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from msir.dialects import ge
from msir.dialects.symbolic import Dim, ceil_div, depends_on_data, maximum, minimum
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.torch.table import Scalar, rule
from msir.lowering.importers.torch.traced import evaluate
from msir.runtime import number
from msir.runtime.functions import arithmetic as f
from msir.runtime.number import Number, as_scalar
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.control import check
from msir.runtime.tensor.dispatch import apply

_LARGEST_DENOMINATOR = 1024


class _Ratio(Number):
    """A float that is `numerator / denominator`, so that rounding it gives a symbolic size."""

    def __init__(self, numerator: int, denominator: int) -> None:
        super().__init__(as_scalar(numerator, number.DTYPES[float]) / denominator)
        self.numerator, self.denominator = numerator, denominator


def _exact_ratio(value: Scalar) -> tuple[int, int] | None:
    """Sizes are far below 2**53, so floats hold their products with such fractions exactly."""
    if isinstance(value, _Ratio):
        is_exact = value.denominator.bit_count() == 1
        return (value.numerator, value.denominator) if is_exact else None
    if type(value) is float and math.isfinite(value):
        ratio = value.as_integer_ratio()
        return ratio if ratio[1] <= _LARGEST_DENOMINATOR else None
    return (value, 1) if isinstance(value, int) else None


def _at_run_time(value: Scalar) -> Scalar:
    """Beside a float, a Dim would otherwise be specialised."""
    return Number(as_scalar(value)) if type(value) is Dim else value


def _is_symbolic(value: Scalar) -> bool:
    return type(value) is Dim or isinstance(value, _Ratio)


def _binary(function: Callable[[Any, Any], Any]) -> Callable[[Scalar, Scalar], Scalar]:
    is_comparison = function.__name__ in ("eq", "ne", "lt", "le", "gt", "ge")

    def compute(a: Scalar, b: Scalar) -> Scalar:
        are_whole = isinstance(a, int) and isinstance(b, int)
        if are_whole and function is not operator.truediv:
            # Hints decide a comparison, and an extent from data has none.
            if not (is_comparison and (depends_on_data(a) or depends_on_data(b))):
                return function(a, b)
        elif (_is_symbolic(a) or _is_symbolic(b)) and (p := _exact_ratio(a)):
            q = _exact_ratio(b)
            if q and function is operator.mul:
                return _Ratio(p[0] * q[0], p[1] * q[1])
            if q and function is operator.truediv and type(q[0]) is int and q[0] > 0:
                return _Ratio(p[0] * q[1], p[1] * q[0])
        return function(_at_run_time(a), _at_run_time(b))

    return compute


for _name in (
    "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and_", "or_", "lshift", "rshift",
    "eq", "ne", "lt", "le", "gt", "ge",
):  # fmt: skip
    rule(_name, "operator")(_binary(getattr(operator, _name)))

rule("neg", "operator")(lambda a: -a)
rule("abs", "operator")(lambda a: abs(a))
rule("sym_size.int")(lambda x, dim: x.shape[dim])
rule("sym_numel")(lambda x: x.size)
rule("_local_scalar_dense item")(lambda x: number.from_tensor(x))
rule("sym_not", "torch")(lambda a: a ^ True)
rule("sym_sum", "torch")(lambda terms: sum(terms))
rule("sym_float", "torch")(lambda a: _Ratio(a, 1) if type(a) is Dim else number.convert(a, float))
rule("_sym_sqrt", "torch")(lambda a: _at_run_time(a) ** 0.5)


@rule("size", "msir")
def size(expression: str, origins: Sequence[tuple[str, Any, int | None]]) -> int:
    """Each symbol of `expression` is a number, or an extent of a Tensor."""
    values = {symbol: x if axis is None else x.shape[axis] for symbol, x, axis in origins}
    try:
        return evaluate(expression, values.__getitem__)
    except KeyError:
        raise unsupported(f"the stride {expression}, which no sizes give") from None


def _rounding(
    on_float: Callable[[float], int], on_ratio: Callable[[int, int], int], kind: type[ge.Operator]
) -> Callable[[Scalar], Scalar]:
    def rounded(a: Scalar) -> Scalar:
        if isinstance(a, _Ratio):
            return on_ratio(a.numerator, a.denominator)
        if isinstance(a, Number) and number.kind_of(a) is float:
            return number.convert(apply(kind, as_scalar(a)), int)
        return a if isinstance(a, Number) else on_float(a)

    return rounded


def _truncated(a: int, b: int) -> int:
    return maximum(a, 0) // b - maximum(-a, 0) // b


rule("floor", "math")(_rounding(math.floor, operator.floordiv, ge.Floor))
rule("ceil", "math")(_rounding(math.ceil, ceil_div, ge.Ceil))
rule("trunc", "math")(_rounding(math.trunc, _truncated, ge.Trunc))
rule("sym_int", "torch")(_rounding(math.trunc, _truncated, ge.Trunc))


def _extremum(on_sizes: Callable[[int, int], int], on_tensors: f.Binary) -> Callable[..., Scalar]:
    def choose(a: Scalar, b: Scalar) -> Scalar:
        if isinstance(a, int) and isinstance(b, int):
            return on_sizes(a, b)
        return number.from_tensor(on_tensors(as_scalar(a), as_scalar(b)))

    return choose


rule("sym_max", "torch")(_extremum(maximum, f.maximum))
rule("sym_min", "torch")(_extremum(minimum, f.minimum))


@rule("sym_ite", "torch")
def choose(condition: Scalar, a: Scalar, b: Scalar) -> Scalar:
    if not isinstance(condition, Number):
        return a if condition else b
    return number.from_tensor(f.where(as_scalar(condition), as_scalar(a), as_scalar(b)))


@rule("_assert_scalar _assert_async.msg")
def assert_true(condition: Scalar, message: str) -> None:
    holds = f.truth(condition if isinstance(condition, Tensor) else as_scalar(condition))
    check(holds, RuntimeError, message.replace("{", "{{").replace("}", "}}"))


@rule("sym_constrain_range sym_constrain_range_for_size")
def assert_within(size: Scalar, *, min: int | None = None, max: int | None = None) -> None:
    value = as_scalar(size)
    if min is not None:
        check(value >= min, RuntimeError, "needs {0} or more, got {1}", min, value)
    if max is not None:
        check(value <= max, RuntimeError, "needs {0} or less, got {1}", max, value)

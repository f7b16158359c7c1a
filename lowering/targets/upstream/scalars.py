"""NumPy's scalar arithmetic, in `arith` and `math`, which leave some of its cases undefined."""

from collections.abc import Callable
from dataclasses import replace

from msir.dialects import dtypes as t
from msir.dialects.dtypes import DType
from msir.lowering.targets.upstream.writer import Value

_RELATIONS = {"equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<="}
_FLOAT_OPS = {
    "add": "arith.addf",
    "sub": "arith.subf",
    "mul": "arith.mulf",
    "div": "arith.divf",
    "mod": "arith.remf",
    "neg": "arith.negf",
    "abs": "math.absf",
    "pow": "math.powf",
    "round": "math.roundeven",
}
"""Every other function of floats has its own name in `math`."""
_BOOL_FUNCTIONS = {"add": "or", "sub": "xor", "mul": "and"}


def apply(function: str, x: Value, *others: Value) -> Value:
    """The arithmetic op of `loop` that is named `function`."""
    if function in _RELATIONS:
        return x.compare(_RELATIONS[function], *others)
    if x.dtype is t.F16 or x.dtype is t.BF16:
        return cast(apply(function, *(cast(half, t.F32) for half in (x, *others))), x.dtype)
    if function in ("max", "min"):
        return x.extreme(function, *others)
    if x.is_float:
        if function in ("floor_div", "floor_mod"):
            return _float_divmod(x, *others)[function == "floor_mod"]
        return x.op(_FLOAT_OPS.get(function, f"math.{function}"), *others)
    if x.dtype is t.BOOL:
        function = _BOOL_FUNCTIONS.get(function, function)
    if function in _INTEGER_FUNCTIONS:
        return _INTEGER_FUNCTIONS[function](x, *others)
    return x.op(f"arith.{function}i", *others)


def _signed_zero(x: Value) -> Value:
    """MLIR has no lowering of `math.copysign` to libm."""
    integer = t.I32 if x.dtype is t.F32 else t.I64
    sign: int = integer.limits[0]
    return (x.convert("bitcast", integer) & sign).convert("bitcast", x.dtype)


def _float_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    rest, plain = a.op("arith.remf", b), a.op("arith.divf", b)
    crosses = rest.compare("!=", 0) & (rest.compare("<", 0) ^ b.compare("<", 0))
    near = (a - rest).op("arith.divf", b)
    whole = near.where(crosses, near - 1).op("math.roundeven")
    whole = whole.where(whole.compare("==", 0), _signed_zero(plain))
    rest = rest.where(rest.compare("==", 0), _signed_zero(b))
    return whole.where(b.compare("==", 0), plain), rest.where(crosses, rest + b)


def _truncated_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    """Both are 0 for a divisor of 0, and the least integer over -1 wraps around."""
    by_zero = b.compare("==", 0)
    divisor = b.where(by_zero, 1)
    if a.sign == "s":
        negates = b.compare("==", -1)
        a, divisor = a.where(negates, a.like(0) - a), divisor.where(negates, 1)
    quotient = a.op(f"arith.div{a.sign}i", divisor)
    return quotient.where(by_zero, 0), a.op(f"arith.rem{a.sign}i", divisor)


def floored_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    quotient, rest = _truncated_divmod(a, b)
    if a.sign == "u":
        return quotient, rest
    crosses = rest.compare("!=", 0) & (rest ^ b).compare("<", 0)
    return quotient.where(crosses, quotient - 1), rest.where(crosses, rest + b)


def _bits(x: Value) -> int:
    assert x.dtype is not None
    return x.dtype.bits


def _power(a: Value, b: Value) -> Value:
    def square(_: Value, total: Value, base: Value, left: Value) -> list[Value]:
        is_odd = (left & 1).compare("!=", 0)
        return [total.where(is_odd, total * base), base * base, left.op("arith.shrui", 1)]

    total = a.writer.fold(_bits(a), [a.like(1), a, b], square)[0]
    if a.sign == "u":
        return total
    return total.where(b.compare("<", 0) & a.compare("!=", 1) & a.compare("!=", -1), 0)


def _shift(op: str, a: Value, b: Value) -> Value:
    longest = _bits(a) - 1
    amount = b.op("arith.minui", longest)
    shifted = a.op(f"arith.{op}", amount)
    return shifted if op == "shrsi" else shifted.where(amount.compare("!=", b), 0)


_INTEGER_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "div": lambda a, b: _truncated_divmod(a, b)[0],
    "mod": lambda a, b: _truncated_divmod(a, b)[1],
    "floor_div": lambda a, b: floored_divmod(a, b)[0],
    "floor_mod": lambda a, b: floored_divmod(a, b)[1],
    "pow": _power,
    "shift_left": lambda a, b: _shift("shli", a, b),
    "shift_right": lambda a, b: _shift(f"shr{a.sign}i", a, b),
    "neg": lambda x: x.like(0) - x,
    "abs": lambda x: x if x.sign == "u" else x.extreme("max", x.like(0) - x),
}


def cast(x: Value, dtype: DType) -> Value:
    source = x.dtype
    assert source is not None
    if source is dtype:
        return x
    if dtype is t.BOOL:
        return x.compare("!=", 0)
    if source.is_float and dtype.is_float:
        if source.bits == dtype.bits:
            return cast(cast(x, t.F32), dtype)
        return x.convert("extf" if source.bits < dtype.bits else "truncf", dtype)
    if source.is_float:
        return _to_integer(cast(x, t.F64), dtype)
    if dtype.is_float:
        return cast(x.convert(f"{x.sign}itofp", dtype if dtype.bits > 16 else t.F32), dtype)
    if source is t.BOOL or source.bits < dtype.bits:
        return x.convert(f"ext{x.sign}i", dtype)
    return replace(x, dtype=dtype) if source.bits == dtype.bits else x.convert("trunci", dtype)


def _to_integer(x: Value, dtype: DType) -> Value:
    """What does not fit would be poison. It gives the least int64, or int32, as on x86."""
    through = t.I32 if dtype is t.I32 else t.I64
    least = through.limits[0]
    fits = x.op("math.absf").compare("<", -float(least))
    whole = cast(x.like(least).where(fits, x).convert("fptosi", through), dtype)
    if dtype is not t.U64:
        return whole
    is_large = x.like(2.0**63).compare("<=", x) & x.compare("<", 2.0**64)
    return whole.where(is_large, x.convert("fptoui", dtype))

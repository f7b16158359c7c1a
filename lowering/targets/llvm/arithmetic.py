"""The scalar ops of `loop` as LLVM instructions, with NumPy's meaning in every corner.

In a register a bool is an i1, and a half is the float32 of the same value.
"""

from collections.abc import Callable, Sequence
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import DType
from msir.dialects.loop.measures import CIRCULAR, EXPONENTIAL, INLINE_IN_FLOAT64
from msir.lowering.targets.llvm import doubles, exponentials, floats, trigonometry
from msir.lowering.targets.llvm.builder import Builder, Value, constant

_FLOAT = {
    "add": "fadd",
    "sub": "fsub",
    "mul": "fmul",
    "div": "fdiv",
    "equal": "fcmp oeq",
    "not_equal": "fcmp une",
    "less": "fcmp olt",
    "less_equal": "fcmp ole",
}
_FLOAT_INTRINSICS = {
    "abs": "fabs",
    "sqrt": "sqrt",
    "floor": "floor",
    "ceil": "ceil",
    "round": "rint",
}
_INLINE: dict[str, Callable[..., Value]] = {
    "pow": exponentials.power,
    **{name: getattr(exponentials, name) for name in EXPONENTIAL},
    **{name: getattr(trigonometry, name) for name in CIRCULAR},
}
_INLINE_DOUBLES: dict[str, Callable[..., Value]] = {
    name: getattr(doubles, name) for name in INLINE_IN_FLOAT64
}
"""A scalar calls the C library instead, so that `math.exp` gives Python's very result."""
_INTEGER = {
    "add": "add",
    "sub": "sub",
    "mul": "mul",
    "and": "and",
    "or": "or",
    "xor": "xor",
    "equal": "icmp eq",
    "not_equal": "icmp ne",
}
_ON_BOOLS = {"add": "or", "sub": "xor", "mul": "and", "max": "or", "min": "and"}


def register_type(dtype: DType) -> str:
    if dtype.kind == "complex":
        raise refusal(
            NotImplementedError(f"the native back end cannot compute in {dtype}"),
            'use backend="numpy"',
        )
    if dtype.is_float:
        return "double" if dtype is t.F64 else "float"
    return "i1" if dtype is t.BOOL else f"i{dtype.bits}"


def memory_type(dtype: DType) -> str:
    return f"i{dtype.bits}" if dtype is t.BOOL or dtype in t.HALF else register_type(dtype)


def literal(value: Any, dtype: DType, lanes: int = 1) -> Value:
    return constant(float(value) if dtype.is_float else int(value), register_type(dtype), lanes)


def from_memory(b: Builder, stored: Value, dtype: DType) -> Value:
    if dtype in t.HALF:
        return floats.widen_half(b, stored, dtype)
    return b.op("icmp ne", stored, 0) if dtype is t.BOOL else stored


def to_memory(b: Builder, value: Value, dtype: DType) -> Value:
    if dtype in t.HALF:
        return floats.narrow_half(b, value, dtype)
    return b.convert("zext", value, "i8") if dtype is t.BOOL else value


def _rounded(b: Builder, value: Value, dtype: DType) -> Value:
    if dtype in t.HALF and value.is_float:
        return floats.round_to_half(b, value, dtype)
    return value


def compute(b: Builder, function: str, dtype: DType, operands: Sequence[Value]) -> Value:
    if dtype.is_float:
        return _rounded(b, _on_floats(b, function, *operands), dtype)
    function = _ON_BOOLS.get(function, function) if dtype is t.BOOL else function
    return _on_integers(b, function, dtype, *operands)


def _on_floats(b: Builder, function: str, x: Value, *rest: Value) -> Value:
    if function in _FLOAT:
        return b.op(_FLOAT[function], x, *rest)
    if function in _FLOAT_INTRINSICS:
        return b.intrinsic(_FLOAT_INTRINSICS[function], x)
    if function in _INLINE and x.element == "float":
        lanes = max(value.lanes for value in (x, *rest))
        x, rest = b.splat(x, lanes), tuple(b.splat(value, lanes) for value in rest)
        return _INLINE[function](b, x, *rest)
    if function in _INLINE_DOUBLES and x.lanes > 1:
        return _INLINE_DOUBLES[function](b, x)
    match function:
        case "neg":
            return b.let(f"fneg {x}", x.element, x.lanes)
        case "max" | "min":
            chosen = b.select(
                b.op("fcmp ogt" if function == "max" else "fcmp olt", x, *rest), x, *rest
            )
            return b.select(b.op("fcmp uno", x, x), x, chosen)
        case "floor_div" | "floor_mod":
            return _floored_floats(b, function, x, *rest)
        case "mod":
            return _remainder(b, x, *rest)
    return b.each_lane(function, x, *rest)


def _remainder(b: Builder, x: Value, y: Value) -> Value:
    """C's `fmod`. While the quotient is a small whole number, one fused step gives it exactly."""
    if not b.target.has_fma:
        return b.each_lane("fmod", x, y)
    size, divisor = b.intrinsic("fabs", x), b.intrinsic("fabs", y)
    quotient = b.intrinsic("floor", b.op("fdiv", size, divisor))
    rest = b.intrinsic("fma", b.op("fmul", quotient, -1), divisor, size)
    # The division may have rounded up to a whole number.
    rest = b.select(b.op("fcmp olt", rest, 0), b.op("fadd", rest, divisor), rest)
    is_large = b.op("fcmp uge", quotient, 2.0 ** (23 if x.element == "float" else 52))
    return b.choose(
        b.any(b.op("or", is_large, b.op("fcmp uno", rest, rest))),
        lambda: b.each_lane("fmod", x, y),
        lambda: b.intrinsic("copysign", rest, x),
    )


def _floored_floats(b: Builder, function: str, x: Value, y: Value) -> Value:
    rest = _remainder(b, x, y)
    exact = b.op("fcmp oeq", rest, 0)
    signs_differ = b.op("xor", b.op("fcmp olt", rest, 0), b.op("fcmp olt", y, 0))
    if function == "floor_mod":
        return b.select(
            exact,
            b.intrinsic("copysign", 0, y),
            b.select(signs_differ, b.op("fadd", rest, y), rest),
        )
    truncated = b.op("fdiv", b.op("fsub", x, rest), y)
    lowered = b.select(
        exact, truncated, b.select(signs_differ, b.op("fsub", truncated, 1), truncated)
    )
    floor = b.intrinsic("floor", lowered)
    whole = b.select(
        b.op("fcmp ogt", b.op("fsub", lowered, floor), 0.5), b.op("fadd", floor, 1), floor
    )
    quotient = b.op("fdiv", x, y)
    signed = b.select(b.op("fcmp oeq", lowered, 0), b.intrinsic("copysign", 0, quotient), whole)
    return b.select(b.op("fcmp oeq", y, 0), quotient, signed)


def _on_integers(b: Builder, function: str, dtype: DType, x: Value, *rest: Value) -> Value:
    sign = "s" if dtype.kind == "signed" else "u"
    if function in _INTEGER:
        return b.op(_INTEGER[function], x, *rest)
    match function:
        case "less" | "less_equal":
            return b.op(f"icmp {sign}{'lt' if function == 'less' else 'le'}", x, *rest)
        case "max" | "min":
            return b.intrinsic(sign + function, x, *rest)
        case "neg":
            return b.op("sub", 0, x)
        case "abs":
            return b.intrinsic("smax", x, b.op("sub", 0, x)) if sign == "s" else x
        case "shift_right" if sign == "s":
            return b.op("ashr", x, b.intrinsic("umin", *rest, dtype.bits - 1))
        case "shift_left" | "shift_right":
            shifted = b.op("shl" if function == "shift_left" else "lshr", x, *rest)
            return b.select(b.op("icmp ult", rest[0], dtype.bits), shifted, 0)
        case "pow":
            return _integer_power(b, dtype, x, *rest)
        case "floor_mod" if dtype is t.I64:
            return _wrapped(b, x, *rest)
    return _divided(b, function, sign, x, *rest)


def _wrapped(b: Builder, x: Value, y: Value) -> Value:
    """An index from either end needs no division, of which there is no vector form."""
    moved = b.op("add", x, b.select(b.op("icmp slt", x, 0), y, 0))
    is_far = b.op("or", b.op("icmp uge", moved, y), b.op("icmp sle", y, 0))
    return b.choose(b.any(is_far), lambda: _divided(b, "floor_mod", "s", x, y), lambda: moved)


def _divided(b: Builder, function: str, sign: str, x: Value, y: Value) -> Value:
    """The hardware traps on a divisor of 0, and on the least integer over -1."""
    zero = b.op("icmp eq", y, 0)
    minus_one = b.op("icmp eq", y, -1) if sign == "s" else zero
    safe = b.select(b.op("or", zero, minus_one), 1, y)
    quotient = b.op(f"{sign}div", x, safe)
    rest = b.op("sub", x, b.op("mul", quotient, safe))
    if sign == "s" and function.startswith("floor"):
        rounded_up = b.op(
            "and", b.op("icmp ne", rest, 0), b.op("icmp slt", b.op("xor", rest, y), 0)
        )
        quotient = b.select(rounded_up, b.op("sub", quotient, 1), quotient)
        rest = b.select(rounded_up, b.op("add", rest, y), rest)
    if function.endswith("mod"):
        return rest
    return b.select(zero, 0, b.select(minus_one, b.op("sub", 0, x), quotient))


def _integer_power(b: Builder, dtype: DType, x: Value, y: Value) -> Value:
    lanes = max(x.lanes, y.lanes)

    def square(_: Value, state: Sequence[Value]) -> list[Value]:
        product, base, exponent = state
        odd = b.convert("trunc", exponent, "i1")
        return [
            b.select(odd, b.op("mul", product, base), product),
            b.op("mul", base, base),
            b.op("lshr", exponent, 1),
        ]

    state = [constant(1, x.element, lanes), b.splat(x, lanes), b.splat(y, lanes)]
    power = b.repeat(constant(0, "i32"), constant(dtype.bits, "i32"), 1, state, square)[0]
    if dtype.kind == "unsigned":
        return power
    is_unit = b.op("or", b.op("icmp eq", x, 1), b.op("icmp eq", x, -1))
    return b.select(b.op("or", b.op("icmp sge", y, 0), is_unit), power, 0)


def cast(b: Builder, x: Value, source: DType, target: DType) -> Value:
    element = register_type(target)
    if target is t.BOOL:
        return b.op("fcmp une" if source.is_float else "icmp ne", x, 0)
    if source.is_float and target.is_float:
        if source is t.F64 and target is t.F16:
            x = floats.narrow_to_odd(b, x)
        return _rounded(b, b.convert("fpext" if target is t.F64 else "fptrunc", x, element), target)
    if target.is_float:
        return _rounded(
            b, b.convert("sitofp" if source.kind == "signed" else "uitofp", x, element), target
        )
    if source.is_float:
        return b.convert("trunc", _truncated(b, x, target), element)
    widen = "sext" if source.kind == "signed" else "zext"
    return b.convert("trunc" if target.bits < source.bits else widen, x, element)


def _truncated(b: Builder, x: Value, target: DType) -> Value:
    """Out of range LLVM gives poison, and NumPy the least integer."""
    bits = 32 if target is t.I32 else 64
    fits = b.op("fcmp olt", b.intrinsic("fabs", x), 2.0 ** (bits - 1))
    signed = b.select(fits, b.convert("fptosi", x, f"i{bits}"), -(2 ** (bits - 1)))
    if target is not t.U64:
        return signed
    large = b.select(b.op("fcmp olt", x, 2.0**64), b.convert("fptoui", x, "i64"), 0)
    return b.select(b.op("fcmp oge", x, 2.0**63), large, signed)

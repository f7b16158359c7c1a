"""Half precision."""

from msir.dialects.dtypes import BF16, DType
from msir.lowering.targets.llvm.builder import Builder, Value
from msir.lowering.targets.llvm.series import bits_of, float_of


def widen_half(b: Builder, stored: Value, dtype: DType) -> Value:
    """The float32 that the 16 bits of a half stand for."""
    if dtype is not BF16 and b.target.converts_float16:
        return b.convert("fpext", b.convert("bitcast", stored, "half"), "float")
    bits = b.convert("zext", stored, "i32")
    if dtype is BF16:
        return float_of(b, b.op("shl", bits, 16))
    size = b.op("and", bits, 0x7FFF)
    moved = b.op("shl", size, 13)
    finite = bits_of(b, b.op("fmul", float_of(b, moved), 2.0**112))
    unsigned = b.select(b.op("icmp uge", size, 0x7C00), b.op("or", moved, 0x7F800000), finite)
    return float_of(b, b.op("or", unsigned, b.op("shl", b.op("and", bits, 0x8000), 16)))


def _rounded_bits(b: Builder, bits: Value, dropped: int) -> Value:
    """`bits`, such that dropping the low ones rounds to nearest, ties to even."""
    odd = b.op("and", b.op("lshr", bits, dropped), 1)
    return b.op("add", b.op("add", bits, odd), (1 << dropped - 1) - 1)


def round_to_half(b: Builder, x: Value, dtype: DType) -> Value:
    """The half that is nearest to a float32, ties to even, as a float32."""
    if dtype is not BF16:
        return widen_half(b, narrow_half(b, x, dtype), dtype)
    nearest = b.op("and", _rounded_bits(b, bits_of(b, x), 16), 0xFFFF0000)
    return float_of(b, b.select(b.op("fcmp uno", x, x), 0x7FC00000, nearest))


def narrow_half(b: Builder, x: Value, dtype: DType) -> Value:
    """The 16 bits of a half. A float16 is rounded here, and a bfloat16 must be exact already."""
    if dtype is BF16:
        return b.convert("trunc", b.op("lshr", bits_of(b, x), 16), "i16")
    if b.target.converts_float16:
        return b.convert("bitcast", b.convert("fptrunc", x, "half"), "i16")
    bits, is_nan, size = bits_of(b, x), b.op("fcmp uno", x, x), b.intrinsic("fabs", x)
    rebiased = _rounded_bits(b, b.op("sub", bits_of(b, size), 112 << 23), 13)
    normal = b.intrinsic("umin", b.op("lshr", rebiased, 13), 0x7C00)
    # Beside 0.5, the last place of a float32 is that of a subnormal half.
    subnormal = b.op("sub", bits_of(b, b.op("fadd", size, 0.5)), 0x3F000000)
    unsigned = b.select(
        is_nan, 0x7E00, b.select(b.op("fcmp olt", size, 2.0**-14), subnormal, normal)
    )
    return b.convert(
        "trunc", b.op("or", unsigned, b.op("and", b.op("lshr", bits, 16), 0x8000)), "i16"
    )


def narrow_to_odd(b: Builder, x: Value) -> Value:
    """A float64 as a float32 from which rounding again gives what rounding once would."""
    nearest = b.convert("fptrunc", x, "float")
    back = b.convert("fpext", nearest, "double")
    overshot = b.op("fcmp ogt", b.intrinsic("fabs", back), b.intrinsic("fabs", x))
    truncated = b.op("sub", bits_of(b, nearest), b.convert("zext", overshot, "i32"))
    return float_of(b, b.op("or", truncated, b.convert("zext", b.op("fcmp one", back, x), "i32")))

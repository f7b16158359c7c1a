"""Half precision."""

from msir.dialects.dtypes import BF16, DType
from msir.lowering.targets.llvm.builder import Builder, Value


def _bits(b: Builder, x: Value) -> Value:
    return b.convert("bitcast", x, "i32")


def _float(b: Builder, bits: Value) -> Value:
    return b.convert("bitcast", bits, "float")


def widen_half(b: Builder, stored: Value, dtype: DType) -> Value:
    """The float32 that the 16 bits of a half stand for."""
    bits = b.convert("zext", stored, "i32")
    if dtype is BF16:
        return _float(b, b.op("shl", bits, 16))
    size = b.op("and", bits, 0x7FFF)
    moved = b.op("shl", size, 13)
    finite = _bits(b, b.op("fmul", _float(b, moved), 2.0**112))
    unsigned = b.select(b.op("icmp uge", size, 0x7C00), b.op("or", moved, 0x7F800000), finite)
    return _float(b, b.op("or", unsigned, b.op("shl", b.op("and", bits, 0x8000), 16)))


def narrow_half(b: Builder, x: Value, dtype: DType) -> Value:
    """The 16 bits of the half that is nearest to a float32, ties to even."""

    def rounded(bits: Value, dropped: int) -> Value:
        odd = b.op("and", b.op("lshr", bits, dropped), 1)
        return b.op("lshr", b.op("add", b.op("add", bits, odd), (1 << dropped - 1) - 1), dropped)

    bits, is_nan = _bits(b, x), b.op("fcmp uno", x, x)
    if dtype is BF16:
        return b.convert("trunc", b.select(is_nan, 0x7FC0, rounded(bits, 16)), "i16")
    size = b.intrinsic("fabs", x)
    normal = b.intrinsic("umin", rounded(b.op("sub", _bits(b, size), 112 << 23), 13), 0x7C00)
    # Beside 0.5, the last place of a float32 is that of a subnormal half.
    subnormal = b.op("sub", _bits(b, b.op("fadd", size, 0.5)), 0x3F000000)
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
    truncated = b.op("sub", _bits(b, nearest), b.convert("zext", overshot, "i32"))
    return _float(b, b.op("or", truncated, b.convert("zext", b.op("fcmp one", back, x), "i32")))

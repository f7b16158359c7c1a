"""The dot instructions of processors, which add several narrow products to each 32-bit lane."""

from collections.abc import Mapping
from typing import NamedTuple

from xdsl.ir import SSAValue

from msir.dialects import dtypes as t
from msir.dialects import loop
from msir.dialects.dtypes import DType


class Dot(NamedTuple):
    feature: str
    """LLVM's name for the extension that has the instruction."""
    operands: tuple[DType, DType]
    intrinsics: Mapping[int, str]
    """By the width of a register."""
    accumulates: bool = True
    """Whether it takes the total as an operand. Otherwise an addition follows it."""

    @property
    def size(self) -> int:
        """How many products a lane gets."""
        return 32 // self.operands[0].bits

    @property
    def result(self) -> DType:
        return t.F32 if self.operands[0].is_float else t.I32

    def takes(self, first: DType, second: DType) -> bool:
        """Whether its operands hold every value of these types."""
        return all(
            given is taken or (taken is t.I16 and given in (t.I8, t.U8))
            for given, taken in zip((first, second), self.operands)
        )


def _x86(name: str, *widths: int) -> dict[int, str]:
    return {bits: f"llvm.x86.{name}.{bits}" for bits in widths}


def _neon(name: str) -> dict[int, str]:
    return {128: f"llvm.aarch64.neon.{name}"}


# The fastest come first. `pmaddubsw` is left out, because its sums saturate.
DOTS = (
    Dot("avx512vnni", (t.U8, t.I8), _x86("avx512.vpdpbusd", 128, 256, 512)),
    Dot("avxvnni", (t.U8, t.I8), _x86("avx512.vpdpbusd", 128, 256)),
    Dot("dotprod", (t.I8, t.I8), _neon("sdot.v4i32.v16i8")),
    Dot("dotprod", (t.U8, t.U8), _neon("udot.v4i32.v16i8")),
    Dot("i8mm", (t.U8, t.I8), _neon("usdot.v4i32.v16i8")),
    Dot("avx512vnni", (t.I16, t.I16), _x86("avx512.vpdpwssd", 128, 256, 512)),
    Dot("avxvnni", (t.I16, t.I16), _x86("avx512.vpdpwssd", 128, 256)),
    Dot("avx512bw", (t.I16, t.I16), _x86("avx512.pmaddw.d", 512), accumulates=False),
    Dot("avx2", (t.I16, t.I16), {256: "llvm.x86.avx2.pmadd.wd"}, accumulates=False),
    Dot("sse2", (t.I16, t.I16), {128: "llvm.x86.sse2.pmadd.wd"}, accumulates=False),
    Dot("avx512bf16", (t.BF16, t.BF16), _x86("avx512bf16.dpbf16ps", 128, 256, 512)),
    Dot("bf16", (t.BF16, t.BF16), _neon("bfdot.v4f32.v8bf16")),
)


def widened_load(value: SSAValue) -> loop.Load | None:
    """The load of which `value` is an exact widening to 32 bits."""
    cast = value.owner
    if isinstance(cast, loop.Cast) and isinstance(load := cast.operands[0].owner, loop.Load):
        return load if t.is_widening(loop.dtype_of(load.result), loop.dtype_of(value)) else None
    return None


def narrow_factors(reduction: loop.Reduce) -> tuple[loop.Load, loop.Load] | None:
    """The two loads, if `reduction` sums the products of their widened values."""
    product = reduction.term.owner
    if reduction.combine != "add" or not isinstance(product, loop.ARITHMETIC["mul"]):
        return None
    first, second = map(widened_load, product.operands)
    if first is None or second is None or first is second:
        return None
    return None if first.is_computed or second.is_computed else (first, second)

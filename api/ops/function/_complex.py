"""The parts of complex numbers, which must be finite: an infinite part makes the other NaN."""

from msir.dialects import dtypes as t
from msir.ops.function._elementwise import atan2, cos, sin
from msir.runtime.functions.creation import zeros_like
from msir.runtime.functions.promotion import to_float
from msir.runtime.functions.shape import stack
from msir.runtime.operators.complex_numbers import conjugate, parts
from msir.runtime.tensor import Tensor

__all__ = ["angle", "conj", "imag", "polar", "real", "view_as_real"]


def from_parts(real: Tensor, imag: Tensor) -> Tensor:
    if real.dtype is not imag.dtype or real.dtype not in (t.F32, t.F64):
        raise TypeError(
            f"the parts must both be Float32 or both Float64, got {real.dtype} and {imag.dtype}"
        )
    dtype = t.C64 if real.dtype is t.F32 else t.C128
    return real.astype(dtype) + imag.astype(dtype) * 1j


def polar(abs: Tensor, angle: Tensor) -> Tensor:
    return from_parts(abs * cos(angle), abs * sin(angle))


def real(input: Tensor) -> Tensor:
    return parts(input)[0] if input.dtype.kind == "complex" else input.copy()


def imag(input: Tensor) -> Tensor:
    return parts(input)[1] if input.dtype.kind == "complex" else zeros_like(input)


def conj(input: Tensor) -> Tensor:
    return conjugate(input).copy()


def angle(input: Tensor) -> Tensor:
    return atan2(to_float(imag(input)), to_float(real(input)))


def view_as_real(input: Tensor) -> Tensor:
    """The two parts along a new last axis. The result is a copy."""
    if input.dtype.kind != "complex":
        raise TypeError(f"view_as_real needs complex numbers, got {input.dtype}")
    return stack(parts(input), -1)

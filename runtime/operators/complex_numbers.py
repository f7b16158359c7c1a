"""Real and imaginary parts, built from Cast because no operator extracts them."""

from msir.dialects import dtypes as t
from msir.runtime.functions.arithmetic import maximum, minimum, where
from msir.runtime.tensor import Tensor


def parts(z: Tensor) -> tuple[Tensor, Tensor]:
    """The real and the imaginary part of a finite `z`."""
    dtype = t.F32 if z.dtype is t.C64 else t.F64
    return z.astype(dtype), (z * -1j).astype(dtype)


def conjugate(z: Tensor) -> Tensor:
    if z.dtype.kind != "complex":
        return z
    real, imaginary = parts(z)
    return real - imaginary * 1j


def direction(z: Tensor) -> Tensor:
    """`z / |z|`, or 0. Scaling first keeps the squares from overflowing."""
    real, imaginary = parts(z)
    scale = where(abs(real) > abs(imaginary), abs(real), abs(imaginary))
    real, imaginary = real / scale, imaginary / scale
    return where(z == 0, z, (real + imaginary * 1j) / (real * real + imaginary * imaginary) ** 0.5)


def precedes(a: Tensor, b: Tensor) -> Tensor:
    """`a < b`. As in NumPy, complex numbers are ordered by real and then by imaginary part."""
    if a.dtype.kind != "complex":
        return a < b
    (a_real, a_imaginary), (b_real, b_imaginary) = parts(a), parts(b)
    return (a_real < b_real) | ((a_real == b_real) & (a_imaginary < b_imaginary))


def larger(a: Tensor, b: Tensor) -> Tensor:
    return where(precedes(a, b), b, a) if a.dtype.kind == "complex" else maximum(a, b)


def smaller(a: Tensor, b: Tensor) -> Tensor:
    return where(precedes(b, a), b, a) if a.dtype.kind == "complex" else minimum(a, b)

"""Complex tensors as two real ones, for rotary embeddings and for spectra.

The reader puts an operator that gives a complex tensor into the namespace `complex.aten`, and one
that only takes some into `from_complex.aten`. So no rule for real tensors meets a complex one.
"""

from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Any

from msir.dialects import ge
from msir.dialects.dtypes import BOOL, DType, Shape
from msir.dialects.ge.shapes import broadcast
from msir.lowering.importers.core.rules import Rule, unsupported
from msir.lowering.importers.torch.operators.elementwise import hypotenuse
from msir.lowering.importers.torch.table import TABLE, Scalar, is_literal, operands, rule
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import zeros_like
from msir.runtime.functions.shape import stack
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply

TO_COMPLEX, FROM_COMPLEX = "complex.aten", "from_complex.aten"


@dataclass(frozen=True)
class Complex:
    real: Tensor
    imag: Tensor

    @property
    def shape(self) -> Shape:
        return self.real.shape

    def conjugate(self) -> "Complex":
        return Complex(self.real, -self.imag)


def _parts(z: Any) -> tuple[Any, Any]:
    """The real and the imaginary part of a tensor, of a number, or of each tensor of a list."""
    if isinstance(z, Complex | complex):
        return z.real, z.imag
    if isinstance(z, tuple):
        real, imag = zip(*map(_parts, z))
        return real, imag
    return z, zeros_like(z) if isinstance(z, Tensor) else 0


def _on_real(name: str, *arguments: Any, **options: Any) -> Any:
    return TABLE.rules[f"aten.{name}"][inf].function(*arguments, **options)


def _linear(names: str, *data: int) -> None:
    """Operators that act on each part alone. The arguments at the positions `data` have parts."""

    def on_each_part(name: str, *arguments: Any, **options: Any) -> Any:
        rest = [x for at, x in enumerate(arguments) if at not in data]
        if any(isinstance(x, Complex | complex) for x in (*rest, *options.values())):
            raise unsupported("a complex factor")
        pairs = (_parts(x) if at in data else (x, x) for at, x in enumerate(arguments))
        real, imag = (_on_real(name, *part, **options) for part in zip(*pairs))
        return [*map(Complex, real, imag)] if isinstance(real, tuple) else Complex(real, imag)

    for name in names.split():
        lifted = Rule(partial(on_each_part, name), frozenset({"context", "alpha", "dim"}))
        TABLE.rules[f"{TO_COMPLEX}.{name}"] = {inf: lifted}


_linear("zeros empty.memory_format")
_linear(
    "_neg_view _to_copy _unsafe_view alias cat clone cumsum detach diagonal empty_like expand flip "
    "gather index.Tensor index_select lift_fresh_copy mean mean.dim neg new_empty new_zeros "
    "permute repeat roll scalar_tensor select.int slice.Tensor slice_backward split.Tensor "
    "split_with_sizes squeeze squeeze.dim squeeze.dims stack sum sum.dim_IntList t transpose.int "
    "unbind.int unfold unsafe_split.Tensor unsqueeze view zero zeros_like",
    0,
)
_linear("_unsafe_index.Tensor as_strided new_empty_strided take", 0)
_linear("full", 1)
_linear("add.Scalar add.Tensor rsub.Scalar rsub.Tensor sub.Scalar sub.Tensor", 0, 1)
_linear("as_strided_scatter copy diagonal_scatter full_like select_scatter slice_scatter", 0, 1)
_linear("_unsafe_index_put constant_pad_nd index_put masked_fill.Scalar put", 0, 2)
_linear("index_add scatter_add", 0, 3)
_linear("where.self", 1, 2)

rule("_neg_view")(lambda x: -x)
rule("view_as_complex", TO_COMPLEX)(lambda x: Complex(x[..., 0], x[..., 1]))
rule("view_as_real", FROM_COMPLEX)(lambda z: stack([z.real, z.imag], -1))
rule("_conj conj_physical _conj_physical", TO_COMPLEX)(Complex.conjugate)
rule("abs", FROM_COMPLEX)(lambda z: hypotenuse(z.real, z.imag))
rule("angle", FROM_COMPLEX)(lambda z: apply(ge.Atan2, z.imag, z.real))
rule("sym_size.int", FROM_COMPLEX)(lambda z, dim: z.shape[dim])


@rule("_to_copy", FROM_COMPLEX)
def to_real(z: Complex, *, result: DType) -> Tensor:
    return (z.real != 0) | (z.imag != 0) if result is BOOL else z.real


@rule("sgn", TO_COMPLEX)
def direction(z: Complex) -> Complex:
    length = hypotenuse(z.real, z.imag)
    return Complex(*(f.where(length == 0, 0, part / length) for part in (z.real, z.imag)))


@rule("complex", TO_COMPLEX)
def from_parts(real: Tensor, imag: Tensor) -> Complex:
    whole = broadcast(real.shape, imag.shape)
    return Complex(real.broadcast_to(whole), imag.broadcast_to(whole))


@rule("polar", TO_COMPLEX)
def polar(length: Tensor, angle: Tensor) -> Complex:
    return Complex(length * apply(ge.Cos, angle), length * apply(ge.Sin, angle))


@rule("exp", TO_COMPLEX)
def exponential(z: Complex) -> Complex:
    """A real argument gives a real result, even one that overflows."""
    y = polar(f.exp(z.real), z.imag)
    return Complex(y.real, f.where(z.imag == 0, z.imag, y.imag))


@rule("mul.Tensor mul.Scalar", TO_COMPLEX)
def multiply(x: Scalar, y: Scalar, *, result: DType) -> Complex:
    a, b, c, d = operands(result, *_parts(x), *_parts(y))
    return Complex(a * c - b * d, a * d + b * c)


@rule("div.Tensor div.Scalar", TO_COMPLEX)
def divide(x: Scalar, y: Scalar, *, result: DType) -> Complex:
    """Scaling by the divisor's larger part keeps its square from overflowing."""
    a, b, c, d = operands(result, *_parts(x), *_parts(y))
    scale = f.maximum(abs(c), abs(d))
    c, d = f.where(scale == 0, 1, c / scale), f.where(scale == 0, 0, d / scale)
    square = c * c + d * d
    return Complex((a * c + b * d) / square / scale, (b * c - a * d) / square / scale)


rule("reciprocal", TO_COMPLEX)(lambda z, result: divide(1, z, result=result))


@rule("mm bmm mv dot", TO_COMPLEX)
def matrix_product(x: Complex, y: Complex) -> Complex:
    return Complex(x.real @ y.real - x.imag @ y.imag, x.real @ y.imag + x.imag @ y.real)


@rule("pow.Tensor_Scalar", TO_COMPLEX)
def power(z: Scalar, exponent: Scalar, *, result: DType) -> Complex:
    if not (is_literal(exponent, 1) or is_literal(exponent, 2)):
        raise unsupported("a complex power other than a square")
    return multiply(z, z if exponent == 2 else 1, result=result)


@rule("eq.Scalar", FROM_COMPLEX)
def equal(z: Complex, number: Scalar) -> Tensor:
    real, imag = _parts(number)
    same: Tensor = (z.real == real) & (z.imag == imag)
    return same

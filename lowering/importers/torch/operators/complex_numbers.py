"""Complex tensors as two real ones, for the arithmetic that rotary embeddings are written in.

The reader puts an operator that gives a complex tensor into the namespace `complex.aten`, and one
that only takes some into `from_complex.aten`. So no rule for real tensors meets a complex one.
"""

from dataclasses import dataclass
from math import inf
from typing import Any

from msir.dialects import ge
from msir.dialects.dtypes import BOOL, DType, Shape
from msir.dialects.ge.shapes import broadcast
from msir.lowering.importers.core.rules import Rule, unsupported
from msir.lowering.importers.torch.operators.elementwise import hypotenuse
from msir.lowering.importers.torch.table import TABLE, Scalar, operands, rule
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


def _parts(z: Any) -> tuple[Any, Any]:
    """The real and the imaginary part of a tensor, of a number, or of each tensor of a list."""
    if isinstance(z, Complex | complex):
        return z.real, z.imag
    if isinstance(z, tuple):
        real, imag = zip(*map(_parts, z))
        return real, imag
    return z, zeros_like(z) if isinstance(z, Tensor) else 0


def _linear(names: str, count: int) -> None:
    """Operators that act on each part alone. Their first `count` arguments hold the data."""

    def lifted(name: str) -> Rule:
        def on_each_part(*arguments: Any, **options: Any) -> Any:
            inner, rest = TABLE.rules[f"aten.{name}"][inf], arguments[count:]
            if any(isinstance(x, Complex | complex) for x in (*rest, *options.values())):
                raise unsupported("a complex factor")
            parts = zip(*map(_parts, arguments[:count]))
            real, imag = (inner.function(*data, *rest, **options) for data in parts)
            return [*map(Complex, real, imag)] if isinstance(real, tuple) else Complex(real, imag)

        return Rule(on_each_part, frozenset({"context", "alpha", "dim"}))

    for name in names.split():
        TABLE.rules[f"{TO_COMPLEX}.{name}"] = {inf: lifted(name)}


_linear(
    "_to_copy _unsafe_view alias cat clone detach expand flip index.Tensor index_select "
    "lift_fresh_copy neg permute repeat select.int slice.Tensor split.Tensor split_with_sizes squeeze "
    "squeeze.dim squeeze.dims stack sum sum.dim_IntList t transpose.int unbind.int unsqueeze view",
    count=1,
)
_linear("add.Tensor sub.Tensor copy select_scatter slice_scatter", count=2)

rule("view_as_complex", TO_COMPLEX)(lambda x: Complex(x[..., 0], x[..., 1]))
rule("view_as_real", FROM_COMPLEX)(lambda z: stack([z.real, z.imag], -1))
rule("_conj conj_physical _conj_physical", TO_COMPLEX)(lambda z: Complex(z.real, -z.imag))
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

"""Products of matrices, and distances."""

from collections.abc import Sequence
from math import prod
from string import ascii_lowercase
from typing import Any

from msir.dialects import ge
from msir.lowering.importers.torch.operators.elementwise import scaled
from msir.lowering.importers.torch.operators.reduction import norm
from msir.lowering.importers.torch.table import Scalar, is_literal, promoted, pullback, rule
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import iota
from msir.runtime.functions.dynamic import coordinates
from msir.runtime.functions.promotion import widened
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply

rule("mm bmm mv dot matmul")(lambda a, b: f.matmul(a, b))
rule("outer")(lambda a, b: f.mul(*promoted(a.expand_dims(1), b)))


@rule("addmm baddbmm addmv")
def add_product(x: Tensor, a: Tensor, b: Tensor, *, beta: Scalar = 1, alpha: Scalar = 1) -> Tensor:
    """A `beta` of 0 hides even a NaN."""
    product = scaled(f.matmul(widened(a), widened(b)), alpha)
    return product if is_literal(beta, 0) else product + scaled(widened(x), beta)


@rule("linear")
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    rows = widened(x).reshape((prod(x.shape[:-1]), x.shape[-1]))
    y = f.matmul(rows, widened(weight).T)
    y = y.reshape((*x.shape[:-1], *weight.shape[:-1]))
    return y if bias is None else y + widened(bias)


@rule("einsum")
def einsum(equation: str, tensors: Sequence[Tensor], *, path: Any = None) -> Tensor:
    """`path` is only an order in which to multiply."""
    return apply(ge.Einsum, tuple(promoted(*tensors)), equation=equation, N=len(tensors))


@rule("_cdist_forward cdist")
def distances(a: Tensor, b: Tensor, order: float = 2, compute_mode: Any = None) -> Tensor:
    """`compute_mode` only allows a less accurate formula."""
    return norm(a.expand_dims(-2) - b.expand_dims(-3), order, -1, result=a.dtype)


@rule("_cdist_backward")
def distances_backward(dy: Tensor, a: Tensor, b: Tensor, order: float, y: Tensor) -> Tensor:
    spread = a.broadcast_to((*y.shape[:-1], a.shape[-1]))
    return pullback(lambda a: distances(a, b, order), dy, spread)[0]


@rule("_pdist_forward")
def pair_distances(x: Tensor, order: float = 2) -> Tensor:
    count = x.shape[0]
    first, second = coordinates(iota(count).expand_dims(1) < iota(count))
    return norm(x[first] - x[second], order, -1, result=x.dtype)


@rule("cosine_similarity")
def cosine_similarity(a: Tensor, b: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    shape = (a * b).shape
    pair = (widened(x).broadcast_to(shape) for x in promoted(a, b))
    a, b = (x / f.maximum(norm(x, 2, dim, True, result=x.dtype), eps) for x in pair)
    return (a * b).sum(dim)


@rule("addbmm")
def add_summed_products(
    x: Tensor, a: Tensor, b: Tensor, *, beta: Scalar = 1, alpha: Scalar = 1
) -> Tensor:
    depth = a.shape[0] * a.shape[2]
    wide, tall = a.swapaxes(0, 1).reshape((a.shape[1], depth)), b.reshape((depth, b.shape[2]))
    return add_product(x, wide, tall, beta=beta, alpha=alpha)


@rule("_trilinear")
def trilinear(a: Tensor, b: Tensor, c: Tensor, *axes: Any) -> Tensor:
    """`axes` gives the axes that each operand lacks, and those to sum over."""
    letters = ascii_lowercase[: a.ndim + len(axes[0])]
    *terms, kept = (
        "".join(c for at, c in enumerate(letters) if at not in gone) for gone in axes[:4]
    )
    return einsum(f"{','.join(terms)}->{kept}", (a, b, c))


rule("dist")(lambda a, b, order=2, *, result: norm(f.sub(*promoted(a, b)), order, result=result))

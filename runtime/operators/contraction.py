"""Matrix products and Einstein sums, which all decompose into Contract."""

from collections.abc import Callable, Sequence
from itertools import chain, permutations
from math import prod
from string import ascii_lowercase

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Array, Spec
from msir.dialects.ge.shapes import permutation
from msir.dialects.symbolic import identical
from msir.runtime.functions.promotion import widened
from msir.runtime.operators.axes import other_axes, total
from msir.runtime.tensor import Tensor, steps
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.rules import Specialising, composite, core_when, gradient, kernel


def contract(equation: str, x1: Tensor, x2: Tensor) -> Tensor:
    return apply(ge.Contract, x1, x2, equation=equation)


@core_when(ge.Contract)
def is_wide(x1: Spec) -> bool:
    return x1.dtype not in t.HALF


@kernel(ge.Contract)
@Specialising
def einsum(x1: Spec, x2: Spec, equation: str) -> Callable[[Array, Array], Array]:
    """As one batched matrix product, which NumPy hands to BLAS."""
    left, right, result = ge.Contract.terms(equation)
    extents = dict(zip(left + right, x1.shape + x2.shape))
    batch = [c for c in result if c in left and c in right]
    rows, columns = (
        [c for c in term if c not in other] for term, other in permutations((left, right))
    )
    inner = [c for c in left if c not in result]

    def as_matrices(term: str, *groups: list[str]) -> Callable[[Array], Array]:
        order = [term.index(c) for c in chain(batch, *groups)]
        shape = [*(extents[c] for c in batch), *(prod(map(extents.__getitem__, g)) for g in groups)]
        return lambda x: x.transpose(order).reshape(shape)

    first, second = as_matrices(left, rows, inner), as_matrices(right, inner, columns)
    product = np.matmul if inner else np.multiply
    letters = [*batch, *rows, *columns]
    shape, order = [extents[c] for c in letters], [letters.index(c) for c in result]
    if x1.ndim == x2.ndim == 2 and len(inner) == 1 and not batch and order == [0, 1]:
        flips = left[0] in inner, right[1] in inner
        return lambda a, b: np.matmul(a.T if flips[0] else a, b.T if flips[1] else b)
    return lambda a, b: product(first(a), second(b)).reshape(shape).transpose(order)


@composite(ge.Contract)
def contract_halves(x1: Tensor, x2: Tensor, equation: str) -> Tensor:
    return contract(equation, widened(x1), widened(x2)).astype(x1.dtype)


@gradient(ge.Contract)
def contract_gradient(dy: Tensor, x1: Tensor, x2: Tensor, equation: str) -> tuple[Tensor, Tensor]:
    left, right, result = ge.Contract.terms(equation)
    dx1 = contract(f"{result},{right}->{left}", dy, x2)
    dx2 = contract(f"{left},{result}->{right}", x1, dy)
    return dx1, dx2


@composite(ge.MatMul)
def matmul(
    x1: Tensor, x2: Tensor, bias: Tensor | None, transpose_x1: bool, transpose_x2: bool
) -> Tensor:
    left, right = "ki" if transpose_x1 else "ik", "jk" if transpose_x2 else "kj"
    equation = f"{left},{right}->ij"
    if bias is None:
        return contract(equation, x1, x2)
    # The bias may cancel the product, so half precision rounds only their sum.
    return (contract(equation, widened(x1), widened(x2)) + widened(bias)).astype(x1.dtype)


@composite(ge.BatchMatMul)
def batch_matmul(x1: Tensor, x2: Tensor, adj_x1: bool, adj_x2: bool, result: Spec) -> Tensor:
    batch = dict(zip(ascii_lowercase, result.shape[:-2]))

    def term(x: Tensor, matrix: str) -> tuple[str, Tensor]:
        """An axis along which `x` is broadcast is left out of its term."""
        own = zip(list(batch)[len(batch) - x.ndim + 2 :], x.shape)
        kept = {letter: extent for letter, extent in own if identical(extent, batch[letter])}
        return "".join(kept) + matrix, x.reshape((*kept.values(), *x.shape[-2:]))

    left, a = term(x1, "KI" if adj_x1 else "IK")
    right, b = term(x2, "JK" if adj_x2 else "KJ")
    return contract(f"{left},{right}->{''.join(batch)}IJ", a, b)


@composite(ge.MatMulV2, ge.BatchMatMulV2)
def matmul_v2(node: ge.Node, x1: Tensor, x2: Tensor, bias: Tensor | None, result: Spec) -> Tensor:
    operator = ge.MatMul if node.operator is ge.MatMulV2 else ge.BatchMatMul
    flags = {attr.name: node.attrs[attr.name] for attr in operator.attrs}
    product = apply(operator, accumulating(x1), accumulating(x2), **flags)
    return (product if bias is None else product + bias).astype(result.dtype)


def accumulating(x: Tensor) -> Tensor:
    return x.astype(t.I32) if x.dtype is t.I8 else widened(x)


@composite(ge.Einsum)
def general_einsum(x: Sequence[Tensor], equation: str) -> Tensor:
    terms, result, extents = ge.Einsum.parse_equation(equation, [operand.shape for operand in x])
    operands = [_distinct_axes(term, widened(operand), extents) for term, operand in zip(terms, x)]
    (left, product), *rest = operands
    for at, (right, operand) in enumerate(rest, 1):
        later = result + "".join(term for term, _ in rest[at:])
        left, product = _summed_to(right + later, left, product)
        right, operand = _summed_to(left + later, right, operand)
        kept = "".join(c for c in dict.fromkeys(later) if c in left + right)
        left, product = kept, contract(f"{left},{right}->{kept}", product, operand)
    left, product = _summed_to(result, left, product)
    return product.transpose(permutation(left, result)).astype(x[0].dtype)


def _distinct_axes(term: str, x: Tensor, extents: dict[str, int]) -> tuple[str, Tensor]:
    """Takes the diagonal of a repeated letter, and leaves out an axis that is broadcast."""
    while repeated := next((c for c in term if term.count(c) > 1), None):
        pair = term.index(repeated), term.rindex(repeated)
        others = other_axes(x.ndim, *pair)
        x = steps.Diagonal().read(x.transpose((*others, *pair)))
        term = "".join(term[axis] for axis in others) + repeated
    kept = "".join(c for c, extent in zip(term, x.shape) if identical(extent, extents[c]))
    return kept, x.reshape([extents[c] for c in kept])


def _summed_to(needed: str, term: str, x: Tensor) -> tuple[str, Tensor]:
    gone = [axis for axis, letter in enumerate(term) if letter not in needed]
    return "".join(c for c in term if c in needed), total(x, gone, keep_dims=False) if gone else x

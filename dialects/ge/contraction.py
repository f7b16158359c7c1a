"""Sums of products: matrix products and Einstein sums."""

from collections.abc import Sequence
from string import ascii_letters

from msir.dialects import dtypes as t
from msir.dialects.dtypes import DType, Shape, Spec
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.inference import AnyFloat, check_count, check_shape
from msir.dialects.ge.operator import Operator
from msir.dialects.ge.prototype import Attr, DynamicInput, Input, OptionalInput, Output
from msir.dialects.ge.shapes import broadcast, broadcast_extent
from msir.dialects.symbolic import require_equal

__all__ = ["BatchMatMul", "BatchMatMulV2", "Contract", "Einsum", "MatMul", "MatMulV2"]


class Contract(Operator):
    """An Einstein sum such as "ik,kj->ij", in which every letter stands in two terms or three."""

    T = t.REAL | t.COMPLEX
    inputs = (Input("x1", T), Input("x2", T))
    outputs = (Output("y", T),)
    attrs = (Attr("equation", Kind.STRING),)
    agree = ("x1", "x2")
    portable = False

    @staticmethod
    def infer(x1: Spec, x2: Spec, equation: str) -> Spec:
        left, right, result = terms = Contract.terms(equation)
        letters = "".join(terms)
        if (
            (len(left), len(right)) != (x1.ndim, x2.ndim)
            or any(len(set(term)) != len(term) for term in terms)
            or any(letters.count(c) < 2 or not (c.isascii() and c.isalpha()) for c in letters)
        ):
            raise ValueError(f'cannot apply "{equation}" to shapes {x1.shape} and {x2.shape}')
        extents = dict(zip(left, x1.shape))
        for letter, extent in zip(right, x2.shape):
            if not require_equal(extent, extents.setdefault(letter, extent)):
                raise ValueError(
                    f"has two extents for '{letter}' in shapes {x1.shape} and {x2.shape}"
                )
        return x1.reshaped([extents[letter] for letter in result])

    @staticmethod
    def terms(equation: str) -> tuple[str, str, str]:
        operands, _, result = equation.partition("->")
        left, _, right = operands.partition(",")
        return left, right, result


def accumulator(dtype: DType) -> DType:
    return t.I32 if dtype is t.I8 else dtype


def _product_shape(x1: Spec, x2: Spec, transpose_x1: bool, transpose_x2: bool) -> Shape:
    if min(x1.ndim, x2.ndim) < 2:
        raise ValueError(f"needs matrices, got shapes {x1.shape} and {x2.shape}")
    rows, inner = x1.shape[-2:][:: -1 if transpose_x1 else 1]
    other_inner, columns = x2.shape[-2:][:: -1 if transpose_x2 else 1]
    if not require_equal(inner, other_inner):
        raise ValueError(
            f"needs equal inner dimensions, got {inner} and {other_inner} "
            f"from shapes {x1.shape} and {x2.shape}"
        )
    return (*broadcast(x1.shape[:-2], x2.shape[:-2]), rows, columns)


class MatMul(Operator):
    """The product of two matrices, plus `bias` on each row."""

    T = t.FLOAT | {t.I32}
    inputs = (Input("x1", T), Input("x2", T), OptionalInput("bias", T))
    outputs = (Output("y", T),)
    attrs = (Attr("transpose_x1", Kind.BOOL, False), Attr("transpose_x2", Kind.BOOL, False))
    agree = ("x1", "x2", "bias")
    also = t.REAL | t.COMPLEX

    @staticmethod
    def infer(
        x1: Spec, x2: Spec, bias: Spec | None, transpose_x1: bool, transpose_x2: bool
    ) -> Spec:
        if max(x1.ndim, x2.ndim) > 2:
            raise ValueError(f"needs matrices, got shapes {x1.shape} and {x2.shape}")
        shape = _product_shape(x1, x2, transpose_x1, transpose_x2)
        check_bias_shape(bias, shape[1])
        return x1.reshaped(shape)


class BatchMatMul(Operator):
    """Matrix products over the last two axes; the others broadcast."""

    T = t.FLOAT | {t.I32}
    inputs = (Input("x1", T), Input("x2", T))
    outputs = (Output("y", T),)
    attrs = (Attr("adj_x1", Kind.BOOL, False), Attr("adj_x2", Kind.BOOL, False))
    agree = ("x1", "x2")
    also = t.REAL

    @staticmethod
    def infer(x1: Spec, x2: Spec, adj_x1: bool, adj_x2: bool) -> Spec:
        return x1.reshaped(_product_shape(x1, x2, adj_x1, adj_x2))


def accumulated(x: Spec, bias: Spec | None, offset_w: Spec | None, offset_x: int) -> DType:
    if offset_w is not None or offset_x:
        raise ValueError("reserves 'offset_w' and 'offset_x', which must stay unwired and 0")
    check_bias_dtype(bias, accumulator(x.dtype))
    return accumulator(x.dtype)


def check_bias_dtype(bias: Spec | None, dtype: DType) -> None:
    """A half-precision product may have a Float32 bias."""
    if bias is None or bias.dtype is dtype or (dtype in t.HALF and bias.dtype is t.F32):
        return
    raise TypeError(
        f"needs a 'bias' of {dtype}, got {bias.dtype}; insert a Cast with dst_type = {dtype.code}"
    )


def check_bias_shape(bias: Spec | None, count: int) -> None:
    if bias is not None:
        check_shape("bias", bias.shape, (count,))


class MatMulV2(AnyFloat):
    """MatMul, in which Int8 gives Int32."""

    T = t.FLOAT | {t.I32, t.I4, t.I8}
    inputs = (
        Input("x1", T),
        Input("x2", T),
        OptionalInput("bias", t.FLOAT | {t.I32}),
        OptionalInput("offset_w", {t.I4, t.I8}),
    )
    outputs = (Output("y", t.FLOAT | {t.I32}),)
    attrs = (
        Attr("transpose_x1", Kind.BOOL, False),
        Attr("transpose_x2", Kind.BOOL, False),
        Attr("offset_x", Kind.INT, 0),
    )
    agree = ("x1", "x2")

    @staticmethod
    def infer(
        x1: Spec,
        x2: Spec,
        bias: Spec | None,
        offset_w: Spec | None,
        transpose_x1: bool,
        transpose_x2: bool,
        offset_x: int,
    ) -> Spec:
        dtype = accumulated(x1, bias, offset_w, offset_x)
        return MatMul.infer(x1, x2, bias, transpose_x1, transpose_x2).cast(dtype)


class BatchMatMulV2(AnyFloat):
    """BatchMatMul, plus `bias` on each row. Int8 gives Int32."""

    T = t.FLOAT | {t.I32, t.I4, t.I8}
    inputs = (
        Input("x1", T),
        Input("x2", T),
        OptionalInput("bias", t.FLOAT | {t.I32}),
        OptionalInput("offset_w", {t.I4, t.I8}),
    )
    outputs = (Output("y", t.FLOAT | {t.I32}),)
    attrs = (
        Attr("adj_x1", Kind.BOOL, False),
        Attr("adj_x2", Kind.BOOL, False),
        Attr("offset_x", Kind.INT, 0),
    )
    agree = ("x1", "x2")

    @staticmethod
    def infer(
        x1: Spec,
        x2: Spec,
        bias: Spec | None,
        offset_w: Spec | None,
        adj_x1: bool,
        adj_x2: bool,
        offset_x: int,
    ) -> Spec:
        dtype = accumulated(x1, bias, offset_w, offset_x)
        product = BatchMatMul.infer(x1, x2, adj_x1, adj_x2)
        check_bias_shape(bias, product.shape[-1])
        return product.cast(dtype)


class Einsum(Operator):
    """NumPy's `einsum` of `N` operands, which are contracted from left to right."""

    T = {t.F16, t.F32, t.I32}
    inputs = (DynamicInput("x", T),)
    outputs = (Output("y", T),)
    attrs = (Attr("equation", Kind.STRING), Attr("N", Kind.INT))
    agree = ("x",)
    also = t.REAL | t.COMPLEX

    @staticmethod
    def infer(x: Sequence[Spec], equation: str, N: int) -> Spec:
        check_count(x, N)
        _, result, extents = Einsum.parse_equation(equation, [operand.shape for operand in x])
        return x[0].reshaped([extents[letter] for letter in result])

    @staticmethod
    def parse_equation(
        equation: str, shapes: Sequence[Shape]
    ) -> tuple[list[str], str, dict[str, int]]:
        """The terms and the result, with `...` spelt out in spare letters, and each letter's extent."""

        def misfit() -> ValueError:
            return ValueError(f'cannot apply "{equation}" to shapes {", ".join(map(str, shapes))}')

        operands, arrow, result = equation.replace(" ", "").partition("->")
        written = operands.split(",")
        if len(written) != len(shapes):
            raise misfit()
        spare = "".join(letter for letter in ascii_letters if letter not in equation)
        counts = [
            max(len(shape) - len(term) + 3, 0) if "..." in term else 0
            for term, shape in zip(written, shapes)
        ]
        batch = spare[: max(counts)]
        terms = [
            term.replace("...", batch[len(batch) - count :], 1)
            for term, count in zip(written, counts)
        ]
        single = "".join(sorted(c for c in ascii_letters if operands.count(c) == 1))
        result = result.replace("...", batch, 1) if arrow else batch + single
        extents: dict[str, int] = {}
        for term, shape in zip(terms, shapes):
            own = dict(zip(term, shape))
            if tuple(map(own.get, term)) != shape or set(term) - set(ascii_letters):
                raise misfit()
            for letter, extent in own.items():
                if (common := broadcast_extent(extents.get(letter, 1), extent)) is None:
                    raise misfit()
                extents[letter] = common
        if len(set(result)) != len(result) or set(result) - set(extents):
            raise misfit()
        return terms, result, extents

"""Arithmetic on scalars, with NumPy's meaning.

`arith` has no unsigned types, and leaves division by zero and long shifts undefined.
"""

from collections.abc import Set
from typing import Any, ClassVar, Self

import numpy as np
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import SSAValue
from xdsl.irdl import traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from msir.dialects import dtypes as t
from msir.dialects.dtypes import DType, from_mlir
from msir.dialects.loop.syntax import LoopOp, require

__all__ = ["ARITHMETIC", "Arithmetic", "Cast", "Constant", "Scalar", "Select", "dtype_of"]


def dtype_of(value: SSAValue) -> DType:
    return from_mlir(value.type)


class Scalar(LoopOp):
    traits = traits_def(Pure())
    result_count = 1


class Constant(Scalar):
    """`loop.constant "-inf" : f32`. The text is Python's, so it is exact."""

    name = "loop.constant"

    @classmethod
    def holding(cls, value: Any, dtype: DType) -> Self:
        return cls.of((), dtype.mlir, value=StringAttr(cls.spelling(value, dtype)))

    @staticmethod
    def spelling(value: Any, dtype: DType) -> str:
        scalar = dtype.numpy.type(value)
        return str(scalar if dtype is t.F32 else scalar.item())

    @property
    def value(self) -> Any:
        dtype, text = dtype_of(self.result), self.string("value")
        if dtype is t.BOOL:
            return np.bool_(("False", "True").index(text))
        parse = {"float": float, "complex": complex}.get(dtype.kind, int)
        return dtype.numpy.type(parse(text))

    def check(self) -> None:
        try:
            _ = self.value
        except (ValueError, OverflowError):
            require(False, f"{self.string('value')} is not a value of {self.result.type}")

    def print(self, printer: Printer) -> None:
        printer.print_string(f' "{self.string("value")}"')
        self.print_type(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = StringAttr(parser.parse_str_literal())
        return cls.of((), cls.parse_type(parser), value=value)


class Cast(Scalar):
    """`loop.cast %x : f32` converts a scalar to another dtype."""

    name = "loop.cast"
    arity = 1

    def check(self) -> None:
        for value in (self.operands[0], self.result):
            require(dtype_of(value) in t.ORDINARY, f"loop.cast does not take {value.type}")


class Select(Scalar):
    """`loop.select %condition, %then, %otherwise : f32` chooses one of two scalars by an i1."""

    name = "loop.select"
    arity = 3

    def check(self) -> None:
        condition, then, otherwise = map(dtype_of, self.operands)
        require(
            condition is t.BOOL and then is otherwise is dtype_of(self.result),
            "loop.select takes an i1 and two values of its result's type",
        )


class Arithmetic(Scalar):
    """An op whose operands share a dtype, which is the result's too unless it compares them."""

    function: ClassVar[str]
    dtypes: ClassVar[Set[DType]]
    compares: ClassVar[bool]

    def check(self) -> None:
        dtype, *others = map(dtype_of, self.operands)
        require(dtype in self.dtypes, f"{self.name} does not take {self.operands[0].type}")
        require(set(others) <= {dtype}, f"{self.name} takes operands of one type")
        expected = t.BOOL if self.compares else dtype
        require(dtype_of(self.result) is expected, f"{self.name} gives {expected.mlir}")


def _declare(
    names: str, operands: int, dtypes: Set[DType], compares: bool = False
) -> dict[str, type[Arithmetic]]:
    shared = {"arity": operands, "dtypes": dtypes, "compares": compares}
    return {
        name: type(
            name.title().replace("_", ""),
            (Arithmetic,),
            {"name": f"loop.{name}", "function": name, **shared},
        )
        for name in names.split()
    }


ARITHMETIC = (
    _declare("add sub mul", 2, t.ORDINARY)
    | _declare("div pow", 2, t.REAL | t.COMPLEX)
    | _declare("floor_div floor_mod mod", 2, t.REAL)
    | _declare("max min", 2, t.REAL | {t.BOOL})
    | _declare("and or xor", 2, t.INTEGER | {t.BOOL})
    | _declare("shift_left shift_right", 2, t.INTEGER)
    | _declare("equal not_equal", 2, t.ORDINARY, compares=True)
    | _declare("less less_equal", 2, t.REAL | {t.BOOL}, compares=True)
    | _declare("neg", 1, t.REAL | t.COMPLEX)
    | _declare("abs", 1, t.REAL)
    | _declare("sqrt exp expm1 log log1p sin cos tanh", 1, t.UNARY)
    | _declare("tan asin acos atan sinh cosh asinh acosh atanh", 1, t.UNARY)
    | _declare("atan2", 2, t.ANY_FLOAT)
    | _declare("erf floor ceil round", 1, t.ANY_FLOAT)
)

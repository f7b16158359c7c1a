"""The `poly` dialect."""

from xdsl.dialects.builtin import DenseArrayBase, Float64Type
from xdsl.ir import Dialect
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from msir import passes


@irdl_op_definition
class Eval(IRDLOperation):
    """`poly.eval %x [1.0, 0.0, 3.0]` is `1 + 3 x²`, for each element."""

    name = "poly.eval"
    x = operand_def()
    coefficients = prop_def(DenseArrayBase[Float64Type])
    y = result_def()
    traits = traits_def(Pure())
    assembly_format = "$x $coefficients attr-dict `:` type($x) `->` type($y)"

    def verify_(self) -> None:
        if self.x.type != self.y.type or not passes.spec_of(self.x.type).dtype.is_float:
            raise VerifyException("poly.eval takes and gives floats of one type")
        if len(self.coefficients) < 2:
            raise VerifyException("poly.eval needs at least two coefficients")


POLY = Dialect("poly", [Eval])

"""Primitives for types, state and ordering."""

from msir.ops import function as ops
from msir.ops.composite import partial
from msir.ops.operations._plain import plain
from msir.ops.primitive import Primitive
from msir.runtime.tensor import Tensor

__all__ = [
    "AllReduce", "Assign", "AssignAdd", "AssignSub", "Cast", "DType", "Depend", "Identity",
    "Partial", "Print", "ReduceOp", "ScalarCast", "StopGradient",
]  # fmt: skip

Cast = plain("Cast", ops.cast, "input_x dtype")
DType = plain("DType", ops.dtype)
ScalarCast = plain("ScalarCast", ops.scalar_cast)
Identity = plain("Identity", ops.identity, "input_x")
Depend = plain("Depend", ops.depend)
Print = plain("Print", ops.print_)
StopGradient = plain("StopGradient", ops.stop_gradient)
Assign = plain("Assign", ops.assign)
AssignAdd = plain("AssignAdd", ops.assign_add)
AssignSub = plain("AssignSub", ops.assign_sub)
Partial = plain("Partial", partial)


class ReduceOp:
    """How several devices would combine their Tensors."""

    SUM, MAX, MIN, PROD, AVG = "sum", "max", "min", "prod", "avg"


class AllReduce(Primitive):
    """msir runs on one device, whose Tensor is the total."""

    def __init__(self, op: str = ReduceOp.SUM, group: str = "hccl_world_group") -> None:
        self.op, self.group = op, group

    def __call__(self, input_x: Tensor) -> Tensor:
        return input_x.copy()

"""Conversion between a `tensor<i1>` and the `i1` condition that `scf` ops take."""

from xdsl.dialects.builtin import i1
from xdsl.dialects.tensor import ExtractOp
from xdsl.ir import Operation, SSAValue


def flag_of(condition: SSAValue) -> Operation:
    return ExtractOp(condition, [], i1)


def is_flag(op: object) -> bool:
    """Whether `op` is the `tensor.extract` of a `tensor<i1>`."""
    return (
        isinstance(op, Operation)
        and op.name == "tensor.extract"
        and len(op.operands) == 1
        and op.results[0].type == i1
    )


def condition_of(flag: SSAValue) -> SSAValue | None:
    op = flag.owner
    return op.operands[0] if isinstance(op, Operation) and is_flag(op) else None

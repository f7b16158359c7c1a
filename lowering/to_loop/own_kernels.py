"""Lowering the operators that have a kernel of their own, and applying their schedules."""

from collections.abc import Callable
from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from msir.dialects import ge, loop
from msir.dialects.dtypes import Spec, spec_of
from msir.dialects.locations import located
from msir.dialects.loop import Linear
from msir.dialects.symbolic import guarding
from msir.dialects.symbols import symbols_of
from msir.lowering.rewriting import operators
from msir.lowering.to_loop.expressions import (
    Expression,
    Index,
    IndexVariable,
    Nest,
    Site,
    variables_of,
)
from msir.lowering.to_loop.indexed import Operand, Scalar, as_scalar, converted, recording
from msir.lowering.to_loop.nests import Buffer, write_nest
from msir.runtime.tensor.rules import Table

kernels = Table()
"""From Operands to a function of the result's indices."""

schedules = Table()
"""Functions that transform the operator's `nest`. They are called on a node of buffers."""

_RANKS = {"bool": 0, "signed": 1, "unsigned": 1, "float": 2, "complex": 3}


def is_fusible(op: Operation) -> bool:
    """Whether `op` has a kernel of its own, and leaves its schedule to the compiler."""
    return type(op) in kernels and type(op) not in schedules


def has_own_kernel(root: Operation) -> bool:
    return bool(kernels) and any(type(op) in kernels for op in root.walk())


def element(site: Site, index: Index, node: ge.Node, result: Spec) -> Expression:
    """The expression for the element of `result` at `index`."""
    name, rule = node.operator.__name__, kernels[node.operator]
    names = map(node.slot_name, range(len(node.operands)))
    with recording(site):
        operands = node.with_operands(map(Operand, names, node.operands))
        if not callable(at := operands.call(rule, result=result)):
            raise TypeError(f"the kernel of {name} must return a function of the result's indices")
        value = as_scalar(at(*map(Scalar.index, index)))
        if not {*value.free} <= {*variables_of(index)}:
            raise ValueError(f"the kernel of {name} uses an index outside its reduction")
        if _RANKS[value.dtype.kind] > _RANKS[result.dtype.kind]:
            raise TypeError(
                f"the kernel of {name} gives {value.dtype} for a result of {result.dtype}; "
                "convert it with astype"
            )
        return converted(value, result.dtype)


def _unfused_nest(op: ge.Operator) -> Nest:
    spec = spec_of(op.result_types[0])
    index = [Linear.of(IndexVariable(extent, 0)) for extent in spec.shape]
    nest = Nest(variables_of(index), index, op.location)
    nest.value = element(Site(nest, op.location, 0, lambda _: None), index, op.node(), spec)
    return nest


def guard_extents(module: ModuleOp) -> None:
    """A dry run of each kernel, whose Python may branch on symbolic extents and so add guards."""
    for op in operators(module) if kernels and symbols_of(module) else ():
        if type(op) in kernels and spec_of(op.result_types[0]).size:
            with located(op.location), guarding(partial(getattr, op, "location")):
                _unfused_nest(op)


def lower_scheduled(
    op: ge.Operator,
    buffer_of: Callable[[SSAValue], Buffer],
    add: Callable[[loop.Loop], loop.Loop],
) -> None:
    """Add a kernel that fills the result of `op`, and apply the operator's schedule to it.

    Nothing is fused into it and each axis has a variable, so the schedule always meets one form.
    """
    node, spec = op.node(), spec_of(op.result_types[0])
    if not spec.size:
        return
    nest = _unfused_nest(op)
    kernel = add(write_nest(nest, lambda read: buffer_of(read.value), buffer_of(op.results[0])))
    if all(spec_of(x.type).size for x in node.operands):
        node.map(lambda x: buffer_of(x).value).call(schedules[type(op)], nest=kernel)

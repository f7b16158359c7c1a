"""Delta debugging: shrinks a module while an interestingness test still holds.

Edits are made on clones and need not preserve semantics. Those that do not verify are dropped.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ArrayAttr, FunctionType, MemRefType, ModuleOp, TensorType
from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsTerminator

from msir.dialects import ge
from msir.dialects.dtypes import Spec, spec_of
from msir.dialects.ge.unknowns import is_known
from msir.dialects.symbolic import is_static
from msir.dialects.text import to_text
from msir.dialects.verifier import InvalidIR, verify
from msir.runtime.tensor.graph import Graph

Edit = Callable[[Operation], None]
Substitute = Callable[[SSAValue, Operation], SSAValue | None]


def shrink(module: ModuleOp, keeps_property: Callable[[str], bool]) -> ModuleOp:
    tried = {to_text(module)}

    def attempt(edit: Edit, positions: Sequence[int]) -> bool:
        nonlocal module
        candidate = module.clone()
        ops = list(candidate.walk())
        for position in reversed(positions):
            if candidate.is_ancestor(ops[position]):
                edit(ops[position])
        try:
            verify(candidate)
        except InvalidIR:
            return False
        if _size(candidate) >= _size(module) or (text := to_text(candidate)) in tried:
            return False
        tried.add(text)
        if keeps_property(text):
            module = candidate
        return module is candidate

    edits = (
        partial(_remove, substitute=_argument),
        partial(_remove, substitute=_zeros),
        _flatten,
        _drop_arguments,
    )
    size = None
    while size != (size := _size(module)):
        for edit in edits:
            # Halves first, then quarters, and so on down to single ops, always from the end.
            length = _size(module).ops
            while length := length // 2:
                end = _size(module).ops
                while end > 1:
                    attempt(edit, range(max(end - length, 1), end))
                    end = min(end - length, _size(module).ops)
        for position in reversed(range(_size(module).ops)):
            for operand in reversed(range(len(list(module.walk())[position].operands))):
                attempt(partial(_drop_result, index=operand), [position])
    return module


class _Size(NamedTuple):
    ops: int
    operands_and_arguments: int


def _size(module: ModuleOp) -> _Size:
    ops = list(module.walk())
    operands = sum(len(op.operands) for op in ops)
    arguments = sum(len(op.args) for op in ops if isinstance(op, func.FuncOp))
    return _Size(len(ops), operands + arguments)


def _ancestors(op: Operation) -> Iterator[Operation]:
    current: Operation | None = op
    while current is not None:
        yield current
        current = current.parent_op()


def _uncalled_function(op: Operation) -> func.FuncOp | None:
    """The function around `op`, if nothing calls it, so that its type may change."""
    *inner, module = _ancestors(op)
    function = inner[-1]
    if not isinstance(function, func.FuncOp):
        return None
    calls = (
        other.callee.string_value() for other in module.walk() if isinstance(other, func.CallOp)
    )
    return None if function.sym_name.data in calls else function


def _retype(function: func.FuncOp) -> None:
    block = function.body.block
    assert block.last_op is not None
    function.function_type = FunctionType.from_lists(block.arg_types, block.last_op.operand_types)


def _argument(value: SSAValue, op: Operation) -> SSAValue | None:
    """An operand of the same type, or else a new first argument."""
    for operand in op.operands:
        if operand.type == value.type:
            return operand
    function = _uncalled_function(op)
    if function is None or not isinstance(value.type, TensorType | MemRefType):
        return None
    argument = function.body.block.insert_arg(value.type, 0)
    if function.arg_attrs is not None:
        function.arg_attrs = ArrayAttr([type(function.arg_attrs.data[0])({}), *function.arg_attrs])
    _retype(function)
    return argument


def _zeros(value: SSAValue, op: Operation) -> SSAValue | None:
    """A zero constant. It leaves the function's arguments unchanged, for commands that supply them."""
    if not isinstance(value.type, TensorType) or op.parent is None:
        return None
    shape, dtype = spec_of(value.type)
    if dtype.storage is None or dtype.item or not is_known(Spec(shape, dtype)):
        return None
    graph, zero = Graph(op.parent, op), np.zeros((), dtype.numpy)
    if is_static(shape):
        return graph.constant(np.broadcast_to(zero, shape))
    node = ge.Node.of(ge.BroadcastTo, [graph.literal(zero), shape], {})
    return graph.emit(node, [Spec(shape, dtype)])[0]


def _remove(op: Operation, substitute: Substitute) -> None:
    if op.parent is None or op.has_trait(IsTerminator):
        return
    for result in op.results:
        users = {use.operation for use in result.uses}
        if not users:
            continue
        if isinstance(op, ge.Const | ge.Dims) and any(_is_static(result, user) for user in users):
            return
        is_only_returned = all(isinstance(user, func.ReturnOp) for user in users)
        if is_only_returned and (function := _uncalled_function(op)):
            # Returning the operands keeps what computes them alive.
            tensors = [value for value in op.operands if isinstance(value.type, TensorType)]
            for end in users:
                kept = [value for value in end.operands if value is not result]
                end.operands = list(dict.fromkeys([*kept, *tensors]))
            function.res_attrs = None
            _retype(function)
        elif (replacement := substitute(result, op)) is not None:
            result.replace_all_uses_with(replacement)
        else:
            return
    op.parent.erase_op(op)


def _is_static(value: SSAValue, user: Operation) -> bool:
    return isinstance(user, ge.Operator) and any(
        port.static and value in values for port, values in user.ports()
    )


def _flatten(op: Operation) -> None:
    """Replace an `scf.if` by its larger branch, or an `scf.while` by one iteration."""
    if op.parent is None or not isinstance(op, scf.IfOp | scf.WhileOp):
        return
    blocks = [block for region in op.regions for block in region.blocks]
    values: Sequence[SSAValue] = op.operands
    if isinstance(op, scf.IfOp):
        blocks, values = [max(blocks, key=lambda block: len(block.ops))], []
    results = None
    for block in blocks:
        for argument, value in zip(block.args, values):
            argument.replace_all_uses_with(value)
        *body, end = block.ops
        op.parent.insert_ops_before([block.detach_op(inner) for inner in body], op)
        values = end.args if isinstance(end, scf.ConditionOp) else end.operands
        if [value.type for value in values] == list(op.result_types):
            results = values
    for result, value in zip(op.results, results or ()):
        result.replace_all_uses_with(value)
    op.parent.erase_op(op)


def _drop_arguments(op: Operation) -> None:
    if not isinstance(op, func.FuncOp) or _uncalled_function(op) is None:
        return
    if op.arg_attrs is not None:
        kept: list[Any] = [
            mark for mark, argument in zip(op.arg_attrs, op.args) if argument.first_use
        ]
        op.arg_attrs = ArrayAttr(kept) if kept else None
    for argument in reversed(op.args):
        if not argument.first_use:
            op.body.block.erase_arg(argument)
    _retype(op)


def _drop_result(op: Operation, index: int) -> None:
    if isinstance(op, func.ReturnOp) and (function := _uncalled_function(op)):
        op.operands = [value for at, value in enumerate(op.operands) if at != index]
        function.res_attrs = None
        _retype(function)

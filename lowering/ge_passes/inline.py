"""`ge-inline`"""

from collections import Counter
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from msir.dialects import ge
from msir.dialects.locations import called_from
from msir.dialects.signature import functions
from msir.lowering.rewriting import replace


@dataclass(frozen=True)
class Inline(ModulePass):
    """Inline each call of a function that is not recursive.

    Expects `ge`. An inlined private function is removed, and a public one stays. Each inlined op
    gets a call-site location.

    Before:

        func.func @main(%x: tensor<f32>) -> tensor<f32> {
          %y = func.call @sine(%x) : (tensor<f32>) -> tensor<f32>
          func.return %y : tensor<f32>
        }
        func.func private @sine(%x: tensor<f32>) -> tensor<f32> {
          %y = ge.Sin(x = %x) : tensor<f32>
          func.return %y : tensor<f32>
        }

    After:

        func.func @main(%x: tensor<f32>) -> tensor<f32> {
          %y = ge.Sin(x = %x) : tensor<f32>
          func.return %y : tensor<f32>
        }
    """

    name = "ge-inline"

    once: bool = False
    """Inline only private functions with a single call site, so that the module does not grow."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        by_name = {function.sym_name.data: function for function in functions(op)}
        if len(by_name) < 2:
            return
        callees = {name: list(map(_callee, _calls(function))) for name, function in by_name.items()}
        counts = Counter(name for names in callees.values() for name in names)
        chosen = {
            name: function
            for name, function in by_name.items()
            if counts[name]
            and not _reaches_itself(name, callees)
            and (not self.once or (counts[name] == 1 and is_private(function)))
        }
        for name in [name for name, function in chosen.items() if is_private(function)]:
            by_name.pop(name).detach()
        pending = [call for function in by_name.values() for call in _calls(function)]
        while pending:
            call = pending.pop()
            if _callee(call) in chosen:
                pending += _inline(call, chosen[_callee(call)])


def _calls(function: func.FuncOp) -> list[func.CallOp]:
    return [op for op in function.walk() if isinstance(op, func.CallOp)]


def _callee(call: func.CallOp) -> str:
    return str(call.callee.string_value())


def is_private(function: func.FuncOp) -> bool:
    return function.sym_visibility is not None and function.sym_visibility.data == "private"


def _reaches_itself(name: str, callees: dict[str, list[str]]) -> bool:
    seen: set[str] = set()
    pending = list(callees[name])
    while pending:
        if (callee := pending.pop()) not in seen:
            seen.add(callee)
            pending += callees.get(callee, ())
    return name in seen


def _inline(call: func.CallOp, callee: func.FuncOp) -> list[func.CallOp]:
    """Inline one call, and return the calls in the inlined body."""
    assert call.parent is not None
    values: dict[SSAValue, SSAValue] = dict(zip(callee.body.block.args, call.operands))
    *body, end = callee.body.block.ops
    added = []
    for original in body:
        copy = original.clone(values)
        call.parent.insert_op_before(copy, call)
        for source, op in zip(original.walk(), copy.walk()):
            op.location = called_from(source.location, call.location)
            added.append(op)
    replace(call, [values[value] for value in end.operands])
    for op in added:
        if isinstance(op, ge.Data):
            # Data marks an argument of the callee. An Identity keeps its declared type.
            identity = ge.Identity.create(
                operands=op.operands, result_types=op.result_types, location=op.location
            )
            assert op.parent is not None
            op.parent.insert_op_before(identity, op)
            replace(op, identity.results)
    return [op for op in added if isinstance(op, func.CallOp)]

"""`ge-check-portable`"""

from collections.abc import Iterator

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from msir.dialects import ge
from msir.dialects.diagnostics import hint
from msir.dialects.dtypes import spec_of
from msir.dialects.ge.checks import output_ports
from msir.dialects.locations import locate, positions
from msir.dialects.verifier import InvalidIR
from msir.lowering.rewriting import operators

_MOST_LISTED = 20


class CheckPortable(ModulePass):
    """Refuse what GE does not have: msir's own operators, and dtypes beyond GE's prototypes.

    Expects `ge`, and never changes it. The error is at the first fault, and its notes list the
    others.

    Before:

        func.func @main(%x: tensor<2x2xf64>) -> tensor<2x2xf64> {
          %y = ge.MatMul(x1 = %x, x2 = %x) : tensor<2x2xf64>
          func.return %y : tensor<2x2xf64>
        }

    After:

        error: GE's MatMul does not list DT_DOUBLE for 'x1'
    """

    name = "ge-check-portable"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        found = [(inner, fault) for inner in operators(op) for fault in _faults(inner)]
        if not found:
            return
        (first, message), *others = found
        notes = [
            "".join(f"{place}: " for place in positions(inner.location)[:1]) + f"also, {fault}"
            for inner, fault in others[:_MOST_LISTED]
        ]
        if len(others) > _MOST_LISTED:
            notes.append(f"and {len(others) - _MOST_LISTED} more")
        raise hint(locate(InvalidIR(message), first.location), *notes)


def _faults(op: ge.Operator) -> Iterator[str]:
    name = type(op).__name__
    if not op.portable:
        yield f"{name} is an operator of msir, which GE does not have"
        return
    inputs = [(port, value) for port, values in op.ports() for value in values]
    for port, value in (*inputs, *zip(output_ports(type(op), len(op.results)), op.results)):
        if port is not None and (dtype := spec_of(value.type).dtype) not in port.dtypes:
            yield f"GE's {name} does not list {dtype.ge_name} for '{port.name}'"
            return

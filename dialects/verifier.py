"""Verifying a module: each op's own rules, and the structure that xDSL leaves unchecked."""

from collections.abc import Callable, Sequence

from xdsl.dialects import builtin, func, scf
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.traits import IsolatedFromAbove, IsTerminator, NoTerminator
from xdsl.utils.exceptions import VerifyException

from msir.dialects.diagnostics import where_raised
from msir.dialects.locations import locate
from msir.dialects.scopes import verify_symbols


class InvalidIR(ValueError):
    """IR that does not parse or does not verify."""


Repair = Callable[[Operation], None]
"""A hook that may repair an op after its structure is verified, and before its own rules are."""


def verify(module: builtin.ModuleOp, mend: Repair | None = None) -> None:
    """Raise `InvalidIR`, located at the first op that breaks a rule."""
    _verify_op(module, set(), mend)
    try:
        verify_symbols(module)
    except (VerifyException, TypeError) as error:
        raise locate(InvalidIR(str(error)), where_raised(error) or module.location) from None


def node_name(op: Operation) -> str | None:
    """The name of a `ge` op for messages: its node's name in the builder, or else its SSA name."""
    if isinstance(op.location, builtin.NameLoc):
        return op.location.desc.data
    return op.results[0].name_hint if op.results and op.name.startswith("ge.") else None


def _verify_op(op: Operation, defined: set[SSAValue], repair: Repair | None) -> None:
    try:
        if not defined.issuperset(op.operands):
            raise VerifyException(f"{op.name} uses a value before its definition")
        _verify_structure(op)
        for region in op.regions:
            for block in region.blocks:
                _verify_block(block, set() if op.has_trait(IsolatedFromAbove) else defined, repair)
        if repair is not None:
            repair(op)
        op.verify_()
    except InvalidIR:
        raise
    except (VerifyException, TypeError, ValueError, IndexError) as error:
        name = node_name(op)
        message = f"{error} (node '{name}')" if name else str(error)
        raise locate(InvalidIR(message), op.location) from None


def _verify_block(block: Block, defined: set[SSAValue], repair: Repair | None) -> None:
    defined.update(block.args)
    for op in block.ops:
        _verify_op(op, defined, repair)
        defined.update(op.results)
    defined.difference_update(block.args, *(op.results for op in block.ops))


def _verify_structure(op: Operation) -> None:
    if op.next_op is not None and op.has_trait(IsTerminator, value_if_unregistered=False):
        raise VerifyException(f"{op.name} must end its block")
    for region in op.regions:
        if len(region.blocks) > 1:
            raise VerifyException(f"{op.name} takes regions of one block")
        if region.blocks and not op.has_trait(NoTerminator):
            last = region.block.last_op
            if last is None or not last.has_trait(IsTerminator):
                raise VerifyException(f"a region of {op.name} lacks its terminator")
    match op:
        case func.FuncOp() if not op.body.blocks:
            raise VerifyException(f"@{op.sym_name.data} has no body")
        case scf.IfOp():
            for region in op.regions:
                yielded = _terminator_types(region.block, scf.YieldOp) if region.blocks else []
                _same_types("a branch of scf.if yields", yielded, op.result_types)
        case scf.WhileOp():
            before, after = op.before_region.block, op.after_region.block
            forwarded = _terminator_types(before, scf.ConditionOp)[1:]
            _same_types("scf.condition forwards", forwarded, op.result_types)
            _same_types("scf.condition forwards", forwarded, after.arg_types)
            yielded = _terminator_types(after, scf.YieldOp)
            _same_types("the body of scf.while yields", yielded, op.operand_types)


def _terminator_types(block: Block, terminator: type[Operation]) -> Sequence[Attribute]:
    if not isinstance(block.last_op, terminator):
        raise VerifyException(f"this region must end with {terminator.name}")
    return block.last_op.operand_types


def _same_types(what: str, found: Sequence[Attribute], expected: Sequence[Attribute]) -> None:
    if list(found) != list(expected):
        got, wanted = (", ".join(map(str, types)) for types in (found, expected))
        raise VerifyException(f"{what} ({got}), but ({wanted}) is expected")

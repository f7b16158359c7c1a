"""Verifying that each symbol has a value wherever IR uses it.

Generated code reads symbols unchecked, and the proofs of its bounds rest on their ranges.
"""

from collections.abc import Iterable, Iterator

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Operation
from xdsl.utils.exceptions import VerifyException

from msir.dialects import ge, loop
from msir.dialects.locations import located
from msir.dialects.signature import callers, functions, signature_of
from msir.dialects.symbolic import Dim, Origin, ShapeEnv, is_bound_by_data
from msir.dialects.symbolic.binding import binding_axes
from msir.dialects.symbolic.environment import comparison_text
from msir.dialects.symbols import declared_symbols, extents_in

_BINDERS = (ge.BindExtent, loop.Bind)
_PLANNED = (loop.Alloc, loop.View)
"""These only name memory, which is planned at the bounds of the symbols."""


def verify_symbols(module: ModuleOp) -> None:
    """Raise a VerifyException, located at the op."""
    found, passed = functions(module), dict[func.FuncOp, set[str]]()
    for function in found:
        with located(function.location):
            passed[function] = _names(function.function_type.inputs)
    env = declared_symbols(module) or ShapeEnv()
    binders = {f.sym_name.data: _bound_in(f) for f in found} if env.named(Origin.DATA) else {}
    calls, at_calls = callers(module) if binders else {}, dict[Operation, set[str]]()
    for function in found:
        with located(function.location):
            in_scope = {*env.named(Origin.ARGUMENT, Origin.CAPACITY)}
            if len(found) > 1 and function.sym_name.data != "main":
                in_scope |= passed[function]
                # A callee shares the symbols of its callers.
                scopes = [at_calls.get(call, set()) for call in calls.get(function, ())]
                in_scope |= set.intersection(*scopes) if scopes else set()
            elif env.facts.symbols:
                _verify_entry(function, env)
            _Scopes(env, binders, at_calls).block(function.body.block, in_scope)


def _dims(attributes: Iterable[Attribute]) -> Iterator[Dim]:
    return (n for attribute in attributes for n in extents_in(attribute) if type(n) is Dim)


def _names(attributes: Iterable[Attribute]) -> set[str]:
    return {name for n in _dims(attributes) for name in n.polynomial.symbols()}


def _bound_by(op: Operation) -> set[str]:
    extents = _dims(op.attributes.values()) if isinstance(op, _BINDERS) else ()
    return {n.polynomial.symbols()[0] for n in extents if is_bound_by_data(n)}


def _bound_in(root: Operation) -> set[str]:
    return {name for op in root.walk() for name in _bound_by(op)}


def _verify_entry(entry: func.FuncOp, env: ShapeEnv) -> None:
    """A call must be able to find each symbol of the arguments, and to check every guard."""
    slots, given = signature_of(entry).arguments, env.named(Origin.ARGUMENT)
    bound = {name for name, *_ in binding_axes([x.spec.shape for x in slots if x.weight is None])}
    for name in given:
        if name not in bound:
            raise VerifyException(
                f"nothing binds the symbol '{name}': it is not declared to come from data, "
                f"and no input has an axis such as {name} or 2 * {name} + 1"
            )
    extents = (n for slot in slots for n in slot.spec.shape if type(n) is Dim)
    for name in (name for n in extents for name in n.polynomial.symbols() if name not in given):
        raise VerifyException(f"an argument has the symbol '{name}', which no argument can bind")
    for p, relation in env.guards():
        if not {*p.symbols()} <= {*given}:
            text = comparison_text(p, relation)
            raise VerifyException(f"the guard {text} may only have the symbols of arguments")
    for name in env.named(Origin.CAPACITY):
        if env.facts.symbols[name].least or env.facts.symbols[name].greatest is not None:
            raise VerifyException(f"'{name}' is a capacity, so it takes no range")


class _Scopes:
    def __init__(
        self, env: ShapeEnv, binders: dict[str, set[str]], at_calls: dict[Operation, set[str]]
    ) -> None:
        """It enters into `at_calls` the symbols that are bound at each call."""
        self._env, self._binders, self._at_calls = env, binders, at_calls

    def block(self, block: Block, outer: set[str]) -> None:
        in_scope = set(outer)
        for op in block.ops:
            with located(op.location):
                self._op(op, in_scope)

    def _op(self, op: Operation, in_scope: set[str]) -> None:
        for name in _bound_by(op):
            if name in in_scope and isinstance(op, ge.BindExtent):
                raise VerifyException(f"the symbol '{name}' is bound already")
            greatest = self._env.facts.symbols[name].greatest
            self._require(op, {*greatest.symbols()} if greatest else set(), in_scope)
            in_scope.add(name)
        if isinstance(op, func.CallOp):
            self._at_calls[op] = set(in_scope)
            in_scope |= self._binders.get(op.callee.string_value(), set()) & _names(op.result_types)
        blocks = [block for region in op.regions for block in region.blocks]
        types = [*op.operand_types, *op.result_types, *(t for b in blocks for t in b.arg_types)]
        if isinstance(op, func.ReturnOp) and op.parent is not None:
            # The results of a function on buffers are among its arguments.
            types += op.parent.arg_types
        used = _names([*types, *op.attributes.values()])
        self._require(
            op, used, {*self._env.facts.symbols} if isinstance(op, _PLANNED) else in_scope
        )
        for block in blocks:
            self.block(block, in_scope)

    def _require(self, op: Operation, used: set[str], in_scope: set[str]) -> None:
        for name in sorted(used - in_scope):
            if name not in self._env.facts.symbols:
                raise VerifyException(f"{op.name} uses the symbol '{name}', which is not declared")
            raise VerifyException(f"{op.name} uses the symbol '{name}' where it is not bound")

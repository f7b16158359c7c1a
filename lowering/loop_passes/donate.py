"""`loop-donate`"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

from xdsl.context import Context
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from msir.dialects import loop
from msir.dialects.loop.effects import effects_of
from msir.dialects.signature import callee_of, entry_function, functions, set_aliases
from msir.dialects.symbolic import known_at_most
from msir.lowering.loop_passes.updates import may_fail, updates_of
from msir.lowering.targets.target import Fusion

Names = Mapping[SSAValue, SSAValue]
"""The buffer of the entry function for which each argument of a function stands."""


@dataclass(frozen=True)
class Donate(ModulePass):
    """Mark each result of `least_bytes` or more that may lie in the memory of the argument it updates.

    The code stays as it is, and is right whether or not a caller passes one buffer for both. That
    holds if no element of the argument is read after it was written in the result. A failed call
    must write nothing, so nothing may fail after the first write. Runs after all scheduling:

        func.func @main(%w: memref<8192xf32> {ge.weight = "w"}, %next: memref<8192xf32> {ge.weight = "w", loop.result})

    becomes

        func.func @main(%w: ..., %next: memref<8192xf32> {ge.weight = "w", loop.result, ge.aliases = 0 : i64})
    """

    name = "loop-donate"

    least_bytes: int = Fusion.least_donated_bytes

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if functions(op):
            main = entry_function(op)
            analysis = _Analysis(updates_of(main, self.least_bytes))
            analysis.visit(main.body.ops, {argument: argument for argument in main.args})
            pairs = analysis.candidates.items()
            set_aliases(main, {main.args.index(y): main.args.index(x) for y, x in pairs})


class _Analysis:
    """Follows the statements in order, and drops each candidate that breaks a rule."""

    def __init__(self, updates: dict[SSAValue, SSAValue]) -> None:
        self._results = {argument: result for result, argument in updates.items()}
        self.candidates = {result: argument for argument, result in self._results.items()}
        self._writers: dict[SSAValue, list[tuple[Operation, Names]]] = {}
        """The statements that may have written each result so far."""
        self._effects, self._may_fail = cache(effects_of), cache(may_fail)

    def visit(self, ops: Iterable[Operation], names: Names) -> None:
        for op in ops if self.candidates else ():
            if self._may_fail(op):
                self._statement(op, names)
                self._drop(self._writers)
            elif isinstance(op, scf.IfOp):
                self._branch(op, names)
            elif isinstance(op, func.CallOp) and (callee := callee_of(op)):
                passed = zip(callee.args, map(loop.storage_of, op.operands))
                self.visit(callee.body.ops, {own: names[x] for own, x in passed if x in names})
            elif isinstance(op, loop.Streams):
                self._streams(op, names)
            else:
                self._statement(op, names)

    def _drop(self, results: Iterable[SSAValue]) -> None:
        for result in results:
            self.candidates.pop(result, None)

    def _branch(self, op: scf.IfOp, names: Names) -> None:
        before = self._writers
        after: dict[SSAValue, list[tuple[Operation, Names]]] = defaultdict(list)
        for region in op.regions:
            self._writers = dict(before)
            self.visit(region.ops, names)
            for result, writers in self._writers.items():
                after[result] += [x for x in writers if x not in after[result]]
        self._writers = dict(after)

    def _streams(self, op: loop.Streams, names: Names) -> None:
        """Streams run in any order, so both orders of each two must do."""
        for regions in (op.regions, op.regions[::-1]):
            before = dict(self._writers)
            for region in regions:
                self.visit(region.ops, names)
            after, self._writers = self._writers, before
        self._writers = after

    def _statement(self, op: Operation, names: Names) -> None:
        reads, writes = ({names[x] for x in side if x in names} for side in self._effects(op))
        for argument in reads & self._results.keys():
            result = self._results[argument]
            if isinstance(op, loop.Copy) and result in writes and result not in self._writers:
                # Within one buffer this copy does nothing.
                return
            if not self._reads_old_values(op, names, argument, result in writes):
                self._drop([result])
        for result in writes & self.candidates.keys():
            self._writers[result] = [*self._writers.get(result, ()), (op, names)]

    def _reads_old_values(
        self, op: Operation, names: Names, argument: SSAValue, also_writes: bool
    ) -> bool:
        result = self._results[argument]
        earlier = self._writers.get(result, [])
        if not (earlier or also_writes):
            return True
        if not all(isinstance(x, loop.Parallel) for x in (op, *(writer for writer, _ in earlier))):
            return False
        loads = _accesses(op, names, argument, loop.Load)
        stores = [x for writer in earlier for x in _accesses(*writer, result, loop.Store)]
        return all(_are_apart(load, store) for load in loads for store in stores) and all(
            _precedes_at_own_element(load, store, op)
            for store in _accesses(op, names, result, loop.Store)
            for load in loads
        )


def _accesses(
    kernel: Operation, names: Names, buffer: SSAValue, kind: type[loop.Access]
) -> list[loop.Access]:
    found = (access for access in loop.accesses(kernel) if isinstance(access, kind))
    return [access for access in found if names.get(loop.storage_of(access.buffer)) is buffer]


def _are_apart(first: loop.Access, second: loop.Access) -> bool:
    """Whether they reach different parts of a buffer, as a tiled kernel and its remainder do."""
    pairs = [(first.offset, second.offset)]
    if first.buffer.type == second.buffer.type:
        pairs += zip(first.subscripts, second.subscripts)
    bounds = ((a.bounds(loop.extent_of), b.bounds(loop.extent_of)) for a, b in pairs)
    return any(known_at_most(a[1] + 1, b[0]) or known_at_most(b[1] + 1, a[0]) for a, b in bounds)


def _precedes_at_own_element(load: loop.Access, store: loop.Access, kernel: Operation) -> bool:
    """Whether each point loads the element that it alone stores, and does so first."""
    inner, offset = store.parent_op(), store.offset
    assert isinstance(inner, loop.Loop)
    order = loop.accesses(kernel)
    return (
        load.offset == offset
        and order.index(load) < order.index(store)
        and not store.is_computed
        and all(
            isinstance(outer, loop.Parallel) and (offset[v] or known_at_most(extent, 1))
            for outer in (inner, *inner.enclosing())
            for v, extent in zip(outer.variables, outer.extents)
        )
    )

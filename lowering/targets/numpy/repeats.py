"""Values that a kernel computes in several of its loops.

Recomputing is cheap in registers, but here it is a pass over an array, so the first result is kept.
"""

from collections import defaultdict
from collections.abc import Container

from xdsl.ir import Operation, SSAValue

from msir.dialects import loop
from msir.dialects.loop.formulas import formulas
from msir.lowering.targets.numpy.blocking import COMPUTING, is_summed_product
from msir.lowering.targets.numpy.terms import Term


class Repeats:
    def __init__(self) -> None:
        self.first_of: dict[Operation, Operation] = {}
        self.wanted: dict[Operation, list[Operation]] = defaultdict(list)
        """For a first computation, the repeats that something new is computed from."""

    def find(self, outer: loop.Loop, changing: Container[SSAValue]) -> None:
        """Among the loops directly in `outer`."""
        loops = [op for op in outer.body.ops if isinstance(op, loop.Parallel | loop.Reduce)]
        firsts: dict[int, Operation] = {}
        found: dict[Operation, Operation] = {}
        for op, number in formulas(loops, changing).items() if loops[1:] else ():
            if isinstance(op, COMPUTING) and not is_summed_product(op):
                first = firsts.setdefault(number, op)
                if first.parent is not op.parent:
                    found[op] = first
        self.first_of |= found
        for op, first in found.items():
            if any(use.operation not in found for use in op.results[0].uses):
                self.wanted[first].append(op)

    def term(self, op: Operation, terms: dict[SSAValue, Term]) -> Term:
        """The first one's array, under the axes of `op`. The last loop to want it may overwrite it."""
        first = self.first_of[op]
        assert first.parent is not None and op.parent is not None
        renamed = dict[SSAValue, SSAValue](zip(first.parent.args, op.parent.args))
        kept, wanting = terms[first.results[0]], self.wanted.get(first, [])
        is_last = [other for other in wanting if other.parent is wanting[-1].parent] == [op]
        axes = tuple(renamed.get(axis, axis) for axis in kept.axes)
        return Term(kept.text, axes, kept.infix, is_fresh=kept.is_fresh and is_last)

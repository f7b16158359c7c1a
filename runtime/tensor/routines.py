"""The cache of eager dispatch, and when a cached call moves from NumPy to a native kernel.

That move is decided by counting work, never by a clock or by the contents of the code cache. So a
program moves each call at the same point in every run, and gets the same bits.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from msir.dialects.dtypes import Spec
from msir.dialects.ge import Node
from msir.runtime import locking, platform
from msir.runtime.binding import eager_compiler
from msir.runtime.settings import settings
from msir.runtime.tensor import rules
from msir.runtime.tensor.program import Program
from msir.runtime.tensor.storage import Storage
from msir.runtime.tensor.tracer import Function

Run = Callable[[Sequence[Storage]], list[Storage]]

LEAST_WORK = 1 << 16
"""Less work than this stays on NumPy, since a native call would save next to nothing."""
COMPILATION_WORK = 1 << 25
"""About what a compilation costs, in the units of `Kernel.work`."""
HEAVY_WORK = COMPILATION_WORK // 4
"""This much work is native from its first call, which also spares it NumPy's temporaries."""

MANY_SHAPES = 8
"""A Family of more members than this shares kernels with symbolic extents."""
_SYMBOLIC_COST = 4
_STATIC_GAIN = 8
"""Beside a symbolic kernel, a static one is taken to save one part in this many of the work."""

_MOST_ROUTINES = 8192
_MOST_HOT = 2048


class Family:
    """The Routines that differ only in the extents of their arguments."""

    def __init__(self) -> None:
        self.members: list[Sequence[Spec]] = []
        """The arguments of the first few."""
        self.spent = 0
        self.kernels: list[Any] = []
        """Its symbolic compilations, which the compiler keeps here."""


class Routine:
    """A pure function of Tensors, at the Specs of one signature.

    `function` works in a graph too, at any extents. `node` is the node of Specs that it applies,
    unless its gradient is that of its definition.
    """

    def __init__(
        self,
        name: str,
        function: Function,
        program: Program,
        family: Hashable,
        node: Node | None = None,
    ) -> None:
        self.function, self.program, self.family_key, self.node = function, program, family, node
        self.name = name
        self.assigned: Sequence[int] = ()
        """For an update, the argument that takes each result."""
        self.pullbacks: dict[Hashable, Any] = {}
        self.run: Run = program.run
        self.spent = 0
        self._static: Run | None = None
        self._symbolic: Run | None = None
        if program.work >= LEAST_WORK:
            self.run = lambda operands: self.choose()(operands)
            self.family = _families.setdefault(family, Family())
            if len(self.family.members) <= MANY_SHAPES:
                self.family.members.append(program.arguments)

    def choose(self) -> Run:
        """What runs the next call, whose work is counted."""
        numpy, work = self.program.run, self.program.work
        if work < LEAST_WORK or not _may_be_native():
            return numpy
        if settings.deterministic:
            return self._static_kernel() if work >= HEAVY_WORK else numpy
        if self._static is not None:
            return self._static
        family = self.family
        if len(family.members) <= MANY_SHAPES:
            self.spent += work
            family.spent += work
            is_due = work >= HEAVY_WORK or self.spent >= COMPILATION_WORK
            return self._static_kernel() if is_due else numpy
        if self._symbolic is None:
            self.spent += work
            family.spent += work
            if work < HEAVY_WORK and family.spent < _SYMBOLIC_COST * COMPILATION_WORK:
                return numpy
            self._symbolic, self.spent = eager_compiler["symbolic_kernel"](self), 0
        self.spent += work // _STATIC_GAIN
        is_due = self.spent >= COMPILATION_WORK and self.spent > work
        return self._static_kernel() if is_due else self._symbolic

    def _static_kernel(self) -> Run:
        if self._static is None:
            self._static = eager_compiler["static_kernel"](self)
        return self._static


def _may_be_native() -> bool:
    return (
        settings.backend == "native" and platform.HAS_POSIX_THREADS and not locking.is_compiling()
    )


_families: dict[Hashable, Family] = {}
routines: dict[Hashable, Routine | None] = {}
"""By signature. None stands for a call that cannot be traced."""
rules.derived += routines, _families


def remember(signature: Hashable, routine: Routine | None) -> None:
    """A full cache keeps only the latest Routines that may become native."""
    if len(routines) >= _MOST_ROUTINES:
        hot = [
            (key, old) for key, old in [*routines.items()] if old and old.program.work >= LEAST_WORK
        ]
        routines.clear()
        routines.update(hot[-_MOST_HOT:])
        _families.clear()
        _families.update((old.family_key, old.family) for _, old in hot[-_MOST_HOT:])
    routines[signature] = routine

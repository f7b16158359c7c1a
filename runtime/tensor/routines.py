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
LEAST_KERNELS = 6
"""With less work and fewer NumPy kernels than these, a native call would save next to nothing."""
_CALL_WORK = 1 << 10
"""What it costs to call one NumPy kernel."""
COMPILATION_WORK = 1 << 24
"""The price of a kernel, in the units of `Kernel.work`: more than loading it, less than compiling it."""
HEAVY_WORK = COMPILATION_WORK // 2
"""This much work is native from its first call, which also spares it NumPy's temporaries."""

MANY_SHAPES = 8
"""A Family of more members than this shares kernels with symbolic extents."""
_SYMBOLIC_COST = 8
_STATIC_GAIN = 16
"""Beside a symbolic kernel, a static one is taken to save one part in this many of the work."""

_MOST_ROUTINES = 8192
_MOST_HOT = 2048


class Family:
    """The Routines that differ only in the extents of their arguments."""

    def __init__(self) -> None:
        self.members: list[Sequence[Spec]] = []
        """The arguments of the first few."""
        self.spent = 0
        self.kernels: dict[Hashable, list[Any]] = {}
        """Its symbolic compilations, which the compiler keeps here."""


class _Account:
    """The work that one Routine has done since the counts were last restarted."""

    def __init__(self, routine: "Routine") -> None:
        self.family = _families.setdefault(routine.family_key, Family())
        if len(self.family.members) <= MANY_SHAPES:
            self.family.members.append(routine.program.arguments)
        self.spent = 0
        self.is_static = False
        self.symbolic: Run | None = None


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
        self.name, self.function, self.program = name, function, program
        self.family_key, self.node = family, node
        self.assigned: Sequence[int] = ()
        """For an update, the argument that takes each result."""
        self.pullbacks: dict[Hashable, Any] = {}
        calls = sum(not step.kernel.is_view for step in program.instructions)
        self._work = program.work + calls * _CALL_WORK
        self._may_move = program.work >= LEAST_WORK or calls >= LEAST_KERNELS
        self._static: Run | None = None
        self.run: Run = self._run_chosen if self._may_move else program.run

    def with_pullbacks(self) -> list["Routine"]:
        pullbacks = (pullback.routine for pullback in self.pullbacks.copy().values())
        return [self, *filter(None, pullbacks)]

    def _run_chosen(self, operands: Sequence[Storage]) -> list[Storage]:
        return self.choose()(operands)

    def choose(self) -> Run:
        """What runs the next call, whose work is counted."""
        is_native = settings.backend == "native" and platform.HAS_POSIX_THREADS
        if not (self._may_move and is_native) or locking.is_compiling():
            return self.program.run
        if settings.deterministic:
            return self._static_kernel() if self.program.work >= HEAVY_WORK else self.program.run
        account = _accounts.get(self) or _accounts.setdefault(self, _Account(self))
        return self._static_kernel() if account.is_static else self._counted(account)

    def _counted(self, account: _Account) -> Run:
        work, family, is_heavy = self._work, account.family, self.program.work >= HEAVY_WORK
        if account.symbolic is None:
            account.spent += work
            family.spent += work
            if len(family.members) <= MANY_SHAPES or self.program.work < LEAST_WORK:
                account.is_static = is_heavy or account.spent >= COMPILATION_WORK
            elif is_heavy or family.spent >= _SYMBOLIC_COST * COMPILATION_WORK:
                account.symbolic, account.spent = eager_compiler["symbolic_kernel"](self, family), 0
            else:
                account.is_static = account.spent >= COMPILATION_WORK
        else:
            account.spent += work // _STATIC_GAIN
            account.is_static = account.spent >= max(COMPILATION_WORK, work)
        return self._static_kernel() if account.is_static else account.symbolic or self.program.run

    def _static_kernel(self) -> Run:
        if self._static is None:
            self._static = eager_compiler["static_kernel"](self)
        return self._static


routines: dict[Hashable, Routine | None] = {}
"""By signature. None stands for a call that cannot be traced."""
_accounts: dict[Routine, _Account] = {}
_families: dict[Hashable, Family] = {}
rules.derived += routines, _accounts, _families


def restart_counts() -> None:
    """Have each call choose its kernels as in a new process. The static kernels stay compiled."""
    _accounts.clear()
    _families.clear()


def remember(signature: Hashable, routine: Routine | None) -> None:
    """A full cache keeps only the Routines that have done the most work."""
    if len(routines) >= _MOST_ROUTINES:
        entries = sorted(routines.copy().items(), key=lambda entry: _spent(entry[1]))
        routines.clear()
        routines.update(entries[-_MOST_HOT:])
        kept = {each for old in routines.copy().values() if old for each in old.with_pullbacks()}
        accounts = {old: account for old, account in _accounts.copy().items() if old in kept}
        restart_counts()
        _accounts.update(accounts)
        _families.update((old.family_key, account.family) for old, account in accounts.items())
    routines[signature] = routine


def _spent(routine: Routine | None) -> int:
    account = routine and _accounts.get(routine)
    if not account:
        return 0
    return COMPILATION_WORK if account.is_static or account.symbolic else account.spent

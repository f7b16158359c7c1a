"""The path of a call: its key finds a compilation, whose guard function admits it, or makes one."""

import sys
import warnings
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from time import perf_counter_ns
from typing import Any

from msir.dialects.diagnostics import where_raised
from msir.lowering.compiling import compiling
from msir.lowering.driver import backends, placement, progress
from msir.lowering.driver.arguments import Flattened, differences
from msir.lowering.driver.compilation import Compilation
from msir.lowering.driver.declarations import (
    Declarations,
    Inputs,
    declarations_of,
    declared_axes,
    declared_for,
    is_placeholder,
    positional_names,
    require_elements,
)
from msir.lowering.driver.families import (
    Family,
    described,
    shortened,
    with_general_hint,
    without_extents,
)
from msir.lowering.driver.variants import Shapes
from msir.lowering.python.arguments import Pattern
from msir.lowering.python.conversion import Program
from msir.runtime.settings import settings
from msir.runtime.tensor import mode_scopes
from msir.runtime.tensor.modes import DEFAULT, eager_modes
from msir.runtime.tracing import Trace

MOST_CACHED = 64
"""How many compilations of one function are kept."""
_WARNED_AT = 24
_MOST_HITS = 4096


@dataclass(frozen=True)
class Options:
    """None stands for the process-wide setting."""

    backend: str | None = None
    strict: bool | None = None
    passes: tuple[placement.Placed, ...] = ()
    inputs: Inputs = field(default_factory=dict)


def _level_of_caller() -> int:
    """The `stacklevel` for a warning at the innermost frame that is not msir's."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("msir."):
        level, frame = level + 1, frame.f_back
    return level


def _family_key(key: Any) -> Hashable:
    return without_extents(key[0]), "of any extents", *key[1:]


class _History:
    """Why each compilation happened. The caches of one method's objects share it."""

    def __init__(self) -> None:
        self.count = 0
        self.reasons: deque[str] = deque(maxlen=MOST_CACHED)

    def add(self, reason: str) -> None:
        self.count += 1
        self.reasons.append(f"{self.count}: {reason}")


class Cache:
    """The compilations of one function, the oldest of which make way for new ones."""

    def __init__(self, options: Options, history: _History | None = None) -> None:
        self.options, self._history = options, history or _History()
        self._entries: dict[Hashable, list[Compilation]] = {}
        """By the key of a call or, if symbolic, by the key of its family."""
        self._hits: dict[Hashable, Sequence[Compilation]] = {}
        """Those that have served the key of a call, and so need only their guards checked."""
        self._families: dict[Hashable, Family] = {}
        self._order: deque[tuple[Any, Hashable, Compilation]] = deque()
        """Each compilation, after the key of its first call and its key in `_entries`."""
        self._repeats = 0

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts empty, since compilations hold the weights of the original."""
        return Cache, (self.options,)

    def sibling(self) -> "Cache":
        """An empty cache with the same options, for a function of other arguments."""
        return Cache(replace(self.options, inputs={}))

    def for_another_object(self) -> "Cache":
        """An empty cache whose compilations `explain` lists with ours."""
        return Cache(self.options, self._history)

    def program(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Program:
        strict = settings.strict if self.options.strict is None else self.options.strict
        if autocast := eager_modes.get().autocast:
            function = partial(mode_scopes.call_with_autocast, autocast, function)
        return Program(function, args, kwargs, strict)

    def placed(self) -> tuple[placement.Placed, ...]:
        """The function's own passes, and then those of the process."""
        return tuple(dict.fromkeys(self.options.passes + placement.process_wide()))

    def declarations(self, function: Callable[..., Any]) -> Declarations:
        return declared_for(function, self.options.inputs) or declarations_of(function)

    def declared_program(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Program:
        """As `program`, with a symbol for each axis that is declared dynamic."""
        arguments = Flattened(args, kwargs)
        declared = declared_axes(self.declarations(function), args, kwargs, arguments)
        patterns = [
            [axis and with_general_hint(axis, size) for axis, size in zip(*pair)]
            for pair in zip(declared, arguments.shapes)
        ]
        return replace(self.program(function, args, kwargs), patterns=patterns)

    def call(
        self,
        function: Callable[..., Any],
        variant: Hashable,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        runs: bool = True,
    ) -> Any:
        """`variant` tells apart the functions that share this cache. Unless `runs`, it only compiles."""
        arguments = Flattened(args, kwargs)
        key = (
            arguments.key,
            variant,
            settings.strict,
            settings.backend,
            settings.compat,
            eager_modes.get().autocast,
            placement.process_wide(),
        )
        for entry in self._hits.get(key, ()):
            if entry.guard.holds():
                break
        else:
            if runs:
                require_elements(arguments.tensors)
            entry = self._find(key, arguments) or self._compile(
                self.program(function, args, kwargs),
                key,
                arguments,
                # A compilation admits no call that breaks these, so only a miss checks them.
                declared_axes(self.declarations(function), args, kwargs, arguments),
            )
        return entry.run(arguments) if runs else None

    def _find(self, key: Any, arguments: Flattened) -> Compilation | None:
        found = next((e for e in self._entries.get(key, ()) if e.guard.holds()), None)
        shapes, symbolic = (
            arguments.shapes,
            () if found else self._entries.get(_family_key(key), ()),
        )
        for entry in symbolic:
            if entry.grows:
                if entry.guard.holds() and entry.admits(shapes):
                    return entry
            elif entry.admits(shapes) and entry.guard.holds():
                found = entry
                break
        # A call with a placeholder always misses, so that a hit need not look for one.
        if found is not None and not any(map(is_placeholder, arguments.tensors)):
            self._hits = self._hits if len(self._hits) < _MOST_HITS else {}
            self._hits[key] = (*self._hits.get(key, ()), found)
        return found

    def _new(
        self, program: Program, key: Any, arguments: Flattened, declared: Sequence[Pattern]
    ) -> tuple[Compilation, Hashable, str]:
        """A compilation, its key in `_entries`, and what there is to say of its shapes."""
        backend, shared = self.options.backend or settings.backend, _family_key(key)
        if shared not in self._families and len(self._families) == MOST_CACHED:
            del self._families[next(iter(self._families))]
        is_first = shared not in self._families
        family = self._families.setdefault(shared, Family(arguments.shapes))
        placed = self.placed()
        compiled = partial(Compilation, backend=backend, placed=placed, report=self._history.add)
        is_abstract = any(map(is_placeholder, arguments.tensors))
        # A user's pass or back end may have been written for static shapes.
        is_ours = backend in backends.NAMES and placement.take_symbols(placed)
        may_try = is_abstract or (is_ours and family.is_worth_trying)
        failure = None
        # With no symbolic argument, a later compilation may still have state that grows.
        attempts = family.attempts(arguments.shapes, declared) or [[]] * (not is_first)
        for patterns in attempts if may_try else ():
            try:
                entry = compiled(replace(program, patterns=patterns, grows=True))
            except Exception as error:
                if is_abstract:
                    raise
                failure = error
            else:
                if not (patterns or entry.grows):
                    return entry, key, ""
                return entry, shared, f"; {described(entry.boundary.patterns, entry.boundary.env)}"
        # If the program is at fault, this raises its error, with the real extents.
        entry = compiled(program)
        if failure is None:
            return entry, key, ""
        family.refusals += 1
        where = "".join(f" at {at.file}:{at.line}" for at in where_raised(failure)[:1])
        return entry, key, f"; compiled for these shapes alone, since{where}: {failure}"

    def _compile(
        self, program: Program, key: Any, arguments: Flattened, declared: Sequence[Pattern]
    ) -> Compilation:
        name = getattr(program.function, "__qualname__", "a function")
        with compiling(), mode_scopes.using(DEFAULT), progress.shown(name):
            if found := self._find(key, arguments):
                return found
            reason = self._reason(program, key, arguments.shapes)
            start = perf_counter_ns()
            entry, place, remark = self._new(program, key, arguments, declared)
            if Trace.active is not None:
                Trace.active.add("compilation", "compiling", start, perf_counter_ns(), cause=reason)
            self._history.add(reason + remark)
            self._repeats += any(key[1] == other[1] for other, _, _ in self._order)
            self._entries[place] = [entry, *self._entries.get(place, ())]
            self._order.append((key, place, entry))
            self._hits = {}
            if len(self._order) > MOST_CACHED:
                _, oldest, dropped = self._order.popleft()
                self._entries[oldest] = [e for e in self._entries[oldest] if e is not dropped]
                if not self._entries[oldest]:
                    del self._entries[oldest]
        if self._repeats == _WARNED_AT:
            self._repeats += 1
            advice = "explain() lists the causes; pass a number that changes as a Tensor or with mutable()"
            warnings.warn(
                f"{name} has been compiled {self._history.count} times, now because {reason}. {advice}",
                RuntimeWarning,
                stacklevel=_level_of_caller(),
            )
        return entry

    def _reason(self, program: Program, key: Any, shapes: Shapes) -> str:
        if not self._order:
            return "the object changed" if self._history.count else "the first call"
        symbolic = (
            e for e in self._entries.get(_family_key(key), ()) if e.grows or e.admits(shapes)
        )
        for entry in (*symbolic, *self._entries.get(key, ())):
            broken = shortened([*dict.fromkeys(entry.guard.broken())], ", ")
            return f"{broken or 'the shapes'} changed"
        last, _, _ = self._order[-1]
        names = positional_names(program.function)
        others = [
            f"the {what} changed"
            for what, old, new in zip(
                ("object", "syntax level", "back end", "compat setting", "amp level", "passes"),
                last[1:],
                key[1:],
            )
            if old != new
        ]
        return "; ".join([*differences(last[0], key[0], names), *others])

    def explain(self) -> str:
        return "\n".join(self._history.reasons) or "not compiled yet"

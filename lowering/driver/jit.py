"""The path of a call: its key finds a compilation, whose guard function admits it, or makes one."""

import inspect
import sys
import warnings
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from time import perf_counter_ns
from typing import Any

from xdsl.passes import ModulePass

from msir.lowering.compiling import compiling
from msir.lowering.driver.arguments import Flattened, differences
from msir.lowering.driver.compilation import Compilation
from msir.lowering.python.conversion import Program
from msir.runtime.settings import settings
from msir.runtime.tensor import mode_scopes
from msir.runtime.tensor.modes import DEFAULT, eager_modes
from msir.runtime.tracing import Trace

MOST_CACHED = 64
"""How many compilations of one function are kept."""
_WARNED_AT = 24


@dataclass(frozen=True)
class Options:
    """None stands for the process-wide setting."""

    backend: str | None = None
    strict: bool | None = None
    passes: tuple[ModulePass, ...] = ()


def _level_of_caller() -> int:
    """The `stacklevel` for a warning at the innermost frame that is not msir's."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("msir."):
        level, frame = level + 1, frame.f_back
    return level


class _History:
    """Why each compilation happened. The caches of one method's objects share it."""

    def __init__(self) -> None:
        self.count = 0
        self.reasons: deque[str] = deque(maxlen=MOST_CACHED)


class Cache:
    """The compilations of one function, the oldest of which make way for new ones."""

    def __init__(self, options: Options, history: _History | None = None) -> None:
        self.options, self._history = options, history or _History()
        self._entries: dict[Hashable, list[Compilation]] = {}
        self._order: deque[tuple[Any, Compilation]] = deque()
        self._repeats = 0

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts empty, since compilations hold the weights of the original."""
        return Cache, (self.options,)

    def sibling(self) -> "Cache":
        """An empty cache with the same options."""
        return Cache(self.options)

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
        )
        for entry in self._entries.get(key, ()):
            if entry.guard.holds():
                break
        else:
            entry = self._compile(self.program(function, args, kwargs), key)
        return entry.run(arguments) if runs else None

    def _compile(self, program: Program, key: Any) -> Compilation:
        with compiling(), mode_scopes.using(DEFAULT):
            for entry in self._entries.get(key, ()):
                if entry.guard.holds():
                    return entry
            reason = self._reason(program, key)
            start = perf_counter_ns()
            entry = Compilation(
                program, self.options.backend or settings.backend, self.options.passes
            )
            if Trace.active is not None:
                Trace.active.add("compilation", "compiling", start, perf_counter_ns(), cause=reason)
            self._history.count += 1
            self._history.reasons.append(f"{self._history.count}: {reason}")
            self._repeats += any(key[1] == other[1] for other, _ in self._order)
            self._entries[key] = [entry, *self._entries.get(key, ())]
            self._order.append((key, entry))
            if len(self._order) > MOST_CACHED:
                oldest, dropped = self._order.popleft()
                self._entries[oldest] = [e for e in self._entries[oldest] if e is not dropped]
                if not self._entries[oldest]:
                    del self._entries[oldest]
        if self._repeats == _WARNED_AT:
            self._repeats += 1
            name = getattr(program.function, "__qualname__", "a function")
            advice = "explain() lists the causes; pass a number that changes as a Tensor or with mutable()"
            warnings.warn(
                f"{name} has been compiled {self._history.count} times, now because {reason}. {advice}",
                RuntimeWarning,
                stacklevel=_level_of_caller(),
            )
        return entry

    def _reason(self, program: Program, key: Any) -> str:
        if not self._order:
            return "the object changed" if self._history.count else "the first call"
        if key in self._entries:
            return f"{', '.join(dict.fromkeys(self._entries[key][0].guard.broken()))} changed"
        last, _ = self._order[-1]
        try:
            names = [
                p.name
                for p in inspect.signature(program.function).parameters.values()
                if p.kind <= p.POSITIONAL_OR_KEYWORD
            ]
        except (TypeError, ValueError):
            names = []
        others = [
            f"the {what} changed"
            for what, old, new in zip(
                ("object", "syntax level", "back end", "compat setting", "amp level"),
                last[1:],
                key[1:],
            )
            if old != new
        ]
        return "; ".join([*differences(last[0], key[0], names), *others])

    def explain(self) -> str:
        return "\n".join(self._history.reasons) or "not compiled yet"

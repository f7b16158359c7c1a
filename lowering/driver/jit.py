"""Compiling a live function for its arguments, and knowing when to compile it again."""

import copy
import inspect
import itertools
import re
import sys
import warnings
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from msir.dialects.diagnostics import annotated, diagnostic_of, refusal, where_raised
from msir.dialects.locations import locate
from msir.dialects.text import to_text
from msir.dialects.verifier import verify
from msir.lowering.compiling import compiling
from msir.lowering.driver import passes
from msir.lowering.driver.arguments import Flattened, Identity, differences
from msir.lowering.driver.runnable import Runnable
from msir.lowering.python.conversion import Program
from msir.lowering.python.journal import refill
from msir.lowering.python.results import Outcome
from msir.lowering.python.values import Template
from msir.runtime.state import settings
from msir.runtime.tensor import Tensor, storage_of

MOST_CACHED = 64
"""How many compilations of one function are kept."""
_WARNED_AT = 24
_dump_numbers = itertools.count()


@dataclass(frozen=True)
class Options:
    """None stands for the process-wide setting."""

    backend: str | None = None
    strict: bool | None = None
    passes: tuple[ModulePass, ...] = ()


def to_ge(program: Program, extra: Sequence[ModulePass], after: passes.Observer | None) -> ModuleOp:
    with annotated():
        module = passes.run([passes.ToGe()], program.to_pyfront(), after=after)
        for step in extra:
            verify(passes.run([step], module, after=after))
    return module


def _dumper(program: Program) -> passes.Observer | None:
    if settings.dump_directory is None:
        return None
    name = re.sub(r"\W", "_", getattr(program.function, "__qualname__", "function"))
    folder = Path(settings.dump_directory) / f"{next(_dump_numbers):03}_{name}"
    steps = itertools.count()
    folder.mkdir(parents=True, exist_ok=True)

    def dump(stage: str, module: ModuleOp) -> None:
        (folder / f"{next(steps):02}_{stage}.mlir").write_text(
            to_text(module, locations=True), encoding="utf-8"
        )

    dump("pyfront", program.to_pyfront(spell_imports=True))
    return lambda step, module: dump(step.name, module)


def _level_of_caller() -> int:
    """The `stacklevel` for a warning at the innermost frame that is not msir's."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("msir."):
        level, frame = level + 1, frame.f_back
    return level


class _Compiled:
    def __init__(self, program: Program, options: Options) -> None:
        after = _dumper(program)
        module = to_ge(program, options.passes, after)
        assert program.interface is not None and options.backend is not None
        self.interface = program.interface
        self.is_valid = self.interface.guards.compile()
        self._weights = [weight.tensor for weight in self.interface.weights]
        self._rivals = frozenset(map(id, self.interface.possible_aliases))
        with annotated():
            self._run = Runnable(module, options.backend, after)

    def __call__(self, arguments: Flattened) -> Any:
        if self._rivals and not self._rivals.isdisjoint(map(id, arguments.objects)):
            message = "an object is both an argument and read from outside, in a graph that changes objects or compares them with `is`"
            raise refusal(TypeError(message), "reach it in one way only")
        try:
            results = self._run([*arguments.tensors, *self._weights])
        except Exception as error:
            self._fail(error)
        return self._finish(results, arguments.objects)

    def _fail(self, error: Exception) -> NoReturn:
        with annotated():
            raise self._as_raised(error) from None

    def _finish(self, results: Sequence[Tensor], objects: Sequence[Any]) -> Any:
        interface, outcome = self.interface, Outcome(results, objects)
        for target, position in interface.updates:
            storage_of(target(outcome)).assign(storage_of(results[position]))
        for target, contents in interface.refills:
            refill(target(outcome), contents(outcome))
        return interface.result(outcome)

    def _as_raised(self, error: Exception) -> BaseException:
        """The program's own exception, for the one that stands for it in IR."""
        number = diagnostic_of(error).stands_for
        if number is None:
            return error
        original = self.interface.exceptions[number]
        raised = type(original).__new__(type(original))
        vars(raised).update({name: copy.copy(value) for name, value in vars(original).items()})
        diagnostic_of(raised).hints = list(diagnostic_of(original).hints)
        raised.args = tuple(
            error.args[0] if isinstance(part, Template) else part for part in original.args
        )
        if isinstance(original, OSError):
            # These are neither in `args` nor in the instance's dict.
            for name in ("errno", "strerror", "filename", "filename2"):
                if (value := getattr(original, name)) is not None:
                    setattr(raised, name, error.args[0] if isinstance(value, Template) else value)
        return locate(raised, where_raised(error))


class Cache:
    """The compilations of one function, the oldest of which make way for new ones."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self._entries: dict[Hashable, list[_Compiled]] = {}
        self._order: deque[tuple[Any, _Compiled]] = deque()
        self._reasons: deque[str] = deque(maxlen=MOST_CACHED)
        self._count = self._repeats = 0

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts empty, since compilations hold the weights of the original."""
        return Cache, (self.options,)

    def sibling(self) -> "Cache":
        """An empty cache with the same options."""
        return Cache(self.options)

    def program(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Program:
        strict = settings.strict if self.options.strict is None else self.options.strict
        return Program(function, args, kwargs, strict)

    def call(
        self,
        function: Callable[..., Any],
        owner: Any,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        """`owner` is the object whose method `function` is, if several share this cache."""
        arguments = Flattened(args, kwargs)
        key = (
            arguments.key,
            owner is not None and Identity(owner),
            settings.strict,
            settings.backend,
        )
        for entry in self._entries.get(key, ()):
            if entry.is_valid():
                return entry(arguments)
        return self._compile(self.program(function, args, kwargs), key)(arguments)

    def _compile(self, program: Program, key: Any) -> _Compiled:
        with compiling():
            for entry in self._entries.get(key, ()):
                if entry.is_valid():
                    return entry
            reason = self._reason(program, key)
            entry = _Compiled(
                program, replace(self.options, backend=self.options.backend or settings.backend)
            )
            self._count += 1
            self._reasons.append(f"{self._count}: {reason}")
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
                f"{name} has been compiled {self._count} times, now because {reason}. {advice}",
                RuntimeWarning,
                stacklevel=_level_of_caller(),
            )
        return entry

    def _reason(self, program: Program, key: Any) -> str:
        if not self._order:
            return "the first call"
        if key in self._entries:
            return f"{', '.join(dict.fromkeys(self._entries[key][0].interface.guards.broken()))} changed"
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
            for what, old, new in zip(("object", "syntax level", "back end"), last[1:], key[1:])
            if old != new
        ]
        return "; ".join([*differences(last[0], key[0], names), *others])

    def explain(self) -> str:
        return "\n".join(self._reasons) or "not compiled yet"

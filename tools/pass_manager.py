"""The pass manager of `ms-opt`, with verification, timing, instrumentation and crash reproducers."""

import os
import shlex
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from msir.dialects import pyfront
from msir.dialects.diagnostics import hint, is_refusal, where_raised
from msir.dialects.text import new_context, to_text
from msir.dialects.verifier import InvalidIR, verify
from msir.lowering.compiling import compiling
from msir.lowering.driver import passes
from msir.tools import terminal

_DIAGNOSES = (TypeError, ValueError, IndexError, NotImplementedError, OverflowError, MemoryError)
"""The errors that count as diagnostics, not as crashes, when they have a location."""


class PassManager:
    def __init__(self, loading_flags: Sequence[str], keeps_reproducers: bool = True) -> None:
        self.observers: list[passes.Observer] = []
        self._loading_flags, self._keeps_reproducers = loading_flags, keeps_reproducers
        self._seconds: dict[str, float] = {}
        self._runs: Counter[str] = Counter()
        self._context = new_context()

    def run(self, module: ModuleOp, steps: Iterable[ModulePass]) -> ModuleOp:
        with compiling():
            for step in steps:
                if isinstance(step, passes.Pipeline):
                    self.run(module, step.passes(module))
                    continue
                self._apply(step, module)
                for observe in self.observers:
                    observe(step, module)
        return module

    def _apply(self, step: ModulePass, module: ModuleOp) -> None:
        original, start = module.clone(), time.perf_counter()
        try:
            passes.run([step], module, self._context)
            self._seconds[step.name] = self._seconds.get(step.name, 0) + time.perf_counter() - start
            self._runs[step.name] += 1
            verify(module)
        except Exception as error:
            if self._keeps_reproducers and _is_crash(error, original):
                fault = (
                    "left IR that does not verify" if isinstance(error, InvalidIR) else "crashed"
                )
                hint(error, f"{step.name} {fault}; {self._write_reproducer(step, original)}")
            raise

    def reproducer(self, step: ModulePass, module: ModuleOp, *flags: str) -> tuple[str, str]:
        """The flags that run `step`, and a lit test that does so on `module`."""
        joined = shlex.join([*self._loading_flags, "-p", str(step), *flags])
        return joined, f"// RUN: ms-opt %s {joined}\n\n{to_text(module, locations=True)}"

    def _write_reproducer(self, step: ModulePass, module: ModuleOp) -> str:
        flags, text = self.reproducer(step, module)
        try:
            handle, path = tempfile.mkstemp(".mlir", "ms-opt-crash-")
            with os.fdopen(handle, "wb") as file:
                file.write(text.encode(errors="replace"))
        except OSError as error:
            return f"no reproducer could be written: {error.strerror}"
        return f"reproduce it with: ms-opt {shlex.quote(path)} {flags}"

    def times(self) -> str:
        total = sum(self._seconds.values())
        rows = [
            f"{seconds * 1e3:10.2f} {seconds / total:6.1%} {self._runs[name]:5}  {name}"
            for name, seconds in self._seconds.items()
        ]
        head = f"{'ms':>10} {'share':>6} {'runs':>5}  pass"
        return "\n".join([head, *rows, f"{total * 1e3:10.2f} {'':12}  total"])


def _is_crash(error: Exception, original: ModuleOp) -> bool:
    if is_refusal(error):
        return False
    if isinstance(error, InvalidIR) or not where_raised(error):
        return True
    # Evaluating Python raises whatever the program does.
    is_python = any(isinstance(op, pyfront.Entry) for op in original.ops)
    return not (is_python or isinstance(error, _DIAGNOSES))


class IRPrinter:
    """An observer that prints the module after each pass, or after each that changes it."""

    def __init__(
        self, module: ModuleOp, only_changes: bool, generic: bool, locations: bool
    ) -> None:
        self._only_changes, self._generic, self._locations = only_changes, generic, locations
        self._latest = self._text(module)

    def _text(self, module: ModuleOp) -> str:
        return to_text(module, generic=self._generic, locations=self._locations)

    def __call__(self, step: ModulePass, module: ModuleOp) -> None:
        before, self._latest = self._latest, self._text(module)
        if not self._only_changes or self._latest != before:
            sys.stderr.write(
                terminal.highlighted(f"// ----- IR after {step}\n{self._latest}", sys.stderr)
            )

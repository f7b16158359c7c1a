"""`--check-semantics`: finding the first pass that changes what a module computes."""

import shlex
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from msir.dialects import pyfront
from msir.dialects.diagnostics import hint
from msir.dialects.dtypes import Array, spec_of_array, tensor_type
from msir.dialects.signature import entry_function, functions, signature_of
from msir.dialects.symbolic import ShapeMismatch, binder
from msir.dialects.symbols import symbols_of
from msir.dialects.text import to_text
from msir.lowering.driver import backends, passes
from msir.lowering.driver.variants import Boundary, with_hints
from msir.lowering.ge_passes.declare_symbols import DeclareSymbols, has_unknown_arguments
from msir.lowering.ge_passes.differentiate import Differentiate
from msir.lowering.ge_passes.specialize import InferShapes
from msir.lowering.python.conversion import ConvertPyfrontToGe, LiveEntry
from msir.lowering.to_loop.conversion import ConvertGeToLoop, is_on_tensors
from msir.runtime.execution.model import Executable
from msir.tools import files, terminal, trials
from msir.tools.inputs import Source, for_inputs

TIMEOUT_SECONDS = 10.0
"""A module with loops or calls that runs for longer than this counts as non-terminating."""

_SLOWDOWN_ALLOWED = 20


class Trial(NamedTuple):
    inputs: Sequence[Array]
    weights: Mapping[str, Array]
    outcome: trials.Outcome


class SemanticsChecker:
    """An observer of passes. The first stage that can run gives the expected outcomes."""

    def __init__(
        self,
        source: Source,
        backend: str,
        inputs: Sequence[Array] | None,
        weights: Mapping[str, Array],
        tolerance: float | None,
        reproducer: Callable[[ModulePass, ModuleOp], tuple[str, str]],
    ) -> None:
        self._program, self._backend, self._reproducer = source.program, backend, reproducer
        self._inputs, self._tolerance = inputs, tolerance
        self._weights = {**source.weights, **weights}
        self._trials: list[Trial] = []
        self._baseline_error: Exception | None = None
        self._previous = with_hints(source.module, {})
        self.checked = 0
        self._record_baseline(source.module)

    def __call__(self, step: ModulePass, module: ModuleOp) -> None:
        previous, self._previous = self._previous, with_hints(module, {})
        if not self._trials:
            terminal.complain(
                f"note: {step.name} is not checked, as its input cannot run: {self._baseline_error}"
            )
            return self._record_baseline(module)
        self.checked += 1
        if to_text(previous) == to_text(module):
            return
        try:
            lowered = self._lower(module)
            run = backends.load(lowered, self._backend)
        except Exception as error:
            raise hint(
                error, f"the module could run before {step.name}, and cannot after it"
            ) from None
        for trial in self._admitted(step, module):
            try:
                change = self._change(run, lowered, trial)
            except ShapeMismatch:
                # Our own lowering has added a guard, so these sizes need a lowering of their own.
                own = self._lower(for_inputs(module, trial.inputs))
                change = self._change(backends.load(own, self._backend), own, trial)
            if change:
                raise self._mismatch_error(step, previous, trial, change)

    def _admitted(self, step: ModulePass, module: ModuleOp) -> list[Trial]:
        """A pass may add a guard, after which the module refuses some sizes of its own accord."""
        env = symbols_of(module)
        if env is None or not env.decisions or has_unknown_arguments(module):
            return self._trials
        kept = []
        for trial in self._trials:
            shapes = tuple(array.shape for array in trial.inputs)
            if binder(*Boundary.of(module))(shapes) is not None:
                kept.append(trial)
            else:
                terminal.complain(f"note: after {step.name}, a guard excludes the shapes {shapes}")
        if all(trial.outcome.failure for trial in kept):
            message = f"nothing can be compared: the guards after {step.name} exclude every input"
            raise hint(ValueError(message), "give inputs that it accepts with --input")
        self._trials = kept
        return kept

    def finish(self) -> None:
        if not self.checked:
            raise self._baseline_error or ValueError(
                "--check-semantics has no pass to check; name one with -p"
            )
        terminal.complain(
            f"note: {self.checked} pass(es) kept the results on {len(self._trials)} set(s) of inputs"
        )

    def _lower(self, module: ModuleOp) -> ModuleOp:
        """Lower a clone of the module for the back ends, without optimising it."""
        copy = with_hints(module, {})
        if any(isinstance(op, pyfront.Entry) for op in copy.ops):
            program = self._program and replace(self._program)
            for entry in copy.ops:
                if program and isinstance(entry, LiveEntry):
                    # Converting the copy must not overwrite the original's interface.
                    entry.program = program
            for step in passes.ToGe().passes(copy):
                passes.run([step], copy)
                if isinstance(step, ConvertPyfrontToGe):
                    break
            self._weights = Source(copy, program).weights | self._weights
        if any(map(is_on_tensors, functions(copy))):
            passes.run([DeclareSymbols(), InferShapes(), Differentiate(), ConvertGeToLoop()], copy)
        return copy

    def _record_baseline(self, module: ModuleOp) -> None:
        try:
            lowered = self._lower(module)
            run = backends.load(lowered, self._backend)
        except Exception as error:
            self._baseline_error = error
            return
        slots = signature_of(entry_function(lowered)).arguments
        numbers = np.random.default_rng(0)
        weights = {}
        for spec, name, _ in slots:
            if name in self._weights:
                weights[name] = self._weights[name]
            elif name is not None:
                weights[name] = trials.sample(numbers, spec, "positive")
        sets = trials.drawn_inputs(numbers, lowered) if self._inputs is None else [self._inputs]
        outcome = trials.Outcome((), "", "breaks a guard", 0)
        for inputs in sets:
            outcome = trials.observe(run, lowered, inputs, weights, TIMEOUT_SECONDS)
            if outcome.failure != trials.ENDLESS:
                self._trials.append(Trial(inputs, weights, outcome))
        if all(trial.outcome.failure for trial in self._trials):
            vacuous = ValueError(
                f"nothing can be compared: on every input tried, the module {outcome.failure}"
            )
            raise hint(vacuous, "give inputs that it accepts with --input")
        if self._tolerance is None:
            self._tolerance = trials.tolerance_for(lowered)

    def _change(self, run: Executable, lowered: ModuleOp, trial: Trial) -> str | None:
        slots = signature_of(entry_function(lowered)).arguments
        try:
            files.arguments_for(slots, trial.inputs, trial.weights)
        except ValueError as error:
            return f"its arguments: {error}"
        limit = max(TIMEOUT_SECONDS, _SLOWDOWN_ALLOWED * trial.outcome.seconds)
        outcome = trials.observe(run, lowered, trial.inputs, trial.weights, limit)
        return trials.difference(trial.outcome, outcome, self._tolerance or 0)

    def _mismatch_error(
        self, step: ModulePass, previous: ModuleOp, trial: Trial, change: str
    ) -> Exception:
        lines = [f"{step.name} changes {change}"]
        for position, array in enumerate(trial.inputs):
            shown = np.array2string(array, threshold=24, separator=", ", prefix=" " * 12)
            lines.append(f"  input {position} = {shown} : {tensor_type(spec_of_array(array))}")
        folder = Path(tempfile.mkdtemp(prefix="ms-opt-semantics-"))
        flags, text = self._reproducer(step, previous)
        command = ["ms-opt", str(folder / "before.mlir")]
        files.write(command[1], text.encode(errors="replace"))
        for position, array in enumerate(trial.inputs):
            command += ["--input", str(folder / f"input{position}.npy")]
            np.save(command[-1], files.storable(array))
        if trial.weights:
            command += ["--weights", str(folder / "weights.safetensors")]
            files.write_weights(command[-1], trial.weights)
        return hint(
            ValueError("\n".join(lines)), f"reproduce it with: {shlex.join(command)} {flags}"
        )

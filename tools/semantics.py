"""`--check-semantics`: finding the first pass that changes what a module computes."""

import io
import re
import shlex
import signal
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from msir.dialects import dtypes as t
from msir.dialects import pyfront
from msir.dialects.diagnostics import hint
from msir.dialects.dtypes import Array, Spec, spec_of_array, tensor_type
from msir.dialects.signature import entry_function, functions, signature_of
from msir.dialects.text import to_text
from msir.lowering import passes
from msir.lowering.frontend.conversion import ConvertPyfrontToGe
from msir.lowering.ge_passes.differentiate import Differentiate
from msir.lowering.to_loop.conversion import ConvertGeToLoop, is_on_tensors
from msir.runtime import backends
from msir.tools import files, terminal
from msir.tools.inputs import Source

PATIENCE = 10.0
"""Seconds after which a module with loops or calls is taken not to end."""

_TOLERANCES = {t.BF16: 5e-2, t.F16: 1e-2, t.F32: 1e-4, t.C64: 1e-4, t.F64: 1e-10, t.C128: 1e-10}
_FLOAT_TEXT = re.compile(r"\s*-?\d+\.\d*(?:e[+-]\d+)?\s*")


class Outcome(NamedTuple):
    results: Sequence[Array]
    printed: str
    failure: str | None
    seconds: float


class Trial(NamedTuple):
    inputs: Sequence[Array]
    weights: Mapping[str, Array]
    outcome: Outcome


class _OutOfTime(BaseException):
    pass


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
        self._inputs, self._weights, self._tolerance = (
            inputs,
            {**source.weights, **weights},
            tolerance,
        )
        self._trials: list[Trial] = []
        self._obstacle: Exception | None = None
        self._previous = source.module.clone()
        self.checked = 0
        self._establish(source.module)

    def __call__(self, step: ModulePass, module: ModuleOp) -> None:
        previous, self._previous = self._previous, module.clone()
        if not self._trials:
            terminal.complain(
                f"note: {step.name} is not checked, as its input cannot run: {self._obstacle}"
            )
            return self._establish(module)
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
        for trial in self._trials:
            limit = max(PATIENCE, 20 * trial.outcome.seconds)
            if change := self._signature_change(lowered, trial) or self._difference(
                trial.outcome, _observe(run, lowered, trial.inputs, trial.weights, limit)
            ):
                raise self._complaint(step, previous, trial, change)

    def finish(self) -> None:
        if not self.checked:
            raise self._obstacle or ValueError(
                "--check-semantics has no pass to check; name one with -p"
            )
        terminal.complain(
            f"note: {self.checked} pass(es) kept the results on {len(self._trials)} set(s) of inputs"
        )

    def _lower(self, module: ModuleOp) -> ModuleOp:
        """A copy that back ends take, with no optimisation on the way."""
        copy = module.clone()
        if any(isinstance(op, pyfront.Entry) for op in copy.ops):
            program = self._program and replace(self._program)
            if program:
                # Only a module that the program itself has made can reach its objects.
                body, copy = copy.body.detach_block(0), program.to_pyfront()
                copy.body.detach_block(0)
                copy.body.add_block(body)
            for step in passes.ToGe().passes(copy):
                passes.run([step], copy)
                if isinstance(step, ConvertPyfrontToGe):
                    break
            self._weights = Source(copy, program).weights | self._weights
        if any(map(is_on_tensors, functions(copy))):
            passes.run([Differentiate(), ConvertGeToLoop()], copy)
        return copy

    def _establish(self, module: ModuleOp) -> None:
        try:
            lowered = self._lower(module)
            run = backends.load(lowered, self._backend)
        except Exception as error:
            self._obstacle = error
            return
        slots = signature_of(entry_function(lowered)).arguments
        numbers = np.random.default_rng(0)
        weights = {
            name: self._weights[name]
            if name in self._weights
            else _sample(numbers, spec, "positive")
            for spec, name in slots
            if name is not None
        }
        # A loop may well never end on NaN or infinity.
        kinds = ("normal", "positive", "whole", *(() if _may_not_end(lowered) else ("special",)))
        drawn = (
            [_sample(numbers, spec, kind) for spec, name in slots if name is None] for kind in kinds
        )
        for inputs in drawn if self._inputs is None else [self._inputs]:
            outcome = _observe(run, lowered, inputs, weights, PATIENCE)
            if outcome.failure != "does not end":
                self._trials.append(Trial(inputs, weights, outcome))
        if all(trial.outcome.failure for trial in self._trials):
            vacuous = ValueError(
                f"nothing can be compared: on every input tried, the module {outcome.failure}"
            )
            raise hint(vacuous, "give inputs that it accepts with --input")
        if self._tolerance is None:
            types = {value.type for op in lowered.walk() for value in (*op.operands, *op.results)}
            elements = {getattr(type, "element_type", type) for type in types}
            self._tolerance = max(
                (bound for dtype, bound in _TOLERANCES.items() if dtype.mlir in elements), default=0
            )

    def _signature_change(self, lowered: ModuleOp, trial: Trial) -> str | None:
        try:
            files.arguments_for(
                signature_of(entry_function(lowered)).arguments, trial.inputs, trial.weights
            )
        except ValueError as error:
            return f"its arguments: {error}"
        return None

    def _difference(self, before: Outcome, after: Outcome) -> str | None:
        if before.failure != after.failure:
            return f"the outcome: the module {after.failure or 'returns'}, where before it {before.failure or 'returns'}"
        if _FLOAT_TEXT.sub("#", before.printed) != _FLOAT_TEXT.sub("#", after.printed):
            return f"what is printed, from {before.printed[:200]!r} to {after.printed[:200]!r}"
        old, new = (
            [str(tensor_type(spec_of_array(array))) for array in one.results]
            for one in (before, after)
        )
        if old != new:
            return f"the results' types, from ({', '.join(old)}) to ({', '.join(new)})"
        for position, (expected, found) in enumerate(zip(before.results, after.results)):
            if (wrong := _mismatches(expected, found, self._tolerance or 0)).any():
                at = tuple(map(int, np.argwhere(wrong)[0]))
                return (
                    f"result {position}: {wrong.sum()} of {wrong.size} elements differ, "
                    f"and {list(at) if at else 'it'} was {expected[at]!s} and is {found[at]!s}"
                )
        return None

    def _complaint(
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


def _sample(numbers: np.random.Generator, spec: Spec, kind: str) -> Array:
    shape, dtype = spec
    if not dtype.is_inexact:
        # Integers are often indices, so some trials keep them small.
        low, high = {
            "normal": (0, 2),
            "positive": (1, 4),
            "whole": (-3, 4),
            "special": (-100, 100),
        }[kind]
        return np.asarray(
            numbers.integers(*((0, 2) if dtype is t.BOOL else (low, high)), shape)
        ).astype(dtype.numpy)
    array = np.asarray(
        numbers.uniform(0.1, 1, shape) if kind == "positive" else numbers.standard_normal(shape)
    )
    if kind == "whole":
        array = np.asarray(np.round(2 * array))
    elif kind == "special":
        places = numbers.permutation(array.size)[:4]
        array.flat[places] = (np.nan, np.inf, -np.inf, -0.0)[: len(places)]
    return np.asarray(
        array + 1j * numbers.standard_normal(shape) if dtype.kind == "complex" else array,
        dtype.numpy,
    )


def _mismatches(expected: Array, found: Array, tolerance: float) -> Array:
    if not spec_of_array(expected).dtype.is_inexact:
        return np.asarray(expected != found)
    expected, found = (
        array.astype(complex if array.dtype.kind == "c" else float) for array in (expected, found)
    )
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.asarray(~np.isclose(found, expected, 0, tolerance * scale, equal_nan=True))


def _may_not_end(module: ModuleOp) -> bool:
    return any(isinstance(op, scf.WhileOp | func.CallOp) for op in module.walk())


def _observe(
    run: backends.Executable,
    module: ModuleOp,
    inputs: Sequence[Array],
    weights: Mapping[str, Array],
    limit: float,
) -> Outcome:
    arguments = files.arguments_for(signature_of(entry_function(module)).arguments, inputs, weights)
    results: Sequence[Array] = ()
    failure, start = None, time.perf_counter()
    try:
        with (
            redirect_stdout(io.StringIO()) as printed,
            _deadline(limit if _may_not_end(module) else 0),
        ):
            results = run(arguments)
    except _OutOfTime:
        failure = "does not end"
    except Exception as error:
        failure = f"raises {type(error).__name__}"
    return Outcome(results, printed.getvalue(), failure, time.perf_counter() - start)


@contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    def expire(*_: object) -> None:
        raise _OutOfTime

    if not seconds or not hasattr(signal, "setitimer"):
        yield
        return
    handler = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)

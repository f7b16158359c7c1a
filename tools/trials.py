"""Running a `loop` module on random inputs, and comparing the outcomes of two runs."""

import io
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from itertools import cycle
from typing import NamedTuple

import numpy as np
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Array, Spec, spec_of_array, tensor_type
from msir.dialects.signature import entry_function, signature_of
from msir.dialects.symbolic import Origin, ShapeEnv, ShapeMismatch, evaluate
from msir.dialects.symbols import symbols_of
from msir.runtime.execution.model import Executable
from msir.runtime.platform import deadline
from msir.tools import files

ENDLESS = "does not end"

_INTEGER_RANGES = {"normal": (0, 2), "positive": (1, 4), "whole": (-3, 4), "special": (-100, 100)}
"""Integers are often indices, so some kinds of input keep them small."""
_MOST_DRAWS = 200
_SPECIAL = (np.nan, np.inf, -np.inf, -0.0)
_TOLERANCES = {t.BF16: 5e-2, t.F16: 1e-2, t.F32: 1e-4, t.C64: 1e-4, t.F64: 1e-10, t.C128: 1e-10}
_FLOAT_TEXT = re.compile(r"\s*-?\d+\.\d*(?:e[+-]\d+)?\s*")


class Outcome(NamedTuple):
    results: Sequence[Array]
    printed: str
    failure: str | None
    seconds: float


class _OutOfTime(BaseException):
    pass


def sample(numbers: np.random.Generator, spec: Spec, kind: str) -> Array:
    shape, dtype = spec
    if not dtype.is_inexact:
        low, high = (0, 2) if dtype is t.BOOL else _INTEGER_RANGES[kind]
        return np.asarray(numbers.integers(low, high, shape)).astype(dtype.numpy)
    if kind == "positive":
        array = np.asarray(numbers.uniform(0.1, 1, shape))
    else:
        array = np.asarray(numbers.standard_normal(shape))
    if kind == "whole":
        array = np.asarray(np.round(2 * array))
    elif kind == "special":
        places = numbers.permutation(array.size)[: len(_SPECIAL)]
        array.flat[places] = _SPECIAL[: len(places)]
    if dtype.kind == "complex":
        array = array + 1j * numbers.standard_normal(shape)
    return np.asarray(array, dtype.numpy)


def _drawn_sizes(numbers: np.random.Generator, env: ShapeEnv) -> Iterator[dict[str, int]]:
    """Values of the arguments' symbols that meet the guards: the hints, and then other sizes."""
    names = env.named(Origin.ARGUMENT)
    found = [{name: env.facts[name] for name in names}]
    for attempt in range(_MOST_DRAWS if names else 0):
        # The least sizes come first. Later draws reach further, for guards that need large ones.
        extra = numbers.integers(0, 1 + min(8 * attempt, 20 + attempt), len(names)).tolist()
        values = {name: env.facts.symbols[name].least + n for name, n in zip(names, extra)}
        if values not in found and env.violation(values) is None:
            found.append(values)
        if len(found) > len(_INTEGER_RANGES):
            break
    return cycle([values for values in found if env.violation(values) is None])


def drawn_inputs(numbers: np.random.Generator, module: ModuleOp) -> Iterator[list[Array]]:
    """One set of each kind. With symbols, each has other sizes."""
    specs = [x.spec for x in signature_of(entry_function(module)).arguments if not x.weight]
    # A loop may well never end on NaN or infinity.
    kinds = [kind for kind in _INTEGER_RANGES if kind != "special" or not _may_not_end(module)]
    for kind, values in zip(kinds, _drawn_sizes(numbers, symbols_of(module) or ShapeEnv())):
        shapes = ([evaluate(n, values) for n in spec.shape] for spec in specs)
        yield [sample(numbers, spec.reshaped(shape), kind) for spec, shape in zip(specs, shapes)]


def tolerance_for(module: ModuleOp) -> float:
    """The tolerance of the narrowest float type in `module`."""
    types = {value.type for op in module.walk() for value in (*op.operands, *op.results)}
    elements = {getattr(type, "element_type", type) for type in types}
    return max((bound for dtype, bound in _TOLERANCES.items() if dtype.mlir in elements), default=0)


def difference(before: Outcome, after: Outcome, tolerance: float) -> str | None:
    if before.failure != after.failure:
        was, now = before.failure or "returns", after.failure or "returns"
        return f"the outcome: the module {now}, where before it {was}"
    if _FLOAT_TEXT.sub("#", before.printed) != _FLOAT_TEXT.sub("#", after.printed):
        return f"what is printed, from {before.printed[:200]!r} to {after.printed[:200]!r}"
    if _types(before) != _types(after):
        return f"the results' types, from ({_types(before)}) to ({_types(after)})"
    for position, (expected, found) in enumerate(zip(before.results, after.results)):
        if (wrong := _mismatches(expected, found, tolerance)).any():
            at = tuple(map(int, np.argwhere(wrong)[0]))
            return (
                f"result {position}: {wrong.sum()} of {wrong.size} elements differ, "
                f"and {list(at) if at else 'it'} was {expected[at]!s} and is {found[at]!s}"
            )
    return None


def _types(outcome: Outcome) -> str:
    return ", ".join(str(tensor_type(spec_of_array(array))) for array in outcome.results)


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


def observe(
    run: Executable,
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
            deadline(limit if _may_not_end(module) else 0, _OutOfTime),
        ):
            results = run(arguments)
    except _OutOfTime:
        failure = ENDLESS
    except ShapeMismatch:
        raise
    except Exception as error:
        failure = f"raises {type(error).__name__}"
    return Outcome(results, printed.getvalue(), failure, time.perf_counter() - start)

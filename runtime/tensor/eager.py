"""Running a Routine: on its kernel, on the tape, or as part of a Program that is being traced."""

import functools
from collections.abc import Callable, Sequence
from time import perf_counter_ns
from typing import Any, TypeVar

import numpy as np

from msir.dialects.dtypes import Spec, spec_of_array
from msir.dialects.ge.unknowns import is_known
from msir.dialects.symbolic import is_static
from msir.runtime.tensor import tape
from msir.runtime.tensor.kernels import Kernel
from msir.runtime.tensor.modes import eager_modes
from msir.runtime.tensor.routines import Routine
from msir.runtime.tensor.storage import Storage
from msir.runtime.tensor.tracer import active_tracer
from msir.runtime.tracing import Trace

Function = TypeVar("Function", bound=Callable[..., Any])


def run(routine: Routine, operands: Sequence[Storage]) -> list[Storage]:
    compute = routine.run
    if (tracer := active_tracer.get()) is not None:
        compute = functools.partial(tracer.inline, routine.program)
    elif Trace.active is not None:
        compute = functools.partial(_profiled, Trace.active, routine)
    if tape.active_tapes() and eager_modes.get().gradients:
        return tape.record_call(routine, operands, compute)
    return compute(operands)


def _profiled(trace: Trace, routine: Routine, operands: Sequence[Storage]) -> list[Storage]:
    compute, program, start = routine.choose(), routine.program, perf_counter_ns()
    if compute == program.run and [step.kernel.name for step in program.instructions] != [
        routine.name
    ]:
        compute = program.with_kernels(functools.partial(_timed, trace)).run
    results = compute(operands)
    inputs = [str(operand.spec) for operand in operands]
    trace.add("operator", routine.name, start, perf_counter_ns(), inputs=inputs)
    return results


def _timed(trace: Trace, kernel: Kernel) -> Kernel:
    def function(*arrays: Any) -> Any:
        start, results = perf_counter_ns(), kernel.function(*arrays)
        inputs = [str(spec_of_array(x)) for x in arrays if isinstance(x, np.ndarray)]
        trace.add("operator", kernel.name, start, perf_counter_ns(), inputs=inputs)
        return results

    return kernel._replace(function=function)


def is_runnable(spec: Spec) -> bool:
    return is_static(spec.shape) and is_known(spec) and spec.dtype.storage is not None

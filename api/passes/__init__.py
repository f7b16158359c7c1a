"""Writing passes, and adding passes, dialects, operators and back ends from outside msir."""

from msir.dialects import dtypes, ge, loop
from msir.dialects.dtypes import Spec, spec_of
from msir.dialects.ge import Operator
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.prototype import (
    Attr,
    DynamicInput,
    DynamicOutput,
    Input,
    OptionalInput,
    Output,
)
from msir.dialects.text import to_text
from msir.dialects.verifier import InvalidIR, verify
from msir.lowering.driver.backends import load
from msir.lowering.driver.placement import at
from msir.lowering.loop_passes.merging import fuse
from msir.lowering.rewriting import value_of
from msir.lowering.targets.target import host_target
from msir.lowering.to_loop.indexed import reduce
from msir.passes._kernels import kernel, schedule
from msir.passes._matching import Match, constant, owner, producer, same, use_count
from msir.passes._operators import apply, apply_all, composite, gradient
from msir.passes._patterns import pattern
from msir.passes._registry import parse, register, register_backend, run
from msir.passes._rewrites import Rewrites, combine, insert, rewrite
from msir.passes._schedules import pack, parallel, reorder, split, unroll, vectorize
from msir.runtime.execution.model import Executable

__all__ = [
    "Attr",
    "DynamicInput",
    "DynamicOutput",
    "Executable",
    "Input",
    "InvalidIR",
    "Kind",
    "Match",
    "Operator",
    "OptionalInput",
    "Output",
    "Rewrites",
    "Spec",
    "apply",
    "apply_all",
    "at",
    "combine",
    "composite",
    "constant",
    "dtypes",
    "fuse",
    "ge",
    "gradient",
    "host_target",
    "insert",
    "kernel",
    "load",
    "loop",
    "owner",
    "pack",
    "parallel",
    "parse",
    "pattern",
    "producer",
    "reduce",
    "register",
    "register_backend",
    "reorder",
    "rewrite",
    "run",
    "same",
    "schedule",
    "spec_of",
    "split",
    "to_text",
    "unroll",
    "use_count",
    "value_of",
    "vectorize",
    "verify",
]

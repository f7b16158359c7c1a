"""Compiled code with all that calling it takes, in a form that can be stored."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from msir.dialects import loop
from msir.dialects.dtypes import Spec
from msir.dialects.signature import entry_function, signature_of
from msir.lowering.targets.llvm.program import Site, print_program
from msir.lowering.targets.target import Vectors
from msir.runtime.execution.linker import object_code
from msir.runtime.execution.machine import host


class Image(NamedTuple):
    code: bytes
    arena_bytes: int
    results: Sequence[Spec]
    sites: Sequence[Site]
    steady: Sequence[int]
    """The arguments on which `loop.once` depends."""

    @classmethod
    def of(cls, module: ModuleOp, vectors: Vectors) -> "Image":
        program, main = print_program(module, vectors), entry_function(module)
        weights = (
            loop.steady_weights(main)
            if any(isinstance(op, loop.Once) for op in main.body.ops)
            else set()
        )
        steady = [at for at, value in enumerate(main.args) if value in weights]
        results = [slot.spec for slot in signature_of(main).results]
        return cls(
            object_code(program.text, host()), program.arena_bytes, results, program.sites, steady
        )

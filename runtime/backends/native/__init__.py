"""The back end that compiles scheduled `loop` IR to SIMD, threaded machine code."""

from xdsl.dialects.builtin import ModuleOp

from msir.runtime.backends import Executable
from msir.runtime.backends.native.program import print_program
from msir.runtime.backends.native.target import Vectors, host

__all__ = ["load", "to_llvm"]


def to_llvm(module: ModuleOp, vectors: Vectors | None = None) -> str:
    return print_program(module, vectors or host().vectors).text


def load(module: ModuleOp, vectors: Vectors | None = None) -> Executable:
    # Imported here, as the other back ends and the schedules do without LLVM's code generator.
    from msir.runtime.backends.native.executable import NativeExecutable

    return NativeExecutable(module, vectors or host().vectors)

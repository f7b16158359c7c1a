"""The target that compiles scheduled `loop` IR to SIMD, threaded machine code."""

from xdsl.dialects.builtin import ModuleOp

from msir.lowering.targets.llvm.program import print_program
from msir.lowering.targets.target import Target, host_target
from msir.runtime.execution.machine import host
from msir.runtime.execution.manifest import Image
from msir.runtime.execution.native import NativeModel

__all__ = ["image_of", "load", "to_llvm"]


def to_llvm(module: ModuleOp, target: Target | None = None) -> str:
    return print_program(module, target or host_target(), host()).text


def image_of(module: ModuleOp, target: Target | None = None) -> Image:
    return print_program(module, target or host_target(), host()).compile()


def load(module: ModuleOp, target: Target | None = None) -> NativeModel:
    return NativeModel(image_of(module, target))

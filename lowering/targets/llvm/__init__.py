"""The back end that compiles scheduled `loop` IR to SIMD, threaded machine code."""

import pickle
from collections.abc import Callable

from xdsl.dialects.builtin import ModuleOp

from msir.lowering.targets.llvm.program import print_program
from msir.lowering.targets.target import Vectors, host_vectors
from msir.runtime.execution.workers import Executable

__all__ = ["load", "load_cached", "to_llvm"]


def to_llvm(module: ModuleOp, vectors: Vectors | None = None) -> str:
    return print_program(module, vectors or host_vectors()).text


def load(module: ModuleOp, vectors: Vectors | None = None) -> Executable:
    # Imported here, as the other back ends and the schedules do without LLVM's code generator.
    from msir.lowering.targets.llvm.image import Image
    from msir.runtime.execution.executable import NativeExecutable

    return NativeExecutable(Image.of(module, vectors or host_vectors()))


def load_cached(key: str, make_module: Callable[[], ModuleOp]) -> Executable:
    """As `load`, unless the code cache has something under `key`."""
    from msir.lowering.targets.llvm.image import Image
    from msir.runtime.execution.executable import NativeExecutable
    from msir.runtime.execution.linker import cached_for_host

    stored = cached_for_host(key, lambda: pickle.dumps(Image.of(make_module(), host_vectors())))
    # The cache is private and checked, and whoever could write it could run native code anyway.
    return NativeExecutable(pickle.loads(stored))

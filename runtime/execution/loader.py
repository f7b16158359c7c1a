"""Linking object code into this process."""

from collections.abc import Sequence
from functools import cache
from itertools import count
from typing import Any, Protocol

from llvmlite import binding

from msir.runtime.execution.machine import initialize_llvm
from msir.runtime.locking import compilation

_library_numbers = count()


class Library(Protocol):
    """The address of each exported function. The code is unmapped when this is dropped."""

    def __getitem__(self, name: str, /) -> int: ...


@cache
def _jit() -> Any:
    initialize_llvm()
    return binding.create_lljit_compiler(use_jit_link=True)


def link(code: bytes, exports: Sequence[str]) -> Library:
    """What `code` imports is the C library's."""
    with compilation:
        builder = binding.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name in exports:
            builder.export_symbol(name)
        library: Library = builder.link(_jit(), f"library{next(_library_numbers)}")
        return library

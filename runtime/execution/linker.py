"""From LLVM text to code in this process."""

import ctypes
import os
from collections.abc import Callable, Sequence
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np
from llvmlite import binding

from msir.runtime.execution.cache import cached
from msir.runtime.execution.machine import Machine, host, thread_count
from msir.runtime.locking import compilation

_SUPPORT = {
    "call.ll": ("msir_run", "msir_announce", "msir_poll", "msir_allocate"),
    "stack.ll": ("msir_push", "msir_pop"),
    "sort.ll": ("msir_sort",),
    "pool.ll": ("msir_start", "msir_parallel", "msir_streams"),
}
"""What each hand-written file exports. A file is compiled when some code first needs it."""
_library_numbers = count()

binding.initialize_native_target()
binding.initialize_native_asmprinter()


@cache
def _target_machine(machine: Machine, level: int) -> Any:
    if machine != host():
        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
    target = binding.Target.from_triple(machine.triple)
    return target.create_target_machine(
        machine.cpu, machine.features, opt=level, reloc="pic", codemodel="small"
    )


def object_code(text: str, machine: Machine, level: int = 2) -> bytes:
    """Code generation alone: the text is vectorised already, and LLVM's optimiser gains little."""
    with compilation:
        target = _target_machine(machine, level)
        module = binding.parse_assembly(text, binding.create_context())
        module.triple, module.data_layout = machine.triple, str(target.target_data)
        module.verify()
        return bytes(target.emit_object(module))


@cache
def _jit() -> Any:
    jit = binding.create_lljit_compiler(use_jit_link=True)
    # Freeing it at exit would unmap the code in which the pool's threads wait.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(jit))
    return jit


def cached_for_host(key: str, make: Callable[[], bytes]) -> bytes:
    return cached(f"{llvmlite.__version__} {host()} {key}", make)


def _link(code: bytes, exports: Sequence[str], imports: dict[str, int]) -> Any:
    library = binding.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name, address in imports.items():
        library.import_symbol(name, address)
    for name in exports:
        library.export_symbol(name)
    return library.link(_jit(), f"library{next(_library_numbers)}")


@cache
def _support(file: str) -> dict[str, int]:
    """The addresses of what a file exports."""
    threads = thread_count()
    text = Path(__file__).with_name(file).read_text()
    # Every first call waits for `call.ll`, which is little but calls and gains nothing by effort.
    is_base = file == "call.ll"
    code = cached_for_host(text, lambda: object_code(text, host(), level=0 if is_base else 2))
    library = _link(code, _SUPPORT[file], {} if is_base else _support("call.ll"))
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))
    if file == "pool.ll":
        start = ctypes.PYFUNCTYPE(None, ctypes.c_int64)(library["msir_start"])
        start(threads)
        os.register_at_fork(after_in_child=lambda: start(threads))
    return {name: library[name] for name in _SUPPORT[file]}


def _imports_of(code: bytes) -> dict[str, int]:
    """Object code spells out the symbols that it needs."""
    needed = [file for file, names in _SUPPORT.items() if any(n.encode() in code for n in names)]
    return {name: address for file in needed for name, address in _support(file).items()}


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_TAKES_A_TUPLE = 0x0001


@cache
def _definition() -> _MethodDefinition:
    definition = _MethodDefinition(b"msir_run", _support("call.ll")["msir_run"], _TAKES_A_TUPLE)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(definition))
    return definition


def link(code: bytes, entry: str, callback: Callable[[int, int], None]) -> Callable[..., bool]:
    """`msir_run` on `entry`, as a built-in function: ctypes would cost more than a small graph.

    The code lives as long as the function does.
    """
    make = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
        ("PyCFunction_NewEx", ctypes.pythonapi)
    )
    with compilation:
        library = _link(code, [entry], _imports_of(code))
        run: Callable[..., bool] = make(
            ctypes.addressof(_definition()),
            (library[entry], callback, object.__basicsize__, np.ndarray, library),
            None,
        )
    return run

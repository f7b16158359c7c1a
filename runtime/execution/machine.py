"""A processor, and LLVM's code generator for it."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from llvmlite import binding

from msir.runtime.locking import compilation


class Machine(NamedTuple):
    triple: str
    cpu: str
    features: str


@cache
def host() -> Machine:
    return Machine(
        binding.get_process_triple(),
        binding.get_host_cpu_name(),
        binding.get_host_cpu_features().flatten(),
    )


def runtime_source(file: str) -> str:
    """One of the hand-written LLVM files of this package."""
    return (files(__package__) / file).read_text(encoding="utf-8")


@cache
def initialize_llvm() -> None:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    binding.initialize_native_asmparser()


@cache
def _target_machine(machine: Machine) -> Any:
    initialize_llvm()
    target = binding.Target.from_triple(machine.triple)
    return target.create_target_machine(
        machine.cpu, machine.features, opt=2, reloc="pic", codemodel="small"
    )


def object_code(
    text: str, machine: Machine, support: Sequence[str] = (), parts: Sequence[str] = ()
) -> bytes:
    """Compile LLVM text, with private copies of the routines in `parts` and the `support` files.

    Only the code generator runs: the text is vectorised already, and the optimiser gains little.
    """
    with compilation:
        target, context = _target_machine(machine), binding.create_context()
        module = binding.parse_assembly(text, context)
        exported = {function.name for function in module.functions if not function.is_declaration}
        for part in (*parts, *map(runtime_source, support)):
            module.link_in(binding.parse_assembly(part, context))
        for function in module.functions if support or parts else ():
            if not function.is_declaration and function.name not in exported:
                function.linkage = "internal"
        module.triple, module.data_layout = machine.triple, str(target.target_data)
        module.verify()
        return bytes(target.emit_object(module))

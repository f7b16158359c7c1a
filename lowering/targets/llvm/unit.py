"""What the functions of one LLVM module share."""

from functools import reduce

from xdsl.dialects.builtin import ModuleOp

from msir.dialects import loop
from msir.dialects.loop.effects import effects_of
from msir.dialects.loop.structure import Structures
from msir.dialects.signature import callee_of, calls_in, entry_function, functions, is_leaf
from msir.dialects.symbolic import maximum
from msir.dialects.symbols import symbols_of
from msir.lowering.targets.llvm.builder import Value
from msir.lowering.targets.llvm.extents import ExtentPrinter
from msir.lowering.targets.llvm.kernels import Kernel, print_kernel
from msir.lowering.targets.llvm.layout import arena_of, pack_groups, scratch_of
from msir.lowering.targets.llvm.routines import Library, Routine
from msir.lowering.targets.preparation import preparation_of
from msir.lowering.targets.target import Target
from msir.runtime.execution.machine import Machine
from msir.runtime.execution.manifest import Site
from msir.runtime.execution.memory import ALIGNMENT, aligned

_SUPPORT_FILES = {
    "msir_push": "stack.ll",
    "msir_pop": "stack.ll",
    "msir_streams": "streams.ll",
    "msir_report": "call.ll",
    "msir_message": "call.ll",
    "msir_poll": "call.ll",
    "msir_resize": "call.ll",
}


DIMS = Value("%dims", "ptr")


class Unit:
    def __init__(self, module: ModuleOp, target: Target) -> None:
        self.target, self.main = target, entry_function(module)
        self.functions = {function.sym_name.data: function for function in functions(module)}
        self.symbols = {f: f"@function{n}" for n, f in enumerate(functions(module))}
        callees = dict.fromkeys(map(callee_of, calls_in(self.main)))
        self.leaves = [f for f in callees if f is not None and is_leaf(f)]
        """The callees whose arenas lie in the workspace, after that of `main`."""
        self.once = preparation_of(self.main, loop.steady_weights(self.main))
        prepared = effects_of(self.once).writes if self.once else set()
        self.arenas = {function: arena_of(function, prepared) for function in self.symbols}
        self.groups = pack_groups(self.once) if self.once else []
        self.group_of = {b: n for n, group in enumerate(self.groups) for b in group.pack.offsets}
        sizes = (scratch_of(kernel).nbytes for kernel in loop.kernels(module))
        self.scratch_bytes = aligned(reduce(maximum, dict.fromkeys(sizes), 0))
        """The scratch memory of one thread. Kernels in different streams agree on it."""
        self.env = symbols_of(module)
        self.symbol_names = [*self.env.facts.symbols] if self.env else []
        """The order of the table `dims`."""
        self.declarations: dict[str, str] = {}
        self.sites: list[Site] = []
        self.library = Library(self.declarations, target)
        self._structures = Structures()
        self._printed: dict[int, tuple[Kernel, list[int]]] = {}
        """For each structure, its code, and where the code's buffers are among its inputs."""
        self._kernels: dict[str, str] = {}
        self._constants: dict[bytes, str] = {}

    def kernel(self, op: loop.Parallel) -> tuple[Value, Kernel]:
        """The function for `op`. Kernels that print alike share one."""
        number, inputs = self._structures.of([op])
        if number not in self._printed:
            printed = print_kernel(
                op, self.target, self.declarations, self.scratch_bytes, self.symbol_names
            )
            self._printed[number] = printed, [*map(inputs.index, printed.buffers)]
        printed, positions = self._printed[number]
        kernel = printed._replace(buffers=[inputs[at] for at in positions])
        name = self._kernels.setdefault(kernel.body, f"@kernel{len(self._kernels)}")
        return Value(name, "ptr"), kernel

    def builder(self) -> Routine:
        """For a function with the parameter `%dims`. It reads them at each use, as they may change."""
        b = Routine(self.library)
        b.extent = lambda extent: ExtentPrinter(b, lambda: DIMS, self.symbol_names)(extent)
        return b

    def constant(self, data: bytes) -> Value:
        return Value(self._constants.setdefault(data, f"@constant{len(self._constants)}"), "ptr")

    def support_files(self) -> list[str]:
        """The hand-written files that define the routines called so far."""
        files = {_SUPPORT_FILES[name] for name in self.declarations if name in _SUPPORT_FILES}
        return sorted(files | {"call.ll"} if "stack.ll" in files else files)

    def definitions(self, machine: Machine | None = None) -> list[str]:
        """The text of the kernels, the routines, the constants and the declarations.

        The functions name their `machine`, where it is not that of the whole object file.
        """
        parameters = "ptr %buffers, i64 %first, i64 %end, i64 %thread"
        parts = [
            f"define internal void {name}({parameters}) #0 {{\n{body}\n}}"
            for body, name in self._kernels.items()
        ]
        parts += [f"define internal void {n}{text}" for n, text in self.library.definitions.items()]
        for data, name in self._constants.items():
            escaped = "\\" + data.hex("\\") if data else ""
            parts.append(
                f'{name} = private constant [{len(data)} x i8] c"{escaped}", align {ALIGNMENT}'
            )
        bits = self.target.bits
        widths = f'"min-legal-vector-width"="{bits}" "prefer-vector-width"="{bits}"'
        processor = ""
        if machine:
            processor = f'"tune-cpu"="{machine.cpu}" "target-features"="{machine.features}" '
        attributes = f"attributes #0 = {{ nounwind {processor}{widths} }}"
        return [*parts, "\n".join(self.declarations.values()), attributes]

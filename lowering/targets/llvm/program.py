"""A module of `loop` IR as one LLVM module with the C ABI of `msir.runtime.execution.abi`."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from msir.dialects import loop
from msir.dialects.loop.measures import symbolic_sizes
from msir.dialects.signature import aliases_of, signature_of
from msir.lowering.targets.llvm.arenas import layout_function, size_function
from msir.lowering.targets.llvm.layout import PackGroup, SymbolicArena
from msir.lowering.targets.llvm.statements import PARAMETERS, print_function, print_preparation
from msir.lowering.targets.llvm.unit import Unit
from msir.lowering.targets.preparation import layout_of
from msir.lowering.targets.target import Target
from msir.runtime.execution import abi
from msir.runtime.execution.machine import Machine, object_code
from msir.runtime.execution.manifest import Image, Manifest, Pack
from msir.runtime.execution.memory import ALIGNMENT

_TYPES = """%Host = type { i64, ptr, ptr, ptr, ptr }
%Call = type { { ptr, i64, i64 }, ptr, i64, i32 }"""
"""As in `call.ll`."""

_ENTRY = """define i32 @{name}(ptr %host, {parameters}) #0 {{
entry:
  %call = alloca %Call
  %fresh = insertvalue %Call zeroinitializer, ptr %host, 1
  store %Call %fresh, ptr %call
  call i1 {body}(ptr %call, ptr %host, ptr %packed, ptr null, ptr {arena}, ptr %buffers, ptr {dims}, i64 0)
  %heap = load ptr, ptr %call
  %allocate_field = getelementptr %Host, ptr %host, i32 0, i32 2
  %allocate = load ptr, ptr %allocate_field
  call ptr %allocate(ptr %host, ptr %heap, i64 0)
  %status_field = getelementptr %Call, ptr %call, i32 0, i32 3
  %status = load i32, ptr %status_field
  ret i32 %status
}}"""

_WITH_SCRATCH = """define internal i1 {name}({parameters}) #0 {{
{entry}
  %threads = load i64, ptr %host
  %needed = mul i64 %threads, {thread_bytes}
  %padded = add i64 %needed, {alignment}
  %memory = call ptr @msir_resize(ptr %call, ptr null, i64 %padded)
  %has_failed = icmp eq ptr %memory, null
  br i1 %has_failed, label %failed, label %run
run:
  %address = ptrtoint ptr %memory to i64
  %excess = urem i64 %address, {alignment}
  %padding = sub i64 {alignment}, %excess
  %aligned = getelementptr i8, ptr %memory, i64 %padding
  %succeeded = call i1 {body}(ptr %call, ptr %host, ptr %packed, ptr %aligned, ptr %arena, ptr %buffers, ptr %dims, i64 %depth)
  call ptr @msir_resize(ptr %call, ptr %memory, i64 0)
  ret i1 %succeeded
failed:
  ret i1 false
}}"""
"""Each call allocates its own scratch memory, with a part for each thread, around its body."""


class Program(NamedTuple):
    text: str
    support: Sequence[str]
    """The files of `msir.runtime.execution` that define what `text` calls."""
    manifest: Manifest

    def compile(self) -> Image:
        return Image(object_code(self.text, self.manifest.machine, self.support), self.manifest)


def print_program(module: ModuleOp, target: Target, machine: Machine, variant: str = "") -> Program:
    """A `variant` shares its object file with others. Its name ends those of its entry points."""
    unit = Unit(module, target.limited_to(machine))
    packs = [_pack_of(group, unit) for group in unit.groups]
    weights = sorted({at for pack in packs for at in pack.arguments})
    bodies = {name: print_function(unit, function) for function, name in unit.symbols.items()}
    bodies["@preparation"] = print_preparation(unit, [unit.main.args[at] for at in weights])
    prepare, run = "@preparation", unit.symbols[unit.main]
    wrappers = []
    if unit.scratch_bytes:
        wrappers.append(_with_scratch(run, unit))
        run += "_with_scratch"
        if any(loop.private_buffers(k) for group in unit.groups for k in group.kernels):
            wrappers.append(_with_scratch(prepare, unit))
            prepare += "_with_scratch"
    parts = [
        _TYPES,
        _ENTRY.format(
            name=abi.PREPARE + variant,
            parameters="ptr %buffers, ptr %packed",
            body=prepare,
            arena="null",
            dims="null",
        ),
        size_function(unit, unit.main, f"i64 @{abi.WORKSPACE_BYTES}{variant}"),
        _ENTRY.format(
            name=abi.RUN + variant,
            parameters="ptr %packed, ptr %workspace, ptr %buffers, ptr %dims",
            body=run,
            arena="%workspace",
            dims="%dims",
        ),
        *(f"define internal i1 {n}({PARAMETERS}) #0 {{\n{body}\n}}" for n, body in bodies.items()),
        *wrappers,
        *_arena_functions(unit, module),
        *unit.definitions(machine if variant else None),
    ]
    arguments, results = ([layout_of(s.spec) for s in slots] for slots in signature_of(unit.main))
    uses_threads = unit.library.uses_threads
    manifest = Manifest(machine, arguments, results, weights, packs, unit.sites, uses_threads)
    manifest = manifest._replace(aliases=[*aliases_of(unit.main).items()])
    if unit.env is not None:
        manifest = manifest._replace(symbols=unit.env, buffer_sizes=symbolic_sizes(module))
    return Program("\n\n".join(parts) + "\n", unit.support_files(), manifest)


def _arena_functions(unit: Unit, module: ModuleOp) -> Iterator[str]:
    called = {op.callee.string_value() for op in module.walk() if isinstance(op, func.CallOp)}
    for function, arena in unit.arenas.items():
        if isinstance(arena, SymbolicArena):
            yield layout_function(unit, function, arena)
        if function.sym_name.data in called:
            yield size_function(unit, function, f"internal i64 {unit.symbols[function]}_bytes")


def _with_scratch(body: str, unit: Unit) -> str:
    unit.declarations["msir_resize"] = "declare ptr @msir_resize(ptr, ptr, i64)"
    b = unit.builder()
    return _WITH_SCRATCH.format(
        name=f"{body}_with_scratch",
        parameters=PARAMETERS,
        body=body,
        thread_bytes=b.number(unit.scratch_bytes).text,
        entry="\n".join(b.lines),
        alignment=ALIGNMENT,
    )


def _pack_of(group: PackGroup, unit: Unit) -> Pack:
    """The recipe has the code of each kernel, and the part that each of its buffers plays."""
    weights: dict[SSAValue, int] = {}

    def role(buffer: SSAValue) -> object:
        if buffer in group.pack.offsets:
            return "pack", group.pack.offsets[buffer]
        if buffer in group.temporaries.offsets:
            return "temporary", group.temporaries.offsets[buffer]
        if isinstance(buffer.owner, loop.Data):
            return "constant", buffer.owner.value.tobytes()
        return "weight", weights.setdefault(buffer, len(weights))

    steps = [
        (
            kernel.body,
            kernel.iterations,
            [role(loop.storage_of(buffer)) for buffer in kernel.buffers],
        )
        for _, kernel in map(unit.kernel, group.kernels)
    ]
    recipe = hashlib.sha256(repr([group.pack.nbytes, steps]).encode()).hexdigest()
    return Pack(recipe, [unit.main.args.index(weight) for weight in weights], group.pack.nbytes)

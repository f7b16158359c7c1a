"""The offsets and the size of an arena whose buffers have symbolic sizes."""

from functools import reduce

from xdsl.dialects import func

from msir.lowering.targets.llvm.builder import Builder, Value, i64
from msir.lowering.targets.llvm.extents import ExtentPrinter
from msir.lowering.targets.llvm.layout import SymbolicArena
from msir.lowering.targets.llvm.unit import DIMS, Unit
from msir.runtime.execution.memory import ALIGNMENT


def layout_function(unit: Unit, function: func.FuncOp, arena: SymbolicArena) -> str:
    """A function that fills a table with the offset of each buffer, and gives the arena's size."""
    b, table = Builder(unit.declarations, unit.target), Value("%offsets", "ptr")
    b.extent = ExtentPrinter(b, lambda: DIMS, unit.symbol_names)
    ends: list[Value] = []

    def greatest_end(positions: list[int]) -> Value:
        return reduce(
            lambda x, y: b.intrinsic("smax", x, y), [ends[at] for at in positions] or [i64(0)]
        )

    for position, (alloc, below) in enumerate(arena.below.items()):
        start = greatest_end(below)
        b.store(start, b.offset(table, "i64", i64(position)))
        end = b.op("add", start, alloc.planned_bytes + (ALIGNMENT - 1))
        ends.append(b.op("and", end, -ALIGNMENT))
    covered = {at for below in arena.below.values() for at in below}
    b.do(f"ret {greatest_end([at for at in range(len(ends)) if at not in covered])}")
    head = f"define internal i64 {unit.symbols[function]}_layout({DIMS}, {table}) #0"
    return "\n".join([f"{head} {{", *b.lines, "}"])


def lay_out(b: Builder, unit: Unit, function: func.FuncOp) -> tuple[Value, Value | None]:
    """The size of the function's arena and, if it is symbolic, the table of its offsets.

    The table is in the stack frame, so this must be printed in the entry block.
    """
    arena = unit.arenas[function]
    if not isinstance(arena, SymbolicArena):
        return i64(arena.nbytes), None
    table = b.let(f"alloca i64, i64 {len(arena.below)}", "ptr")
    return b.let(f"call i64 {unit.symbols[function]}_layout({DIMS}, {table})", "i64"), table


def aligned(b: Builder, size: Value) -> Value:
    return b.op("and", b.op("add", size, ALIGNMENT - 1), -ALIGNMENT)


def size_function(unit: Unit, function: func.FuncOp, name: str) -> str:
    b = unit.builder()
    size = lay_out(b, unit, function)[0]
    if function is unit.main and unit.leaves:
        sizes = [lay_out(b, unit, leaf)[0] for leaf in unit.leaves]
        size = b.op("add", aligned(b, size), reduce(lambda x, y: b.intrinsic("smax", x, y), sizes))
    b.do(f"ret {size}")
    return "\n".join([f"define {name}({DIMS}) #0 {{", *b.lines, "}"])

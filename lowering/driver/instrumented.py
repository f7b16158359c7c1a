"""A graph compiled once more, with a probe before and after each kernel, for a profiler."""

from collections.abc import Iterator, Sequence
from time import perf_counter_ns
from typing import NamedTuple

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr, i64
from xdsl.ir import Operation

from msir.dialects import loop
from msir.dialects.dtypes import Array
from msir.dialects.locations import cell_path, positions
from msir.lowering.driver import backends, passes, placement
from msir.lowering.loop_passes.outline import Outline
from msir.runtime.tracing import Line, Trace, probes

BACKENDS = ("native", "interp")
"""The back ends whose host callbacks can be probes."""

_KERNELS = (loop.Parallel, loop.Streams, loop.Copy, loop.Scatter, loop.Scan, loop.Sort)


class _Kernel(NamedTuple):
    name: str
    lines: Sequence[Line]
    cell: str


def _kernels(root: Operation) -> Iterator[Operation]:
    """All but those of `loop.once`, which prepare weights and do not run on each call."""
    for op in (op for region in root.regions for block in region.blocks for op in block.ops):
        if isinstance(op, _KERNELS):
            yield op
        elif isinstance(op, func.FuncOp | scf.IfOp | scf.WhileOp | loop.For):
            yield from _kernels(op)


def _sums_first(kernel: Operation) -> list[Operation]:
    return sorted(kernel.walk(), key=lambda op: not isinstance(op, loop.Reduce))


def cell_of(kernel: Operation) -> str:
    """The Cell that a kernel's time is charged to. Of those fused into it, its sums cost most."""
    return next(filter(None, (cell_path(op.location) for op in _sums_first(kernel))), "")


def _described(kernel: Operation) -> _Kernel:
    """Its lines are those of the operators that were fused into it, led by those of its sums."""
    places = (place for op in _sums_first(kernel) for place in positions(op.location)[:1])
    name = f"{kernel.name} {list(kernel.extents)}" if isinstance(kernel, loop.Loop) else kernel.name
    lines = tuple(dict.fromkeys((place.file, place.line) for place in places))
    return _Kernel(name, lines, cell_of(kernel))


def _probe(number: int) -> loop.Print:
    return loop.Print.of([], None, format=StringAttr(""), probe=IntegerAttr(number, i64))


class Instrumented:
    """The probes go in after scheduling, so the kernels are those of the ordinary code."""

    def __init__(
        self, module: ModuleOp, backend: str, placed: Sequence[placement.Placed] = ()
    ) -> None:
        # The layers of a stack stay apart, since each may come from lines of its own.
        steps = placement.interleaved([passes.for_backend(backend)], module, placed)
        passes.run((step for step in steps if not isinstance(step, Outline)), module)
        self._kernels: list[_Kernel] = []
        for number, kernel in enumerate(list(_kernels(module))):
            assert kernel.parent is not None
            kernel.parent.insert_op_before(_probe(number), kernel)
            kernel.parent.insert_op_after(_probe(number), kernel)
            self._kernels.append(_described(kernel))
        self._execute = backends.load(module, backend)

    def run(self, trace: Trace, arrays: Sequence[Array]) -> Sequence[Array]:
        passed = probes.passed = []
        start = perf_counter_ns()
        try:
            return self._execute(arrays)
        finally:
            trace.add("graph", "compiled call", start, perf_counter_ns())
            for (number, began), (_, ended) in zip(passed[::2], passed[1::2]):
                name, lines, cell = self._kernels[number]
                details = {"cell": cell} if cell else {}
                trace.add("kernel", name, began, ended, lines or None, **details)

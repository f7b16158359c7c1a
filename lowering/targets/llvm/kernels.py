"""A scheduled nest as an LLVM function `void (ptr buffers, i64 first, i64 end, i64 thread)`."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from math import prod
from typing import NamedTuple

from xdsl.ir import Block, SSAValue

from msir.dialects import loop
from msir.dialects.symbolic import is_static, known_at_most
from msir.dialects.symbols import symbols_in
from msir.lowering.targets.llvm.builder import Builder, Value, i64
from msir.lowering.targets.llvm.extents import ExtentPrinter
from msir.lowering.targets.llvm.layout import scratch_of
from msir.lowering.targets.llvm.loops import State, has_even_tiles
from msir.lowering.targets.llvm.prefetches import PrefetchPrinter
from msir.lowering.targets.llvm.reductions import ReductionPrinter
from msir.lowering.targets.target import Target

_FIRST, _END, _THREAD = Value("%first", "i64"), Value("%end", "i64"), Value("%thread", "i64")


class Kernel(NamedTuple):
    body: str
    buffers: list[SSAValue]
    iterations: int
    """How many iterations the threads divide among them. A serial kernel has one."""
    uses_scratch: bool
    """Whether the address of the scratch memory of all threads follows its buffers."""
    uses_dims: bool
    """Whether the table of the symbols' values comes last."""


def print_kernel(
    op: loop.Parallel,
    target: Target,
    declarations: dict[str, str],
    scratch_bytes: int,
    symbols: Sequence[str] = (),
) -> Kernel:
    """`scratch_bytes` is the distance between the scratch memory of one thread and the next."""
    return _Printer(op, target, declarations).print(scratch_bytes, symbols)


def _argument(b: Builder, position: int) -> Value:
    return b.load(b.offset(Value("%buffers", "ptr"), "ptr", i64(position)), "ptr")


class _Printer(ReductionPrinter, PrefetchPrinter):
    def __init__(self, kernel: loop.Parallel, target: Target, declarations: dict[str, str]) -> None:
        super().__init__(kernel, Builder(declarations, target))
        self._kernel = kernel
        # Symbols do not change during a kernel, so each extent is computed once, at its start.
        self._prologue = Builder(declarations, target, "%extent")

    def print(self, scratch_bytes: int, symbols: Sequence[str]) -> Kernel:
        b, kernel, private = self._b, self._kernel, scratch_of(self._kernel).offsets
        used = (op.buffer for op in self._offsets if isinstance(op, loop.Access | loop.Prefetch))
        buffers = [buffer for buffer in dict.fromkeys(used) if buffer not in private]
        table = cache(lambda: _argument(self._prologue, len(buffers) + bool(private)))
        self._has_symbols = bool(symbols and symbols_in(kernel))
        b.extent = ExtentPrinter(self._prologue, table, symbols)
        self._pointers = {buffer: _argument(b, at) for at, buffer in enumerate(buffers)}
        if private:
            own = b.offset(_argument(b, len(buffers)), "i8", b.op("mul", _THREAD, scratch_bytes))
            self._pointers |= {x: b.offset(own, "i8", b.number(at)) for x, at in private.items()}
        shared = kernel.extents[: kernel.threads]
        counts = [-(-extent // step) for extent, step in zip(shared, kernel.steps)]
        if counts and 0 not in kernel.extents:
            repeat = b.repeat if is_static(counts) else b.repeat_if_any
            repeat(_FIRST, _END, 1, [], lambda iteration, _: self._distributed(iteration, counts))
        else:
            self._run(kernel, 0, [], self._statements(kernel.body))
        b.do("ret void")
        body, uses_dims = (
            "\n".join(self._prologue.lines + b.slots + b.lines[1:]),
            bool(self._prologue.lines[1:]),
        )
        return Kernel(body, buffers, prod(counts) or 1, bool(private), uses_dims)

    def _distributed(self, iteration: Value, counts: Sequence[int], axis: int = 0) -> State:
        """Run one of the iterations that are distributed over threads."""
        b, kernel = self._b, self._kernel
        if axis == len(counts):
            return self._run(kernel, axis, [], self._statements(kernel.body))
        step = kernel.steps[axis]
        full, rest = divmod(kernel.extents[axis], step)
        own = iteration
        if len(counts) > 1:
            own = b.op("urem", b.op("udiv", iteration, prod(counts[axis + 1 :])), counts[axis])
        base = b.op("mul", own, step)

        def inner(state: State) -> State:
            return self._distributed(iteration, counts, axis + 1)

        def run(points: int) -> None:
            self._at(kernel, axis, base, points, lambda: inner([]))

        if has_even_tiles(kernel, axis):
            self._even_tile(kernel, axis, own, lambda: inner([]))
        elif type(rest) is not int:
            remainder = partial(self._remainder, kernel, axis, base, [], inner)
            if known_at_most(kernel.extents[axis] + 1, step):
                remainder()
            else:
                b.branch(b.op("icmp ult", own, full), lambda: run(step), remainder)
        elif full and rest:
            b.branch(b.op("icmp ult", own, full), lambda: run(step), lambda: run(rest))
        else:
            run(rest or step)
        return []

    def _statements(self, block: Block) -> Callable[[State], State]:
        def run(state: State) -> State:
            self._evaluate(block)
            return state

        return run

    def _evaluate(self, block: Block) -> None:
        """Print the loops and stores of `block`, each after the values that must precede it."""
        pending: list[SSAValue] = []
        totals: list[SSAValue] = []
        for op in block.ops:
            if isinstance(op, loop.Loop) or (isinstance(op, loop.Store) and op.next_op):
                inside = {value for inner in op.walk() for value in inner.operands}
                for value in pending:
                    if value in inside or not isinstance(op, loop.Reduce):
                        for point in self._points(self._needs[value]):
                            self._value(value, point)
            if isinstance(op, loop.Reduce):
                with self._parked(totals, op):
                    self._reduce(op)
                totals.append(op.result)
            elif isinstance(op, loop.Loop):
                self._run(op, 0, [], self._statements(op.body))
            elif isinstance(op, loop.Store):
                needs = dict.fromkeys(
                    v for value in op.operands[::-1] for v in self._needs.get(value, ())
                )
                for point in self._points(sorted(needs, key=lambda v: self._slices[v][0].lanes)):
                    self._store(op, point)
            elif isinstance(op, loop.Prefetch):
                self._prefetch(op)
            elif not isinstance(op, loop.Alloc):
                pending += op.results

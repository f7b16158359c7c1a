"""`loop.prefetch` as calls of LLVM's intrinsic."""

from msir.dialects import dtypes as t
from msir.dialects import loop
from msir.lowering.targets.llvm import arithmetic
from msir.lowering.targets.llvm.builder import Value, constant, i64
from msir.lowering.targets.llvm.jam import JammedBody, Point
from msir.lowering.targets.llvm.loops import State


class PrefetchPrinter(JammedBody):
    def _prefetch(self, op: loop.Prefetch) -> None:
        b, (start, *progress) = self._b, op.subscripts
        parent = op.parent_op()
        assert isinstance(parent, loop.Loop)
        if op.cover == "lanes":
            self._prefetch_lanes(op, parent)
        elif op.cover == "lines":
            line = self._b.target.line_bytes * 8 // t.spec_of(op.buffer.type).dtype.bits
            for at in range(0, self._active_lanes(parent), line):
                self._fetch(op, self._at_bases(start + at))
        elif progress:
            advance = b.op("lshr", self._at_bases(progress[0]), op.shift)
            self._fetch(op, b.op("add", self._at_bases(start), advance))
        else:
            self._fetch(op, self._at_bases(start))

    def _active_lanes(self, op: loop.Loop) -> int:
        return sum(part.active for part in self._slices[op.variables[-1]])

    def _prefetch_lanes(self, op: loop.Prefetch, parent: loop.Loop) -> None:
        b, (*outer, vector_axis) = self._b, parent.variables
        last: Point = {v: self._slices[v][-1] for v in outer}
        base, fixed, _ = self._position(op, last)
        start, stride = b.op("add", base, fixed), self._offsets[op][vector_axis]

        def fetch(lane: Value, state: State) -> State:
            self._fetch(op, b.op("add", start, b.op("mul", lane, stride)))
            return state

        b.repeat(i64(0), i64(self._active_lanes(parent)), 1, [], fetch)

    def _fetch(self, op: loop.Prefetch, position: Value) -> None:
        element = arithmetic.memory_type(t.spec_of(op.buffer.type).dtype)
        address = self._b.offset(self._pointers[op.buffer], element, position)
        # The arguments mean a read, LLVM's locality (3 for L1, 2 for L2) and the data cache.
        options = (constant(n, "i32") for n in (0, 4 - op.level, 1))
        self._b.call("llvm.prefetch.p0", [address, *options])

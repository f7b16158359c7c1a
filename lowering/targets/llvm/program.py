"""A module of `loop` IR as one LLVM module, whose functions call the kernels.

Each function is `i1 (ptr call, ptr arena, ptr buffers, i64 depth)`, and gives false once a
Python exception is set. `call` is the state of `call.ll`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from msir.dialects import loop
from msir.dialects.dtypes import Spec, spec_of
from msir.dialects.locations import located
from msir.dialects.signature import entry_function, functions
from msir.lowering.loop_passes.costs import work
from msir.lowering.targets.llvm import arithmetic
from msir.lowering.targets.llvm.builder import Builder, Value, constant, i64
from msir.lowering.targets.llvm.kernels import Kernel, print_kernel
from msir.lowering.targets.target import Vectors
from msir.runtime.execution.memory import ALIGNMENT, aligned
from msir.runtime.execution.messages import Announcement

ENTRY = "msir_main"
DEEPEST_CALL = 10_000
_USUAL_SLOTS = 80
"""Depth is counted in slots, and at least so many for a frame. Then 8 MB of stack hold it."""

_CALL, _SLOTS, _DEEPER = Value("%call", "ptr"), Value("%slots", "ptr"), Value("%deeper", "i64")


class Site(NamedTuple):
    """A place where the code calls back into Python, with buffers of these types."""

    specs: Sequence[Spec]
    announcement: Announcement


class Program(NamedTuple):
    text: str
    arena_bytes: int
    """One more byte follows them, which the caller sets if `loop.once` can be skipped."""
    sites: Sequence[Site]


def print_program(module: ModuleOp, vectors: Vectors) -> Program:
    return _Module(module, vectors).print()


def _arena(function: func.FuncOp) -> tuple[dict[Operation, int], int]:
    """The offset of each buffer, and the size of all. Unplanned ones follow the others."""
    allocs = [op for op in function.walk() if isinstance(op, loop.Alloc)]
    offsets: dict[Operation, int] = {op: op.offset for op in allocs if op.offset is not None}
    size = max(
        (offset + spec_of(op.results[0].type).nbytes for op, offset in offsets.items()), default=0
    )
    for op in allocs:
        if op not in offsets:
            offsets[op] = aligned(size)
            size = offsets[op] + spec_of(op.result.type).nbytes
    return offsets, size


class _Module:
    def __init__(self, module: ModuleOp, vectors: Vectors) -> None:
        self.vectors, self.main = vectors, entry_function(module)
        self.functions = {function.sym_name.data: function for function in functions(module)}
        self.symbols = {
            f: ENTRY if f is self.main else f"function{n}" for n, f in enumerate(functions(module))
        }
        self.arenas = {function: _arena(function) for function in self.symbols}
        self.declarations: dict[str, str] = {}
        self.kernels: dict[str, str] = {}
        self.constants: dict[bytes, str] = {}
        self.sites = [
            Site(
                [],
                Announcement(
                    f"compiled calls are nested too deep; at most {DEEPEST_CALL} fit",
                    "RecursionError",
                ),
            )
        ]

    def print(self) -> Program:
        parts = [_Function(self, function).print() for function in self.symbols]
        parts += [
            f"define internal void {name}(ptr %buffers, i64 %first, i64 %end) #0 {{\n{body}\n}}"
            for body, name in self.kernels.items()
        ]
        for data, name in self.constants.items():
            escaped = "\\" + data.hex("\\") if data else ""
            parts.append(
                f'{name} = private constant [{len(data)} x i8] c"{escaped}", align {ALIGNMENT}'
            )
        width = self.vectors.bits
        attributes = f'attributes #0 = {{ nounwind "min-legal-vector-width"="{width}" "prefer-vector-width"="{width}" }}'
        text = "\n\n".join([*parts, "\n".join(self.declarations.values()), attributes])
        return Program(text + "\n", self.arenas[self.main][1], self.sites)


class _Function:
    def __init__(self, module: _Module, function: func.FuncOp) -> None:
        self._module, self._function = module, function
        self._b = Builder(module.declarations)
        self._flags: dict[SSAValue, Value] = {}
        self._slots = 1

    def print(self) -> str:
        b = self._b
        self._block(self._function.body.block)
        b.do("ret i1 true")
        b.start("failed")
        b.do("ret i1 false")
        b.lines[1:1] = [
            f"  %slots = alloca ptr, i64 {self._slots}",
            f"  {_DEEPER.text} = add i64 %depth, {max(self._slots, _USUAL_SLOTS)}",
        ]
        linkage = "" if self._function is self._module.main else "internal "
        head = f"define {linkage}i1 @{self._module.symbols[self._function]}(ptr %call, ptr %arena, ptr %buffers, i64 %depth) #0 {{"
        return "\n".join([head, *b.lines, "}"])

    def _pointer(self, buffer: SSAValue) -> Value:
        """Found afresh at each use, since long live ranges make register allocation slow."""
        storage = loop.storage_of(buffer)
        owner = storage.owner
        if isinstance(owner, loop.Data):
            constants = self._module.constants
            return Value(
                constants.setdefault(owner.value.tobytes(), f"@constant{len(constants)}"), "ptr"
            )
        if isinstance(owner, Block):
            slot = self._b.offset(Value("%buffers", "ptr"), "ptr", i64(owner.args.index(storage)))
            return self._b.let(f"load volatile ptr, {slot}", "ptr")
        return self._b.offset(
            Value("%arena", "ptr"), "i8", i64(self._module.arenas[self._function][0][owner])
        )

    def _pass(self, items: Sequence[SSAValue | Value], start: int = 0) -> Value:
        """Put buffers, or other words, into the slots from `start` on."""
        b, self._slots = self._b, max(self._slots, start + len(items))
        for position, item in enumerate(items, start):
            word = item if isinstance(item, Value) else self._pointer(item)
            b.store(word, b.offset(_SLOTS, "ptr", i64(position)))
        return b.offset(_SLOTS, "ptr", i64(start))

    def _require(self, succeeded: Value) -> None:
        label = self._b.name("ok")
        self._b.do(f"br {succeeded}, label %{label}, label %failed")
        self._b.start(label)

    def _support(self, name: str, *arguments: Value) -> None:
        self._require(self._b.call(name, [_CALL, *arguments], "i1"))

    def _copy(self, target: Value, source: Value, size: int) -> None:
        self._b.call("llvm.memmove.p0.p0.i64", [target, source, i64(size), Value("false", "i1")])

    def _flag(self, pointer: Value) -> Value:
        return self._b.op("icmp ne", self._b.load(pointer, "i8"), 0)

    def _block(self, block: Block) -> None:
        for op in block.ops:
            with located(op.location):
                self._statement(op)

    def _statement(self, op: Operation) -> None:
        b = self._b
        match op:
            case loop.Parallel():
                self._kernel(op)
            case loop.Streams():
                self._streams(op)
            case loop.Load():
                self._flags[op.result] = self._flag(
                    b.offset(self._pointer(op.buffer), "i8", i64(op.offset.constant))
                )
            case loop.Copy():
                source, target = map(self._pointer, op.operands)
                self._copy(target, source, spec_of(op.operands[0].type).nbytes)
            case loop.Scatter():
                self._scatter(op)
            case loop.Scan():
                self._scan(op)
            case loop.Sort():
                self._sort(op)
            case loop.Push():
                self._support(
                    "msir_push",
                    *map(self._pointer, op.operands),
                    i64(spec_of(op.operands[1].type).nbytes),
                )
            case loop.Pop():
                b.call(
                    "msir_pop",
                    [
                        _CALL,
                        *map(self._pointer, op.operands),
                        i64(spec_of(op.operands[2].type).nbytes),
                    ],
                )
            case loop.Print():
                self._announce(op)
            case loop.Assert():
                b.branch(
                    self._flag(self._pointer(op.operands[0])),
                    lambda: None,
                    lambda: self._announce(op),
                )
            case scf.IfOp():
                b.branch(
                    self._flags[op.cond],
                    lambda: self._block(op.true_region.block),
                    lambda: self._block(op.false_region.first_block or Block()),
                )
            case loop.Once() if self._function is self._module.main:
                prepared = b.offset(
                    Value("%arena", "ptr"), "i8", i64(self._module.arenas[self._function][1])
                )
                b.branch(self._flag(prepared), lambda: None, lambda: self._block(op.body))
            case loop.Once():
                self._block(op.body)
            case scf.WhileOp():
                self._while(op)
            case func.CallOp():
                self._call(op)
            case (
                loop.Alloc()
                | loop.Data()
                | loop.View()
                | scf.YieldOp()
                | scf.ConditionOp()
                | func.ReturnOp()
            ):
                pass
            case _:
                raise NotImplementedError(f"{op.name} cannot be compiled to native code")

    def _defined(self, op: loop.Parallel) -> tuple[Value, Kernel]:
        module = self._module
        kernel = print_kernel(op, module.vectors, module.declarations)
        name = module.kernels.setdefault(kernel.body, f"@kernel{len(module.kernels)}")
        return Value(name, "ptr"), kernel

    def _kernel(self, op: loop.Parallel) -> None:
        code, kernel = self._defined(op)
        slots = self._pass(kernel.buffers)
        if kernel.trips > 1:
            self._b.call("msir_parallel", [code, slots, i64(kernel.trips)])
        else:
            self._b.do(f"call void {code.text}({slots}, i64 0, i64 1)")

    def _streams(self, op: loop.Streams) -> None:
        """The kernels' buffers, and then the table that `pool.ll` describes."""
        table, used = list[Value](), 0
        for number, region in enumerate(op.regions):
            for inner in region.block.ops:
                assert isinstance(inner, loop.Parallel)
                code, kernel = self._defined(inner)
                table += [i64(number), code, self._pass(kernel.buffers, used), i64(kernel.trips)]
                used += len(kernel.buffers)
        count = i64(len(op.regions))
        self._b.call("msir_streams", [self._pass([*table, count], used), count])

    def _announce(self, op: loop.Message) -> None:
        sites = self._module.sites
        sites.append(Site([spec_of(value.type) for value in op.values], Announcement.of(op)))
        self._support("msir_announce", i64(len(sites) - 1), self._pass(op.values))

    def _while(self, op: scf.WhileOp) -> None:
        b, test = self._b, op.before_region.block
        head, body, end = b.name("test"), b.name("body"), b.name("done")
        b.do(f"br label %{head}")
        b.start(head)
        self._block(test)
        assert test.last_op is not None
        b.do(f"br {self._flags[test.last_op.operands[0]]}, label %{body}, label %{end}")
        b.start(body)
        self._block(op.after_region.block)
        self._support("msir_poll", i64(min(work(op), 2**40)))
        b.do(f"br label %{head}")
        b.start(end)

    def _call(self, op: func.CallOp) -> None:
        b, callee = self._b, self._module.functions[op.callee.string_value()]
        b.branch(
            b.op("icmp sgt", _DEEPER, DEEPEST_CALL * _USUAL_SLOTS),
            lambda: self._support("msir_announce", i64(0), _SLOTS),
        )
        self._support("msir_poll", i64(min(work(callee), 2**40)))
        arena = b.call(
            "msir_allocate",
            [_CALL, Value("null", "ptr"), i64(self._module.arenas[callee][1] + 1)],
            "ptr",
        )
        self._require(b.op("icmp ne", arena, Value("null", "ptr")))
        succeeded = b.let(
            f"call i1 @{self._module.symbols[callee]}({_CALL}, {arena}, {self._pass(op.operands)}, {_DEEPER})",
            "i1",
        )
        b.call("free", [arena])
        self._require(succeeded)

    def _each(self, start: int, stop: int, body: Callable[[Value], object]) -> None:
        def trip(index: Value, state: Sequence[Value]) -> Sequence[Value]:
            body(index)
            return state

        if start < stop:
            self._b.repeat(i64(start), i64(stop), 1, [], trip)

    def _combine_rows(self, combine: str, spec: Spec, target: Value, source: Value) -> None:
        """Combine a row into another; `spec` is that of a buffer of such rows."""
        b, dtype = self._b, spec.dtype
        element = arithmetic.memory_type(dtype)

        def combine_at(column: Value) -> None:
            places = [b.offset(row, element, column) for row in (target, source)]
            values = [arithmetic.from_memory(b, b.load(place, element), dtype) for place in places]
            b.store(
                arithmetic.to_memory(b, arithmetic.compute(b, combine, dtype, values), dtype),
                places[0],
            )

        if combine == "set":
            self._copy(target, source, spec.shape[-1] * dtype.bits // 8)
        else:
            self._each(0, spec.shape[-1], combine_at)

    def _row(self, buffer: SSAValue, number: Value) -> Value:
        shape, dtype = spec_of(buffer.type)
        return self._b.offset(
            self._pointer(buffer), "i8", self._b.op("mul", number, shape[-1] * dtype.bits // 8)
        )

    def _scatter(self, op: loop.Scatter) -> None:
        b, (updates, rows, target) = self._b, op.operands
        spec = spec_of(target.type)

        def scatter_row(number: Value) -> None:
            wanted = b.load(b.offset(self._pointer(rows), "i64", number), "i64")
            row = b.intrinsic("smin", b.intrinsic("smax", wanted, 0), spec.shape[0] - 1)
            self._combine_rows(
                op.string("combine"), spec, self._row(target, row), self._row(updates, number)
            )

        self._each(0, spec_of(rows.type).size, scatter_row)

    def _sort(self, op: loop.Sort) -> None:
        spec = spec_of(op.operands[0].type)
        length, are_floats = spec.shape[-1], constant(spec.dtype.is_float, "i1")

        def sort_row(row: Value) -> None:
            self._support(
                "msir_sort",
                *(self._row(buffer, row) for buffer in op.operands),
                i64(length),
                are_floats,
            )

        self._each(0, spec.size // max(length, 1), sort_row)

    def _scan(self, op: loop.Scan) -> None:
        b, (buffer,) = self._b, op.operands
        spec = spec_of(buffer.type)

        def accumulate(outer: Value, step: Value) -> None:
            row = b.op("add", b.op("mul", outer, spec.shape[1]), step)
            self._combine_rows(
                op.string("combine"),
                spec,
                self._row(buffer, row),
                self._row(buffer, b.op("sub", row, 1)),
            )

        self._each(
            0,
            spec.shape[0],
            lambda outer: self._each(1, spec.shape[1], lambda step: accumulate(outer, step)),
        )

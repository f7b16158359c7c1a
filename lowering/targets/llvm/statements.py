"""The statements of a `loop` function, as the body of an LLVM function that calls the kernels.

Each function takes `PARAMETERS`, and gives false once it has set the status in `call`, which is
the state that `call.ll` describes.
"""

from collections.abc import Callable, Sequence
from functools import partial

from xdsl.dialects import func, scf
from xdsl.ir import Block, Operation, SSAValue

from msir.dialects import loop
from msir.dialects.dtypes import spec_of
from msir.dialects.locations import located
from msir.dialects.signature import calls_in, is_leaf
from msir.lowering.targets.llvm.arenas import aligned, lay_out
from msir.lowering.targets.llvm.builder import Value, constant, i64
from msir.lowering.targets.llvm.kernels import Kernel
from msir.lowering.targets.llvm.layout import PackGroup, Placement, SymbolicArena
from msir.lowering.targets.llvm.scans import print_scan
from msir.lowering.targets.llvm.scatters import print_scatter
from msir.lowering.targets.llvm.sorting import print_sort
from msir.lowering.targets.llvm.unit import DIMS, Unit
from msir.lowering.targets.preparation import layout_of
from msir.runtime.execution.abi import DEEPEST_CALL, Status
from msir.runtime.execution.manifest import Site
from msir.runtime.execution.message_ops import callback_of

PARAMETERS = "ptr %call, ptr %host, ptr %packed, ptr %scratch, ptr %arena, ptr %buffers, ptr %dims, i64 %depth"

_USUAL_SLOTS = 80
"""Depth is counted in slots, and a frame counts as at least this many, so 8 MB of stack suffice."""

_CALL, _HOST, _PACKED = Value("%call", "ptr"), Value("%host", "ptr"), Value("%packed", "ptr")
_ARENA, _BUFFERS = Value("%arena", "ptr"), Value("%buffers", "ptr")
_SCRATCH = Value("%scratch", "ptr")
_SLOTS, _DEEPER, _NULL = Value("%slots", "ptr"), Value("%deeper", "i64"), Value("null", "ptr")


def print_function(unit: Unit, function: func.FuncOp) -> str:
    printer = _Printer(unit, function.args, unit.arenas[function])
    printer.lay_out(function)
    printer.block(function.body.block)
    return printer.finish()


def print_preparation(unit: Unit, weights: Sequence[SSAValue]) -> str:
    """The body that fills each pack whose address is not null. Its `buffers` are `weights`."""
    printer = _Printer(unit, weights, Placement({}, 0))
    for number, group in enumerate(unit.groups):
        printer.fill_pack(number, group)
    return printer.finish()


def _arguments_of(kernel: Kernel) -> Sequence[SSAValue | Value]:
    return [*kernel.buffers, *[_SCRATCH] * kernel.uses_scratch, *[DIMS] * kernel.uses_dims]


class _Printer:
    def __init__(
        self, unit: Unit, arguments: Sequence[SSAValue], arena: Placement | SymbolicArena
    ) -> None:
        self._unit, self._b = unit, unit.builder()
        self._arguments = {argument: at for at, argument in enumerate(arguments)}
        self._arena, self._arena_start = arena, _ARENA
        self._flags: dict[SSAValue, Value] = {}
        self._slots = 1
        self._offsets: Value | None = None
        self._positions: dict[SSAValue, int] = {}
        self._leaf_arena: Value | None = None

    def lay_out(self, function: func.FuncOp) -> None:
        size, self._offsets = lay_out(self._b, self._unit, function)
        if function is self._unit.main and self._unit.leaves:
            self._leaf_arena = self._b.offset(_ARENA, "i8", aligned(self._b, size))
        if isinstance(self._arena, SymbolicArena):
            self._positions = {alloc.result: at for at, alloc in enumerate(self._arena.below)}

    def finish(self) -> str:
        b = self._b
        b.do("ret i1 true")
        b.start("failed")
        b.do("ret i1 false")
        b.lines[1:1] = [
            f"  %slots = alloca ptr, i64 {self._slots}",
            f"  {_DEEPER.text} = add i64 %depth, {max(self._slots + b.stack_words, _USUAL_SLOTS)}",
        ]
        return "\n".join(b.lines)

    def fill_pack(self, number: int, group: PackGroup) -> None:
        def fill() -> None:
            self._arena, size = group.temporaries, group.temporaries.nbytes
            self._arena_start = self._allocate(i64(size)) if size else _NULL
            for kernel in group.kernels:
                with located(kernel.location):
                    self._kernel(kernel)
            if size:
                self._free(self._arena_start)

        self._b.branch(self._b.op("icmp ne", self._entry(_PACKED, number), _NULL), fill)

    def _entry(self, table: Value, number: int) -> Value:
        return self._b.let(f"load volatile ptr, {self._b.offset(table, 'ptr', i64(number))}", "ptr")

    def _pointer(self, buffer: SSAValue) -> Value:
        """Recomputed at each use, since long live ranges make register allocation slow."""
        unit, storage = self._unit, loop.storage_of(buffer)
        if isinstance(storage.owner, loop.Data):
            return unit.constant(storage.owner.value.tobytes())
        if storage in self._arguments:
            return self._entry(_BUFFERS, self._arguments[storage])
        if (number := unit.group_of.get(storage)) is not None:
            offset = unit.groups[number].pack.offsets[storage]
            return self._b.offset(self._entry(_PACKED, number), "i8", i64(offset))
        if isinstance(self._arena, Placement):
            return self._b.offset(self._arena_start, "i8", i64(self._arena.offsets[storage]))
        assert self._offsets is not None
        entry = self._b.offset(self._offsets, "i64", i64(self._positions[storage]))
        return self._b.offset(
            self._arena_start, "i8", self._b.let(f"load volatile i64, {entry}", "i64")
        )

    def _allocate(self, size: Value) -> Value:
        """A size of 0 would free."""
        memory = self._b.call("msir_resize", [_CALL, _NULL, self._b.op("or", size, 1)], "ptr")
        self._require(self._b.op("icmp ne", memory, _NULL))
        return memory

    def _free(self, memory: Value) -> None:
        self._b.call("msir_resize", [_CALL, memory, i64(0)], "ptr")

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
        self._b.call(
            "llvm.memmove.p0.p0.i64", [target, source, self._b.number(size), Value("false", "i1")]
        )

    def _flag(self, pointer: Value) -> Value:
        return self._b.op("icmp ne", self._b.load(pointer, "i8"), 0)

    def block(self, block: Block) -> None:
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
                    b.offset(self._pointer(op.buffer), "i8", b.number(op.offset.constant))
                )
            case loop.Copy():
                source, target = map(self._pointer, op.operands)
                copy = partial(self._copy, target, source, spec_of(op.operands[0].type).nbytes)
                if all(loop.storage_of(buffer) in self._arguments for buffer in op.operands):
                    # A caller that donates an argument passes its buffer for the result too.
                    b.branch(b.op("icmp ne", source, target), copy)
                else:
                    copy()
            case loop.Bind():
                self._bind(op)
            case loop.Scatter():
                print_scatter(b, op, *map(self._pointer, op.operands))
            case loop.Scan():
                print_scan(b, op, self._pointer(op.operands[0]), self._pointer(op.operands[-1]))
            case loop.Sort():
                keys, order = map(self._pointer, op.operands)
                print_sort(b, op, keys, order, self._with_memory)
            case loop.Push():
                self._support(
                    "msir_push",
                    *map(self._pointer, op.operands),
                    b.number(spec_of(op.operands[1].type).nbytes),
                )
            case loop.Pop():
                b.call(
                    "msir_pop",
                    [
                        _CALL,
                        *map(self._pointer, op.operands),
                        b.number(spec_of(op.operands[2].type).nbytes),
                    ],
                )
            case loop.Print() | loop.Collective():
                self._message(op)
            case loop.Assert():
                b.branch(
                    self._flag(self._pointer(op.operands[0])),
                    lambda: None,
                    lambda: self._message(op),
                )
            case scf.IfOp():
                b.branch(
                    self._flags[op.cond],
                    lambda: self.block(op.true_region.block),
                    lambda: self.block(op.false_region.first_block or Block()),
                )
            case loop.Once():
                if op is not self._unit.once:
                    self.block(op.body)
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

    def _kernel(self, op: loop.Parallel) -> None:
        code, kernel = self._unit.kernel(op)
        slots = self._pass(_arguments_of(kernel))
        b, target, count = self._b, self._unit.target, self._b.number(kernel.iterations)

        def serial() -> None:
            b.do(f"call void {code.text}({slots}, i64 0, {count}, i64 0)")

        if kernel.iterations == 1:
            serial()
        elif type(work := target.exact_work(op)) is int:
            self._parallel_for(code, slots, count)
        else:
            is_large = b.op("icmp sge", b.number(work), target.threading.least_work)
            is_shared = b.op("and", is_large, b.op("icmp sgt", count, 1))
            b.branch(is_shared, lambda: self._parallel_for(code, slots, count), serial)

    def _bind(self, op: loop.Bind) -> None:
        b, names = self._b, self._unit.symbol_names
        value, (least, greatest) = b.load(self._pointer(op.operands[0]), "i64"), op.limits
        fits = b.op("and", b.op("icmp sge", value, least), b.op("icmp sle", value, greatest))
        position = i64(names.index(op.symbol))
        b.store(value, b.offset(DIMS, "i64", position))

        def fail() -> None:
            b.store(position, b.offset(DIMS, "i64", i64(len(names))))
            self._support("msir_report", constant(Status.OUT_OF_RANGE, "i32"))

        b.branch(fits, lambda: None, fail)

    def _parallel_for(self, code: Value, buffers: Value, count: Value) -> None:
        b, self._unit.library.uses_threads = self._b, True
        field = b.let(f"getelementptr %Host, {_HOST}, i32 0, i32 1", "ptr")
        function = b.let(f"load volatile ptr, {field}", "ptr")
        b.do(f"call void {function.text}({_HOST}, {code}, {buffers}, {count})")

    def _streams(self, op: loop.Streams) -> None:
        """The kernels' buffers, and then the table that `streams.ll` describes."""
        table, used = list[Value](), 0
        for number, region in enumerate(op.regions):
            for inner in region.block.ops:
                assert isinstance(inner, loop.Parallel)
                code, kernel = self._unit.kernel(inner)
                arguments = _arguments_of(kernel)
                table += [
                    i64(number),
                    code,
                    self._pass(arguments, used),
                    self._b.number(kernel.iterations),
                ]
                used += len(arguments)
        count = len(op.regions)
        self._unit.declarations["msir_streams"] = "declare void @msir_streams(ptr, i64, i64, i64)"
        code = Value("@msir_streams", "ptr")
        self._parallel_for(code, self._pass([*table, i64(count)], used), i64(count))

    def _message(self, op: loop.Message | loop.Collective) -> None:
        sites, values = self._unit.sites, op.values if isinstance(op, loop.Message) else op.operands
        sites.append(Site([layout_of(spec_of(value.type)) for value in values], callback_of(op)))
        self._support("msir_message", i64(len(sites) - 1), self._pass(values))

    def _while(self, op: scf.WhileOp) -> None:
        b, test = self._b, op.before_region.block
        head, body, end = b.name("test"), b.name("body"), b.name("done")
        b.do(f"br label %{head}")
        b.start(head)
        self.block(test)
        assert test.last_op is not None
        b.do(f"br {self._flags[test.last_op.operands[0]]}, label %{body}, label %{end}")
        b.start(body)
        self.block(op.after_region.block)
        callees = (self._unit.functions[call.callee.string_value()] for call in calls_in(op))
        work = sum(map(self._unit.target.work, [op, *filter(is_leaf, callees)]))
        self._support("msir_poll", i64(min(work, 2**40)))
        b.do(f"br label %{head}")
        b.start(end)

    def _call(self, op: func.CallOp) -> None:
        b, unit = self._b, self._unit
        callee = unit.functions[op.callee.string_value()]

        def call(arena: Value) -> Value:
            buffers = self._pass(op.operands)
            arguments = (_CALL, _HOST, _PACKED, _SCRATCH, arena, buffers, DIMS, _DEEPER)
            return b.let(f"call i1 {unit.symbols[callee]}({', '.join(map(str, arguments))})", "i1")

        if self._leaf_arena is not None and callee in unit.leaves:
            return self._require(call(self._leaf_arena))
        b.branch(
            b.op("icmp sgt", _DEEPER, DEEPEST_CALL * _USUAL_SLOTS),
            partial(self._support, "msir_report", constant(Status.TOO_DEEP, "i32")),
        )
        self._support("msir_poll", i64(min(unit.target.work(callee), 2**40)))
        arena = self._allocate(b.let(f"call i64 {unit.symbols[callee]}_bytes({DIMS})", "i64"))
        succeeded = call(arena)
        self._free(arena)
        self._require(succeeded)

    def _with_memory(self, size: Value, body: Callable[[Value], object]) -> None:
        body(memory := self._allocate(size))
        self._free(memory)

"""Functions, statements and nests.

A static buffer keeps its shape. One with a symbol in its shape is flat, since its extents may
change after it is allocated.
"""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from math import prod
from typing import Any

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block, Operation, SSAValue

from msir.dialects import dtypes as t
from msir.dialects import loop
from msir.dialects.dtypes import spec_of
from msir.dialects.literals import dense, dense_text
from msir.dialects.locations import locate
from msir.dialects.signature import entry_function, functions, signature_of
from msir.dialects.symbolic import Dim, Origin, is_static, upper_bound
from msir.dialects.symbolic.binding import binding_axes
from msir.dialects.symbolic.polynomials import Functions
from msir.dialects.symbols import symbols_of
from msir.lowering.targets.upstream import routines
from msir.lowering.targets.upstream.scalars import apply, cast, floored_divmod
from msir.lowering.targets.upstream.writer import Memory, Value, Writer


def to_upstream(module: ModuleOp) -> str:
    """The text of a module in `loop`. Schedules and memory plans are left out."""
    shared = _Shared(module)
    bodies = [line for op in functions(module) for line in _Function(shared, op).lines()]
    return "\n".join(["module {", *(f"  {x}" for x in shared.declarations), *bodies, "}", ""])


@dataclass
class _Shared:
    module: ModuleOp
    declarations: dict[str, None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.entry, self.env = entry_function(self.module), symbols_of(self.module)
        self.symbols = [*self.env.facts.symbols] if self.env else []
        self.has_stacks = any(isinstance(op, loop.Push | loop.Pop) for op in self.module.walk())

    def name_of(self, function: str) -> str:
        """The others have a prefix, so that none is taken for a function of libc or libm."""
        name = function if function == self.entry.sym_name.data else f"local.{function}"
        return f"@{name if name.replace('.', '_').isidentifier() and name.isascii() else StringAttr(name)}"


class _Function:
    def __init__(self, shared: _Shared, function: func.FuncOp) -> None:
        self._shared, self._function, self._writer = shared, function, Writer()
        self._values: dict[SSAValue, Value] = {}
        self._buffers: dict[SSAValue, Memory] = {}
        self._symbols = Memory(self._writer, "%symbols", (len(shared.symbols),), t.I64)
        self._heap = routines.Heap(self._writer, "%heap")
        self._state = {"%symbols": self._symbols.type} if shared.symbols else {}
        self._state |= {"%heap": self._heap.TYPE} if shared.has_stacks else {}
        """What each function passes on to those that it calls."""

    def lines(self) -> list[str]:
        function, is_entry = self._function, self._function is self._shared.entry
        try:
            parameters = self._enter() if is_entry else self._parameters()
        except NotImplementedError as error:
            raise locate(error, function.location) from None
        self._block(function.body.block)
        if is_entry and self._shared.has_stacks:
            self._heap.free()
        self._writer.line("return")
        name = f"{'' if is_entry else 'private '}{self._shared.name_of(function.sym_name.data)}"
        listed = ", ".join(f"{name}: {type}" for name, type in parameters.items())
        notes = self._notes() if is_entry else []
        return [*notes, f"  func.func {name}({listed}) {{", *self._writer.body(), "  }"]

    def _notes(self) -> list[str]:
        """Comments that say which arguments are weights and results."""
        arguments, results = signature_of(self._function)
        notes = []
        for kind, slots in (("arg", arguments), ("result", results)):
            weights = ((at, x.weight) for at, x in enumerate(slots) if x.weight is not None)
            notes += [f"  // %{kind}{at}: the weight {json.dumps(name)}" for at, name in weights]
        symbols = self._shared.symbols
        return notes + [f"  // %symbols: {json.dumps(symbols)}"] * bool(symbols)

    def _parameters(self) -> dict[str, str]:
        for at, argument in enumerate(self._function.args):
            shape, dtype = spec_of(argument.type)
            extents = shape if is_static(shape) else (None,)
            self._buffers[argument] = Memory(self._writer, f"%arg{at}", extents, dtype)
        return {memory.name: memory.type for memory in self._buffers.values()} | self._state

    def _enter(self) -> dict[str, str]:
        """The entry function takes shaped memrefs, and finds its symbols from their extents."""
        writer, shared = self._writer, self._shared
        arguments, results = signature_of(self._function)
        given = [
            Memory(
                writer, f"%{kind}{at}", tuple(n if is_static([n]) else None for n in shape), dtype
            )
            for kind, slots in (("arg", arguments), ("result", results))
            for at, (shape, dtype) in enumerate(slot.spec for slot in slots)
        ]
        parameters = {memory.name: memory.type for memory in given}
        if shared.env and len(shared.env.named(Origin.ARGUMENT)) < len(shared.symbols):
            parameters[self._symbols.name] = self._symbols.type
        elif shared.env:
            writer.line(f"{self._symbols} = memref.alloca() : {self._symbols.type}")
        patterns = [slot.spec.shape for slot in arguments]
        for name, factor, offset, position, axis in binding_axes(patterns):
            value = (self._size(given[position], axis) + -offset).op("arith.divsi", factor)
            self._symbols.store(value.convert("index_cast", t.I64), shared.symbols.index(name))
        self._check_shapes(given, patterns)
        for argument, memory in zip(self._function.args, given):
            shape = tuple(map(upper_bound, spec_of(argument.type).shape))
            is_flat = None in memory.shape
            self._buffers[argument] = (
                memory.reshaped([self._index(prod(shape))]) if is_flat else memory
            )
        if shared.has_stacks:
            self._heap.create()
        return parameters

    def _size(self, memory: Memory, axis: int) -> Value:
        writer = self._writer
        return writer.value(f"memref.dim {memory}, {writer.index(axis)} : {memory.type}")

    def _check_shapes(self, given: Sequence[Memory], patterns: Sequence[Sequence[int]]) -> None:
        env = self._shared.env
        for memory, pattern in zip(given, patterns):
            for axis, extent in enumerate(pattern):
                if not is_static([extent]):
                    holds = self._size(memory, axis).compare("==", self._extent(extent))
                    self._require(holds, f"axis {axis} of {memory} has the wrong extent")
        for p, relation in env.guards() if env else ():
            value = self._writer.index(self._evaluate(p))
            holds = value.like(0).compare(relation.replace(">", "<"), value)
            self._require(holds, f"the graph needs {p} {relation} 0")

    def _require(self, condition: Value, message: str) -> None:
        self._shared.declarations["func.func private @abort()"] = None
        with self._writer.region(f"scf.if {condition ^ True}"):
            self._writer.line(f"func.call @abort() : () -> ()  // {json.dumps(message)}")

    def _evaluate(self, polynomial: Any) -> Any:
        index, names = self._writer.index, self._shared.symbols
        functions: Functions = {
            "floordiv": lambda a, b: floored_divmod(index(a), index(b))[0],
            "min": lambda a, b: index(a).extreme("min", b),
            "max": lambda a, b: index(a).extreme("max", b),
        }
        values = {
            name: self._symbols.load(names.index(name)).convert("index_cast", None)
            for name in polynomial.symbols()
        }
        return polynomial.evaluate(values, functions)

    def _extent(self, extent: int) -> Value | int:
        return self._evaluate(extent.polynomial) if type(extent) is Dim else extent

    def _index(self, extent: int) -> Value:
        return self._writer.index(self._extent(extent))

    def _linear(self, linear: loop.Linear) -> Value:
        terms = (self._values[x] * self._extent(factor) for x, factor in linear.terms.items())
        return self._writer.index(sum(terms, self._extent(linear.constant)))

    def _layout(self, buffer: SSAValue) -> list[Value | int]:
        shape = spec_of(buffer.type).shape
        return [*shape] if is_static(shape) else [self._index(prod(map(upper_bound, shape)))]

    def _flat(self, buffer: SSAValue) -> Memory:
        return self._buffers[buffer].reshaped([self._extent(spec_of(buffer.type).size)])

    def _block(self, block: Block) -> None:
        for op in block.ops:
            try:
                if op.results and isinstance(op, loop.Scalar | loop.Subscripted | loop.Reduce):
                    self._values[op.result] = self._scalar(op)
                else:
                    self._statement(op)
            except NotImplementedError as error:
                raise locate(error, op.location) from None
        for op in block.ops:
            if isinstance(op, loop.Alloc):
                self._buffers[op.result].free()

    def _subscripts(self, op: loop.Access) -> list[Value]:
        is_flat = None in self._buffers[op.buffer].shape
        return [*map(self._linear, [op.offset] if is_flat else op.subscripts)]

    def _scalar(self, op: Operation) -> Value:
        operands = [self._values[x] for x in op.operands if x in self._values]
        match op:
            case loop.Constant():
                return self._writer.constant(op.value, loop.dtype_of(op.result))
            case loop.Arithmetic():
                return apply(op.function, *operands)
            case loop.Cast():
                return cast(operands[0], loop.dtype_of(op.result))
            case loop.Select():
                return operands[2].where(operands[0], operands[1])
            case loop.Clamp():
                return routines.clamped(operands[0], self._extent(op.extent))
            case loop.Index():
                return self._linear(op.subscripts[0]).convert("index_cast", t.I64)
            case loop.Load():
                return self._buffers[op.buffer].load(*self._subscripts(op))
            case loop.Reduce():
                return self._reduce(op)
        raise NotImplementedError(f"{op.name} has no form in MLIR's own dialects")

    def _reduce(self, op: loop.Reduce) -> Value:
        """Floats are summed in float64, since one running sum would drift."""
        dtype = loop.dtype_of(op.result)
        wide = t.F64 if dtype.is_float and op.combine == "add" else dtype

        def over(axis: int, total: Value) -> Value:
            def step(variable: Value, carried: Value) -> list[Value]:
                self._values[op.variables[axis]] = variable
                return [over(axis + 1, carried)]

            if axis < len(op.extents):
                return self._writer.fold(self._extent(op.extents[axis]), [total], step)[0]
            self._block(op.body)
            return apply(op.combine, total, cast(self._values[op.term], wide))

        return cast(over(0, self._writer.constant(loop.identity(op.combine, dtype), wide)), dtype)

    def _loop(self, op: loop.Loop) -> None:
        writer, extents = self._writer, [*map(self._index, op.extents)]
        with ExitStack() as nest:
            if isinstance(op, loop.Parallel) and extents:
                variables = [Value(writer, writer.fresh("i")) for _ in extents]
                zeros, ones = ([writer.index(n)] * len(extents) for n in (0, 1))
                lists = (", ".join(map(str, xs)) for xs in (variables, zeros, extents, ones))
                nest.enter_context(
                    writer.region("scf.parallel ({}) = ({}) to ({}) step ({})".format(*lists))
                )
            else:
                variables = [nest.enter_context(writer.each(n)) for n in extents]
            self._values.update(zip(op.variables, variables))
            self._block(op.body)

    def _statement(self, op: Operation) -> None:
        writer, buffers = self._writer, self._buffers
        match op:
            case (
                loop.Yield() | loop.Prefetch() | scf.YieldOp() | scf.ConditionOp() | func.ReturnOp()
            ):
                pass
            case loop.Store():
                buffers[op.buffer].store(self._values[op.operands[1]], *self._subscripts(op))
            case loop.Loop():
                self._loop(op)
            case loop.Alloc():
                dtype = spec_of(op.result.type).dtype
                buffers[op.result] = writer.allocate(self._layout(op.result), dtype)
            case loop.Data():
                buffers[op.result] = self._data(op)
            case loop.View():
                buffers[op.result] = buffers[op.operands[0]].reshaped(self._layout(op.result))
            case loop.Bind():
                value = buffers[op.operands[0]].load()
                self._symbols.store(value, self._shared.symbols.index(op.symbol))
                least, greatest = map(self._index, op.limits)
                index = value.convert("index_cast", None)
                fits = least.compare("<=", index) & index.compare("<=", greatest)
                self._require(fits, f"the extent {op.symbol} is outside its range")
            case loop.Assert():
                self._require(buffers[op.operands[0]].load(), op.string("format"))
            case loop.Once() | loop.Streams():
                for region in op.regions:
                    self._block(region.block)
            case scf.IfOp():
                with writer.region(f"scf.if {self._values[op.cond]}", None):
                    self._block(op.true_region.block)
                with writer.region("} else"):
                    for block in op.false_region.blocks:
                        self._block(block)
            case scf.WhileOp():
                test = op.before_region.block
                assert isinstance(test.last_op, scf.ConditionOp)
                with writer.region("scf.while : () -> ()", None):
                    self._block(test)
                    writer.line(f"scf.condition({self._values[test.last_op.condition]})")
                with writer.region("} do"):
                    self._block(op.after_region.block)
                    writer.line("scf.yield")
            case func.CallOp():
                self._call(op)
            case _:
                self._routine(op)

    def _data(self, op: loop.Data) -> Memory:
        writer, array, declarations = self._writer, op.value, self._shared.declarations
        shape, dtype = spec_of(op.result.type)
        memory, name = Memory(writer, writer.fresh(), shape, dtype), f"@data.{len(declarations)}"
        signless = array.view(f"i{array.itemsize}") if dtype.is_integer else array
        elements = dense_text(dense(signless)).rpartition(" : ")[0]
        declarations[f'memref.global "private" constant {name} : {memory.type} = {elements}'] = None
        writer.line(f"{memory} = memref.get_global {name} : {memory.type}")
        return memory

    def _call(self, op: func.CallOp) -> None:
        callee = op.callee.string_value()
        if callee == self._shared.entry.sym_name.data and self._state:
            raise NotImplementedError("an entry function with symbols or stacks cannot be called")
        passed = [(self._buffers[x].name, self._buffers[x].type) for x in op.operands]
        names, types = ([pair[at] for pair in (*passed, *self._state.items())] for at in (0, 1))
        call = f"{self._shared.name_of(callee)}({', '.join(names)})"
        self._writer.line(f"func.call {call} : ({', '.join(types)}) -> ()")

    def _routine(self, op: Operation) -> None:
        if not isinstance(
            op, loop.Copy | loop.Scatter | loop.Scan | loop.Sort | loop.Push | loop.Pop
        ):
            raise NotImplementedError(f"{op.name} has no form in MLIR's own dialects")
        specs = [spec_of(x.type) for x in op.operands]
        if isinstance(op, loop.Push):
            stack, item, pushed = (self._buffers[x] for x in op.operands)
            return self._heap.push(stack, item, pushed, self._index(specs[1].size))
        if isinstance(op, loop.Pop):
            stack, rest, top, found = (self._buffers[x] for x in op.operands)
            return self._heap.pop(stack, rest, top, found, self._index(specs[2].size))
        if is_static(specs[0].shape) and not specs[0].size:
            return None
        flat, first, last = [*map(self._flat, op.operands)], specs[0].shape, specs[-1].shape
        if isinstance(op, loop.Scatter):
            extents = prod(first[:-2]), first[-2], *last[-2:]
            return routines.scatter(op, flat[0], flat[1], flat[2], [*map(self._extent, extents)])
        if isinstance(op, loop.Scan):
            return routines.scan(op, flat[0], flat[-1], [*map(self._extent, first)])
        if isinstance(op, loop.Sort):
            extents = prod(first[:-1]), first[-1], last[-1]
            return routines.sort(op, flat[0], flat[1], [*map(self._extent, extents)])
        return routines.copy(*flat)

"""`convert-ge-to-loop`"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import TypeVar

import numpy as np
from xdsl.context import Context
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp, StringAttr, TensorType, UnitAttr, i1
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from msir.dialects import ge, loop
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import UNKNOWN_EXTENT, Array, Shape, buffer_type, spec_of
from msir.dialects.flags import is_flag
from msir.dialects.ge.shapes import normal_axis
from msir.dialects.literals import dense
from msir.dialects.locations import located
from msir.dialects.names import suggest_name
from msir.dialects.signature import entry_function, functions, marks, signature_of
from msir.dialects.symbolic import Origin, is_static
from msir.dialects.symbols import SYMBOLS, settle, symbols_of
from msir.lowering.ge_passes.dce import EliminateDeadCode
from msir.lowering.ge_passes.decompose import Decompose
from msir.lowering.rewriting import block_of, operators, terminator
from msir.lowering.to_loop import own_kernels
from msir.lowering.to_loop.batched_scatters import batched_scatter
from msir.lowering.to_loop.checks import check_indices
from msir.lowering.to_loop.expressions import Element, Nest
from msir.lowering.to_loop.fusion import Plan, is_planned
from msir.lowering.to_loop.nests import Buffer, best_layout, write_nest
from msir.lowering.to_loop.stacks import Converted, outline_stacks
from msir.runtime.execution.memory import check_fits
from msir.runtime.operators.indexing import SCATTERS
from msir.runtime.operators.scans import SCANS

Op = TypeVar("Op", bound=Operation)


@dataclass(frozen=True)
class ConvertGeToLoop(ModulePass):
    """Bufferise tensors, and lower operators to fused loop nests.

    Expects `ge` without a bare `?` or a `ge.Gradient`; it expands composites itself. Leaves
    no `ge` op and no tensor. Functions are in destination-passing style, with their results as
    trailing buffer arguments, and `scf` ops carry no values. The nests have no schedule yet.

    Before:

        func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
          %e = ge.Exp(x = %x) : tensor<8xf32>
          %y = ge.Mul(x1 = %e, x2 = %x) : tensor<8xf32>
          func.return %y : tensor<8xf32>
        }

    After:

        func.func @main(%x: memref<8xf32>, %y: memref<8xf32> {loop.result}) {
          loop.parallel (%i) in [8] {
            %element = loop.load %x[%i] : f32
            %exp = loop.exp %element : f32
            %product = loop.mul %exp, %element : f32
            loop.store %product, %y[%i]
          }
          func.return
        }
    """

    name = "convert-ge-to-loop"

    outline: bool = False
    """Whether the layers of a stack may become calls of one function, which is converted once."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in filter(is_on_tensors, functions(op)):
            _check_types(function)
        Decompose().apply(ctx, op)
        own_kernels.guard_extents(op)
        check_indices(op)
        settle(op)
        _check_bindings(op)
        may_outline = self.outline and functions(op) and is_on_tensors(entry_function(op))
        if may_outline and outline_stacks(op, _convert):
            EliminateDeadCode().apply(ctx, op)
        for function in filter(is_on_tensors, functions(op)):
            op.body.block.insert_op_before(_Conversion(function).converted, function)
            op.body.block.erase_op(function)


def is_on_tensors(function: func.FuncOp) -> bool:
    type = function.function_type
    return any(isinstance(kind, TensorType) for kind in (*type.inputs, *type.outputs)) or any(
        isinstance(op, ge.Operator) for op in function.walk()
    )


def _check_types(function: func.FuncOp) -> None:
    for op in function.walk():
        arguments = [
            argument for region in op.regions for block in region.blocks for argument in block.args
        ]
        with located(op.location):
            for value in () if op.name == "tensor.extract" else (*op.results, *arguments):
                spec = spec_of(value.type)
                if UNKNOWN_EXTENT in spec.shape:
                    raise refusal(
                        TypeError(
                            f"code needs a number or a symbol for each extent, but this is {value.type}"
                        )
                    )
                _ = spec.dtype.numpy


def _check_bindings(module: ModuleOp) -> None:
    """A symbol has one value at a time, and a call that outgrows a capacity starts again."""
    env = symbols_of(module)
    for op in operators(module) if env else ():
        with located(op.location):
            if isinstance(op, ge.BindExtent) and not entry_function(module).is_ancestor(op):
                message = "a shape cannot depend on data inside a recursive function"
                raise refusal(NotImplementedError(message), "write the recursion as a loop")
            if isinstance(op, ge.Print) and env and env.named(Origin.CAPACITY):
                message = "a graph cannot print if one of its Tensors has no bound on its size"
                raise refusal(NotImplementedError(message), "print outside the compiled function")
            if isinstance(op, ge.Collective) and env and env.named(Origin.CAPACITY):
                message = (
                    "a graph cannot communicate if one of its Tensors has no bound on its size"
                )
                raise refusal(NotImplementedError(message), "do so outside the compiled function")


def _convert(function: func.FuncOp) -> Converted:
    conversion = _Conversion(function)
    return Converted(conversion.converted, conversion.row_major())


class _Conversion:
    def __init__(self, function: func.FuncOp) -> None:
        self._plan = Plan(function)
        self._buffers: dict[SSAValue, Buffer] = {}
        self._destinations: dict[SSAValue, SSAValue] = {}
        """The buffer that a tensor must end up in. Computing it there elides a copy."""
        self._flags: dict[SSAValue, SSAValue] = {}
        self._location = function.location
        arguments, results = signature_of(function)
        self._block = block = Block(
            arg_types=[buffer_type(slot.spec) for slot in (*arguments, *results)]
        )
        self._bind(function.body.block.args, block.args)
        self._lower(function.body.block, block.args[len(arguments) :])
        self._add(func.ReturnOp())
        self.converted = func.FuncOp(
            function.sym_name.data,
            (block.arg_types, []),
            Region(block),
            function.sym_visibility,
            arg_attrs=marks(arguments, results),
        )
        self.converted.location = function.location
        if SYMBOLS in function.attributes:
            self.converted.attributes[SYMBOLS] = function.attributes[SYMBOLS]

    def row_major(self) -> set[SSAValue]:
        stored = self._buffers.items()
        return {value for value, (_, layout) in stored if [*layout] == sorted(layout)}

    def _add(self, op: Op) -> Op:
        op.location = self._location
        self._block.add_op(op)
        return op

    def _bind(self, values: Sequence[SSAValue], buffers: Sequence[SSAValue]) -> None:
        for value, buffer in zip(values, buffers):
            self._buffers[value] = Buffer.row_major(buffer)
            suggest_name(buffer, value.name_hint)

    def _memory(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        return [self._buffers[value].value for value in values]

    def _fresh(self, type: Attribute) -> SSAValue:
        return self._add(loop.Alloc.of((), buffer_type(spec_of(type)))).result

    def _view(self, buffer: SSAValue, shape: Shape) -> SSAValue:
        spec = spec_of(buffer.type)
        if spec.shape == shape:
            return buffer
        return self._add(
            loop.View.of([loop.storage_of(buffer)], buffer_type(spec.reshaped(shape)))
        ).result

    def _allocate(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        buffers = [
            self._view(self._destinations[value], spec_of(value.type).shape)
            if value in self._destinations
            else self._fresh(value.type)
            for value in values
        ]
        self._bind(values, buffers)
        return buffers

    def _copy(self, sources: Sequence[SSAValue], targets: Sequence[SSAValue]) -> None:
        """A parallel copy: a source that is also a target is first saved in a temporary."""
        moves = [
            pair
            for pair in zip(sources, targets)
            if loop.storage_of(pair[0]) is not loop.storage_of(pair[1])
        ]
        overwritten = {loop.storage_of(target) for _, target in moves}
        for position, (source, target) in enumerate(moves):
            if loop.storage_of(source) in overwritten:
                saved = self._fresh(source.type)
                self._add(loop.Copy.of([source, saved]))
                moves[position] = saved, target
        for move in moves:
            self._add(loop.Copy.of(move))

    def _lower(self, block: Block, targets: Sequence[SSAValue], in_place: bool = True) -> None:
        """Lower the ops of `block`, and leave its terminator's trailing operands in `targets`.

        With `in_place`, a value may be computed directly in its target.
        """
        end = terminator(block)
        yielded = end.operands[len(end.operands) - len(targets) :]
        for value, target in zip(yielded, targets if in_place else ()):
            while isinstance(value.owner, ge.Reshape):
                value = value.owner.operands[0]
            if block_of(value) is block:
                self._destinations.setdefault(value, target)
        for op in list(block.ops)[:-1]:
            self._location = op.location
            with located(op.location):
                self._lower_op(op)
        self._location = end.location
        self._copy(self._memory(yielded), targets)

    def _region(self, source: Region, targets: Sequence[SSAValue], in_place: bool = True) -> Region:
        outer, location, self._block = self._block, self._location, Block()
        end = terminator(source.block) if source.blocks else None
        if end is not None:
            self._lower(source.block, targets, in_place)
        if isinstance(end, scf.ConditionOp):
            self._add(scf.ConditionOp(self._flags[end.operands[0]]))
        else:
            self._add(scf.YieldOp())
        region, self._block, self._location = Region(self._block), outer, location
        return region

    def _lower_op(self, op: Operation) -> None:
        match op:
            case _ if is_planned(op):
                assert isinstance(op, ge.Operator)
                if self._plan.is_stored(op.results[0]):
                    self._store(op, op.results[0])
            case ge.Operator() if type(op) in own_kernels.schedules:
                self._allocate(op.results)
                own_kernels.lower_scheduled(op, self._buffers.__getitem__, self._add)
            case _ if is_flag(op):
                load = self._add(loop.Load.at(self._memory(op.operands), [], i1))
                self._flags[op.results[0]] = load.result
            case scf.IfOp():
                results = self._allocate(op.results)
                then, otherwise = (self._region(region, results) for region in op.regions)
                self._add(scf.IfOp(self._flags[op.cond], [], then, otherwise))
            case scf.WhileOp():
                self._lower_while(op)
            case func.CallOp():
                buffers = [*self._memory(op.operands), *self._allocate(op.results)]
                self._add(func.CallOp(op.callee, buffers, []))
            case ge.Print() | ge.Assert():
                self._lower_message(op)
            case ge.Collective():
                sources, targets = self._memory(op.operands), self._allocate(op.results)
                self._add(loop.Collective.between(sources, targets, op.request(op.node().attrs)))
            case ge.BindExtent():
                self._add(loop.Bind.of(self._memory(op.operands), extent=op.attributes["extent"]))
            case ge.TopKOrder():
                buffers = [*self._memory(op.operands), *self._allocate(op.results)]
                self._add(loop.Sort.of(buffers, None, **_flag(op.node(), "largest", "descending")))
            case ge.Operator() if type(op) in SCANS:
                self._lower_scan(op)
            case ge.StackNew():
                self._bind_constant(op.results[0], np.zeros((), np.int64))
            case ge.StackPush() | ge.StackPop():
                kind = loop.Push if isinstance(op, ge.StackPush) else loop.Pop
                self._add(kind.of([*self._memory(op.operands), *self._allocate(op.results)]))
            case _:
                hints = ["run ge-differentiate first"] if isinstance(op, ge.Gradient) else []
                if not type(op).__module__.startswith(("msir.", "xdsl.")):
                    hints = ["give it a definition with @passes.composite, or lower it in a pass"]
                raise refusal(NotImplementedError(f"{op.name} cannot be compiled to loops"), *hints)

    def _lower_scan(self, op: ge.Operator) -> None:
        node, (shape, _) = op.node(), spec_of(op.result_types[0])
        axis = normal_axis(node.inputs["axis"], len(shape))
        folded = prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])
        buffers = [*self._memory(node.operands), *self._allocate(op.results)]
        views = [self._view(buffer, folded) for buffer in buffers]
        options = {"combine": StringAttr(SCANS[type(op)]), **_flag(node, "reverse", "reverse")}
        self._add(loop.Scan.of(views, None, **options))

    def _lower_message(self, op: ge.Operator) -> None:
        attrs = op.node().attrs
        # `ge` omits attributes that have their default values, while `loop` requires them.
        texts = {name: StringAttr(attrs[name]) for name in ("format", "error") if name in attrs}
        kind = loop.Print if isinstance(op, ge.Print) else loop.Assert
        self._add(kind.of(self._memory(op.operands), None, **op.properties | op.attributes | texts))

    def _bind_constant(self, value: SSAValue, array: Array) -> None:
        data = loop.Data.of((), buffer_type(spec_of(value.type)), value=dense(array))
        self._bind([value], [self._add(data).result])

    def _lower_while(self, op: scf.WhileOp) -> None:
        test, body = op.before_region.block, op.after_region.block
        state = [self._fresh(argument.type) for argument in test.args]
        self._bind(test.args, state)
        self._copy(self._memory(op.operands), state)
        forwarded = [
            self._buffers[value].value if value.owner is test else self._fresh(value.type)
            for value in terminator(test).operands[1:]
        ]
        self._bind(body.args, forwarded)
        self._bind(op.results, forwarded)
        # The body may read the state until its last op, so it cannot compute the next state in
        # place.
        regions = (
            self._region(op.before_region, forwarded),
            self._region(op.after_region, state, in_place=False),
        )
        self._add(scf.WhileOp([], [], *regions))

    def _lookup(self, views: dict[tuple[SSAValue, Shape], Buffer], element: Element) -> Buffer:
        """Uses under one shape share a view, so that later passes see equal loads as equal."""
        buffer = self._buffers[element.value]
        if element.view is None:
            return buffer
        if (key := (element.value, element.view)) not in views:
            views[key] = Buffer.row_major(self._view(buffer.value, element.view))
        return views[key]

    def _store(self, op: ge.Operator, value: SSAValue) -> None:
        spec, nests = spec_of(value.type), self._plan.nests.get(value, [])
        lookup = partial(self._lookup, {})
        if is_static(spec.shape):
            check_fits(spec.nbytes, f"a Tensor of shape {spec.shape}")
        if isinstance(op, ge.Const) and spec.size:
            return self._bind_constant(value, op.node().attrs["value"])
        if isinstance(op, ge.Reshape) and spec.size:
            source = self._buffers[op.operands[0]].value
            return self._bind([value], [self._view(source, spec.shape)])
        if value in self._plan.pinned:
            self._allocate([value])
        else:
            layout = best_layout(max(reversed(nests), key=_layout_priority), lookup)
            memory = self._fresh(buffer_type(spec.reshaped([spec.shape[axis] for axis in layout])))
            self._buffers[value] = Buffer(memory, layout)
            suggest_name(memory, value.name_hint)
        target = self._buffers[value]
        for nest in nests:
            self._add(write_nest(nest, lookup, target))
        if type(op) in SCATTERS and spec.size:
            self._scatter(op, target.value)

    def _scatter(self, op: ge.Operator, target: SSAValue) -> None:
        options: dict[str, Attribute] = {"combine": StringAttr(SCATTERS[type(op)])}
        if batched := batched_scatter(op):
            buffers = [*self._memory([op.operands[2], batched.rows]), target]
            buffers = [*map(self._view, buffers, batched.shapes)]
            options |= {"wrap": UnitAttr()} if batched.wraps else {}
        else:
            rows, updates = self._memory(op.operands[1:])
            buffers = [updates, self._view(rows, spec_of(rows.type).shape[:1]), target]
        self._add(loop.Scatter.of(buffers, None, **options))


def _flag(node: ge.Node, name: str, spelling: str) -> dict[str, Attribute]:
    return {spelling: UnitAttr()} if node.attrs.get(name) else {}


def _layout_priority(nest: Nest) -> tuple[bool, int]:
    """Of the nests that fill a tensor, the largest that reads memory decides its layout."""
    return any(element.inlined is None for element in nest.elements.values()), nest.size

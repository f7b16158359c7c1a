"""Writing blocks of `ge` and `scf` ops as MindIR functions, which capture nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from xdsl.dialects import func, scf
from xdsl.dialects import tensor as tensor_dialect
from xdsl.ir import Block, Operation, SSAValue

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Spec, spec_of
from msir.dialects.locations import located
from msir.dialects.symbolic import Dim, ShapeEnv, identical, is_static, polynomial_of, symbol
from msir.dialects.symbolic.binding import binding_axes
from msir.dialects.symbolic.environment import comparison_text
from msir.dialects.symbolic.polynomials import Polynomial
from msir.lowering.exporters.mindir.builder import Function, Type, Value
from msir.lowering.exporters.mindir.expansions import has_writer
from msir.lowering.exporters.mindir.writers import WRITERS, compute_dtype
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.mindir.schema import CHECK, MESSAGES, PRIMITIVE_FUNCTION, Kind
from msir.lowering.rewriting import inputs_of, terminator

_FLAG = Spec((), t.BOOL)


@dataclass
class FunctionWriter:
    b: Function
    values: dict[SSAValue, Value] = field(default_factory=dict)
    symbols: list[Polynomial] = field(default_factory=list)
    """Those of `b.extents` that the others are computed from."""

    def write(self, block: Block, arguments: Sequence[Value]) -> list[Value]:
        """Write the ops of `block`, and give the operands of its terminator."""
        self.values.update(zip(block.args, arguments, strict=True))
        for op in list(block.ops)[:-1]:
            with located(op.location):
                results = self._results(op, [self.values[x] for x in op.operands])
            self.values.update(zip(op.results, results))
        return [self.values[value] for value in terminator(block).operands]

    def bind_symbols(self, env: ShapeEnv, inputs: Sequence[Value]) -> None:
        """Read the symbols from the shapes of the inputs, and check all that is assumed of them."""
        b, exact = self.b, set()

        def size(position: int, axis: int) -> Value:
            x = inputs[position]
            shape = b("Shape", (int,) * x.type.ndim, x)
            return b("RealTupleGetItem", int, shape, axis, attributes={})

        def require(operator: str, left: Value, right: int, message: str) -> None:
            operands = b.scalar(left, t.I64), b.scalar(right, t.I64)
            self._require(b(operator, _FLAG, *operands), message)

        for name, factor, offset, *place in binding_axes([x.type.shape for x in inputs]):
            if symbol(name) not in self.symbols:
                found = size(*place)
                if (factor, offset) == (1, 0):
                    exact.add(tuple(place))
                else:
                    found = b("ScalarFloorDiv", int, b("ScalarSub", int, found, offset), factor)
                self._bind(symbol(name), found)
        for position, x in enumerate(inputs):
            for axis, extent in enumerate(x.type.shape):
                if type(extent) is Dim and (position, axis) not in exact:
                    message = f"axis {axis} of input {position} must be {extent}"
                    require("Equal", size(position, axis), extent, message)
        for p, relation in env.guards():
            if relation != ">=" or p not in map(symbol, env.facts.symbols):
                operator = "GreaterEqual" if relation == ">=" else "NotEqual"
                require(
                    operator, b.extent(p), 0, f"this model needs {comparison_text(p, relation)}"
                )

    def _bind(self, p: Polynomial, value: Value) -> None:
        self.symbols.append(p)
        self.b.extents[p] = value

    def _require(self, condition: Value, message: str) -> None:
        """MindSpore cannot run its Assert with free axes, so this is a Gather that gives 0 or fails."""
        b, done = self.b, Spec((1,), t.I32)
        index = b.reshape(b.cast(b("LogicalNot", _FLAG, condition), t.I32), (1,))
        gather = b.model.primitive("Gather", {CHECK: message}, PRIMITIVE_FUNCTION)
        b.checks.append(b.call(gather, done, np.zeros(1, np.int32), index, 0, 0, stem="check"))

    def _results(self, op: Operation, operands: list[Value]) -> list[Value]:
        match op:
            case tensor_dialect.ExtractOp() | ge.Data() if len(operands) == 1:
                return operands
            case scf.IfOp():
                return self._unpacked(op, self._branch(op, *operands))
            case scf.WhileOp():
                return self._unpacked(op, self._loop(op, operands))
            case ge.Assert():
                self._require(operands[0], op.node().attrs["format"])
                return []
            case ge.BindExtent():
                count = self.b("TensorToScalar", int, operands[0], attributes={})
                self._bind(polynomial_of(op.node().attrs["extent"]), count)
                return []
            case ge.Operator() if has_writer(op):
                return [self._operator(op)]
            case func.CallOp():
                raise unsupported("exporting a recursive function")
            case ge.StackNew() | ge.StackPush() | ge.StackPop():
                raise unsupported("exporting the gradient of a loop")
        raise unsupported(f"exporting {op.name} to MindIR")

    def _operator(self, op: ge.Operator) -> Value:
        b, found, result = self.b, WRITERS[type(op)], spec_of(op.result_types[0])
        if is_static(result.shape) and identical(result.size, 0):
            return b.operand(np.zeros(result.shape, result.dtype.numpy))

        def operand(value: SSAValue) -> Value:
            x = self.values[value]
            return b.cast(x, compute_dtype(x.type.dtype)) if found.widens else x

        wide = result.cast(compute_dtype(result.dtype)) if found.widens else result
        return b.cast(found.function(b, op.node().map(operand), wide), result.dtype)

    def _unpacked(self, op: Operation, results: Value) -> list[Value]:
        if any(isinstance(inner, ge.Assert) for inner in op.walk()):
            self.b.checks.append(self.b.item(results, 0))
        return [self.b.item(results, at) for at in range(len(op.results))]

    def _captured(self, free: Sequence[SSAValue], symbols: Sequence[Polynomial]) -> list[Value]:
        return [*(self.values[x] for x in free), *(self.b.extents[p] for p in symbols)]

    def _inner(
        self, stem: str, kinds: Sequence[Type], free: Sequence[SSAValue]
    ) -> tuple["FunctionWriter", list[Value]]:
        """A function of values of these `kinds`, and then of `free` and the symbols."""
        model = self.b.model
        inner = FunctionWriter(Function(model, model.proto.functions.add(), stem))
        arguments = [*map(inner.b.input, kinds)]
        inner.values = {x: inner.b.input(self.values[x].type) for x in free}
        for p in self.symbols:
            inner._bind(p, inner.b.input(int))
        return inner, arguments

    def _return(self, results: Sequence[Value]) -> None:
        """A function without results gives a placeholder, which its caller can depend on."""
        first, *others = results or [self.b.scalar(False, t.BOOL)]
        self.b.finish(self.b.operand((self.b.after_checks(first), *others)))

    def _choose(self, condition: Value, op: Operation, *arms: tuple[str, Sequence[Value]]) -> Value:
        b, closures = self.b, []
        for name, arguments in arms:
            kind = MESSAGES.Attribute(type=Kind.PARTIALCLOSURE)
            closures.append(b("Partial", kind, Value(name, None), *arguments, attributes={}))
            # The type of a closure names the node that makes it.
            b.proto.node[-1].attribute[0].s = closures[-1].name.encode()
        either = MESSAGES.Attribute(type=Kind.UNIONFUNCCLOSURE)
        for name, _ in arms:
            either.values.add(type=Kind.FUNCGRAPHCLOSURE, s=name.encode())
        return b.call(b("Switch", either, condition, *closures, attributes={}).name, _type_of(op))

    def _branch(self, op: scf.IfOp, condition: Value) -> Value:
        free, arms = inputs_of(op), []
        for stem, region in (("then", op.true_region), ("else", op.false_region)):
            arm, _ = self._inner(stem, [], free)
            arm._return(arm.write(region.block, []) if region.blocks else [])
            arms.append((arm.b.name, self._captured(free, self.symbols)))
        return self._choose(condition, op, *arms)

    def _loop(self, op: scf.WhileOp, initial: Sequence[Value]) -> Value:
        """The header tests, and then calls either the body, which calls the header, or the exit."""
        before, after = op.before_region.block, op.after_region.block
        inside = {x for block in (before, after) for inner in block.ops for x in inputs_of(inner)}
        free = [x for x in inputs_of(op) if x in inside]
        header, state = self._inner("while", [x.type for x in initial], free)
        condition, *forwarded = header.write(before, state)
        kinds = [x.type for x in forwarded]
        body, carried = header._inner("body", kinds, free)
        following = [*body.write(after, carried), *body._captured(free, self.symbols)]
        following[:1] = map(body.b.after_checks, following[:1])
        body.b.finish(body.b.call(header.b.name, _type_of(op), *following))
        leave, results = FunctionWriter(self.b)._inner("exit", kinds, [])
        leave._return(results)
        arms = (
            (body.b.name, [*forwarded, *header._captured(free, header.symbols)]),
            (leave.b.name, forwarded),
        )
        header.b.finish(header._choose(header.b.after_checks(condition), op, *arms))
        arguments = *initial, *self._captured(free, self.symbols)
        return self.b.call(header.b.name, _type_of(op), *arguments)


def _type_of(op: Operation) -> Type:
    return tuple(map(spec_of, op.result_types)) or (_FLAG,)

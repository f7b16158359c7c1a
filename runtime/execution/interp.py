"""The reference back end: one point at a time, whatever the schedule, summing in float64."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import product
from math import prod
from typing import Any

import numpy as np
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from msir.dialects import loop
from msir.dialects.dtypes import Array, spec_of
from msir.dialects.loop.measures import symbolic_sizes
from msir.dialects.signature import entry_function, functions, signature_of
from msir.dialects.symbolic import evaluate
from msir.dialects.symbols import symbols_of
from msir.runtime import support
from msir.runtime.execution.memory import Buffer, Layout
from msir.runtime.execution.message_ops import callback_of
from msir.runtime.execution.model import Executable
from msir.runtime.execution.symbolic import SymbolicCalls
from msir.runtime.scalars import FUNCTIONS

Values = dict[SSAValue, Any]


def load(module: ModuleOp) -> Executable:
    main, env = entry_function(module), symbols_of(module)
    arguments, results = (
        [Layout(slot.spec.shape, slot.spec.dtype.numpy) for slot in slots]
        for slots in signature_of(main)
    )
    names = [*env.facts.symbols] if env else []
    calls = SymbolicCalls(env, arguments, results, symbolic_sizes(module)) if env else None

    def fill(given: Sequence[Buffer], dims: list[int], outputs: list[Buffer]) -> int | None:
        interpreter = _Interpreter(module, dict(zip(names, dims)))
        try:
            with np.errstate(all="ignore"):
                interpreter.call(main, [buffer.array for buffer in (*given, *outputs)])
        except _OutOfRange as outside:
            return names.index(outside.args[0])
        finally:
            dims[:] = interpreter.symbols.values()
        return None

    def run(arrays: Sequence[Array]) -> list[Array]:
        given = [Buffer.of(array) for array in arrays]
        if calls is not None:
            return [result.array for result in calls.run(given, partial(fill, given))]
        outputs = [Buffer.of(np.zeros(*layout)) for layout in results]
        fill(given, [], outputs)
        return [result.array for result in outputs]

    return run


class _OutOfRange(Exception):
    """The symbol that it names has been bound to a value outside its range."""


class _Interpreter:
    """A buffer is an array of at least its size, whose start holds its elements."""

    def __init__(self, module: ModuleOp, symbols: dict[str, int]) -> None:
        self.symbols = symbols
        self._functions = {function.sym_name.data: function for function in functions(module)}
        self._heap: list[Any] = []
        self._steps = cache(self._decode)

    def call(self, function: func.FuncOp, buffers: Sequence[Array]) -> None:
        block = function.body.block
        self._run(block, dict(zip(block.args, buffers)))

    def _run(self, block: Block, values: Values) -> Any:
        """Run the ops of `block`, and give the value of the last."""
        value = None
        for result, operands, step in self._steps(block):
            value = values[result] = step(values, *[values[operand] for operand in operands])
        return value

    def _decode(self, block: Block) -> list[tuple[Any, Sequence[SSAValue], Callable[..., Any]]]:
        return [
            (op.results[0] if op.results else None, list(op.operands), self._meaning(op))
            for op in block.ops
        ]

    def _meaning(self, op: Operation) -> Callable[..., Any]:
        """A function of the values so far and of the op's operands."""
        match op:
            case loop.Constant() | loop.Data():
                constant = op.value
                return lambda _: constant
            case loop.Arithmetic():
                function = FUNCTIONS[op.function]
                return lambda _, *operands: function(*operands)
            case loop.Cast():
                dtype = loop.dtype_of(op.result).numpy
                return lambda _, x: support.cast(x, dtype)[()]
            case loop.Select():
                return lambda _, condition, then, otherwise: then if condition else otherwise
            case loop.Clamp():
                return lambda _, x: max(min(int(x), evaluate(op.extent, self.symbols) - 1), 0)
            case loop.Prefetch():
                return lambda *_: None
            case loop.Subscripted():
                return _access(op, self.symbols)
            case loop.Reduce():
                return partial(self._reduce, op)
            case loop.Loop():
                return lambda values: sum(1 for _ in self._points(op, values))
            case loop.Yield() | scf.ConditionOp() | scf.YieldOp() | func.ReturnOp():
                return lambda _, value=None: value
        return partial(self._statement, op)

    def _points(self, op: loop.Loop, values: Values) -> Iterator[Any]:
        variables, body = op.variables, op.body
        for point in product(*(range(evaluate(n, self.symbols)) for n in op.extents)):
            values.update(zip(variables, point))
            yield self._run(body, values)

    def _reduce(self, op: loop.Reduce, values: Values) -> Any:
        dtype, combine = loop.dtype_of(op.result), FUNCTIONS[op.combine]
        wide = np.float64 if dtype.is_float and op.combine == "add" else dtype.numpy.type
        total = wide(loop.identity(op.combine, dtype))
        for term in self._points(op, values):
            total = combine(total, wide(term))
        return dtype.numpy.type(total)

    def _shaped(self, value: SSAValue, memory: Array) -> Array:
        shape = [evaluate(n, self.symbols) for n in spec_of(value.type).shape]
        return memory.reshape(-1)[: prod(shape)].reshape(shape)

    def _statement(self, op: Operation, values: Values, *buffers: Any) -> Any:
        if not isinstance(op, loop.View | scf.IfOp | func.CallOp):
            buffers = tuple(map(self._shaped, op.operands, buffers))
        match op:
            case loop.Alloc():
                size = evaluate(op.planned_bytes, self.symbols)
                return np.zeros(size, np.uint8).view(spec_of(op.result.type).dtype.numpy)
            case loop.View():
                return buffers[0]
            case loop.Bind():
                least, greatest = (evaluate(limit, self.symbols) for limit in op.limits)
                self.symbols[op.symbol] = int(buffers[0])
                if not least <= buffers[0] <= greatest:
                    raise _OutOfRange(op.symbol)
            case loop.Copy():
                buffers[1][...] = buffers[0]
            case loop.Scatter():
                support.scatter(buffers[2], buffers[1], buffers[0], op.string("combine"), op.wraps)
            case loop.Scan():
                buffers[-1][...] = support.scan(buffers[0], 1, op.string("combine"), op.reverse)
            case loop.Sort():
                buffers[1][...] = support.sort_order(
                    buffers[0], buffers[1].shape[-1], op.descending
                )
            case loop.Push():
                buffers[2][...] = support.push(self._heap, *buffers[:2])
            case loop.Pop():
                buffers[1][...], buffers[2][...], buffers[3][...] = support.pop(
                    self._heap, buffers[0]
                )
            case loop.Collective():
                callback_of(op).run(buffers)
            case loop.Message():
                if isinstance(op, loop.Print) or not buffers[0]:
                    callback_of(op).run(buffers[op.skipped :])
            case scf.IfOp():
                for block in (op.true_region if buffers[0] else op.false_region).blocks:
                    self._run(block, values)
            case loop.Once():
                self._run(op.body, values)
            case loop.Streams():
                for region in op.regions:
                    self._run(region.block, values)
            case scf.WhileOp():
                while self._run(op.before_region.block, values):
                    self._run(op.after_region.block, values)
            case func.CallOp():
                self.call(self._functions[op.callee.string_value()], buffers)
            case _:
                raise NotImplementedError(f"{op.name} cannot be run")
        return None


def _access(op: loop.Subscripted, symbols: dict[str, int]) -> Callable[..., Any]:
    offset = op.offset if isinstance(op, loop.Access) else op.subscripts[0]

    def position(values: Values) -> int:
        return evaluate(offset.constant, symbols) + sum(
            [values[index] * evaluate(factor, symbols) for index, factor in offset.terms.items()]
        )

    def store(values: Values, buffer: Array, value: Any, *_: int) -> None:
        buffer.flat[position(values)] = value

    if isinstance(op, loop.Index):
        return lambda values, *_: np.int64(position(values))
    if isinstance(op, loop.Store):
        return store
    return lambda values, buffer, *_: buffer.flat[position(values)]

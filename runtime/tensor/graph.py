"""The graph under construction. While there is one, operators append `ge` ops to it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, nullcontext
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
from xdsl.dialects import scf
from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr, ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue

from msir.dialects import ge
from msir.dialects.dtypes import I32, I64, Array, DType, Spec, spec_of, spec_of_array, tensor_type
from msir.dialects.flags import flag_of
from msir.dialects.literals import is_splat
from msir.dialects.signature import functions
from msir.dialects.symbolic import ShapeEnv, guarding, polynomial_of
from msir.dialects.symbolic.syntax import SymbolsAttr
from msir.dialects.symbols import SYMBOLS, declared_symbols
from msir.runtime.tensor.core import Tensor, active_graph
from msir.runtime.tensor.modes import DEFAULT, Modes
from msir.runtime.tensor.storage import Contents, Storage

Op = TypeVar("Op", bound=Operation)
Built = TypeVar("Built")

# Only `building` sets the variable, so it always holds a Graph or None.
current_graph = cast("Callable[[], Graph | None]", active_graph.get)


@contextmanager
def building(graph: Graph | None) -> Iterator[None]:
    """While a graph is built, questions about its symbolic extents are guarded."""
    token = active_graph.set(graph)
    try:
        with nullcontext() if graph is None else guarding(lambda: graph.location):
            yield
    finally:
        active_graph.reset(token)


class Graph:
    """Builds into a block. The partial evaluator's subclass adds state and the user's code."""

    _modes = DEFAULT

    def __init__(
        self, block: Block, before: Operation | None = None, location: LocationAttr = UNKNOWN_LOC
    ) -> None:
        self.block = block
        self._before = before
        self._location = location
        self.without_gradient: set[SSAValue] = set()
        """The values that were computed under `_no_grad`."""
        self._constants: dict[Block, dict[Hashable, Any]] = {block: {}}
        self.bindings: dict[str, Block] = {}
        """Where each symbol from data was bound."""

    @property
    def location(self) -> LocationAttr:
        return self._location

    @property
    def modes(self) -> Modes:
        return self._modes

    @modes.setter
    def modes(self, modes: Modes) -> None:
        self._modes = modes

    @cached_property
    def symbols(self) -> ShapeEnv:
        """Those of the module. A graph that is in none yet has its own."""
        module = self.block.get_toplevel_object()
        env = declared_symbols(module) if isinstance(module, ModuleOp) else None
        if env is None:
            env = ShapeEnv()
            if isinstance(module, ModuleOp):
                functions(module)[0].attributes[SYMBOLS] = SymbolsAttr(env)
        return env

    @contextmanager
    def at(self, location: LocationAttr) -> Iterator[None]:
        outer, self._location = self._location, location
        try:
            yield
        finally:
            self._location = outer

    def insert(self, op: Op, location: LocationAttr | None = None) -> Op:
        op.location = location or self.location
        if self._before is not None and self._before.parent is self.block:
            self.block.insert_op_before(op, self._before)
        else:
            self.block.add_op(op)
        return op

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        """Build at the end of `block`, which will be nested at the current insertion point."""
        outer, self.block = self.block, block
        self._constants[block] = {}
        try:
            yield block
        finally:
            del self._constants[block]
            self.block = outer

    def is_open(self, block: Block | None) -> bool:
        return block in self._constants

    def read(self, tensor: Tensor) -> Contents:
        return tensor._storage.contents

    def write(self, tensor: Tensor, contents: Contents) -> None:
        tensor._storage.assign(Storage(contents))

    def replace(self, tensor: Tensor, contents: Contents) -> None:
        """As `write`, but the views of `tensor` keep their elements."""
        self.write(tensor, contents)

    def add_view(self, view: Tensor, parent: Tensor, step: Any) -> None:
        """A hook that runs when the program has taken a view. Only the evaluator tracks them."""

    def is_view(self, tensor: Tensor) -> bool:
        return False

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    def call_on_constants(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Run `function` as plain Python, now."""
        with building(None):
            return function(*args, **kwargs)

    def as_tensors(self, tree: Any) -> Any:
        """Make a Tensor of each leaf that is a Tensor on some paths and a number on others."""
        return tree

    def varies(self, *values: Any) -> bool:
        """Whether something in `values` is only known at run time."""
        return True

    def differentiates(self, function: Any, kwargs: Mapping[str, Any]) -> None:
        """A hook that runs when `function` is about to be called for its gradient."""

    def before_setattr(self, owner: Any, name: str) -> None:
        """A hook that runs before an attribute of a Cell, a Primitive or a Parameter changes."""

    def is_in_scope(self, extent: int) -> bool:
        """Whether no symbol in it was bound in a block that has ended."""
        blocks = map(self.bindings.get, polynomial_of(extent).symbols())
        return all(block is None or self.is_open(block) for block in blocks)

    def before_number_becomes_extent(self) -> None:
        """A hook that runs before a run-time Python int decides a shape."""

    def may_raise(self, error: type[BaseException]) -> None:
        """A hook that runs before building an op that can fail at run time."""

    def operand(self, contents: Contents) -> SSAValue:
        return contents if isinstance(contents, SSAValue) else self.constant(contents)

    def constant(self, array: Array) -> SSAValue:
        spec = spec_of_array(array)
        if array.size > 1 and is_splat(array):
            scalar = self.constant(np.asarray(array.flat[0]))
            return self.emit(ge.Node.of(ge.BroadcastTo, [scalar, spec.shape], {}), [spec])[0]
        return self.literal(array)

    def literal(self, array: Array) -> SSAValue:
        spec = spec_of_array(array)
        return self.once(
            (spec, array.tobytes()),
            lambda: self.emit(ge.Node.of(ge.Const, [], {"value": array}), [spec])[0],
        )

    def dims(self, extents: Array, dtype: DType) -> SSAValue:
        """A symbolic constant, from an array of objects."""
        attrs = {"values": [*extents.flat], "shape": extents.shape, "dtype": dtype}
        key = extents.shape, dtype, *map(polynomial_of, extents.flat)
        node, spec = ge.Node.of(ge.Dims, [], attrs), Spec(extents.shape, dtype)
        return self.once(key, lambda: self.emit(node, [spec])[0])

    def once(self, key: Hashable, build: Callable[[], Built]) -> Built:
        """What `build` staged for this key in an enclosing block, or else stages now."""
        known = next((known for known in self._constants.values() if key in known), None)
        if known is None:
            known = self._constants[self.block]
            known[key] = build()
        built: Built = known[key]
        return built

    def emit(self, node: ge.Node, results: Sequence[Spec]) -> Sequence[SSAValue]:
        """Append a node whose operands are SSA values."""
        ports: list[Sequence[SSAValue]] = []
        for port in node.operator.inputs:
            value = node.inputs[port.name]
            if isinstance(value, np.ndarray) and port.static:
                value = self.literal(value)
            elif value is not None and port.static:
                value = self._static_input(ge.extent_array(value), port.dtypes)
            ports.append(value if port.kind == "dynamic" else [] if value is None else [value])
        return self.insert(node.operator.from_node(node, ports, results)).results

    def _static_input(self, numbers: Array, dtypes: Set[DType]) -> SSAValue:
        if numbers.dtype == object:
            return self.dims(numbers, I64 if I64 in dtypes else I32)
        narrow = numbers.astype(np.int32)
        return self.literal(narrow if I32 in dtypes and (narrow == numbers).all() else numbers)

    def flag(self, condition: SSAValue) -> SSAValue:
        """`scf` tests an `i1`, not a tensor of one."""
        return self.insert(flag_of(condition)).results[0]

    def finish(self, block: Block, results: Sequence[Contents]) -> Sequence[SSAValue]:
        with self.inside(block):
            return self.insert(scf.YieldOp(*map(self.operand, results))).operands

    def if_(
        self, condition: SSAValue, *arms: tuple[Block, Sequence[Contents]]
    ) -> Sequence[SSAValue]:
        """An `scf.if` from its two unfinished blocks, each with what it yields."""
        types = [[value.type for value in self.finish(*arm)] for arm in arms]
        assert [*map(spec_of, types[0])] == [*map(spec_of, types[1])]
        then, otherwise = (Region(block) for block, _ in arms)
        return self.insert(scf.IfOp(self.flag(condition), types[0], then, otherwise)).results

    def while_(
        self, initial: Sequence[Contents], body: Block, following: Sequence[Contents]
    ) -> Sequence[SSAValue]:
        """An `scf.while` from its unfinished body, which takes the carried values.

        `initial` and `following` each hold the loop condition, followed by the carried values.
        """
        operands = [self.operand(contents) for contents in initial]
        self.finish(body, following)
        with self.inside(Block(arg_types=[value.type for value in operands])) as test:
            self.insert(scf.ConditionOp(self.flag(test.args[0]), *test.args[1:]))
        return self.insert(
            scf.WhileOp(operands, body.arg_types, Region(test), Region(body))
        ).results


def new_block(specs: Sequence[Spec] = ()) -> Block:
    return Block(arg_types=[tensor_type(spec) for spec in specs])


def call_for_tensors(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """As `call`, for a caller that searches the result for its Tensors."""
    graph, result = current_graph(), call(function, *args, **kwargs)
    return result if graph is None else graph.as_tensors(result)


def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function that may be the user's. In a graph, the evaluator compiles it."""
    graph = current_graph()
    return function(*args, **kwargs) if graph is None else graph.call(function, *args, **kwargs)

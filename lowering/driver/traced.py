"""The compilations of one graph that PyTorch has traced, whose sizes may be symbolic."""

import ast
from collections import ChainMap, deque
from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Region

from msir.dialects.dtypes import Shape, Spec
from msir.dialects.signature import Slot, marks
from msir.dialects.symbolic import Dim, ShapeEnv, Symbol
from msir.dialects.symbols import declare_symbols, settle
from msir.lowering.compiling import compiling
from msir.lowering.driver import placement
from msir.lowering.driver.compilation import dumper, optimise
from msir.lowering.driver.jit import MOST_CACHED
from msir.lowering.driver.runnable import Runnable
from msir.lowering.importers.core.graph import Graph, walk_nodes
from msir.lowering.importers.core.walk import Walker
from msir.lowering.importers.torch.table import GENERATOR, TABLE, Seeded, draws
from msir.lowering.importers.torch.traced import Size, evaluate, parsed
from msir.runtime import number
from msir.runtime.tensor import Tensor, contents, steps, wrap
from msir.runtime.tensor import graph as staging

Order = Shape | None
"""The axes of a tensor from the outermost in memory to the innermost, unless it is row-major."""


class Given(NamedTuple):
    """An argument: a Tensor whose axes are in `order`, or one that carries a number."""

    tensor: Tensor
    order: Order = None
    kind: str = "tensor"
    """Or "size", for the extent of the first axis, or "number", for the only element."""


@lru_cache(maxsize=1024, typed=True)
def given_number(value: bool | int | float) -> Given:
    """Symbols are bound by shapes alone, so a size travels as the extent of an empty Tensor."""
    if type(value) is int and 0 <= value < 2**31:
        return Given(wrap(np.empty((value, 0), np.uint8)), kind="size")
    return Given(number.as_scalar(value), kind="number")


class TracedFunction:
    """`sizes` has the traced sizes of each input, and `orders` the layout that each result needs.

    The inputs at `weights` keep their elements for as long as the same Tensors are given. If the
    graph `draws` random numbers, it takes a UInt64 seed after its inputs. It
    `is_differentiated` if it is the forward or the backward half of a training step.
    """

    def __init__(
        self,
        graph: Graph,
        sizes: Sequence[Sequence[Size]],
        orders: Sequence[Order],
        backend: str,
        weights: Collection[int] = (),
        is_differentiated: bool = False,
    ) -> None:
        self._is_differentiated = is_differentiated
        self._graph, self._orders, self._backend, self._weights = graph, orders, backend, weights
        self._sizes = [[n if type(n) is int else str(n) for n in shape] for shape in sizes]
        self._symbolic = [at for at, shape in enumerate(self._sizes) if str in map(type, shape)]
        self.draws = any(map(draws, walk_nodes(graph)))
        self._compiled: deque[tuple[Hashable, Runnable]] = deque(maxlen=MOST_CACHED)
        self._hits: dict[Hashable, Runnable] = {}

    def _weights_last(self, items: list[Any]) -> list[Any]:
        if not self._weights:
            return items
        inputs = [x for at, x in enumerate(items) if at not in self._weights]
        return inputs + [items[at] for at in self._weights]

    def __call__(self, arguments: Sequence[Given]) -> Sequence[Tensor]:
        form = tuple([x[1:] for x in arguments]), placement.process_wide()
        key = form, *[arguments[at].tensor.shape for at in self._symbolic]
        if (runnable := self._hits.get(key)) is None:
            with compiling():
                self._hits = self._hits if len(self._hits) < 4096 else {}
                runnable = self._hits[key] = self._find(form, arguments)
        return runnable.run(self._weights_last([x.tensor for x in arguments]))

    def _find(self, form: Hashable, arguments: Sequence[Given]) -> Runnable:
        shapes = tuple(x.tensor.shape for at, x in enumerate(arguments) if at not in self._weights)
        for compiled_form, runnable in self._compiled:
            if compiled_form == form and runnable.admits(shapes):
                return runnable

        placed = placement.process_wide()
        if self._is_differentiated:
            placement.refuse_any(
                placement.only(placed, ["forward"]),
                "PyTorch has differentiated this graph already",
                "place it at the stage 'ge', which has the forward and the backward graph",
            )

        def compiled(is_symbolic: bool) -> Runnable:
            module = self._module(arguments, is_symbolic)
            after = dumper("torch_compile", "imported", lambda: module)
            runnable = Runnable(
                optimise(module, placed, after), self._backend, after, placed=placed
            )
            runnable.prepare(shapes)
            self._compiled.append((form, runnable))
            return runnable

        if self._symbolic and placement.take_symbols(placed):
            # As for `jit`: if the program is at fault, the static attempt raises its error.
            with suppress(TypeError, ValueError, NotImplementedError):
                return compiled(is_symbolic=True)
        return compiled(is_symbolic=False)

    def _specs(self, arguments: Sequence[Given], env: ShapeEnv | None) -> list[Spec]:
        specs = [Spec(x.tensor.shape, x.tensor.dtype) for x in arguments]
        if env is None:
            return specs
        axes = {}
        for at in self._symbolic:
            (_, order, kind), sizes = arguments[at], self._sizes[at]
            if kind != "number":
                axes[at] = [
                    *zip([sizes[axis] for axis in order] if order else sizes, specs[at].shape)
                ]
        symbols: dict[str, int] = {}

        def symbol(text: str, hint: int) -> int:
            """An extent of 0 or 1 may broadcast, so it gets a compilation of its own."""
            if text not in symbols:
                symbols[text] = hint if hint < 2 else Dim(env.declare(Symbol(2, hint=hint)), env)
            return symbols[text]

        def extent(size: Size, hint: int) -> int:
            try:
                return evaluate(size, symbols.__getitem__)
            except (KeyError, NotImplementedError):
                return symbol(size, hint)

        for size, hint in (pair for pairs in axes.values() for pair in pairs):
            if type(size) is str and isinstance(parsed(size), ast.Name):
                symbol(size, hint)
        for at, pairs in axes.items():
            shape = [extent(*pair) for pair in pairs]
            specs[at] = specs[at].reshaped([*shape, *specs[at].shape[len(shape) :]])
        return specs

    def _module(self, arguments: Sequence[Given], is_symbolic: bool) -> ModuleOp:
        env, graph = ShapeEnv(), self._graph
        slots = [
            Slot(spec, graph.inputs[at] if at in self._weights else None)
            for at, spec in enumerate(self._specs(arguments, env if is_symbolic else None))
        ]
        slots, places = self._weights_last(slots), self._weights_last([*range(len(slots))])
        built = staging.Graph(staging.new_block([slot.spec for slot in slots]))
        built.symbols, staged = env, dict(zip(places, map(wrap, built.block.args)))
        with staging.building(built):
            values = [_value(x._replace(tensor=staged[at])) for at, x in enumerate(arguments)]
            scope = {GENERATOR: Seeded(values.pop())} if self.draws else {}
            results = Walker(TABLE, values=ChainMap(scope)).run_graph(graph, values)
            returned = [built.operand(contents(y)) for y in map(_result, results, self._orders)]
        signature = built.block.arg_types, built.insert(func.ReturnOp(*returned)).operand_types
        main = func.FuncOp("main", signature, Region(built.block), arg_attrs=marks(slots))
        declare_symbols(module := ModuleOp([main]), env)
        settle(module)
        return module


def _value(given: Given) -> Any:
    x, order, kind = given
    if kind == "tensor":
        return x if order is None else x.transpose(steps.inverse(order))
    return x.shape[0] if kind == "size" else number.from_tensor(x)


def _result(y: Any, order: Order) -> Tensor:
    if not isinstance(y, Tensor):
        return number.as_scalar(y)
    return y if order is None else y.transpose(order)

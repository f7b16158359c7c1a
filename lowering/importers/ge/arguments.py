"""The hidden arguments of a compiled graph, which follow its inputs and its Variables."""

from collections.abc import Callable
from functools import partial

import numpy as np
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from msir.dialects import ge as dialect
from msir.dialects import signature
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import U64, Spec, tensor_type
from msir.dialects.locations import located
from msir.lowering.rewriting import operators, replace, result_specs, tensor_of, value_of
from msir.runtime.functions import random
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor, dispatch, rules, wrap
from msir.runtime.tensor.graph import Graph, building
from msir.runtime.tensor.storage import Contents

Supplier = Callable[[], Tensor]
Streams = dict[tuple[int, int], np.random.Generator]


def add_hidden_arguments(module: ModuleOp, streams: Streams) -> list[Supplier]:
    """Append an argument for each large Const and each random operator, and return their suppliers.

    Otherwise generated code would embed the large constants, and a random operator would give the
    same numbers on every run.
    """
    main = signature.entry_function(module)
    slots = signature.signature_of(main).arguments
    suppliers: list[Supplier] = []

    def argument(spec: Spec, supplier: Supplier) -> SSAValue:
        suppliers.append(supplier)
        slots.append(signature.Slot(spec, f"hidden.{len(suppliers)}"))
        return main.body.block.insert_arg(tensor_type(spec), len(main.args))

    for op in operators(main):
        if type(op) in rules.stateful:
            seeds = op.node().attrs["seed"] % 2**64, op.node().attrs["seed2"] % 2**64
            with located(op.location):
                _draw_from(op, argument(Spec((), U64), partial(_next_key, streams, seeds)))
        elif isinstance(op, dialect.Const) and result_specs(op)[0].size > dispatch.LARGEST_FOLDED:
            value = wrap(op.node().attrs["value"]).copy
            replace(op, [argument(result_specs(op)[0], value)])
    main.update_function_type()
    main.arg_attrs = signature.marks(slots)
    return suppliers


def _next_key(streams: Streams, seeds: tuple[int, int]) -> Tensor:
    if not any(seeds):
        return random.bits(())
    if seeds not in streams:
        streams[seeds] = np.random.default_rng(seeds)
    return wrap(np.asarray(streams[seeds].integers(2**64, dtype=np.uint64)))


def _draw_from(op: dialect.Operator, key: SSAValue) -> None:
    outer: Operation | None = op
    while outer is not None and not isinstance(outer, func.FuncOp):
        if isinstance(outer := outer.parent_op(), scf.WhileOp):
            message = f"{type(op).__name__} would repeat its numbers on every iteration of a While"
            raise refusal(NotImplementedError(message), "draw them before the loop")
    with building(_WithKey(op, key)):
        results = dispatch.expand(op.node().map(tensor_of), result_specs(op))
        replace(op, list(map(value_of, results)))


class _WithKey(Graph):
    """Inserts ops before `op`, with `key` as the state of its random stream."""

    def __init__(self, op: Operation, key: SSAValue) -> None:
        assert op.parent is not None
        super().__init__(op.parent, op, op.location)
        self._state: Contents = key

    def read(self, tensor: Tensor) -> Contents:
        return self._state if isinstance(tensor, Parameter) else super().read(tensor)

    def write(self, tensor: Tensor, contents: Contents) -> None:
        if isinstance(tensor, Parameter):
            self._state = contents
        else:
            super().write(tensor, contents)

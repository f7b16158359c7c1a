"""The operators that take graphs: branches and loops."""

from collections.abc import Sequence
from typing import Any

from msir.lowering.importers.core.loops import LoopTypes, repeat, run_loop
from msir.lowering.importers.core.rules import Subgraph
from msir.lowering.importers.torch.table import Scalar, rule
from msir.runtime import number
from msir.runtime.functions import ragged
from msir.runtime.functions.arithmetic import truth
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.control import Tensors


def _as_tensors(values: Sequence[Scalar]) -> list[Tensor]:
    return [x if isinstance(x, Tensor) else number.as_scalar(x) for x in values]


@rule("cond", "higher_order")
def branch(condition: Scalar, then: Subgraph, otherwise: Subgraph, inputs: Sequence[Any]) -> Any:
    flag = truth(_as_tensors([condition])[0])
    kinds: list[Any] = []

    def arm(body: Subgraph) -> Tensors:
        kinds[:] = body(inputs)
        return _as_tensors([y for y in kinds if y is not None])

    supply = iter(ragged.cond(flag, lambda: arm(then), lambda: arm(otherwise)))
    return [None if kind is None else _like(kind, next(supply)) for kind in kinds]


def _like(original: Any, y: Tensor) -> Any:
    """A number crosses a join as a Tensor."""
    return y if isinstance(original, Tensor) else number.from_tensor(y)


@rule("while_loop", "higher_order")
def loop(test: Subgraph, body: Subgraph, initial: Sequence[Any], fixed: Sequence[Any]) -> Any:
    def call(graph: Subgraph, state: Tensors) -> Tensors:
        return _as_tensors(graph([*map(_like, initial, state), *fixed]))

    def step(iteration: Tensor, state: Tensors) -> Tensors:
        return call(body, state)

    state = _as_tensors(initial)
    types = LoopTypes.of(step, state)
    last = run_loop(lambda _, state: truth(call(test, state)[0]), step, state, types, None)
    return [*map(_like, initial, last)]


@rule("scan", "higher_order")
def scan(body: Subgraph, initial: Tensors, rows: Tensors, fixed: Sequence[Any]) -> Tensors:
    def step(iteration: Tensor, state: Tensors) -> Tensors:
        return body([*state, *(x[iteration] for x in rows), *fixed])

    return repeat(rows[0].shape[0], step, initial)


rule("map_impl", "higher_order")(lambda body, rows, fixed: scan(body, [], rows, fixed))

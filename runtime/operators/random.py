"""Random numbers, from the streams of `functions.random`."""

from xdsl.dialects import func, scf

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import Spec
from msir.runtime import control
from msir.runtime.functions import random
from msir.runtime.graph import current_graph
from msir.runtime.rules import composite, stateful
from msir.runtime.tensor import Tensor, is_constant

stateful.update((ge.RandomUniform, ge.RandomStandardNormal, ge.RandomUniformInt))


def _stream(node: ge.Node) -> int | None:
    """The seed of the stream. A graph that does not carry its state can draw only once per node."""
    seed: int | None = (node.attrs["seed"] % 2**64 << 64 | node.attrs["seed2"] % 2**64) or None
    graph = current_graph()
    if graph is not None and is_constant(random.bits((0,), seed)):
        outer = graph.block.parent_op()
        while isinstance(outer, scf.IfOp):
            outer = outer.parent_op()
        if outer is not None and not (
            isinstance(outer, func.FuncOp) and outer.sym_visibility is None
        ):
            message = (
                "would repeat its numbers in a loop or a private function that has no random state"
            )
            raise refusal(NotImplementedError(f"{node.operator.__name__} {message}"))
    return seed


@composite(ge.RandomUniform)
def uniform(node: ge.Node, result: Spec) -> Tensor:
    return random.rand(result.shape, dtype=result.dtype, seed=_stream(node))


@composite(ge.RandomStandardNormal)
def standard_normal(node: ge.Node, result: Spec) -> Tensor:
    return random.randn(result.shape, dtype=result.dtype, seed=_stream(node))


@composite(ge.RandomUniformInt)
def uniform_integers(node: ge.Node, min: Tensor, max: Tensor, result: Spec) -> Tensor:
    low, high = min.reshape(()), max.reshape(())
    control.check(
        low < high, ValueError, "RandomUniformInt needs min < max, got {0} and {1}", low, high
    )
    start = low.astype(t.U64)
    return (start + random.bits(result.shape, _stream(node)) % (high.astype(t.U64) - start)).astype(
        result.dtype
    )

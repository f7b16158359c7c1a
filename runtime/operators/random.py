"""Random numbers, from the streams of `functions.random`."""

from xdsl.dialects import func, scf
from xdsl.ir import Block

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import Spec
from msir.runtime.functions import random
from msir.runtime.tensor import Tensor, control, is_constant
from msir.runtime.tensor.graph import current_graph
from msir.runtime.tensor.rules import composite, stateful

stateful.update((ge.RandomUniform, ge.RandomStandardNormal, ge.RandomUniformInt))


def _stream(node: ge.Node) -> int | None:
    """The seed of the stream. A graph that does not carry its state can draw only once per node."""
    seed: int | None = (node.attrs["seed"] % 2**64 << 64 | node.attrs["seed2"] % 2**64) or None
    graph = current_graph()
    if graph is not None and is_constant(random.bits((0,), seed)) and _may_repeat(graph.block):
        message = (
            "would repeat its numbers in a loop or a private function that has no random state"
        )
        raise refusal(NotImplementedError(f"{node.operator.__name__} {message}"))
    return seed


def _may_repeat(block: Block) -> bool:
    outer = block.parent_op()
    while isinstance(outer, scf.IfOp):
        outer = outer.parent_op()
    if isinstance(outer, func.FuncOp):
        return outer.sym_visibility is not None
    return outer is not None


@composite(ge.RandomUniform)
def uniform(node: ge.Node, result: Spec) -> Tensor:
    return random.rand(result.shape, dtype=result.dtype, seed=_stream(node))


@composite(ge.RandomStandardNormal)
def standard_normal(node: ge.Node, result: Spec) -> Tensor:
    return random.randn(result.shape, dtype=result.dtype, seed=_stream(node))


@composite(ge.RandomUniformInt)
def uniform_integers(node: ge.Node, min: Tensor, max: Tensor, result: Spec) -> Tensor:
    low, high = min.reshape(()), max.reshape(())
    message = "RandomUniformInt needs min < max, got {0} and {1}"
    control.check(low < high, ValueError, message, low, high)
    start = low.astype(t.U64)
    offsets = random.bits(result.shape, _stream(node)) % (high.astype(t.U64) - start)
    return (start + offsets).astype(result.dtype)

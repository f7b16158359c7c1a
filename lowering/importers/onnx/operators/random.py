"""Random numbers.

Branches and loop bodies are pure, so a node cannot advance a stream where it stands. Instead, a
model draws one key for each random node as it starts. A node draws from its key, mixed with the
iteration numbers of the loops around it.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Array, DType
from msir.lowering.importers.core.graph import Graph, Node, Ref, Weight, walk_nodes
from msir.lowering.importers.core.rules import Ints, Subgraph, constant
from msir.lowering.importers.core.walk import Context
from msir.lowering.importers.onnx.rules import rule
from msir.lowering.importers.onnx.types import code_of, dtype_of
from msir.runtime.functions import random
from msir.runtime.functions.arithmetic import where
from msir.runtime.functions.promotion import widened
from msir.runtime.tensor import Tensor, is_constant
from msir.runtime.tensor.control import check
from msir.runtime.tensor.dispatch import apply

_RANDOM = (
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
)
_ITERATIONS = "msir.iterations"


def add_keys(main: Graph) -> dict[str, Array]:
    """Give each random node the attribute `key`. Returns the states of the nodes that have seeds."""
    states, keys = {}, []
    for node in filter(_is_random, walk_nodes(main)):
        name, attributes = f"msir.random_state_{len(keys)}", dict(node.attributes)
        if (seed := attributes.pop("seed", None)) is not None:
            entropy = int(np.float64(seed).view(np.uint64))
            states[name] = np.asarray(
                np.random.default_rng(entropy).integers(2**64, dtype=np.uint64)
            )
        keys.append(Node("msir.RandomKey", [Weight(name)] * (name in states), [name]))
        node.attributes = attributes | {"key": Ref(name)}
    main.nodes = [*keys, *main.nodes]
    return states


def _is_random(node: Node) -> bool:
    if node.operator != "Dropout":
        return node.operator in _RANDOM
    # Before opset 7, training is the default. From opset 12, the third input may ask for it.
    return not node.attributes.get("is_test") if node.version < 7 else any(node.inputs[2:])


def within(context: Context, iteration: Tensor) -> Context:
    """The context in which random nodes draw the numbers of this iteration of a loop."""
    values = context.walker.values
    inner = values.new_child({_ITERATIONS: (*values.get(_ITERATIONS, ()), iteration)})
    return Context(context.node, replace(context.walker, values=inner))


def in_iteration(context: Context, iteration: Tensor) -> Subgraph:
    """The body of the loop that `context` is of."""
    return partial(within(context, iteration).walker.run_graph, context.node.attributes["body"])


@rule("msir.RandomKey")
def new_key(state: Tensor | None = None) -> Tensor:
    return random.bits((), None if state is None else random.State(state))


def _stream(key: Tensor, context: Context) -> random.State:
    for iteration in context.walker.values.get(_ITERATIONS, ()):
        key = random.bits((), random.State(key ^ iteration.astype(t.U64)))
    return random.State(key.copy())


def _working(dtype: DType) -> DType:
    return t.F64 if dtype is t.F64 else t.F32


@rule("RandomUniform")
def uniform(
    shape: Ints, key: Tensor, context: Context, dtype: int = 1, low: float = 0.0, high: float = 1.0
) -> Tensor:
    kind = dtype_of(dtype)
    draws = random.rand(shape, dtype=kind, seed=_stream(key, context)).astype(_working(kind))
    return (draws * (high - low) + low).astype(kind)


@rule("RandomNormal")
def normal(
    shape: Ints,
    key: Tensor,
    context: Context,
    dtype: int = 1,
    mean: float = 0.0,
    scale: float = 1.0,
) -> Tensor:
    kind = dtype_of(dtype)
    draws = random.randn(shape, dtype=_working(kind), seed=_stream(key, context))
    return (draws * scale + mean).astype(kind)


@rule("RandomUniformLike", types=(0,), also=("key", "context", "low", "high"))
def uniform_like(x: Tensor, dtype: int = 0, **options: Any) -> Tensor:
    return uniform(x.shape, dtype=dtype or code_of(x.dtype), **options)


@rule("RandomNormalLike", types=(0,), also=("key", "context", "mean", "scale"))
def normal_like(x: Tensor, dtype: int = 0, **options: Any) -> Tensor:
    return normal(x.shape, dtype=dtype or code_of(x.dtype), **options)


@rule("Bernoulli")
def bernoulli(p: Tensor, key: Tensor, context: Context, dtype: int = 0) -> Tensor:
    draws = random.rand(p.shape, dtype=_working(p.dtype), seed=_stream(key, context))
    return (draws < widened(p)).astype(dtype_of(dtype) if dtype else p.dtype)


@rule("Multinomial")
def multinomial(
    logits: Tensor, key: Tensor, context: Context, dtype: int = 6, sample_size: int = 1
) -> Tensor:
    """Each draw counts the classes whose running total it has passed."""
    wide = logits.astype(t.F64)
    totals = apply(ge.Exp, wide - wide.max(1, True)).cumsum(1).expand_dims(1)
    shape = (logits.shape[0], sample_size, 1)
    points = random.rand(shape, dtype=t.F64, seed=_stream(key, context)) * totals[..., -1:]
    return (totals[..., :-1] <= points).sum(2).astype(dtype_of(dtype))


@rule("Dropout")
def dropout(
    x: Tensor,
    ratio: Tensor | None = None,
    training_mode: Tensor | None = None,
    *,
    context: Context,
    key: Tensor | None = None,
    seed: int = 0,
) -> list[Tensor]:
    """A node keeps its `seed` only if it cannot be in training mode."""
    if training_mode is None or key is None or (is_constant(training_mode) and not training_mode):
        return [x, constant(True).broadcast_to(x.shape)]
    share = constant(0.5) if ratio is None else ratio.reshape(())
    share = where(training_mode.reshape(()), share.astype(_working(x.dtype)), 0)
    check((share >= 0) & (share < 1), ValueError, "needs a ratio in [0, 1), got {0}", share)
    is_kept = random.rand(x.shape, dtype=share.dtype, seed=_stream(key, context)) >= share
    return [(widened(x) * is_kept.astype(share.dtype) / (1 - share)).astype(x.dtype), is_kept]

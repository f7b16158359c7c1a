"""Random numbers."""

from functools import partial
from typing import Any

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import DType
from msir.lowering.importers.core.graph import Node
from msir.lowering.importers.core.random_keys import RANDOM_KEY, new_key, stream, within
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


def take_seed(node: Node) -> int | None:
    attributes = node.attributes = dict(node.attributes)
    seed = attributes.pop("seed", None)
    return None if seed is None else int(np.float64(seed).view(np.uint64))


def is_random(node: Node) -> bool:
    if node.operator != "Dropout":
        return node.operator in _RANDOM
    # Before opset 7, training is the default. From opset 12, the third input may ask for it.
    return not node.attributes.get("is_test") if node.version < 7 else any(node.inputs[2:])


def in_iteration(context: Context, iteration: Tensor) -> Subgraph:
    """The body of the loop that `context` is of."""
    return partial(within(context, iteration).walker.run_graph, context.node.attributes["body"])


rule(RANDOM_KEY)(new_key)


def _working(dtype: DType) -> DType:
    return t.F64 if dtype is t.F64 else t.F32


@rule("RandomUniform")
def uniform(
    shape: Ints, key: Tensor, context: Context, dtype: int = 1, low: float = 0.0, high: float = 1.0
) -> Tensor:
    kind = dtype_of(dtype)
    draws = random.rand(shape, dtype=kind, seed=stream(key, context)).astype(_working(kind))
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
    draws = random.randn(shape, dtype=_working(kind), seed=stream(key, context))
    return (draws * scale + mean).astype(kind)


@rule("RandomUniformLike", types=(0,), also=("key", "context", "low", "high"))
def uniform_like(x: Tensor, dtype: int = 0, **options: Any) -> Tensor:
    return uniform(x.shape, dtype=dtype or code_of(x.dtype), **options)


@rule("RandomNormalLike", types=(0,), also=("key", "context", "mean", "scale"))
def normal_like(x: Tensor, dtype: int = 0, **options: Any) -> Tensor:
    return normal(x.shape, dtype=dtype or code_of(x.dtype), **options)


@rule("Bernoulli")
def bernoulli(p: Tensor, key: Tensor, context: Context, dtype: int = 0) -> Tensor:
    draws = random.rand(p.shape, dtype=_working(p.dtype), seed=stream(key, context))
    return (draws < widened(p)).astype(dtype_of(dtype) if dtype else p.dtype)


@rule("Multinomial")
def multinomial(
    logits: Tensor, key: Tensor, context: Context, dtype: int = 6, sample_size: int = 1
) -> Tensor:
    """Each draw counts the classes whose running total it has passed."""
    wide = logits.astype(t.F64)
    totals = apply(ge.Exp, wide - wide.max(1, True)).cumsum(1).expand_dims(1)
    shape = (logits.shape[0], sample_size, 1)
    points = random.rand(shape, dtype=t.F64, seed=stream(key, context)) * totals[..., -1:]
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
    is_kept = random.rand(x.shape, dtype=share.dtype, seed=stream(key, context)) >= share
    return [(widened(x) * is_kept.astype(share.dtype) / (1 - share)).astype(x.dtype), is_kept]

"""Random operators. They have TensorFlow's distributions, and msir's stream of numbers."""

from msir.dialects import dtypes as t
from msir.dialects.dtypes import DType
from msir.lowering.ge_passes.run_time_shapes import Sizes
from msir.lowering.importers.core.graph import Node
from msir.lowering.importers.core.random_keys import RANDOM_KEY, new_key, stream
from msir.lowering.importers.core.walk import Context
from msir.lowering.importers.tensorflow.rules import rule
from msir.runtime.functions import random
from msir.runtime.functions.creation import as_new_shape
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.control import check

rule(RANDOM_KEY)(new_key)


def is_random(node: Node) -> bool:
    return node.operator in ("RandomStandardNormal", "RandomUniform", "RandomUniformInt")


def take_seed(node: Node) -> int | None:
    """Two seeds of 0 mean none."""
    attributes = node.attributes = dict(node.attributes)
    first, second = (attributes.pop(name, 0) % 2**64 for name in ("seed", "seed2"))
    return (first << 64 | second) or None


@rule("RandomUniform", sizes=(0,))
def uniform(shape: Sizes, dtype: DType, key: Tensor, context: Context) -> Tensor:
    return random.rand(as_new_shape(shape), dtype=dtype, seed=stream(key, context))


@rule("RandomStandardNormal", sizes=(0,))
def normal(shape: Sizes, dtype: DType, key: Tensor, context: Context) -> Tensor:
    return random.randn(as_new_shape(shape), dtype=dtype, seed=stream(key, context))


@rule("RandomUniformInt", sizes=(0,))
def integers(
    shape: Sizes, low: Tensor, high: Tensor, out_type: DType, key: Tensor, context: Context
) -> Tensor:
    check(low < high, ValueError, "needs a minval below its maxval, got {0} and {1}", low, high)
    width = (high.astype(t.I64) - low.astype(t.I64)).astype(t.U64)
    return (random.bits(as_new_shape(shape), stream(key, context)) % width).astype(out_type) + low

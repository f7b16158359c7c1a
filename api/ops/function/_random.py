"""Random Tensors, and dropout. A `seed` names a stream of its own, which every call advances."""

from typing import Any

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import F32, DType, Shape
from msir.dialects.ge.shapes import broadcast, normal_axis
from msir.ops.function._activation import softmax
from msir.ops.function._sorting import searchsorted
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions import random
from msir.runtime.functions.creation import as_shape, iota
from msir.runtime.functions.promotion import as_tensor, widened
from msir.runtime.functions.random import Source, rand, randn, reserve, uniform_from
from msir.runtime.tensor import Tensor, control
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.fusion import fused

__all__ = [
    "bernoulli", "dropout", "dropout1d", "dropout2d", "dropout3d", "gumbel_softmax", "multinomial",
    "normal", "rand", "rand_like", "randint", "randint_like", "randn", "randn_like",
    "random_categorical", "randperm", "shuffle", "standard_normal", "uniform",
]  # fmt: skip


def rand_like(input: Tensor, seed: Source = None, *, dtype: DType | None = None) -> Tensor:
    return rand(input.shape, dtype=dtype or input.dtype, seed=seed)


def randn_like(input: Tensor, seed: Source = None, *, dtype: DType | None = None) -> Tensor:
    return randn(input.shape, dtype=dtype or input.dtype, seed=seed)


def randint(
    low: Any, high: Any, size: Any, seed: Source = None, *, dtype: DType | None = None
) -> Tensor:
    """Uniform from `low` up to, but not including, `high`."""
    if dtype is not None and not dtype.is_integer:
        raise TypeError(f"randint needs an integer dtype, got {dtype}")
    first, stop = as_tensor(low, t.I64), as_tensor(high, t.I64)
    control.check(
        first < stop, ValueError, "randint needs low < high, got {0} and {1}", first, stop
    )
    least, greatest = (dtype or t.I64).limits
    fits = (first >= least) & (stop - 1 <= min(greatest, t.I64.limits[1]))
    control.check(fits, ValueError, f"randint's range does not fit in {dtype}")
    offsets = random.bits(as_shape(size), seed) % (stop - first).astype(t.U64)
    return (first + offsets.astype(t.I64)).astype(dtype or t.I64)


def randint_like(
    input: Tensor, low: Any, high: Any, seed: Source = None, *, dtype: DType | None = None
) -> Tensor:
    return randint(low, high, input.shape, seed, dtype=dtype or input.dtype)


def _covering(shape: Any, *parameters: Any) -> Shape:
    return broadcast(as_shape(shape), *(as_tensor(value).shape for value in parameters))


def standard_normal(shape: Any, seed: Source = None) -> Tensor:
    return randn(as_shape(shape), seed=seed)


def normal(shape: Any, mean: Any, stddev: Any, seed: Source = None) -> Tensor:
    return f.add(randn(_covering(shape, mean, stddev), seed=seed) * stddev, mean)


def uniform(
    shape: Any, minval: Any, maxval: Any, seed: Source = None, dtype: DType = t.F32
) -> Tensor:
    shape = _covering(shape, minval, maxval)
    if dtype.is_integer:
        return randint(minval, maxval, shape, seed, dtype=dtype)
    return f.add(rand(shape, dtype=dtype, seed=seed) * (maxval - minval), minval).astype(dtype)


def bernoulli(input: Tensor, p: Any = 0.5, seed: Source = None) -> Tensor:
    """Ones with probability `p`, in the shape and dtype of `input`."""
    return f.less(rand(input.shape, seed=seed), p).astype(input.dtype)


def randperm(n: Any, seed: int = 0, offset: int = 0, dtype: DType = t.I64) -> Tensor:
    """A seed of 0 or -1 means the global stream. `offset` skips that many of its values."""
    (count,) = as_shape(n)
    keys = random.bits((offset + count,), seed if seed > 0 else None)[offset:]
    return apply(ge.SortOrder, keys).astype(dtype)


def shuffle(x: Tensor, seed: Source = None) -> Tensor:
    return x[apply(ge.SortOrder, random.bits(x.shape[:1], seed))]


def gumbel(shape: Shape, seed: Source = None) -> Tensor:
    # A draw of 0 would give an infinity, so it counts as half the least step of `rand`.
    return -f.log(-f.log(f.maximum(rand(shape, seed=seed), 2.0**-25)))


def multinomial(
    input: Tensor, num_samples: int, replacement: bool = True, seed: Source = None
) -> Tensor:
    """Draw positions along the last axis, in proportion to its weights."""
    if (
        input.ndim not in (1, 2)
        or num_samples < 1
        or (not replacement and num_samples > input.shape[-1])
    ):
        raise ValueError(f"cannot draw {num_samples} samples from weights of shape {input.shape}")
    weights = widened(input)
    enough = (weights > 0).sum(-1) >= (1 if replacement else num_samples)
    message = "multinomial needs enough positive weights, and no negative one"
    control.check((weights >= 0).all() & enough.all(), ValueError, message)
    if not replacement:
        order = apply(ge.SortOrder, -(f.log(weights) + gumbel(input.shape, seed)))
        return order[..., :num_samples].astype(t.I32)
    totals = weights.cumsum(-1, t.F64)
    points = rand((*input.shape[:-1], num_samples), dtype=t.F64, seed=seed) * totals[..., -1:]
    return searchsorted(totals, points, out_int32=True, right=True)


def random_categorical(
    logits: Tensor, num_sample: int, seed: int = 0, dtype: DType = t.I64
) -> Tensor:
    """Draw classes for each row of unnormalised log-probabilities."""
    return multinomial(softmax(widened(logits), -1), int(num_sample), seed=seed or None).astype(
        dtype
    )


def gumbel_softmax(logits: Tensor, tau: Any = 1.0, hard: bool = False, dim: int = -1) -> Tensor:
    """With `hard` the result is one-hot, and has the gradient of the soft one."""
    soft = softmax((logits + gumbel(logits.shape).astype(logits.dtype)) / tau, dim)
    if not hard:
        return soft
    axis = normal_axis(dim, soft.ndim)
    order = iota(soft.shape[axis]).reshape((-1, *[1] * (soft.ndim - axis - 1)))
    return (order == soft.argmax(axis, True)) + (soft - apply(ge.StopGradient, soft))


def _dropped(x: Tensor, p: float, training: bool, shared: int, seed: Source = None) -> Tensor:
    """The last `shared` axes are kept or dropped as one."""
    if not 0 <= p <= 1:
        raise ValueError(f"the probability of dropping must be from 0 to 1, got {p}")
    if shared and x.ndim - shared not in (1, 2):
        raise ValueError(
            f"dropout{shared}d needs an input of rank {shared + 1} or {shared + 2}, got shape {x.shape}"
        )
    if not training or p == 0:
        return x.copy()
    return _masked_at_random(x, reserve(x.shape[: x.ndim - shared], seed), p, shared)


@fused
def _masked_at_random(x: Tensor, state: Tensor, p: float, shared: int) -> Tensor:
    kept = uniform_from(state, x.shape[: x.ndim - shared] + (1,) * shared, F32) >= p
    return f.where(kept, x * (1 / (1 - p) if p < 1 else 0), 0)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, seed: Source = None) -> Tensor:
    return _dropped(input, p, training, 0, seed)


def dropout1d(input: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    return _dropped(input, p, training, 1)


def dropout2d(input: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    return _dropped(input, p, training, 2)


def dropout3d(input: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    return _dropped(input, p, training, 3)

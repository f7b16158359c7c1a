"""Random operators. They have PyTorch's distributions, and msir's stream of numbers."""

from collections.abc import Sequence
from math import inf

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import DType, Shape
from msir.dialects.ge.shapes import broadcast
from msir.lowering.importers.torch.operators.sorting import search_sorted, top_k
from msir.lowering.importers.torch.table import Scalar, extents, is_literal, operands, rule, working
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.promotion import as_tensor, widened
from msir.runtime.functions.random import Source, bits, rand, randn
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.control import check
from msir.runtime.tensor.dispatch import apply

Sizes = Sequence[Scalar]

rule("rand")(lambda size, result, source: rand(extents(size), dtype=result, seed=source))
rule("randn")(lambda size, result, source: randn(extents(size), dtype=result, seed=source))
rule("rand_like")(lambda x, result, source: rand(x.shape, dtype=result, seed=source))
rule("randn_like")(lambda x, result, source: randn(x.shape, dtype=result, seed=source))


@rule("random_state", "msir")
def random_state(*, source: Source) -> Tensor:
    """A seed stands for PyTorch's generator state, which only our backward graph reads."""
    return bits((1,), source)


@rule("uniform")
def uniform(x: Tensor, low: float = 0, high: float = 1, *, source: Source) -> Tensor:
    return rand(x.shape, dtype=x.dtype, seed=source) * (high - low) + low


@rule("normal_functional")
def normal(x: Tensor, mean: float = 0, std: float = 1, *, source: Source) -> Tensor:
    return randn(x.shape, dtype=working(x.dtype), seed=source) * std + mean


@rule("exponential")
def exponential(x: Tensor, rate: float = 1, *, source: Source) -> Tensor:
    """Half a step keeps the uniform number above 0, and so the result too."""
    return -f.log1p(-(rand(x.shape, dtype=t.F64, seed=source) + 2.0**-54)) / rate


@rule("randint.low")
def integers(low: Scalar, high: Scalar, size: Sizes, *, source: Source) -> Tensor:
    offsets = bits(extents(size), source) % as_tensor(high - low, t.U64)
    return offsets.astype(t.I64) + as_tensor(low)


rule("randint")(lambda high, size, source: integers(0, high, size, source=source))
rule("randint_like")(lambda x, high, source: integers(0, high, x.shape, source=source))
rule("randint_like.low_dtype")(lambda x, a, b, source: integers(a, b, x.shape, source=source))


@rule("randperm")
def permutation(count: Scalar, *, source: Source) -> Tensor:
    return apply(ge.SortOrder, bits(extents([count]), source))


def _succeeds(shape: Shape, chance: Scalar, source: Source) -> Tensor:
    return rand(shape, seed=source) < as_tensor(chance, t.F32)


rule("bernoulli")(lambda chances, source: _succeeds(chances.shape, chances, source))
rule("bernoulli.p bernoulli.Tensor")(lambda x, p=0.5, *, source: _succeeds(x.shape, p, source))


def _thinned(x: Tensor, is_kept: Tensor, p: Scalar) -> Tensor:
    """A product, unlike a select, keeps a NaN, as PyTorch does."""
    wide = widened(x)
    return wide * (is_kept * as_tensor(0 if is_literal(p, 1) else 1 / (1 - p), wide.dtype))


@rule("native_dropout")
def dropout_with_mask(x: Tensor, p: Scalar, train: bool = True, *, source: Source) -> list[Tensor]:
    if not train:
        return [x, as_tensor(True).broadcast_to(x.shape)]
    is_kept = _succeeds(x.shape, 1 - p, source)
    return [_thinned(x, is_kept, p), is_kept]


@rule("dropout")
def dropout(x: Tensor, p: Scalar, train: bool, *, source: Source) -> Tensor:
    return dropout_with_mask(x, p, train and not is_literal(p, 0), source=source)[0]


@rule("feature_dropout")
def drop_channels(x: Tensor, p: Scalar, train: bool, *, source: Source) -> Tensor:
    shape = (*x.shape[:2], *[1] * (x.ndim - 2))
    return _thinned(x, _succeeds(shape, 1 - p, source), p) if train else x


@rule("normal.Tensor_float normal.float_Tensor normal.Tensor_Tensor")
def normal_around(mean: Scalar, std: Scalar = 1, *, result: DType, source: Source) -> Tensor:
    centre, spread = operands(result, mean, std)
    return centre + spread * randn(
        broadcast(centre.shape, spread.shape), dtype=centre.dtype, seed=source
    )


@rule("multinomial")
def multinomial(x: Tensor, count: int, replacement: bool = False, *, source: Source) -> Tensor:
    are_valid = ((x >= 0) & (x < inf)).all() & (x > 0).any(-1).all()
    check(are_valid, ValueError, "the weights must be finite, not negative, and not all 0")
    if not replacement or is_literal(count, 1):
        # The order in which independent exponential clocks with these rates ring.
        return top_k(x.astype(t.F64) / exponential(x, source=source), count)[1]
    totals = apply(ge.Cumsum, x.astype(t.F64), -1)
    points = rand((*x.shape[:-1], count), dtype=t.F64, seed=source) * totals[..., -1:]
    return search_sorted(totals, points, right=True)

"""Rules for the ATen operators that msir's operator library has as whole algorithms."""

from collections.abc import Sequence
from typing import Any

from msir import mint, ops
from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.lowering.importers.torch.table import Scalar, operands, rule
from msir.runtime.functions.creation import ones, zeros
from msir.runtime.functions.dynamic import unbounded_extent
from msir.runtime.functions.promotion import as_tensor
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.control import check
from msir.runtime.tensor.dispatch import apply

rule("erfinv")(lambda x, result: ops.erfinv(*operands(result, x)))
rule("histc")(lambda x, bins=100, min=0, max=0: ops.histc(x, bins, min, max))


@rule("bincount")
def count_values(x: Tensor, weights: Tensor | None = None, minlength: Scalar = 0) -> Tensor:
    bins = x.astype(t.I64)
    check(bins >= 0, ValueError, "bincount needs integers that are not negative")
    count = unbounded_extent(ops.maximum(bins.amax(initial=-1) + 1, as_tensor(minlength)))
    terms = ones(x.shape, t.I64) if weights is None else weights.astype(t.F64)
    return apply(ge.TensorScatterAdd, zeros(count, terms.dtype), bins[:, None], terms)


def _as_asked(found: Sequence[Tensor], return_inverse: bool, return_counts: bool) -> list[Tensor]:
    """What is not asked for is empty."""
    wanted = True, return_inverse, return_counts
    return [y if is_wanted else zeros(0, t.I64) for y, is_wanted in zip(found, wanted)]


@rule("_unique2")
def unique(
    x: Tensor, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False
) -> list[Tensor]:
    """The result is in order even where `sorted` would allow any."""
    return _as_asked(mint.unique(x, True, True, True), return_inverse, return_counts)


@rule("unique_dim")
def unique_slices(
    x: Tensor,
    dim: int,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
) -> Any:
    """On the CPU, PyTorch gives all three results whatever is asked for."""
    return mint.unique(x, True, True, True, dim)


@rule("unique_consecutive")
def unique_runs(
    x: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    found = ops.unique_consecutive(x, True, True, dim)
    return _as_asked(found, return_inverse, return_counts) if dim is None else found

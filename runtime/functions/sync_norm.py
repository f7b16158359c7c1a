"""Batch normalisation with the statistics of all processes."""

from msir.dialects import ge
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.collectives import all_reduce
from msir.runtime.functions.promotion import as_tensor, widened
from msir.runtime.functions.shape import concat
from msir.runtime.functions.windows import per_channel
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply


def normalised_together(x: Tensor, eps: float, group: str) -> tuple[Tensor, Tensor, Tensor]:
    """`x` normalised, with the mean and the unbiased variance. The batches may differ in size."""
    wide, axes = widened(x), (0, *range(2, x.ndim))
    own_count = as_tensor(x.size // x.shape[1]).astype(wide.dtype).reshape(1)
    totals = all_reduce(concat([wide.sum(axes), own_count]), "sum", group)
    count = apply(ge.StopGradient, totals[-1])
    mean = totals[:-1] / count
    centred = wide - per_channel(mean, x)
    squares = all_reduce((centred * centred).sum(axes), "sum", group)
    y = centred / per_channel(f.sqrt(squares / count + eps), x)
    return y, mean, squares / f.maximum(count - 1, 1)

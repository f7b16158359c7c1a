"""Poolings over one to three axes."""

from math import prod
from typing import Any

from msir.dialects.dtypes import Shape
from msir.lowering.importers.torch.operators.convolution import on_both_sides, per_axis
from msir.lowering.importers.torch.operators.scattering import scatter_flat
from msir.lowering.importers.torch.table import pullback, rule
from msir.runtime.functions import pooling
from msir.runtime.functions.creation import full, iota
from msir.runtime.functions.promotion import widened
from msir.runtime.tensor import Tensor


def _register_max_pool(count: int) -> None:
    def pooled(
        x: Tensor,
        kernel: Shape,
        stride: Shape = (),
        padding: Shape = (0,),
        dilation: Shape = (1,),
        ceil_mode: bool = False,
        *,
        with_indices: bool = False,
    ) -> Any:
        sizes, strides, dilations = (
            per_axis(n, count) for n in (kernel, stride or kernel, dilation)
        )
        pads = on_both_sides(padding, count)
        return pooling.max_pool(x, sizes, strides, pads, dilations, ceil_mode, with_indices)

    def with_indices(x: Tensor, *options: Any) -> list[Tensor]:
        """The values are found apart from the indices, which are mostly unused."""
        return [pooled(x, *options), pooled(x, *options, with_indices=True)[1]]

    def adaptive(x: Tensor, size: Shape) -> Any:
        return pooling.adaptive_max_pool(x, per_axis(size, count), count, return_indices=True)

    def backward(dy: Tensor, x: Tensor, *options: Any) -> Tensor:
        planes = x.shape[:-count]
        starts = iota(prod(planes)).reshape((*planes, *[1] * count)) * prod(x.shape[-count:])
        return scatter_flat(full(x.shape, 0, widened(dy).dtype), starts + options[-1], dy, "add")

    rule(f"max_pool{count}d")(pooled)
    rule(f"max_pool{count}d_with_indices")(with_indices)
    rule(f"adaptive_max_pool{count}d")(adaptive)
    if count > 1:
        rule(f"max_pool{count}d_with_indices_backward adaptive_max_pool{count}d_backward")(backward)


def _register_average_pool(count: int) -> None:
    def pooled(
        x: Tensor, kernel: Shape, stride: Shape = (), padding: Shape = (0,), *options: Any
    ) -> Tensor:
        sizes, strides = per_axis(kernel, count), per_axis(stride or kernel, count)
        return pooling.avg_pool(widened(x), sizes, strides, on_both_sides(padding, count), *options)

    def backward(dy: Tensor, x: Tensor, *options: Any) -> Tensor:
        return pullback(lambda x: pooled(x, *options), dy, x)[0]

    def adaptive(x: Tensor, size: Shape) -> Tensor:
        return pooling.adaptive_avg_pool(x, per_axis(size, count), count)

    def adaptive_backward(dy: Tensor, x: Tensor) -> Tensor:
        return pullback(lambda x: adaptive(x, dy.shape[-count:]), dy, x)[0]

    rule(f"avg_pool{count}d")(pooled)
    rule(f"adaptive_avg_pool{count}d")(adaptive)
    if count > 1:
        rule(f"avg_pool{count}d_backward")(backward)
        rule(f"_adaptive_avg_pool{count}d")(adaptive)
        rule(f"_adaptive_avg_pool{count}d_backward")(adaptive_backward)


for _count in (1, 2, 3):
    _register_max_pool(_count)
    _register_average_pool(_count)

"""Convolutions over one to three spatial axes, channels first."""

from typing import Any

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Shape
from msir.dialects.symbolic import ceil_div, depends_on_data, maximum, minimum
from msir.runtime.functions.dynamic import at_least
from msir.runtime.functions.promotion import promote
from msir.runtime.functions.shape import pad
from msir.runtime.functions.windows import Pads, check_rank, per_channel
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.fusion import fused


def _attributes(strides: Shape, pads: Pads, dilations: Shape, groups: int) -> dict[str, Any]:
    return {
        "strides": (1, 1, *strides),
        "pads": (*pads[0], *pads[1]),
        "dilations": (1, 1, *dilations),
        "groups": groups,
        "data_format": "NCHW",
    }


def _geometry(strides: Shape, pads: Pads, dilations: Shape, groups: int) -> dict[str, Any]:
    sides = [cells for pair in pads for cells in pair]
    return {"strides": strides, "pads": sides, "dilations": dilations, "groups": groups}


def _biased(y: Tensor, bias: Tensor | None) -> Tensor:
    return y if bias is None else y + per_channel(bias.astype(y.dtype), y)


def _operands(
    x: Tensor, weight: Tensor, count: int, groups: int, transposed: bool
) -> tuple[Tensor, Tensor]:
    check_rank(x, count, f"a {count}-D convolution")
    if (
        weight.ndim != x.ndim
        or groups < 1
        or weight.shape[0] % groups
        or x.shape[1] != (weight.shape[0] if transposed else weight.shape[1] * groups)
    ):
        raise ValueError(
            f"a weight of shape {weight.shape} does not fit an input of shape {x.shape} in {groups} group(s)"
        )
    x, weight = promote(x, weight)
    return x, weight


@fused
def convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    strides: Shape,
    pads: Pads,
    dilations: Shape,
    groups: int,
) -> Tensor:
    """`weight` is (outputs, inputs of a group, *window)."""
    count = len(strides)
    x, weight = _operands(x, weight, count, groups, transposed=False)
    if count == 1:
        lifted = x.expand_dims(2), weight.expand_dims(2)
        y = convolve(*lifted, bias, (1, *strides), [(0, 0), *pads], (1, *dilations), groups)
        return y.squeeze(2)
    if count == 2 and x.dtype in t.FLOAT:
        bias = None if bias is None else bias.astype(t.F32 if x.dtype is t.BF16 else x.dtype)
        return apply(ge.Conv2D, x, weight, bias, **_attributes(strides, pads, dilations, groups))
    cuts = [(minimum(before, 0), minimum(after, 0)) for before, after in pads]
    added = [(maximum(before, 0), maximum(after, 0)) for before, after in pads]
    x = pad(x, [(0, 0), (0, 0), *cuts])
    return _biased(
        apply(ge.Convolve, x, weight, **_geometry(strides, added, dilations, groups)), bias
    )


@fused
def convolve_transposed(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    strides: Shape,
    pads: Pads,
    dilations: Shape,
    groups: int,
) -> Tensor:
    """`weight` is (inputs, outputs of a group, *window).

    `pads` are cut off the cells that the windows reach. A negative count adds cells.
    """
    count = len(strides)
    x, weight = _operands(x, weight, count, groups, transposed=True)
    if count == 1:
        lifted = x.expand_dims(2), weight.expand_dims(2)
        return convolve_transposed(
            *lifted, bias, (1, *strides), [(0, 0), *pads], (1, *dilations), groups
        ).squeeze(2)
    cuts = [(max(before, 0), max(after, 0)) for before, after in pads]
    firsts = [
        (size - 1) * dilation + 1 - sum(cut)
        for size, dilation, cut in zip(weight.shape[2:], dilations, cuts)
    ]
    for axis, (first, stride) in enumerate(zip(firsts, strides), 2):
        if depends_on_data(x.shape[axis]):
            least = 1 + max(ceil_div(1 - first, stride), 0)
            x = at_least(x, axis, least, "a transposed convolution")
    extents = tuple(
        (n - 1) * stride + first for n, stride, first in zip(x.shape[2:], strides, firsts)
    )
    if any(extent < 1 for extent in extents):
        raise ValueError(f"a padding of {list(pads)} leaves nothing of the result")
    if count == 2 and x.dtype.is_float:
        shape = (x.shape[0], weight.shape[1] * groups, *extents)
        attributes = _attributes(strides, cuts, dilations, groups)
        y = apply(ge.Conv2DBackpropInput, shape, weight, x, **attributes)
    else:
        geometry = _geometry(strides, cuts, dilations, groups)
        y = apply(ge.ConvolveTransposed, x, weight, extents=extents, **geometry)
    added = [(max(-before, 0), max(-after, 0)) for before, after in pads]
    return _biased(pad(y, [(0, 0), (0, 0), *added]), bias)

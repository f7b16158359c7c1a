"""Running sums, products and maxima. Narrow floats accumulate in float64."""

from typing import Any

from msir.dialects import ge
from msir.dialects.dtypes import Array
from msir.dialects.ge.shapes import Axes, normal_axis
from msir.dialects.symbolic import identical
from msir.runtime import support
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.promotion import widened
from msir.runtime.functions.scans import State, prefix_scan
from msir.runtime.operators.axes import positions_along, shifted
from msir.runtime.operators.gathering import flat_positions
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.rules import composite, core_when, gradient, kernel

SCANS: dict[type[ge.Operator], str] = {ge.Cumsum: "add", ge.Cumprod: "mul", ge.RunningMax: "max"}


@kernel(*SCANS)
def scan(node: ge.Node, x: Array, axis: Axes) -> Any:
    reverse = node.attrs.get("reverse", False)
    return support.scan(x, normal_axis(axis, x.ndim), SCANS[node.operator], reverse)


@core_when(ge.Cumsum, ge.Cumprod)
def is_inclusive(exclusive: bool) -> bool:
    return not exclusive


@composite(ge.Cumsum, ge.Cumprod)
def exclusive_scan(node: ge.Node, x: Tensor, axis: Axes, reverse: bool) -> Tensor:
    if identical(x.size, 0):
        return x
    axis, neutral = normal_axis(axis, x.ndim), int(node.operator is ge.Cumprod)
    totals = apply(node.operator, x, axis, reverse=reverse)
    return shifted(totals, axis, -1 if reverse else 1, neutral)


@gradient(ge.Cumsum)
def cumsum_gradient(dy: Tensor, axis: Axes, exclusive: bool, reverse: bool) -> Tensor:
    return apply(ge.Cumsum, dy, axis, exclusive=exclusive, reverse=not reverse)


@gradient(ge.Cumprod)
def cumprod_gradient(dy: Tensor, x: Tensor, axis: Axes, exclusive: bool, reverse: bool) -> Tensor:
    """The product before each element times `s[i] = dy[i] + x[i + 1] * s[i + 1]`.

    Nothing is divided, since an element may be 0.
    """

    def chain(earlier: State, later: State) -> State:
        return earlier[0] * later[0], earlier[1] * later[0] + later[1]

    if identical(x.size, 0):
        return dy
    axis, direction = normal_axis(axis, x.ndim), 1 if reverse else -1
    factors, terms = (widened(z).swapaxes(0, axis)[::direction] for z in (x, dy))
    terms = shifted(terms, 0, 1, 0) if exclusive else terms
    _, sums = prefix_scan(chain, shifted(factors, 0, 1, 1), terms)
    before = apply(ge.Cumprod, widened(x), axis, exclusive=True, reverse=reverse)
    return before * sums[::direction].swapaxes(0, axis)


def last_winners(x: Tensor, axis: int, peaks: Tensor) -> Tensor:
    """Where each running maximum in `peaks` was last reached. Every NaN counts as one."""
    places = f.where((x == peaks) | (x != x), positions_along(x, axis), 0)
    return apply(ge.RunningMax, places, axis)


@gradient(ge.RunningMax)
def running_max_gradient(dy: Tensor, y: Tensor, x: Tensor, axis: Axes) -> Tensor:
    axis = normal_axis(axis, x.ndim)
    places = flat_positions(x.shape, axis, last_winners(x, axis, y)).expand_dims(-1)
    return apply(ge.ScatterNd, places, dy, (x.size,)).reshape(x.shape)

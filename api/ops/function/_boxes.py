"""Bounding boxes, each a row `x0, y0, x1, y1`.

Except in suppression, the corners are pixels of the box, so that its width is `x1 - x0 + 1`.
"""

from collections.abc import Sequence
from math import log

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.symbolic import maximum
from msir.ops.function._elementwise import clamp
from msir.ops.function._loops import State, repeat
from msir.ops.function._sorting import sort, topk
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions import random
from msir.runtime.functions.creation import iota, ones
from msir.runtime.functions.promotion import as_tensor, widened
from msir.runtime.functions.shape import concat, pad, stack
from msir.runtime.tensor import Tensor, control
from msir.runtime.tensor.dispatch import apply

__all__ = ["bounding_box_decode", "bounding_box_encode", "check_valid", "choice_with_mask", "iou"]

_BLOCK = 64
"""How many boxes suppress the others in one step."""


def checked_rows(name: str, x: Tensor, width: int = 4) -> Tensor:
    """`x` in at least single precision, since the areas of boxes overflow float16."""
    if x.ndim != 2 or x.shape[1] != width:
        raise ValueError(f"{name} must have the shape (n, {width}), got {x.shape}")
    if not x.dtype.is_float:
        raise TypeError(f"{name} must be floats, got {x.dtype}")
    return widened(x)


def _areas(rows: Tensor, columns: Tensor, extra: int) -> tuple[Tensor, Tensor, Tensor]:
    """The areas of the boxes `rows`, of the boxes `columns`, and of the overlap of each pair."""
    a, b = [rows[:, at, None] for at in range(4)], [columns[:, at] for at in range(4)]
    width, height = (
        f.maximum(f.minimum(a[at + 2], b[at + 2]) - f.maximum(a[at], b[at]) + extra, 0)
        for at in (0, 1)
    )
    first, second = ((x1 - x0 + extra) * (y1 - y0 + extra) for x0, y0, x1, y1 in (a, b))
    return first, second, width * height


def iou(anchor_boxes: Tensor, gt_boxes: Tensor, mode: str = "iou") -> Tensor:
    """A row for each of `gt_boxes`: its overlaps over the unions, or for "iof" over its own area."""
    if mode not in ("iou", "iof"):
        raise ValueError(f"mode must be 'iou' or 'iof', got {mode!r}")
    truth, anchor, shared = _areas(
        checked_rows("gt_boxes", gt_boxes), checked_rows("anchor_boxes", anchor_boxes), 1
    )
    whole = truth + anchor - shared if mode == "iou" else truth
    return apply(ge.StopGradient, shared / (whole + 1e-10)).astype(anchor_boxes.dtype)


def nms_with_mask(bboxes: Tensor, iou_threshold: float) -> tuple[Tensor, Tensor, Tensor]:
    """The boxes by falling score, which is their fifth column, their new places, and which stay.

    A box stays unless it overlaps, by more than the threshold, a better one that stays.
    """
    wide = apply(ge.StopGradient, checked_rows("bboxes", bboxes, 5))
    _, order = sort(wide[:, 4], descending=True)
    boxes, count = wide[order], wide.shape[0]
    places = iota(count)

    def suppress(block: Tensor, is_kept: Tensor) -> State:
        # The last block repeats the last box, which comes before no other.
        members = f.minimum(block * _BLOCK + iota(_BLOCK), count - 1)
        first, second, shared = _areas(boxes[members], boxes, 0)
        beats = (shared / (first + second - shared) > iou_threshold) & (members[:, None] < places)
        inner, candidates = beats[:, members], is_kept[members]

        def settle(state: State) -> State:
            """Each pass fixes at least the next member's fate, and usually that of all."""
            following = candidates & ~(inner & state[0][:, None]).any(0)
            return following, (following != state[0]).any()

        stays, _ = control.while_loop(lambda state: state[1], settle, (candidates, as_tensor(True)))
        return (is_kept & ~(beats & stays[:, None]).any(0),)

    (is_kept,) = repeat(-(-count // _BLOCK), suppress, ones(count, t.BOOL))
    return boxes.astype(bboxes.dtype), places.astype(t.I32), is_kept


def _centres_and_sizes(name: str, boxes: Tensor, like: Tensor) -> tuple[Tensor, Tensor]:
    boxes = checked_rows(name, boxes)
    if boxes.shape != like.shape:
        raise ValueError(f"needs as many anchors as boxes, got {boxes.shape} and {like.shape}")
    return (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2] + 1


def _per_column(name: str, values: Sequence[float], like: Tensor) -> Tensor:
    if len(values) != 4:
        raise ValueError(f"{name} must be 4 numbers, got {values}")
    return as_tensor(values, like.dtype)


def bounding_box_encode(
    anchor_box: Tensor,
    groundtruth_box: Tensor,
    means: Sequence[float] = (0.0, 0.0, 0.0, 0.0),
    stds: Sequence[float] = (1.0, 1.0, 1.0, 1.0),
) -> Tensor:
    """R-CNN's deltas from each anchor to its box: the shift in anchor sizes, and the log scale."""
    centre, size = _centres_and_sizes("anchor_box", anchor_box, groundtruth_box)
    to_centre, to_size = _centres_and_sizes("groundtruth_box", groundtruth_box, anchor_box)
    deltas = concat([(to_centre - centre) / size, f.log(to_size / size)], 1)
    deltas = (deltas - _per_column("means", means, deltas)) / _per_column("stds", stds, deltas)
    return apply(ge.StopGradient, deltas).astype(anchor_box.dtype)


def bounding_box_decode(
    anchor_box: Tensor,
    deltas: Tensor,
    max_shape: Sequence[int],
    means: Sequence[float] = (0.0, 0.0, 0.0, 0.0),
    stds: Sequence[float] = (1.0, 1.0, 1.0, 1.0),
    wh_ratio_clip: float = 0.016,
) -> Tensor:
    """The inverse of `bounding_box_encode`, clipped to an image of the height and width `max_shape`."""
    centre, size = _centres_and_sizes("anchor_box", anchor_box, deltas)
    deltas = widened(deltas) * _per_column("stds", stds, size) + _per_column("means", means, size)
    most, (height, width) = abs(log(wh_ratio_clip)), max_shape
    centre = centre + size * deltas[:, :2]
    reach = (size * f.exp(clamp(deltas[:, 2:], -most, most)) - 1) / 2
    corner = as_tensor([width, height] * 2, size.dtype)
    boxes = f.minimum(f.maximum(concat([centre - reach, centre + reach], 1), 0), corner)
    return apply(ge.StopGradient, boxes).astype(anchor_box.dtype)


def check_valid(bboxes: Tensor, img_metas: Tensor) -> Tensor:
    """Which boxes lie inside an image, whose `img_metas` are its height, its width and a scale."""
    boxes = checked_rows("bboxes", bboxes)
    if img_metas.shape != (3,):
        raise ValueError(f"img_metas must be a height, a width and a scale, got {img_metas.shape}")
    height, width, scale = widened(img_metas)
    fits = (boxes[:, 2] <= width * scale - 1) & (boxes[:, 3] <= height * scale - 1)
    return (boxes[:, :2] >= 0).all(1) & fits


def choice_with_mask(
    input_x: Tensor, count: int = 256, seed: int | None = None
) -> tuple[Tensor, Tensor]:
    """The indices of `count` true elements, drawn without replacement, and which rows are real.

    If there are too few, rows of zeros follow them.
    """
    if input_x.dtype is not t.BOOL:
        raise TypeError(f"choice_with_mask needs a Bool Tensor, got {input_x.dtype}")
    if not input_x.ndim or count < 1:
        raise ValueError(f"cannot choose {count} elements from the shape {input_x.shape}")
    keys = f.where(input_x.flatten(), random.rand(input_x.size, dtype=t.F64, seed=seed), -1)
    keys, places = topk(pad(keys, [(0, maximum(count - input_x.size, 0))], -1), count)
    places, index = f.where(keys >= 0, places, 0), []
    for extent in reversed(input_x.shape):
        index.append(places % maximum(extent, 1))
        places = places // maximum(extent, 1)
    return stack(index[::-1], 1), keys >= 0

"""Primitives for object detection."""

from collections.abc import Sequence
from typing import Any

from msir.ops import function as ops
from msir.ops.function._boxes import nms_with_mask
from msir.ops.function._regions import roi_align
from msir.ops.operations._plain import plain, stream
from msir.ops.primitive import Primitive
from msir.runtime.tensor import Tensor

__all__ = [
    "IOU", "BoundingBoxDecode", "BoundingBoxEncode", "CheckValid", "CropAndResize", "NMSWithMask",
    "ROIAlign", "RandomChoiceWithMask",
]  # fmt: skip

CheckValid = plain("CheckValid", ops.check_valid)


class IOU(Primitive):
    def __init__(self, mode: str = "iou") -> None:
        self.mode = mode

    def __call__(self, anchor_boxes: Tensor, gt_boxes: Tensor) -> Tensor:
        return ops.iou(anchor_boxes, gt_boxes, self.mode)


class NMSWithMask(Primitive):
    """Non-maximum suppression. Gives the boxes by falling score, their new places and a mask."""

    def __init__(self, iou_threshold: float = 0.5) -> None:
        self.iou_threshold = iou_threshold

    def __call__(self, bboxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return nms_with_mask(bboxes, self.iou_threshold)


class BoundingBoxEncode(Primitive):
    def __init__(
        self,
        means: Sequence[float] = (0.0, 0.0, 0.0, 0.0),
        stds: Sequence[float] = (1.0, 1.0, 1.0, 1.0),
    ) -> None:
        self.means, self.stds = tuple(means), tuple(stds)

    def __call__(self, anchor_box: Tensor, groundtruth_box: Tensor) -> Tensor:
        return ops.bounding_box_encode(anchor_box, groundtruth_box, self.means, self.stds)


class BoundingBoxDecode(Primitive):
    def __init__(
        self,
        max_shape: Sequence[int],
        means: Sequence[float] = (0.0, 0.0, 0.0, 0.0),
        stds: Sequence[float] = (1.0, 1.0, 1.0, 1.0),
        wh_ratio_clip: float = 0.016,
    ) -> None:
        self.max_shape, self.means, self.stds = tuple(max_shape), tuple(means), tuple(stds)
        self.wh_ratio_clip = wh_ratio_clip

    def __call__(self, anchor_box: Tensor, deltas: Tensor) -> Tensor:
        return ops.bounding_box_decode(
            anchor_box, deltas, self.max_shape, self.means, self.stds, self.wh_ratio_clip
        )


class RandomChoiceWithMask(Primitive):
    def __init__(self, count: int = 256, seed: int = 0, seed2: int = 0) -> None:
        self.count, self.seed, self.seed2 = count, seed, seed2

    def __call__(self, input_x: Tensor) -> tuple[Tensor, Tensor]:
        return ops.choice_with_mask(input_x, self.count, stream(self.seed, self.seed2))


class ROIAlign(Primitive):
    """With a `roi_end_mode` of 1, a region includes the pixel at its far corner."""

    def __init__(
        self,
        pooled_height: int,
        pooled_width: int,
        spatial_scale: float,
        sample_num: int = 2,
        roi_end_mode: int = 1,
    ) -> None:
        if min(pooled_height, pooled_width) < 1 or roi_end_mode not in (0, 1):
            raise ValueError(
                "ROIAlign needs a positive size and a roi_end_mode of 0 or 1, "
                f"got {pooled_height, pooled_width} and {roi_end_mode}"
            )
        self.pooled_height, self.pooled_width = pooled_height, pooled_width
        self.spatial_scale, self.sample_num = spatial_scale, sample_num
        self.roi_end_mode = roi_end_mode

    def __call__(self, features: Tensor, rois: Tensor) -> Tensor:
        sizes = (self.pooled_height, self.pooled_width)
        return roi_align(
            features, rois, sizes, self.spatial_scale, self.sample_num, self.roi_end_mode
        )


class CropAndResize(Primitive):
    def __init__(self, method: str = "bilinear", extrapolation_value: float = 0.0) -> None:
        self.method, self.extrapolation_value = method, extrapolation_value

    def __call__(self, x: Tensor, boxes: Tensor, box_index: Tensor, crop_size: Any) -> Tensor:
        return ops.crop_and_resize(
            x, boxes, box_index, crop_size, self.method, self.extrapolation_value
        )

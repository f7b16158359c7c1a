"""The arguments that convolutions and poolings share."""

from typing import Any

from msir.dialects.ge.shapes import same_padding


def pair(value: Any, name: str) -> tuple[int, int]:
    height, width = (value, value) if isinstance(value, int) else value
    if min(height, width) < 1:
        raise ValueError(f"{name} must be positive, got {value}")
    return height, width


def check_padding(pad_mode: str, padding: Any, data_format: str) -> str:
    if data_format not in ("NCHW", "NHWC"):
        raise ValueError(f"data_format must be NCHW or NHWC, got {data_format!r}")
    if pad_mode.lower() not in ("same", "valid", "pad"):
        raise ValueError(f"pad_mode must be same, valid or pad, got {pad_mode!r}")
    if pad_mode.lower() != "pad" and any([padding] if isinstance(padding, int) else padding):
        raise ValueError(f"a padding of {padding} needs pad_mode='pad'")
    return pad_mode.lower()


def pads(pad_mode: str, padding: Any, *geometry: tuple[int, ...]) -> tuple[int, ...]:
    """Top, bottom, left and right. `geometry` is the extents, sizes, strides and dilations."""
    if pad_mode == "same":
        return tuple(side for both in map(same_padding, *geometry) for side in both)
    sides = (padding,) if isinstance(padding, int) else tuple(padding)
    return tuple(side for side in sides for _ in range(4 // len(sides)))


def per_axis(values: tuple[int, int], data_format: str) -> tuple[int, ...]:
    return (1, 1, *values) if data_format == "NCHW" else (1, *values, 1)

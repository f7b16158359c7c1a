"""The arguments that convolutions and poolings share."""

from typing import Any

from msir.dialects.ge.shapes import permutation
from msir.nn import _checks
from msir.runtime.tensor import Tensor


def checked_mode(pad_mode: str, padding: Any) -> str:
    _checks.one_of(("same", "valid", "pad"), pad_mode=pad_mode.lower())
    sides = padding if isinstance(padding, tuple | list) else [padding]
    _checks.not_negative(padding=min(sides))
    if pad_mode.lower() != "pad" and any(sides):
        raise ValueError(f"a padding of {padding} needs pad_mode='pad'")
    return pad_mode.lower()


def channels_first(x: Tensor, data_format: str) -> Tensor:
    return x.transpose(permutation("NHWC", "NCHW")) if data_format == "NHWC" else x


def in_format(x: Tensor, data_format: str) -> Tensor:
    """The inverse of `channels_first`."""
    return x.transpose(permutation("NCHW", "NHWC")) if data_format == "NHWC" else x

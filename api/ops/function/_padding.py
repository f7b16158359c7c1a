"""Adding cells round the edges of a Tensor."""

from typing import Any

from msir.dialects.symbolic import maximum
from msir.runtime.functions import shape as shapes
from msir.runtime.functions.creation import as_shape
from msir.runtime.functions.promotion import as_tensor
from msir.runtime.tensor import Tensor

__all__ = ["mirror_pad", "pad"]

_NUMPY_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def pad(input_x: Tensor, padding: Any, mode: str = "constant", value: Any = None) -> Tensor:
    """`padding` gives the cells before and after the last axis, then the one before it, and so on."""
    sides = as_shape(padding)
    if len(sides) % 2 or len(sides) > 2 * input_x.ndim:
        raise ValueError(
            f"padding needs a pair for each of the last axes of shape {input_x.shape}, got {sides}"
        )
    pads = [(0, 0)] * (input_x.ndim - len(sides) // 2) + list(zip(sides[::2], sides[1::2]))[::-1]
    if mode == "constant":
        fill = as_tensor(0 if value is None else value, input_x.dtype)
        return shapes.pad(input_x, pads, fill.reshape(()))
    if mode not in _NUMPY_MODES:
        raise ValueError(f"mode must be constant, reflect, replicate or circular, got {mode!r}")
    if value is not None:
        raise ValueError(f"mode {mode!r} takes no value")
    if mode == "reflect" and any(
        maximum(*pair) >= maximum(n, 1) for pair, n in zip(pads, input_x.shape)
    ):
        raise ValueError(f"cannot reflect {sides} cells of shape {input_x.shape}")
    return shapes.pad_from_edges(input_x, pads, _NUMPY_MODES[mode])


def mirror_pad(input_x: Tensor, paddings: Any, mode: str) -> Tensor:
    """`paddings` has a pair for each axis. SYMMETRIC repeats the edge, and REFLECT does not."""
    if mode not in ("REFLECT", "SYMMETRIC"):
        raise ValueError(f"mode must be REFLECT or SYMMETRIC, got {mode!r}")
    return shapes.pad_from_edges(input_x, shapes.as_pads(paddings, input_x.ndim), mode.lower())

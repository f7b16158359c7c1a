"""Checks that the inference of several families shares."""

from collections.abc import Collection, Sequence

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Shape, Spec
from msir.dialects.ge.node import Node
from msir.dialects.ge.operator import Operator


class AnyFloat(Operator):
    """An operator that takes every float on each input for which GE lists one."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "accepted" in vars(cls):
            cls.accepted = {
                port: dtypes | t.ANY_FLOAT if dtypes & t.ANY_FLOAT else dtypes
                for port, dtypes in cls.accepted.items()
            }


def check_count(x: Sequence[Spec], count: int) -> None:
    if count != len(x) or not x:
        raise ValueError(f"needs N = {count} inputs for 'x', and at least one, got {len(x)}")


def check_shape(what: str, found: Shape, expected: Shape) -> None:
    if found != expected:
        raise ValueError(f"needs '{what}' of shape {expected}, got {found}")


def check_rank(what: str, shape: Shape, least: int) -> None:
    if len(shape) < least:
        raise ValueError(f"needs '{what}' of rank {least} or more, got shape {shape}")


def check_choice(what: str, found: object, choices: Collection[object]) -> None:
    if found not in choices:
        raise ValueError(f"needs '{what}' to be one of {', '.join(map(str, choices))}, got {found}")


def _format(node: Node, port: str) -> str:
    """A port's format wins over `data_format`. With neither, channels come last."""
    stated = node.formats.get(port, "ND")
    return str(node.attrs.get("data_format", "NHWC")) if stated == "ND" else stated


def layout_of(node: Node, port: str, shape: Shape) -> str:
    """The order of the axes of a batch of images."""
    layout = _format(node, port)
    if layout not in ("NCHW", "NHWC") or len(shape) != 4:
        raise ValueError(f"needs '{port}' of rank 4 in NCHW or NHWC, got {shape} in {layout}")
    return layout


def channel_axis(node: Node, port: str, shape: Shape) -> int:
    """The second axis or the last, whatever the number of spatial axes."""
    layout = _format(node, port)
    check_choice("data_format", layout, ("NCHW", "NHWC", "NCDHW", "NDHWC"))
    check_rank(port, shape, 2)
    return 1 if layout.startswith("NC") else len(shape) - 1

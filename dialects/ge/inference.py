"""Checks shared by the inference rules of several operator families."""

from collections.abc import Collection, Sequence

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Shape, Spec
from msir.dialects.ge.operator import Node, Operator
from msir.dialects.symbolic import require_shape

IMAGE_PORTS = (
    *("x", "x1", "x2", "input", "orig_input", "orig_output", "original_image"),
    *("grad", "grads", "input_grad", "out_backprop", "y_backprop"),
)
"""In an operator that cares about layout, the ports of these names share one."""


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
    if not require_shape(found, expected):
        raise ValueError(f"needs '{what}' of shape {expected}, got {found}")


def check_rank(what: str, shape: Shape, least: int) -> None:
    if len(shape) < least:
        raise ValueError(f"needs '{what}' of rank {least} or more, got shape {shape}")


def check_choice(what: str, found: object, choices: Collection[object]) -> None:
    if found not in choices:
        raise ValueError(f"needs '{what}' to be one of {', '.join(map(str, choices))}, got {found}")


def format_of(node: Node, port: str) -> str:
    """The format of `port`: its own or another image's, else `data_format`, else NHWC."""
    stated = {
        format: name
        for name, format in node.formats.items()
        if format != "ND" and (name == port or name in IMAGE_PORTS)
    }
    if len(stated) > 1:
        found = " and ".join(f"'{name}' is {format}" for format, name in stated.items())
        raise ValueError(f"needs its images in one format, but {found}; insert a TransData")
    return str(next(iter(stated), node.attrs.get("data_format", "NHWC")))


def layout_of(node: Node, port: str, shape: Shape) -> str:
    """The order of the axes of a batch of images."""
    layout = format_of(node, port)
    if layout not in ("NCHW", "NHWC") or len(shape) != 4:
        raise ValueError(f"needs '{port}' of rank 4 in NCHW or NHWC, got {shape} in {layout}")
    return layout


def channel_axis(node: Node, port: str, shape: Shape) -> int:
    """The channel axis, which is the second or the last for any number of spatial axes."""
    layout = format_of(node, port)
    check_choice("data_format", layout, ("NCHW", "NHWC", "NCDHW", "NDHWC"))
    check_rank(port, shape, 2)
    return 1 if layout.startswith("NC") else len(shape) - 1

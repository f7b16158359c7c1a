"""Operators that put a border round a tensor."""

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Spec
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.inference import check_choice
from msir.dialects.ge.operator import Node, Operator
from msir.dialects.ge.prototype import Attr, Input, OptionalInput, Output
from msir.dialects.ge.shapes import extent_array
from msir.dialects.symbolic import known_at_most, maximum, minimum

__all__ = ["Pad", "PadV3"]


class Padding(Operator):
    also = t.ORDINARY

    @staticmethod
    def padded(node: Node, x: Spec) -> Spec:
        pairs = Padding.pairs(node, x.ndim)
        cuts = [minimum(before, 0) + minimum(after, 0) for before, after in pairs]
        if any(extent + cut < 0 for extent, cut in zip(x.shape, cuts)):
            raise ValueError(f"cannot cut {pairs} off shape {x.shape}")
        return x.reshaped([n + sum(pair) for n, pair in zip(x.shape, pairs)])

    @staticmethod
    def pairs(node: Node, rank: int) -> list[tuple[int, int]]:
        """The cells before and after each axis."""
        counts = extent_array(node.inputs["paddings"]).ravel().tolist()
        if len(counts) != 2 * rank:
            raise ValueError(
                f"needs two 'paddings' for each of {rank} axes, got {node.inputs['paddings']}"
            )
        if node.attrs.get("paddings_contiguous", True):
            return list(zip(counts[::2], counts[1::2]))
        return list(zip(counts[:rank], counts[rank:]))


class Pad(Padding):
    """`x` with zeros before and after each axis. A negative count cuts cells off."""

    inputs = (Input("x", t.BASIC), Input("paddings", t.INDEX, static=True))
    outputs = (Output("y", t.BASIC),)

    infer = staticmethod(Padding.padded)


class PadV3(Padding):
    """Pad, filling with `constant_values`, or in `mode` "reflect" or "edge".

    Without `paddings_contiguous`, all counts before come first, and then all counts after.
    """

    inputs = (
        Input("x", t.BASIC),
        Input("paddings", t.INDEX, static=True),
        OptionalInput("constant_values", t.BASIC),
    )
    outputs = (Output("y", t.BASIC),)
    attrs = (Attr("mode", Kind.STRING, "constant"), Attr("paddings_contiguous", Kind.BOOL, True))
    agree = ("x", "constant_values")

    @staticmethod
    def infer(node: Node, x: Spec, constant_values: Spec | None, mode: str) -> Spec:
        check_choice("mode", mode, ("constant", "reflect", "edge"))
        if constant_values is not None and (constant_values.size != 1 or mode != "constant"):
            raise ValueError("takes one element for 'constant_values', and only in mode constant")
        for extent, pair in zip(x.shape, Padding.pairs(node, x.ndim)):
            needed = {"constant": 0, "reflect": maximum(*pair) + 1, "edge": 1}[mode]
            if not known_at_most(needed, extent) and maximum(*pair) > 0 and extent < needed:
                raise ValueError(f"cannot pad an axis of extent {extent} by {pair} in mode {mode}")
        return Padding.padded(node, x)

"""Communication between processes. A rank counts within the operator's `group`."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from xdsl.irdl import traits_def

from msir.dialects import dtypes as t
from msir.dialects.dtypes import DType, Shape, Spec
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.operator import Operator
from msir.dialects.ge.prototype import (
    Attr,
    DynamicInput,
    DynamicOutput,
    Input,
    OptionalInput,
    Output,
)
from msir.dialects.symbolic import require_equal

__all__ = [
    "Collective",
    "HcomAllGather",
    "HcomAllReduce",
    "HcomAllReduceDone",
    "HcomAllReduceStart",
    "HcomAllToAll",
    "HcomBarrier",
    "HcomBroadcast",
    "HcomReceive",
    "HcomReduce",
    "HcomReduceScatter",
    "HcomSend",
]

_NUMBER = t.INTEGER | t.FLOATING | {t.BF16}
_GROUP, _REDUCTION = Attr("group", Kind.STRING), Attr("reduction", Kind.STRING)
_RANK_SIZE, _ROOT = Attr("rank_size", Kind.INT), Attr("root_rank", Kind.INT)
_TAG, _FUSION_ID = Attr("sr_tag", Kind.INT), Attr("fusion_id", Kind.INT, -1)
_FIELDS = {"group": "group", "reduction": "reduction", "sr_tag": "tag"} | dict.fromkeys(
    ("root_rank", "dest_rank", "src_rank"), "peer"
)


class Collective(Operator):
    """An effect: it runs once, in program order, whether or not its results are used."""

    traits = traits_def()
    kind: ClassVar[str]
    """Its name in `loop.collective`."""

    @classmethod
    def request(cls, attrs: Mapping[str, Any]) -> dict[str, Any]:
        """The attributes of its `loop.collective`."""
        return {"kind": cls.kind} | {
            new: attrs[old] for old, new in _FIELDS.items() if old in attrs
        }


def _check_reduction(reduction: str) -> None:
    if reduction not in ("sum", "prod", "min", "max"):
        raise ValueError(f"needs sum, prod, min or max for 'reduction', got {reduction!r}")


def _check_rank(rank: int) -> None:
    if rank < 0:
        raise ValueError(f"needs a rank of 0 or more, got {rank}")


def _check_parts(x: Spec, rank_size: int) -> None:
    if rank_size < 1 or not x.ndim or not require_equal(x.shape[0] % rank_size, 0):
        raise ValueError(f"cannot cut the first axis of shape {x.shape} into {rank_size} parts")


class HcomAllReduce(Collective):
    """The sum, product, least or greatest of every process's `x`.

    With a `fusion` other than 0, `ge-bucket-reductions` may put it into a bucket with others.
    """

    kind = "all_reduce"
    inputs = (Input("x", _NUMBER),)
    outputs = (Output("y", _NUMBER),)
    attrs = (_REDUCTION, _GROUP, Attr("fusion", Kind.INT, 1), _FUSION_ID)

    @staticmethod
    def infer(x: Spec, reduction: str) -> Spec:
        _check_reduction(reduction)
        return x


class HcomReduce(Collective):
    """As HcomAllReduce on the root. The other processes get zeros."""

    kind = "reduce"
    inputs = (Input("x", _NUMBER),)
    outputs = (Output("y", _NUMBER),)
    attrs = (_ROOT, _REDUCTION, _GROUP)

    @staticmethod
    def infer(x: Spec, root_rank: int, reduction: str) -> Spec:
        _check_rank(root_rank)
        _check_reduction(reduction)
        return x


class HcomAllReduceStart(Collective):
    """Begin one HcomAllReduce of all of `x`. The HcomAllReduceDone of the same `bucket` ends it."""

    kind = "start"
    inputs = (DynamicInput("x", _NUMBER),)
    outputs = ()
    attrs = (_REDUCTION, _GROUP, Attr("bucket", Kind.INT))
    portable = False

    @staticmethod
    def infer(x: Sequence[Spec], reduction: str) -> list[Spec]:
        _check_reduction(reduction)
        if len({each.dtype for each in x}) != 1:
            raise TypeError("needs one or more Tensors of one dtype")
        return []

    @classmethod
    def request(cls, attrs: Mapping[str, Any]) -> dict[str, Any]:
        return super().request(attrs) | {"tag": attrs["bucket"]}


class HcomAllReduceDone(Collective):
    """Wait for the HcomAllReduceStart of this `bucket`, whose inputs had these `shapes`."""

    kind = "finish"
    inputs = ()
    outputs = (DynamicOutput("y", _NUMBER),)
    attrs = (
        _GROUP,
        Attr("bucket", Kind.INT),
        Attr("shapes", Kind.LIST_LIST_INT),
        Attr("dtype", Kind.TYPE),
    )
    portable = False

    @staticmethod
    def infer(shapes: Sequence[Shape], dtype: DType) -> list[Spec]:
        return [Spec(tuple(shape), dtype) for shape in shapes]

    @classmethod
    def request(cls, attrs: Mapping[str, Any]) -> dict[str, Any]:
        return super().request(attrs) | {"tag": attrs["bucket"]}


class HcomAllGather(Collective):
    """Every process's `x`, joined along the first axis in the order of the ranks."""

    kind = "all_gather"
    inputs = (Input("x", t.ORDINARY),)
    outputs = (Output("y", t.ORDINARY),)
    attrs = (_RANK_SIZE, _GROUP)

    @staticmethod
    def infer(x: Spec, rank_size: int) -> Spec:
        if rank_size < 1:
            raise ValueError(f"needs a 'rank_size' of 1 or more, got {rank_size}")
        return x.reshaped((rank_size * x.shape[0], *x.shape[1:]) if x.ndim else (rank_size,))


class HcomReduceScatter(Collective):
    """This process's part, along the first axis, of what HcomAllReduce would give."""

    kind = "reduce_scatter"
    inputs = (Input("x", _NUMBER),)
    outputs = (Output("y", _NUMBER),)
    attrs = (_REDUCTION, _GROUP, _RANK_SIZE)

    @staticmethod
    def infer(x: Spec, reduction: str, rank_size: int) -> Spec:
        _check_reduction(reduction)
        _check_parts(x, rank_size)
        return x.reshaped((x.shape[0] // rank_size, *x.shape[1:]))


class HcomBroadcast(Collective):
    """The root's `x`."""

    kind = "broadcast"
    inputs = (DynamicInput("x", t.ORDINARY),)
    outputs = (DynamicOutput("y", t.ORDINARY),)
    attrs = (_ROOT, _GROUP)

    @staticmethod
    def infer(x: Sequence[Spec], root_rank: int) -> list[Spec]:
        _check_rank(root_rank)
        return [*x]


class HcomAllToAll(Collective):
    """Along the first axis, part `i` of the result is this process's part of rank `i`'s `x`."""

    kind = "all_to_all"
    inputs = (Input("x", t.ORDINARY),)
    outputs = (Output("y", t.ORDINARY),)
    attrs = (_GROUP,)

    @staticmethod
    def infer(x: Spec) -> Spec:
        _check_parts(x, 1)
        return x


class HcomSend(Collective):
    """Send `x`, without waiting for it to be received.

    `y` is a zero. A gradient that reaches it receives the gradient of `x` from the other process.
    """

    kind = "send"
    inputs = (Input("x", t.ORDINARY),)
    outputs = (Output("y", t.ORDINARY),)
    attrs = (_GROUP, _TAG, Attr("dest_rank", Kind.INT))
    portable = False

    @staticmethod
    def infer(x: Spec, dest_rank: int) -> Spec:
        _check_rank(dest_rank)
        return x.reshaped(())


class HcomReceive(Collective):
    """What the next HcomSend with this tag sent from `src_rank`.

    The value of `x` is not read. A gradient with respect to it sends that of `y` back.
    """

    kind = "receive"
    inputs = (OptionalInput("x", t.ORDINARY),)
    outputs = (Output("y", t.ORDINARY),)
    attrs = (
        _GROUP,
        _TAG,
        Attr("src_rank", Kind.INT),
        Attr("shape", Kind.LIST_INT),
        Attr("dtype", Kind.TYPE),
    )
    portable = False

    @staticmethod
    def infer(src_rank: int, shape: Shape, dtype: DType) -> Spec:
        _check_rank(src_rank)
        if any(extent < 0 for extent in shape):
            raise ValueError(f"needs a 'shape' without negative extents, got {shape}")
        return Spec(tuple(shape), dtype)


class HcomBarrier(Collective):
    """Wait until every process of the group is here."""

    kind = "barrier"
    inputs = ()
    outputs = ()
    attrs = (_GROUP,)
    portable = False

    @staticmethod
    def infer() -> list[Spec]:
        return []

"""The values of a `vmap`'s items, as its batching rules and its loops handle them."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import OpResult

from msir.dialects import ge
from msir.dialects.dtypes import I32, Shape, Spec
from msir.dialects.symbolic import ceil_div
from msir.runtime.functions.creation import full
from msir.runtime.tensor import Tensor, contents, rules
from msir.runtime.tensor.dispatch import apply

CHUNK_BYTES = 128 << 20
"""What batching may make of an item's intermediate values. More items run in several chunks."""


class Unbatchable(Exception):
    """The items cannot run in lockstep, so the whole function runs as a loop over them."""


class SharedStack(Unbatchable):
    """A stack that may hold shared values had to hold batches. A loop that carries it can retry."""

    def __init__(self, stack: object) -> None:
        self.stack = stack


class Items(NamedTuple):
    """A value for each item: stacked on the first axis if `is_batched`, or else shared by all.

    A batch of stacks is one stack of batches, so they all have the same depth.
    """

    tensor: Tensor
    is_batched: bool = True

    @property
    def shape(self) -> Shape:
        """The shape of one item."""
        return self.tensor.shape[self.is_batched :]

    def stacked(self, count: int) -> Tensor:
        if self.is_batched:
            return self.tensor
        if (item := self.tensor.dtype.item) is None:
            return self.tensor.broadcast_to((count, *self.shape))
        stack = contents(self.tensor)
        if not (isinstance(stack, OpResult) and isinstance(stack.op, ge.StackNew)):
            raise SharedStack(stack)
        return apply(ge.StackNew, shape=(count, *item.shape), dtype=item.dtype)

    def aligned(self, rank: int) -> Tensor:
        """The Tensor, ready to broadcast against a batch of items of that rank."""
        if not self.is_batched or len(self.shape) == rank:
            return self.tensor
        ones = [1] * (rank - len(self.shape))
        return self.tensor.reshape((self.tensor.shape[0], *ones, *self.shape))


def by_rule(node: ge.Node, count: int, specs: Sequence[Spec]) -> list[Items] | None:
    """The results of a node of Items, or None without a rule. `specs` are those of one item."""
    rule = rules.batching.get(node.operator)
    found = rule and node.call(rule, count=count, result=specs[0] if specs else None)
    if isinstance(found, Tensor):
        return [Items(found)]
    return None if found is None else [y if isinstance(y, Items) else Items(y) for y in found]


def first_where(mask: Tensor, values: Sequence[Items]) -> list[Tensor]:
    """Each value of the first item for which `mask` holds, or of the first item if none does."""
    first = apply(ge.ArgMaxV2, mask.astype(I32), 0).reshape(1)
    return [apply(ge.GatherNd, x.tensor, first) if x.is_batched else x.tensor for x in values]


def chunk_size(count: int, item_bytes: int) -> int:
    """How many of `count` items to batch at a time, so that the chunks are about equal."""
    most = max(CHUNK_BYTES // max(item_bytes, 1), 1)
    return ceil_div(count, ceil_div(count, most))


def unfilled(count: int, item: Spec) -> Tensor:
    """Room for `count` items. -0.0 is the additive identity: 0.0 + -0.0 would lose the sign."""
    return full((count, *item.shape), -0.0, item.dtype)


def filled(rows: Tensor, indices: Tensor, items: Tensor) -> Tensor:
    """`rows`, with `items` in places that were unfilled."""
    # The gradient of a scatter-add reads these rows; that of an update would copy all rows.
    operator = ge.TensorScatterAdd if rows.dtype.is_inexact else ge.TensorScatterUpdate
    return apply(operator, rows, indices, items)

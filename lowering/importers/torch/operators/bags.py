"""Sums, means and maxima of bags of embeddings."""

from collections.abc import Sequence
from typing import NamedTuple

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Shape
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.torch.operators.indexing import embedding_backward
from msir.lowering.importers.torch.operators.reduction import norm
from msir.lowering.importers.torch.operators.scattering import scatter_add, scatter_reduce
from msir.lowering.importers.torch.table import rule
from msir.lowering.importers.torch.traced import Traced
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import full, iota
from msir.runtime.functions.promotion import widened
from msir.runtime.functions.shape import pad
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply

_MEAN, _MAX = 1, 2


class _Bags(NamedTuple):
    """The bag of each index, as a column. Padding goes to a spare bag after the last."""

    places: Tensor
    length: int

    @classmethod
    def of(cls, ids: Tensor, offsets: Tensor, count: int, padding_idx: int | None) -> "_Bags":
        starts = offsets.astype(t.I64).expand_dims(1)
        marks = apply(ge.ScatterNd, starts, full(offsets.shape, 1, t.I64), (ids.size + 1,))
        places = f.minimum(apply(ge.Cumsum, marks, 0)[: ids.size] - 1, count)
        is_padding = ids == (-1 if padding_idx is None else padding_idx)
        return cls(f.where(is_padding, count, places).expand_dims(1), count)

    def sum(self, rows: Tensor) -> Tensor:
        return apply(ge.ScatterNd, self.places, rows, (self.length + 1, rows.shape[1]))[
            : self.length
        ]

    def sizes(self) -> Tensor:
        return self.sum(full(self.places.shape, 1, t.I64))

    def spread(self, rows: Tensor) -> Tensor:
        return apply(ge.GatherNd, pad(rows, [(0, 1), (0, 0)]), self.places)

    def extremum(self, rows: Tensor, reduce: str) -> Tensor:
        blank, places = full((self.length + 1, rows.shape[1]), 0, rows.dtype), self.places
        found = scatter_reduce(
            blank, 0, places.broadcast_to(rows.shape), rows, reduce, include_self=False
        )
        return found[: self.length]


def _unused(record: Traced, shape: Shape) -> Tensor:
    """Our backward rules find the bags again, so these results only need their recorded type."""
    return full([n if type(n) is int else like for n, like in zip(record.shape, shape)], 0)


@rule("_embedding_bag _embedding_bag_forward_only embedding_bag.padding_idx")
def bags(
    weight: Tensor,
    ids: Tensor,
    offsets: Tensor,
    by_frequency: bool = False,
    mode: int = 0,
    sparse: bool = False,
    shares: Tensor | None = None,
    has_last_offset: bool = False,
    padding_idx: int | None = None,
    *,
    records: Sequence[Traced],
) -> list[Tensor]:
    """The last result gives the index of each maximum."""
    found = _Bags.of(ids, offsets, offsets.size - has_last_offset, padding_idx)
    rows = widened(apply(ge.GatherNd, weight, ids.expand_dims(1)))
    unused = [_unused(records[1], ids.shape), _unused(records[2], (found.length,))]
    if mode == _MAX:
        y = found.extremum(rows, "amax")
        order = f.where(rows == found.spread(y), iota(ids.size).expand_dims(1), ids.size)
        return [y, *unused, pad(ids, [(0, 1)])[found.extremum(order, "amin")]]
    y = found.sum(rows if shares is None else rows * shares.expand_dims(1))
    y = y / f.maximum(found.sizes(), 1) if mode == _MEAN else y
    return [y, *unused, _unused(records[3], (found.length,))]


@rule("_embedding_bag_backward")
def bags_backward(
    dy: Tensor,
    ids: Tensor,
    offsets: Tensor,
    unused_bags: Tensor,
    unused_sizes: Tensor,
    winners: Tensor,
    count: int,
    by_frequency: bool,
    mode: int,
    sparse: bool,
    shares: Tensor | None = None,
    padding_idx: int = -1,
) -> Tensor:
    if by_frequency:
        raise unsupported("scale_grad_by_freq")
    found, dy = _Bags.of(ids, offsets, dy.shape[0], padding_idx), widened(dy)
    if mode == _MAX:
        blank = full((count, dy.shape[1]), 0, dy.dtype)
        return scatter_add(blank, 0, winners, f.where(found.sizes() > 0, dy, 0))
    rows = found.spread(dy / f.maximum(found.sizes(), 1) if mode == _MEAN else dy)
    rows = rows if shares is None else rows * shares.expand_dims(1)
    return embedding_backward(rows, ids, count, -1, False)


@rule("_embedding_bag_per_sample_weights_backward")
def shares_backward(
    dy: Tensor,
    weight: Tensor,
    ids: Tensor,
    offsets: Tensor,
    unused_bags: Tensor,
    mode: int,
    padding_idx: int = -1,
) -> Tensor:
    spread = _Bags.of(ids, offsets, dy.shape[0], padding_idx).spread(widened(dy))
    return (spread * apply(ge.GatherNd, weight, ids.expand_dims(1))).sum(1)


@rule("embedding_renorm")
def limit_norms(table: Tensor, ids: Tensor, most: float, order: float) -> Tensor:
    """Scales down each row that `ids` names, if its norm is over `most`."""
    places = ids.reshape((ids.size, 1)).astype(t.I64)
    rows = widened(apply(ge.GatherNd, table, places))
    norms = norm(rows, order, (1,), True, result=rows.dtype)
    limited = f.where(norms > most, rows * (most / (norms + 1e-7)), rows)
    return apply(ge.TensorScatterUpdate, table, places, limited.astype(table.dtype))

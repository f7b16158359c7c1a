"""Tables of vectors."""

from typing import Any

from msir import ops
from msir.common._names import refuse_options
from msir.dialects.dtypes import F32, DType
from msir.nn import _checks
from msir.nn.cell import Cell
from msir.nn.layer._quantized import Quantizable, quantized
from msir.nn.layer._weights import weight
from msir.runtime.tensor import Tensor

__all__ = ["Embedding", "EmbeddingLookup"]


class Embedding(Cell):
    """Row `padding_idx` starts at zero. With `use_one_hot`, an id outside the table gives zeros."""

    embedding_table: Any = Quantizable()

    def __init__(
        self,
        vocab_size: int,
        embedding_size: int,
        use_one_hot: bool = False,
        embedding_table: Any = "normal",
        dtype: DType = F32,
        padding_idx: int | None = None,
    ) -> None:
        super().__init__()
        _checks.sizes(vocab_size=vocab_size, embedding_size=embedding_size)
        self.vocab_size, self.embedding_size, self.dtype = vocab_size, embedding_size, dtype
        self.use_one_hot, self.padding_idx = use_one_hot, padding_idx
        self.embedding_table = weight(
            "embedding_table", embedding_table, (vocab_size, embedding_size), dtype
        )
        if padding_idx is not None:
            if not 0 <= padding_idx < vocab_size:
                raise ValueError(
                    f"padding_idx must be below {vocab_size} and not negative, got {padding_idx}"
                )
            self.embedding_table[padding_idx] = 0

    def construct(self, ids: Tensor) -> Any:
        if not self.use_one_hot:
            return self._msir_cast(self._rows_at(ids))
        known = (ids >= 0) & (ids < self.vocab_size)
        rows = self._rows_at(ops.where(known, ids, 0))
        return self._msir_cast(ops.where(known.expand_dims(-1), rows, 0))

    def _rows_at(self, ids: Tensor) -> Tensor:
        matrix = quantized(self, "embedding_table")
        return matrix.rows_at(ids) if matrix else ops.gather(self.embedding_table, ids, 0)

    def extend_repr(self) -> str:
        return f"{self.vocab_size}, {self.embedding_size}"


class EmbeddingLookup(Cell):
    """On the target "CPU", an id outside the table gives zeros.

    On one device the slicing changes no result, and with or without `sparse` the gradient is dense.
    """

    BATCH_SLICE, FIELD_SLICE = "batch_slice", "field_slice"
    TABLE_ROW_SLICE, TABLE_COLUMN_SLICE = "table_row_slice", "table_column_slice"

    def __init__(
        self,
        vocab_size: int,
        embedding_size: int,
        param_init: Any = "normal",
        target: str = "CPU",
        slice_mode: str = "batch_slice",
        manual_shapes: Any = None,
        max_norm: float | None = None,
        sparse: bool = True,
        dtype: DType = F32,
        *,
        vocab_cache_size: int = 0,
    ) -> None:
        super().__init__()
        _checks.sizes(vocab_size=vocab_size, embedding_size=embedding_size)
        _checks.one_of(("CPU", "DEVICE"), target=target)
        slices = (self.BATCH_SLICE, self.FIELD_SLICE, self.TABLE_ROW_SLICE, self.TABLE_COLUMN_SLICE)
        _checks.one_of(slices, slice_mode=slice_mode)
        refuse_options("EmbeddingLookup", vocab_cache_size=vocab_cache_size != 0)
        self.vocab_size, self.embedding_size = vocab_size, embedding_size
        self.target, self.max_norm, self.sparse = target, max_norm, sparse
        self.embeddinglookup, self.gatherv2 = ops.EmbeddingLookup(), ops.Gather()
        self.embedding_table = weight(
            "embedding_table", param_init, (vocab_size, embedding_size), dtype
        )

    def construct(self, indices: Tensor) -> Any:
        look_up = self.embeddinglookup if self.target == "CPU" else self.gatherv2
        rows = look_up(self.embedding_table, indices, 0)
        if self.max_norm is None:
            return rows
        squares = ops.maximum(ops.square(rows).sum(-1, keepdims=True), self.max_norm**2)
        return rows * (self.max_norm * ops.rsqrt(squares))

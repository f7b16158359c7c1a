"""Tables of vectors."""

from typing import Any

from msir import ops
from msir.dialects.dtypes import F32, DType
from msir.nn import _checks
from msir.nn.cell import Cell
from msir.nn.layer._weights import weight
from msir.runtime.tensor import Tensor

__all__ = ["Embedding"]


class Embedding(Cell):
    """Row `padding_idx` starts at zero. With `use_one_hot`, an id outside the table gives zeros."""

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
            return self._cast(ops.gather(self.embedding_table, ids, 0))
        known = (ids >= 0) & (ids < self.vocab_size)
        rows = ops.gather(self.embedding_table, ops.where(known, ids, 0), 0)
        return self._cast(ops.where(known.expand_dims(-1), rows, 0))

    def extend_repr(self) -> str:
        return f"{self.vocab_size}, {self.embedding_size}"

"""Linear maps, look-ups and dropout."""

from typing import Any

from msir.common._names import refuse_options
from msir.common.initializer import Normal
from msir.dialects.dtypes import F32, DType
from msir.mint.nn import functional as F
from msir.mint.nn._functional_layer import FunctionalLayer, WithOptions
from msir.nn import Cell, Identity, Linear, _checks
from msir.nn.layer._quantized import Quantizable, quantized
from msir.nn.layer._weights import weight
from msir.runtime.tensor import Tensor

__all__ = [
    "Dropout", "Dropout2d", "Embedding", "Flatten", "Identity", "Linear",
]  # fmt: skip


class Flatten(FunctionalLayer):
    _function = F.flatten

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__(start_dim=start_dim, end_dim=end_dim)


class _Dropout(WithOptions):
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        _checks.fractions(p=p)
        super().__init__(p=p, inplace=inplace)

    def construct(self, input: Tensor) -> Any:
        return self._apply_function(input) if self.training else input


class Dropout(_Dropout):
    _function = F.dropout


class Dropout2d(_Dropout):
    _function = F.dropout2d


class Embedding(Cell):
    """The rows start standard normal. Row `padding_idx` starts at zero, and gets no gradient."""

    weight: Any = Quantizable()

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        _checks.sizes(num_embeddings=num_embeddings, embedding_dim=embedding_dim)
        refuse_options("Embedding", sparse=sparse)
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise ValueError(f"padding_idx {padding_idx} is out of range for {num_embeddings} rows")
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx, self.max_norm, self.norm_type = padding_idx, max_norm, norm_type
        self.scale_grad_by_freq, self.sparse, self.dtype = scale_grad_by_freq, sparse, dtype or F32
        init, shape = Normal(1) if _weight is None else _weight, (num_embeddings, embedding_dim)
        self.weight = weight("weight", init, shape, self.dtype, trained=not _freeze)
        if padding_idx is not None and _weight is None:
            self.weight[padding_idx] = 0

    def construct(self, input: Tensor) -> Any:
        if matrix := quantized(self, "weight"):
            return self._msir_cast(matrix.rows_at(input))
        options = self.padding_idx, self.max_norm, self.norm_type, self.scale_grad_by_freq
        return self._msir_cast(F.embedding(input, self.weight, *options))

    def extend_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}, padding_idx={self.padding_idx}"

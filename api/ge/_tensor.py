"""GE's Tensor, which holds the value of a Const or of an input."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Self

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Array
from msir.ge._desc import Format, TensorDesc, copied
from msir.lowering.importers.ge.errors import GraphError


class Tensor:
    """A desc, and the bytes of the elements in row-major order."""

    def __init__(
        self, desc: TensorDesc | None = None, data: Any = None, size: int | None = None
    ) -> None:
        self._desc = TensorDesc() if desc is None else copied(desc)
        self._elements: Array | None = None
        if data is not None:
            self.set_data(data, size)

    @classmethod
    def from_numpy(cls, array: Any, format: int = Format["FORMAT_ND"]) -> Self:
        array = np.asarray(array)
        try:
            dtype = t.from_numpy(
                array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
            )
        except TypeError as error:
            raise GraphError(str(error)) from None
        return cls(TensorDesc(array.shape, format, dtype), array.astype(dtype.numpy, copy=False))

    @classmethod
    def _holding(cls, array: Array) -> Self:
        """Without a copy, for an array that nobody writes."""
        tensor = cls(TensorDesc(array.shape, dtype=t.from_numpy(array.dtype)))
        tensor._elements = array
        return tensor

    @classmethod
    def from_bin(cls, path: str | os.PathLike[str], desc: TensorDesc) -> Self:
        """Read a raw file, which holds the elements without a header."""
        tensor = cls(desc)
        try:
            found, needed = Path(path).stat().st_size, tensor._byte_count()
            if found != needed:
                raise GraphError(f"{path} has {found} bytes, but {desc} needs {needed}")
            return tensor.set_data(Path(path).read_bytes())
        except OSError as error:
            raise GraphError(f"cannot open {path}: {error.strerror}") from None

    def _byte_count(self) -> int:
        if min(self._desc._spec.shape, default=0) < 0:
            raise GraphError(f"a Tensor needs a known shape, got {self._desc._shape}")
        if self._desc._dtype.storage is None:
            raise GraphError(
                f"tensors of {self._desc._dtype.ge_name} can be verified but hold no data"
            )
        return self._desc._spec.nbytes

    def set_data(self, data: Any, size: int | None = None) -> Self:
        """Copy `data`, which is bytes or an array of the desc's dtype; or its first `size` bytes."""
        needed = self._byte_count()
        shape, dtype = self._desc._spec
        if isinstance(data, np.ndarray | np.generic):
            # An array of uint8 is the `uint8_t *` of C++, and stands for bytes.
            if data.dtype not in (dtype.numpy, np.uint8):
                raise GraphError(f"{self._desc} needs elements of {dtype.numpy}, got {data.dtype}")
            # A flat array is a buffer. Any other would be reinterpreted, not transposed.
            is_buffer = data.ndim < 2 or data.dtype != dtype.numpy
            if not is_buffer and size is None and data.shape != shape:
                raise GraphError(
                    f"{self._desc} needs an array of shape {shape} or a flat one, got {data.shape}"
                )
            data = data.tobytes()
        try:
            raw = memoryview(data).tobytes()
        except TypeError:
            raise GraphError(
                f"a Tensor takes bytes or a NumPy array, got {type(data).__name__}"
            ) from None
        if size is not None and not 0 <= size <= len(raw):
            raise GraphError(f"the size is {size}, but the data has {len(raw)} bytes")
        if len(raw := raw[:size]) != needed:
            raise GraphError(f"the data has {len(raw)} bytes, but {self._desc} needs {needed}")
        elements = np.frombuffer(raw, dtype.numpy)
        if dtype is t.BOOL:
            # Any byte but 0 is true, and generated code expects 1.
            elements = elements.view(np.uint8) != 0
        self._elements = elements.reshape(shape)
        return self

    def set_tensor_desc(self, desc: TensorDesc) -> Self:
        """Any bytes that it holds stay as they are, and must fill the new desc."""
        described = Tensor(desc, None if self._elements is None else self.get_data())
        self._desc, self._elements = described._desc, described._elements
        return self

    def get_tensor_desc(self) -> TensorDesc:
        return copied(self._desc)

    def get_data(self) -> bytes:
        return b"" if self._elements is None else self._elements.tobytes()

    def get_size(self) -> int:
        return 0 if self._elements is None else self._elements.nbytes

    def to_numpy(self) -> Array:
        return self._array().copy()

    def _array(self) -> Array:
        if self._elements is None:
            if self._byte_count():
                raise GraphError(f"the Tensor of {self._desc} has no data; call set_data")
            return np.zeros(self._desc._spec.shape, self._desc._dtype.numpy)
        return self._elements

    def __repr__(self) -> str:
        return f"Tensor({self._desc}, {self.get_size()} bytes)"

"""Tensor: a mutable name for immutable contents, either a NumPy array or an SSA value."""

from __future__ import annotations

import itertools
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from msir.dialects import ge
from msir.dialects.diagnostics import refusal, unknown_name
from msir.dialects.dtypes import BF16, Array, DType, Shape, Spec
from msir.runtime import support
from msir.runtime.functions.spelling import any_spelling
from msir.runtime.tensor.graph import current_graph, not_constant
from msir.runtime.tensor.storage import Contents, Storage

clock = itertools.count()
"""Tells which of two objects was made first."""

_DLPACK_CPU = 1

Axis = int | Sequence[int] | None


def _operator(name: str) -> tuple[Callable[[Tensor, Any], Tensor], Callable[[Tensor, Any], Tensor]]:
    """The forward and the reflected method for the function `name` of `arithmetic`."""

    def method(self: Tensor, other: Any, reflected: bool = False) -> Any:
        if not promotion.is_operand(other):
            return NotImplemented
        return getattr(arithmetic, name)(*((other, self) if reflected else (self, other)))

    return method, lambda self, other: method(self, other, reflected=True)


method_loaders: list[Callable[[], object]] = []
"""A higher layer has most of Tensor's methods, and adds them when one of these is called."""


def _load_methods(name: str) -> bool:
    """Whether Tensor has `name` once its methods are all there."""
    if name.startswith("_"):
        return False
    for load in method_loaders:
        load()
    return name in vars(Tensor)


def _public_names(owner: object) -> list[str]:
    return [name for name in dir(owner) if not name.startswith("_")]


class _TensorClass(type):
    def __getattr__(cls, name: str) -> Any:
        if not _load_methods(name):
            raise unknown_name(cls.__name__, name, _public_names(cls))
        return getattr(cls, name)


class Tensor(metaclass=_TensorClass):
    """An n-dimensional array. Python floats become float32 and ints int64; NumPy data is copied.

    Instead of data it takes a `shape`, a `dtype` and an initializer. With `const_arg`, a compiled
    function that is given it may treat it as a constant, which changes no result.
    """

    # Makes NumPy's operators defer to ours.
    __array_priority__ = 1000

    _storage: Storage
    _born: int
    _taken_from: indexing.Origin | None = None

    def __init__(
        self,
        input_data: Any = None,
        dtype: DType | None = None,
        shape: Any = None,
        init: Callable[[Array], object] | None = None,
        const_arg: bool = False,
        device: str | None = None,
    ) -> None:
        if shape is not None or init is not None:
            input_data = creation.initialised(input_data, shape, dtype, init)
        self._hold(_snapshot(creation.as_tensor(input_data, dtype)))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")
        if not _load_methods(name) and not hasattr(type(self), name):
            raise unknown_name(type(self).__name__, name, _public_names(self))
        return object.__getattribute__(self, name)

    @staticmethod
    def from_numpy(array: Array) -> Tensor:
        """A copy: a Tensor's contents never change behind its back."""
        if not isinstance(array, np.ndarray):
            raise TypeError(f"from_numpy needs a NumPy array, got {type(array).__name__}")
        return Tensor(array)

    @staticmethod
    def from_dlpack(source: Any) -> Tensor:
        """A copy of any CPU array that has `__dlpack__`."""
        return Tensor(np.from_dlpack(source))

    def init_data(self) -> Tensor:
        """An initializer runs when the Tensor is made, so there is nothing left to do."""
        return self

    def _hold(self, storage: Storage) -> None:
        self._storage, self._born = storage, next(clock)

    def _array(self, use: str = "this operation") -> Array:
        data = contents(self)
        if isinstance(data, np.ndarray):
            return data
        if current_graph() is None:
            raise refusal(
                RuntimeError("this Tensor was left over from compiling a graph, and has no value")
            )
        raise not_constant(use)

    @property
    def shape(self) -> Shape:
        return self._storage.spec.shape

    @property
    def dtype(self) -> DType:
        return self._storage.spec.dtype

    @property
    def ndim(self) -> int:
        return self._storage.spec.ndim

    @property
    def size(self) -> int:
        return self._storage.spec.size

    @property
    def itemsize(self) -> int:
        return self.dtype.numpy.itemsize

    @property
    def nbytes(self) -> int:
        return self._storage.spec.nbytes

    @property
    def T(self) -> Tensor:
        return self.transpose()

    def asnumpy(self) -> Array:
        """A copy of the elements. NumPy itself has no bfloat16, which becomes float32."""
        array = self._array("asnumpy()")
        return array.astype(np.float32 if self.dtype is BF16 else array.dtype, order="C")

    numpy = asnumpy

    def item(self) -> Any:
        return number.from_tensor(self)

    def tolist(self) -> Any:
        return self._array("tolist()").tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a Tensor does not share its memory")
        return np.array(self._array("NumPy"), dtype, order="C")

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        if copy is False or self.dtype is BF16:
            raise BufferError("DLPack gets a copy of a Tensor, in a dtype that NumPy has")
        options = {name: value for name, value in options.items() if value is not None}
        return self.__array__().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU, 0

    def __reduce__(self) -> tuple[Any, ...]:
        return wrap, (self._array("pickling"),)

    def __copy__(self) -> Tensor:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return self.copy()

    def __bool__(self) -> bool:
        return bool(arithmetic.truth(self)._array("a Python condition"))

    def __int__(self) -> int:
        return int(self._scalar("int()"))

    def __float__(self) -> float:
        return float(self._scalar("float()"))

    def __index__(self) -> int:
        if self.dtype.is_inexact or self.size != 1:
            raise TypeError(
                f"only an integer Tensor of one element can be an index, not {self._storage.spec}"
            )
        return operator.index(self._scalar("a Python index or size"))

    def _scalar(self, use: str) -> Any:
        if self.size != 1:
            raise ValueError(f"{use} needs a Tensor of one element, got shape {self.shape}")
        return self._array(use).item()

    def __repr__(self) -> str:
        return support.tensor_repr(self._array("repr()"))

    def __str__(self) -> str:
        return str(self._array("str()"))

    def __format__(self, spec: str) -> str:
        return support.tensor_format(self._array("format()"), spec) if spec else str(self)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a Tensor of rank 0 has no length and no items")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (indexing.read(self, row) for row in range(len(self)))

    def __getitem__(self, key: Any) -> Tensor:
        part = indexing.read(self, key)
        frame = sys._getframe(1)
        part._taken_from = indexing.Origin(self, key, frame.f_code, frame.f_lasti)
        return part

    def __setitem__(self, key: Any, value: Any) -> None:
        frame = sys._getframe(1)
        indexing.write_through(self, key, value, frame.f_code, frame.f_lasti)

    __hash__ = object.__hash__
    __add__, __radd__ = _operator("add")
    __sub__, __rsub__ = _operator("sub")
    __mul__, __rmul__ = _operator("mul")
    __truediv__, __rtruediv__ = _operator("div")
    __floordiv__, __rfloordiv__ = _operator("floor_divide")
    __mod__, __rmod__ = _operator("remainder")
    __pow__, __rpow__ = _operator("pow")
    __matmul__, __rmatmul__ = _operator("matmul")
    __and__, __rand__ = _operator("bitwise_and")
    __or__, __ror__ = _operator("bitwise_or")
    __xor__, __rxor__ = _operator("bitwise_xor")
    __lshift__, __rlshift__ = _operator("bitwise_left_shift")
    __rshift__, __rrshift__ = _operator("bitwise_right_shift")
    __lt__, __gt__ = _operator("less")
    __le__, __ge__ = _operator("less_equal")
    __eq__ = _operator("equal")[0]  # type: ignore[assignment]
    __ne__ = _operator("not_equal")[0]  # type: ignore[assignment]

    def __pos__(self) -> Tensor:
        return self.copy()

    def __neg__(self) -> Tensor:
        return arithmetic.neg(self)

    def __invert__(self) -> Tensor:
        return arithmetic.logical_not(self)

    def __abs__(self) -> Tensor:
        return arithmetic.abs(self)

    def __round__(self, ndigits: None = None) -> Tensor:
        if ndigits is not None:
            raise TypeError("round() of a Tensor takes no number of digits")
        return arithmetic.round(self)

    abs = __abs__

    def copy(self) -> Tensor:
        return over(_snapshot(self))

    def astype(self, dtype: Any, copy: bool = True) -> Tensor:
        converted = promotion.cast(self, promotion.as_dtype(dtype))
        return converted.copy() if copy else converted

    def reshape(self, *extents: Any, shape: Any = None) -> Tensor:
        if extents and shape is not None:
            raise TypeError("reshape() got its shape twice")
        return shapes.reshape(self, shapes.unpacked(extents) if shape is None else shape)

    view = reshape

    def transpose(self, *axes: Any, **named: int) -> Tensor:
        """Permute the axes, or reverse them. Two ints that cannot be a permutation are swapped."""
        if named:
            return _swap_dims(self, *axes, **named)
        if len(axes) == 2 != self.ndim:
            return self.swapaxes(*axes)
        return shapes.transpose(self, shapes.unpacked(axes) or range(self.ndim)[::-1])

    def swapaxes(self, axis0: int, axis1: int) -> Tensor:
        return shapes.swapaxes(self, axis0, axis1)

    def flatten(self, *args: Any, **kwargs: Any) -> Tensor:
        """`flatten(order="C", *, start_dim=0, end_dim=-1)`, or `flatten(start_dim, end_dim=-1)`."""
        if args and not isinstance(args[0], str):
            named = dict(zip(("start_dim", "end_dim")[: len(args)], args, strict=True))
            return self.flatten(**named, **kwargs)
        kwargs.setdefault("start_dim", 0)
        return shapes.flatten(self, *args, **kwargs)

    @any_spelling
    def squeeze(self, axis: Axis = None) -> Tensor:
        return shapes.squeeze(self, axis)

    def expand_dims(self, axis: int) -> Tensor:
        return shapes.expand_dims(self, axis)

    def broadcast_to(self, shape: Any) -> Tensor:
        return shapes.broadcast_to(self, shape)

    @any_spelling
    def sum(
        self, axis: Axis = None, dtype: Any = None, keepdims: bool = False, initial: Any = None
    ) -> Tensor:
        """A bool in the place of `dtype` is `keepdims`."""
        dtype, keepdims = (None, dtype) if isinstance(dtype, bool) else (dtype, keepdims)
        total = reduction.sum(self, axis, keepdims, dtype=dtype)
        return total if initial is None else total + creation.as_tensor(initial, total.dtype)

    @any_spelling
    def prod(
        self, axis: Axis = None, keep_dims: bool = False, dtype: DType | None = None
    ) -> Tensor:
        return reduction.prod(self, axis, keep_dims, dtype)

    @any_spelling
    def mean(
        self, axis: Axis = None, keep_dims: bool = False, *, dtype: DType | None = None
    ) -> Tensor:
        return reduction.mean(creation.as_tensor(self, dtype), axis, keep_dims)

    def var(self, *args: Any, **kwargs: Any) -> Tensor:
        """`var(axis=None, ddof=0, keepdims=False)`, or `var(dim, *, correction=1, keepdim=False)`."""
        if kwargs.keys() & {"dim", "correction", "keepdim"}:
            kwargs = {"ddof": kwargs.pop("correction", 1)} | kwargs
        return any_spelling(reduction.var)(self, *args, **kwargs)

    def std(self, *args: Any, **kwargs: Any) -> Tensor:
        return arithmetic.sqrt(self.var(*args, **kwargs))

    def max(self, *args: Any, **kwargs: Any) -> Any:
        """As `ops.amax`. With `return_indices`, or an axis named `dim`, as `ops.max`."""
        return reduction.extreme_method(ge.ArgMaxV2, self, *args, **kwargs)

    def min(self, *args: Any, **kwargs: Any) -> Any:
        """As `ops.amin`. With `return_indices`, or an axis named `dim`, as `ops.min`."""
        return reduction.extreme_method(ge.ArgMin, self, *args, **kwargs)

    @any_spelling
    def all(self, axis: Axis = None, keep_dims: bool = False) -> Tensor:
        return reduction.all(self, axis, keep_dims)

    @any_spelling
    def any(self, axis: Axis = None, keep_dims: bool = False) -> Tensor:
        return reduction.any(self, axis, keep_dims)

    @any_spelling
    def argmax(self, axis: int | None = None, keepdims: bool = False) -> Tensor:
        return reduction.argmax(self, axis, keepdims)

    @any_spelling
    def argmin(self, axis: int | None = None, keepdims: bool = False) -> Tensor:
        return reduction.argmin(self, axis, keepdims)

    @any_spelling
    def cumsum(self, axis: int | None = None, dtype: DType | None = None) -> Tensor:
        return reduction.cumsum(self.flatten() if axis is None else self, axis or 0, dtype)


def _swap_dims(x: Tensor, dim0: int, dim1: int) -> Tensor:
    return x.swapaxes(dim0, dim1)


def over(storage: Storage) -> Tensor:
    """A Tensor that shows `storage`, and whose writes go there."""
    tensor = Tensor.__new__(Tensor)
    tensor._hold(storage)
    return tensor


def wrap(data: Contents) -> Tensor:
    """A Tensor that holds `data` itself, which nobody may change from now on."""
    return over(Storage(data))


def storage_of(tensor: Tensor) -> Storage:
    """What `tensor` holds outside any graph. `contents` also sees the writes of a graph."""
    return tensor._storage


def spec_of_tensor(tensor: Tensor) -> Spec:
    return tensor._storage.spec


def birth_of(tensor: Tensor) -> int:
    """The reading of `clock` when `tensor` was made."""
    return tensor._born


def contents(tensor: Tensor) -> Contents:
    graph = current_graph()
    return tensor._storage.contents if graph is None else graph.read(tensor)


def _snapshot(tensor: Tensor) -> Storage:
    graph = current_graph()
    return tensor._storage.copy() if graph is None else Storage(graph.read(tensor))


def is_constant(tensor: Tensor) -> bool:
    return isinstance(contents(tensor), np.ndarray)


def overwrite(tensor: Tensor, value: Tensor) -> None:
    """Make every name for `tensor` show `value`, which has its shape and dtype."""
    assert tensor._storage.spec == value._storage.spec
    graph = current_graph()
    if graph is None:
        value._array()
        tensor._storage.assign(value._storage)
    else:
        graph.write(tensor, graph.read(value))


# These modules are written in terms of Tensor, so they load once it exists.
from msir.runtime import number  # noqa: E402
from msir.runtime.functions import arithmetic, creation, indexing, promotion, reduction  # noqa: E402
from msir.runtime.functions import shape as shapes  # noqa: E402

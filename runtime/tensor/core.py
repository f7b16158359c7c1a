"""Tensor: a Storage, and the methods that need no operator. The others come from `methods`."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Protocol, overload

import numpy as np

from msir.dialects.diagnostics import refusal, unknown_name
from msir.dialects.dtypes import BF16, Array, DType, Shape, Spec
from msir.dialects.ge.operator import dims_value
from msir.runtime import compat, support
from msir.runtime.binding import implementations
from msir.runtime.compat import Feature, makes_views, shares_memory
from msir.runtime.execution.copying import copied
from msir.runtime.tensor import chained, dlpack, lost_writes
from msir.runtime.tensor.birth import Timestamped, clock
from msir.runtime.tensor.methods.arithmetic import ArithmeticMethods
from msir.runtime.tensor.methods.comparison import ComparisonMethods
from msir.runtime.tensor.methods.conversion import ConversionMethods
from msir.runtime.tensor.methods.device import DeviceMethods
from msir.runtime.tensor.methods.in_place import InPlaceMethods
from msir.runtime.tensor.methods.indexing import IndexingMethods
from msir.runtime.tensor.methods.linalg import LinalgMethods
from msir.runtime.tensor.methods.operators import OperatorMethods
from msir.runtime.tensor.methods.reduction import ReductionMethods
from msir.runtime.tensor.methods.shape import ShapeMethods
from msir.runtime.tensor.modes import Modes, eager_modes
from msir.runtime.tensor.numpy_protocol import array_function
from msir.runtime.tensor.placeholder import Placeholder, placeholder
from msir.runtime.tensor.spelling import any_spelling
from msir.runtime.tensor.storage import Contents, Storage, left_over

_VIEWS = (Feature.VIEWS,)
_new = object.__new__


class GraphState(Protocol):
    """The graph under construction, which intercepts the reads and writes of every Tensor."""

    @property
    def modes(self) -> Modes: ...

    def read(self, tensor: Tensor) -> Contents: ...

    def write(self, tensor: Tensor, contents: Contents) -> None: ...

    def replace(self, tensor: Tensor, contents: Contents) -> None: ...


active_graph: ContextVar[GraphState | None] = ContextVar("graph", default=None)


def current_modes() -> Modes:
    graph = active_graph.get()
    return eager_modes.get() if graph is None else graph.modes


def _public_names(owner: object) -> list[str]:
    return [name for name in dir(owner) if not name.startswith("_")]


class _TensorClass(type):
    # Hidden from type checkers, which would otherwise accept any attribute.
    if not TYPE_CHECKING:

        def __getattr__(cls, name: str) -> Any:
            raise unknown_name(cls.__name__, name, _public_names(cls))


class Tensor(
    OperatorMethods["Tensor"],
    ArithmeticMethods["Tensor"],
    ComparisonMethods["Tensor"],
    ConversionMethods["Tensor"],
    DeviceMethods["Tensor"],
    InPlaceMethods["Tensor"],
    IndexingMethods["Tensor"],
    LinalgMethods["Tensor"],
    ReductionMethods["Tensor"],
    ShapeMethods["Tensor"],
    Timestamped,
    metaclass=_TensorClass,
):
    """An n-dimensional array. Python floats become float32 and ints int64; NumPy data is copied.

    Instead of data it takes a `shape`, a `dtype` and an initializer. Without an initializer, a shape
    that is None, or holds None or a Symbol, makes a placeholder for `Cell.set_inputs`. With
    `const_arg`, a compiled function may treat it as a constant, which changes no result.
    """

    # Makes NumPy's operators defer to ours.
    __array_priority__ = 1000

    _storage: Storage
    _chain: chained.Chain = ()
    _parameter: Tensor | None = None
    """The Parameter whose `data` this is, which answers for `name`, `set_data` and the like."""
    _is_implicit_copy = False
    """Whether this would be a view under `compat="mindspore"`, and has not been written yet."""

    def __init__(
        self,
        input_data: Any = None,
        dtype: DType | None = None,
        shape: Any = None,
        init: Callable[[Array], object] | None = None,
        const_arg: bool = False,
        device: str | None = None,
    ) -> None:
        if input_data is None and (declared := placeholder(shape, dtype, init)):
            self._hold(declared)
            return
        value = implementations["__init__"](input_data, dtype, shape, init)
        if (
            value is input_data
            and type(self) is Tensor
            and active_graph.get() is None
            and compat.is_enabled(Feature.VIEWS)
            and compat.is_program(sys._getframe(1))
        ):
            self._hold(compat.requesting(_VIEWS, implementations["__pos__"], value)._storage)
        else:
            self._hold(_snapshot(value))

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_"):
                raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")
            if not hasattr(type(self), name):
                if self._parameter is not None:
                    return getattr(self._parameter, name)
                raise unknown_name(type(self).__name__, name, _public_names(self))
            # A property raised AttributeError. Running it again shows that error.
            return object.__getattribute__(self, name)

    @staticmethod
    @shares_memory
    def from_numpy(array: Array) -> Tensor:
        """A copy. With `compat="mindspore"`, a writable row-major array shares its memory."""
        if not isinstance(array, np.ndarray):
            raise TypeError(f"from_numpy needs a NumPy array, got {type(array).__name__}")
        if _may_share() and array.flags.carray and array.dtype.isnative:
            return over(Storage.sharing(array))
        return Tensor(array)

    @staticmethod
    @shares_memory
    def from_dlpack(source: Any) -> Tensor:
        """As `from_numpy`, for a DLPack capsule or any CPU array that has `__dlpack__`."""
        return Tensor.from_numpy(np.from_dlpack(dlpack.producer(source)))

    @shares_memory
    def to_dlpack(self) -> Any:
        """A DLPack capsule."""
        return self.__dlpack__()

    def init_data(
        self, slice_index: None = None, shape: Any = None, opt_shard_group: str | None = None
    ) -> Tensor:
        """An initializer runs when the Tensor is made, so there is nothing left to do."""
        if slice_index or opt_shard_group or (shape is not None and tuple(shape) != self.shape):
            raise refusal(NotImplementedError("msir does not slice a Tensor among devices"))
        return self

    def register_hook(self, hook: Callable[[Tensor], Any]) -> Any:
        """Call `hook` on this Tensor's gradient, which a result replaces. Gives a handle to remove it."""
        return implementations["register_hook"](self, hook)

    def _hold(self, storage: Storage) -> None:
        self._storage, self._born = storage, next(clock)

    def _array(self, use: str = "this operation") -> Array:
        data = contents(self)
        if isinstance(data, np.ndarray):
            return data
        if active_graph.get() is None:
            raise left_over()
        if (extents := dims_value(data)) is not None:
            return extents.astype(self.dtype.numpy)
        raise not_constant(use)

    def _peek(self, use: str = "this operation") -> Array:
        """As `_array`, for a caller that keeps no reference, so a later write need not copy."""
        return self._storage.array() if active_graph.get() is None else self._array(use)

    @property
    def shape(self) -> Shape:
        return self._storage.spec.shape

    @property
    def dtype(self) -> DType:
        return self._storage.spec.dtype

    @property
    def ndim(self) -> int:
        return len(self._storage.spec.shape)

    @property
    def size(self) -> int:
        return math.prod(self._storage.spec.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.numpy.itemsize

    @property
    def nbytes(self) -> int:
        return self._storage.spec.nbytes

    @property
    @makes_views
    def T(self) -> Tensor:
        return self.transpose()

    @property
    @makes_views
    def mT(self) -> Tensor:
        """The Tensor with its last two axes swapped."""
        return self.swapaxes(-2, -1)

    @property
    def data(self) -> Tensor:
        """The same elements, for reading and writing, without a gradient."""
        view: Tensor = implementations["data"](self)
        return view

    @property
    def strides(self) -> Shape:
        """The step along each axis in bytes, for row-major order."""
        return tuple(math.prod(self.shape[at + 1 :]) * self.itemsize for at in range(self.ndim))

    @overload
    def stride(self, dim: None = None) -> Shape: ...
    @overload
    def stride(self, dim: int) -> int: ...
    @any_spelling
    def stride(self, dim: int | None = None) -> Shape | int:
        """The step along `dim`, or along each axis, in elements."""
        steps = self._storage.strides or tuple(
            math.prod(self.shape[axis + 1 :]) for axis in range(self.ndim)
        )
        return steps if dim is None else steps[dim]

    def is_contiguous(self) -> bool:
        return self._storage.strides is None

    def copy(self) -> Tensor:
        """A Tensor with the same value. A write to either leaves the other unchanged."""
        return over(_snapshot(self))

    @shares_memory
    def asnumpy(self) -> Array:
        """A copy of the elements or, with `compat="mindspore"`, their memory, unless this is a view.

        NumPy itself has no bfloat16, which becomes a float32 copy.
        """
        if _may_share() and self.dtype is not BF16:
            return self._storage.share()
        array = self._peek("asnumpy()")
        return array.astype(np.float32, order="C") if self.dtype is BF16 else copied(array)

    numpy = asnumpy

    def tolist(self) -> Any:
        return self._peek("tolist()").tolist()

    @shares_memory
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if not copy and self._can_share() and (dtype is None or dtype == self.dtype.numpy):
            return self._storage.share()
        if copy is False:
            raise ValueError("this Tensor does not share its memory")
        array = self._peek("NumPy")
        return copied(array) if dtype is None else np.array(array, dtype, order="C")

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return array_function(self, is_constant(self), function, args, kwargs)

    @shares_memory
    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        if (copy is False and not self._can_share()) or self.dtype is BF16:
            raise BufferError("DLPack gets a copy of this Tensor, in a dtype that NumPy has")
        options = {name: value for name, value in options.items() if value is not None}
        return self.__array__(copy=copy).__dlpack__(**options)

    def _can_share(self) -> bool:
        return _may_share() and self.dtype is not BF16 and self._storage.is_whole

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CPU

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self._storage, Placeholder):
            return Tensor, (None, self.dtype, self._storage.axes)
        return wrap, (self._array("pickling"),)

    def __copy__(self) -> Tensor:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return self.copy()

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
        return self._peek(use).item()

    def __repr__(self) -> str:
        if isinstance(self._storage, Placeholder):
            return f"Tensor(shape={[*self.shape]}, dtype={self.dtype}, value= )"
        return support.tensor_repr(self._peek("repr()"))

    def __str__(self) -> str:
        return repr(self) if isinstance(self._storage, Placeholder) else str(self._peek("str()"))

    def __format__(self, spec: str) -> str:
        return support.tensor_format(self._peek("format()"), spec) if spec else str(self)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a Tensor of rank 0 has no length and no items")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        features = _VIEWS if compat.is_program(sys._getframe(1)) else ()
        read = implementations["__getitem__"]
        return (compat.requesting(features, read, self, row) for row in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        """Whether any element equals `value`, which is broadcast."""
        equal: Any = self == value
        return bool(equal.any() if isinstance(equal, Tensor) else equal)

    def __getitem__(self, key: Any) -> Tensor:
        frame = sys._getframe(1)
        read: Callable[..., Tensor] = implementations["__getitem__"]
        writes_back = False
        if not compat.is_program(frame):
            part = read(self, key)
        else:
            key = program_key(key)
            part = compat.requesting(_VIEWS, read, self, key)
            if not self._chain and part._storage.root is self._storage.root:
                return part
            writes_back = compat.is_enabled(Feature.VIEWS) and _has_scalar_indices(key)
        part._chain = chained.extended(self._chain, self, _detached(key), frame, writes_back)
        return part

    def __setitem__(self, key: Any, value: Any) -> None:
        frame = sys._getframe(1)
        key = program_key(key) if compat.is_program(frame) else key
        chained.write(self, self._chain, key, value, frame)

    @makes_views
    def __pos__(self) -> Tensor:
        alias: Tensor = implementations["__pos__"](self)
        return alias

    __hash__ = object.__hash__


def _may_share() -> bool:
    return compat.holds(Feature.SHARED_MEMORY) and active_graph.get() is None


def program_key(key: Any) -> Any:
    """A list that holds an index for each axis becomes a tuple, where the setting says so."""
    if not isinstance(key, list) or not compat.is_enabled(Feature.LISTS_OF_INDICES):
        return key
    kinds = (Tensor, list, tuple, slice, EllipsisType, type(None))
    return tuple(key) if any(isinstance(item, kinds) for item in key) else key


def _has_scalar_indices(key: Any) -> bool:
    """Whether `key` would be a basic index if its Tensors, of which it has some, were ints."""
    items = key if isinstance(key, tuple) else (key,)
    others = [item for item in items if not isinstance(item, int | slice | EllipsisType | None)]
    return bool(others) and all(
        isinstance(item, Tensor) and not item.ndim and item.dtype.is_integer for item in others
    )


def _detached(key: Any) -> Any:
    """`key` with copies of its Tensors, so that `i = t[i]` does not keep every earlier `i`."""
    if isinstance(key, Tensor):
        return key.copy()
    if isinstance(key, tuple | list):
        items = [_detached(item) for item in key]
        return items if isinstance(key, list) else tuple(items)
    if isinstance(key, slice):
        return slice(*map(_detached, (key.start, key.stop, key.step)))
    return key


def over(storage: Storage) -> Tensor:
    """A Tensor that reads from and writes to `storage`."""
    tensor = _new(Tensor)
    tensor._storage = storage
    tensor._born = next(clock)
    return tensor


def wrap(data: Contents) -> Tensor:
    """A Tensor that holds `data` without copying it. The caller must not change it afterwards."""
    return over(Storage(data))


def storages_of(tensors: Iterable[Tensor]) -> list[Storage]:
    return [tensor._storage for tensor in tensors]


def storage_of(tensor: Tensor) -> Storage:
    """What `tensor` holds outside any graph. `contents` also sees the writes of a graph."""
    return tensor._storage


def spec_of_tensor(tensor: Tensor) -> Spec:
    return tensor._storage.spec


def contents(tensor: Tensor) -> Contents:
    graph = active_graph.get()
    return tensor._storage.contents if graph is None else graph.read(tensor)


def _snapshot(tensor: Tensor) -> Storage:
    graph = active_graph.get()
    if graph is None:
        twin = tensor._storage.copy()
        if not eager_modes.get().gradients:
            twin.become_new_variable()
        return twin
    if not graph.modes.gradients:
        tensor = implementations["stopped"](tensor)
    return Storage(graph.read(tensor))


def is_constant(tensor: Tensor) -> bool:
    graph = active_graph.get()
    return isinstance(tensor._storage.peek() if graph is None else graph.read(tensor), np.ndarray)


def overwrite(tensor: Tensor, value: Tensor) -> None:
    """Assign `value` to `tensor` in place. Their shapes and dtypes must be equal."""
    assert tensor._storage.spec == value._storage.spec
    graph = active_graph.get()
    if not current_modes().gradients:
        implementations["write_undifferentiated"](tensor, value, overwrite)
    elif graph is None:
        value._storage.check_has_value()
        tensor._storage.assign(value._storage)
        note_write(tensor)
    else:
        graph.write(tensor, graph.read(value))


def replace_value(tensor: Tensor, value: Tensor) -> None:
    """As `overwrite`, but the views and the NumPy arrays of `tensor` keep the old elements."""
    graph = active_graph.get()
    if not current_modes().gradients:
        implementations["write_undifferentiated"](tensor, value, replace_value)
    elif graph is not None:
        graph.replace(tensor, graph.read(value))
    elif tensor._storage.is_aliased:
        old = tensor._storage
        # The type is the same, so this must not count as a change of a Parameter's attributes.
        vars(tensor)["_storage"] = value._storage.copy()
        old.retire()
    else:
        overwrite(tensor, value)


def retype(tensor: Tensor, value: Tensor) -> None:
    """As `replace_value`, but `tensor` also takes the shape and the dtype of `value`."""
    if tensor._storage.spec == value._storage.spec:
        return replace_value(tensor, value)
    if active_graph.get() is not None:
        raise refusal(
            TypeError(
                f"a compiled function cannot change a Tensor from {tensor._storage.spec} to {value._storage.spec}"
            ),
            "bind the name to a new Tensor, or do this outside the compiled function",
        )
    old = tensor._storage
    tensor._storage = value._storage.copy()
    old.retire()


def note_write(tensor: Tensor) -> None:
    if tensor._is_implicit_copy:
        tensor._is_implicit_copy = False
        lost_writes.watch(tensor, tensor._storage)


def not_constant(what: str) -> TypeError:
    return refusal(
        TypeError(f"{what} needs a constant, but this value is only known when the graph runs"),
        "keep the value a Tensor, or do this outside the compiled function",
    )

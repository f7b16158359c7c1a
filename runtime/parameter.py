"""Parameters: the Tensors that a compiled graph reads afresh on every call, and may update."""

import copy
from collections.abc import Iterable
from typing import Any, Self

from msir.dialects.dtypes import Array, DType, Spec
from msir.runtime.binding import implementations
from msir.runtime.state import Versioned
from msir.runtime.tensor import Tensor, replace_value, storage_of, tape
from msir.runtime.tensor.deferred import Deferred
from msir.runtime.tensor.graph import building, current_graph

UNNAMED = "Parameter"


def check_storable(value: Tensor, variable: Tensor) -> None:
    """Refuse an implicit conversion that would drop the fraction."""
    if value.dtype.is_inexact and not variable.dtype.is_inexact:
        raise TypeError(
            f"cannot assign a {value.dtype} value to a Tensor of {variable.dtype}; convert it with astype first"
        )


class Parameter(Tensor, Versioned):
    """A weight or another piece of state. The arguments after `requires_grad` concern devices."""

    # MindSpore's parameter servers and model parallelism set these. One device leaves them so.
    key, comm_fusion = -1, 1
    sliced = cache_enable = has_init = parallel_optimizer_comm_recompute = False
    inited_param = None
    _shard: Any = None
    """Set by `shards.mark_as_shard`."""

    def __init__(
        self,
        default_input: Any,
        name: str | None = None,
        requires_grad: bool = True,
        layerwise_parallel: bool = False,
        parallel_optimizer: bool = True,
        storage_format: str = "",
        device: str | None = None,
    ) -> None:
        if not isinstance(name, str | None):
            raise TypeError(f"a Parameter's name must be a str, got {type(name).__name__}")
        super().__init__(default_input)
        self.name = name or UNNAMED
        self.requires_grad = requires_grad
        self.layerwise_parallel, self.parallel_optimizer = layerwise_parallel, parallel_optimizer

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "requires_grad":
            # A function may freeze a Parameter for a part of its own forward pass.
            tape.set_tracking(self, value)

    def _msir_before_change(self, name: str) -> None:
        # `requires_grad` is guarded by its value, so switching back reuses the earlier compilation.
        if name != "requires_grad" or current_graph():
            super()._msir_before_change(name)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        self.requires_grad = requires_grad
        return self

    @property
    def data(self) -> Tensor:
        """The same elements, for reading and writing, without a gradient."""
        view = super().data
        view._parameter = self
        return view

    @data.setter
    def data(self, data: Any) -> None:
        check_storable(Tensor(data), self)
        self.set_data(data)

    def value(self) -> Tensor:
        return self.copy()

    def init_data(self, layout: None = None, set_sliced: bool = False) -> Self:  # type: ignore[override]
        """A Parameter has its value from the start."""
        return self

    def set_data(self, data: Any, slice_shape: bool = False) -> Self:
        """Replace the contents, keeping the dtype, and the shape too unless `slice_shape`."""
        if isinstance(data, float | complex):
            check_storable(Tensor(data), self)
        value = Tensor(data, self.dtype)
        if value.shape == self.shape:
            replace_value(self, value)
        elif slice_shape and current_graph() is None:
            # Setting the attribute bumps the version, which invalidates code compiled for the old shape.
            self._storage = storage_of(value).copy()
        elif value.size == 1:
            replace_value(self, value.reshape(()).broadcast_to(self.shape))
        else:
            raise ValueError(
                f"cannot store a value of shape {value.shape} in '{self.name}' of shape {self.shape}"
            )
        return self

    def set_dtype(self, dtype: Any) -> DType:
        """Convert this Parameter itself. An initializer that has not run yet still waits."""
        old = storage_of(self)
        is_waiting = isinstance(old, Deferred) and old.is_pending and current_graph() is None
        if not is_waiting or not isinstance(dtype, DType) or dtype is self.dtype:
            return super().set_dtype(dtype)
        source = self.copy()

        def convert() -> Array:
            with building(None):
                return source.astype(dtype)._array()

        self._storage = Deferred(Spec(self.shape, dtype), convert)
        return dtype

    def clone(self, init: Any = "same") -> Self:
        """A Parameter like this one. `init` is "same", or whatever `initializer` takes."""
        twin = copy.deepcopy(self)
        if isinstance(init, str) and init == "same":
            return twin
        return twin.set_data(implementations["Parameter.clone"](init, self.shape, self.dtype))

    def _public_attributes(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._array("pickling"),), self._public_attributes()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = type(self)(self)
        vars(twin).update(copy.deepcopy(self._public_attributes(), memo))
        return twin

    def __repr__(self) -> str:
        return f"Parameter (name={self.name}, shape={self.shape}, dtype={self.dtype}, requires_grad={self.requires_grad})"

    __str__ = __repr__


class ParameterTuple(tuple[Parameter, ...]):
    """A tuple of Parameters, which a Cell registers when it is made an attribute."""

    def __new__(cls, iterable: Iterable[Parameter]) -> Self:
        parameters = super().__new__(cls, iterable)
        for item in parameters:
            if not isinstance(item, Parameter):
                raise TypeError(f"a ParameterTuple holds Parameters, got {type(item).__name__}")
        return parameters

    def clone(self, prefix: str, init: Any = "same") -> Self:
        """A clone of each member, called `prefix.name`."""
        twins = type(self)(member.clone(init) for member in self)
        for twin in twins:
            twin.name = f"{prefix}.{twin.name}"
        return twins

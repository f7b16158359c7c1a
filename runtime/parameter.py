"""Parameters: the Tensors that a compiled graph reads afresh on every call, and may update."""

from collections.abc import Iterable
from typing import Any, Self

from msir.runtime.functions.creation import as_tensor
from msir.runtime.state import Versioned
from msir.runtime.tensor import Tensor, overwrite

UNNAMED = "Parameter"


class Parameter(Tensor, Versioned):
    """A weight or another piece of state."""

    _unversioned = frozenset({"_data"})

    def __init__(
        self, default_input: Any, name: str | None = None, requires_grad: bool = True
    ) -> None:
        super().__init__(default_input)
        self.name = name or UNNAMED
        self.requires_grad = requires_grad

    @property
    def data(self) -> Self:
        return self

    def value(self) -> Tensor:
        return self.copy()

    def set_data(self, data: Any) -> Self:
        """Replace the contents, keeping the shape and the dtype."""
        value = as_tensor(data, self.dtype)
        if value.shape != self.shape and value.size != 1:
            raise ValueError(
                f"cannot store a value of shape {value.shape} in '{self.name}' of shape {self.shape}"
            )
        overwrite(
            self, value if value.shape == self.shape else value.reshape(()).broadcast_to(self.shape)
        )
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._array("pickling"), self.name, self.requires_grad)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return type(self)(self, self.name, self.requires_grad)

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

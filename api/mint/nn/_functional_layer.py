"""The base of the layers that only call a function."""

from collections.abc import Callable
from typing import Any, ClassVar

from msir.nn import Cell
from msir.runtime.tensor import Tensor


class WithOptions(Cell):
    """It keeps keyword arguments as attributes, which a program may read or change."""

    _function: ClassVar[Callable[..., Any]]

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self._option_names = tuple(options)
        for name, value in options.items():
            setattr(self, name, value)

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._option_names}

    def _apply_function(self, *inputs: Any, **more: Any) -> Any:
        return type(self)._function(*inputs, **self._options(), **more)

    def extend_repr(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self._options().items())


class FunctionalLayer(WithOptions):
    def construct(self, input: Tensor) -> Any:
        return self._apply_function(input)

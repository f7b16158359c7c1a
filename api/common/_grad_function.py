"""A function with its own gradient, in the style of PyTorch's `autograd.Function`."""

from collections.abc import Callable
from typing import Any, ClassVar

from msir.common._custom import _call
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.graph import call


class _Context:
    """What `forward` leaves for `backward`. It may also set attributes of its own."""

    def __init__(self, args: tuple[Any, ...]) -> None:
        self.needs_input_grad = tuple(isinstance(arg, Tensor) for arg in args)
        self.saved_tensors: tuple[Tensor | None, ...] = ()

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        self.saved_tensors = tuple(None if x is None else x.copy() for x in tensors)


class _Function:
    """A subclass defines the static methods `forward(ctx, *args)` and `backward(ctx, *douts)`."""

    forward: ClassVar[Callable[..., Any]]
    backward: ClassVar[Callable[..., Any]]

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        context = _Context(args)

        def forward(*args: Any, **kwargs: Any) -> Any:
            return call(cls.forward, context, *args, **kwargs)

        def backward(*given: Any, **kwargs: Any) -> Any:
            douts = given[-1] if isinstance(given[-1], tuple) else given[-1:]
            return call(cls.backward, context, *douts)

        return _call(forward, backward, args, kwargs)

"""What all distributions share: finding their parameters, and the functions that follow from others."""

from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any, ClassVar

from msir import ops
from msir.dialects.dtypes import F32, DType, Shape
from msir.dialects.ge.shapes import broadcast
from msir.nn.cell import Cell
from msir.runtime.functions.creation import as_shape
from msir.runtime.functions.promotion import as_tensor
from msir.runtime.tensor import Tensor, control

Formula = Callable[..., Tensor]


def _floats(value: Any) -> Tensor:
    tensor = as_tensor(value)
    return tensor if isinstance(value, Tensor) and tensor.dtype.is_float else tensor.astype(F32)


class Distribution(Cell):
    """Each method takes the parameters last, where they replace those given to `__init__`.

    A subclass gives the formulas, as methods with a leading underscore that take all parameters.
    """

    _keywords: ClassVar[tuple[str, ...]]
    """The names of the parameters in the methods."""

    _log_prob: Formula
    _cdf: Formula
    _mean: Formula
    _var: Formula
    _mode: Formula
    _entropy: Formula
    _kl_loss: Formula
    _sample: Formula

    def __init__(self, seed: int | None, dtype: DType, name: str, *parameters: Any) -> None:
        super().__init__()
        self.seed, self.dtype, self.name = seed or None, dtype, name
        self._first, self._second = (
            value if value is None or isinstance(value, Tensor) else _floats(value)
            for value in (*parameters, None)[:2]
        )

    def _require(self, condition: Tensor, what: str) -> None:
        control.check(condition, ValueError, f"{type(self).__name__} needs {what}")

    def _bound(self, names: tuple[str, ...], args: Any, kwargs: Any) -> list[Tensor]:
        """The values of `names`, which end with the distribution's own parameters."""
        kind = Parameter.POSITIONAL_OR_KEYWORD
        signature = Signature([Parameter(name, kind) for name in names])
        given = signature.bind_partial(*args, **kwargs).arguments
        own = dict(zip(self._keywords, (self._first, self._second)))
        values = [own.get(name) if given.get(name) is None else given[name] for name in names]
        for name, value in zip(names, values):
            if value is None:
                raise ValueError(f"{type(self).__name__} was not given its parameter '{name}'")
        tensors = list(map(_floats, values))
        shape = broadcast(*(tensor.shape for tensor in tensors[-len(own) :]))
        return [*tensors[: -len(own)], *(x.broadcast_to(shape) for x in tensors[-len(own) :])]

    def _own(self, args: Any, kwargs: Any) -> list[Tensor]:
        return self._bound(self._keywords, args, kwargs)

    def _both(self, dist: str, args: Any, kwargs: Any) -> list[Tensor]:
        if dist != type(self).__name__:
            raise NotImplementedError(f"a {type(self).__name__} cannot be compared with a {dist}")
        others = tuple(f"{name}_b" for name in self._keywords)
        return self._bound(others + self._keywords, args, kwargs)

    def log_prob(self, value: Any, *args: Any, **kwargs: Any) -> Tensor:
        return self._log_prob(_floats(value), *self._own(args, kwargs))

    def prob(self, value: Any, *args: Any, **kwargs: Any) -> Tensor:
        return ops.exp(self.log_prob(value, *args, **kwargs))

    def cdf(self, value: Any, *args: Any, **kwargs: Any) -> Tensor:
        return self._cdf(_floats(value), *self._own(args, kwargs))

    def log_cdf(self, value: Any, *args: Any, **kwargs: Any) -> Tensor:
        return ops.log(self.cdf(value, *args, **kwargs))

    def survival_function(self, value: Any, *args: Any, **kwargs: Any) -> Tensor:
        return 1 - self.cdf(value, *args, **kwargs)

    def log_survival(self, value: Any, *args: Any, **kwargs: Any) -> Tensor:
        return ops.log(self.survival_function(value, *args, **kwargs))

    def mean(self, *args: Any, **kwargs: Any) -> Tensor:
        return self._mean(*self._own(args, kwargs))

    def var(self, *args: Any, **kwargs: Any) -> Tensor:
        return self._var(*self._own(args, kwargs))

    def sd(self, *args: Any, **kwargs: Any) -> Tensor:
        return ops.sqrt(self.var(*args, **kwargs))

    def mode(self, *args: Any, **kwargs: Any) -> Tensor:
        return self._mode(*self._own(args, kwargs))

    def entropy(self, *args: Any, **kwargs: Any) -> Tensor:
        return self._entropy(*self._own(args, kwargs))

    def kl_loss(self, dist: str, *args: Any, **kwargs: Any) -> Tensor:
        """KL(self, other). `dist` names the other's class, and its parameters come first."""
        return self._kl_loss(*self._both(dist, args, kwargs))

    def cross_entropy(self, dist: str, *args: Any, **kwargs: Any) -> Tensor:
        both = self._both(dist, args, kwargs)
        return self._kl_loss(*both) + self._entropy(*both[len(self._keywords) :])

    def sample(self, shape: Shape = (), *args: Any, **kwargs: Any) -> Tensor:
        """The shape of the result is `shape`, followed by that of the batch."""
        return self._sample(as_shape(shape), *self._own(args, kwargs)).astype(self.dtype)

    def construct(self, name: str, *args: Any, **kwargs: Any) -> Any:
        """Call the method `name`."""
        return getattr(self, name)(*args, **kwargs)

"""NumPy's functions on Tensors, by its `__array_function__` protocol.

A reduction such as `np.all` would call the Tensor's method of its name, with arguments and a
meaning that only arrays have.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

_KEEP_DTYPE: dict[Any, str] = {
    np.all: "all", np.any: "any", np.max: "amax", np.amax: "amax", np.min: "amin", np.amin: "amin",
}  # fmt: skip
_KEEP_FLOATS: dict[Any, str] = {np.sum: "sum", np.prod: "prod", np.mean: "mean"}
_REDUCTIONS = {*_KEEP_DTYPE, *_KEEP_FLOATS, np.std, np.var}
_ARRAY = np.empty(0)


def array_function(
    tensor: Any,
    is_constant: bool,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
) -> Any:
    """Reduce a constant Tensor as an array, and a variable by the method that agrees with NumPy."""
    if function not in _REDUCTIONS or not args or args[0] is not tensor:
        return _ARRAY.__array_function__(function, (np.ndarray,), args, kwargs)
    method = _KEEP_DTYPE.get(function) or (tensor.dtype.is_inexact and _KEEP_FLOATS.get(function))
    if is_constant or not method or args[2:] or kwargs.keys() - {"axis", "keepdims"}:
        return function(np.asarray(tensor), *args[1:], **kwargs)
    return getattr(tensor, method)(*args[1:], **kwargs)

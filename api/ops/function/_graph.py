"""Types, sequences and ordering: the helpers that older graph-mode programs use for plain Python."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

from msir.dialects.dtypes import DType
from msir.ops._renamed import renamed
from msir.runtime.compat import makes_views
from msir.runtime.functions.promotion import as_dtype, as_tensor
from msir.runtime.number import convert
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.graph import call

__all__ = [
    "add_flags", "cast", "deepcopy", "depend", "dtype", "identity", "is_complex",
    "is_floating_point", "is_tensor", "list_len", "make_range", "make_tuple",
    "mixed_precision_cast", "print_", "scalar_cast", "shape_mul", "tuple_len", "type_as",
]  # fmt: skip


@makes_views
def cast(input: Any, dtype: Any) -> Tensor:
    converted = as_tensor(input, as_dtype(dtype))
    return +converted if converted is input else converted


@makes_views
def type_as(input: Tensor, other: Tensor) -> Tensor:
    return cast(input, other.dtype)


def mixed_precision_cast(dst_dtype: DType, x: Any) -> Any:
    """Cast the float Tensors in `x`, and leave the rest."""
    if isinstance(x, tuple | list):
        return type(x)(mixed_precision_cast(dst_dtype, item) for item in x)
    if isinstance(x, dict):
        return {key: mixed_precision_cast(dst_dtype, item) for key, item in x.items()}
    return x.astype(dst_dtype, copy=False) if isinstance(x, Tensor) and x.dtype.is_float else x


def scalar_cast(input_x: Any, input_y: DType) -> Any:
    """The one element of `input_x`, as the Python number of that kind of dtype."""
    if input_y.is_float:
        return convert(input_x, float)
    return convert(input_x, int if input_y.is_integer else bool)


def dtype(x: Tensor) -> DType:
    return x.dtype


def is_tensor(obj: Any) -> bool:
    return isinstance(obj, Tensor)


def is_floating_point(input: Tensor) -> bool:
    return input.dtype.is_float


def is_complex(input: Tensor) -> bool:
    return input.dtype.kind == "complex"


def identity(x: Any) -> Any:
    return x.copy() if isinstance(x, Tensor) else x


deepcopy = renamed(identity, "input_x")


def depend(value: Any, expr: Any) -> Any:
    """`value`. Effects happen in program order, so `expr` has already had its own."""
    return value


def print_(*input_x: Any) -> None:
    call(print, *input_x, sep="\n")


def make_range(*bounds: Any) -> Any:
    return call(range, *bounds)


def make_tuple(*items: Any) -> tuple[Any, ...]:
    return items


def tuple_len(sequence: Sequence[Any]) -> int:
    return len(sequence)


list_len = tuple_len


def shape_mul(input_data: Sequence[int]) -> int:
    return prod(input_data)


def add_flags(fn: Callable[..., Any] | None = None, **flags: Any) -> Any:
    """Give `fn` back. Its flags steer MindSpore's own optimiser, and never change a result."""
    return (lambda function: function) if fn is None else fn

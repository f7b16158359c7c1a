"""Making Tensors, with fixed or random elements."""

from typing import Any

from msir import ops
from msir.dialects import dtypes as t
from msir.dialects.dtypes import DType
from msir.ops import eye, full_like, ones_like, zeros_like
from msir.runtime.functions import creation, random
from msir.runtime.functions.promotion import as_tensor
from msir.runtime.functions.random import Generator
from msir.runtime.functions.shape import unpacked
from msir.runtime.tensor import Tensor

__all__ = [
    "arange", "bernoulli", "clone", "empty", "empty_like", "eye", "full", "full_like", "linspace",
    "meshgrid", "multinomial", "normal", "ones", "ones_like", "rand", "rand_like", "randint",
    "randint_like", "randn", "randn_like", "randperm", "zeros", "zeros_like",
]  # fmt: skip


def zeros(size: Any, *, dtype: DType | None = None) -> Tensor:
    return ops.zeros(size, dtype)


def ones(size: Any, *, dtype: DType | None = None) -> Tensor:
    return ops.ones(size, dtype)


def full(size: Any, fill_value: Any, *, dtype: DType | None = None) -> Tensor:
    """Unlike `ops.full`, the dtype is by default that of the value."""
    return creation.full(size, fill_value, dtype)


def empty(
    *extents: Any,
    size: Any = None,
    dtype: DType | None = None,
    device: str | None = None,
    pin_memory: bool = False,
) -> Tensor:
    """Zeros, since msir never shows uninitialised memory."""
    if extents and size is not None:
        raise TypeError("empty() got its size twice")
    return ops.zeros(unpacked(extents) if size is None else size, dtype).to(device=device)


def empty_like(
    input: Tensor,
    *,
    dtype: DType | None = None,
    device: str | None = None,
    pin_memory: bool = False,
) -> Tensor:
    return input.new_empty(input.shape, dtype=dtype, device=device)


def clone(input: Tensor) -> Tensor:
    return input.copy()


def arange(start: Any = 0, end: Any = None, step: Any = 1, *, dtype: DType | None = None) -> Tensor:
    """Unlike `ops.arange`, the length is counted in float64."""
    return creation.stepped(start, end, step, dtype, counted_in=t.F64)


def linspace(start: Any, end: Any, steps: int, *, dtype: DType | None = None) -> Tensor:
    return ops.linspace(as_tensor(start, t.F64), end, steps).astype(dtype or t.F32)


def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """Unlike `ops.meshgrid`, the default indexing is "ij"."""
    is_list = len(tensors) == 1 and not isinstance(tensors[0], Tensor)
    return ops.meshgrid(*(tensors[0] if is_list else tensors), indexing=indexing or "ij")


def rand(
    *size: Any,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: str | None = None,
) -> Tensor:
    return ops.rand(*size, dtype=dtype, seed=random.source(generator)).to(device=device)


def randn(
    *size: Any,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: str | None = None,
) -> Tensor:
    return ops.randn(*size, dtype=dtype, seed=random.source(generator)).to(device=device)


def rand_like(input: Tensor, *, dtype: DType | None = None, device: str | None = None) -> Tensor:
    return rand(input.shape, dtype=dtype or input.dtype, device=device)


def randn_like(input: Tensor, *, dtype: DType | None = None, device: str | None = None) -> Tensor:
    return randn(input.shape, dtype=dtype or input.dtype, device=device)


def randint(
    *args: Any,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: str | None = None,
    **named: Any,
) -> Tensor:
    """`randint(high, size)` or `randint(low, high, size)`."""

    def drawn(low: Any, high: Any, size: Any) -> Tensor:
        empty = ops.zeros(size, dtype or t.I64)
        return empty.random_(low, high, generator=generator).to(device=device)

    has_low = len(args) + len(named) > 2 or "low" in named
    return drawn(*args, **named) if has_low else drawn(0, *args, **named)


def randint_like(
    input: Tensor, *args: Any, dtype: DType | None = None, device: str | None = None, **named: Any
) -> Tensor:
    """`randint_like(input, high)` or `randint_like(input, low, high)`."""
    return randint(*args, **named, size=input.shape, dtype=dtype or input.dtype, device=device)


def randperm(n: int, *, generator: Generator | None = None, dtype: DType = t.I64) -> Tensor:
    return ops.shuffle(ops.arange(n, dtype=dtype), random.source(generator))


def normal(
    mean: Any = 0.0, std: Any = 1.0, size: Any = None, generator: Generator | None = None
) -> Tensor:
    """Without a `size`, the shape is that of `mean` and `std` broadcast together."""
    given = [value for value in (mean, std) if isinstance(value, Tensor)]
    samples = ops.normal(() if size is None else size, mean, std, random.source(generator))
    return samples.astype(given[0].dtype) if given and given[0].dtype.is_float else samples


def bernoulli(input: Tensor, *, generator: Generator | None = None) -> Tensor:
    return input.bernoulli(generator=generator)


def multinomial(
    input: Tensor,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
) -> Tensor:
    return ops.multinomial(input, num_samples, replacement, random.source(generator)).astype(t.I64)

"""The values of a user's kernel: scalars that record NumPy's ufuncs, and operands to subscript.

The kernel's own questions about symbolic extents are guarded. Those of this module are not.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from xdsl.ir import SSAValue

from msir.dialects import dtypes as t
from msir.dialects import loop
from msir.dialects.dtypes import DType, spec_of
from msir.dialects.loop import Linear
from msir.dialects.symbolic import as_extent, guarding, proved_at_most
from msir.lowering.to_loop.expressions import (
    Expression,
    IndexVariable,
    Literal,
    Reduction,
    Site,
    likely_points,
    likely_size,
)
from msir.runtime.scalars import FUNCTIONS

_site: ContextVar[Site | None] = ContextVar("site", default=None)

_UFUNCS: dict[Any, str] = {
    **{ufunc: name for name, ufunc in FUNCTIONS.items() if isinstance(ufunc, np.ufunc)},
    np.subtract: "sub",
    np.true_divide: "div",
    np.power: "pow",
}
_DERIVED: dict[Any, Callable[..., Any]] = {
    np.greater: lambda a, b: np.less(b, a),
    np.greater_equal: lambda a, b: np.less_equal(b, a),
    np.positive: lambda x: x,
    np.square: lambda x: x * x,
    np.invert: lambda x: x ^ ~np.zeros((), x.dtype.numpy)[()],
    np.logical_not: lambda x: x == 0,
    np.logical_and: lambda a, b: (a != 0) & (b != 0),
    np.logical_or: lambda a, b: (a != 0) | (b != 0),
    np.isnan: lambda x: x != x,
    np.clip: lambda x, low, high: np.minimum(np.maximum(x, low), high),
    np.where: lambda condition, then, otherwise: _where(condition, then, otherwise),
}
_NUMBER_TYPES = {bool: t.BOOL, int: t.I64, float: t.F64, complex: t.C128}


@contextmanager
def recording(site: Site) -> Iterator[None]:
    token = _site.set(site)
    try:
        yield
    finally:
        _site.reset(token)


def _current() -> Site:
    if (site := _site.get()) is None:
        raise RuntimeError("this works only inside the function of a kernel")
    return site


@dataclass(eq=False, repr=False)
class Scalar(NDArrayOperatorsMixin):
    """One element or index."""

    expression: Expression
    free: tuple[IndexVariable, ...] = ()
    """The loop variables that it depends on."""
    is_weak: bool = False
    """Whether it stands for a Python number, and so takes on the type of a float beside it."""
    linear: Linear | None = None
    """Its value, if it is a linear function of loop variables."""
    is_number: bool = False
    """Whether it is a Python int, which also takes on the type of an integer beside it."""

    @classmethod
    def index(cls, value: Linear) -> Scalar:
        return cls(_current().position(value), tuple(value.terms), True, value)

    @property
    def dtype(self) -> DType:
        return self.expression.dtype

    def astype(self, dtype: Any) -> Scalar:
        target = dtype if isinstance(dtype, DType) else t.from_numpy(np.dtype(dtype))
        return Scalar(_current().cast(self.expression, target), self.free)

    def erf(self) -> Scalar:
        """The error function, which NumPy lacks."""
        return _arithmetic("erf", [self])

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            raise TypeError(f"a kernel takes only a plain call of np.{ufunc.__name__}")
        return _call(ufunc, inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if kwargs:
            raise TypeError(f"a kernel takes the arguments of np.{function.__name__} by position")
        return _call(function, args)

    def __bool__(self) -> NoReturn:
        raise TypeError("a kernel cannot branch on an element or an index; use np.where")

    def __index__(self) -> NoReturn:
        raise TypeError("an element or an index is no Python number; use NumPy's functions on it")

    __float__ = __int__ = __index__


# The mixin would update in place, but a Scalar is a value: `total += x` gives a new one.
for _name in [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "lshift",
    "rshift",
    "and",
    "xor",
    "or",
]:
    setattr(Scalar, f"__i{_name}__", getattr(Scalar, f"__{_name}__"))


def _union(*groups: Sequence[IndexVariable]) -> tuple[IndexVariable, ...]:
    return tuple(dict.fromkeys(variable for group in groups for variable in group))


@guarding(None)
def _call(function: Any, inputs: Sequence[Any]) -> Any:
    if function in _DERIVED:
        return _DERIVED[function](*inputs)
    if function not in _UFUNCS:
        raise TypeError(f"a kernel cannot use np.{function.__name__}")
    return _arithmetic(_UFUNCS[function], inputs)


def as_scalar(value: Any) -> Scalar:
    if isinstance(value, Scalar):
        return value
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and not value.ndim):
        return Scalar(_current().literal(np.asarray(value)[()], t.from_numpy(value.dtype)))
    if isinstance(value, int) and not isinstance(value, bool):
        return replace(Scalar.index(Linear(constant=value)), is_number=True)
    if type(value) not in _NUMBER_TYPES:
        raise TypeError(f"a kernel computes with elements and numbers, got {type(value).__name__}")
    return Scalar(_current().literal(value, _NUMBER_TYPES[type(value)]), is_weak=True)


def _common_type(scalars: Sequence[Scalar]) -> DType:
    """NumPy's promotion, except that an index is never narrowed to a smaller integer."""
    strong = {x.dtype for x in scalars if not x.is_weak}
    if any(dtype.is_inexact for dtype in strong):
        strong |= {t.C64 for x in scalars if x.dtype is t.C128}
    else:
        strong = {x.dtype for x in scalars if not x.is_number}
        strong -= {t.BOOL} if any(x.is_number for x in scalars) else set()
    if len(strong) < 2:
        return next(iter(strong), t.I64)
    return t.from_numpy(np.result_type(*((t.F32 if x is t.BF16 else x).numpy for x in strong)))


def converted(x: Scalar, dtype: DType) -> Expression:
    site = _current()
    if x.is_number and x.linear is not None and type(x.linear.constant) is int:
        return site.literal(dtype.numpy.type(x.linear.constant), dtype)
    if isinstance(x.expression, Literal) and x.is_weak and dtype in (t.F32, t.F64):
        return site.literal(x.expression.value, dtype)
    return site.cast(x.expression, dtype)


def _linear(function: str, scalars: Sequence[Scalar]) -> Linear | None:
    forms = [x.linear for x in scalars if x.linear is not None]
    match function, forms if len(forms) == len(scalars) else []:
        case "neg", [a]:
            return a * -1
        case "add", [a, b]:
            return a + b
        case "sub", [a, b]:
            return a + b * -1
        case "mul", [a, b] if not (a.terms and b.terms):
            return b * a.constant if b.terms else a * b.constant
    return None


def _arithmetic(function: str, inputs: Sequence[Any]) -> Scalar:
    scalars, op = [*map(as_scalar, inputs)], loop.ARITHMETIC[function]
    if (linear := _linear(function, scalars)) is not None:
        return Scalar.index(linear)
    dtype = _common_type(scalars)
    if not dtype.is_inexact and (function == "div" or t.I64 not in op.dtypes):
        dtype = t.F64
    if dtype not in op.dtypes:
        raise TypeError(f"a kernel cannot compute {function} of {dtype}")
    result = _current().apply(function, *(converted(x, dtype) for x in scalars))
    return Scalar(result, _union(*(x.free for x in scalars)), all(x.is_weak for x in scalars))


def _where(*inputs: Any) -> Scalar:
    condition, *arms = scalars = [*map(as_scalar, inputs)]
    dtype = _common_type(arms)
    chosen = _current().select(converted(condition, t.BOOL), *(converted(x, dtype) for x in arms))
    return Scalar(chosen, _union(*(x.free for x in scalars)), all(x.is_weak for x in arms))


class Operand:
    """An input of the operator. `x[i, j]` is one of its elements."""

    def __init__(self, name: str, value: SSAValue) -> None:
        self._name, self._value = name, value
        self.shape, self.dtype = spec_of(value.type)
        self.ndim = len(self.shape)

    def __iter__(self) -> NoReturn:
        raise TypeError(f"a kernel reads '{self._name}' by subscripts, and cannot iterate over it")

    @guarding(None)
    def __getitem__(self, key: Any) -> Scalar:
        scalars = [*map(as_scalar, key if isinstance(key, tuple) else (key,))]
        if len(scalars) != self.ndim:
            raise IndexError(f"'{self._name}' needs {self.ndim} subscript(s), got {len(scalars)}")
        site, free = _current(), _union(*(x.free for x in scalars))
        if any(variable.extent == 0 for variable in free):
            # This is a term of a reduction over nothing.
            return Scalar(site.literal(0, self.dtype), free)
        index = [self._subscript(axis, x) for axis, x in enumerate(scalars)]
        return Scalar(site.element(self._value, index), free)

    def _subscript(self, axis: int, x: Scalar) -> Linear:
        extent, what = self.shape[axis], f"subscript {axis} of '{self._name}'"
        if not x.dtype.is_integer:
            raise TypeError(f"{what} must be an integer, got {x.dtype}")
        if x.linear is None:
            if extent == 0:
                raise IndexError(f"{what} is on an empty axis")
            return _current().clamp(x.expression, extent, [*map(Linear.of, x.free)])
        least, greatest = x.linear.bounds(lambda variable: variable.extent)
        if not (proved_at_most(0, least) and proved_at_most(greatest + 1, extent)):
            raise IndexError(
                f"{what} runs from {least} to {greatest}, outside an extent of {extent}; "
                "clamp it with np.clip"
            )
        return x.linear


def reduce(combine: str, extents: int | Sequence[int], term: Callable[..., Any]) -> Scalar:
    """Inside a kernel, combine `term(k, ...)` over all points by "add", "mul", "max" or "min"."""
    if combine not in ("add", "mul", "max", "min"):
        raise ValueError(f"reduce combines by 'add', 'mul', 'max' or 'min', got {combine!r}")
    site = _current()
    shape = [*map(as_extent, extents if isinstance(extents, Sequence) else [extents])]
    if any(type(extent) is int and extent < 0 for extent in shape):
        raise ValueError(f"reduce needs extents that are not negative, got {shape}")
    own = [IndexVariable(extent, site.nest.size * likely_size(shape)) for extent in shape]
    value = as_scalar(term(*(Scalar.index(Linear.of(variable)) for variable in own)))
    return _reduction(combine, own, value)


@guarding(None)
def _reduction(combine: str, own: Sequence[IndexVariable], value: Scalar) -> Scalar:
    site, dtype, free = _current(), value.dtype, tuple(v for v in value.free if v not in own)
    if combine in ("add", "mul") and not dtype.is_inexact:
        dtype = t.U64 if dtype in t.UNSIGNED else t.I64
    if dtype not in loop.ARITHMETIC[combine].dtypes:
        raise TypeError(f"a kernel cannot reduce {dtype} by {combine}")
    if any(variable.extent == 0 for variable in own):
        return Scalar(site.literal(loop.identity(combine, dtype), dtype), free)
    outer, nest = [*map(Linear.of, free)], site.nest
    if (cut := nest.prefix(outer)) is not None and cut < len(nest.variables):
        # A statistic of a row is computed once for the row.
        nest.cuts.add(cut)
    else:
        enclosing = likely_points(v for v in free if v not in nest.variables)
        for variable in own:
            variable.iterations *= enclosing
    wide = t.F32 if dtype in t.HALF else dtype
    total = Reduction(wide, site.location, combine, outer, own, converted(value, wide))
    return Scalar(site.cast(total, dtype), free)

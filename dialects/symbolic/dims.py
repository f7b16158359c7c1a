"""`Dim`: an int whose value depends on symbols."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from msir.dialects.diagnostics import refusal
from msir.dialects.symbolic.environment import ShapeEnv, is_guarding
from msir.dialects.symbolic.facts import Origin
from msir.dialects.symbolic.polynomials import Polynomial, applied, polynomial, symbol

# To a type checker a Dim is an int, as it is to the code that meets one in a shape.
if TYPE_CHECKING:
    _Int = int
else:
    _Int = object

Binary = Callable[[Any, Any], Any]

_INTEGERS = (int, np.integer)
_NUMBERS = (int, float, complex, np.generic, np.ndarray)


def _operator(on_numbers: Binary, rule: Callable[..., Any] | None = None) -> tuple[Any, Any]:
    """A method and its reflection. Where `rule` does not apply, the Dim is specialised."""

    def apply(a: Any, b: Any) -> Any:
        # `isinstance` is slow on a Dim, and index arithmetic comes here all the time.
        are_extents = type(a) in _EXTENTS and type(b) in _EXTENTS
        if not (are_extents or (isinstance(a, _NUMBERS) and isinstance(b, _NUMBERS))):
            return NotImplemented
        a, b = resolved(a), resolved(b)
        if (
            rule
            and (type(a) is Dim or type(b) is Dim)
            and (are_extents or (isinstance(a, _INTEGERS) and isinstance(b, _INTEGERS)))
        ):
            env = env_of((a, b))
            assert env is not None
            result = rule(env, polynomial_of(a), polynomial_of(b))
            if result is not None:
                return extent(result, env) if isinstance(result, Polynomial) else result
        return on_numbers(*(int(x) if type(x) is Dim else x for x in (a, b)))

    return apply, lambda self, other: apply(other, self)


def _quotient(env: ShapeEnv, a: Polynomial, b: Polynomial) -> Polynomial:
    if (b.is_constant or env.can_decide(b)) and env.is_zero(b):
        raise ZeroDivisionError("integer division or modulo by zero")
    return a // b


def _power(env: ShapeEnv, a: Polynomial, b: Polynomial) -> Polynomial | None:
    if not b.is_constant or not 0 <= b.constant <= 8:
        return None
    result = polynomial(1)
    for _ in range(b.constant):
        result *= a
    return result


def _shift(scale: Binary) -> Callable[..., Any]:
    return lambda _, a, b: scale(a, 1 << b.constant) if b.is_constant else None


class Dim(_Int):
    """A polynomial in the symbols of a ShapeEnv. A constant is a plain int, and never a Dim.

    Integer arithmetic stays symbolic. While a graph is staged, a comparison is guarded, and any other
    use, such as hashing or printing, specialises the Dim to its hint. So code that knows nothing of
    symbols is right as it stands. It is no subclass of int, whose value C code would read unguarded.
    """

    __slots__ = ("_polynomial", "_seen", "env")
    __array_priority__ = 100

    def __init__(self, value: Polynomial, env: ShapeEnv) -> None:
        self._polynomial, self._seen, self.env = value, 0, env

    if TYPE_CHECKING:

        def __new__(cls, value: Polynomial, env: ShapeEnv) -> Dim: ...

    else:

        @property
        def __class__(self) -> type:
            """As for a proxy, `isinstance` answers for the object that this stands for."""
            return int

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_") or not hasattr(int, name):
                raise AttributeError(f"'int' object has no attribute '{name}'")
            return getattr(int(self), name)

    @property
    def polynomial(self) -> Polynomial:
        """Its form after all the substitutions so far."""
        if self._seen != len(self.env.substitutions):
            self._polynomial = self.env.resolved(self._polynomial)
            self._seen = len(self.env.substitutions)
        return self._polynomial

    __add__, __radd__ = _operator(operator.add, lambda _, a, b: a + b)
    __sub__, __rsub__ = _operator(operator.sub, lambda _, a, b: a - b)
    __mul__, __rmul__ = _operator(operator.mul, lambda _, a, b: a * b)
    __floordiv__, __rfloordiv__ = _operator(operator.floordiv, _quotient)
    __mod__, __rmod__ = _operator(operator.mod, lambda env, a, b: a - _quotient(env, a, b) * b)
    __divmod__, __rdivmod__ = _operator(divmod, lambda env, a, b: _divmod(env, a, b))
    __pow__, __rpow__ = _operator(operator.pow, _power)
    __lshift__, __rlshift__ = _operator(operator.lshift, _shift(operator.mul))
    __rshift__, __rrshift__ = _operator(operator.rshift, _shift(operator.floordiv))
    __truediv__, __rtruediv__ = _operator(operator.truediv)
    __and__, __rand__ = _operator(operator.and_)
    __or__, __ror__ = _operator(operator.or_)
    __xor__, __rxor__ = _operator(operator.xor)
    __ge__, __le__ = _operator(operator.ge, lambda env, a, b: env.is_nonnegative(a - b))
    __gt__, __lt__ = _operator(operator.gt, lambda env, a, b: env.is_nonnegative(a - b - 1))
    __eq__ = _operator(operator.eq, lambda env, a, b: env.is_zero(a - b))[0]
    __ne__ = _operator(operator.ne, lambda env, a, b: not env.is_zero(a - b))[0]

    def __neg__(self) -> int:
        return extent(-self.polynomial, self.env)

    def __invert__(self) -> int:
        return extent(-self.polynomial - 1, self.env)

    def __abs__(self) -> int:
        return maximum(self, -self)

    def __pos__(self) -> int:
        return self

    __ceil__ = __floor__ = __trunc__ = __pos__

    def __round__(self, ndigits: Any = None) -> int:
        return self if ndigits is None else round(int(self), ndigits)

    def __bool__(self) -> bool:
        return not self.env.is_zero(self.polynomial)

    def __index__(self) -> int:
        return self.env.value(self.polynomial)

    __int__ = __index__

    def __float__(self) -> float:
        return float(int(self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(int(self), dtype)

    def __hash__(self) -> int:
        is_number = is_guarding() or self.polynomial.is_constant
        return hash(int(self) if is_number else (self.polynomial, self.env))

    def __repr__(self) -> str:
        return self.env.spelling(self.polynomial)

    def __format__(self, spec: str) -> str:
        return format(int(self), spec) if spec else repr(self)

    def __deepcopy__(self, memo: Any = None) -> Dim:
        return self

    __copy__ = __deepcopy__

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return int, (int(self),)


_EXTENTS = frozenset({int, Dim})


def _divmod(env: ShapeEnv, a: Polynomial, b: Polynomial) -> tuple[int, int]:
    quotient = _quotient(env, a, b)
    return extent(quotient, env), extent(a - quotient * b, env)


def extent(value: Polynomial, env: ShapeEnv) -> int:
    return value.constant if value.is_constant else Dim(value, env)


def polynomial_of(value: Any) -> Polynomial:
    return value.polynomial if type(value) is Dim else polynomial(int(value))


def env_of(values: Iterable[Any]) -> ShapeEnv | None:
    envs = {value.env for value in values if type(value) is Dim}
    if len(envs) > 1:
        raise refusal(RuntimeError("this extent was left over from compiling another graph"))
    return envs.pop() if envs else None


def is_static(shape: Iterable[Any]) -> bool:
    return Dim not in map(type, shape)


def resolved(value: int) -> int:
    """A plain int, if `value` has been specialised since it was made."""
    if type(value) is Dim and value.env.substitutions:
        return extent(value.polynomial, value.env)
    return value


def as_extent(value: Any) -> int:
    """`operator.index`, which leaves a Dim symbolic."""
    return resolved(value) if type(value) is Dim else operator.index(value)


def identical(a: int, b: int) -> bool:
    """Whether the two are proved equal. This records no guard."""
    return polynomial_of(a) == polynomial_of(b) if type(a) is Dim or type(b) is Dim else a == b


def expects_equal(a: int, b: int) -> bool:
    """As `a == b`, for a caller whose other path is right for equal extents too.

    Only a True is guarded.
    """
    gap = a - b
    return gap.env.expects_zero(gap.polynomial) if type(gap) is Dim else not gap


def same_shape(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    return len(a) == len(b) and all(map(identical, a, b))


def known_at_most(a: int, b: int) -> bool:
    """Whether `a <= b` is proved. This records no guard."""
    gap = b - a
    return gap.env.facts.proves(gap.polynomial) if type(gap) is Dim else gap >= 0


def proved_at_most(a: int, b: int) -> bool:
    """As `known_at_most`, with more effort, for a caller to whom a False is an error."""
    gap = b - a
    return gap.env.facts.proves_by_cases(gap.polynomial) if type(gap) is Dim else gap >= 0


def estimate(value: int) -> int:
    """A value near the hints, for costs and thresholds. This records no guard."""
    return value.env.facts.estimate(value.polynomial) if type(value) is Dim else value


def evaluate(value: int, values: Mapping[str, int]) -> int:
    return value.polynomial.evaluate(values) if type(value) is Dim else value


def depends_on_data(value: int) -> bool:
    return type(value) is Dim and value.env.facts.has_origin(value.polynomial, Origin.DATA)


def is_bound_by_data(value: int) -> bool:
    """Whether `value` is by itself a symbol that the graph binds."""
    p = polynomial_of(value)
    return depends_on_data(value) and p == symbol(p.symbols()[0])


def is_capacity(value: int) -> bool:
    p = polynomial_of(value)
    return type(value) is Dim and p in map(symbol, value.env.named(Origin.CAPACITY))


def upper_bound(value: int) -> int:
    """A bound that is known before the graph runs."""
    if type(value) is not Dim:
        return value
    bound = value.env.facts.bound(value.polynomial, True, (Origin.DATA,))
    if bound is None:
        raise refusal(TypeError(f"the extent {value.polynomial} has no upper bound"))
    return extent(bound, value.env)


def _extreme(function: str, a: int, b: int) -> int:
    if known_at_most(a, b) or known_at_most(b, a):
        return a if known_at_most(a, b) == (function == "min") else b
    env = env_of((a, b))
    assert env is not None
    return extent(applied(function, polynomial_of(a), polynomial_of(b)), env)


def minimum(a: int, b: int) -> int:
    """As `min`, but symbolic where that would record a guard."""
    return _extreme("min", a, b) if type(a) is Dim or type(b) is Dim else min(a, b)


def maximum(a: int, b: int) -> int:
    return _extreme("max", a, b) if type(a) is Dim or type(b) is Dim else max(a, b)


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)

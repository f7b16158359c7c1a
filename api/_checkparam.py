"""MindSpore's private checks of arguments, which libraries use for their own layers.

Each returns the value that it has checked. `arg_name` and `prim_name` only go into the message.
"""

import math
import operator
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

EQ, NE, LT, LE, GT, GE, INC_NEITHER, INC_LEFT, INC_RIGHT, INC_BOTH, IN, NOT_IN = range(1, 13)

Validator = Rel = sys.modules[__name__]
"""Before MindSpore 2.0, these two classes held the checks and the relations."""

_RELATIONS: dict[int, tuple[str, Callable[[Any, Any], bool]]] = {
    EQ: ("equal to", operator.eq),
    NE: ("other than", operator.ne),
    LT: ("less than", operator.lt),
    LE: ("at most", operator.le),
    GT: ("greater than", operator.gt),
    GE: ("at least", operator.ge),
    IN: ("one of", lambda value, choices: value in choices),
    NOT_IN: ("none of", lambda value, choices: value not in choices),
}
_BOUNDS = {INC_NEITHER: (GT, LT), INC_LEFT: (GE, LT), INC_RIGHT: (GT, LE), INC_BOTH: (GE, LE)}

Name = str | None


def _subject(arg_name: Name, prim_name: Name) -> str:
    subject = f"'{arg_name}'" if arg_name else "the value"
    return f"{subject} of {prim_name}" if prim_name else subject


def check(
    arg_name: Name,
    arg_value: Any,
    value_name: str,
    value: Any,
    rel: int = EQ,
    prim_name: Name = None,
    excp_cls: type[Exception] = ValueError,
) -> Any:
    words, holds = _RELATIONS[rel]
    if not holds(arg_value, value):
        bound = f"{value_name} {value!r}".lstrip()
        raise excp_cls(
            f"{_subject(arg_name, prim_name)} must be {words} {bound}, got {arg_value!r}"
        )
    return arg_value


def check_number(arg_name: Name, arg_value: Any, value: Any, rel: int, prim_name: Name) -> Any:
    return check(arg_name, arg_value, "", value, rel, prim_name)


def check_value_type(
    arg_name: Name, arg_value: Any, valid_types: Any, prim_name: Name = None
) -> Any:
    """A bool does not count as an int."""
    kinds = tuple(valid_types) if isinstance(valid_types, list | tuple | set) else (valid_types,)
    if not isinstance(arg_value, kinds) or (isinstance(arg_value, bool) and bool not in kinds):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise TypeError(
            f"{_subject(arg_name, prim_name)} must be {wanted}, got {type(arg_value).__name__}"
        )
    return arg_value


def check_isinstance(arg_name: Name, arg_value: Any, classes: Any) -> Any:
    if not isinstance(arg_value, classes):
        raise ValueError(f"{_subject(arg_name, None)} must be a {classes}, got {arg_value!r}")
    return arg_value


def check_is_number(
    arg_value: Any, arg_type: type, arg_name: Name = None, prim_name: Name = None
) -> Any:
    if not math.isfinite(check_value_type(arg_name, arg_value, arg_type, prim_name)):
        raise ValueError(f"{_subject(arg_name, prim_name)} must be finite, got {arg_value}")
    return arg_value


def check_number_range(
    arg_value: Any,
    lower_limit: Any,
    upper_limit: Any,
    rel: int,
    value_type: type,
    arg_name: Name = None,
    prim_name: Name = None,
) -> Any:
    check_value_type(arg_name, arg_value, value_type, prim_name)
    for limit, relation in zip((lower_limit, upper_limit), _BOUNDS[rel]):
        check_number(arg_name, arg_value, limit, relation, prim_name)
    return arg_value


def _of_type(kind: type) -> Callable[..., Any]:
    def checked(arg_value: Any, arg_name: Name = None, prim_name: Name = None) -> Any:
        return check_is_number(arg_value, kind, arg_name, prim_name)

    return checked


def _compared(kind: type) -> Callable[..., Any]:
    def checked(
        arg_value: Any, value: Any, rel: int, arg_name: Name = None, prim_name: Name = None
    ) -> Any:
        check_is_number(arg_value, kind, arg_name, prim_name)
        return check_number(arg_name, arg_value, value, rel, prim_name)

    return checked


def _signed(compared: Callable[..., Any], rel: int) -> Callable[..., Any]:
    def checked(arg_value: Any, arg_name: Name = None, prim_name: Name = None) -> Any:
        return compared(arg_value, 0, rel, arg_name, prim_name)

    return checked


def _ranged(kind: type) -> Callable[..., Any]:
    def checked(
        arg_value: Any,
        lower_limit: Any,
        upper_limit: Any,
        rel: int,
        arg_name: Name = None,
        prim_name: Name = None,
    ) -> Any:
        return check_number_range(
            arg_value, lower_limit, upper_limit, rel, kind, arg_name, prim_name
        )

    return checked


def _each(check_item: Callable[..., Any]) -> Callable[..., Any]:
    def checked(sequence: Sequence[Any], arg_name: Name = None, prim_name: Name = None) -> Any:
        for item in sequence:
            check_item(item, arg_name, prim_name)
        return sequence

    return checked


def _expand_tuple(n_dimensions: int) -> Callable[[Any], tuple[int, ...]]:
    def expanded(m: Any) -> tuple[int, ...]:
        items = m if isinstance(m, tuple) else (m,) * n_dimensions
        if len(items) != n_dimensions:
            raise TypeError(f"needs an int or a tuple of {n_dimensions}, got {m}")
        return tuple(check_is_int(item) for item in items)

    return expanded


check_bool, check_is_int, check_is_float = _of_type(bool), _of_type(int), _of_type(float)
check_int, check_float = _compared(int), _compared(float)
check_int_range, check_float_range = _ranged(int), _ranged(float)
check_positive_int, check_positive_float = _signed(check_int, GT), _signed(check_float, GT)
check_negative_int, check_negative_float = _signed(check_int, LT), _signed(check_float, LT)
check_non_negative_int, check_non_negative_float = _signed(check_int, GE), _signed(check_float, GE)
check_non_positive_int, check_non_positive_float = _signed(check_int, LE), _signed(check_float, LE)
check_positive_int_sequence = _each(check_positive_int)
check_positive_float_sequence = _each(check_positive_float)
check_non_negative_int_sequence = _each(check_non_negative_int)
once, twice, triple = _expand_tuple(1), _expand_tuple(2), _expand_tuple(3)


def check_equal_int(
    arg_value: Any, value: int, arg_name: Name = None, prim_name: Name = None
) -> Any:
    return check_int(arg_value, value, EQ, arg_name, prim_name)


def check_string(
    arg_value: Any, valid_values: Collection[str], arg_name: Name = None, prim_name: Name = None
) -> Any:
    return check_number(arg_name, arg_value, list(valid_values), IN, prim_name)


def check_type_name(arg_name: Name, arg_type: Any, valid_types: Any, prim_name: Name) -> Any:
    choices = list(valid_types) if isinstance(valid_types, Iterable) else [valid_types]
    return check(arg_name, arg_type, "", choices, IN, prim_name, TypeError)


def check_axis_in_range(axis: int, ndim: int) -> int:
    """Returns the axis counted from the front."""
    check_int_range(axis, -ndim, ndim, INC_LEFT, "axis")
    return axis % ndim


def check_axis_valid(axes: int | Sequence[int] | None, ndim: int) -> tuple[int, ...]:
    """Returns the axes counted from the front. None stands for all."""
    given = range(ndim) if axes is None else axes if isinstance(axes, Sequence) else (axes,)
    found = tuple(check_axis_in_range(axis, ndim) for axis in given)
    if len(set(found)) != len(found):
        raise ValueError(f"an axis is repeated in {axes}")
    return found

"""Guards: the assumptions of a compilation, which are checked again before each call."""

from typing import Any, NamedTuple

import numpy as np

from msir.lowering.python.values import UNBOUND, members, same


def cell_value(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


def holds(container: Any, items: tuple[Any, ...]) -> bool:
    present = tuple(members(container))
    return len(present) == len(items) and all(map(same, present, items))


def has_elements(array: np.ndarray, copy: np.ndarray) -> bool:
    return (
        array.shape == copy.shape
        and array.dtype == copy.dtype
        and array.tobytes() == copy.tobytes()
    )


def class_attribute(kind: type, name: str) -> Any:
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), UNBOUND)


class Guard(NamedTuple):
    subject: str
    test: str


class Guards:
    def __init__(self) -> None:
        self.by_test: dict[str, Guard] = {}
        helpers = (same, cell_value, holds, has_elements, class_attribute)
        self.namespace: dict[str, Any] = {"UNBOUND": UNBOUND} | {
            helper.__name__: helper for helper in helpers
        }

    def _name(self, value: Any) -> str:
        name = f"_{id(value):x}"
        self.namespace[name] = value
        return name

    def require(self, subject: str, test: str, *objects: Any) -> None:
        """Add the guard `test`, a Python expression with a format field for each of `objects`."""
        text = test.format(*map(self._name, objects))
        self.by_test.setdefault(text, Guard(subject, text))

    def expect(self, subject: str, value: Any, expression: str, *objects: Any) -> None:
        """Add a guard that `expression` still evaluates to `value`."""
        text, name = expression.format(*map(self._name, objects)), self._name(value)
        self.by_test.setdefault(
            text, Guard(subject, f"((found := {text}) is {name} or same(found, {name}))")
        )

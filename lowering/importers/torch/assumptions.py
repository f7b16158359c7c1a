"""What an exported program assumed of its inputs' sizes, checked when it is compiled for a call."""

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

from msir.dialects.symbolic import require_equal
from msir.lowering.importers.torch.traced import Size, evaluate, parsed, value_in
from msir.runtime import number
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.control import check

_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip


class Axis(NamedTuple):
    """An axis of the input at `position`, or with None the int that the input is.

    `source` is how the guards spell its value.
    """

    position: int
    axis: int | None
    size: Size
    example: int
    name: str
    source: str

    def __str__(self) -> str:
        return f"{'' if self.axis is None else f'axis {self.axis} of '}the input '{self.name}'"

    def value(self, inputs: Sequence[Tensor]) -> Any:
        x = inputs[self.position]
        return number.from_tensor(x) if self.axis is None else x.shape[self.axis]


def _require(holds: Any, message: str) -> None:
    """A condition on an int input is only known at run time."""
    check(number.as_scalar(holds), ValueError, message.replace("{", "{{").replace("}", "}}"))


class Assumptions:
    """`ranges` gives the least and the greatest value of expressions, and `guards` are Python."""

    def __init__(
        self,
        axes: Sequence[Axis],
        ranges: Mapping[str, tuple[int | None, int | None]],
        guards: Sequence[str],
    ) -> None:
        self._axes, self._ranges, self._guards = axes, ranges, guards

    def check(self, inputs: Sequence[Tensor]) -> None:
        values = {axis: axis.value(inputs) for axis in self._axes}
        symbols: dict[str, Any] = {}
        for axis in sorted(values, key=lambda axis: axis.axis is None):
            _solve(axis.size, values[axis], symbols)
        for axis, value in values.items():
            wanted = evaluate(axis.size, symbols.__getitem__)
            if axis.axis is None:
                _require(wanted == value, f"{axis} must equal an extent of another input")
            elif not require_equal(wanted, value):
                raise ValueError(f"{axis} must have the extent {wanted}, got {value}")
        for text, (least, greatest) in self._ranges.items():
            if _symbols_in(text) <= symbols.keys():
                value = evaluate(text, symbols.__getitem__)
                place = next((a for a in values if _symbols_in(a.size) == _symbols_in(text)), text)
                # PyTorch assumes 2 or more while tracing, and yet accepts 0 and 1.
                if least is not None and least != 2:
                    _require(
                        value >= least, f"{place} is too small: {text} must be {least} or more"
                    )
                if greatest is not None:
                    _require(
                        value <= greatest,
                        f"{place} is too large: {text} must be {greatest} or less",
                    )
        for guard in self._guards:
            _require(_satisfied(guard, values), f"the program was exported for inputs with {guard}")


def _satisfied(guard: str, values: Mapping[Axis, Any]) -> Any:
    named = {f"axis_{at}_": pair for at, pair in enumerate(values.items())}
    for name, (axis, _) in named.items():
        guard = guard.replace(axis.source, name)
    try:
        return _holds(parsed(guard), lambda name: named[name][1])
    except (KeyError, TypeError, NotImplementedError):
        # Whatever it says, it held for the example.
        involved = [pair for name, pair in named.items() if name in guard or "L[" in guard]
        return reduce(operator.and_, (value == axis.example for axis, value in involved), True)


def _symbols_in(size: Size) -> set[str]:
    names: set[str] = set()
    for tree in ast.walk(parsed(str(size))):
        match tree:
            case ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))]):
                names.add(name)
            case ast.Name(name) if name[0].islower():
                names.add(name)
    return names


def _solve(size: Size, extent: int, symbols: dict[str, int]) -> None:
    """An axis is `factor * symbol + offset`, or else follows from other axes."""
    if len(names := _symbols_in(size)) == 1 and names.isdisjoint(symbols):
        offset, second, third = (
            evaluate(size, dict.fromkeys(names, n).__getitem__) for n in range(3)
        )
        if second - offset == third - second != 0:
            symbols[names.pop()] = (extent - offset) // (second - offset)


def _holds(tree: ast.expr, value_of: Callable[[str], int]) -> Any:
    """A bool, or a Number that is one."""
    match tree:
        case ast.BoolOp(kind, parts):
            join = operator.and_ if isinstance(kind, ast.And) else operator.or_
            return reduce(join, (_holds(part, value_of) for part in parts))
        case ast.UnaryOp(ast.Not(), inner):
            return _holds(inner, value_of) ^ True
        case ast.Compare(first, kinds, others):
            values = [value_in(part, value_of) for part in (first, *others)]
            links = zip(kinds, values, values[1:])
            return reduce(operator.and_, (_COMPARISONS[type(kind)](a, b) for kind, a, b in links))
    return value_in(tree, value_of) != 0

"""What an exported program assumed of its inputs' sizes, checked when it is compiled for a call."""

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from msir.dialects.symbolic import require_equal
from msir.lowering.importers.torch.traced import Size, evaluate, parsed, value_in
from msir.runtime.tensor import Tensor

_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip


class Axis(NamedTuple):
    """A symbolic axis of the input at `position`. `source` is how the guards spell its extent."""

    position: int
    axis: int
    size: Size
    example: int
    name: str
    source: str

    def __str__(self) -> str:
        return f"axis {self.axis} of the input '{self.name}'"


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
        extents = {axis: inputs[axis.position].shape[axis.axis] for axis in self._axes}
        symbols: dict[str, int] = {}
        for axis, extent in extents.items():
            _solve(axis.size, extent, symbols)
        for axis, extent in extents.items():
            if not require_equal(wanted := evaluate(axis.size, symbols.__getitem__), extent):
                raise ValueError(f"{axis} must have the extent {wanted}, got {extent}")
        for text, (least, greatest) in self._ranges.items():
            if _symbols_in(text) <= symbols.keys():
                value = evaluate(text, symbols.__getitem__)
                place = next((a for a in extents if _symbols_in(a.size) == _symbols_in(text)), text)
                # PyTorch assumes 2 or more while tracing, and yet accepts 0 and 1.
                if (least or 0) > 2 and value < (least or 0):
                    raise ValueError(
                        f"{place} is too short for the program: {text} is {value}, below {least}"
                    )
                if greatest is not None and value > greatest:
                    raise ValueError(
                        f"{place} is too long for the program: {text} is {value}, above {greatest}"
                    )
        for guard in self._guards:
            if not self._satisfies(guard, extents):
                raise ValueError(f"the program was exported for inputs with {guard}")

    def _satisfies(self, guard: str, extents: Mapping[Axis, int]) -> bool:
        named = {f"axis_{at}": pair for at, pair in enumerate(extents.items())}
        for name, (axis, _) in named.items():
            guard = guard.replace(axis.source, name)
        try:
            return _holds(parsed(guard), lambda name: named[name][1])
        except (KeyError, NotImplementedError):
            # Whatever it says, it held for the example.
            return all(
                extent == axis.example for name, (axis, extent) in named.items() if name in guard
            )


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


def _holds(tree: ast.expr, value_of: Callable[[str], int]) -> bool:
    match tree:
        case ast.BoolOp(kind, parts):
            return (all if isinstance(kind, ast.And) else any)(_holds(p, value_of) for p in parts)
        case ast.UnaryOp(ast.Not(), inner):
            return not _holds(inner, value_of)
        case ast.Compare(first, kinds, others):
            values = [value_in(part, value_of) for part in (first, *others)]
            return all(_COMPARISONS[type(k)](a, b) for k, a, b in zip(kinds, values, values[1:]))
    return bool(value_in(tree, value_of))

"""What PyTorch recorded of a value while tracing, and its expressions for symbolic sizes."""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, reduce
from math import prod
from typing import Any, NamedTuple

from msir.dialects.diagnostics import Position, where_raised
from msir.dialects.dtypes import DType, Shape
from msir.dialects.symbolic import ceil_div, maximum, minimum
from msir.lowering.importers.core.rules import unsupported

Size = Any
"""An int, or an object whose `str` is an expression in symbols."""

_LONGEST_EXPRESSION = 4096
_TYPICAL_SIZE = 5040
"""Stands for every symbol where only the order and the divisibility of strides matter."""


class Traced(NamedTuple):
    """The type of a tensor, and its place in its storage, counted in elements.

    The `source` of a node has one for each of its results, or None for a result that is no tensor.
    """

    dtype: DType
    shape: Sequence[Size]
    strides: Sequence[Size]
    offset: Size = 0

    @property
    def order(self) -> Shape:
        """The axes from the outermost in memory to the innermost."""
        shape, strides = typical(self.shape), typical(self.strides)
        moving = [axis for axis, n in enumerate(shape) if n != 1 and strides[axis]]
        supply = iter(sorted(moving, key=lambda axis: -strides[axis]))
        return tuple(next(supply) if axis in moving else axis for axis in range(len(shape)))

    @property
    def is_dense(self) -> bool:
        """Whether its elements fill a stretch of memory, in some order of the axes."""
        shape, strides, order = typical(self.shape), typical(self.strides), self.order
        return 0 in shape or all(
            shape[axis] == 1 or strides[axis] == prod(shape[inner] for inner in order[at + 1 :])
            for at, axis in enumerate(order)
        )


@dataclass(frozen=True)
class Placement:
    """A dtype, a device, a layout or a memory format, as a file gives it."""

    kind: str
    code: Any


def typical(sizes: Sequence[Size]) -> Shape:
    return tuple(evaluate(size, lambda name: _TYPICAL_SIZE) for size in sizes)


def _power(base: int, exponent: int) -> int:
    if type(exponent) is not int or not 0 <= exponent <= 8:
        raise unsupported(f"the power {exponent} of a size")
    return prod([base] * exponent)


_FUNCTIONS: dict[Any, Callable[[int, int], int]] = {
    **dict.fromkeys((ast.Add, "Add"), operator.add),
    ast.Sub: operator.sub,
    **dict.fromkeys((ast.Mult, "Mul"), operator.mul),
    **dict.fromkeys((ast.FloorDiv, "FloorDiv", "CleanDiv"), operator.floordiv),
    **dict.fromkeys((ast.Mod, "Mod", "PythonMod"), operator.mod),
    **dict.fromkeys((ast.Pow, "Pow", "PowByNatural"), _power),
    "CeilDiv": ceil_div,
    **dict.fromkeys(("Max", "max"), maximum),
    **dict.fromkeys(("Min", "min"), minimum),
}


@lru_cache(maxsize=4096)
def parsed(text: str) -> ast.expr:
    """Python's parser only reads the text, whereas SymPy's would run it."""
    try:
        if len(text) <= _LONGEST_EXPRESSION:
            return ast.parse(text, mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):
        pass
    raise unsupported(f"the expression {text[:80]!r}")


def evaluate(size: Size, value_of: Callable[[str], int]) -> int:
    """The value of a size as SymPy prints it, in the form `2*s0` or `Mul(Integer(2), ...)`."""
    return size if type(size) is int else value_in(parsed(str(size)), value_of)


def value_in(tree: ast.expr, value_of: Callable[[str], int]) -> int:
    match tree:
        case ast.Constant(int(number)):
            return number
        case ast.Name(name) | ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))]):
            return value_of(name)
        case ast.Call(ast.Name("Integer" | "Identity"), [inner]):
            return value_in(inner, value_of)
        case ast.UnaryOp(ast.USub(), inner):
            return -value_in(inner, value_of)
        case ast.BinOp(left, kind, right) if type(kind) in _FUNCTIONS:
            return _FUNCTIONS[type(kind)](value_in(left, value_of), value_in(right, value_of))
        case ast.Call(ast.Name(name), [_, *_] as operands) if name in _FUNCTIONS:
            return reduce(_FUNCTIONS[name], (value_in(inner, value_of) for inner in operands))
        case ast.Call(ast.Name(name)) if name.endswith("ToInt"):
            return _rounded(tree, name, value_of)
    raise unsupported(f"the size {ast.unparse(tree)[:80]}")


def _rounded(tree: ast.Call, name: str, value_of: Callable[[str], int]) -> int:
    """Sizes pass through floats in `ceil(n / 2)` and `int(n * 2.0)`, which are exact as ratios."""

    def ratio(inner: ast.expr) -> tuple[int, int]:
        match inner:
            case ast.Constant(float(number)) if number.as_integer_ratio()[1] <= 1024:
                return number.as_integer_ratio()
            case ast.Call(ast.Name("Float"), [ast.Constant(str(digits))]):
                return ratio(ast.Constant(float(digits)))
            case ast.Call(ast.Name("ToFloat"), [whole]):
                return ratio(whole)
            case ast.BinOp(a, ast.Mult(), b) | ast.Call(ast.Name("Mul"), [a, b]):
                (p, q), (r, s) = ratio(a), ratio(b)
                return p * r, q * s
            case ast.Call(ast.Name("IntTrueDiv" | "FloatTrueDiv"), [a, b]):
                (p, q), (r, s) = ratio(a), ratio(b)
                return p * s, q * r
        return value_in(inner, value_of), 1

    if name not in ("CeilToInt", "FloorToInt", "TruncToInt") or len(tree.args) != 1:
        raise unsupported(f"the size {ast.unparse(tree)[:80]}")
    numerator, denominator = ratio(tree.args[0])
    return ceil_div(numerator, denominator) if name == "CeilToInt" else numerator // denominator


_FRAME = re.compile(r'File "([^"\n]+)", line (\d+)')
_IN_PYTORCH = re.compile(r"^<|[/\\]torch[/\\]")


def position_in(stack_trace: str | None) -> Position | None:
    """The innermost line of a node's stack trace that is not PyTorch's own, if there is one."""
    frames = _FRAME.findall(stack_trace or "")
    own = [frame for frame in frames if not _IN_PYTORCH.search(frame[0])] or frames
    return Position(own[-1][0], int(own[-1][1]), 1) if own else None


@contextmanager
def naming(place: str, position: Position | None) -> Iterator[None]:
    """Let a refusal say which node it is about."""
    try:
        yield
    except NotImplementedError as error:
        error.args = (f"{place}: {error}",)
        where_raised(error).extend([position] if position else [])
        raise

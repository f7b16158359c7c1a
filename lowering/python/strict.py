"""The STRICT syntax level: every restriction that LAX lifts.

Each rule returns the error for a violation, or None. The syntactic rules run as the pass
`pyfront-check-strict`, and the evaluator applies the others.
"""

from collections.abc import Callable, Mapping, Sequence
from inspect import CO_VARKEYWORDS
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from msir.dialects import pyfront as py
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import BOOL, I32, DType
from msir.dialects.locations import located
from msir.lowering.python.objects import class_attribute
from msir.lowering.python.values import (
    UNBOUND,
    LocalVariable,
    describe,
    is_run_time,
    members,
    python_type,
    varies,
)
from msir.runtime.cell import CellBase, Primitive
from msir.runtime.number import Number
from msir.runtime.sparse import COOTensor, CSRTensor, SparseTensor
from msir.runtime.tensor import Tensor

Violation = Exception | None


def enforce(violation: Violation) -> None:
    if violation is not None:
        raise refusal(
            violation,
            "this is a restriction of the STRICT syntax level; LAX, the default, lifts it",
        )


class CheckStrict(ModulePass):
    """Refuse the syntax that the STRICT level leaves out.

    Expects `pyfront` as it was translated, because the other passes remove the ops that it checks.
    Leaves the module unchanged, or raises a TypeError at the first violation.

    Before:
        %2 = pyfront.chain(%1) <operators = ["<", "<"]> operand { ... } operand { ... }
    After:
        error: TypeError: a chained comparison is not supported
    """

    name = "pyfront-check-strict"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in op.walk():
            if problem := _syntax(inner):
                with located(inner.location):
                    enforce(TypeError(problem))


def _syntax(op: Operation) -> str | None:
    match op:
        case py.Constant() if isinstance(op.value, complex):
            return "a complex number is not supported"
        case py.Chain():
            return "a chained comparison is not supported; join the comparisons with `and`"
        case py.For() | py.While() if op.blocks[-1].first_op:
            return (
                f"a {'for' if isinstance(op, py.For) else 'while'} loop cannot have an else clause"
            )
        case py.Comprehension() if (clauses := _clauses(op)) > 1:
            return f"a comprehension takes one for clause, got {clauses}"
        case py.Match():
            return "a match statement is not supported"
        case py.Function() if op.option("kind"):
            return "yield is not supported"
        case py.Function():
            return _signature(op)
    return None


def _clauses(op: Operation) -> int:
    inner = [
        nested
        for region in op.regions
        for nested in region.block.ops
        if isinstance(nested, py.For | py.If)
    ]
    return isinstance(op, py.For) + sum(map(_clauses, inner))


def _signature(op: py.Function) -> str | None:
    parameters = [name for name in op.option("parameters") if name not in ("self", "/", "*")]
    starred = [name for name in parameters if name.startswith("*")]
    if starred and len(starred) < len(parameters):
        return f"'{op.label}' mixes named parameters with {'**kwargs' if starred[0].startswith('**') else '*args'}"
    return None


def function_call(op: py.Function, defaults: Sequence[Any]) -> Violation:
    if op.option("returns") == ["never"] and op.label not in ("__init__", "__enter__", "__exit__"):
        return TypeError(f"'{op.label}' needs a return statement")
    if any(isinstance(value, Tensor) for value in defaults):
        return TypeError(f"a default value of '{op.label}' cannot be a Tensor")
    return None


def entry(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Violation:
    if getattr(function, "__name__", "") == "construct" and _takes_any_keyword(function):
        return TypeError("the outermost construct cannot take **kwargs")
    pending = [*args, *kwargs.values()]
    while pending:
        value = pending.pop()
        if isinstance(value, tuple | list | dict):
            pending += value.values() if isinstance(value, dict) else value
        elif not isinstance(value, int | float | Number | Tensor | SparseTensor | DType | None):
            return TypeError(f"an input of a graph cannot be a {type(value).__name__}")
    return None


def _takes_any_keyword(function: Any) -> bool:
    return bool(getattr(getattr(function, "__code__", None), "co_flags", 0) & CO_VARKEYWORDS)


def gradient_call(function: Any, kwargs: Mapping[str, Any]) -> Violation:
    if kwargs:
        return TypeError("a function that grad gives cannot take keyword arguments")
    if _takes_any_keyword(getattr(function, "construct", function)):
        return TypeError("grad cannot take a function with **kwargs")
    return None


def _operand_kind(value: Any) -> str:
    """Classify `value` for the tables below, in which N is a number and T is a Tensor."""
    kinds = {
        int: "N",
        float: "N",
        Tensor: "T",
        tuple: "tuple",
        range: "tuple",
        list: "list",
        str: "str",
        dict: "dict",
        COOTensor: "COO",
        CSRTensor: "CSR",
        DType: "dtype",
        type(None): "None",
    }
    return next(
        (name for kind, name in kinds.items() if issubclass(python_type(value), kind)), "other"
    )


def _pairs(text: str) -> set[tuple[str, ...]]:
    """Parse operand pairs. `a,b` is one order, `a~b` is both, and S is a tuple or a list."""
    pairs: set[tuple[str, ...]] = set()
    for entry in text.split():
        for sequence in ("tuple", "list"):
            pair = tuple(
                sequence if part == "S" else part for part in entry.replace("~", ",").split(",")
            )
            pairs |= {pair, pair[::-1]} if "~" in entry else {pair}
    return pairs


_NUMERIC = "N,N T,T N~T"
_ARITHMETIC = f"{_NUMERIC} S~T"
_SPARSE_SUMS = "COO~T COO,COO CSR,CSR"
_EQUALITY = f"{_NUMERIC} dtype,dtype str,str tuple,tuple list,list"
_OPERATORS = {
    symbol: (name, _pairs(pairs))
    for symbol, name, pairs in [
        ("+", "add", f"{_ARITHMETIC} str,str list,list tuple,tuple {_SPARSE_SUMS}"),
        ("-", "sub", f"{_ARITHMETIC} {_SPARSE_SUMS}"),
        ("*", "mul", f"{_ARITHMETIC} S~N COO~T CSR~T"),
        ("/", "div", f"{_ARITHMETIC} COO,T CSR,T"),
        ("%", "mod", _ARITHMETIC),
        ("**", "pow", _ARITHMETIC),
        ("//", "floordiv", _ARITHMETIC),
        ("@", "matmul", ""),
        ("&", "bitwise_and", _NUMERIC),
        ("|", "bitwise_or", _NUMERIC),
        ("^", "bitwise_xor", _NUMERIC),
        ("<<", "left_shift", "N,N"),
        (">>", "right_shift", "N,N"),
        ("<", "less", _NUMERIC),
        ("<=", "less_equal", _NUMERIC),
        (">", "greater", _NUMERIC),
        (">=", "greater_equal", _NUMERIC),
        ("==", "equal", _EQUALITY),
        ("!=", "not_equal", _EQUALITY),
        ("in", "in", "N,S str,S T,S str,dict"),
        ("not in", "not_in", "N,S str,S T,S str,dict"),
    ]
}


def _is_bool(value: Any) -> bool:
    return value.dtype is BOOL if isinstance(value, Tensor) else python_type(value) is bool


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return _operand_kind(value) in ("N", "str", "None")


def binary(symbol: str, left: Any, right: Any) -> Violation:
    if symbol in ("is", "is not"):
        allowed = any(side is None or isinstance(side, bool) for side in (left, right))
        return None if allowed else TypeError(f"'{symbol}' compares only with None, True or False")
    augmented = symbol not in _OPERATORS
    base, pair = symbol[:-1] if augmented else symbol, (_operand_kind(left), _operand_kind(right))
    name, pairs = _OPERATORS[base]
    allowed = pair in pairs and not (augmented and {"COO", "CSR"} & set(pair))
    bools = _is_bool(left) + _is_bool(right)
    if base in ("==", "!=") and "None" in pair:
        allowed = "dtype" not in pair
    elif pair == ("N", "N") and base not in ("&", "|", "^"):
        allowed = allowed and (bools == 0 or (base == "==" and bools == 2))
    elif "T" in pair and "in" not in base:
        allowed = allowed and bools < 2
    elif base == "*" and allowed and "N" in pair and not (_is_plain(left) and _is_plain(right)):
        item = next(item for side in (left, right) for item in members(side) if not _is_plain(item))
        return RuntimeError(
            f"the operator mul ({symbol}) cannot repeat a sequence that holds a {describe(item)}"
        )
    if allowed:
        return None
    return RuntimeError(
        f"the operator {name} ({symbol}) does not take {describe(left)} and {describe(right)}"
    )


def unary(symbol: str, operand: Any) -> Violation:
    takes = {
        "+": ("N", "T"),
        "-": ("N", "T", "COO", "CSR"),
        "~": ("T",),
        "not": ("N", "tuple", "list", "T"),
    }
    if _operand_kind(operand) in takes[symbol] and (symbol != "~" or _is_bool(operand)):
        return None
    return RuntimeError(f"the operator {symbol} does not take {describe(operand)}")


def logic(word: str, left: Any, right: Any) -> Violation:
    if "other" in (_operand_kind(left), _operand_kind(right)) and varies(left, right):
        return TypeError(f"with a third-party operand, both sides of '{word}' must be constant")
    if (
        isinstance(left, Tensor)
        and is_run_time(left)
        and not (isinstance(right, Tensor) and right.size == 1 and right.dtype is left.dtype)
    ):
        return TypeError(
            f"after a variable {describe(left)}, '{word}' needs a Tensor of one element of that dtype, got {describe(right)}"
        )
    return None


def variable_index(sequence: Any, index: Any, conditions: int) -> Violation:
    if not isinstance(index, Tensor):
        return None
    if isinstance(sequence, list):
        return TypeError("the index of a list cannot be a Tensor")
    if not all(isinstance(item, CellBase) for item in sequence):
        return TypeError("a tuple that a Tensor indexes must hold Cells")
    if index.dtype is not I32 or index.ndim:
        return TypeError(f"the index of a tuple must be an Int32 scalar, got {describe(index)}")
    if conditions:
        return TypeError("a Tensor cannot index a tuple under a variable condition")
    return None


def list_assignment(key: Any, value: Any) -> Violation:
    if isinstance(key, Tensor):
        return TypeError("the index of a list cannot be a Tensor")
    if isinstance(key, slice) and is_run_time(value):
        return TypeError("a Tensor that is assigned to a slice of a list must be constant")
    if not isinstance(key, slice) and _operand_kind(value) not in (
        "N",
        "str",
        "tuple",
        "list",
        "T",
    ):
        return TypeError(f"an item of a list cannot be set to {describe(value)}")
    return None


def attribute_read(owner: Any, name: str, receiver: Any) -> Violation:
    if isinstance(owner, Primitive):
        return TypeError(f"the attribute '{name}' of a Primitive cannot be read")
    if isinstance(owner, CellBase) and isinstance(class_attribute(type(owner), name), classmethod):
        return TypeError(f"'{name}' is a classmethod, which a Cell cannot have")
    if isinstance(owner, CellBase) and owner is not receiver:
        return TypeError(f"the attribute '{name}' of a Cell can be read only through its own self")
    return None


def parameter_assignment(owner: Any, name: str, receiver: Any) -> Violation:
    if owner is not receiver:
        return TypeError(f"the Parameter '{name}' can be assigned only through self")
    return None


def keywords(callee: Any, kwargs: Mapping[str, Any]) -> Violation:
    is_built = isinstance(callee, type) and issubclass(callee, CellBase | Primitive)
    if kwargs and (is_built or isinstance(callee, Primitive)):
        name = callee.__name__ if is_built else type(callee).__name__
        return TypeError(
            f"{name} takes only positional arguments in a graph, got the keyword '{next(iter(kwargs))}'"
        )
    return None


def conversion(name: str, value: Any) -> Violation:
    if varies(value):
        return TypeError(f"{name}() needs a constant, got a variable {describe(value)}")
    return None


def string_format(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Violation:
    if kwargs or varies(*args):
        return TypeError("str.format takes only constants, by position")
    return None


def list_count(items: Any, value: Any) -> Violation:
    if varies(items, value):
        return TypeError("list.count cannot compare a variable Tensor")
    return None


def builtin_getattr(owner: Any) -> Violation:
    is_third_party = type(owner).__module__.partition(".")[0] == "numpy"
    return TypeError("getattr cannot take a third-party object") if is_third_party else None


def loop_update(place: Any) -> Violation:
    value = place.value if isinstance(place, LocalVariable) else place
    if (
        value is UNBOUND
        or (isinstance(place, LocalVariable) and place.name.startswith("$"))
        or _operand_kind(value) not in ("N", "tuple", "list")
    ):
        return None
    return TypeError(
        f"a variable while cannot update the outer {describe(value)} {getattr(place, 'name', '')}".rstrip()
    )

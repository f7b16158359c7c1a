"""Primitives on closures, sequences and Python's numbers."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

from msir import ops
from msir._mindir.table import TABLE, primitive, primitives
from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.symbolic import Dim
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.core.walk import Context
from msir.lowering.importers.mindir.evaluation import CALL, Choice, bound
from msir.lowering.importers.mindir.schema import CHECK
from msir.lowering.importers.mindir.values import Token
from msir.runtime.functions.dynamic import as_count
from msir.runtime.number import Number, as_scalar, convert, from_tensor, kind_of
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.control import check
from msir.runtime.tensor.dispatch import apply_all
from msir.runtime.tensor.graph import current_graph

_ERRORS = {each.__name__: each for each in (AssertionError, IndexError, TypeError, ValueError)}


class Progression(NamedTuple):
    """A `range` whose bounds are not constants."""

    start: Any
    step: Any
    length: Any


def _is_constant(*numbers: Any) -> bool:
    return all(type(n) in (bool, int, float) for n in numbers)


def _scalar(value: Any) -> Tensor:
    return value.reshape(()) if isinstance(value, Tensor) else as_scalar(value)


def _truth(value: Any) -> Tensor:
    return _scalar(value).astype(t.BOOL)


def _staged(value: Any) -> Any:
    """A comparison of an extent is made by the model, since the file holds both outcomes."""
    return Number(as_scalar(value)) if type(value) is Dim else value


def _compared(function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    return function(_staged(a), _staged(b))


def _arithmetic(function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    is_integral = function is not operator.truediv and float not in (kind_of(a), kind_of(b))
    return function(a, b) if is_integral else _compared(function, a, b)


for _name in ("Add", "Sub", "Mul", "Mod", "Pow", "FloorDiv"):
    primitive(f"Scalar{_name}")(partial(_arithmetic, getattr(operator, _name.lower())))
for _name in ("Eq", "Lt", "Le", "Gt", "Ge"):
    primitive(f"Scalar{_name}")(partial(_compared, getattr(operator, _name.lower())))


def _is(a: Any, b: Any) -> Any:
    """MindSpore allows only None and a bool on the right."""
    return a == b if isinstance(a, Number) and kind_of(a) is type(b) is bool else a is b


def position_in(index: Any, length: Any) -> Tensor:
    at, count = as_count(index), as_count(length)
    check((at >= -count) & (at < count), IndexError, "index {0} is not below {1}", at, count)
    return ops.where(at < 0, at + count, at)


@primitive("SwitchLayer", "switch_layer")
def switch_layer(index: Any, layers: Any) -> Any:
    position, chosen = position_in(index, len(layers)), layers[-1]
    for at in reversed(range(len(layers) - 1)):
        chosen = Choice(position == at, layers[at], chosen)
    return chosen


@primitive("make_range")
def make_range(*bounds: Any) -> Any:
    numbers = [from_tensor(n) if isinstance(n, Tensor) else n for n in bounds]
    start, stop, step = (0, *numbers, 1) if len(numbers) == 1 else (*numbers, 1)[:3]
    length = ops.maximum(-((as_count(start) - as_count(stop)) // as_count(step)), 0)
    return Progression(start, step, from_tensor(length))


@primitive("TupleGetItem", "RealTupleGetItem", "ListGetItem", "list_getitem")
def item(sequence: Any, index: Any) -> Any:
    if isinstance(sequence, Progression):
        return sequence.start + sequence.step * from_tensor(position_in(index, sequence.length))
    if _is_constant(index):
        if sequence[index] is Token.NOT_COMPUTED:
            raise unsupported(f"result {index} of a layer's primitive, which is for its gradient,")
        return sequence[index]
    if any(isinstance(each, Tensor) for each in sequence):
        raise unsupported("choosing a Tensor from a tuple by a computed index")
    return from_tensor(ops.stack([*map(as_scalar, sequence)])[position_in(index, len(sequence))])


def _items(sequence: Any) -> Any:
    if isinstance(sequence, Progression):
        raise unsupported("this use of a range whose length is not a constant")
    return sequence


@primitive("tuple_setitem", "list_setitem")
def with_item(sequence: Any, index: int, value: Any) -> Any:
    items = [*_items(sequence)]
    items[index] = value
    return type(sequence)(items)


@primitive("tuple_equal", "list_equal")
def are_equal(a: Any, b: Any) -> Any:
    pairs = (_compared(operator.eq, m, n) for m, n in zip(_items(a), _items(b)))
    return len(a) == len(b) and reduce(operator.and_, pairs, True)


@primitive("InSequence")
def is_among(value: Any, sequence: Any) -> Any:
    return reduce(operator.or_, (_compared(operator.eq, value, n) for n in _items(sequence)), False)


@primitive("TupleToTensor", "ListToTensor")
def to_tensor(sequence: Any, dtype: t.DType | None = None) -> Tensor:
    if not _items(sequence):
        return ops.zeros((0,), dtype or t.I64)
    y = ops.stack([as_scalar(n) for n in sequence])
    return y.astype(dtype or (t.F32 if y.dtype.is_float else y.dtype))


@primitive("ScalarToTensor")
def scalar_to_tensor(value: Any, dtype: t.DType | None = None) -> Tensor:
    y = _scalar(value)
    return y.astype(dtype or (t.F32 if y.dtype.is_float else y.dtype))


@primitive("Cast")
def cast(x: Any, dtype: t.DType) -> Tensor:
    if isinstance(x, tuple | list):
        return to_tensor(x, dtype)
    return x.astype(dtype) if isinstance(x, Tensor) else scalar_to_tensor(x, dtype)


@primitive("Assert")
def require(condition: Any, data: Any) -> Tensor:
    check(_truth(condition), ValueError, "an assertion of the model failed")
    return ops.zeros((1,), t.I32)


@primitive("raise")
def fail(name: Any, *arguments: Any) -> None:
    """The message is a string, or the pieces that a JoinedStr gave. A last argument is the cause."""
    message = arguments[0] if len(arguments) > 1 else ""
    template = ""
    shown: list[Any] = []
    for piece in message if isinstance(message, tuple) else [message]:
        if isinstance(piece, Tensor | Number) or type(piece) is Dim:
            template += f"{{{len(shown)}}}"
            shown.append(piece if isinstance(piece, Tensor) else as_scalar(piece))
        else:
            template += _escaped(piece if isinstance(piece, str | int | float) else "...")
    error, graph = _ERRORS.get(name, RuntimeError), current_graph()
    assert graph is not None
    graph.may_raise(error)
    apply_all(ge.Assert, as_scalar(False), tuple(shown), error=error.__name__, format=template)


def _escaped(text: Any) -> str:
    return str(text).replace("{", "{{").replace("}", "}}")


@TABLE.rule("Gather")
def gather(
    x: Tensor, indices: Tensor, axis: Any, batch_dims: int = 0, *, context: Context
) -> Tensor:
    attributes = context.node.source.attributes
    if CHECK not in attributes:
        return ops.gather(x, indices, axis, attributes.get("batch_dims", batch_dims))
    check(indices == 0, ValueError, _escaped(attributes[CHECK]))
    return x


primitives(
    {
        f"{CALL} Partial": bound,
        "Switch": lambda condition, then, otherwise: Choice(_truth(condition), then, otherwise),
        "Load TensorMove Identity identity Copy Clone Contiguous": lambda x: x,
        "MakeTuple RealMakeTuple JoinedStr": lambda *items: items,
        "make_list": lambda *items: [*items],
        "TupleToList": lambda items: [*_items(items)],
        "ListToTuple": lambda items: (*_items(items),),
        "ListAppend": lambda items, value: [*_items(items), value],
        "SequenceAdd": lambda a, b: type(a)((*_items(a), *_items(b))),
        "SequenceMul": lambda items, count: _items(items) * count,
        "SequenceSlice": lambda items, start, stop, step: _items(items)[start:stop:step],
        "sequence_len": lambda items: items.length if type(items) is Progression else len(items),
        "SequenceMax": lambda items: from_tensor(to_tensor(items).max()),
        "SequenceMin": lambda items: from_tensor(to_tensor(items).min()),
        "TensorToTuple": lambda x: tuple(map(from_tensor, x.reshape(-1))),
        "TensorToList": lambda x: [*map(from_tensor, x.reshape(-1))],
        "TensorToScalar": from_tensor,
        "ScalarDiv": partial(_arithmetic, operator.truediv),
        "is_": _is,
        "is_not": lambda a, b: _is(a, b) ^ True,
        "ScalarUadd": lambda a: a,
        "ScalarUsub": lambda a: -a,
        "ScalarMax": lambda a, b: from_tensor(ops.maximum(as_scalar(a), as_scalar(b))),
        "ScalarMin": lambda a, b: from_tensor(ops.minimum(as_scalar(a), as_scalar(b))),
        "ScalarCast": lambda a, dtype: convert(
            a, bool if dtype is t.BOOL else float if dtype.is_float else int
        ),
        "ScalarBool": lambda a: from_tensor(_truth(a)),
        "Cond": lambda a, is_loop=False: from_tensor(_truth(a)),
        "BoolNot bool_not": lambda a: from_tensor(~_truth(a)),
        "bit_and bool_and": lambda a, b: _compared(operator.and_, a, b),
        "bit_or bool_or": lambda a, b: _compared(operator.or_, a, b),
    }
)

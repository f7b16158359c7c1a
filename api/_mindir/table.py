"""The table of MindIR's primitives. One without a rule of its own is a class of `ops.operations`."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache, partial
from math import inf
from typing import Any, TypeVar

from msir.lowering.importers.core.graph import Node
from msir.lowering.importers.core.rules import Rule, Table, chosen, unsupported
from msir.lowering.importers.core.walk import Context
from msir.lowering.importers.mindir.schema import TYPE_IDS
from msir.ops import operations

Function = TypeVar("Function", bound=Callable[..., Any])

_ENUMERATIONS: dict[str, dict[int, Any]] = {
    **dict.fromkeys(("dtype", "output_type", "argmax_type"), TYPE_IDS),
    "approximate": {0: "none", 1: "tanh"},
    "data_format": {0: "NCHW", 1: "NHWC", 14: "NCDHW"},
    "indexing": {0: "ij", 1: "xy"},
    "interpolation_mode": {0: "bilinear", 1: "nearest"},
    "pad_mode": {0: "pad", 1: "same", 2: "valid"},
    "padding_mode": {0: "zeros", 1: "border", 2: "reflection"},
    "reduce": {0: "none", 1: "add", 2: "multiply"},
    "reduction": {0: "sum", 1: "mean", 2: "none"},
    "rounding_mode": {1: "trunc", 2: "floor"},
    "same_or_valid": {1: "same", 2: "valid"},
    "transformation": {0: "asymmetric", 1: "align_corners", 2: "half_pixel"},
}
"""A file holds a number for a parameter of one of these names."""

_ATTRIBUTE_NAMES = {
    "data_format": "format",
    "group": "groups",
    "stride": "strides",
    "dilation": "dilations",
}
"""What a file calls a parameter, if it does not use the parameter's own name."""

_NOT_FROM_FILES = """
    AllReduce HistogramSummary HookBackward ImageSummary InsertGradientOf ReduceOp ScalarSummary
    TensorSummary
""".split()  # noqa: SIM905
"""They need other devices, or objects of the program that exported the file."""

_CONTEXT = frozenset({"context"})


def decoded(name: str, value: Any) -> Any:
    is_coded = name in _ENUMERATIONS and type(value) is int
    return chosen(name, value, _ENUMERATIONS[name]) if is_coded else value


def _bound(function: Callable[..., Any], inputs: tuple[Any, ...]) -> Any:
    """The inputs go to the parameters in order, be they keyword-only."""
    positional: list[Any] = []
    named, supply = {}, [*inputs]
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            positional, supply = positional + supply, []
        elif supply and parameter.kind is parameter.KEYWORD_ONLY:
            named[name] = decoded(name, supply.pop(0))
        elif supply:
            positional.append(decoded(name, supply.pop(0)))
    if supply:
        raise unsupported(f"this primitive with {len(inputs)} inputs")
    return function(*positional, **named)


def _all_inputs(inputs: tuple[Any, ...], context: Context) -> tuple[Any, ...]:
    """The walker leaves out a None at the end."""
    return (*inputs, *[None] * (len(context.node.inputs) - len(inputs)))


def _attributes(names: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """A file's other attributes are derived from these, or are notes for MindSpore's compiler."""
    found = {}
    for name in names:
        if (key := name if name in given else _ATTRIBUTE_NAMES.get(name, name)) not in given:
            raise unsupported(f"this primitive without the attribute '{name}'")
        # A file has the padding of a volume for all five axes.
        found[name] = given[key][-3:] if name == "output_padding" else decoded(name, given[key])
    return found


def _call_function(function: Callable[..., Any], *inputs: Any, context: Context) -> Any:
    return _bound(function, _all_inputs(inputs, context))


def _call_class(kind: type, *inputs: Any, context: Context) -> Any:
    inputs, source = _all_inputs(inputs, context), context.node.source
    names = inspect.signature(kind).parameters
    if not source.takes_arguments:
        return _bound(kind(**_attributes(names, source.attributes)).__call__, inputs)
    count = len(inputs) - len(names)
    return _bound(_bound(kind, inputs[count:]).__call__, inputs[:count])


@cache
def _class_rule(name: str) -> Rule | None:
    if name not in vars(operations)["__all__"] or name in _NOT_FROM_FILES:
        return None
    kind = getattr(operations, name)
    # The classes that take any arguments stand for operators that msir refuses.
    if any(each.kind is each.VAR_KEYWORD for each in inspect.signature(kind).parameters.values()):
        return None
    return Rule(partial(_call_class, kind), _CONTEXT)


def _fallback(node: Node) -> Rule | None:
    return _class_rule(node.operator)


TABLE = Table(fallback=_fallback)


def primitive(*names: str) -> Callable[[Function], Function]:
    """Register a function of a primitive's inputs, in order."""

    def register(function: Function) -> Function:
        for name in names:
            rule = Rule(partial(_call_function, function), _CONTEXT)
            TABLE.rules[name] = {inf: rule}
        return function

    return register


def primitives(functions: Mapping[str, Callable[..., Any]]) -> None:
    """A key is one or more names."""
    for names, function in functions.items():
        primitive(*names.split())(function)


def _call_with_attributes(function: Callable[..., Any], *inputs: Any, context: Context) -> Any:
    parameters = inspect.signature(function).parameters.values()
    names = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
    given = context.node.source.attributes
    if missing := [name for name in names if name not in given]:
        raise unsupported(f"this primitive without the attribute '{missing[0]}'")
    return function(*_all_inputs(inputs, context), **{name: given[name] for name in names})


def primitives_with_attributes(functions: Mapping[str, Callable[..., Any]]) -> None:
    """A function takes the inputs, and the attributes that its keyword-only parameters name."""
    for name, function in functions.items():
        TABLE.rules[name] = {inf: Rule(partial(_call_with_attributes, function), _CONTEXT)}

"""Applying operators of any dialect, and giving them rules, with checks for their authors."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from xdsl.ir import Operation

from msir.dialects import ge
from msir.lowering.ge_passes.foreign import Adapter, operator_for
from msir.runtime.tensor import Tensor, dispatch, rules

Rule = TypeVar("Rule", bound=Callable[..., Any])


def apply_all(
    operator: type[Operation], *inputs: Any, formats: Mapping[str, str] | None = None, **attrs: Any
) -> tuple[Tensor, ...]:
    """The results of an operator, eagerly or in a graph. Inputs go by position."""
    kind = operator_for(operator)
    _check_inputs(kind, inputs)
    if not issubclass(kind, Adapter):
        return dispatch.apply_all(kind, *inputs, formats=formats, **attrs)
    named = attrs if formats is None else {**attrs, "formats": formats}
    return dispatch.evaluate(kind.node_for(inputs, named))


def apply(
    operator: type[Operation], *inputs: Any, formats: Mapping[str, str] | None = None, **attrs: Any
) -> Tensor:
    """As `apply_all`, for an operator with one result."""
    results = apply_all(operator, *inputs, formats=formats, **attrs)
    if len(results) != 1:
        name = operator_for(operator).__name__
        raise TypeError(f"{name} has {len(results)} results; get them with apply_all")
    return results[0]


def _check_inputs(kind: type[ge.Operator], inputs: Sequence[Any]) -> None:
    name = kind.__name__
    if not (kind.has_meaning() or kind.header):
        raise TypeError(f"{name} needs a static method `infer`, which gives its result types")
    if len(inputs) > len(kind.inputs):
        ports = ", ".join(port.name for port in kind.inputs)
        raise TypeError(f"{name} takes the inputs ({ports}), got {len(inputs)}")
    for port, value in zip(kind.inputs, inputs):
        if port.static or value is None:
            continue
        is_dynamic = port.kind == "dynamic"
        if is_dynamic != isinstance(value, list | tuple) or not all(
            isinstance(x, Tensor) for x in (value if is_dynamic else [value])
        ):
            wanted = "a list of Tensors" if is_dynamic else "a Tensor"
            raise TypeError(f"{name} needs {wanted} for '{port.name}', got {type(value).__name__}")


def composite(*operators: type[Operation]) -> Callable[[Rule], Rule]:
    """Decorate the definition of an operator: a function of its inputs and attributes."""
    return _registering(rules.composite, "composite", operators, ("result",))


def gradient(*operators: type[Operation]) -> Callable[[Rule], Rule]:
    """Decorate a function that gives a gradient, or None, for each input of an operator.

    It may also name the result `y`, and that result's gradient `dy`.
    """
    return _registering(rules.gradient, "gradient", operators, ("y", "dy", "result", "cotangent"))


def _registering(
    table: rules.Table, role: str, operators: Sequence[type[Operation]], extra: Sequence[str]
) -> Callable[[Rule], Rule]:
    if not operators or not all(isinstance(operator, type) for operator in operators):
        raise TypeError(f"{role} takes the class of an operator, as in @{role}(Cube)")
    kinds = [operator_for(operator) for operator in operators]

    def register(rule: Rule) -> Rule:
        for kind in kinds:
            attributes = getattr(kind, "attribute_names", [attr.name for attr in kind.attrs])
            known = [*(port.name for port in kind.inputs), *attributes, *extra]
            for parameter in inspect.signature(rule).parameters:
                if parameter.removesuffix("_") not in (*known, "node", "_node"):
                    raise TypeError(
                        f"the {role} of {kind.__name__} cannot take '{parameter}'; "
                        f"it can take {', '.join(known)}"
                    )
        return table(*kinds)(rule)

    return register

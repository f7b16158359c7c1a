"""Operators loaded from headers, and the functions that define their semantics."""

import inspect
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from msir.dialects import ge as dialect
from msir.dialects.diagnostics import annotated
from msir.dialects.dtypes import Spec
from msir.dialects.ge.checks import check_formats, check_output_dtypes
from msir.dialects.ge.descriptions import Description, declare, describe
from msir.dialects.ge.header import HeaderWarning, read_header
from msir.dialects.ge.node import nearest
from msir.dialects.ge.operator import WITH_SUBGRAPHS
from msir.dialects.ge.prototype import REQUIRED, Port
from msir.dialects.ge.variants import Variant
from msir.lowering.ge_passes.decompose import without_meaning
from msir.lowering.importers.ge.errors import GraphError
from msir.lowering.importers.ge.prototypes import DECLARED, every_operator
from msir.runtime.functions.promotion import as_tensor
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor, dispatch, rules, spec_of_tensor, wrap
from msir.runtime.tensor.graph import Graph, building, new_block
from msir.runtime.tensor.storage import Contents

FilePath = str | os.PathLike[str]

_loaded: dict[str, Description] = {}


def _prototype(name: str) -> type[dialect.Operator]:
    if name not in (known := every_operator()):
        raise GraphError(f"there is no operator {name}{nearest(name, known)}")
    return known[name]


def describe_ops(paths: FilePath | Iterable[FilePath] = ()) -> list[Description]:
    """The prototypes in these headers, or in the `.h` files of these folders, as JSON data.

    With no paths, the operators of GE that are built in.
    """
    paths = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not paths:
        built_in = [op for op in every_operator().values() if op.header is None]
        return [describe(op) for op in built_in if op.portable]
    with annotated():
        return [found for file in _files(paths) for found in read_header(file)]


def _files(paths: Iterable[FilePath]) -> Iterator[str]:
    for path in paths:
        if Path(path).is_dir():
            yield from map(str, sorted(Path(path).rglob("*.h")))
        else:
            yield os.fspath(path)


def load_ops(path: FilePath) -> list[str]:
    """Register the operators of a header or of a folder of them, and give their names.

    A built-in operator stays as it is. A loaded one gives way to a later, different prototype.
    """
    descriptions = describe_ops([path])
    for description in descriptions:
        name = description["name"]
        known = DECLARED.get(name)
        if known is not None and known.header is None:
            if _names_in(description) != _names_in(describe(known)):
                message = "has other ports or attributes than the built-in one, which stays"
                _warn(description, message)
        elif known is None or {**_loaded[name], "file": ""} != {**description, "file": ""}:
            if known is not None:
                _warn(description, f"replaces the different one from {known.header}")
                (WITH_SUBGRAPHS if known.subgraphs else dialect.OPERATORS).pop(name)
            _loaded[name] = description
            declare(description)
    return list(dict.fromkeys(description["name"] for description in descriptions))


def _names_in(description: Description) -> list[list[str]]:
    return [[each["name"] for each in description[part]] for part in ("inputs", "outputs", "attrs")]


def _warn(description: Description, message: str) -> None:
    warnings.warn(
        f"{description['name']} in {description['file']} {message}", HeaderWarning, stacklevel=3
    )


def function(name: str) -> Callable[..., Any]:
    """An operator as a function on msir's Tensors, for eager code, `jit` and `define`.

    Inputs go by position or by name, and attributes by name. Several results come as a tuple.
    """
    if _prototype(name).subgraphs:
        raise GraphError(f"{name} has subgraphs, so only the builder offers it")
    if _prototype(name).is_builder_only and not issubclass(_prototype(name), Variant):
        raise GraphError(f"{name} structures a graph, so only the builder offers it")

    def apply(*inputs: Any, formats: Mapping[str, str] | None = None, **attrs: Any) -> Any:
        operator = _prototype(name)
        if not operator.has_meaning() and not issubclass(operator, Variant):
            raise without_meaning(operator)
        if len(inputs) > len(operator.inputs):
            raise TypeError(f"{name} takes {len(operator.inputs)} inputs, got {len(inputs)}")
        attrs = {key.removesuffix("_"): value for key, value in attrs.items()}
        given = [*inputs, *(attrs.pop(port.name, None) for port in operator.inputs[len(inputs) :])]
        wired = [_input(operator, port, value) for port, value in zip(operator.inputs, given)]
        node = dialect.Node.of(operator, wired, attrs, formats)
        check_formats(node)
        results = _evaluate(node)
        return results[0] if [port.kind for port in operator.outputs] == ["required"] else results

    apply.__name__ = apply.__qualname__ = name
    return apply


def _evaluate(node: dialect.Node) -> tuple[Tensor, ...]:
    if not issubclass(variant := node.operator, Variant):
        return dispatch.evaluate(node)
    arrays, attrs = variant.restated(node.attrs)
    inputs = [
        _input(variant.base, port, arrays[port.name])
        if port.name in arrays
        else node.inputs[port.name]
        for port in variant.base.inputs
    ]
    results = dispatch.evaluate(dialect.Node.of(variant.base, inputs, attrs, node.formats))
    return results if len(variant.outputs) == len(variant.base.outputs) else results[:1]


def _input(operator: type[dialect.Operator], port: Port, value: Any) -> Any:
    if port.kind == "dynamic":
        return tuple(map(_tensor, () if value is None else value))
    if value is None:
        return None
    if port.static:
        array = value._array(f"'{port.name}'") if isinstance(value, Tensor) else np.asarray(value)
        return operator.static_value(array)
    return _tensor(value)


def _tensor(value: Any) -> Tensor:
    return value if isinstance(value, Tensor) else as_tensor(value)


def define(
    name: str, constants: Sequence[str] = ()
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Define a loaded operator by a function on Tensors, and return `function(name)`.

    The function's parameters name inputs and attributes. The inputs listed in `constants` must be
    constant, and arrive as Python numbers, so that they can decide shapes.
    """
    operator = DECLARED.get(name) or _prototype(name)
    if operator.header is None or operator.subgraphs:
        raise GraphError(f"{name} is built in or has subgraphs, so it cannot be defined")
    plain_inputs = [port.name for port in operator.inputs if port.kind != "dynamic"]
    for unknown in set(constants) - set(plain_inputs):
        raise GraphError(
            f"{name} has no input '{unknown}' to be constant{nearest(unknown, plain_inputs)}"
        )

    def register(meaning: Callable[..., Any]) -> Callable[..., Any]:
        definition = _Definition(operator, meaning)
        operator.inputs = [replace(port, static=port.name in constants) for port in operator.inputs]
        operator.infer = staticmethod(definition.infer)
        rules.composite[operator] = definition.expand
        return function(name)

    return register


class _Definition:
    def __init__(self, operator: type[dialect.Operator], meaning: Callable[..., Any]) -> None:
        self._meaning = meaning
        inputs = [port.name for port in operator.inputs]
        self._attr_names = {
            a.name: f"attr_{a.name}" if a.name in inputs else a.name for a in operator.attrs
        }
        known = [*inputs, *self._attr_names.values()]
        parameters = inspect.signature(meaning).parameters
        self._parameters = {
            each: each if each in known else each.removesuffix("_") for each in parameters
        }
        for unknown in set(self._parameters.values()) - set(known):
            raise GraphError(
                f"{operator.__name__} has no input or attribute '{unknown}'; it has {', '.join(known)}"
            )

    def expand(self, _node: dialect.Node) -> tuple[Tensor, ...]:
        # Copies, so that a write to an input stays inside the definition.
        values = _node.map(Tensor.copy).inputs
        values |= {self._attr_names[name]: value for name, value in _node.attrs.items()}
        self._check_unread(_node, values)
        results = self._meaning(**{each: values[name] for each, name in self._parameters.items()})
        return tuple(_flattened(results))

    def _check_unread(self, node: dialect.Node, values: Mapping[str, Any]) -> None:
        """An optional input or attribute for which the function has no parameter must be at its
        default.
        """
        neutral = {port.name: None for port in node.operator.inputs if port.kind == "optional"}
        for attr in node.operator.attrs:
            if attr.default is not REQUIRED:
                neutral[self._attr_names[attr.name]] = attr.default
        for name in neutral.keys() - self._parameters.values():
            value, default = values[name], neutral[name]
            if value is not default and (default is None or value != default):
                raise ValueError(f"is given '{name}', for which its definition has no parameter")

    def infer(self, _node: dialect.Node) -> list[Spec]:
        """Infer the result types by tracing the function on placeholders."""
        # Types are cached, so they must hold plain integers, not the guessed extents of `extents`.
        block = new_block([spec.reshaped(list(map(int, spec.shape))) for spec in _node.operands])
        with building(_Trace(block)):
            specs = [
                spec_of_tensor(y) for y in self.expand(_node.with_operands(map(wrap, block.args)))
            ]
        block.erase()
        check_output_dtypes(_node, specs)
        return specs


class _Trace(Graph):
    def read(self, tensor: Tensor) -> Contents:
        if isinstance(tensor, Parameter):
            raise TypeError(
                f"has a definition that reads the Parameter '{tensor.name}'; make it an input"
            )
        return super().read(tensor)


def _flattened(results: Any) -> Iterator[Tensor]:
    if isinstance(results, tuple | list):
        yield from (tensor for part in results for tensor in _flattened(part))
    elif isinstance(results, Tensor):
        yield results
    else:
        raise TypeError(f"needs Tensors from its definition, got {type(results).__name__}")

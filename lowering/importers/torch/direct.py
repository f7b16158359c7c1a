"""From Dynamo's graph to ATen operators without AOTAutograd, which would trace it twice more.

This serves graphs of static shapes that need no gradients. Each distinct call is traced once, so
the layers of a model share their work. A node of any kind that is not known here leaves the whole
graph to AOTAutograd.
"""

import operator
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from types import SimpleNamespace
from typing import Any

import torch
from torch import fx
from torch._subclasses import FakeTensorMode
from torch.fx.node import map_arg

from msir.lowering.importers.torch.recording import Metadata, Unrecordable, record

_SET_GRAD, _ENTER_AUTOCAST, _EXIT_AUTOCAST = (
    "_set_grad_enabled",
    "_enter_autocast",
    "_exit_autocast",
)
_MODE_CHANGES = _SET_GRAD, _ENTER_AUTOCAST, _EXIT_AUTOCAST
_VMAP_LEVELS = {"_vmap_increment_nesting": 1, "_vmap_decrement_nesting": -1}
_BOOKKEEPING = "_log_api_usage_once", "lazy_load_decompositions"
_WITHOUT_RESULT = (*_MODE_CHANGES, *_VMAP_LEVELS, *_BOOKKEEPING, "setitem")


def to_aten(module: Any, inputs: Sequence[Any]) -> Any:
    """An object with the ATen `graph` and its constants, or None if that takes AOTAutograd."""
    try:
        if not all(map(_is_plain, inputs)) or not all(map(_is_simple, module.graph.nodes)):
            return None
        with FakeTensorMode():
            return _Expander().expand(module.graph)
    except Exception:
        # Fake tensors raise errors of many types. If the program is at fault, AOTAutograd says so.
        return None


def _is_plain(x: Any) -> bool:
    return type(x) in (torch.Tensor, torch.nn.Parameter) and _is_static(x)


def _is_static(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(item is None or _is_static(item) for item in value)
    return (
        isinstance(value, torch.Tensor)
        and value.is_cpu
        and not value.is_complex()
        and value.layout == torch.strided
        and {*map(type, (*value.shape, *value.stride(), value.storage_offset()))} == {int}
    )


def _name(node: Any) -> str:
    return getattr(node.target, "__name__", "")


def _is_simple(node: Any) -> bool:
    """Whether `node` only computes tensors, without gradients, or changes a mode that we follow."""
    if node.op == "output":
        return not any(x.meta["example_value"].requires_grad for x in node.all_input_nodes)
    value = node.meta.get("example_value")
    return _name(node) in _WITHOUT_RESULT or (
        node.op in ("placeholder", "call_function", "call_method")
        and _is_static(value)
        and (node.op == "placeholder" or getattr(value, "grad_fn", None) is None)
    )


def _calls(nodes: Iterable[Any]) -> Iterator[list[Any]]:
    """Each node alone, except that a whole `vmap` is one call, since its tensors are wrapped."""
    group, depth = [], 0
    for node in nodes:
        group.append(node)
        depth += _VMAP_LEVELS.get(_name(node), 0)
        if depth and _name(node) in _MODE_CHANGES:
            raise Unrecordable("a mode changes inside vmap")
        if not depth:
            yield group
            group = []
    if group:
        raise Unrecordable("the graph ends inside vmap")


def _run(nodes: Sequence[Any], values: dict[Any, Any]) -> None:
    depth = 0
    try:
        for node in nodes:
            args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
            if node.op == "call_method":
                values[node] = getattr(args[0], node.target)(*args[1:], **kwargs)
            else:
                values[node] = node.target(*args, **kwargs)
            depth += _VMAP_LEVELS.get(_name(node), 0)
    finally:
        # After an error, the last node leaves each `vmap` that is still open.
        for _ in range(depth):
            nodes[-1].target()


def _placement(x: Any) -> Any:
    """The stride of an axis of one element means nothing."""
    return x.dtype, x.shape, [stride for n, stride in zip(x.shape, x.stride()) if n > 1]


class _Expander:
    def __init__(self) -> None:
        self._graph, self._constants = fx.Graph(), dict[str, Any]()
        self._values: dict[Any, Any] = {}
        """For each of Dynamo's nodes, a node of the new graph or a sequence of them."""
        self._templates: dict[Any, Any] = {}
        self._is_grad_enabled = torch.is_grad_enabled()
        self._autocasts: list[Any] = []

    def expand(self, source: Any) -> Any:
        for nodes in _calls(source.nodes):
            self._add(nodes)
        if self._autocasts or self._is_grad_enabled != torch.is_grad_enabled():
            raise Unrecordable("the graph leaves a mode changed")
        return SimpleNamespace(graph=self._graph, **self._constants)

    def _add(self, nodes: Sequence[Any]) -> None:
        node, values = nodes[0], self._values
        if node.op == "placeholder":
            values[node] = self._graph.placeholder(node.name)
            values[node].meta["val"] = node.meta["example_value"]
        elif node.op == "output":
            self._graph.output(*map_arg(node.args, values.__getitem__))
        elif node.target is operator.getitem and not isinstance(values[node.args[0]], fx.Node):
            values[node] = values[node.args[0]][node.args[1]]
        elif _name(node) == _SET_GRAD:
            (self._is_grad_enabled,) = node.args
        elif _name(node) == _ENTER_AUTOCAST:
            self._autocasts.append(node.args)
        elif _name(node) == _EXIT_AUTOCAST:
            self._autocasts.pop()
        else:
            self._inline(nodes)

    def _inline(self, nodes: Sequence[Any]) -> None:
        inner, operands = {node: at for at, node in enumerate(nodes)}, dict[Any, int]()
        used = [node for node in nodes if not inner.keys() >= node.users.keys()]

        def numbered(node: Any) -> Any:
            if node in inner:
                return {"result": inner[node]}
            return map_arg(self._values[node], lambda x: {operands.setdefault(x, len(operands))})

        def call(*tensors: Any) -> list[Any]:
            outer = {x for node in nodes for x in node.all_input_nodes if x not in inner}
            values = {x: map_arg(self._values[x], lambda y: tensors[operands[y]]) for x in outer}
            _run(nodes, values)
            return [values[node] for node in used]

        # A `repr` tells 1 from 1.0 and True, and takes slices.
        form = [(node.target, repr(map_arg((node.args, node.kwargs), numbered))) for node in nodes]
        metadata = [Metadata.of(x.meta["val"]) for x in operands]
        key = *form, *map(inner.get, used), *metadata, self._is_grad_enabled, *self._autocasts
        if key not in self._templates:
            with self._modes():
                self._templates[key] = record(call, metadata, self._constants)
        *steps, output = self._templates[key].nodes
        copies = dict(zip(steps, operands))
        for step in steps[len(operands) :]:
            copies[step] = self._graph.node_copy(step, copies.__getitem__)
            copies[step].stack_trace = nodes[0].stack_trace
        for node, y in zip(used, map_arg(output.args[0], copies.__getitem__)):
            self._values[node], found = y, node.meta["example_value"]
            if isinstance(y, fx.Node) and _placement(y.meta["val"]) != _placement(found):
                raise Unrecordable("a result is not laid out as Dynamo found it")

    def _modes(self) -> ExitStack:
        modes = ExitStack()
        # In inference mode, composite operators would reach the recorder whole.
        modes.enter_context(torch.inference_mode(False))
        modes.enter_context(torch.set_grad_enabled(self._is_grad_enabled))
        for options in self._autocasts:
            modes.enter_context(torch.autocast(*options))
        return modes

"""PyTorch's decompositions, for the operators of an exported program that have no rule."""

from collections.abc import Mapping, Sequence
from contextvars import copy_context
from dataclasses import replace
from functools import cache
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import make_fx

from msir.dialects.symbolic import Dim
from msir.lowering.importers.core.graph import Argument, Graph, Node, Ref, names_in, walk_nodes
from msir.lowering.importers.core.walk import Context, check_operators
from msir.lowering.importers.torch import archive, fx
from msir.lowering.importers.torch.aliases import VIEWS
from msir.lowering.importers.torch.table import TABLE, draws
from msir.lowering.importers.torch.traced import Placement, Traced
from msir.runtime.tensor import Tensor

_TORCH_DTYPES = {ours: theirs for theirs, ours in fx.DTYPES.items()}


def _factored(a: Any) -> tuple[Any, Any, Any, Any]:
    """The diagonal of U and the sign of P, and then the factors that the backward pass expects.

    PyTorch factors the transpose of a contiguous matrix. A rule could not tell, as it has no strides.
    """
    lu, pivots, _ = torch.linalg.lu_factor_ex(a.mT if a.is_contiguous() else a)
    exchanges = (pivots != torch.arange(1, a.shape[-1] + 1, device=a.device)).sum(-1)
    return lu.diagonal(0, -2, -1), 1 - exchanges % 2 * 2, lu, pivots


def _determinant(a: Any) -> tuple[Any, ...]:
    diagonal, sign, *factors = _factored(a)
    return sign * diagonal.prod(-1), *factors


def _log_determinant(a: Any) -> tuple[Any, ...]:
    diagonal, sign, *factors = _factored(a)
    return sign * diagonal.sgn().prod(-1), diagonal.abs().log().sum(-1), *factors


@cache
def decompositions() -> dict[Any, Any]:
    """PyTorch's way to Core ATen, for each operator that has no rule."""
    table = torch.export.default_decompositions().materialize()
    table[torch.ops.aten._linalg_det.default] = _determinant
    table[torch.ops.aten._linalg_slogdet.default] = _log_determinant
    kept = {*TABLE.rules, "aten.complex", "aten.polar"}
    return {op: function for op, function in table.items() if fx.name_of(op) not in kept}


@cache
def _composite(name: str) -> Any:
    """The operator, if PyTorch defines it by others. A file can make us call no other."""
    namespace, packet, overload, *_ = [*name.split("."), "default", ""]
    if namespace != "aten":
        return None
    try:
        op = getattr(getattr(torch.ops.aten, packet), overload)
        in_cpp = op.has_kernel_for_dispatch_key(torch.DispatchKey.CompositeImplicitAutograd)
    except (AttributeError, RuntimeError):
        return None
    return op if in_cpp or op in decompositions() else None


def _gives_a_view(graph: Graph) -> bool:
    aliases = {*graph.inputs}
    for node in graph.nodes:
        if node.operator in VIEWS and node.inputs[0].name in aliases:
            aliases.update(node.output_names)
    return not aliases.isdisjoint(names_in(graph.outputs))


def _trace(node: Node, values: Mapping[str, Any]) -> Graph:
    """The decomposition of `node`, from the tensors among `values`, which PyTorch only inspects."""
    names = [name for name, x in values.items() if isinstance(x, Tensor | Traced)]

    def call(*tensors: Any) -> Any:
        given = {**values, **dict(zip(names, tensors))}
        named = {name: _argument(value, given) for name, value in node.attributes.items()}
        return _composite(node.operator)(*_argument(node.inputs, given), **named)

    examples = [
        torch.empty([*map(int, values[name].shape)], dtype=_TORCH_DTYPES[values[name].dtype])
        for name in names
    ]
    traced = fx.read_graph(make_fx(call, decompositions(), tracing_mode="fake")(*examples))
    if traced.written:
        raise NotImplementedError("it writes to its inputs")
    check_operators(traced.graph, TABLE)
    for inner in walk_nodes(traced.graph):
        inner.name, inner.position = "", None
    return traced.graph


def _argument(argument: Argument, values: Mapping[str, Any]) -> Any:
    match argument:
        case Ref(name):
            return int(values[name]) if type(values[name]) is Dim else values[name]
        case Placement("scalar_type", code):
            return _TORCH_DTYPES[archive.DTYPES[code]]
        case Placement():
            return None
        case list() | tuple():
            return [_argument(item, values) for item in argument]
    return argument


@TABLE.rule("msir.decomposed", "msir.decomposed_view")
def expand(
    *values: Any, original: tuple[Node, Sequence[str]], draws: bool, context: Context
) -> Any:
    """`draws` is there for `table.draws`."""
    node, names = original
    # PyTorch's tracer sets context variables, which are no effect of the user's program.
    graph = copy_context().run(_trace, node, dict(zip(names, values)))
    return context.walker.run_graph(graph, [x for x in values if isinstance(x, Tensor)])


def decomposed(node: Node, examples: Mapping[str, Any]) -> Node:
    """A node that decomposes `node` for each shape, or `node` itself if that fails for `examples`."""
    if _composite(node.operator) is None:
        return node
    names = [*dict.fromkeys(names_in([*node.inputs, *node.attributes.values()]))]
    try:
        graph = _trace(node, {name: examples[name] for name in names})
    except (KeyError, TypeError, ValueError, RuntimeError):
        return node
    if (is_view := _gives_a_view(graph)) and len(graph.inputs) > 1:
        return node
    operator = "msir.decomposed_view" if is_view else "msir.decomposed"
    return replace(
        node,
        operator=operator,
        inputs=[*map(Ref, names)],
        attributes={"original": (node, names), "draws": any(map(draws, walk_nodes(graph)))},
    )

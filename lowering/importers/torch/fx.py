"""Reading an FX graph of ATen operators."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import fx

import msir.lowering.importers.torch.operators  # noqa: F401
from msir.dialects import dtypes as t
from msir.dialects.dtypes import Array, DType
from msir.lowering.importers.core.graph import Argument, Graph, Node, Ref
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.torch.aliases import VIEWS, Functional, functionalised
from msir.lowering.importers.torch.traced import Traced, naming, position_in

DTYPES: dict[Any, DType] = {
    torch.bool: t.BOOL, torch.uint8: t.U8, torch.int8: t.I8, torch.int16: t.I16,
    torch.int32: t.I32, torch.int64: t.I64, torch.uint16: t.U16, torch.uint32: t.U32,
    torch.uint64: t.U64, torch.float16: t.F16, torch.bfloat16: t.BF16, torch.float32: t.F32,
    torch.float64: t.F64,
}  # fmt: skip
_PLACEMENTS = (torch.dtype, torch.device, torch.layout, torch.memory_format)
_SETTLED = ("aten._assert_tensor_metadata",)
"""Tracing has made these checks already."""


def name_of(target: Any) -> str:
    """`aten.add.Tensor`, `aten.relu`, `higher_order.cond` or `operator.mul`."""
    if hasattr(target, "namespace"):
        return f"{target.namespace}.{target.__name__}".removesuffix(".default")
    return f"{target.__module__.lstrip('_')}.{target.__name__}"


def array_of(tensor: Any) -> Array:
    """A NumPy array over the same memory."""
    tensor = tensor.detach().resolve_neg()
    bits = tensor.view(torch.int16) if tensor.dtype is torch.bfloat16 else tensor
    array: Array = bits.numpy().view(DTYPES[tensor.dtype].numpy)
    return array


def tensor_of(array: Array) -> Any:
    """A PyTorch tensor over the same memory."""
    if t.from_numpy(array.dtype) is t.BF16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def record_of(value: Any) -> Traced | None:
    if not isinstance(value, torch.Tensor):
        return None
    if value.device.type != "cpu":
        raise unsupported(f"the device {value.device.type}", "move the model to the CPU")
    if value.layout != torch.strided or value.is_nested or value.dtype not in DTYPES:
        kind = value.dtype if value.dtype not in DTYPES else value.layout
        raise unsupported(f"a tensor of {kind}")
    return Traced(DTYPES[value.dtype], tuple(value.shape), value.stride(), value.storage_offset())


def literal(value: Any) -> Argument:
    return None if isinstance(value, _PLACEMENTS) else value


def value_name(node: Any) -> str:
    """The results of a node that has several are numbered."""
    if node.target is operator.getitem:
        return f"{value_name(node.args[0])}.{node.args[1]}"
    name: str = node.name
    return name


def read_graph(module: Any, outputs: Sequence[Any] | None = None) -> Functional:
    """A GraphModule as a neutral graph, with its own outputs or with these FX nodes."""
    nodes, inputs, attributes = [], [], dict[Any, Argument]()
    records, constants = dict[str, Traced](), dict[str, Any]()

    def argument(value: Any) -> Argument:
        if isinstance(value, fx.Node):
            return attributes.get(value) or Ref(value_name(value))
        return [*map(argument, value)] if isinstance(value, list | tuple) else literal(value)

    for node in module.graph.nodes:
        value = node.meta.get("val")
        if node.op == "get_attr":
            value = operator.attrgetter(node.target)(module)
            if isinstance(value, fx.GraphModule):
                attributes[node] = replace(read_graph(value).graph, name=node.target)
                continue
        elif node.op == "output" or node.target is operator.getitem:
            continue
        is_several, position = isinstance(value, list | tuple), position_in(node.stack_trace)
        names = [f"{node.name}.{at}" for at in range(len(value))] if is_several else [node.name]
        with naming(f"the value '{node.name}'", position):
            source = [*map(record_of, value if is_several else [value])]
        records.update((name, record) for name, record in zip(names, source) if record)
        if node.op == "placeholder":
            inputs.append(node.name)
        elif node.op == "get_attr":
            constants[node.name] = array_of(value)
        elif (kind := name_of(node.target)) not in _SETTLED:
            named = {name: argument(given) for name, given in node.kwargs.items()}
            named = {name: given for name, given in named.items() if given is not None}
            results = names if is_several else node.name
            nodes.append(
                Node(kind, argument(node.args), results, named, node.name, 0, position, source)
            )
    if outputs is None:
        (returned,) = module.graph.output_node().args
        outputs = returned if isinstance(returned, list | tuple) else [returned]
    return functionalised(Graph("", inputs, nodes, argument(outputs), constants), records)


class Epilogue(NamedTuple):
    """The views that end a graph. PyTorch takes them, so that they alias what they do in eager mode.

    `function` takes the values of the graph's inputs and then those of the nodes `computed`.
    """

    computed: list[Any]
    function: Any


def epilogue_of(module: Any) -> Epilogue:
    views, computed = set[Any](), set[Any]()
    pending = [*module.graph.output_node().all_input_nodes]
    while pending:
        node = pending.pop()
        if node.op == "placeholder" or node in views:
            continue
        maker = node.args[0] if node.target is operator.getitem else node
        if maker.op == "call_function" and name_of(maker.target) in VIEWS:
            views.add(node)
            pending += node.all_input_nodes
        else:
            computed.add(node)
    nodes, graph = [*module.graph.nodes], fx.Graph()
    results = [node for node in nodes if node in computed]
    given = [*(node for node in nodes if node.op == "placeholder"), *results]
    copies = {node: graph.placeholder(f"given_{at}") for at, node in enumerate(given)}
    for node in nodes:
        if node in views or node.op == "output":
            copies[node] = graph.node_copy(node, copies.__getitem__)
    return Epilogue(results, fx.GraphModule({}, graph).forward)

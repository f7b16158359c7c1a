"""Reading an FX graph of ATen operators."""

import operator
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np
import torch
from torch import fx
from torch.fx.node import map_arg

import msir.lowering.importers.torch.operators  # noqa: F401
from msir.dialects import dtypes as t
from msir.dialects.dtypes import Array, DType
from msir.lowering.importers.core.graph import Argument, Graph, Node, Ref
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.torch.aliases import Functional, functionalised
from msir.lowering.importers.torch.operators.complex_numbers import FROM_COMPLEX, TO_COMPLEX
from msir.lowering.importers.torch.table import SAVED_STATE
from msir.lowering.importers.torch.traced import Traced, naming, position_in

DTYPES: dict[Any, DType] = {
    torch.bool: t.BOOL, torch.uint8: t.U8, torch.int8: t.I8, torch.int16: t.I16,
    torch.int32: t.I32, torch.int64: t.I64, torch.uint16: t.U16, torch.uint32: t.U32,
    torch.uint64: t.U64, torch.float16: t.F16, torch.bfloat16: t.BF16, torch.float32: t.F32,
    torch.float64: t.F64,
}  # fmt: skip
_PART_DTYPES = {torch.complex64: torch.float32, torch.complex128: torch.float64}
_PLACEMENTS = (torch.dtype, torch.device, torch.layout, torch.memory_format)
_SETTLED = ("aten._assert_tensor_metadata",)
"""Tracing has made these checks already."""
_SAVING_STATE = "higher_order.run_and_save_rng_state"
_RESTORING_STATE = "higher_order.run_with_rng_state"
_WITH_EFFECTS = "higher_order.with_effects"
_PLACES_IN_STORAGE = ("aten.sym_stride.int", "aten.sym_storage_offset")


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


def is_complex(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(is_complex, value))
    return isinstance(value, torch.Tensor) and value.is_complex()


def record_of(value: Any) -> Traced | None:
    """That of a complex tensor describes each of its parts."""
    if not isinstance(value, torch.Tensor):
        return None
    dtype = _PART_DTYPES.get(value.dtype, value.dtype)
    if value.device.type != "cpu":
        raise unsupported(f"the device {value.device.type}", "move the model to the CPU")
    if value.layout != torch.strided or value.is_nested or dtype not in DTYPES:
        kind = dtype if dtype not in DTYPES else value.layout
        raise unsupported(f"a tensor of {kind}")
    return Traced(DTYPES[dtype], tuple(value.shape), value.stride(), value.storage_offset())


def literal(value: Any) -> Argument:
    return None if isinstance(value, _PLACEMENTS) else value


def value_name(node: Any) -> str:
    """The results of a node that has several are numbered."""
    if node.target is operator.getitem:
        return f"{value_name(node.args[0])}.{node.args[1]}"
    name: str = node.name
    return name


def describe_random_replays(graph: Any) -> None:
    """PyTorch records no value for the nodes by which checkpointing repeats a random operator."""
    for node in graph.nodes:
        kind = name_of(node.target) if node.op == "call_function" else None
        if kind == _SAVING_STATE:
            parts = {user.args[1]: user.meta["val"] for user in node.users}
            node.meta["val"] = parts[0], parts[1]
        elif kind == _RESTORING_STATE:
            (state, op, *args), named = map_arg((node.args, node.kwargs), lambda x: x.meta["val"])
            with state.fake_mode:
                node.meta["val"] = op(*args, **named)


def _from_sizes(node: Any) -> list[Argument]:
    """Our tensors have no strides, so a stride is computed by the expression that PyTorch found.

    Each symbol in it is a number or the extent of an axis, earlier in the graph.
    """
    expression, origins = str(node.meta["val"]), dict[str, Argument]()
    for earlier in takewhile(lambda other: other is not node, node.graph.nodes):
        value, name = earlier.meta.get("val"), Ref(value_name(earlier))
        if isinstance(value, torch.SymInt):
            origins.setdefault(str(value), [name, None])
        elif isinstance(value, torch.Tensor):
            for axis, extent in enumerate(value.shape):
                origins.setdefault(str(extent), [name, axis])
    symbols = sorted(origins.keys() & re.findall(r"[a-z]\w*", expression))
    return [expression, [[symbol, *origins[symbol]] for symbol in symbols]]


def as_real(x: Any) -> Any:
    """A complex tensor crosses the border of a graph with a last axis for its two parts."""
    return torch.view_as_real(x.detach().resolve_conj()) if x.is_complex() else x


def _namespace(node: Any) -> str:
    if is_complex(node.meta.get("val")):
        return "complex."
    return "from_complex." * is_complex([x.meta.get("val") for x in node.all_input_nodes])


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
        position, own = position_in(node.stack_trace), node.name
        target, args, named = node.target, node.args, dict(node.kwargs)
        if node.op == "call_function" and name_of(target) == _SAVING_STATE:
            (_, value), (target, *args), own = value, args, f"{node.name}.1"
            named[SAVED_STATE] = saved = Ref(f"{node.name}.0")
            nodes.append(Node("msir.random_state", (), saved.name, source=()))
        elif node.op == "call_function" and name_of(target) == _RESTORING_STATE:
            named[SAVED_STATE], target, *args = args
        elif node.op == "call_function" and name_of(target) == _WITH_EFFECTS:
            # The token only keeps the effects in order, as our graphs do anyway.
            (token, target, *args), value, own = args, value[1:], f"{node.name}.1"
            value = value[0] if value else None
            nodes.append(Node("aten.alias", [argument(token)], f"{node.name}.0", source=()))
        is_several = isinstance(value, list | tuple)
        names = [f"{own}.{at}" for at in range(len(value))] if is_several else [own]
        with naming(f"the value '{node.name}'", position):
            source = [*map(record_of, value if is_several else [value])]
        records.update((name, record) for name, record in zip(names, source) if record)
        if node.op in ("placeholder", "get_attr"):
            if is_complex(value):
                own = f"{node.name}.parts"
                nodes.append(
                    Node(f"{TO_COMPLEX}.view_as_complex", [Ref(own)], node.name, source=())
                )
            if node.op == "placeholder":
                inputs.append(own)
            else:
                constants[own] = array_of(as_real(value))
        elif (kind := name_of(target)) in _PLACES_IN_STORAGE:
            nodes.append(
                Node("msir.size", _from_sizes(node), node.name, {}, node.name, 0, position)
            )
        elif kind not in _SETTLED:
            named = {name: argument(given) for name, given in named.items()}
            named = {name: given for name, given in named.items() if given is not None}
            results, kind = names if is_several else own, _namespace(node) + kind
            nodes.append(Node(kind, argument(args), results, named, node.name, 0, position, source))
    if outputs is None:
        (returned,) = module.graph.output_node().args
        outputs = returned if isinstance(returned, list | tuple) else [returned]
    returned = argument(outputs)
    for at, output in enumerate(outputs):
        if isinstance(output, fx.Node) and is_complex(output.meta.get("val")):
            nodes.append(Node(f"{FROM_COMPLEX}.view_as_real", [returned[at]], f"<{at}>", source=()))
            returned[at] = Ref(f"<{at}>")
    return functionalised(Graph("", inputs, nodes, returned, constants), records)

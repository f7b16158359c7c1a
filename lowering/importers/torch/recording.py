"""The ATen operators that one call of PyTorch's Python API runs, recorded on fake tensors."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx
from torch.fx.node import map_aggregate
from torch.utils._python_dispatch import TorchDispatchMode

from msir.lowering.importers.torch.aliases import VIEWS, functional_form
from msir.lowering.importers.torch.decomposing import decompositions
from msir.lowering.importers.torch.fx import name_of
from msir.lowering.importers.torch.table import TABLE

_ATEN = torch.ops.aten


class Unrecordable(Exception):
    """The graph needs AOTAutograd."""


class Metadata(NamedTuple):
    """All that the operators of a call can depend on, apart from a tensor's elements."""

    dtype: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    requires_grad: bool

    @classmethod
    def of(cls, x: Any) -> "Metadata":
        return cls(x.dtype, tuple(x.shape), x.stride(), x.storage_offset(), x.requires_grad)

    def example(self) -> Any:
        x = torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device="cpu")
        if self.offset:
            cells = x.new_empty(self.offset + x.untyped_storage().nbytes() // x.itemsize)
            x = cells.as_strided(self.shape, self.strides, self.offset)
        return x.requires_grad_(self.requires_grad)


def record(
    call: Callable[..., Any], operands: Sequence[Metadata], constants: dict[str, Any]
) -> fx.Graph:
    """The graph of `call`, which may have views and in-place operators. It adds to `constants`.

    A FakeTensorMode must be active.
    """
    examples = [operand.example() for operand in operands]
    with _Recorder(examples, constants) as recorder:
        result = call(*examples)
    if [*map(Metadata.of, examples)] != [*operands]:
        raise Unrecordable("a call changes the metadata of its operand")
    recorder.graph.output(recorder.nodes_of(result))
    return recorder.graph


class _Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, operands: Sequence[Any], constants: dict[str, Any]) -> None:
        super().__init__()
        self.graph, self._constants = fx.Graph(), constants
        self._nodes: dict[int, Any] = {}
        """By the `id` of a tensor, which its node keeps alive."""
        for x in operands:
            self._define(self.graph.placeholder("operand"), x)

    def _define(self, node: Any, value: Any) -> None:
        node.meta["val"] = value
        if isinstance(value, torch.Tensor):
            # An in-place operator returns its operand, which keeps its node.
            self._nodes.setdefault(id(value), node)
        elif isinstance(value, list | tuple):
            for at, item in enumerate(value):
                if item is not None:
                    self._define(self.graph.call_function(operator.getitem, (node, at)), item)
        elif value is not None:
            raise Unrecordable("an operator gives a number")

    def nodes_of(self, values: Any) -> Any:
        return map_aggregate(
            values, lambda x: self._nodes[id(x)] if isinstance(x, torch.Tensor) else x
        )

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = name_of(op), kwargs or {}
        if op.namespace == "prim":
            return op(*args, **kwargs)
        if torch.Tag.inplace_view in op.tags:
            # A node holds its tensor, so this would change what was recorded before.
            raise Unrecordable(f"{op} changes the metadata of a tensor")
        if op is _ATEN.lift_fresh.default:
            return self._constant(*args)
        # `reshape` and `to` may or may not give a view, and their definitions decide which.
        if (op.is_view and name not in VIEWS) or not (name in TABLE.rules or functional_form(name)):
            with self:
                result = op.decompose(*args, **kwargs)
                return _decomposed(op, args, kwargs) if result is NotImplemented else result
        result = op(*args, **kwargs)
        self._define(self.graph.call_function(op, *self.nodes_of((args, kwargs))), result)
        return result

    def _constant(self, value: Any) -> Any:
        """The result of `torch.tensor`. Each run gets a copy, since it may write to it."""
        self._constants[name := f"constant_{len(self._constants)}"] = value
        held = self.graph.create_node("get_attr", name)
        result = _ATEN.lift_fresh.default(value)
        self._define(self.graph.call_function(_ATEN.lift_fresh_copy.default, (held,)), result)
        return result


def _decomposed(op: Any, args: Sequence[Any], kwargs: Any) -> Any:
    """Writes are still in the graph, so the result must alias just what that of `op` would."""
    if torch.Tag.inplace in op.tags:
        packet, overload = op.__name__.split(".")
        functional = getattr(getattr(_ATEN, packet.removesuffix("_")), overload)
        return args[0].copy_(functional(*args, **kwargs))
    if op not in decompositions() or {torch.Tag.out, torch.Tag.inplace} & {*op.tags}:
        raise Unrecordable(f"{op} has no rule")
    result = decompositions()[op](*args, **kwargs)
    if result is NotImplemented:
        raise Unrecordable(f"{op} has no rule")
    given: list[Any] = []
    map_aggregate((args, kwargs), given.append)
    storages = [x.untyped_storage() for x in given if torch.is_tensor(x)]

    def checked(y: Any) -> Any:
        if not torch.is_tensor(y):
            return y
        is_alias = any(y.untyped_storage() is storage for storage in storages)
        if op.is_view and not is_alias:
            raise Unrecordable(f"the decomposition of the view {op} copies")
        y = y.clone() if is_alias and not op.is_view else y
        storages.append(y.untyped_storage())
        return y

    return type(result)(map(checked, result)) if type(result) in (list, tuple) else checked(result)

"""Functionalisation: views and in-place operators, rewritten as functions of values.

A write to a view becomes a new value of its parent, and so on up to the tensor that owns the
storage. A view that is read after a write is taken again from the new value.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, count
from typing import NamedTuple

from msir.dialects.dtypes import Spec
from msir.lowering.importers.core.graph import Argument, Graph, Node, Ref
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.torch.table import TABLE
from msir.lowering.importers.torch.traced import Traced, naming, typical
from msir.runtime.tensor import steps


def _in_aten(names: str) -> frozenset[str]:
    return frozenset(f"aten.{name}" for name in names.split())


_RESHAPES = _in_aten(
    "alias detach lift_fresh resolve_conj resolve_neg view view_as _unsafe_view unsqueeze squeeze "
    "squeeze.dim squeeze.dims unflatten.int"
)
VIEWS = _RESHAPES | _in_aten(
    "as_strided broadcast_to chunk diagonal expand expand_as mT movedim.int movedim.intlist narrow "
    "numpy_T permute select.int slice.Tensor split.Tensor split.sizes split_with_sizes swapaxes t "
    "transpose.int unbind.int unfold unsafe_split.Tensor"
)
"""Each result of these shares the storage of the first argument."""

REINTERPRETATIONS = _in_aten("_conj _neg_view view_as_complex view_as_real")
"""Views that only graphs without writes have, since they come with complex tensors."""

_MAY_BE_VIEW = "msir.decomposed_view"
_RESHAPES_IF_POSSIBLE = _in_aten("reshape reshape_as flatten.using_ints")
_CONVERSIONS = _in_aten("contiguous to.dtype to.device to.dtype_layout to.other type_as")
_COPY_FLAGS = {"aten.to.dtype": 3, "aten.to.other": 3, "aten.to.device": 4}
_DROPOUTS = _in_aten("dropout feature_dropout")
_SCATTERS = {"aten.slice.Tensor": "aten.slice_scatter", "aten.select.int": "aten.select_scatter"}
_BATCH_NORMS = _in_aten("batch_norm native_batch_norm _native_batch_norm_legit")
_IRREGULAR = {
    "aten.bernoulli_.float": "aten.bernoulli.p",
    "aten.floor_divide_.Tensor": "aten.floor_divide",
    "aten.normal_": "aten.normal_functional",
    # The functional form takes its arguments in another order.
    "aten.polygamma_": "aten.polygamma_",
    "aten.pow_.Tensor": "aten.pow.Tensor_Tensor",
    "aten.transpose_": "aten.transpose.int",
}


def functional_form(operator: str) -> str | None:
    """The operator that computes what an in-place one writes, if the table has it."""
    regular = re.sub(r"^aten\.__i(\w+__)", r"aten.__\1", operator)
    name = _IRREGULAR.get(operator) or re.sub(r"(?<!_)_(\.|$)", r"\1", regular)
    return name if name != operator and name in TABLE.rules else None


def _split(operator: str) -> tuple[str, str]:
    """The prefix that marks an operator on complex tensors, if there is one, and the rest."""
    prefix, aten, name = operator.partition("aten.")
    return (prefix, aten + name) if aten else ("", operator)


def _for_each(node: Node) -> list[Node]:
    """An optimizer's `_foreach` operator as one node for each tensor. Any other node stays."""
    name, _, overload = node.operator.removeprefix("aten._foreach_").partition(".")
    candidates = (f"aten.{name}{suffix}" for suffix in (".Tensor", "", ".Tensor_Tensor"))
    operator = (
        "aten.linalg_vector_norm"
        if name == "norm"
        else next((c for c in candidates if c in TABLE.rules), "")
    )
    # The Tensor of `addcmul` and `addcdiv` holds a number for each tensor.
    if (
        "._foreach_" not in node.operator
        or not operator
        or (name[:4], overload) == ("addc", "Tensor")
    ):
        return [node]
    return [
        replace(
            node,
            operator=operator,
            inputs=[x[at] if isinstance(x, list) else x for x in node.inputs],
            outputs=output,
            source=[record],
        )
        for at, (output, record) in enumerate(zip(node.output_names, node.source))
    ]


class Functional(NamedTuple):
    graph: Graph
    written: dict[str, Ref]
    """The last value of each input or constant that the original wrote to."""
    anchored: set[str]
    """The inputs that must start their storage, since `as_strided` counts from there."""


def functionalised(graph: Graph, records: Mapping[str, Traced]) -> Functional:
    """`records` has the tensors of `graph` by name. Its bodies must be functional already."""
    rewriter = _Rewriter(records)
    for node in chain.from_iterable(map(_for_each, graph.nodes)):
        with naming(f"{node.operator} '{node.name}'", node.position):
            rewriter.add(node)
    given = [*graph.inputs, *graph.constants]
    outputs = rewriter.current(graph.outputs)
    written = {name: rewriter.read(name) for name in given if rewriter.versions[name]}
    rewritten = replace(graph, nodes=rewriter.nodes, outputs=outputs)
    return Functional(rewritten, written, rewriter.anchored & {*given})


class _View(NamedTuple):
    """The result at `position` of `node`, which takes `parent` as its first argument."""

    node: Node
    position: int
    parent: str
    root: str


def _check_certain(view: _View) -> None:
    if view.node.operator == _MAY_BE_VIEW:
        original, _ = view.node.attributes["original"]
        advice = "call run_decompositions() on the program before saving it"
        raise unsupported(f"a write that may reach through {original.operator}", advice)


class _Rewriter:
    def __init__(self, records: Mapping[str, Traced]) -> None:
        self._records, self._numbers = dict(records), count()
        self.nodes: list[Node] = []
        self.anchored: set[str] = set()
        self._reinterpreted: set[str] = set()
        self.versions = Counter[str]()
        """How often each storage has been written, by the name of its owner."""
        self._views: dict[str, _View] = {}
        self._latest: dict[str, tuple[int, Ref]] = {}
        """The value of a name, after the version of its storage for which that holds."""

    def _root(self, name: str) -> str:
        return self._views[name].root if name in self._views else name

    def _note(self, name: str, value: Ref) -> Ref:
        self._latest[name] = self.versions[self._root(name)], value
        return value

    def _new_name(self, node: Node) -> str:
        return f"{node.name}'{next(self._numbers)}"

    def _emit(self, cause: Node, operator: str, *inputs: Argument) -> Ref:
        name = self._new_name(cause)
        self.nodes.append(
            Node(operator, inputs, name, name=cause.name, position=cause.position, source=())
        )
        return Ref(name)

    def _apply_view(self, view: _View, parent: Ref) -> Ref:
        node, name = view.node, self._new_name(view.node)
        outputs = [name if at == view.position else "" for at in range(len(node.output_names))]
        inputs = [parent, *self.current(node.inputs[1:])]
        self.nodes.append(replace(node, inputs=inputs, outputs=outputs, source=()))
        return Ref(name)

    def read(self, name: str) -> Ref:
        version, value = self._latest.get(name, (0, Ref(name)))
        if version == self.versions[self._root(name)]:
            return value
        view = self._views[name]
        _check_certain(view)
        return self._note(name, self._apply_view(view, self.read(view.parent)))

    def current(self, argument: Argument) -> Argument:
        if isinstance(argument, list | tuple):
            return [*map(self.current, argument)]
        return self.read(argument.name) if isinstance(argument, Ref) else argument

    def _write(self, cause: Node, name: str, value: Ref) -> None:
        if (view := self._views.get(name)) is None:
            self.versions[name] += 1
        else:
            self._write(cause, view.parent, self._updated_parent(cause, view, value))
        self._note(name, value)

    def _updated_parent(self, cause: Node, view: _View, value: Ref) -> Ref:
        operator, parent = view.node.operator, self.read(view.parent)
        _check_certain(view)
        options = self.current(view.node.inputs[1:])
        if operator in _SCATTERS and not view.node.attributes:
            return self._emit(cause, _SCATTERS[operator], parent, value, *options)
        if operator in ("aten.t", "aten.transpose.int"):
            return self._apply_view(view, value)
        if operator in _RESHAPES or operator not in VIEWS:
            return self._emit(cause, "aten.view_as", value, parent)
        positions = self._apply_view(view, self._emit(cause, "msir.cell_numbers", parent))
        return self._emit(cause, "msir.scatter_cells", parent, positions, value)

    def _copy(self, node: Node) -> None:
        attributes = {name: self.current(value) for name, value in node.attributes.items()}
        self.nodes.append(replace(node, inputs=self.current(node.inputs), attributes=attributes))

    def add(self, node: Node) -> None:
        if (functional := functional_form(node.operator)) in VIEWS:
            # Later nodes refer to the result of an operator such as `squeeze_`.
            node = replace(node, operator=functional)
        elif functional is not None:
            return self._add_in_place(node, functional)
        _, operator = _split(node.operator)
        if operator == "aten.as_strided":
            node = self._over_storage(node)
        elif operator == "aten.as_strided_scatter":
            return self._add_strided_scatter(node)
        elif operator in REINTERPRETATIONS:
            self._reinterpreted.update(node.output_names)
        self._copy(node)
        if node.operator in _BATCH_NORMS and node.inputs[5] and node.inputs[3] is not None:
            self._update_statistics(node)
        elif self._is_view(node):
            parent = node.inputs[0].name
            for at, name in enumerate(node.output_names):
                self._views[name] = _View(node, at, parent, self._root(parent))
                self._note(name, Ref(name))

    def _add_in_place(self, node: Node, functional: str) -> None:
        target, name = node.inputs[0].name, self._new_name(node)
        self._copy(replace(node, operator=functional, outputs=name, source=[self._records[target]]))
        self._write(node, target, Ref(name))
        alias = replace(node, operator="aten.alias", inputs=[Ref(target)], attributes={})
        for result in node.output_names:
            self._views[result] = _View(alias, 0, target, self._root(target))
            self._note(result, Ref(name))

    def _update_statistics(self, node: Node) -> None:
        names = [self._new_name(node), self._new_name(node)]
        targets: Sequence[Ref] = node.inputs[3:5]
        source = [None, None, None, *(self._records[target.name] for target in targets)]
        whole = "aten._native_batch_norm_legit_functional"
        self._copy(Node(whole, node.inputs[:8], ["", "", "", *names], {}, node.name, source=source))
        for target, name in zip(targets, names):
            self._write(node, target.name, Ref(name))

    def _is_view(self, node: Node) -> bool:
        _, operator = _split(node.operator)
        if operator in _DROPOUTS:
            return not (node.inputs[1] and node.inputs[2])
        if operator not in _RESHAPES_IF_POSSIBLE and operator not in _CONVERSIONS:
            return operator in VIEWS or operator == _MAY_BE_VIEW
        x, y = self._records[node.inputs[0].name], node.source[0]
        if operator in _RESHAPES_IF_POSSIBLE:
            whole = Spec(typical(x.shape), x.dtype)
            return steps.Reshape(typical(y.shape)).layout(whole, typical(x.strides)) is not None
        at = _COPY_FLAGS.get(operator, len(node.inputs))
        copies = node.attributes.get("copy") or any(node.inputs[at : at + 1])
        return not copies and x.dtype is y.dtype and typical(x.strides) == typical(y.strides)

    def _in_memory_order(self, cause: Node, name: str) -> Ref:
        record, ordered = self._records[name], self._new_name(cause)
        if not record.is_dense:
            raise unsupported("a tensor with gaps in its storage", "call contiguous() on it first")
        if self._root(name) in self._reinterpreted:
            advice = "call clone() on it first"
            raise unsupported("the storage of a complex input, or of a complex view", advice)
        prefix, _ = _split(cause.operator)
        self.add(Node(f"{prefix}aten.permute", [Ref(name), record.order], ordered, source=()))
        return Ref(ordered)

    def _over_storage(self, node: Node) -> Node:
        """`as_strided` reads the storage of its argument, and not only the argument."""
        (x, size, stride), offset = node.inputs[:3], next(iter(node.inputs[3:]), None)
        root = self._root(x.name)
        if offset is not None:
            self.anchored.add(root)
        else:
            own, base = self._records[x.name].offset, self._records[root].offset
            if root != x.name and not (type(own) is int and type(base) is int):
                raise unsupported("a view at a symbolic offset", "call clone() on it first")
            offset = 0 if root == x.name else own - base
        return replace(node, inputs=[self._in_memory_order(node, root), size, stride, offset])

    def _add_strided_scatter(self, node: Node) -> None:
        x, *options = node.inputs
        record = self._records[x.name]
        if str(record.offset) != "0":
            raise unsupported("a view at an offset", "call clone() on it first")
        cells = self.current(self._in_memory_order(node, x.name))
        updated = self._emit(node, node.operator, cells, *self.current(options))
        inputs = [updated, steps.inverse(record.order)]
        prefix, _ = _split(node.operator)
        self.nodes.append(replace(node, operator=f"{prefix}aten.permute", inputs=inputs))

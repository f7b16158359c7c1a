"""An exported program as a Network: its inputs, its weights, and what it writes to."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects.diagnostics import hint
from msir.dialects.dtypes import Array
from msir.lowering.importers.core.files import FilePath
from msir.lowering.importers.core.graph import Argument, Graph, Node, Ref, Weight, walk_nodes
from msir.lowering.importers.core.network import InputDeclaration, Network
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.core.weights import LARGEST_LITERAL, Weights
from msir.lowering.importers.torch.aliases import functionalised
from msir.lowering.importers.torch.archive import Archive, example_of, record_of, size_of
from msir.lowering.importers.torch.assumptions import Assumptions, Axis
from msir.lowering.importers.torch.nodes import Reader, input_names
from msir.lowering.importers.torch.structure import Structure, read_structure
from msir.lowering.importers.torch.table import GENERATOR, TABLE, Seeded, draws, rule
from msir.runtime.tensor import Tensor, overwrite

_SCHEMA_VERSION = 8
_RANDOM_STATE = "msir.random_state"
_NUMBERS = {"as_sym_int": t.I64, "as_sym_float": t.F64, "as_sym_bool": t.BOOL}
_MUTATIONS = {
    "buffer_mutation": "buffer_name",
    "parameter_mutation": "parameter_name",
    "user_input_mutation": "user_input_name",
}


class Program(NamedTuple):
    """The network takes the leaves of `parameters`, less the `constants`, which go by position."""

    network: Network
    parameters: Mapping[str, Structure]
    constants: Mapping[int, Any]
    result: Structure


rule("check_sizes", "msir")(lambda assumptions, inputs: assumptions.check(inputs))


@rule("write_back", "msir")
def write_back(targets: Sequence[Tensor], values: Sequence[Tensor]) -> None:
    for target, value in zip(targets, [value.copy() for value in values]):
        overwrite(target, value)


rule("generator", "msir")(lambda state: Seeded(state))


def with_random_state(network: Network) -> Network:
    """IR has no default generator, so the state of its random operators is one more weight."""
    graph, weights = network.graph, network.weights
    if not any(map(draws, walk_nodes(graph))):
        return network
    first = Node("msir.generator", [Weight(_RANDOM_STATE)], GENERATOR, source=())
    arrays = weights.arrays | {_RANDOM_STATE: np.zeros((), np.uint64)}
    return replace(
        network,
        graph=replace(graph, nodes=[first, *graph.nodes]),
        weights=replace(weights, arrays=arrays),
    )


def read(path: FilePath) -> Program:
    with closing(Archive(path)) as archive:
        try:
            program = archive.program()
            if (version := program["schema_version"]["major"]) != _SCHEMA_VERSION:
                raise unsupported(f"version {version} of PyTorch's export schema")
            return _Builder(program, archive.tensors()).build()
        except (KeyError, IndexError, TypeError, AttributeError, RecursionError) as error:
            raise ValueError(f"{archive.label}: its program is malformed: {error!r}") from error


def _parameters(call: Mapping[str, Any], fields: Mapping[str, Any]) -> dict[str, Structure]:
    positional, named = read_structure(call["in_spec"], fields).children
    count = len(positional.children)
    names = (call.get("forward_arg_names") or [f"args_{at}" for at in range(count)])[:count]
    return dict(zip([*names, *named.keys], [*positional.children, *named.children], strict=True))


def _by_parameter(guard: str, parameters: Collection[str]) -> str:
    """Guards index `*args` and `**kwargs`, whereas the signature names each of their items."""

    def renamed(item: re.Match[str]) -> str:
        whole, position, key = item.groups()
        return item[0] if whole in parameters else f"L[{key or f'{whole}_{position}'!r}]"

    return re.sub(r"L\['(\w+)'\]\[(?:(\d+)|'(\w+)')\]", renamed, guard)


class _Builder:
    def __init__(self, program: Mapping[str, Any], tensors: Mapping[str, Array]) -> None:
        self._program, self._module, self._tensors = program, program["graph_module"], tensors
        self._reader, self._weights = Reader(), Weights()
        self._inputs: list[InputDeclaration] = []
        self._axes: list[Axis] = []
        self._held: dict[str, Array | Weight] = {}
        self._targets: dict[str, str] = {}
        """The value that stands for each weight. Tied weights share the first."""
        self._firsts: dict[int, str] = {}
        self._given: dict[str, Argument] = {}
        self._constants: dict[int, Any] = {}
        self._writes: dict[Ref, Argument] = {}

    def _add_weight(self, kind: str, spec: Mapping[str, Any]) -> None:
        name, label = spec["arg"]["name"], spec[f"{kind}_name"]
        array = self._tensors[label]
        first = self._targets[label] = self._firsts.setdefault(id(array), name)
        if first != name:
            self._given[name] = Ref(first)
            return
        self._held[name] = Weight(label)
        self._weights.arrays[label] = array
        if kind != "parameter" or not self._module["graph"]["tensor_values"][name]["requires_grad"]:
            self._weights.frozen.add(label)

    def _add_input(self, name: str, argument: Mapping[str, Any], path: str) -> None:
        ((kind, _),) = argument.items()
        if kind == "as_sym_int":
            entry = self._module["graph"]["sym_int_values"][name]
            self._axes.append(
                Axis(len(self._inputs), None, size_of(entry), example_of(entry), name, path)
            )
        if kind in _NUMBERS:
            self._inputs.append(InputDeclaration(name, _NUMBERS[kind], ()))
            self._given[name] = Ref(f"{name}/item")
            self._reader.nodes.append(Node("aten.item", [Ref(name)], f"{name}/item", source=()))
            return
        meta = self._module["graph"]["tensor_values"][name]
        record, examples = record_of(meta), tuple(map(example_of, meta["sizes"]))
        for axis, size in enumerate(record.shape):
            source = f"{path}.size()[{axis}]"
            self._axes.append(Axis(len(self._inputs), axis, size, examples[axis], name, source))
        extents = tuple(n if type(n) is int else "?" for n in record.shape)
        self._inputs.append(InputDeclaration(name, record.dtype, extents, example=examples))

    def _add_inputs(self, parameters: Mapping[str, Structure]) -> None:
        paths = [path for name, part in parameters.items() for path in part.paths(f"L[{name!r}]")]
        specs = self._module["signature"]["input_specs"]
        for name, entry in zip(input_names(self._module["graph"]), specs, strict=True):
            ((kind, spec),), at = entry.items(), len(self._inputs) + len(self._constants)
            if kind in ("parameter", "buffer", "tensor_constant"):
                self._add_weight(kind, spec)
            elif kind == "constant_input" or (kind == "user_input" and not name):
                self._constants[at] = self._reader.argument(spec.get("value") or spec["arg"])
            elif kind == "user_input":
                self._add_input(name, spec["arg"], paths[at])
            else:
                raise unsupported(f"an input of the kind {kind}")

    def _user_outputs(self, outputs: Sequence[Argument]) -> list[Argument]:
        """A program that is functional already lists its writes among its outputs."""
        results = []
        for output, entry in zip(outputs, self._module["signature"]["output_specs"], strict=True):
            ((kind, spec),) = entry.items()
            if kind in _MUTATIONS:
                label = spec[_MUTATIONS[kind]]
                self._writes[
                    Ref(label if kind == "user_input_mutation" else self._targets[label])
                ] = output
            elif kind in ("user_output", "loss_output"):
                results.append(output)
            else:
                raise unsupported(f"an output of the kind {kind}")
        return results

    def _assumptions(self, parameters: Collection[str]) -> Node:
        ranges = self._program["range_constraints"].items()
        assumptions = Assumptions(
            self._axes,
            {text: (bounds["min_val"], bounds["max_val"]) for text, bounds in ranges},
            [_by_parameter(guard, parameters) for guard in self._program.get("guards_code", ())],
        )
        inputs = [Ref(declared.name) for declared in self._inputs]
        return Node("msir.check_sizes", [assumptions, inputs], source=())

    def _inline_small_constants(self) -> None:
        """A tensor that the code spells out is no weight, and may decide a shape."""
        for entry in self._module["signature"]["input_specs"]:
            if spec := entry.get("tensor_constant"):
                name, label = spec["arg"]["name"], spec["tensor_constant_name"]
                is_small = name in self._held and self._tensors[label].size <= LARGEST_LITERAL
                if is_small and Ref(name) not in self._writes:
                    self._held[name] = self._weights.arrays.pop(label)

    def build(self) -> Program:
        call, reader = self._module["module_call_graph"][0]["signature"], self._reader
        fields = self._module.get("treespec_namedtuple_fields", {})
        parameters = _parameters(call, fields)
        self._add_inputs(parameters)
        reader.given = self._given
        if any(type(axis.size) is not int for axis in self._axes):
            reader.nodes.insert(0, self._assumptions(parameters))
        outputs = self._user_outputs(reader.read(self._module["graph"]))
        names = [declared.name for declared in self._inputs]
        graph, written, _ = functionalised(
            Graph("main", names, reader.nodes, outputs, self._held), reader.records
        )
        self._writes |= {Ref(name): value for name, value in written.items()}
        self._inline_small_constants()
        if self._writes:
            pairs = [[*self._writes], [*self._writes.values()]]
            graph.nodes = [*graph.nodes, Node("msir.write_back", pairs, source=())]
        output_names = [y.name if isinstance(y, Ref) else repr(y) for y in outputs]
        try:
            network = Network(graph, TABLE, self._inputs, output_names, self._weights)
        except NotImplementedError as error:
            raise hint(error, "call run_decompositions() on the program before saving it") from None
        return Program(
            network, parameters, self._constants, read_structure(call["out_spec"], fields)
        )

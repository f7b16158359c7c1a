"""Session: compiles a graph for each set of input shapes, and runs it."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from msir.dialects.diagnostics import annotated, diagnostic_of, hint, where_raised
from msir.dialects.dtypes import Array, Spec, spec_of_array
from msir.dialects.ge.formats import BANNED_FORMATS
from msir.dialects.ge.unknowns import compatible
from msir.dialects.locations import locate
from msir.ge._graph import Graph
from msir.ge._tensor import Tensor
from msir.lowering.driver import backends, passes
from msir.lowering.driver.runnable import Runnable
from msir.lowering.importers.ge.arguments import Streams, Supplier, add_hidden_arguments
from msir.lowering.importers.ge.emission import VariableState, declared_inputs, emit
from msir.lowering.importers.ge.errors import GraphError, NotInferred, blaming
from msir.lowering.importers.ge.plan import plan_of
from msir.lowering.importers.ge.records import Plan, Slot, Step
from msir.runtime.settings import settings
from msir.runtime.tensor import Tensor as Value
from msir.runtime.tensor import spec_of_tensor, wrap
from msir.runtime.tensor.graph import building

_MOST_SHAPES_KEPT = 64


class _Compiled(NamedTuple):
    runnable: Runnable
    variables: Sequence[VariableState]
    hidden: Sequence[Supplier]


@dataclass
class _Added:
    plan: Plan
    insert_casts: bool
    compiled: OrderedDict[tuple[Spec, ...], _Compiled] = field(default_factory=OrderedDict)


class Session:
    """Holds graphs by id, and the Variables that they share by name."""

    def __init__(
        self, options: Mapping[str, str] | None = None, *, backend: str | None = None
    ) -> None:
        _refuse_options(options)
        try:
            self._backend = backends.checked(backend or settings.backend)
        except ValueError as error:
            raise GraphError(str(error)) from None
        self._graphs: dict[int, _Added] = {}
        self._variables: dict[str, Value] = {}
        self._streams: Streams = {}

    def add_graph(
        self,
        graph_id: int,
        graph: Graph,
        options: Mapping[str, str] | None = None,
        *,
        insert_casts: bool = False,
    ) -> None:
        """Verify the graph and keep a snapshot, which later changes to its nodes do not affect."""
        _refuse_options(options)
        if graph_id in self._graphs:
            raise GraphError(
                f"the id {graph_id} is taken by graph '{self._graphs[graph_id].plan.name}'"
            )
        if not isinstance(graph, Graph):
            raise GraphError(f"add_graph needs a Graph, got {type(graph).__name__}")
        plan = plan_of(graph._snapshot())
        with suppress(NotInferred):
            emit(plan, insert_casts=insert_casts)
        self._graphs[graph_id] = _Added(plan, insert_casts)

    add_graph_with_copy = add_graph

    def remove_graph(self, graph_id: int) -> None:
        self._added(graph_id)
        del self._graphs[graph_id]

    def run_graph(self, graph_id: int, inputs: Sequence[Any] = ()) -> list[Array]:
        """`inputs[i]`, a NumPy array or a `ge.Tensor`, feeds the Data whose index is `i`."""
        added = self._added(graph_id)
        if not isinstance(inputs, list | tuple):
            raise GraphError(f"run_graph needs a list of inputs, got {type(inputs).__name__}")
        if len(inputs) != len(added.plan.inputs):
            raise GraphError(
                f"graph '{added.plan.name}' takes {len(added.plan.inputs)} inputs, got {len(inputs)}"
            )
        arrays = list(map(_fed, added.plan.inputs, declared_inputs(added.plan), inputs))
        with building(None):
            compiled = self._compiled(added, tuple(map(spec_of_array, arrays)))
            tensors = [*map(wrap, arrays), *map(self._value_of, compiled.variables)]
            tensors += [supply() for supply in compiled.hidden]
            with annotated():
                results = compiled.runnable.run(tensors)
        count = len(added.plan.outputs)
        written = [variable.name for variable in compiled.variables if variable.is_written]
        self._variables.update(zip(written, results[count:]))
        return [np.array(result) for result in results[:count]]

    def get_variable(self, name: str) -> Array:
        """The value that the runs so far have left in a Variable.

        Where containers share a name, it is written `container::name`.
        """
        if name in self._variables:
            return np.array(self._variables[name])
        contained = [key for key in self._variables if key.endswith(f"::{name}")]
        if not contained:
            raise GraphError(f"no run has given the Variable '{name}' a value")
        if len(contained) > 1:
            raise GraphError(f"several Variables are named '{name}'; ask for one of {contained}")
        return np.array(self._variables[contained[0]])

    def _added(self, graph_id: int) -> _Added:
        if graph_id not in self._graphs:
            raise GraphError(f"the session has no graph {graph_id!r}; it has {list(self._graphs)}")
        return self._graphs[graph_id]

    def _compiled(self, added: _Added, specs: tuple[Spec, ...]) -> _Compiled:
        if specs not in added.compiled:
            added.compiled[specs] = self._compile(added, specs)
            if len(added.compiled) > _MOST_SHAPES_KEPT:
                added.compiled.popitem(last=False)
        added.compiled.move_to_end(specs)
        return added.compiled[specs]

    def _compile(self, added: _Added, specs: Sequence[Spec]) -> _Compiled:
        module, variables = emit(added.plan, specs, insert_casts=added.insert_casts)
        with annotated():
            try:
                passes.run([passes.ToGe()], module)
                hidden = add_hidden_arguments(module, self._streams)
                return _Compiled(Runnable(module, self._backend), variables, hidden)
            except (TypeError, ValueError, NotImplementedError) as error:
                refused = hint(GraphError(str(error)), *diagnostic_of(error).hints)
                raise locate(refused, where_raised(error)) from error

    def _value_of(self, variable: VariableState) -> Value:
        step = variable.step
        if variable.name not in self._variables and step.attrs["value"] is not None:
            self._variables[variable.name] = wrap(step.attrs["value"])
        value = self._variables.get(variable.name)
        if value is not None and spec_of_tensor(value) == variable.spec:
            return value
        with blaming(step.name, step.position):
            if value is not None:
                raise step.error(f"is a {variable.spec} here, but holds a {spec_of_tensor(value)}")
            if variable.is_read:
                raise step.error(
                    "is read before it has a value; set its 'value', or run an Assign first"
                )
        return wrap(np.zeros(variable.spec.shape, variable.spec.dtype.numpy))


def _refuse_options(options: Mapping[str, str] | None) -> None:
    if options:
        raise GraphError(f"GE's options steer its devices, and msir takes none; got {options!r}")


def _check_layout(given: str | None, declared: str | None) -> None:
    if given in BANNED_FORMATS or (given and declared and given != declared):
        raise ValueError(f"it takes format {declared or 'ND'}, got {given}")


def _fed(data: Step, declared: Spec, given: Any) -> Array:
    """Check and copy an input, since compiled code may assume that its arguments never change."""
    try:
        array = given._array() if isinstance(given, Tensor) else np.array(given, order="C")
        found = spec_of_array(array)
        if isinstance(given, Tensor):
            _check_layout(given._desc._layout, data.output_descs[Slot("y")].layout)
    except (TypeError, ValueError) as error:
        raise data.error(f"cannot be fed: {error}") from None
    if not compatible(found, declared):
        raise data.error(
            f"takes {declared.dtype.ge_name} of shape {list(declared.shape)}, "
            f"got {found.dtype.ge_name} of shape {list(found.shape)}"
        )
    return array

"""Session: compiles a graph once for all the sizes of its unknown extents, and runs it."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from msir.dialects.diagnostics import annotated, diagnostic_of, hint, where_raised
from msir.dialects.dtypes import Array, Spec, spec_of_array
from msir.dialects.ge.control import Save
from msir.dialects.ge.formats import BANNED_FORMATS
from msir.dialects.ge.unknowns import compatible, without_symbols
from msir.dialects.locations import locate
from msir.dialects.symbolic import ShapeEnv
from msir.ge._graph import Graph
from msir.ge._options import Options, check_options, input_shapes
from msir.ge._tensor import Tensor
from msir.lowering.compiling import compiling
from msir.lowering.driver import backends, placement
from msir.lowering.driver.compilation import optimise
from msir.lowering.driver.families import Family, described
from msir.lowering.driver.runnable import Runnable
from msir.lowering.driver.variants import Boundary
from msir.lowering.ge_passes.declare_symbols import declare_arguments
from msir.lowering.importers.ge.arguments import Streams, Supplier, add_hidden_arguments
from msir.lowering.importers.ge.emission import VariableState, declared_inputs, emit, free_axes
from msir.lowering.importers.ge.errors import GraphError, NotInferred, blaming
from msir.lowering.importers.ge.modules import with_input_shapes
from msir.lowering.importers.ge.plan import plan_of
from msir.lowering.importers.ge.records import Desc, Edge, Plan, Step
from msir.lowering.python.arguments import Pattern, declare_axis
from msir.runtime.settings import settings
from msir.runtime.tensor import Tensor as Value
from msir.runtime.tensor import spec_of_tensor, wrap
from msir.runtime.tensor.graph import building

_MOST_COMPILATIONS_KEPT = 64

Callback = Callable[[int, dict[str, Tensor]], object]


class _Compiled(NamedTuple):
    runnable: Runnable
    boundary: Boundary
    variables: Sequence[VariableState]
    hidden: Sequence[Supplier]
    placed: Sequence[placement.Placed]


@dataclass
class _Added:
    plan: Plan
    """What its Save nodes receive follows its outputs."""
    insert_casts: bool
    saved: Sequence[str]
    compiled: deque[_Compiled] = field(
        default_factory=lambda: deque(maxlen=_MOST_COMPILATIONS_KEPT)
    )
    reasons: list[str] = field(default_factory=list)


@contextmanager
def _as_graph_errors(
    kinds: tuple[type[Exception], ...] = (TypeError, ValueError, IndexError, NotImplementedError),
) -> Iterator[None]:
    with annotated():
        try:
            yield
        except kinds as error:
            refused = hint(GraphError(str(error)), *diagnostic_of(error).hints)
            raise locate(refused, where_raised(error)) from error


class Session:
    """Holds graphs by id, and the Variables that they share by name."""

    def __init__(
        self,
        options: Options | None = None,
        *,
        backend: str | None = None,
        passes: Sequence[placement.PassLike | placement.Placed] = (),
    ) -> None:
        check_options(options)
        try:
            self._backend = backends.checked(backend or settings.backend)
            self._passes = placement.placed_from(passes)
        except (TypeError, ValueError) as error:
            raise GraphError(str(error)) from None
        self._graphs: dict[int, _Added] = {}
        self._variables: dict[str, Value] = {}
        self._streams: Streams = {}
        self._on_save: Callback | None = None

    def add_graph(
        self,
        graph_id: int,
        graph: Graph,
        options: Options | None = None,
        *,
        insert_casts: bool = False,
    ) -> None:
        """Verify the graph and keep a snapshot, which later changes to its nodes do not affect."""
        shapes = input_shapes(options)
        if graph_id in self._graphs:
            raise GraphError(
                f"the id {graph_id} is taken by graph '{self._graphs[graph_id].plan.name}'"
            )
        if not isinstance(graph, Graph):
            raise GraphError(f"add_graph needs a Graph, got {type(graph).__name__}")
        plan = plan_of(with_input_shapes(graph._snapshot(), shapes))
        saved = [
            edge for step in plan.steps if step.operator is Save for edge in step.inputs.values()
        ]
        plan = plan._replace(outputs=[*plan.outputs, *saved])
        with suppress(NotInferred):
            emit(plan, insert_casts=insert_casts)
        self._graphs[graph_id] = _Added(plan, insert_casts, [*map(_saved_name, saved)])

    add_graph_with_copy = add_graph

    def remove_graph(self, graph_id: int) -> None:
        self._added(graph_id)
        del self._graphs[graph_id]

    def is_graph_need_rebuild(self, graph_id: int) -> bool:
        """Never, since no graph changes the format in which a Variable is stored."""
        self._added(graph_id)
        return False

    def register_call_back_func(self, key: str, callback: Callback) -> None:
        """After a run of a graph with Save nodes, call `callback(graph_id, {name: tensor})`."""
        if key != "Save" or not callable(callback):
            raise GraphError(
                f'a callback is a function under the key "Save", got {key!r}, {callback!r}'
            )
        self._on_save = callback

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
            with _as_graph_errors((ValueError,)):
                results = compiled.runnable.run(tensors)
        count = len(added.plan.outputs)
        written = [variable.name for variable in compiled.variables if variable.is_written]
        self._variables.update(zip(written, results[count:]))
        arrays, first_saved = [np.array(y) for y in results[:count]], count - len(added.saved)
        if added.saved and self._on_save:
            saved = map(Tensor._holding, arrays[first_saved:])
            self._on_save(graph_id, dict(zip(added.saved, saved)))
        return arrays[:first_saved]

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

    def explain(self, graph_id: int) -> str:
        """The shapes for which each of the graph's compilations is."""
        lines = [f"{at}: {reason}" for at, reason in enumerate(self._added(graph_id).reasons, 1)]
        return "\n".join(lines) or "not compiled yet"

    def _placed(self) -> Sequence[placement.Placed]:
        return tuple(dict.fromkeys(self._passes + placement.process_wide()))

    def _compiled(self, added: _Added, specs: Sequence[Spec]) -> _Compiled:
        shapes = tuple(spec.shape for spec in specs)
        for compiled in reversed(added.compiled):
            if compiled.placed == self._placed() and compiled.runnable.admits(shapes):
                return compiled
        added.compiled.append(compiled := self._new(added, specs))
        return compiled

    def _new(self, added: _Added, specs: Sequence[Spec]) -> _Compiled:
        """With a symbol for each free axis if that compiles, and else for these shapes alone."""
        shapes, remark = tuple(spec.shape for spec in specs), ""
        axes = [free_axes(desc, x.ndim) for desc, x in zip(declared_inputs(added.plan), specs)]
        may_try = placement.take_symbols(self._placed())
        for patterns in Family(shapes).attempts(shapes, axes) if may_try else ():
            env = ShapeEnv()
            try:
                compiled = self._compile(
                    added, [*map(partial(_symbolic, env), specs, patterns)], env
                )
                with compiling(), _as_graph_errors():
                    compiled.runnable.prepare(shapes)
            except GraphError as error:
                remark = f" alone, since {error}"
            else:
                added.reasons.append(described(compiled.boundary.patterns, compiled.boundary.env))
                return compiled
        # If the graph is at fault, this raises its error, with the real extents.
        compiled = self._compile(added, specs, None)
        added.reasons.append(described(shapes, ShapeEnv()) + remark)
        return compiled

    def _compile(self, added: _Added, specs: Sequence[Spec], env: ShapeEnv | None) -> _Compiled:
        unknown = [*map(without_symbols, specs)]
        module, variables = emit(added.plan, unknown, insert_casts=added.insert_casts)
        with compiling(), _as_graph_errors():
            if env is not None:
                declare_arguments(module, specs, env)
            optimise(module, placed := self._placed())
            hidden = add_hidden_arguments(module, self._streams)
            runnable = Runnable(module, self._backend, report=added.reasons.append, placed=placed)
            return _Compiled(runnable, Boundary.of(module), variables, hidden, placed)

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


def _symbolic(env: ShapeEnv, spec: Spec, pattern: Pattern) -> Spec:
    axes = zip(pattern, spec.shape)
    return spec.reshaped([declare_axis(axis, env, size) if axis else size for axis, size in axes])


def _saved_name(edge: Edge) -> str:
    index = edge.step.outputs.index(edge.output)
    return f"{edge.step.name}:{index}" if index else edge.step.name


def _check_layout(given: str | None, declared: str | None) -> None:
    if given in BANNED_FORMATS or (given and declared and given != declared):
        raise ValueError(f"it takes format {declared or 'ND'}, got {given}")


def _fed(data: Step, declared: Desc, given: Any) -> Array:
    """Check and copy an input, since compiled code may assume that its arguments never change."""
    try:
        array = given._array() if isinstance(given, Tensor) else np.array(given, order="C")
        found = spec_of_array(array)
        if isinstance(given, Tensor):
            _check_layout(given._desc._layout, declared.layout)
    except (TypeError, ValueError) as error:
        raise data.error(f"cannot be fed: {error}") from None
    if not compatible(found, declared.spec) or not declared.admits(found.shape):
        raise data.error(
            f"takes {declared.spec.dtype.ge_name} of shape {declared.shape_text}, "
            f"got {found.dtype.ge_name} of shape {list(found.shape)}"
        )
    return array

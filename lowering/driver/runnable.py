"""A `ge` module as a function on Tensors, which the eager tape can differentiate."""

from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter_ns

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Region
from xdsl.rewriter import Rewriter

from msir.dialects import ge
from msir.dialects.dtypes import Shape, Spec, spec_of, spec_of_array
from msir.dialects.signature import entry_function, signature_of
from msir.dialects.symbolic import Dim, Origin, ShapeEnv, Symbol, depends_on_data
from msir.dialects.symbols import declare_symbols, declared_symbols, symbols_of
from msir.lowering.compiling import compiling
from msir.lowering.driver import instrumented, passes, placement
from msir.lowering.driver.donation import Updates, read_only
from msir.lowering.driver.executables import make_executable
from msir.lowering.driver.variants import Shapes, Variants, with_hints
from msir.lowering.ge_passes.differentiate import Differentiate
from msir.lowering.ge_passes.inline import Inline
from msir.lowering.rewriting import operators, value_of
from msir.runtime.execution.model import CompiledModel, Executable
from msir.runtime.functions import dynamic
from msir.runtime.tensor import Tensor, over, tape, wrap
from msir.runtime.tensor.graph import Graph, building, new_block
from msir.runtime.tensor.storage import Storage
from msir.runtime.tensor.tape import Gradients
from msir.runtime.tracing import Trace

Positions = tuple[int, ...]


class Runnable:
    """With symbolic extents it is lowered when it is called. `report` hears of each further time."""

    def __init__(
        self,
        module: ModuleOp,
        backend: str,
        after: passes.Observer | None = None,
        report: Callable[[str], None] = lambda _: None,
        placed: Sequence[placement.Placed] = (),
    ) -> None:
        placement.check_backend(placed, backend)
        self._placed = placement.only(placed, placement.ON_LOOP)
        self._module, self._backend = module, backend
        arguments, results = signature_of(entry_function(module))
        self._inputs = [at for at, slot in enumerate(arguments) if slot.weight is None]
        self._specs = [slot.spec for slot in results]
        lower = partial(make_executable, backend=backend, after=after, placed=self._placed)
        self._variants = Variants(module, lower, report) if symbols_of(module) else None
        self._shapes = tuple(arguments[at].spec.shape for at in self._inputs)
        if self._variants is None:
            with compiling():
                self._execute = lower(module.clone())
        self._instrumented: dict[Shapes, instrumented.Instrumented] = {}
        self._pullbacks: dict[tuple[Positions, Positions], list[Runnable]] = {}

    def admits(self, shapes: Shapes) -> bool:
        """Whether it can run on inputs of these shapes."""
        if self._variants is None:
            return shapes == self._shapes
        return self._variants.values(shapes) is not None

    def prepare(self, shapes: Shapes) -> None:
        """Lower it for inputs of these shapes now."""
        if self._variants is not None:
            self._variants.find(shapes)

    def _shapes_of(self, inputs: Sequence[Tensor]) -> Shapes:
        return tuple([inputs[at].shape for at in self._inputs])

    def _for_call(self, inputs: Sequence[Tensor]) -> ModuleOp:
        """A copy of the module, whose hints are the extents of `inputs`."""
        values = self._variants.values(self._shapes_of(inputs)) if self._variants else None
        return self._module.clone() if values is None else with_hints(self._module, values)

    def run(self, inputs: Sequence[Tensor], updates: Updates | None = None) -> Sequence[Tensor]:
        """The results. It also makes the `updates`, in place where it can."""
        if updates is None:
            return self._recorded(inputs) if tape.is_recording() else self._compute(inputs)
        try:
            is_recorded = tape.is_recording()
            results = self._recorded(inputs) if is_recorded else self._compute(inputs, updates)
            updates.commit(results)
        finally:
            updates.release()
        return results

    def _recorded(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        saved = [tensor.copy() for tensor in inputs]
        wanted = tuple(at for at, tensor in enumerate(saved) if tape.is_tracked(tensor))
        return tape.record(
            saved,
            lambda: self._compute(saved),
            lambda _: lambda dys: self._pull(saved, wanted, dys),
        )

    def _executable(self, inputs: Sequence[Tensor]) -> Executable:
        if self._variants is None:
            return self._execute
        return self._variants.find(self._shapes_of(inputs)).executable

    def _traced(self, trace: Trace, inputs: Sequence[Tensor]) -> list[Tensor]:
        arrays, start = [x.array for x in read_only(inputs)], perf_counter_ns()
        if self._backend not in instrumented.BACKENDS:
            results = self._executable(inputs)(arrays)
            trace.add("graph", "compiled call", start, perf_counter_ns())
            return [wrap(array) for array in results]
        if (shapes := self._shapes_of(inputs)) not in self._instrumented:
            with compiling():
                module = self._for_call(inputs)
                self._instrumented[shapes] = instrumented.Instrumented(
                    module, self._backend, self._placed
                )
            trace.add("compilation", "instrumenting", start, perf_counter_ns())
        return [wrap(array) for array in self._instrumented[shapes].run(trace, arrays)]

    def _compute(self, inputs: Sequence[Tensor], updates: Updates | None = None) -> list[Tensor]:
        if Trace.active is not None:
            return self._traced(Trace.active, inputs)
        execute = self._execute if self._variants is None else self._executable(inputs)
        if not isinstance(execute, CompiledModel):
            return [wrap(array) for array in execute([x.array for x in read_only(inputs)])]
        if updates is not None and execute.aliases:
            results = execute.run_in_place(updates.lend(inputs, execute.aliases), updates)
            return [
                updates.targets[at]
                if at in updates.buffers
                else over(Storage.over(y, spec_of_array(y.array)))
                for at, y in enumerate(results)
            ]
        results = execute.run(read_only(inputs, self._inputs))
        specs = self._specs if self._variants is None else [spec_of_array(y.array) for y in results]
        return [*map(over, map(Storage.over, results, specs))]

    def _pull(self, inputs: Sequence[Tensor], wanted: Positions, dys: Gradients) -> tape.Gradients:
        key = wanted, tuple(at for at, dy in enumerate(dys) if dy is not None)
        given = [*inputs, *(dy for dy in dys if dy is not None)]
        known, shapes = self._pullbacks.setdefault(key, []), tuple(x.shape for x in given)
        pullback = next((pullback for pullback in known if pullback.admits(shapes)), None)
        if pullback is None:
            with compiling():
                module = _pullback(self._for_call(inputs), *key, shapes[len(inputs) :])
                known.append(pullback := Runnable(module, self._backend, placed=self._placed))
        found = dict(zip(wanted, pullback.run(given)))
        return [found.get(at) for at in range(len(inputs))]


def _pullback(module: ModuleOp, wanted: Positions, seeded: Positions, seeds: Shapes) -> ModuleOp:
    """A module from the inputs and the gradients of the `seeded` results to the `wanted` gradients.

    It is `module`, changed in place. `seeds` are the shapes that those gradients have in this call.
    """
    env = declared_symbols(module) or ShapeEnv()
    has_bindings = bool(env.named(Origin.DATA))
    forward = entry_function(module)
    forward.sym_name, forward.sym_visibility = (
        StringAttr(f"forward.{len(module.ops)}.{len(forward.args)}"),
        StringAttr("private"),
    )
    inputs, outputs = forward.function_type.inputs.data, forward.function_type.outputs.data
    ys = [spec_of(outputs[at]) for at in seeded]
    seed_specs = [_as_argument(y, shape, env) for y, shape in zip(ys, seeds)]
    graph = Graph(new_block([*map(spec_of, inputs), *seed_specs]), location=forward.location)
    xs, dys = graph.block.args[: len(inputs)], graph.block.args[len(inputs) :]
    call = graph.insert(func.CallOp(forward.sym_name.data, xs, outputs))
    with building(graph):
        fitted = (
            dynamic.fitted(wrap(dy), y.shape, ValueError, "a gradient") for dy, y in zip(dys, ys)
        )
        seeded_by = tuple(value_of(dy) for dy in fitted if dy is not None)
    request = ge.Node.of(
        ge.Gradient,
        [tuple(call.results[at] for at in seeded), seeded_by, tuple(xs[at] for at in wanted)],
        {},
    )
    dxs = graph.emit(request, [spec_of(inputs[at]) for at in wanted])
    graph.insert(func.ReturnOp(*dxs))
    module.body.block.add_op(
        func.FuncOp("main", (graph.block.arg_types, [dx.type for dx in dxs]), Region(graph.block))
    )
    declare_symbols(module, env)
    passes.run([*[Inline(once=True)] * has_bindings, Differentiate()], module)
    # The forward call has happened already, with its effects. Only its extents are needed again.
    for op in (
        [op for op in operators(module) if isinstance(op, ge.Print)] if has_bindings else [call]
    ):
        Rewriter.erase_op(op)
    return module


def _as_argument(spec: Spec, shape: Shape, env: ShapeEnv) -> Spec:
    """`spec`, with a symbol that the caller binds for each extent from data."""
    return spec.reshaped(
        [
            Dim(env.declare(Symbol(hint=size)), env) if depends_on_data(n) else n
            for n, size in zip(spec.shape, shape)
        ]
    )

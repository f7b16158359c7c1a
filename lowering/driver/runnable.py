"""A `ge` module as a function on Tensors, which the eager tape can differentiate."""

from collections.abc import Sequence
from time import perf_counter_ns

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Region

from msir.dialects import ge
from msir.dialects.dtypes import spec_of
from msir.dialects.signature import entry_function, signature_of
from msir.lowering.compiling import compiling
from msir.lowering.driver import instrumented, passes
from msir.lowering.driver.executables import make_executable
from msir.lowering.ge_passes.differentiate import Differentiate
from msir.runtime.execution.model import CompiledModel
from msir.runtime.tensor import Tensor, over, storage_of, tape, wrap
from msir.runtime.tensor.graph import Graph, new_block
from msir.runtime.tensor.storage import Storage
from msir.runtime.tensor.tape import Gradients
from msir.runtime.tracing import Trace

Positions = tuple[int, ...]


class Runnable:
    def __init__(
        self, module: ModuleOp, backend: str, after: passes.Observer | None = None
    ) -> None:
        self._module, self._backend = module, backend
        with compiling():
            self._execute = make_executable(module.clone(), backend, after)
        self._model = self._execute if isinstance(self._execute, CompiledModel) else None
        self._specs = [slot.spec for slot in signature_of(entry_function(module)).results]
        self._instrumented: instrumented.Instrumented | None = None
        self._pullbacks: dict[tuple[Positions, Positions], Runnable] = {}

    def run(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        if not tape.is_recording():
            return self._compute(inputs)
        saved = [tensor.copy() for tensor in inputs]
        wanted = tuple(at for at, tensor in enumerate(saved) if tape.is_tracked(tensor))
        return tape.record(
            saved,
            lambda: self._compute(saved),
            lambda _: lambda dys: self._pull(saved, wanted, dys),
        )

    def _traced(self, trace: Trace, inputs: Sequence[Tensor]) -> list[Tensor]:
        arrays, start = [storage_of(x).buffer().array for x in inputs], perf_counter_ns()
        if self._backend not in instrumented.BACKENDS:
            results = self._execute(arrays)
            trace.add("graph", "compiled call", start, perf_counter_ns())
            return [wrap(array) for array in results]
        if self._instrumented is None:
            with compiling():
                self._instrumented = instrumented.Instrumented(self._module.clone(), self._backend)
            trace.add("compilation", "instrumenting", start, perf_counter_ns())
        return [wrap(array) for array in self._instrumented.run(trace, arrays)]

    def _compute(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        if Trace.active is not None:
            return self._traced(Trace.active, inputs)
        buffers = [storage_of(tensor).buffer() for tensor in inputs]
        if self._model is None:
            return [wrap(array) for array in self._execute([buffer.array for buffer in buffers])]
        return [
            over(Storage.over(y, spec)) for y, spec in zip(self._model.run(buffers), self._specs)
        ]

    def _pull(self, inputs: Sequence[Tensor], wanted: Positions, dys: Gradients) -> tape.Gradients:
        key = wanted, tuple(at for at, dy in enumerate(dys) if dy is not None)
        if key not in self._pullbacks:
            with compiling():
                self._pullbacks[key] = Runnable(_pullback(self._module, *key), self._backend)
        found = dict(
            zip(wanted, self._pullbacks[key].run([*inputs, *(dy for dy in dys if dy is not None)]))
        )
        return [found.get(at) for at in range(len(inputs))]


def _pullback(module: ModuleOp, wanted: Positions, seeded: Positions) -> ModuleOp:
    """A module from the inputs and the gradients of the `seeded` results to the `wanted` gradients."""
    module = module.clone()
    forward = entry_function(module)
    forward.sym_name, forward.sym_visibility = (
        StringAttr(f"forward.{len(module.ops)}.{len(forward.args)}"),
        StringAttr("private"),
    )
    inputs, outputs = forward.function_type.inputs.data, forward.function_type.outputs.data
    graph = Graph(
        new_block([spec_of(type) for type in (*inputs, *(outputs[at] for at in seeded))]),
        location=forward.location,
    )
    xs, dys = graph.block.args[: len(inputs)], graph.block.args[len(inputs) :]
    call = graph.insert(func.CallOp(forward.sym_name.data, xs, outputs))
    request = ge.Node.of(
        ge.Gradient,
        [tuple(call.results[at] for at in seeded), dys, tuple(xs[at] for at in wanted)],
        {},
    )
    dxs = graph.emit(request, [spec_of(inputs[at]) for at in wanted])
    graph.insert(func.ReturnOp(*dxs))
    module.body.block.add_op(
        func.FuncOp("main", (graph.block.arg_types, [dx.type for dx in dxs]), Region(graph.block))
    )
    passes.run([Differentiate()], module)
    # The forward call has happened already, with its effects.
    graph.block.erase_op(call)
    return module

"""A `ge` module as the files of a MindIR model."""

from collections.abc import Callable, Collection, Mapping, Sequence
from importlib import metadata
from typing import Any

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Array, Spec, spec_of_array
from msir.dialects.signature import Slot, entry_function, signature_of
from msir.dialects.symbolic import ShapeEnv, guarding
from msir.dialects.symbols import declared_symbols, settle
from msir.lowering.compiling import compiling
from msir.lowering.exporters.mindir.builder import Function, Model, Value, describe
from msir.lowering.exporters.mindir.expansions import decompose
from msir.lowering.exporters.mindir.functions import FunctionWriter
from msir.lowering.ge_passes.dce import EliminateDeadCode
from msir.lowering.ge_passes.inline import Inline
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.mindir.values import Token
from msir.runtime.tensor.graph import building

Arrange = Callable[[Sequence[Any]], Any]
"""From the results of the entry function to what the model returns."""

_ALIGNMENT = 64


def one_or_all(results: Sequence[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def model_of(
    module: ModuleOp, arrange: Arrange = one_or_all, unseeded: Collection[str] = ()
) -> Any:
    """The message, without the weights' data. `module` has been through `to-ge`, and is rewritten.

    `unseeded` names the random states that must differ from one load of the file to the next.
    """
    with compiling(), building(None), guarding(None):
        Inline().apply(Context(), module)
        decompose(module)
        settle(module)
        EliminateDeadCode().apply(Context(), module)
        model = Model(metadata.version("msir"))
        b = Function(model, model.proto.graph, "main")
        _write_main(
            b, entry_function(module), declared_symbols(module) or ShapeEnv(), arrange, unseeded
        )
    return model.proto


def _write_main(
    b: Function, main: func.FuncOp, env: ShapeEnv, arrange: Arrange, unseeded: Collection[str]
) -> None:
    slots, result_slots = signature_of(main)
    updated, parameters = {slot.weight for slot in result_slots}, {}
    inputs: list[Value] = []

    def argument(slot: Slot) -> Value:
        if not slot.weight:
            inputs.append(b.input(slot.spec, f"input_{len(inputs)}"))
            return inputs[-1]
        parameters[slot.weight] = held = Value(f"{b.name}:{slot.weight}", slot.spec)
        describe(b.proto.parameter.add(name=held.name, ref_key=slot.weight), slot.spec)
        loaded = b("Load", slot.spec, held, Token.MONAD, attributes={})
        if slot.weight in unseeded:
            return b("Add", slot.spec, loaded, _entropy(b))
        # A Load shares the Parameter's memory, which the update overwrites.
        return (
            b("TensorMove", slot.spec, loaded, attributes={}) if slot.weight in updated else loaded
        )

    arguments, writer = [*map(argument, slots)], FunctionWriter(b)
    writer.bind_symbols(env, inputs)
    results = [*zip(result_slots, writer.write(main.body.block, arguments))]
    if not (outputs := [y for slot, y in results if not slot.weight]):
        raise unsupported("exporting a function without results")
    if parameters.keys() & updated:
        reads = [x for slot, x in zip(slots, arguments) if slot.weight and slot.weight in updated]
        state = b("UpdateState", Token.MONAD, Token.MONAD, tuple(reads), attributes={})
        for slot, y in results:
            if slot.weight:
                done = b("Assign", slot.spec, parameters[slot.weight], y, state)
                state = b("UpdateState", Token.MONAD, state, done, attributes={})
        b.checks.append(state)
    b.finish(b.operand(arrange(outputs)))


def _entropy(b: Function) -> Value:
    """A UInt64 from MindSpore's own generator."""
    bounds = (b.scalar(n, t.I32) for n in (0, t.I32.limits[1]))
    attributes = {"seed": 0, "seed2": 0, "side_effect_hidden": True}
    drawn = b("UniformInt", Spec((1,), t.I32), (1,), *bounds, attributes=attributes)
    return b.cast(b.reshape(drawn, ()), t.U64)


def _weight(tensor: Any, weights: Mapping[str, Array]) -> Array:
    if tensor.ref_key not in weights:
        raise ValueError(f"the weight '{tensor.ref_key}' has no value; give it with --weights")
    given = type(tensor)()
    describe(given, spec := spec_of_array(weights[tensor.ref_key]))
    if (given.dims, given.data_type) != (tensor.dims, tensor.data_type):
        raise ValueError(f"the weight '{tensor.ref_key}' has the wrong type, {spec}")
    return weights[tensor.ref_key]


def embed_weights(model: Any, weights: Mapping[str, Array]) -> None:
    for tensor in model.graph.parameter:
        tensor.raw_data = _weight(tensor, weights).tobytes()


def external_weights(model: Any, weights: Mapping[str, Array], location: str) -> bytes:
    """The contents of the file at `location`, to which `model` now refers."""
    is_little_endian = b"\1"
    parts, offset = [is_little_endian.ljust(_ALIGNMENT, b"\0")], _ALIGNMENT
    for tensor in model.graph.parameter:
        data, place = _weight(tensor, weights).tobytes(), tensor.external_data
        place.location, place.offset, place.length = location, offset, len(data)
        parts += data, bytes(-len(data) % _ALIGNMENT)
        offset += len(data) + len(parts[-1])
    return b"".join(parts)

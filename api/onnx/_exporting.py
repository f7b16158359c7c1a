"""A `ge` module, or a network, as an ONNX model."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import checker, helper, numpy_helper
from xdsl.dialects import func, scf
from xdsl.dialects import tensor as tensor_dialect
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

import msir.onnx._writers  # noqa: F401
from msir.common.api import jit
from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.diagnostics import annotated, located
from msir.dialects.dtypes import Array, Spec, spec_of, spec_of_array
from msir.dialects.signature import Slot, entry_function, signature_of
from msir.lowering import passes
from msir.lowering.frontend.conversion import compiling
from msir.lowering.ge_passes.dce import EliminateDeadCode
from msir.lowering.ge_passes.decompose import expand, is_composite
from msir.lowering.ge_passes.inline import Inline
from msir.lowering.rewriting import operators, terminator
from msir.onnx._builder import OPSET, WRITERS, Builder, Value, carrier
from msir.onnx._types import type_of, unsupported
from msir.onnx._walk import every_node
from msir.runtime.files import write_whole
from msir.runtime.tensor import Tensor

_COUNT, _FLAG = Spec((), t.I64), Spec((), t.BOOL)


def _has_writer(op: ge.Operator) -> bool:
    found = WRITERS.get(type(op))
    return (
        found is not None
        and found.when(op.typed_node())
        and not any(y.uses for y in op.results[1:])
    )


def _decompose(module: ModuleOp) -> None:
    """Expand composites, one level at a time, until ONNX has a spelling for what is left."""
    while pending := [
        op for op in operators(module) if not _has_writer(op) and is_composite(op.node())
    ]:
        for op in pending:
            expand(op)


def _declared(values: Sequence[Value]) -> list[onnx.ValueInfoProto]:
    return [helper.make_value_info(value.name, type_of(value.spec)) for value in values]


class _Graph:
    """One ONNX graph being written.

    ONNX has no assertions, so one becomes a Gather that gives 0 or fails. `checked` sums them,
    and the model's first output depends on that, so that no runtime drops them.
    """

    def __init__(self, outer: "_Graph | None" = None) -> None:
        self.b: Builder = Builder(outer.b if outer else None)
        self._values: dict[SSAValue, Value] = outer._values if outer else {}
        self.checked: str | None = None

    def write(self, block: Block, arguments: Sequence[Value]) -> list[Value]:
        """Write the ops of `block`, and give the operands of its terminator."""
        self._values.update(zip(block.args, arguments, strict=True))
        for op in list(block.ops)[:-1]:
            with located(op.location):
                self._values.update(
                    zip(op.results, self._results(op, [self._values[x] for x in op.operands]))
                )
        return [self._values[value] for value in terminator(block).operands]

    def finish(
        self, name: str, inputs: Sequence[Value], outputs: Sequence[Value]
    ) -> onnx.GraphProto:
        outputs = [Value(self.b("Identity", y.name), y.spec) for y in outputs]
        return helper.make_graph(self.b.nodes, name, _declared(inputs), _declared(outputs))

    def _results(self, op: Operation, operands: list[Value]) -> list[Value]:
        match op:
            case tensor_dialect.ExtractOp() if len(operands) == 1:
                return operands
            case scf.IfOp():
                return self._branch(op, *operands)
            case scf.WhileOp():
                return self._loop(op, operands)
            case ge.Assert():
                self._check(
                    self.b(
                        "Gather",
                        self.b.constant([0]),
                        self.b.cast(self.b("Not", operands[0].name), t.BOOL, t.I64),
                    )
                )
                return []
            case ge.Operator() if _has_writer(op):
                return [self._operator(op)]
            case func.CallOp():
                raise unsupported("exporting a recursive function")
            case ge.StackNew() | ge.StackPush() | ge.StackPop():
                raise unsupported("exporting the gradient of a loop")
        raise unsupported(f"exporting {op.name}")

    def _operator(self, op: ge.Operator) -> Value:
        found, result = WRITERS[type(op)], spec_of(op.result_types[0])

        def operand(value: SSAValue) -> Value:
            name, spec = self._values[value]
            dtype = carrier(spec.dtype) if found.widens else spec.dtype
            return Value(self.b.cast(name, spec.dtype, dtype), spec.cast(dtype))

        if not result.size:
            return Value(self.b.reshape(self.b.constant([], result.dtype), result.shape), result)
        wide = result.cast(carrier(result.dtype)) if found.widens else result
        return Value(
            self.b.cast(
                found.function(self.b, op.node().map(operand), wide), wide.dtype, result.dtype
            ),
            result,
        )

    def _check(self, zero: str) -> None:
        self.checked = zero if self.checked is None else self.b("Add", self.checked, zero)

    def _checks(self) -> Value:
        return Value(self.checked or self.b.constant(0), _COUNT)

    def _control(
        self, op: Operation, operator: str, *inputs: str, **graphs: onnx.GraphProto
    ) -> list[Value]:
        """The subgraphs give the results of `op`, and then their checks."""
        *results, checks = self.b.several(len(op.results) + 1, operator, *inputs, **graphs)
        if any(isinstance(inner, ge.Assert) for inner in op.walk()):
            self._check(checks)
        return [Value(name, spec_of(type)) for name, type in zip(results, op.result_types)]

    def _branch(self, op: scf.IfOp, condition: Value) -> list[Value]:
        arms = {}
        for name, region in (("then_branch", op.true_region), ("else_branch", op.false_region)):
            arm = _Graph(self)
            results = arm.write(region.block, []) if region.blocks else []
            arms[name] = arm.finish(name, [], [*results, arm._checks()])
        return self._control(op, "If", condition.name, **arms)

    def _loop(self, op: scf.WhileOp, initial: list[Value]) -> list[Value]:
        """ONNX's body ends with the test for the next turn, so the test is written twice."""
        condition, *state = self.write(op.before_region.block, initial)
        body = _Graph(self)
        inputs = [
            Value(self.b.fresh("carried"), spec)
            for spec in (_COUNT, _FLAG, *(x.spec for x in state), _COUNT)
        ]
        body.checked = inputs[-1].name
        results = body.write(
            op.before_region.block, body.write(op.after_region.block, inputs[2:-1])
        )
        graph = body.finish("body", inputs, [*results, body._checks()])
        return self._control(
            op, "Loop", "", condition.name, *(x.name for x in state), self.b.constant(0), body=graph
        )


def _weight(slot: Slot, name: str, weights: Mapping[str, Array]) -> onnx.TensorProto:
    if slot.weight is None or slot.weight not in weights:
        raise ValueError(f"the weight '{slot.weight}' has no value; give it with --weights")
    if (spec := spec_of_array(weights[slot.weight])) != slot.spec:
        raise ValueError(f"the weight '{slot.weight}' must be {slot.spec}, got {spec}")
    return numpy_helper.from_array(weights[slot.weight], name)


def _model_of(module: ModuleOp, weights: Mapping[str, Array]) -> onnx.ModelProto:
    module = passes.run([passes.ToGe(), Inline()], module.clone())
    main = entry_function(module)
    slots, result_slots = signature_of(main)
    if updated := [slot.weight for slot in result_slots if slot.weight]:
        raise unsupported(
            f"exporting a network that updates '{updated[0]}'", "call set_train(False) first"
        )
    if not result_slots or any(
        t.UNKNOWN_EXTENT in slot.spec.shape for slot in (*slots, *result_slots)
    ):
        raise unsupported("exporting a function without results, or with unknown extents,")
    _decompose(module)
    passes.run([EliminateDeadCode()], module)

    graph, arguments = _Graph(), []
    b, outputs = graph.b, [f"output_{at}" for at in range(len(result_slots))]
    b.names.update(outputs)
    for at, slot in enumerate(slots):
        name = slot.weight or f"input_{at}"
        arguments.append(Value(b.fresh(name) if name in b.names else name, slot.spec))
        b.names.add(name)
    results = [y.name for y in graph.write(main.body.block, arguments)]
    if graph.checked:
        results[0] = b("Gather", b("Unsqueeze", results[0], b.constant([0])), graph.checked)
    b.nodes += [
        helper.make_node("Identity", [y], [name], name) for y, name in zip(results, outputs)
    ]
    stored = [
        _weight(slot, x.name, weights)
        for slot, x, value in zip(slots, arguments, main.args)
        if slot.weight and value.uses
    ]
    inputs = _declared([x for slot, x in zip(slots, arguments) if not slot.weight])
    declared = _declared([Value(name, slot.spec) for name, slot in zip(outputs, result_slots)])
    opsets = [helper.make_opsetid("", OPSET)]
    written = helper.make_graph(b.nodes, "main", inputs, declared, stored)
    used = {name for node in every_node(written) for name in node.input}
    written.initializer.extend(tensor for tensor in b.constants.values() if tensor.name in used)
    return helper.make_model(
        written,
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="msir",
        producer_version=msir.__version__,
    )


def write_module(module: ModuleOp, weights: Mapping[str, Array]) -> bytes:
    """The bytes of an ONNX model that computes the entry function of `module`, which is left as it is."""
    if sum(array.nbytes for array in weights.values()) >= checker.MAXIMUM_PROTOBUF:
        raise unsupported("exporting more than 2 GB of weights")
    with compiling():
        data: bytes = _model_of(module, weights).SerializeToString()
    checker.check_model(data, full_check=True)
    return data


def export(
    net: Callable[..., Any], *inputs: Any, file_name: str | os.PathLike[str], file_format: str
) -> None:
    """Write `net`, compiled for `inputs`, to `file_name`, which gains `.onnx` if it lacks that."""
    if file_format != "ONNX":
        raise unsupported(f"the file format {file_format!r}", 'use file_format="ONNX"')
    lowered = jit(net).lower(*(Tensor(x) if isinstance(x, np.ndarray) else x for x in inputs))
    module = lowered.ge
    weights = {weight.name: weight.tensor._array() for weight in lowered._program.interface.weights}
    with annotated():
        data = write_module(module, weights)
    write_whole(os.fspath(file_name).removesuffix(".onnx") + ".onnx", data)

"""Outlining the layers of a stack before conversion, so that they are fused and lowered once.

The values that cross a call are stored, in row-major order. So a stack is cut only where a trial
conversion of three of its layers stores them like that anyway, and the kernels stay as they were.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Set
from functools import cached_property
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, BlockArgument, Operation, Region, SSAValue

from msir.dialects import ge
from msir.dialects.dtypes import spec_of
from msir.dialects.loop.measures import operation_count
from msir.dialects.loop.structure import Structures
from msir.dialects.signature import Slot, entry_function, marks, signature_of, unused_name
from msir.dialects.symbolic import estimate
from msir.lowering.repeats import Run, tandem_repeats
from msir.lowering.rewriting import inputs_of, terminator
from msir.lowering.to_loop.batched_scatters import batched_scatter
from msir.lowering.to_loop.expressions import likely_size
from msir.lowering.to_loop.fusion import is_planned, of_weights
from msir.lowering.to_loop.ranges import columns_of
from msir.lowering.to_loop.rules import VIEWS
from msir.lowering.to_loop.widening import Widenings
from msir.runtime.operators.indexing import SCATTERS
from msir.runtime.operators.scans import SCANS

_LEAST_LAYERS = 8
"""The trial and the layers at the ends cost about as much as six layers do."""
_LEAST_INTENSITY = 1024
"""With fewer operations in a layer for each element that it passes on, fusion across the cut pays."""


class Converted(NamedTuple):
    function: func.FuncOp
    row_major: Set[SSAValue]
    """The tensors that it stores in row-major order."""


Convert = Callable[[func.FuncOp], Converted]


def outline_stacks(module: ModuleOp, convert: Convert) -> bool:
    """Replace the layers of each stack by calls, and tell whether that has left dead code."""
    body, structures = _Body(entry_function(module)), Structures()
    if any(type(op) in SCATTERS and batched_scatter(op) for op in body.function.walk()):
        # Its lowering reads how the indices are computed, which a call would hide.
        return False
    kinds = [
        structures.number((type(op), structures.attribute(op.results[0].type)))
        if at >= body.first_movable and _is_pure_kernel(op)
        else -1 - at
        for at, op in enumerate(body.ops)
    ]
    groups: dict[Hashable, list[_Layer]] = defaultdict(list)
    for run in tandem_repeats(kinds, _LEAST_LAYERS):
        for layer in _layers(body, run, convert):
            outputs = tuple(body.defined[y] - layer.span.start for y in layer.outputs)
            invariant = tuple(x in body.invariant for x in layer.inputs)
            groups[structures.of(layer.ops).number, outputs, invariant].append(layer)
    stacks = [layers for layers in groups.values() if len(layers) > 1]
    calls: dict[_Layer, func.CallOp] = {}
    for layers in stacks:
        callee = _function(unused_name(module, "layer"), layers[0], body.invariant)
        module.body.block.add_op(callee)
        calls |= {layer: _call(callee, layer, body.ops[layer.span.start]) for layer in layers}
    for layer, call in calls.items():
        for old, new in zip(layer.outputs, call.results):
            old.replace_all_uses_with(new)
    return bool(stacks)


def _is_pure_kernel(op: Operation) -> bool:
    """Whether `op` becomes code that cannot fail, and so needs no location of its own."""
    return is_planned(op) or type(op) in SCANS


class _Layer(NamedTuple):
    span: range
    ops: tuple[Operation, ...]
    """Those of the span, with the views that they read."""
    inputs: tuple[SSAValue, ...]
    outputs: tuple[SSAValue, ...]


class _Body:
    """The ops of a function without its views and constants, which fusion inlines at each use."""

    def __init__(self, function: func.FuncOp) -> None:
        self.function, block = function, function.body.block
        self.returned = set(terminator(block).operands)
        self.ops: list[Operation] = []
        self.defined: dict[SSAValue, int] = {}
        self.last_used: dict[SSAValue, int] = {}
        self._viewed: dict[SSAValue, list[SSAValue]] = {}
        """For each view, the other values behind it."""
        for op in list(block.ops)[:-1]:
            used = inputs_of(op) if op.regions else op.operands
            sources = [x for value in used for x in self._viewed.get(value, (value,))]
            if isinstance(op, VIEWS) and not (sources and op.results[0] in self.returned):
                self._viewed[op.results[0]] = sources
            else:
                self.last_used |= dict.fromkeys(sources, len(self.ops))
                self.defined |= dict.fromkeys(op.results, len(self.ops))
                self.ops.append(op)

    @cached_property
    def first_movable(self) -> int:
        """State is updated in place only after the last check, and no call can be split there."""
        results = signature_of(self.function).results
        if all(slot.weight is None and slot.updates is None for slot in results):
            return 0
        return max((at for at, op in enumerate(self.ops) if not _is_pure_kernel(op)), default=0)

    @cached_property
    def invariant(self) -> set[SSAValue]:
        return of_weights(self.function, [*self.function.body.ops])

    @cached_property
    def _widenings(self) -> Widenings:
        return Widenings(self.function, [*self.function.body.ops])

    def is_never_stored(self, value: SSAValue) -> bool:
        """However many kernels read it, they widen a tensor, and join indices, in registers."""
        is_joined = isinstance(value.owner, ge.ConcatV2)
        return value in self._widenings or bool(is_joined and columns_of(value))

    def live_after(self, span: range) -> dict[int, list[SSAValue]]:
        """For the cut after each op of `span`, the values from the span that later ops use."""
        live = {span.start: list[SSAValue]()}
        for at in span:
            candidates = (*live[at], *self.ops[at].results)
            live[at + 1] = [value for value in candidates if self.last_used.get(value, -1) > at]
        return live

    def layer(self, span: range) -> _Layer:
        ops: dict[Operation, None] = {}

        def add(op: Operation) -> None:
            for value in op.operands:
                if value in self._viewed and isinstance(value.owner, Operation):
                    add(value.owner)
            ops[op] = None

        for at in span:
            add(self.ops[at])
        inputs = {x: None for op in ops for x in op.operands if x.owner not in ops}
        made = (self.ops[at].results[0] for at in span)
        outputs = (y for y in made if y in self.returned or self.last_used.get(y, -1) >= span.stop)
        return _Layer(span, tuple(ops), tuple(inputs), tuple(outputs))


def _layers(body: _Body, run: Run, convert: Convert) -> Iterator[_Layer]:
    """The layers of `run` whose inputs and outputs the flat function would store too."""
    period = run.period
    if run.stop - run.start < _LEAST_LAYERS * period or (cut := _cut(body, run, convert)) is None:
        return
    starts = range(cut - period, run.stop - period + 1, period)
    layers = [body.layer(range(start, start + period)) for start in starts]
    common = set(layers[0].inputs).intersection(*(layer.inputs for layer in layers))
    shared = {value for value in common if not body.is_never_stored(value)}
    for layer in layers:
        start, end = layer.span.start - period, min(layer.span.stop + period, run.stop)
        computed = (x for x in layer.inputs if not (isinstance(x, BlockArgument) or x in shared))
        if all(body.defined[x] >= start for x in computed) and all(
            body.last_used.get(y, -1) < end for y in layer.outputs
        ):
            yield layer


def _cut(body: _Body, run: Run, convert: Convert) -> int | None:
    """The best place in the second period of `run` to begin a layer, if one costs nothing."""
    period = run.period
    second = range(run.start + period, run.start + 2 * period)
    results = ((at, body.ops[at].results[0]) for at in second)
    if any(body.last_used.get(value, at) > at + period for at, value in results):
        # It is kept for much later, as for a backward pass, which may fuse its producer.
        return None
    live_at = body.live_after(range(run.start, second.stop))
    crossing = {cut: live_at[cut] for cut in second}
    if not all(crossing.values()):
        # Independent layers may run at once.
        return None
    sample = body.layer(range(run.start, run.start + 3 * period))
    values: dict[SSAValue, SSAValue] = {}
    trial = convert(_function("trial", sample, body.invariant, values))
    sizes = {
        cut: sum(likely_size(spec_of(value.type).shape) for value in live)
        for cut, live in crossing.items()
        if all(values[value] in trial.row_major for value in live)
    }
    work = estimate(operation_count(trial.function, {})) // 3
    cheap = [cut for cut, size in sizes.items() if size * _LEAST_INTENSITY <= work]
    return min(cheap, key=sizes.__getitem__, default=None)


def _function(
    name: str,
    layer: _Layer,
    invariant: Set[SSAValue],
    values: dict[SSAValue, SSAValue] | None = None,
) -> func.FuncOp:
    """A function with copies of the layer's ops. `values` gains the copy of each value."""
    block = Block(arg_types=[value.type for value in layer.inputs])
    values = {} if values is None else values
    values.update(zip(layer.inputs, block.args))
    block.add_ops([op.clone_without_regions(values) for op in layer.ops])
    block.add_op(end := func.ReturnOp(*(values[y] for y in layer.outputs)))
    slots = [
        Slot(spec_of(value.type), str(at) if value in invariant else None)
        for at, value in enumerate(layer.inputs)
    ]
    types = block.arg_types, end.operand_types
    function = func.FuncOp(name, types, Region(block), "private", arg_attrs=marks(slots))
    function.location = end.location = layer.ops[-1].location
    return function


def _call(callee: func.FuncOp, layer: _Layer, first: Operation) -> func.CallOp:
    call = func.CallOp(callee.sym_name.data, layer.inputs, [y.type for y in layer.outputs])
    call.location = first.location
    assert first.parent is not None
    first.parent.insert_op_before(call, first)
    return call

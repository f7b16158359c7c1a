"""`apply`: the one function in which every operation on Tensors ends."""

from collections.abc import Collection, Mapping, Sequence
from time import perf_counter_ns
from typing import Any

import numpy as np

from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import Spec
from msir.dialects.ge import Collective, Dims, Node, Operator, StopGradient
from msir.dialects.ge.unknowns import is_known
from msir.dialects.symbolic import Unproved, is_static
from msir.runtime.binding import implementations, load_rules
from msir.runtime.distributed.collectives import communicate
from msir.runtime.tensor import eager, extents, kernels, mode_scopes, rules, tape
from msir.runtime.tensor.autocast import evaluate_with_casts
from msir.runtime.tensor.birth import birth_of, clock
from msir.runtime.tensor.core import Tensor, active_graph, over, spec_of_tensor, storage_of, wrap
from msir.runtime.tensor.graph import Graph, current_graph
from msir.runtime.tensor.modes import DEFAULT, Modes, eager_modes
from msir.runtime.tensor.program import Program
from msir.runtime.tensor.routines import Routine, remember, routines
from msir.runtime.tensor.signatures import NoSignature, Signature, describe, family_of
from msir.runtime.tensor.storage import Storage, frozen
from msir.runtime.tensor.tracer import Untraceable, active_tracer, traced
from msir.runtime.tracing import Trace

LARGEST_FOLDED = 4096
"""The most elements that constant folding creates. Fused code computes more faster than it loads them."""


def apply(
    operator: type[Operator], *inputs: Any, formats: Mapping[str, str] | None = None, **attrs: Any
) -> Tensor:
    """The one result of an operator. Inputs go by position, and static ones are plain integers."""
    if active_graph.get() is None and eager_modes.get().autocast is None:
        cached = _run_cached(operator, inputs, attrs, formats)
        if cached is not None:
            (storage,) = cached
            return over(storage)
    (result,) = _evaluate(Node.of(operator, inputs, attrs, formats))
    return result


def apply_all(
    operator: type[Operator], *inputs: Any, formats: Mapping[str, str] | None = None, **attrs: Any
) -> tuple[Tensor, ...]:
    if active_graph.get() is None and eager_modes.get().autocast is None:
        cached = _run_cached(operator, inputs, attrs, formats)
        if cached is not None:
            return tuple(map(over, cached))
    return _evaluate(Node.of(operator, inputs, attrs, formats))


def evaluate(node: Node) -> tuple[Tensor, ...]:
    """Run a node of Tensors, or append it to the graph that is being built."""
    if active_graph.get() is None and eager_modes.get().autocast is None:
        cached = _run_cached(node.operator, node.inputs.values(), node.attrs, node.formats, node)
        if cached is not None:
            return tuple(map(over, cached))
    return _evaluate(node)


def _run_cached(
    operator: type[Operator],
    inputs: Collection[Any],
    attrs: Mapping[str, Any],
    formats: Mapping[str, str] | None,
    node: Node | None = None,
) -> list[Storage] | None:
    """The results of the call's Routine, or None if it can have none."""
    key: list[Any] = [operator]
    operands: list[Storage] = []
    try:
        describe(inputs, key, operands)
        if attrs:
            key += dict, *attrs
            describe(attrs.values(), key, operands)
        if formats:
            key += formats.items()
    except NoSignature:
        return None
    signature = tuple(key)
    if (routine := routines.get(signature)) is None:
        if signature not in routines:
            node = node or Node.of(operator, [*inputs], attrs, formats)
            routine = _routine_of(node, signature, operands)
            remember(signature, routine)
        if routine is None:
            return None
    return eager.run(routine, operands)


def _routine_of(node: Node, signature: Signature, operands: Sequence[Storage]) -> Routine | None:
    load_rules()
    operator, typed = node.operator, node.map(spec_of_tensor)
    arguments = typed.operands
    if len(arguments) != len(operands) or not all(map(eager.is_runnable, arguments)):
        return None
    specs = typed.infer()
    if not specs or not all(map(eager.is_runnable, specs)) or operator in rules.stateful:
        return None

    def function(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        applied = typed.with_operands(tensors)
        return expand(applied, specs) if current_graph() is None else _evaluate(applied)

    program = None
    if not (is_composite := rules.is_composite(typed)) and operator in rules.kernel:
        program = Program.of(kernels.bound(typed, specs), arguments)
    elif is_composite and rules.is_built_in(rules.composite[operator]):
        program = traced(function, arguments)
    if program is None:
        return None
    with_rule = typed if operator in rules.gradient or not is_composite else None
    return Routine(operator.__name__, function, program, family_of(signature), with_rule)


def _evaluate(node: Node) -> tuple[Tensor, ...]:
    load_rules()
    graph = current_graph()
    modes = eager_modes.get() if graph is None else graph.modes
    if modes.autocast or not (modes.gradients or graph is None):
        return _evaluate_in_modes(node, modes, graph)
    typed = node.map(spec_of_tensor)
    try:
        specs = typed.infer()
    except Unproved as unproved:
        return evaluate(implementations["conformed"](node, unproved))
    if graph is not None:
        if not _folds(node, specs, graph):
            return _stage(node, typed, specs, graph)
    elif active_tracer.get() is not None:
        raise Untraceable
    elif (
        tape.is_recording()
        and (node.operator in rules.gradient or not rules.is_composite(typed))
        and any(map(tape.is_tracked, node.operands))
    ):
        # The Tensors may be written to before the backward pass, so it keeps their present contents.
        saved = node.map(Tensor.copy)
        return tape.record(
            saved.operands,
            lambda: _compute(saved, typed, specs),
            lambda results: tape.OperatorCall(saved, results),
        )
    return _compute(node, typed, specs)


def _evaluate_in_modes(node: Node, modes: Modes, graph: Graph | None) -> tuple[Tensor, ...]:
    """The modes act on the operators that the program applies, and not within their definitions."""
    if modes.autocast:
        with mode_scopes.using(modes._replace(autocast=None)):
            return evaluate_with_casts(node, modes.autocast, evaluate)
    assert graph is not None
    with mode_scopes.using(DEFAULT):
        results = evaluate(node.map(stopped))
    graph.without_gradient.update(
        value for value in map(graph.read, results) if not isinstance(value, np.ndarray)
    )
    return results


def stopped(x: Tensor) -> Tensor:
    """`x` in the graph under construction, behind a StopGradient if a gradient could reach it."""
    graph = current_graph()
    assert graph is not None
    value = graph.read(x)
    if not x.dtype.is_inexact or isinstance(value, np.ndarray) or value in graph.without_gradient:
        return x
    with mode_scopes.using(DEFAULT):
        return apply(StopGradient, x)


def _stage(node: Node, typed: Node, specs: Sequence[Spec], graph: Graph) -> tuple[Tensor, ...]:
    if node.operator in rules.data_dependent and all(map(is_known, typed.operands)):
        return (node.call(rules.data_dependent[node.operator]),)
    if extents.is_shape_arithmetic(node, specs):
        if rules.is_composite(typed):
            return expand(node, specs)
        if (folded := extents.fold(node, specs[0])) is not None:
            return (folded,)
    staged = node.map(lambda tensor: graph.operand(graph.read(tensor)))
    return tuple(map(wrap, graph.emit(staged, specs)))


def defined(node: Node, result: Spec | None = None) -> Sequence[Tensor]:
    """What the definition of a composite gives."""
    results = node.call(rules.composite[node.operator], result=result)
    if isinstance(results, Tensor):
        return (results,)
    if not (isinstance(results, tuple | list) and all(isinstance(y, Tensor) for y in results)):
        name, got = node.operator.__name__, type(results).__name__
        raise refusal(TypeError(f"the definition of {name} must return Tensors, got {got}"))
    return results


def expand(node: Node, specs: Sequence[Spec]) -> tuple[Tensor, ...]:
    """A composite's results, computed through its definition."""
    started = next(clock)
    results = defined(node, specs[0] if specs else None)
    if (found := [spec_of_tensor(result) for result in results]) != list(specs):
        got, wanted = (", ".join(map(str, side)) for side in (found, specs))
        message = f"the definition of {node.operator.__name__} gives ({got}), but its result type is ({wanted})"
        raise refusal(TypeError(message), "make the composite and `infer` agree")
    # A definition may hand back one of its inputs, and a write to the result must not reach that.
    if (
        len(results) == 1
        and birth_of(results[0]) > started
        and not storage_of(results[0]).has_views
    ):
        return tuple(results)
    return tuple(result.copy() for result in results)


def _folds(node: Node, specs: Sequence[Spec], graph: Graph) -> bool:
    if node.operator not in rules.kernel and node.operator not in rules.composite:
        return False
    if node.operator in rules.stateful:
        # A stateful composite is expanded now, while the evaluator can still journal its state.
        return True
    operands = node.operands
    if not all(isinstance(graph.read(tensor), np.ndarray) for tensor in operands):
        return False
    largest = max([LARGEST_FOLDED, *(tensor.size for tensor in operands)])
    is_symbolic = node.operator is Dims or not all(is_static(spec.shape) for spec in specs)
    return not is_symbolic and all(spec.size <= largest for spec in specs) and _has_no_dims(node)


def _has_no_dims(node: Node) -> bool:
    """Whether its static inputs and its attributes are plain numbers."""
    values = (*node.inputs.values(), *node.attrs.values())
    return all(is_static(value if type(value) is tuple else (value,)) for value in values)


def _compute(
    node: Node, typed: Node, specs: Sequence[Spec], is_timed: bool = False
) -> tuple[Tensor, ...]:
    if (trace := Trace.active) is not None and not is_timed and current_graph() is None:
        start = perf_counter_ns()
        timed = _compute(node, typed, specs, is_timed=True)
        end, inputs = perf_counter_ns(), [str(spec) for spec in typed.operands]
        trace.add("operator", node.operator.__name__, start, end, inputs=inputs)
        return timed
    if rules.is_composite(typed):
        return expand(node, specs)
    if issubclass(node.operator, Collective):
        targets = [np.empty(spec.shape, spec.dtype.numpy) for spec in specs]
        communicate(node.operator.request(node.attrs), [x._array() for x in node.operands], targets)
        return tuple(map(wrap, targets))
    if node.operator not in rules.kernel:
        name = node.operator.__name__
        if not node.operator.__module__.startswith("msir."):
            raise NotImplementedError(
                f"{name} has no definition; give it one with @passes.composite"
            )
        raise NotImplementedError(f"{name} cannot run outside a compiled graph")
    operands = [frozen(x._array(), spec_of_tensor(x)) for x in node.operands]
    results = Program.of(kernels.bound(typed, specs), typed.operands).run(operands)
    if all(map(is_known, specs)):
        return tuple(map(over, results))
    return tuple(wrap(result.contents) for result in results)

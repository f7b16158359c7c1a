"""`apply`: the one function in which every operation on Tensors ends."""

from collections.abc import Mapping, Sequence
from time import perf_counter_ns
from typing import Any

import numpy as np

from msir.dialects.dtypes import UNKNOWN_EXTENT, Array, Spec, spec_of_array
from msir.dialects.ge import BroadcastTo, Dims, Node, Operator, StopGradient, Windows
from msir.dialects.ge.unknowns import is_known
from msir.dialects.symbolic import Unproved, is_static
from msir.runtime.binding import implementations, load_rules
from msir.runtime.execution.memory import check_fits
from msir.runtime.tensor import extents, mode_scopes, rules, tape
from msir.runtime.tensor.autocast import evaluate_with_casts
from msir.runtime.tensor.birth import birth_of, clock
from msir.runtime.tensor.core import Tensor, over, spec_of_tensor, storage_of, wrap
from msir.runtime.tensor.graph import Graph, current_graph
from msir.runtime.tensor.modes import DEFAULT, Modes, eager_modes
from msir.runtime.tensor.storage import Storage, is_small_part
from msir.runtime.tracing import Trace

LARGEST_FOLDED = 4096
"""The most elements that constant folding creates. Fused code computes more faster than it loads them."""


def apply(
    operator: type[Operator], *inputs: Any, formats: Mapping[str, str] | None = None, **attrs: Any
) -> Tensor:
    """The one result of an operator. Inputs go by position, and static ones are plain integers."""
    (result,) = evaluate(Node.of(operator, inputs, attrs, formats))
    return result


def apply_all(
    operator: type[Operator], *inputs: Any, formats: Mapping[str, str] | None = None, **attrs: Any
) -> tuple[Tensor, ...]:
    return evaluate(Node.of(operator, inputs, attrs, formats))


def evaluate(node: Node) -> tuple[Tensor, ...]:
    """Run a node of Tensors, or append it to the graph that is being built."""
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
    elif (
        tape.is_recording()
        and (node.operator in rules.gradient or not rules.is_composite(typed))
        and any(map(tape.is_tracked, node.operands))
    ):
        return tape.record_operator(node, lambda: _compute(node, typed, specs))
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


def expand(node: Node, specs: Sequence[Spec]) -> tuple[Tensor, ...]:
    """A composite's results, computed through its definition."""
    started = next(clock)
    results = node.call(rules.composite[node.operator], result=specs[0] if specs else None)
    results = (results,) if isinstance(results, Tensor) else results
    assert [spec_of_tensor(result) for result in results] == list(specs), node.operator.name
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
    if node.operator not in rules.kernel:
        raise NotImplementedError(f"{node.operator.__name__} cannot run outside a compiled graph")
    if specs[0].size > LARGEST_FOLDED and node.operator not in (BroadcastTo, Windows):
        check_fits(specs[0].nbytes, f"the result of {node.operator.__name__}")
    operands = node.map(Tensor._peek)
    arrays = _run(operands, specs)
    if len(arrays) == 1 and _is_fresh(arrays[0], operands.operands):
        storage = Storage.owning(arrays[0], spec_of_array(arrays[0]))
        results: tuple[Tensor, ...] = (over(storage),)
    else:
        results = tuple(map(wrap, _unchanging(node, operands.operands, arrays, specs)))
    assert all(
        spec_of_tensor(y) == spec or UNKNOWN_EXTENT in spec.shape
        for y, spec in zip(results, specs, strict=True)
    ), node.operator.name
    return results


def _run(node: Node, specs: Sequence[Spec]) -> list[Array]:
    with np.errstate(all="ignore"):
        arrays = node.call(rules.kernel[node.operator], result=specs[0])
    return [np.asarray(array) for array in (arrays if len(specs) > 1 else [arrays])]


def _is_fresh(result: Array, operands: Sequence[Array]) -> bool:
    """Whether a Storage can own `result`. A kernel without operands may return an attribute."""
    if not (operands and result.flags.carray):
        return False
    if result.base is None:
        return all(result is not operand for operand in operands)
    return not any(np.may_share_memory(result, operand) for operand in operands)


def _unchanging(
    node: Node, operands: Sequence[Array], results: list[Array], specs: Sequence[Spec]
) -> list[Array]:
    """`results`, made independent of any operand's memory that can be written in place."""
    borrowed = [
        (result, operand)
        for tensor, operand in zip(node.operands, operands)
        if not storage_of(tensor).is_frozen
        for result in results
        if np.may_share_memory(result, operand)
    ]
    if not borrowed:
        return results
    if all(is_small_part(*pair) for pair in borrowed):
        return [result.copy() for result in results]
    # A kernel that returns a NumPy view costs nothing to run again.
    return _run(node.map(Tensor._array), specs)

"""Hooks on gradients: those of a Tensor, and those of a Cell's inputs and outputs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from msir.common._custom import may_be_differentiated, with_gradient_rule
from msir.common._recording import LEAF_HOOKS, matched, through_hooks
from msir.dialects.diagnostics import refusal
from msir.lowering.python.state import EvaluatorState
from msir.runtime.functions.creation import zeros, zeros_like
from msir.runtime.hooks import Hook, HookHandle, attach
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor, contents, mode_scopes, overwrite, storage_of, tape
from msir.runtime.tensor.graph import call_for_tensors, current_graph, new_block
from msir.runtime.tensor.trees import tensors_in

Tensors = Sequence[Tensor]


def tapped(values: Any, change: Callable[[Tensors], Tensors], also: Tensors = ()) -> Any:
    """`values`, whose Tensors' gradients pass through `change`.

    It is also called if it is only one of `also` that needs a gradient.
    """
    xs = tensors_in(values)
    if not xs or not may_be_differentiated():
        return values

    def rule(_: Any, ys: Tensors, dys: Tensors) -> list[Tensor]:
        return [*change([dy.copy() for dy in dys]), *map(zeros_like, also)]

    return with_gradient_rule(lambda: values, [x.copy() for x in (*xs, *also)], rule)


def replaced_by(hook: Hook, gradients: Tensors, *args: Any) -> Tensors:
    changed = call_for_tensors(hook.function, *args)
    return gradients if changed is None else matched(list(gradients), changed, "a hook's result")


def call_with_backward_hooks(
    cell: Any, forward: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """The outputs' gradients meet the pre-hooks, and then the inputs' meet the other hooks."""
    if not may_be_differentiated():
        return call_for_tensors(forward, *args, **kwargs)
    count = len(tensors_in((args, kwargs)))
    latest: list[Tensor] = []

    def at_inputs(gradients: Tensors) -> Tensors:
        dxs, carried = gradients[:count], gradients[count:]
        for hook in cell._msir_backward_hooks:
            dxs = replaced_by(hook, dxs, cell, tuple(dxs), tuple(carried or latest))
        return [*dxs, *carried]

    def at_outputs(gradients: Tensors) -> Tensors:
        dys = gradients[: len(gradients) - len(carriers)]
        for hook in cell._msir_backward_pre_hooks:
            dys = replaced_by(hook, dys, cell, tuple(dys))
        latest[:] = dys
        return [*dys, *dys[: len(carriers)]]

    carriers: Tensors = ()
    if cell._msir_backward_hooks:
        carriers = _carriers(partial(call_for_tensors, forward, *args, **kwargs))
        weights = cell.trainable_params()
        args, kwargs, carriers = tapped((args, kwargs, carriers), at_inputs, weights)
    output = call_for_tensors(forward, *args, **kwargs)
    return tapped((output, carriers), at_outputs)[0]


def _carriers(forward: Callable[[], Any]) -> Tensors:
    """Zeros like the results, whose gradients take the outputs' to the rule at the inputs.

    A compiled rule has no other state. The shapes come from a dry run, without gradients and
    hence without the hooks of inner Cells.
    """
    graph = current_graph()
    if graph is None:
        return ()
    assert isinstance(graph, EvaluatorState)
    without_gradients = graph.modes._replace(gradients=False)
    with (
        graph.journal.transaction(),
        graph.inside(new_block()) as scratch,
        mode_scopes.using(without_gradients),
    ):
        types = [(y.shape, y.dtype) for y in tensors_in(forward())]
    scratch.drop_all_references()
    return tuple(zeros(shape, dtype) for shape, dtype in types)


def hook_backward(values: Any, function: Callable[..., Any]) -> Any:
    """`values`, whose gradients `function` sees as a tuple, and may replace."""
    hook = Hook(function)
    return tapped(values, lambda dys: replaced_by(hook, dys, tuple(dys)))


class _CompiledHandle:
    def remove(self) -> None:
        raise refusal(TypeError("a hook that compiled code put on a Tensor cannot be removed"))


def register_hook(x: Tensor, function: Callable[[Tensor], Any]) -> HookHandle | _CompiledHandle:
    hook, graph = Hook(function), current_graph()
    if graph is not None and not isinstance(x, Parameter):
        value = contents(x)
        if graph.is_view(x) or any(getattr(value, "uses", ())):
            raise refusal(
                TypeError("compiled code cannot hook a view, or a Tensor that it has already used"),
                "register the hook right where the Tensor is computed, or use ops.HookBackward",
            )
        overwrite(x, tapped(x.copy(), lambda dys: [through_hooks([hook], dys[0])]))
        return _CompiledHandle()
    tapes = () if isinstance(x, Parameter) else tape.trackers(storage_of(x))
    if not tapes:
        return attach(x, LEAF_HOOKS, hook)
    holder = _Intermediate()
    for each in tapes:
        each.hooks.setdefault(tape.version_of(x), []).append(holder.apply)
    return attach(holder, "hooks", hook)


class _Intermediate:
    """The hook on a value that the tapes track, which outlives any write to its Tensor."""

    hooks: tuple[Hook, ...] = ()

    def apply(self, gradient: Tensor) -> Tensor:
        return through_hooks(self.hooks, gradient)

"""Watching Tensors and asking for gradients: on a tape in eager mode, by `ge.Gradient` in a graph."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from msir.dialects import ge
from msir.lowering.python.state import EvaluatorState
from msir.runtime.functions.creation import ones_like, zeros, zeros_like
from msir.runtime.functions.promotion import as_tensor, weak_dtype
from msir.runtime.hooks import Hook
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor, backprop, contents, mode_scopes, overwrite, tape
from msir.runtime.tensor.core import current_modes
from msir.runtime.tensor.dispatch import apply, apply_all
from msir.runtime.tensor.graph import call_for_tensors, current_graph
from msir.runtime.tensor.modes import DEFAULT
from msir.runtime.tensor.trees import map_leaves, map_tensors, refilled, tensors_in
from msir.runtime.tensor.views import is_view


def _stand_in(result: Any) -> Any:
    if isinstance(result, np.ndarray):
        return zeros_like(as_tensor(result))
    dtype = weak_dtype(result)
    return result if dtype is None else zeros((), dtype)


def matched(structure: Any, given: Any, what: str) -> list[Tensor]:
    """From `given`, a Tensor like each in `structure`. None is zero, and one element is broadcast."""
    if not tensors_in(structure):
        return []
    if isinstance(structure, Tensor):
        if isinstance(given, tuple | list) and len(given) == 1:
            (given,) = given
        if isinstance(given, tuple | list | dict):
            raise ValueError(f"{what} must be one Tensor, got {len(given)} values")
        tensor = as_tensor(0 if given is None else given, structure.dtype)
        if tensor.shape == structure.shape:
            return [tensor]
        if tensor.size != 1:
            raise ValueError(f"{what} must have the shape {structure.shape}, got {tensor.shape}")
        return [tensor.reshape(()).broadcast_to(structure.shape)]
    if isinstance(structure, dict):
        if isinstance(given, dict) and given.keys() == structure.keys():
            given = [given[key] for key in structure]
        structure = list(structure.values())
    parts = given if isinstance(given, tuple | list) else [given]
    if len(parts) != len(structure):
        raise ValueError(f"{what} must hold {len(structure)} value(s), got {len(parts)}")
    return [tensor for pair in zip(structure, parts) for tensor in matched(*pair, what)]


LEAF_HOOKS = "_gradient_hooks"
"""Holds the hooks of an input or a weight. Tensor does not declare it, so it is in a call's key."""


def through_hooks(hooks: Iterable[Hook], gradient: Tensor) -> Tensor:
    for hook in hooks:
        changed = call_for_tensors(hook.function, gradient.copy())
        if changed is not None:
            (gradient,) = matched(gradient, changed, "a hook's result")
    return gradient


def _hooked(leaf: Tensor, gradient: Tensor) -> Tensor:
    hooks, graph = vars(leaf).get(LEAF_HOOKS), current_graph()
    if not hooks or _is_frozen(leaf):
        return gradient
    if isinstance(graph, EvaluatorState):
        graph.captured.capture(hooks, "the hooks of a Tensor")
    return through_hooks(hooks, gradient)


def _is_frozen(x: Tensor) -> bool:
    return isinstance(x, Parameter) and not x.requires_grad


class Recording:
    """A call on watched Tensors, whose gradients can be asked for any number of times.

    `inputs` holds the watched arguments by position, and `weights` the watched value of each weight.
    A frozen Parameter has a watched value that the function never sees, so its gradient is zero.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        positions: Iterable[int],
        weights: Sequence[Tensor] = (),
        has_aux: bool = False,
    ) -> None:
        if not current_modes().gradients:
            raise RuntimeError("a gradient cannot be computed within _no_grad")
        self._tape = tape.Tape() if current_graph() is None else None
        self.inputs = {
            at: map_tensors(self._watch, args[at]) for at in positions if tensors_in(args[at])
        }
        self._leaves = [*tensors_in([args[at] for at in self.inputs]), *weights]
        initial = {
            at: refilled(
                watched,
                (
                    x.copy() if _is_frozen(x) else seen
                    for x, seen in zip(tensors_in(args[at]), tensors_in(watched))
                ),
            )
            for at, watched in self.inputs.items()
        }
        # The function gets copies, since it may write to them. Only Parameters keep such writes.
        given = [
            map_tensors(Tensor.copy, initial[at]) if at in initial else value
            for at, value in enumerate(args)
        ]
        self.value, self.weights = self._run(
            lambda: call_for_tensors(function, *given, **kwargs), weights
        )
        for at, start in initial.items():
            for original, before, after in zip(*map(tensors_in, (args[at], start, given[at]))):
                if isinstance(original, Parameter) and contents(after) is not contents(before):
                    overwrite(original, after)
        if has_aux and not (isinstance(self.value, tuple | list) and len(self.value) > 1):
            raise ValueError("with has_aux, the function must give more than one value")
        # The caller may write to the results before it asks for gradients.
        self.outputs = map_tensors(Tensor.copy, self.value[0] if has_aux else self.value)

    def _watch(self, x: Tensor) -> Tensor:
        return apply(ge.Watch, x) if self._tape is None else self._tape.watch(x)

    def _run(
        self, function: Callable[[], Any], weights: Sequence[Tensor]
    ) -> tuple[Any, list[Tensor]]:
        # On a tape, the function may still unfreeze a weight.
        live = (weight for weight in weights if self._tape is not None or not _is_frozen(weight))
        saved = {weight: (weight.copy(), self._watch(weight)) for weight in live}
        try:
            for weight, (_, watched) in saved.items():
                overwrite(weight, watched)
            with nullcontext() if self._tape is None else tape.recording(self._tape):
                if self._tape is not None:
                    for weight in filter(_is_frozen, weights):
                        tape.set_tracking(weight, False)
                # A weight or a view must keep the watched value once the weights are restored.
                result = map_tensors(
                    lambda y: y.copy() if y in saved or is_view(y) else y, function()
                )
            return result, [self._watch(w) if _is_frozen(w) else saved[w][1] for w in weights]
        finally:
            for weight, (original, watched) in saved.items():
                if contents(weight) is contents(watched):
                    overwrite(weight, original)

    @property
    def aux(self) -> Any:
        """The results after the first: one bare, or several as a tuple."""
        return self.value[1] if len(self.value) == 2 else tuple(self.value[1:])

    def count_numbers_as_outputs(self) -> None:
        """A result that is a number or an array is a constant, whose derivative is a Tensor of 0."""
        self.outputs = map_leaves(_stand_in, self.outputs)

    def pull(
        self, dys: Sequence[Tensor] | None = None
    ) -> tuple[dict[int, Any], tuple[Tensor, ...]]:
        """The gradients of `inputs` and `weights`, from that of each output Tensor or from ones."""
        ys, xs = tensors_in(self.outputs), [*tensors_in(self.inputs), *self.weights]
        dys = [ones_like(y) for y in ys] if dys is None else dys
        found: Sequence[Tensor]
        # The casts of the forward pass have been recorded, and `vjp` may be asked under `_no_grad`.
        with mode_scopes.using(DEFAULT):
            if self._tape is not None:
                found = backprop.tape_gradients(self._tape, ys, dys, xs)
            else:
                found = apply_all(ge.Gradient, tuple(ys), tuple(dys), tuple(xs)) if xs else ()
        # Gradients may alias each other or a seed, so each is copied.
        supply = (_hooked(leaf, dx).copy() for leaf, dx in zip(self._leaves, found))
        return refilled(self.inputs, supply), tuple(supply)

    def eager_footprint(self) -> int | None:
        """About the bytes that `pull` needs, if it replays a tape and calls none of the user's code."""
        if self._tape is None or any(vars(leaf).get(LEAF_HOOKS) for leaf in self._leaves):
            return None
        return backprop.recorded_bytes(self._tape)

    def transposed(self) -> "Recording":
        """A recording of `pull`. That is linear, so its own `pull` pushes tangents forward."""
        seeds = map_tensors(ones_like, self.outputs)
        return Recording(lambda dys: self.pull(tensors_in(dys))[0], [seeds], {}, [0])

"""`grad` and `value_and_grad`: on a tape in eager mode, and by `ge.Gradient` in a graph."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from msir.common.api import CompiledFunction
from msir.dialects import ge
from msir.lowering.jit import Cache, Options
from msir.runtime import tape
from msir.runtime.dispatch import apply, apply_all
from msir.runtime.functions.creation import ones_like
from msir.runtime.graph import call, current_graph
from msir.runtime.parameter import Parameter
from msir.runtime.state import GRAPH_MODE, Versioned, settings
from msir.runtime.tensor import Tensor, contents, overwrite

__all__ = ["grad", "value_and_grad"]


def tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, tuple | list | dict):
        return [
            tensor
            for item in (value.values() if isinstance(value, dict) else value)
            for tensor in tensors_in(item)
        ]
    return [value] if isinstance(value, Tensor) else []


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    if not tensors_in(value):
        return value
    if isinstance(value, dict):
        return {key: map_tensors(function, item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        items = [map_tensors(function, item) for item in value]
        return items if isinstance(value, list) else tuple.__new__(type(value), items)
    return function(value)


class Recording:
    """A computation on watched Tensors, whose gradients can be asked for afterwards."""

    def __init__(self) -> None:
        self._tape = tape.Tape() if current_graph() is None else None

    def watch(self, x: Tensor) -> Tensor:
        return apply(ge.Watch, x) if self._tape is None else self._tape.watch(x)

    def run(
        self, function: Callable[[], Any], weights: Sequence[Tensor]
    ) -> tuple[Any, list[Tensor]]:
        """The function's result, and what stood for each weight in it."""
        saved = {weight: (weight.copy(), self.watch(weight)) for weight in weights}
        try:
            for weight, (_, watched) in saved.items():
                overwrite(weight, watched)
            if self._tape is None:
                result = function()
            else:
                with tape.recording(self._tape):
                    result = function()
            # A result that is a weight itself must keep what stood for it.
            return map_tensors(lambda y: y.copy() if y in saved else y, result), [
                saved[weight][1] for weight in weights
            ]
        finally:
            for weight, (original, watched) in saved.items():
                if contents(weight) is contents(watched):
                    overwrite(weight, original)

    def gradients(
        self, ys: Sequence[Tensor], dys: Sequence[Tensor], xs: Sequence[Tensor]
    ) -> Sequence[Tensor]:
        if self._tape is not None:
            return self._tape.gradients(ys, dys, xs)
        return apply_all(ge.Gradient, tuple(ys), tuple(dys), tuple(xs)) if xs else ()


class _Gradient(Versioned):
    _unversioned = frozenset({"_compiled"})

    def __init__(
        self,
        fn: Any,
        positions: int | tuple[int, ...] | None,
        weights: Any,
        has_aux: bool,
        with_value: bool,
    ) -> None:
        self._fn, self._positions, self._weights = fn, positions, weights
        self._has_aux, self._with_value = has_aux, with_value
        self._compiled: CompiledFunction | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if current_graph() is None and (
            settings.mode == GRAPH_MODE or isinstance(self._fn, CompiledFunction)
        ):
            if self._compiled is None:
                cache = (
                    self._fn._cache.sibling()
                    if isinstance(self._fn, CompiledFunction)
                    else Cache(Options())
                )
                self._compiled = CompiledFunction(self._compute, cache)
            return self._compiled(*args, **kwargs)
        return self._compute(*args, **kwargs)

    def _compute(self, /, *args: Any, **kwargs: Any) -> Any:
        if graph := current_graph():
            graph.differentiates(self._fn, kwargs)
        positions = (
            ()
            if self._positions is None
            else (self._positions,)
            if isinstance(self._positions, int)
            else self._positions
        )
        if max(positions, default=-1) >= len(args) and (args or self._positions != 0):
            raise IndexError(
                f"grad_position is {self._positions}, but the function is called with {len(args)} positional argument(s)"
            )
        recording = Recording()
        watched = {
            at: map_tensors(recording.watch, args[at])
            for at in positions
            if at < len(args) and tensors_in(args[at])
        }
        # The function gets copies, since it may write to its arguments.
        inputs = [
            map_tensors(Tensor.copy, watched[at]) if at in watched else value
            for at, value in enumerate(args)
        ]
        value, weights = recording.run(
            lambda: call(self._fn, *inputs, **kwargs), tensors_in(self._weights)
        )
        if self._has_aux and not (isinstance(value, tuple | list) and len(value) > 1):
            raise ValueError("with has_aux, the function must give more than one value")
        ys = tensors_in(value[0] if self._has_aux else value)
        found = iter(
            recording.gradients(ys, [ones_like(y) for y in ys], [*tensors_in(watched), *weights])
        )
        by_input = tuple(map_tensors(lambda _: next(found), watched).values())
        gradients = by_input[0] if len(positions) == len(by_input) == 1 else by_input
        if self._weights is not None:
            by_weight = next(found) if isinstance(self._weights, Parameter) else tuple(found)
            gradients = by_weight if self._positions is None else (gradients, by_weight)
        if self._with_value:
            return value, gradients
        return (gradients, tuple(value[1:])) if self._has_aux else gradients


@lru_cache(maxsize=32)
def _shared(
    fn: Any, positions: Any, weights: "_Weights", has_aux: bool, with_value: bool
) -> _Gradient:
    return _Gradient(fn, positions, weights.value, has_aux, with_value)


def _gradient(fn: Any, positions: Any, weights: Any, has_aux: bool, with_value: bool) -> _Gradient:
    if not callable(fn):
        raise TypeError(f"grad needs a function or a Cell, got {type(fn).__name__}")
    if positions is None and weights is None:
        raise ValueError("grad_position and weights cannot both be None")
    listed = (
        positions if isinstance(positions, tuple) else () if positions is None else (positions,)
    )
    if not all(type(at) is int and at >= 0 for at in listed) or len(set(listed)) < len(listed):
        raise ValueError(
            f"grad_position must be None, a position, or a tuple of different positions, got {positions!r}"
        )
    weights = tuple(weights) if isinstance(weights, list | tuple) else weights
    if weights is not None and not all(
        isinstance(weight, Parameter)
        for weight in (weights if isinstance(weights, tuple) else [weights])
    ):
        raise TypeError("weights must be a Parameter, or a sequence of Parameters")
    if current_graph() is not None:
        return _Gradient(fn, positions, weights, has_aux, with_value)
    return _shared(fn, positions, _Weights(weights), has_aux, with_value)


class _Weights:
    """Weights as part of a key, so that `grad(f)(x)` in a loop compiles once."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self._identity = type(value), *map(id, tensors_in(value))

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Weights) and other._identity == self._identity


def grad(
    fn: Callable[..., Any], grad_position: Any = 0, weights: Any = None, has_aux: bool = False
) -> Callable[..., Any]:
    """The gradient of the sum of `fn`'s results, by the inputs at `grad_position` and by `weights`.

    With `has_aux` only the first result counts, and the others come back beside the gradient.
    """
    return _gradient(fn, grad_position, weights, has_aux, with_value=False)


def value_and_grad(
    fn: Callable[..., Any], grad_position: Any = 0, weights: Any = None, has_aux: bool = False
) -> Callable[..., Any]:
    """As `grad`, giving `fn`'s results too."""
    return _gradient(fn, grad_position, weights, has_aux, with_value=True)

"""Gradients, and products of a Jacobian with a vector."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from msir.common._recording import Recording, matched
from msir.common._transform import Transform
from msir.lowering.driver.declarations import Declarations, declarations_of
from msir.runtime.parameter import Parameter
from msir.runtime.tensor.graph import current_graph
from msir.runtime.tensor.trees import refilled, tensors_in

__all__ = ["get_grad", "grad", "jvp", "value_and_grad", "vjp"]

ALL = "all"
"""As a position: every argument that holds Tensors."""


def checked_positions(positions: Any) -> tuple[int, ...]:
    if positions is None:
        return ()
    listed = positions if isinstance(positions, tuple) else (positions,)
    if not all(type(at) is int and at >= 0 for at in listed) or len(set(listed)) < len(listed):
        raise ValueError(
            f"grad_position must be None, a position, or a tuple of different positions, got {positions!r}"
        )
    return listed


def check_reach(positions: Sequence[int], args: Sequence[Any]) -> None:
    if max(positions, default=-1) >= len(args):
        raise IndexError(
            f"grad_position has {max(positions)}, but the function is called with {len(args)} positional argument(s)"
        )


def checked_weights(weights: Any) -> Parameter | tuple[Parameter, ...] | None:
    if weights is None or isinstance(weights, Parameter):
        return weights
    if isinstance(weights, list | tuple) and all(isinstance(item, Parameter) for item in weights):
        return tuple(weights)
    raise TypeError("weights must be a Parameter, or a sequence of Parameters")


class Form(NamedTuple):
    """What a gradient function takes and gives, besides the arguments and the gradients."""

    with_value: bool = False
    has_aux: bool = False
    with_ids: bool = False
    with_sens: bool = False


class Gradient(Transform):
    name = "grad"

    def __init__(self, fn: Any, positions: Any, weights: Any, form: Form) -> None:
        super().__init__(fn)
        if positions is None and weights is None:
            raise ValueError("grad_position and weights cannot both be None")
        if positions != ALL:
            checked_positions(positions)
        self._positions, self._weights, self._form = positions, weights, form

    def _msir_declarations(self) -> Declarations:
        return declarations_of(self._fn)

    def _compute(self, /, *args: Any, **kwargs: Any) -> Any:
        form, sens = self._form, None
        if form.with_sens and "sens" in kwargs:
            sens = kwargs.pop("sens")
        elif form.with_sens:
            if not args:
                raise TypeError(
                    "with sens_param, the last argument must be the gradient of the result"
                )
            args, sens = args[:-1], args[-1]
        if graph := current_graph():
            graph.differentiates(self._fn, kwargs)
        if self._positions == ALL or (self._positions == 0 and not args):
            positions = tuple(range(len(args)))
        else:
            positions = checked_positions(self._positions)
            check_reach(positions, args)
        recording = Recording(
            self._fn, args, kwargs, positions, tensors_in(self._weights), form.has_aux
        )
        seeds = matched(recording.outputs, sens, "sens") if form.with_sens else None
        gradients = self._arranged(*recording.pull(seeds))
        if form.with_value:
            return recording.value, gradients
        return (gradients, tuple(recording.value[1:])) if form.has_aux else gradients

    def _arranged(self, inputs: dict[int, Any], weights: tuple[Any, ...]) -> Any:
        by_input: Any = tuple(inputs.items() if self._form.with_ids else inputs.values())
        if self._positions != ALL and len(by_input) == 1:
            (by_input,) = by_input
        if self._weights is None:
            return by_input
        if self._form.with_ids:
            named: Any = tensors_in(self._weights)
            weights = tuple((weight.name, dw) for weight, dw in zip(named, weights))
        by_weight = weights[0] if isinstance(self._weights, Parameter) else weights
        return by_weight if self._positions is None else (by_input, by_weight)


def grad(
    fn: Callable[..., Any],
    grad_position: Any = 0,
    weights: Any = None,
    has_aux: bool = False,
    return_ids: bool = False,
    sens_param: bool = False,
) -> Callable[..., Any]:
    """The gradient of the sum of `fn`'s results, by the inputs at `grad_position` and by `weights`.

    With `has_aux` only the first result counts, and the others come back beside the gradient.
    `return_ids` pairs each gradient with its position or name. With `sens_param` one more
    argument gives the gradient of the results.
    """
    form = Form(has_aux=has_aux, with_ids=return_ids, with_sens=sens_param)
    return Gradient.of(fn, grad_position, checked_weights(weights), form)


def value_and_grad(
    fn: Callable[..., Any],
    grad_position: Any = 0,
    weights: Any = None,
    has_aux: bool = False,
    return_ids: bool = False,
    sens_param: bool = False,
) -> Callable[..., Any]:
    """As `grad`, giving `fn`'s results too."""
    form = Form(with_value=True, has_aux=has_aux, with_ids=return_ids, with_sens=sens_param)
    return Gradient.of(fn, grad_position, checked_weights(weights), form)


def get_grad(gradients: Any, identifier: int | Parameter) -> Any:
    """The gradient for a position or a Parameter, among those made with `return_ids`."""
    key = identifier.name if isinstance(identifier, Parameter) else identifier
    pending = [gradients]
    while pending:
        item = pending.pop()
        if isinstance(item, tuple | list):
            if len(item) == 2 and isinstance(item[0], int | str) and item[0] == key:
                return item[1]
            pending += item
    raise RuntimeError(f"there is no gradient for {key!r}; they must be made with return_ids=True")


def vjp(
    fn: Callable[..., Any], *inputs: Any, weights: Any = None, has_aux: bool = False
) -> tuple[Any, ...]:
    """`fn(*inputs)`, and a function from the gradients of its results to those of the inputs.

    With `weights` that function gives their gradients too. With `has_aux` only the first result
    counts, and the others come third.
    """
    weights = checked_weights(weights)
    recording = Recording(fn, inputs, {}, range(len(inputs)), tensors_in(weights), has_aux)

    def pullback(*v: Any) -> tuple[Any, ...]:
        given = v[0] if len(v) == 1 else v
        by_input, by_weight = recording.pull(matched(recording.outputs, given, "v"))
        found = tuple(by_input.values())
        return found if weights is None else (found, refilled(weights, by_weight))

    return (recording.value[0], pullback, recording.aux) if has_aux else (recording.value, pullback)


class _Jvp(Transform):
    name = "jvp"

    def __init__(self, fn: Any, has_aux: bool) -> None:
        super().__init__(fn)
        self._has_aux = has_aux

    def _compute(self, /, *args: Any, **kwargs: Any) -> Any:
        inputs, v = args
        inputs = tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
        tangents = matched(inputs, v, "v")
        recording = Recording(self._fn, inputs, {}, range(len(inputs)), has_aux=self._has_aux)
        recording.count_numbers_as_outputs()
        pushed = recording.transposed().pull(tangents)[0].get(0, ())
        if self._has_aux:
            return recording.value[0], pushed, recording.aux
        return recording.value, pushed


def jvp(fn: Callable[..., Any], inputs: Any, v: Any, has_aux: bool = False) -> Any:
    """`fn(*inputs)`, and its derivative in the direction `v`. `has_aux` is as for `vjp`."""
    return _Jvp.of(fn, has_aux)(inputs, v)

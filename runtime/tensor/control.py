"""Control flow and run-time checks for the library, whose own `if` and `while` are Python's."""

from collections.abc import Callable, Sequence
from functools import partial

from msir.dialects import ge
from msir.dialects.dtypes import Array, Shape
from msir.dialects.symbolic import Dim, resolved
from msir.runtime import support
from msir.runtime.tensor import dispatch, extents
from msir.runtime.tensor.core import Tensor, contents, is_constant, spec_of_tensor, wrap
from msir.runtime.tensor.graph import current_graph, new_block
from msir.runtime.tensor.tracer import active_tracer

Tensors = Sequence[Tensor]


def cond(
    condition: Tensor, then: Callable[[], Tensors], otherwise: Callable[[], Tensors]
) -> Tensors:
    """The results of one of two pure functions. The condition is a Bool scalar."""
    graph = current_graph()
    if graph is None or is_constant(condition):
        return then() if condition else otherwise()
    arms = []
    for arm in (then, otherwise):
        with graph.inside(new_block()) as block:
            arms.append((block, [contents(result) for result in arm()]))
    return [wrap(value) for value in graph.if_(graph.operand(contents(condition)), *arms)]


def while_loop(
    test: Callable[[Tensors], Tensor], step: Callable[[Tensors], Tensors], state: Tensors
) -> Tensors:
    """`while test(state): state = step(state)`, for pure functions."""
    graph = current_graph()
    if graph is None:
        while test(state):
            state = step(state)
        return state
    initial = [contents(tensor) for tensor in (test(state), *state)]
    with graph.inside(new_block([spec_of_tensor(tensor) for tensor in state])) as body:
        state = step([wrap(argument) for argument in body.args])
        following = [contents(tensor) for tensor in (test(state), *state)]
    return [wrap(value) for value in graph.while_(initial, body, following)]


def check(
    condition: Tensor, error: type[Exception], template: str, *shown: Tensor | int | Shape
) -> None:
    """Raise unless all of `condition` holds. The template is that of `ge.Print`.

    An extent or a shape belongs in `shown`, since formatting it beforehand would specialise it.
    """
    condition = condition.all() if condition.ndim else condition
    if (tracer := active_tracer.get()) is not None:
        template, values = _with_numbers(template, shown)
        return tracer.check(partial(_verify, error, template), (condition, *values))
    if is_constant(condition) and condition:
        return
    template, values = _with_numbers(template, shown)
    graph = current_graph()
    if graph is None or all(map(is_constant, (condition, *values))):
        raise error(support.render(template, [value._array() for value in values]))
    graph.may_raise(error)
    dispatch.apply_all(ge.Assert, condition, values, error=error.__name__, format=template)


def _verify(error: type[Exception], template: str, condition: Array, *values: Array) -> None:
    if not condition:
        raise error(support.render(template, values))


def _with_numbers(
    template: str, shown: Sequence[Tensor | int | Shape]
) -> tuple[str, tuple[Tensor, ...]]:
    """The template with its constant ints filled in, and the Tensors for the fields that are left."""
    values: list[Tensor] = []

    def field(value: Tensor | int | Shape) -> str:
        if isinstance(value, tuple):
            return f"({', '.join(map(field, value))}{',' * (len(value) == 1)})"
        if isinstance(value, int) and type(resolved(value)) is not Dim:
            return str(value)
        values.append(value if isinstance(value, Tensor) else extents.tensor_of(value))
        return f"{{{len(values) - 1}}}"

    fields = [*map(field, shown)]
    has_numbers = not all(isinstance(value, Tensor) for value in shown)
    return template.format(*fields) if has_numbers else template, tuple(values)

"""`vmap`. A function without effects is staged once, for `ge-batch`. Any other runs in a loop."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Protocol, cast, runtime_checkable

import numpy as np
from xdsl.ir import SSAValue

from msir.dialects import ge
from msir.dialects.diagnostics import refusal
from msir.dialects.symbolic import identical, is_static, known_at_most, resolved
from msir.lowering.python.control import conditional
from msir.lowering.python.library_control import for_each
from msir.lowering.python.speculation import NeedsConstant
from msir.lowering.python.state import EvaluatorState
from msir.lowering.rewriting import insert_clone
from msir.runtime.functions import indexing, promotion
from msir.runtime.functions.shape import stack
from msir.runtime.operators.items import filled, unfilled
from msir.runtime.tensor import Tensor, clock, contents, control, overwrite, spec_of_tensor, wrap
from msir.runtime.tensor.dispatch import apply, apply_all
from msir.runtime.tensor.graph import call_for_tensors, current_graph, new_block
from msir.runtime.tensor.trees import map_leaves, map_tensors, refilled, tensors_in

_MOST_UNROLLED = 4
"""A loop over up to this many items is unrolled."""

ItemFunction = Callable[[int | Tensor, list[Tensor]], Any]
"""Takes the index of an item, and that item of each mapped Tensor."""


@runtime_checkable
class Ensemble(Protocol):
    """A collection with one function for each item along the mapped axis, such as a `CellList`."""

    def _mapped_functions(self) -> Sequence[Callable[..., Any]]: ...


def map_items(function: ItemFunction, xs: Sequence[Tensor], count: int) -> Any:
    """What `function` gives for each item of `xs`, with a new first axis on every Tensor."""
    graph = current_graph()
    if isinstance(graph, EvaluatorState) and known_at_most(1, count):
        with suppress(NeedsConstant):
            return _staged(graph, function, xs, count)
    return stack_results(lambda index: function(index, [_row(x, index) for x in xs]), count)


def _staged(state: EvaluatorState, function: ItemFunction, xs: Sequence[Tensor], count: int) -> Any:
    """Evaluate `function` once between MapBegin and MapEnd, or undo that and raise NeedsConstant."""
    block, defined, known_aliases = new_block(), len(state.functions), len(state.aliases)
    started = next(clock)
    try:
        with state.speculating(), conditional(state, block) as arm:
            index, *items = apply_all(ge.MapBegin, tuple(xs), count=count)
            arm.value = map_tensors(Tensor.copy, function(index, items))
            ys = apply_all(ge.MapEnd, index, tuple(tensors_in(arm.value)), count=count)
            results = [state.operand(contents(y)) for y in ys]
        has_effects = arm.transaction.changes.keys() - {id(state.iterations)}
        # Recursion and extents from data may differ between the items in ways that no mask covers.
        is_irregular = len(state.functions) > defined or any(
            isinstance(op, ge.BindExtent) for op in block.walk()
        )
        if arm.raised or has_effects or is_irregular:
            raise NeedsConstant
        # The originals stay in a closed block, so that no later write can reach an item's values.
        copies: dict[SSAValue, SSAValue] = {}
        for op in block.ops:
            insert_clone(state, op, copies)
        return refilled(arm.value, (wrap(copies[y]) for y in results))
    finally:
        for outlined in state.functions[defined:]:
            outlined.drop_all_references()
        del state.functions[defined:]
        block.drop_all_references()
        state.aliases.retire(known_aliases, started)


def stack_results(item: Callable[[Any], Any], count: int, unroll: bool = False) -> Any:
    """As `map_items`, by a loop over the indices, which is right for a function with effects too."""
    first = map_tensors(Tensor.copy, item(0))
    specs = [spec_of_tensor(y) for y in tensors_in(first)]

    def later(index: Any) -> list[Tensor]:
        ys = [y.copy() for y in tensors_in(item(index))]
        if [spec_of_tensor(y) for y in ys] != specs:
            raise ValueError("a mapped function must give the same shapes and dtypes for each item")
        return ys

    if unroll or current_graph() is None or (is_static((count,)) and count <= _MOST_UNROLLED):
        rows = [tensors_in(first), *map(later, range(1, count))]
        return refilled(first, (stack(column) for column in zip(*rows)))

    # The first item is stored in any case, although a count from data may be 0.
    spare = int(not known_at_most(1, count))
    results = [unfilled(count + spare, spec) for spec in specs]

    def fill(index: Tensor, ys: list[Tensor]) -> None:
        for rows, y in zip(results, ys):
            overwrite(rows, filled(rows, index.reshape(1), y))

    fill(Tensor(0), tensors_in(first))
    for_each(1, count, lambda index: fill(index, later(index)))
    return refilled(first, [rows[:count] for rows in results] if spare else results)


def _row(x: Tensor, index: int | Tensor) -> Tensor:
    if isinstance(index, int):
        return indexing.read(x, index)
    return apply(ge.GatherNd, x, index.reshape(1))


def _axes(value: Any, axes: Any, what: str) -> list[int | None]:
    """The axis of each Tensor in `value`, where one entry of `axes` may stand for many."""
    if isinstance(axes, tuple | list):
        parts = value if isinstance(value, tuple | list) else [value]
        if len(parts) != len(axes):
            raise ValueError(f"{what} has {len(axes)} entries for {len(parts)} value(s)")
        return [axis for pair in zip(parts, axes) for axis in _axes(*pair, what)]
    if axes is not None and type(axes) is not int:
        raise TypeError(f"{what} must hold ints and None, got {axes!r}")
    if axes is not None:
        map_leaves(_refuse_array, value)
    return [axes] * len(tensors_in(value))


def _refuse_array(value: Any) -> None:
    if isinstance(value, np.ndarray):
        raise refusal(
            TypeError("vmap maps Tensors, and cannot map a NumPy array"),
            "make it a Tensor, or give it None in in_axes",
        )


def _moved(x: Tensor, source: int, target: int) -> Tensor:
    for axis in (source, target):
        if not -x.ndim <= axis < x.ndim:
            raise ValueError(f"vmap cannot map axis {axis} of a Tensor of shape {x.shape}")
    order = list(range(x.ndim))
    order.insert(target % x.ndim, order.pop(source))
    return x.transpose(order) if x.ndim > 1 else x.copy()


def _as_tensor(value: Any) -> Tensor | None:
    return value if value is None or isinstance(value, Tensor) else promotion.as_tensor(value)


def _unmapped(y: Tensor) -> Tensor:
    first = indexing.read(y, 0)
    same = (y == first) | ((y != y) & (first != first))
    control.check(
        same, ValueError, "out_axes is None for a result that varies along the mapped axis"
    )
    return first


def call_mapped(
    fn: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
    in_axes: Any,
    out_axes: Any,
) -> Any:
    """Call `fn` for each item along `in_axes`, and stack the results along `out_axes`."""
    # The class is tested, so that a program's own `__getattr__` is not consulted.
    cells = cast(Ensemble, fn)._mapped_functions() if issubclass(type(fn), Ensemble) else ()
    axes = _axes(args, in_axes, "in_axes")
    xs = [x if axis is None else _moved(x, axis, 0) for x, axis in zip(tensors_in(args), axes)]
    sizes = [x.shape[0] for x, axis in zip(xs, axes) if axis is not None]
    sizes += [len(cells)] if cells else []
    if not sizes or identical(sizes[0], 0) or any(size != sizes[0] for size in sizes):
        raise ValueError(
            f"vmap needs mapped axes of one length above 0, got lengths {sorted(set(sizes))}"
        )

    def item(function: Callable[..., Any], rows: list[Tensor]) -> Any:
        supply = iter(rows)
        parts = [x if axis is None else next(supply) for x, axis in zip(xs, axes)]
        mapped = [(row, contents(row)) for row in rows]
        result = call_for_tensors(function, *refilled(args, parts), **kwargs)
        if any(contents(part) is not before for part, before in mapped):
            raise refusal(
                TypeError("a function under vmap cannot write to a mapped argument"),
                "write to a copy, and return it",
            )
        return map_leaves(_as_tensor, result)

    batches, count = [x for x, axis in zip(xs, axes) if axis is not None], resolved(sizes[-1])
    if cells:
        results = stack_results(
            lambda index: item(cells[index], [_row(x, index) for x in batches]), count, unroll=True
        )
    else:
        results = map_items(lambda _, rows: item(fn, rows), batches, count)
    placed = zip(tensors_in(results), _axes(results, out_axes, "out_axes"))
    return refilled(
        results, (_unmapped(y) if axis is None else _moved(y, 0, axis) for y, axis in placed)
    )

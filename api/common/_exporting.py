"""Compiling a network to `ge` IR for export, in any file format."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from msir.common.api import jit
from msir.dialects.diagnostics import annotated
from msir.dialects.dtypes import Array
from msir.dialects.ge.shapes import normal_axis
from msir.dialects.symbolic import polynomial_of
from msir.dialects.symbols import declared_symbols, rebind
from msir.lowering.driver import passes
from msir.lowering.driver.declarations import declarations_of, is_placeholder
from msir.lowering.driver.families import described
from msir.lowering.driver.variants import Boundary
from msir.lowering.ge_passes.declare_symbols import DeclareSymbols
from msir.lowering.ge_passes.foreign import expand_all_foreign
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.python.abstract import is_record
from msir.runtime import compat
from msir.runtime.functions import creation, random
from msir.runtime.number import Number, as_scalar
from msir.runtime.tensor import Tensor, storage_of
from msir.runtime.tensor.graph import call_for_tensors
from msir.runtime.tensor.placeholder import Placeholder, SymbolicAxis
from msir.runtime.tensor.trees import map_tensors, refilled, tensors_in


class Trace(NamedTuple):
    module: ModuleOp
    """It has been through `to-ge`, and the exporter may rewrite it."""
    weights: Mapping[str, Array]
    signature: Sequence[Tensor]
    input_names: Sequence[str]
    changes_objects: bool
    """Whether the network sets attributes or changes containers, which no file can do."""
    outline: Any
    """The nesting of what the network returns, for `arranged`."""
    unseeded: Sequence[str]
    """The weight that holds the state of the default random stream, unless the program seeded it."""


def optimised(module: ModuleOp) -> ModuleOp:
    """A copy, with symbols of its own."""
    copy = module.clone()
    if env := declared_symbols(copy):
        rebind(copy, env.fork())
    expand_all_foreign(passes.run([DeclareSymbols(), passes.ToGe()], copy))
    return copy


def _separate(example: Any) -> Any:
    """A new Tensor for each, since `jit` takes one Tensor given twice for one input."""
    match example:
        case np.ndarray():
            return Tensor(example)
        case Tensor():
            return example.copy()
        case list():
            return list(map(_separate, example))
        case tuple():
            return tuple.__new__(type(example), map(_separate, example))
        case dict():
            return {key: _separate(item) for key, item in example.items()}
    return example


def _outputs(result: Any) -> list[Tensor]:
    """A new Tensor for each, since a graph leaves repeats and constant numbers to its caller."""
    match result:
        case Tensor():
            return [result.copy()]
        case Number() | int() | float():
            return [as_scalar(result).copy()]
        case np.ndarray() | np.generic():
            return [Tensor(result)]
        case None | str():
            return []
        case tuple() | list():
            return [y for item in result for y in _outputs(item)]
        case dict():
            return _outputs([*result.values()])
        case _ if is_record(result):
            return _outputs(vars(result))
    raise unsupported("exporting a result that is no Tensor, number or container of them")


def _outline(result: Any) -> Any:
    """`result` with `...` for each of its `_outputs` that is no constant number."""
    if isinstance(result, tuple | list):
        items = [_outline(item) for item in result if not isinstance(item, str | None)]
        return items if isinstance(result, list) else tuple(items)
    if isinstance(result, Tensor | Number):
        return ...
    if isinstance(result, dict) or is_record(result):
        return _outline((*(result if isinstance(result, dict) else vars(result)).values(),))
    return result if type(result) in (bool, int, float) else ...


def arranged(outline: Any, outputs: Sequence[Any]) -> Any:
    """The `outputs` of a trace, in the nesting that the network gave them."""
    supply = iter(outputs)

    def filled(part: Any) -> Any:
        if isinstance(part, tuple | list):
            return type(part)(map(filled, part))
        output = next(supply)
        return output if part is ... else part

    return filled(outline)


def _with_free_axes(declared: Tensor, names: Mapping[int, str]) -> Tensor:
    """A placeholder for `declared`. Axes of one name are equal."""
    if not names:
        return declared
    storage = storage_of(declared)
    axes = [*((storage.axes or ()) if isinstance(storage, Placeholder) else declared.shape)]
    for axis, name in names.items():
        axes[normal_axis(axis, len(axes))] = SymbolicAxis(group=name)
    return Tensor(shape=axes, dtype=declared.dtype)


def warn_of_what_is_fixed(trace: Trace) -> None:
    module, _, signature, names, *_ = trace
    env, patterns = Boundary.of(module)
    fixed = [
        f"axis {axis} of {name} to {extent}"
        for name, declared, pattern in zip(names, signature, patterns)
        for axis, (given, extent) in enumerate(zip(declared.shape, pattern))
        if given < 0 and polynomial_of(extent).is_constant
    ]
    if fixed:
        message = f"the network fixes {' and '.join(fixed)}: it was {described(patterns, env)}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    if trace.changes_objects:
        message = (
            "the network sets attributes or changes containers, which a file cannot do: "
            "every run of it starts from their present values"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=3)


def _small_size(axis: SymbolicAxis) -> int:
    """The least size that `axis` admits, preferring one that does not broadcast."""
    first = max(axis.least, 2)
    return next(filter(axis.admits, range(first, first + axis.divisor)), axis.least)


def _small_example(x: Tensor) -> Tensor:
    if not isinstance(storage := storage_of(x), Placeholder) or storage.axes is None:
        return x
    shape = [n if isinstance(n, int) else _small_size(n) for n in storage.axes]
    return creation.zeros(shape, x.dtype)


def _numbered(count: int) -> list[str]:
    return [f"input_{at}" for at in range(count)]


def traced(
    net: Callable[..., Any],
    inputs: Sequence[Any],
    names_of: Callable[[int], Sequence[str]] = _numbered,
    axis_names: Mapping[str, Mapping[int, str]] = {},
) -> Trace:
    """An axis is free if a placeholder among `inputs`, `net.set_inputs` or `axis_names` says so."""
    if not callable(net) or isinstance(net, type):
        raise TypeError(f"export takes a Cell or a function, got {net!r}")

    outline: Any = None
    has_returned = is_lowered = False

    def flattened(*arguments: Any) -> tuple[Tensor, ...]:
        if compat.is_enabled(compat.Feature.IN_PLACE_OPERATORS):
            # Otherwise `x += y` on an input would give the model an extra output.
            arguments = map_tensors(Tensor.copy, arguments)
        nonlocal outline, has_returned
        outline = _outline(result := call_for_tensors(net, *arguments))
        has_returned = True
        return tuple(_outputs(result))

    declared = {at: value for at, _, value in declarations_of(net) if at is not None}
    examples = _separate([*inputs] or [declared[at] for at in sorted(declared)])
    signature = [declared.get(at, example) for at, example in enumerate(examples)]
    names = names_of(len(tensors_in(signature)))
    free = [
        _with_free_axes(x, axis_names.get(name, {}))
        for name, x in zip(names, tensors_in(signature))
    ]
    compiled = jit(flattened, input_signature=refilled(signature, free))
    # A network that limits its input's length may raise at a placeholder's hint, so it gets a
    # second try with small sizes. A fault that does not depend on sizes is raised by that one.
    has_placeholders = any(map(is_placeholder, tensors_in(examples)))
    with suppress(Exception) if has_placeholders else nullcontext():
        module = (lowered := compiled.lower(*examples)).ge
        is_lowered = has_returned or not has_placeholders
    if not is_lowered:
        module = (lowered := compiled.lower(*map_tensors(_small_example, examples))).ge
    interface = lowered._program.interface
    weights = {weight.name: weight.tensor._array() for weight in interface.weights}
    unseeded = [weight.name for weight in interface.weights if random.is_unseeded(weight.tensor)]
    with annotated():
        module = optimised(module)
    return Trace(module, weights, free, names, bool(interface.effects), outline, unseeded)

"""What a program declares of a function's arguments, and checking a call against that."""

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import MethodType
from typing import Any, NamedTuple

from msir.lowering.driver.arguments import Flattened
from msir.lowering.python.arguments import Mutable, Pattern
from msir.lowering.python.values import ATOMS
from msir.runtime.tensor import Tensor, storage_of
from msir.runtime.tensor.placeholder import Placeholder, SymbolicAxis, no_elements
from msir.runtime.tensor.trees import map_tensors, tensors_in

Inputs = Mapping[Any, Any]
"""A placeholder, an example or a container of them, by the position or name of its parameter."""

DECLARED = "_declared_inputs"
"""The attribute in which a plain function keeps its Inputs."""


class Declared(NamedTuple):
    position: int | None
    name: str | None
    value: Any


Declarations = Sequence[Declared]


def positional_names(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]


def declared_for(function: Callable[..., Any], inputs: Inputs) -> Declarations:
    names = dict(enumerate(positional_names(function) if inputs else ()))
    positions = {name: position for position, name in names.items()}
    return [
        Declared(key, names.get(key), value)
        if isinstance(key, int)
        else Declared(positions.get(key), key, value)
        for key, value in inputs.items()
    ]


class Declaring:
    """A callable object that knows what is declared of its arguments."""

    _msir_entry_methods: Sequence[str] = ()
    """Its methods that take the same arguments as it does."""

    def _msir_declarations(self) -> Declarations:
        return ()


def declarations_of(function: Any) -> Declarations:
    if isinstance(function, Declaring):
        return function._msir_declarations()
    if isinstance(function, MethodType) and isinstance(owner := function.__self__, Declaring):
        is_entry = getattr(function, "__name__", None) in owner._msir_entry_methods
        if is_entry and (found := owner._msir_declarations()):
            return found
    return declared_for(function, getattr(function, DECLARED, {}))


def is_placeholder(tensor: Tensor) -> bool:
    return isinstance(storage_of(tensor), Placeholder)


def require_elements(tensors: Sequence[Tensor]) -> None:
    for tensor in filter(is_placeholder, tensors):
        raise no_elements(storage_of(tensor).spec)


def separated(arguments: Any) -> Any:
    """A placeholder that is given twice stands for two Tensors, unlike a real one."""
    if not any(map(is_placeholder, tensors_in(arguments))):
        return arguments
    return map_tensors(lambda x: x.copy() if is_placeholder(x) else x, arguments)


def declared_axes(
    declarations: Declarations, args: Sequence[Any], kwargs: Mapping[str, Any], inputs: Flattened
) -> list[Pattern]:
    """The axes that are declared of each input. An input that is a placeholder declares its own."""
    check = _Check()
    for position, name, value in declarations:
        if position is not None and position < len(args):
            check.argument(f"argument {name or position}", value, args[position])
        elif name is not None and name in kwargs:
            check.argument(f"argument {name}", value, kwargs[name])
    for tensor in filter(is_placeholder, inputs.tensors):
        check.argument("an argument", tensor, tensor)
    return [check.patterns.get(id(tensor), [None] * tensor.ndim) for tensor in inputs.tensors]


class _Check:
    def __init__(self) -> None:
        self.patterns: dict[int, Pattern] = {}
        self._groups: dict[Hashable, tuple[int, str]] = {}

    def argument(self, label: str, declared: Any, given: Any) -> None:
        kind = next((k for k in (Tensor, dict, tuple | list) if isinstance(declared, k)), None)
        if not isinstance(given, kind) if kind else isinstance(given, Tensor):
            raise TypeError(f"{label} was declared as {_shown(declared)}, got {_shown(given)}")
        if kind is Tensor:
            self._tensor(label, declared, given)
        elif kind is not None:
            wanted, found = (v if kind is dict else dict(enumerate(v)) for v in (declared, given))
            if wanted.keys() != found.keys():
                raise ValueError(f"{label} was declared as {_shown(declared)}, got {_shown(given)}")
            for key, item in wanted.items():
                self.argument(f"{label}[{key!r}]", item, found[key])
        elif (
            isinstance(declared, ATOMS) and not isinstance(declared, Mutable) and declared != given
        ):
            raise ValueError(f"{label} was declared as the constant {declared!r}, got {given!r}")

    def _tensor(self, label: str, declared: Tensor, given: Tensor) -> None:
        storage = storage_of(declared)
        mismatch = f"{label} was declared as {_shown(declared)}, got {_shown(given)}"
        if declared.dtype is not given.dtype:
            raise TypeError(mismatch)
        axes = storage.axes if isinstance(storage, Placeholder) else declared.shape
        if axes is None and is_placeholder(given) and min(given.shape) < -1:
            raise ValueError(
                f"{label} has an unknown rank, so only a real Tensor can be compiled for"
            )
        axes = (SymbolicAxis(),) * given.ndim if axes is None else axes
        if len(axes) != given.ndim:
            raise ValueError(mismatch)
        for at, (axis, size) in enumerate(zip(axes, given.shape)):
            if not isinstance(axis, SymbolicAxis):
                if axis != size:
                    raise ValueError(mismatch)
            elif size >= 0:
                self._axis(f"axis {at} of {label}", axis, size)
        self.patterns[id(given)] = [n if isinstance(n, SymbolicAxis) else None for n in axes]

    def _axis(self, label: str, axis: SymbolicAxis, size: int) -> None:
        if not axis.admits(size):
            raise ValueError(f"{label} was declared to be {axis}, got {size}")
        first, other = self._groups.setdefault(axis.group, (size, label))
        if axis.group is not None and first != size:
            raise ValueError(
                f"{other} and {label} were declared to be equal, got {first} and {size}"
            )


def _shown(value: Any) -> str:
    if isinstance(value, Tensor):
        return str(storage_of(value).spec)
    if isinstance(value, dict):
        return f"a dict with the keys {[*value]}"
    if isinstance(value, tuple | list):
        return f"a {type(value).__name__} of {len(value)}"
    return repr(value) if isinstance(value, ATOMS) else f"a {type(value).__name__}"

"""The arguments of a compiled function, split into graph inputs and compile-time constants."""

import copy
from collections.abc import Callable, Hashable, Sequence
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from msir.dialects.dtypes import Spec
from msir.dialects.symbolic import Dim, ShapeEnv, Symbol, ceil_div, guarding, polynomial_of
from msir.lowering.python.objects import CONTAINERS, tensor_attributes
from msir.lowering.python.specialising import Pinned, Uses
from msir.lowering.python.values import ATOMS
from msir.runtime import number
from msir.runtime.parameter import Parameter
from msir.runtime.sparse import SparseTensor
from msir.runtime.tensor import Tensor, spec_of_tensor, wrap
from msir.runtime.tensor.placeholder import SymbolicAxis


class Mutable:
    """A number that is passed as a graph input, so that a new value needs no recompilation."""


class MutableInt(int, Mutable):
    pass


class MutableBool(MutableInt):
    """A mutable bool. It derives from int, because Python allows no subclass of bool."""

    def __repr__(self) -> str:
        return repr(bool(self))


class MutableFloat(float, Mutable):
    pass


def scalar_of(value: Mutable) -> Tensor:
    return number.as_scalar(bool(value) if isinstance(value, MutableBool) else value)


def is_record(value: Any) -> bool:
    return isinstance(value, SparseTensor) or (
        is_dataclass(value)
        and not isinstance(value, (type, *ATOMS, *CONTAINERS))
        and hasattr(value, "__dict__")
    )


def declare_axis(axis: SymbolicAxis, env: ShapeEnv, size: int) -> int:
    """The extent of `axis`, in a new symbol. A placeholder's `size` is negative, and no hint."""
    least, most = ceil_div(axis.least - axis.remainder, axis.divisor), axis.greatest
    greatest = None if most is None else polynomial_of((most - axis.remainder) // axis.divisor)
    hint = size if axis.hint is None else axis.hint
    entry = Symbol(max(least, 0), greatest, None if hint < 0 else hint // axis.divisor)
    symbol: int = Dim(env.declare(entry), env)
    return symbol * axis.divisor + axis.remainder


Pattern = Sequence[SymbolicAxis | None]
"""The axes of one input. None is a static one."""


class InputShapes:
    """Gives inputs their symbols, whose hints are the extents of this call."""

    def __init__(self, env: ShapeEnv, pinned: Pinned, uses: Uses) -> None:
        self._env, self._pinned, self._axes = env, pinned, uses.axes
        self._groups: dict[Hashable, int] = {}

    def __call__(self, spec: Spec, pattern: Pattern | None) -> Spec:
        return spec if pattern is None else spec.reshaped([*map(self._extent, pattern, spec.shape)])

    def _extent(self, axis: SymbolicAxis | None, size: int) -> int:
        if axis is None:
            return size
        if axis.group is None or axis.group not in self._groups:
            extent, needed_at = (
                declare_axis(axis, self._env, size),
                self._pinned.get(len(self._axes)),
            )
            self._axes.append(extent)
            with guarding(lambda: needed_at):
                self._groups[axis.group] = extent if needed_at is None else int(extent)
        return self._groups[axis.group]


class SymbolicArguments:
    """Copies arguments, replacing each graph input by an SSA value.

    Inputs are created in the order in which the driver flattens the arguments of a call.
    """

    def __init__(self, new_input: Callable[[Spec], Any], capture: Callable[[Any], Any]) -> None:
        self.objects: list[Any] = []
        self._new_input, self._capture = new_input, capture
        self._copies: dict[int, Any] = {}

    def __call__(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, Mutable):
            return number.Number(wrap(self._new_input(spec_of_tensor(scalar_of(value)))))
        if isinstance(value, tuple):
            return tuple.__new__(kind, map(self, value))
        if isinstance(value, slice):
            return slice(*self((value.start, value.stop, value.step)))
        if isinstance(value, Parameter) or not (
            isinstance(value, Tensor) or kind in (list, dict, np.ndarray) or is_record(value)
        ):
            return self._capture(value)
        if id(value) not in self._copies:
            made = self._copies[id(value)] = (
                wrap(self._new_input(spec_of_tensor(value)))
                if isinstance(value, Tensor)
                else copy.copy(value)
            )
            self.objects.append(made)
            if kind is list:
                made[:] = map(self, value)
            elif isinstance(value, Tensor):
                made.__class__ = kind
                for name, item in tensor_attributes(value).items():
                    vars(made)[name] = self(item)
            elif kind is not np.ndarray:
                entries: Any = made if kind is dict else vars(made)
                entries.update({key: self(item) for key, item in entries.items()})
        return self._copies[id(value)]

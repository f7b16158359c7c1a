"""How a view derives from its base: a path of steps, each of which can be read and written back.

A step works on Tensors through operators, which serves graphs and the tape, and on NumPy arrays
as a NumPy view, which serves reads and writes in place.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from msir.dialects import ge
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import Array, Shape, Spec
from msir.dialects.ge.indexing import Selection
from msir.runtime.tensor import dispatch
from msir.runtime.tensor.core import Tensor


class Step(ABC):
    @property
    def operands(self) -> Sequence[Tensor]:
        """The run-time indices that the step needs."""
        return ()

    @abstractmethod
    def read(self, whole: Tensor) -> Tensor:
        """The part, as a value of its own."""

    @abstractmethod
    def write(self, whole: Tensor, part: Tensor) -> Tensor:
        """`whole`, with `part` in the place of what `read` gives."""

    @abstractmethod
    def layout(self, whole: Spec, strides: Shape) -> tuple[Shape, Shape] | None:
        """The shape and the strides of the part, or None if it cannot be a view."""

    def of_array(self, array: Array) -> Array:
        return array

    def after(self, earlier: Step) -> Step | None:
        """One step that does the work of `earlier` and then of this, if there is one."""
        return None


def _inferred(operator: type[ge.Operator], x: Spec, argument: Any) -> Shape:
    return ge.Node.of(operator, (x, argument), {}).infer()[0].shape


def row_major(shape: Shape) -> Shape:
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


def is_row_major(shape: Shape, strides: Shape) -> bool:
    dense = row_major(shape)
    return 0 in shape or all(n == 1 or a == b for n, a, b in zip(shape, strides, dense))


def inverse(perm: Sequence[int]) -> Shape:
    return tuple(sorted(range(len(perm)), key=perm.__getitem__))


@dataclass(frozen=True)
class Reshape(Step):
    shape: Shape

    def read(self, whole: Tensor) -> Tensor:
        if self.shape == whole.shape:
            return whole.copy()
        return dispatch.apply(ge.Reshape, whole, self.shape)

    def write(self, whole: Tensor, part: Tensor) -> Tensor:
        return Reshape(whole.shape).read(part)

    def layout(self, whole: Spec, strides: Shape) -> tuple[Shape, Shape] | None:
        if self.shape == whole.shape:
            return whole.shape, strides
        shape = _inferred(ge.Reshape, whole, self.shape)
        if not whole.size:
            return shape, row_major(shape)
        # Each new axis is cut from a run of old axes that one stride can walk.
        old = [(n, stride) for n, stride in zip(whole.shape, strides) if n != 1]
        found, run, step = [], 1, 1
        for extent in reversed(shape):
            while run % extent:
                n, stride = old.pop()
                if run == 1:
                    step = stride
                elif stride != step * run:
                    return None
                run *= n
            found.append(step)
            run, step = run // extent, step * extent
        return shape, tuple(reversed(found))

    def of_array(self, array: Array) -> Array:
        return array.reshape(self.shape)

    def after(self, earlier: Step) -> Step | None:
        return self if isinstance(earlier, Reshape) else None


@dataclass(frozen=True)
class Permute(Step):
    perm: Shape

    def read(self, whole: Tensor) -> Tensor:
        if self.perm == tuple(range(whole.ndim)):
            return whole.copy()
        return dispatch.apply(ge.Transpose, whole, self.perm)

    def write(self, whole: Tensor, part: Tensor) -> Tensor:
        return Permute(inverse([axis % whole.ndim for axis in self.perm])).read(part)

    def layout(self, whole: Spec, strides: Shape) -> tuple[Shape, Shape]:
        return _inferred(ge.Transpose, whole, self.perm), tuple(strides[at] for at in self.perm)

    def of_array(self, array: Array) -> Array:
        return array.transpose(self.perm)

    def after(self, earlier: Step) -> Step | None:
        if not isinstance(earlier, Permute):
            return None
        return Permute(tuple(earlier.perm[axis] for axis in self.perm))


@dataclass(frozen=True)
class Select(Step):
    selection: Selection

    def read(self, whole: Tensor) -> Tensor:
        if self.selection.ranges == tuple(map(range, whole.shape)):
            return Reshape(self.selection.shape).read(whole)
        parts = self.selection.slices
        sliced = dispatch.apply(
            ge.StridedSlice,
            whole,
            tuple(part.start for part in parts),
            tuple(part.stop or 0 for part in parts),
            tuple(part.step or 1 for part in parts),
            end_mask=sum(1 << axis for axis, part in enumerate(parts) if part.stop is None),
        )
        return Reshape(self.selection.shape).read(sliced)

    def write(self, whole: Tensor, part: Tensor) -> Tensor:
        ranges = self.selection.ranges
        return dispatch.apply(
            ge.SliceUpdate,
            whole,
            Reshape(self.selection.extents).read(part),
            begin=[r.start for r in ranges],
            strides=[r.step for r in ranges],
        )

    def layout(self, whole: Spec, strides: Shape) -> tuple[Shape, Shape] | None:
        ranges, shape = self.selection
        # MindSpore has no negative strides.
        if any(r.step < 0 for r in ranges):
            return None
        kept = (stride * r.step for r, stride in zip(ranges, strides) if len(r) != 1)
        return shape, tuple(1 if n == 1 else next(kept) for n in shape)

    def of_array(self, array: Array) -> Array:
        # The `...` keeps an array of rank 0 from becoming a scalar.
        key: Any = (*self.selection.slices, ...)
        part: Array = array[key]
        return part.reshape(self.selection.shape)

    def after(self, earlier: Step) -> Step | None:
        if not isinstance(earlier, Select) or earlier.selection.shape != earlier.selection.extents:
            return None
        ranges = (r[part] for r, part in zip(earlier.selection.ranges, self.selection.slices))
        return Select(Selection(tuple(ranges), self.selection.shape))


@dataclass(frozen=True)
class Diagonal(Step):
    """The main diagonal of the last two axes, which are equally long."""

    def read(self, whole: Tensor) -> Tensor:
        flat, every = self._flattened(whole)
        return every.read(flat)

    def write(self, whole: Tensor, part: Tensor) -> Tensor:
        flat, every = self._flattened(whole)
        return Reshape(whole.shape).read(every.write(flat, part))

    def _flattened(self, whole: Tensor) -> tuple[Tensor, Select]:
        *batch, n, _ = whole.shape
        flat = Reshape((*batch, n * n)).read(whole)
        return flat, Select(Selection.of([..., slice(None, None, n + 1)], flat.shape))

    def layout(self, whole: Spec, strides: Shape) -> tuple[Shape, Shape]:
        return whole.shape[:-1], (*strides[:-2], sum(strides[-2:]))

    def of_array(self, array: Array) -> Array:
        diagonal: Array = np.einsum("...ii->...i", array)
        return diagonal


@dataclass(frozen=True)
class Broadcast(Step):
    shape: Shape

    def read(self, whole: Tensor) -> Tensor:
        return dispatch.apply(ge.BroadcastTo, whole, self.shape)

    def write(self, whole: Tensor, part: Tensor) -> Tensor:
        if part.size == whole.size:
            return Reshape(whole.shape).read(part)
        raise refusal(
            RuntimeError(
                "a write to a broadcast view has no gradient, since its elements share memory"
            ),
            "write to a copy() of the view",
        )

    def layout(self, whole: Spec, strides: Shape) -> tuple[Shape, Shape]:
        return _inferred(ge.BroadcastTo, whole, self.shape), self._strides(whole.shape, strides)

    def _strides(self, shape: Shape, strides: Shape) -> Shape:
        kept = (0 if n == 1 else stride for n, stride in zip(shape, strides))
        return *[0] * (len(self.shape) - len(shape)), *kept

    def of_array(self, array: Array) -> Array:
        # Unlike `broadcast_to`, this stays writable. It knows only NumPy's own dtypes.
        raw = array.view(f"V{array.itemsize}")
        repeated = as_strided(raw, self.shape, self._strides(array.shape, array.strides))
        return repeated.view(array.dtype)


@dataclass(frozen=True)
class Alias(Step):
    """All the elements, as they are."""

    def read(self, whole: Tensor) -> Tensor:
        return whole.copy()

    def write(self, whole: Tensor, part: Tensor) -> Tensor:
        return part

    def layout(self, whole: Spec, strides: Shape) -> tuple[Shape, Shape] | None:
        return whole.shape, strides

    def after(self, earlier: Step) -> Step | None:
        return earlier


class Contiguous(Alias):
    """An alias of a row-major Tensor, and a copy of any other."""

    def layout(self, whole: Spec, strides: Shape) -> tuple[Shape, Shape] | None:
        return (whole.shape, strides) if is_row_major(whole.shape, strides) else None


class Detach(Alias):
    """An alias through which no gradient flows."""

    def read(self, whole: Tensor) -> Tensor:
        return dispatch.apply(ge.StopGradient, whole)

    def write(self, whole: Tensor, part: Tensor) -> Tensor:
        """Differentiation does not see the write, so the base stays the same variable."""
        return dispatch.apply(ge.StraightThrough, part, whole)

    def after(self, earlier: Step) -> Step | None:
        return self if isinstance(earlier, Alias) else None


class Path(NamedTuple):
    """The steps from a base to a view, and the view's type and strides if the base is row-major."""

    steps: tuple[Step, ...]
    spec: Spec
    strides: Shape

    @classmethod
    def to_whole(cls, spec: Spec) -> Path:
        return cls((), spec, row_major(spec.shape))

    def then(self, step: Step) -> Path | None:
        """None if the result cannot be a view. Steps merge, so `x = x[1:]` keeps a short path."""
        layout = step.layout(self.spec, self.strides)
        if layout is None:
            return None
        merged = step.after(self.steps[-1]) if self.steps else None
        steps = (*self.steps, step) if merged is None else (*self.steps[:-1], merged)
        return Path(steps, Spec(layout[0], self.spec.dtype), layout[1])

    def read(self, base: Tensor) -> Tensor:
        for step in self.steps:
            base = step.read(base)
        return base

    def write(self, base: Tensor, part: Tensor) -> Tensor:
        wholes = [base]
        for step in self.steps[:-1]:
            wholes.append(step.read(wholes[-1]))
        for step, whole in zip(reversed(self.steps), reversed(wholes)):
            part = step.write(whole, part)
        return part

    def of_array(self, array: Array) -> Array:
        for step in self.steps:
            array = step.of_array(array)
        return array

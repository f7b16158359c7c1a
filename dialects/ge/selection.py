"""Basic indexing, resolved against a shape whose extents may be symbolic."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msir.dialects.dtypes import Shape
from msir.dialects.symbolic import ceil_div, clamped, identical, is_static, require_at_least


class Run(NamedTuple):
    """`length` positions along one axis, from `start` on."""

    start: int
    length: int
    step: int = 1

    @classmethod
    def of(cls, part: slice, extent: int) -> "Run":
        if is_static((part.start, part.stop, extent)):
            positions = range(extent)[part]
            return cls(positions.start, len(positions), positions.step)
        step = range(0)[:: part.step].step
        least, greatest = (0, extent) if step > 0 else (-1, extent - 1)

        def position(bound: int | None, default: int) -> int:
            if bound is None:
                return default
            return clamped(bound + extent if bound < 0 else bound, least, greatest)

        if step > 0:
            start = position(part.start, least)
            distance = clamped(position(part.stop, greatest), start, greatest) - start
        else:
            start = position(part.start, greatest)
            distance = start - clamped(position(part.stop, least), least, start)
        return cls(start, ceil_div(distance, abs(step)), step)

    @property
    def last(self) -> int:
        return self.start + (self.length - 1) * self.step

    def is_whole(self, extent: int) -> bool:
        is_in_order = self.step == 1 or identical(extent, 1) or identical(extent, 0)
        return is_in_order and identical(self.length, extent)

    def as_slice(self) -> slice:
        """For static extents."""
        stop = self.start + self.length * self.step
        return (
            slice(self.start, stop if stop >= 0 else None, self.step)
            if self.length
            else slice(0, 0)
        )

    def within(self, outer: "Run") -> "Run":
        """The positions that this picks from those of `outer`."""
        return Run(outer.start + self.start * outer.step, self.length, self.step * outer.step)


class Selection(NamedTuple):
    """The positions that a basic index picks along each axis, and the shape it gives them."""

    runs: tuple[Run, ...]
    shape: Shape

    @classmethod
    def of(cls, key: Sequence[Any], shape: Shape) -> "Selection":
        """Resolve a key of ints, slices, None and `...` as NumPy does."""
        used = sum(item is not None and item is not ... for item in key)
        if used > len(shape):
            raise IndexError(f"too many indices for shape {shape}: {used}")
        ellipses = sum(item is ... for item in key)
        if ellipses > 1:
            raise IndexError("an index can hold only one '...'")
        runs: list[Run] = []
        result = []
        for item in key if ellipses else (*key, ...):
            if item is None:
                result.append(1)
            elif item is ...:
                skipped = shape[len(runs) : len(runs) + len(shape) - used]
                runs += [Run(0, extent) for extent in skipped]
                result += skipped
            elif isinstance(item, slice):
                runs.append(Run.of(item, shape[len(runs)]))
                result.append(runs[-1].length)
            else:
                axis, extent = len(runs), shape[len(runs)]
                if not require_at_least(extent, -item if item < 0 else item + 1):
                    raise IndexError(
                        f"index {item} is out of range for axis {axis} of extent {extent}"
                    )
                runs.append(Run(item + extent if item < 0 else item, 1))
        return cls(tuple(runs), tuple(result))

    @property
    def extents(self) -> Shape:
        return tuple(run.length for run in self.runs)

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(run.as_slice() for run in self.runs)

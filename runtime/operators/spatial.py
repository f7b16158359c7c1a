"""Convolutions over any number of axes, and their transposes.

A transposed convolution of stride s is computed in polyphase form. The outputs at one position
modulo s, a *phase*, are reached by a fixed subset of the filter's taps. So each phase is a dense
convolution of stride 1 with those taps, and no zeros are put between the inputs.
"""

from collections.abc import Iterable, Sequence
from math import gcd, prod
from typing import NamedTuple, TypeVar

from msir.dialects import ge
from msir.dialects.dtypes import Shape
from msir.dialects.ge.shapes import permutation
from msir.dialects.ge.spatial import pad_pairs
from msir.dialects.symbolic import ceil_div, estimate, is_static, known_at_most
from msir.runtime.functions.creation import zeros
from msir.runtime.functions.shape import concat, pad
from msir.runtime.operators.contraction import contract
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.rules import composite, gradient

# In the equations: n batch, g group, c and o the channels of a group before and after the forward
# convolution, and for each spatial axis a letter of each of these.
_POSITIONS, _TAPS, _PHASES = "uvwxyz", "hijklm", "UVWXYZ"

_SHORT_ROW, _MANY_CHANNELS = 6, 32
"""A short row of positions cannot fill a register tile. With many channels it pays to copy the
windows into one matrix, whose rows can.
"""

Item = TypeVar("Item")


def _channels_last(x: Tensor, groups: int, pads: Sequence[tuple[int, int]] | None = None) -> Tensor:
    """From (n, channels, *positions) to (n, *positions, g, channels of a group)."""
    moved = x.transpose((0, *range(2, x.ndim), 1))
    padded = moved if pads is None else pad(moved, [(0, 0), *pads, (0, 0)])
    return padded.reshape((*padded.shape[:-1], groups, x.shape[1] // groups))


def _channels_first(y: Tensor) -> Tensor:
    merged = y.reshape((*y.shape[:-2], y.shape[-2] * y.shape[-1]))
    return merged.transpose((0, merged.ndim - 1, *range(1, merged.ndim - 1)))


def _grouped(filter: Tensor, groups: int) -> Tensor:
    return filter.reshape((groups, filter.shape[0] // groups, *filter.shape[1:]))


def _patches(x: Tensor, sizes: Shape, strides: Shape, dilations: Shape) -> Tensor:
    axes = tuple(range(1, len(sizes) + 1))
    return apply(ge.Windows, x, sizes=sizes, axes=axes, strides=strides, dilations=dilations)


def _input_patches(node: ge.Node, x: Tensor, sizes: Shape) -> Tensor:
    attrs = node.attrs
    padded = _channels_last(x, attrs["groups"], pad_pairs(attrs["pads"]))
    return _patches(padded, sizes, attrs["strides"], attrs["dilations"])


def _letters(x: Tensor) -> tuple[str, str]:
    return _POSITIONS[: x.ndim - 2], _TAPS[: x.ndim - 2]


@composite(ge.Convolve)
def convolve(node: ge.Node, x: Tensor, filter: Tensor, groups: int) -> Tensor:
    (at, taps), patches = _letters(x), _input_patches(node, x, filter.shape[2:])
    equation = f"n{at}gc{taps},goc{taps}->n{at}go"
    return _channels_first(contract(equation, patches, _grouped(filter, groups)))


def _filter_gradient(node: ge.Node, x: Tensor, dy: Tensor, shape: Shape) -> Tensor:
    (at, taps), patches = _letters(x), _input_patches(node, x, shape[2:])
    equation = f"n{at}gc{taps},n{at}go->goc{taps}"
    return contract(equation, patches, _channels_last(dy, node.attrs["groups"])).reshape(shape)


@gradient(ge.Convolve)
def convolve_gradient(node: ge.Node, dy: Tensor, x: Tensor, filter: Tensor) -> list[Tensor]:
    dx = apply(ge.ConvolveTransposed, dy, filter, extents=x.shape[2:], **node.attrs)
    return [dx, _filter_gradient(node, x, dy, filter.shape)]


@gradient(ge.ConvolveTransposed)
def transposed_gradient(node: ge.Node, dy: Tensor, x: Tensor, filter: Tensor) -> list[Tensor]:
    attrs = {name: value for name, value in node.attrs.items() if name != "extents"}
    return [apply(ge.Convolve, dy, filter, **attrs), _filter_gradient(node, dy, x, filter.shape)]


class _Phases(NamedTuple):
    """Adjacent phases along one axis that read the same inputs, and so are one contraction."""

    width: int
    taps: int
    """How many taps reach each of the phases."""
    first_tap: int
    """That of the first phase. Each further phase has the next."""
    start: int
    """The first input that the first output of a phase reads."""


class _Axis(NamedTuple):
    runs: Sequence[_Phases]
    tap_step: int
    input_step: int
    length: int
    """How many outputs a phase has."""

    @classmethod
    def of(cls, extent: int, size: int, stride: int, dilation: int, before: int) -> "_Axis":
        """Tap j takes input i to output `i * stride + j * dilation - before`."""
        runs: list[_Phases] = []
        for phase in range(stride):
            taps = [j for j in range(size) if not (phase + before - j * dilation) % stride]
            start = (phase + before - taps[-1] * dilation) // stride if taps else 0
            run = _Phases(1, len(taps), taps[0] if taps else 0, start)
            if runs and _continues(runs[-1], run):
                runs[-1] = runs[-1]._replace(width=runs[-1].width + 1)
            else:
                runs.append(run)
        common = gcd(stride, dilation)
        return cls(runs, stride // common, dilation // common, ceil_div(extent, stride))

    def reach(self, run: _Phases) -> int:
        """How many inputs the phases of `run` read."""
        return self.length + (run.taps - 1) * self.input_step

    def pads(self, inputs: int) -> tuple[int, int]:
        """What the input lacks at each end, or has to spare."""
        read = [run for run in self.runs if run.taps]
        last = max(run.start + (run.taps - 1) * self.input_step for run in read)
        return -min(run.start for run in read), last + self.length - inputs


def _continues(run: _Phases, phase: _Phases) -> bool:
    is_next_tap = not phase.taps or phase.first_tap == run.first_tap + run.width
    return is_next_tap and (run.taps, run.start) == (phase.taps, phase.start)


@composite(ge.ConvolveTransposed)
def convolve_transposed(
    node: ge.Node, x: Tensor, filter: Tensor, extents: Shape, strides: Shape, dilations: Shape
) -> Tensor:
    groups, pads, sizes = node.attrs["groups"], pad_pairs(node.attrs["pads"]), filter.shape[2:]
    weights, befores = _grouped(filter, groups), [before for before, _ in pads]
    if all(stride == 1 for stride in strides):
        return _channels_first(_flipped(x, weights, pads, dilations))
    if is_static((*sizes, *strides, *dilations, *befores)):
        axes = list(map(_Axis.of, extents, sizes, strides, dilations, befores))
        margins = [axis.pads(inputs) for axis, inputs in zip(axes, x.shape[2:])]
        if all(map(is_static, margins)) and all(known_at_most(1, n) for n in extents):
            y = _polyphase(_channels_last(x, groups, margins), weights, axes, margins)
            return _channels_first(y[(slice(None), *map(slice, extents))])
    return _channels_first(_scattered(x, weights, extents, strides, pads, dilations))


def _flipped(
    x: Tensor, weights: Tensor, pads: Sequence[tuple[int, int]], dilations: Shape
) -> Tensor:
    """Without strides there is one phase: a convolution with the filter reversed."""
    (at, taps), sizes = _letters(x), weights.shape[3:]
    reaches = [(size - 1) * dilation for size, dilation in zip(sizes, dilations)]
    margins = [(reach - before, reach - after) for reach, (before, after) in zip(reaches, pads)]
    padded = _channels_last(x, weights.shape[0], margins)
    patches = _patches(padded, sizes, (1,) * len(sizes), dilations)
    return contract(f"n{at}go{taps},goc{taps}->n{at}gc", patches, _reversed(weights, len(sizes)))


def _reversed(x: Tensor, count: int) -> Tensor:
    return x[(..., *[slice(None, None, -1)] * count)]


def _polyphase(
    padded: Tensor, weights: Tensor, axes: Sequence[_Axis], margins: Sequence[tuple[int, int]]
) -> Tensor:
    """The result, channels last, with each extent rounded up to whole strides."""
    count, (groups, outputs, channels) = len(axes), weights.shape[:3]
    at, taps, phases = _POSITIONS[:count], _TAPS[:count], _PHASES[:count]
    batch, lengths, ones = padded.shape[0], [axis.length for axis in axes], (1,) * count
    result = f"n{''.join(_interleaved(at, phases))}gc"

    def block(runs: Sequence[_Phases]) -> Tensor:
        sizes, widths = tuple(run.taps for run in runs), [run.width for run in runs]
        if 0 in sizes:
            return zeros((batch, *_interleaved(lengths, widths), groups, channels), padded.dtype)
        read = [
            slice(run.start + before, run.start + before + axis.reach(run))
            for run, axis, (before, _) in zip(runs, axes, margins)
        ]
        patches = _patches(
            padded[(slice(None), *read)], sizes, ones, tuple(a.input_step for a in axes)
        )
        used = [
            slice(run.first_tap, run.first_tap + run.width + (run.taps - 1) * axis.tap_step)
            for run, axis in zip(runs, axes)
        ]
        by_phase = apply(
            ge.Windows,
            weights[(..., *used)],
            sizes=sizes,
            axes=tuple(range(3, 3 + count)),
            strides=ones,
            dilations=tuple(axis.tap_step for axis in axes),
        )
        filters = _reversed(by_phase, count)
        if estimate(lengths[-1]) >= _SHORT_ROW or channels < _MANY_CHANNELS:
            return contract(f"n{at}go{taps},goc{phases}{taps}->{result}", patches, filters)
        depth, width = outputs * prod(sizes), prod(widths) * channels
        rows = _relaid(patches, f"n{at}go{taps}", f"n{at}g{taps}o")
        columns = _relaid(filters, f"goc{phases}{taps}", f"g{taps}o{phases}c")
        y = contract(
            "ngk,gkc->ngc",
            rows.reshape((batch * prod(lengths), groups, depth)),
            columns.reshape((groups, depth, width)),
        )
        y = y.reshape((batch, *lengths, groups, *widths, channels))
        return _relaid(y, f"n{at}g{phases}c", result)

    def joined(runs: Sequence[_Phases]) -> Tensor:
        if len(runs) == count:
            return block(runs)
        parts = [joined([*runs, run]) for run in axes[len(runs)].runs]
        return concat(parts, 2 * len(runs) + 2)

    y = joined([])
    extents = [length * stride for length, stride in zip(lengths, y.shape[2::2])]
    return y.reshape((batch, *extents, groups, channels))


def _relaid(x: Tensor, source: str, target: str) -> Tensor:
    return x.transpose(permutation(source, target))


def _interleaved(first: Iterable[Item], second: Iterable[Item]) -> list[Item]:
    return [item for pair in zip(first, second) for item in pair]


def _scattered(
    x: Tensor,
    weights: Tensor,
    extents: Shape,
    strides: Shape,
    pads: Sequence[tuple[int, int]],
    dilations: Shape,
) -> Tensor:
    """The product of each input with the whole filter, added into its window of the result."""
    (at, taps), (groups, _, channels) = _letters(x), weights.shape[:3]
    spread = contract(f"n{at}go,goc{taps}->n{at}gc{taps}", _channels_last(x, groups), weights)
    padded = [extent + sum(pair) for extent, pair in zip(extents, pads)]
    total = apply(
        ge.OverlapAdd,
        spread,
        shape=(x.shape[0], *padded, groups, channels),
        axes=tuple(range(1, len(extents) + 1)),
        strides=strides,
        dilations=dilations,
    )
    return pad(total, [(0, 0), *((-before, -after) for before, after in pads), (0, 0), (0, 0)])

"""The options of `ms-compile` that fix or free the extents of inputs."""

import re
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from math import isqrt
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from msir.dialects.diagnostics import unknown_name
from msir.dialects.dtypes import UNKNOWN_EXTENT, Spec
from msir.dialects.symbolic import polynomial_of
from msir.lowering.driver.variants import Boundary, with_hints
from msir.lowering.importers.core.network import InputDeclaration


class Axis(NamedTuple):
    least: int = 0
    greatest: int | None = None

    @property
    def extent(self) -> int:
        return self.least if self.least == self.greatest else UNKNOWN_EXTENT


Shapes = Mapping[str, Sequence[Axis]]


def parse_shapes(options: Namespace) -> dict[str, list[Axis]]:
    """From texts such as `x:-1,3,8~64;y:4`, with the range of each -1 if the gears give one."""
    shapes: dict[str, list[Axis]] = {}
    for entry in filter(str.strip, ";".join(options.input_shape).split(";")):
        name, colon, extents = entry.rpartition(":")
        if not colon or name.strip() in shapes:
            raise ValueError(f"--input-shape takes NAME:EXTENTS once for each input, got {entry!r}")
        shapes[name.strip()] = [*map(_axis, filter(str.strip, extents.strip(" []").split(",")))]
    if gears := _gears(options):
        if not any(Axis() in axes for axes in shapes.values()):
            raise ValueError("dynamic sizes need an --input-shape with a -1 for each")
        ranges = [Axis(min(sizes), max(sizes)) for sizes in zip(*gears)]
        is_shared = options.dynamic_dims is None
        for group in [[axes] for axes in shapes.values()] if is_shared else [[*shapes.values()]]:
            _narrow(group, ranges)
    return shapes


def _axis(text: str) -> Axis:
    if text.strip() in ("-1", "?"):
        return Axis()
    if found := re.fullmatch(r"\s*(\d{1,15})(?:\s*~\s*(\d{1,15}|-1))?\s*", text):
        least, greatest = int(found[1]), int(found[2] or found[1])
        if greatest < 0 or least <= greatest:
            return Axis(least, None if greatest < 0 else greatest)
    raise ValueError(f"an extent is a number, -1 or a range such as 1~8, got {text!r}")


def _gears(options: Namespace) -> list[list[int]]:
    """The sizes that atc would compile for, each with a number for each -1."""
    batches = options.dynamic_batch_size
    text = (
        batches.replace(",", ";") if batches else options.dynamic_image_size or options.dynamic_dims
    )
    gears = [gear.split(",") for gear in filter(str.strip, (text or "").split(";"))]
    if len({*map(len, gears)}) > 1 or not all(n.strip().isdecimal() for g in gears for n in g):
        raise ValueError(f"cannot read the dynamic sizes {batches or text!r}")
    return [[*map(int, gear)] for gear in gears]


def _narrow(shapes: Sequence[list[Axis]], ranges: Sequence[Axis]) -> None:
    free = [(axes, at) for axes in shapes for at, axis in enumerate(axes) if axis == Axis()]
    if free and len(free) != len(ranges):
        raise ValueError(f"each dynamic size has {len(ranges)} number(s), for {len(free)} of -1")
    for (axes, at), axis in zip(free, ranges):
        axes[at] = axis


def specs_for(inputs: Sequence[InputDeclaration], shapes: Shapes) -> Iterator[Spec]:
    names = [declared.name for declared in inputs]
    for name in shapes:
        if name not in names:
            raise unknown_name("the model's list of inputs", name, names)
    for declared in inputs:
        if declared.name in shapes:
            yield Spec(tuple(axis.extent for axis in shapes[declared.name]), declared.dtype)
        elif declared.extents is None:
            raise ValueError(f"the input '{declared.name}' has no rank; give it with --input-shape")
        else:
            yield declared.spec()


def with_ranges(module: ModuleOp, names: Sequence[str], shapes: Shapes) -> ModuleOp:
    """A copy of `module` that admits only these ranges, and is tuned for the middle of each."""

    def free_axes(module: ModuleOp) -> Iterator[tuple[str, int, Axis, int]]:
        for name, pattern in zip(names, Boundary.of(module).patterns):
            for at, (axis, extent) in enumerate(zip(shapes.get(name, ()), pattern)):
                if axis.extent == UNKNOWN_EXTENT:
                    yield name, at, axis, extent

    hints = {}
    for name, at, axis, extent in free_axes(module):
        if polynomial_of(extent).is_constant:
            raise ValueError(
                f"axis {at} of '{name}' cannot be free: the model fixes it to {extent}"
            )
        if axis.greatest and len((p := polynomial_of(extent)).symbols()) == 1 == len(p.terms):
            hints[p.symbols()[0]] = isqrt(max(axis.least, 1) * axis.greatest) // p.terms[0][1]
    if not any(free_axes(module)):
        return module
    module = with_hints(module, hints)
    facts = Boundary.of(module).env.facts
    for _, _, (least, greatest), extent in free_axes(module):
        facts.assume(polynomial_of(extent) - least)
        if greatest is not None:
            facts.assume(-polynomial_of(extent) + greatest)
    return module

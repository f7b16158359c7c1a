"""The rows of the table at other sizes.

The extents of a row that must change together are found by trial: a set of them is an axis of the
row if the operator and the row's reference still agree in eager mode.
"""

from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from operators.table.case import Given, Random

from msir.dialects import dtypes as t
from msir.runtime.tensor import dispatch, spec_of_tensor

EXTENT_NAMES = {
    "shape", "dims", "input_size", "orig_input_shape", "size", "count", "k", "depth", "num_segments",
}  # fmt: skip
"""The static inputs and attributes that hold extents."""
MOST_AXES = 2
GROWTH = [(2, 3), (0, 0), (5, 1)]
"""What each of the three sizes adds to each axis. The first is the one that is compiled."""


class Place(NamedTuple):
    """One extent of an input or an attribute. `item` counts the operands of a dynamic port."""

    name: str
    item: int
    axis: int


def fields(case):
    return dict(zip((port.name for port in case.operator.inputs), case.inputs)) | case.attrs


def is_static(case, name):
    return not any(port.name == name and not port.static for port in case.operator.inputs)


def extents(case):
    found = {}
    for name, value in fields(case).items():
        if is_static(case, name):
            shapes = [np.atleast_1d(value).tolist()] if name in EXTENT_NAMES else []
        else:
            shapes = [getattr(x, "shape", ()) for x in (value if type(value) is list else [value])]
        for item, shape in enumerate(shapes):
            found |= {Place(name, item, axis): n for axis, n in enumerate(shape) if n >= 0}
    return found


def with_extents(case, new):
    """`case` with the extents `new`, by their Places. Given values are repeated to fill them."""

    def changed(name, value, item=0):
        def shape(old):
            return tuple(new.get((name, item, axis), n) for axis, n in enumerate(old))

        if not any(place.name == name for place in new):
            return value
        if is_static(case, name):
            return shape(value) if type(value) is tuple else shape([value])[0]
        if type(value) is list:
            return [changed(name, part, at) for at, part in enumerate(value)]
        if isinstance(value, Random):
            return replace(value, shape=shape(value.shape))
        repeated = np.resize(value.values if type(value) is Given else value, shape(value.shape))
        return Given(repeated) if type(value) is Given else repeated

    values = [changed(name, value) for name, value in fields(case).items()]
    count = len(case.inputs)
    return case._replace(inputs=tuple(values[:count]), attrs=dict(zip(case.attrs, values[count:])))


def grown(case, axes, growth):
    old = extents(case)
    return {place: max(old[place], 2) + by for axis, by in zip(axes, growth) for place in axis}


def fits(case, dtype):
    try:
        specs = case.node(dtype).map(spec_of_tensor).infer()
        shapes = [y.shape for y in case.results(*case.arrays(dtype))]
    except (TypeError, ValueError, IndexError):
        return False
    return all(
        shape == spec.shape or t.UNKNOWN_EXTENT in spec.shape for shape, spec in zip(shapes, specs)
    )


def checkers(cases, dtype):
    """The checker of each case, or None if the reference does not hold at all these sizes."""
    if not all(fits(case, dtype) for case in cases):
        return None
    found = []
    for case in cases:
        found.append(case.checker(dtype))
        try:
            found[-1](dispatch.evaluate(case.node(dtype)))
        except AssertionError:
            return None
    return found


def axes_of(case, dtype):
    """Sets of Places, and a checker for each size. The first extents of the inputs are tried first."""
    old, axes, checks = extents(case), [], None
    for first in old:
        taken = {place for axis in axes for place in axis}
        if first in taken or len(axes) == MOST_AXES:
            continue
        equal = [p for p in old if old[p] == old[first] and p != first and p not in taken]
        for axis in ((first, *rest) for n in range(6) for rest in combinations(equal, n)):
            tried = [with_extents(case, grown(case, [*axes, axis], by)) for by in GROWTH]
            if found := checkers(tried, dtype):
                axes, checks = [*axes, axis], found
                break
    return axes, checks

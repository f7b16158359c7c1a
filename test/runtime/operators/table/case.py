"""How a row of the table is written."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from harness import assert_close, sensitivity

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.runtime.tensor import wrap

CASES = defaultdict(list)

NCHW = {"data_format": "NCHW"}
DIFFERENCES = {"least_tolerance": 1e-8}
"""What central differences can tell in double precision."""


@dataclass(frozen=True)
class Random:
    """An operand of the dtype under test, or of the one that `dtype` makes of it."""

    shape: tuple
    low: float
    high: float
    dtype: Callable | None

    def __call__(self, dtype, rng, earlier):
        dtype = self.dtype(dtype) if self.dtype else dtype
        if dtype is t.BOOL:
            return np.asarray(rng.random(self.shape) < 0.5)
        if dtype.is_integer:
            low = max(np.ceil(self.low), dtype.limits[0])
            return rng.integers(low, np.floor(self.high), self.shape, endpoint=True).astype(
                dtype.numpy
            )
        real, imaginary = rng.uniform(self.low, self.high, (2, *self.shape))
        return np.asarray(real if dtype.is_float else real + 1j * imaginary).astype(dtype.numpy)


def x(*shape, low=-4, high=4, dtype=None):
    return Random(shape, low, high, dtype)


@dataclass(frozen=True)
class Given:
    """These values, in the dtype under test."""

    values: np.ndarray

    @property
    def shape(self):
        return self.values.shape

    def __call__(self, dtype, rng, earlier):
        return self.values.astype(dtype.numpy)


def given(values):
    return Given(np.array(values))


def derived(function, to=None):
    """An operand that is a function of those before it."""
    return lambda dtype, rng, earlier: np.asarray(function(*map(exact, earlier))).astype(
        (to(dtype) if to else dtype).numpy
    )


def exact(value):
    """References compute in double precision."""
    if isinstance(value, list):
        return list(map(exact, value))
    if isinstance(value, np.ndarray) and value.dtype.kind not in "biu":
        return value.astype(np.complex128 if value.dtype.kind == "c" else np.float64)
    return value


def single(dtype):
    return t.F32 if dtype in t.HALF else dtype


def accumulated(dtype):
    return t.I32 if dtype is t.I8 else dtype


def same(dtype):
    return dtype


class Case(NamedTuple):
    operator: Any
    reference: Callable
    inputs: tuple
    attrs: dict
    formats: dict | None
    dtypes: list
    gives: tuple
    varied: tuple | None
    least_tolerance: float
    working: Callable

    def arrays(self, dtype):
        rng, made = np.random.default_rng(7), []

        def make(item):
            if isinstance(item, list):
                return list(map(make, item))
            return item(dtype, rng, made) if callable(item) else item

        for item in self.inputs:
            made.append(make(item))
        return made

    def node(self, dtype):
        """A node of Tensors."""

        def wired(port, value):
            if port.static or value is None:
                return value
            return tuple(map(wrap, value)) if port.kind == "dynamic" else wrap(value)

        inputs = list(map(wired, self.operator.inputs, self.arrays(dtype)))
        return ge.Node.of(self.operator, inputs, self.attrs, self.formats)

    def results(self, *operands):
        with np.errstate(all="ignore"):
            values = self.reference(*map(exact, operands))
        return list(map(np.asarray, values if isinstance(values, tuple | list) else [values]))

    def expected(self, dtype):
        values = self.results(*self.arrays(dtype))
        kinds = [*self.gives, *self.gives[-1:] * len(values)]
        with np.errstate(all="ignore"):
            return [
                value.astype((kind(dtype) if callable(kind) else kind).numpy)
                for value, kind in zip(values, kinds)
            ]

    def sensitivities(self, dtype):
        """Static inputs decide the shapes of the results, so they are not perturbed."""
        arrays, ports = self.arrays(dtype), self.operator.inputs
        if dtype.is_integer and all(y.dtype.kind == "f" for y in self.expected(dtype)):
            # The operator converts these integers to floats, whose sums can cancel too.
            arrays = [
                array.astype(float) if isinstance(item, Random) else array
                for item, array in zip(self.inputs, arrays)
            ]

        def results(*moved):
            return self.results(
                *(a if port.static else b for port, a, b in zip(ports, arrays, moved))
            )

        return sensitivity(results, *arrays)

    def checker(self, dtype):
        """A function that compares results with the reference, element by element.

        An element may be off by 2 units in its last place in half precision, and otherwise by 32.
        Where terms cancel, it may instead be off by as much as moving the operands by 4 units of
        the working precision would change it.
        """
        expected, sizes = self.expected(dtype), self.sensitivities(dtype)

        def check(actual):
            for found, wanted, size in zip(actual, expected, sizes, strict=True):
                kind = t.from_numpy(wanted.dtype)
                if not kind.is_inexact:
                    assert_close(found, wanted)
                    continue
                forward = max((2 if kind in t.HALF else 32) * epsilon(kind), self.least_tolerance)
                backward = max(4 * epsilon(self.working(kind)), self.least_tolerance)
                assert_close(found, wanted, forward, scale=size * backward / forward)

        return check


def epsilon(dtype):
    return float(ml_dtypes.finfo(dtype.numpy).eps)


def case(
    operator,
    reference,
    *inputs,
    formats=None,
    only=t.ORDINARY,
    gives=same,
    varied=None,
    least_tolerance=0,
    working=single,
    **attrs,
):
    """A row, for each dtype of `only` that the first port with a made-up operand accepts.

    Inputs go by position; a list fills a dynamic port. `gives` is the dtype of each result, or a
    function of the dtype under test, and its last entry stands for the rest. `varied` names the
    operands in which the operator is differentiable, if not all are. `working` maps the dtype of a
    result to the lowest precision in which intermediate values are held.
    """
    free = [
        port.name
        for port, item in zip(operator.inputs, inputs)
        if callable(item) or isinstance(item, list)
    ]
    accepted = operator.accepted[free[0]] & only if free else {t.F32}
    dtypes = sorted((dtype for dtype in accepted if dtype.storage), key=lambda dtype: dtype.code)
    assert dtypes, operator
    gives = gives if isinstance(gives, tuple) else (gives,)
    CASES[operator.__name__].append(
        Case(
            operator,
            reference,
            inputs,
            attrs,
            formats,
            dtypes,
            gives,
            varied,
            least_tolerance,
            working,
        )
    )


def pulled_back(function, point, dy, step=1e-5):
    """The gradient of `sum(function(point) * dy)` by central differences; exact if it is linear."""
    point = np.asarray(point, np.float64)
    gradient = np.zeros(point.shape)
    for at in np.ndindex(point.shape):
        nudge = np.zeros(point.shape)
        nudge[at] = step
        gradient[at] = np.sum((function(point + nudge) - function(point - nudge)) * dy) / (2 * step)
    return gradient


def transposed(linear, shape, dy):
    return pulled_back(linear, np.zeros(shape), dy, step=1)

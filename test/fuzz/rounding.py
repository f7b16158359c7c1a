"""Values with an estimate of their rounding error, since back ends may round differently.

Each has shadow values, which are computed with perturbations of the size of a rounding error.
"""

from dataclasses import dataclass
from math import prod

import ml_dtypes
import numpy as np

from msir.dialects import dtypes as t
from msir.runtime.tensor import wrap

MOST_ELEMENTS = 2500
MOVING = [
    "Reshape", "Transpose", "BroadcastTo", "ConcatV2", "Split", "StridedSlice", "SliceUpdate",
    "GatherNd", "Windows", "TensorScatterUpdate", "SelectV2", "Identity", "Neg", "Abs", "Relu",
    "Maximum", "Minimum", "ReduceMax", "ReduceMin", "MaxPoolV3",
]  # fmt: skip
EXACT = {*MOVING, "Add", "Sub", "Mul", "Floor", "Ceil", "Round", "Sign", "Cast"}
"""Operators that give the same bits everywhere."""
SUMMING = [
    "MatMul", "BatchMatMul", "Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter", "ReduceSum",
    "ReduceMean", "ReduceProd", "Cumsum", "AddN", "OverlapAdd", "TensorScatterAdd", "SoftmaxV2",
    "LogSoftmaxV2",
]  # fmt: skip
SMOOTH = {
    *MOVING, *SUMMING, "Add", "Sub", "Mul", "RealDiv", "Exp", "Tanh", "Sigmoid", "Sin", "Cos",
    "Erf", "Softplus", "Sqrt",
}  # fmt: skip
"""Operators that may take a value whose last bits are uncertain."""


class Unsuitable(Exception):
    """A randomly drawn step has no unique correct result."""


@dataclass(eq=False)
class Value:
    array: np.ndarray
    shadows: list
    function: object = None
    operands: tuple = ()
    is_constant: bool = False
    names: tuple = ()

    @property
    def shape(self):
        return self.array.shape

    @property
    def dtype(self):
        return t.from_numpy(self.array.dtype)

    @property
    def spread(self):
        if not self.dtype.is_float:
            return 0
        return max(
            _largest(shadow.astype(float) - self.array.astype(float)) for shadow in self.shadows
        )

    @property
    def uncertainty(self):
        """The spread of each element.

        Errors that operands bring along can cancel in every shadow by chance, so a value with such
        operands gives each element the largest spread.
        """
        if not self.dtype.is_float or any(operand.spread for operand in self.operands):
            return self.spread
        errors = np.abs(np.array(self.shadows, float) - self.array.astype(float))
        return np.where(np.isfinite(errors), errors, 0).max(0)

    def ancestry(self, found):
        if self not in found:
            for operand in self.operands:
                operand.ancestry(found)
            found[self] = None
        return found


def _largest(array):
    array = np.abs(np.asarray(array, float))
    return array[np.isfinite(array)].max(initial=0)


def _pattern(array):
    """The part of an array that rounding must not change: integers, infinities and NaNs."""
    if not t.from_numpy(array.dtype).is_float:
        return array
    return np.where(np.isfinite(array), 0, array.astype(float))


def computed(numbers, names, function, operands):
    """The Value of `function`, which uses the operators called `names`."""
    if any(operand.spread for operand in operands) and not SMOOTH.issuperset(names):
        raise Unsuitable
    array = function(*(wrap(operand.array) for operand in operands))._array()
    dtype = t.from_numpy(array.dtype)
    if array.size > MOST_ELEMENTS or array.ndim > 6 or dtype.kind == "complex":
        raise Unsuitable
    shadows = [
        function(*(wrap(operand.shadows[n]) for operand in operands))._array() for n in range(3)
    ]
    if dtype.is_float and not (EXACT.issuperset(names) and not any(o.spread for o in operands)):
        shadows = _perturbed(numbers, names, array, shadows, operands)
    if not all(
        np.array_equal(_pattern(array), _pattern(shadow), equal_nan=dtype.is_float)
        for shadow in shadows
    ):
        raise Unsuitable
    value = Value(array, shadows, function, operands, names=tuple(names))
    if value.spread > 0.03 * _largest(array):
        raise Unsuitable
    return value


def _perturbed(numbers, names, array, shadows, operands):
    info = ml_dtypes.finfo(array.dtype)
    sizes = [_largest(operand.array) for operand in operands if operand.dtype.is_float]
    scale = max([_largest(array), *sizes, *([] if SMOOTH.issuperset(names) else [1])])
    if set(names) & set(SUMMING):
        scale = max(scale, prod(sizes[:2]))
        overflows = (
            all(np.isfinite(operand.array).all() for operand in operands)
            and not np.isfinite(array).all()
        )
        if overflows or scale > float(info.max) / 100:
            raise Unsuitable
    elif len(names) == 1 and SMOOTH.issuperset(names) and not any(o.spread for o in operands):
        # One elementwise function of exact operands has a small relative error in each element.
        scale = np.where(np.isfinite(array), np.abs(array.astype(float)), 0)
    noise = float(info.eps) * scale + float(info.tiny)
    signs = (1, -1, numbers.choice((-1, 1), array.shape))
    return [
        np.asarray(shadow.astype(float) + noise * sign).astype(array.dtype)
        for shadow, sign in zip(shadows, signs)
    ]

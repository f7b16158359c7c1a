"""The NumPy kernel of a core operator, bound to the types of one call, and what it costs."""

from collections.abc import Callable, Sequence
from contextvars import Context
from math import prod
from typing import Any, NamedTuple

import numpy as np

from msir.dialects import ge
from msir.dialects.dtypes import HALF, Spec
from msir.runtime.scalars import REDUCTIONS
from msir.runtime.tensor import rules

_ignoring_errors = Context()
_ignoring_errors.run(np.seterr, all="ignore")
quietly = _ignoring_errors.copy
"""`quietly().run(f)` is `f()` under `np.errstate(all="ignore")`, at a tenth of the cost."""

VIEWS = frozenset(
    {ge.Reshape, ge.Transpose, ge.BroadcastTo, ge.StridedSlice, ge.Windows, ge.StopGradient}
)
"""The operators whose kernels give NumPy views, and so touch no elements."""

_SLOW: dict[type[ge.Operator], int] = {
    **dict.fromkeys((ge.Exp, ge.Log, ge.Tanh, ge.Sin, ge.Cos), 2),
    **dict.fromkeys((ge.SelectV2, ge.Pow, ge.Expm1, ge.Log1p, ge.OverlapAdd), 4),
    ge.Erf: 64,
    **dict.fromkeys((ge.Cumsum, ge.Cumprod, ge.RunningMax, ge.TensorScatterAdd), 8),
    **dict.fromkeys((ge.ScatterMaximum, ge.ScatterMinimum), 8),
    ge.TopKOrder: 32,
}
"""The work for each element, where NumPy takes several times as long as for an addition."""
_HALF_PRECISION = 4
_PRODUCTS_PER_UNIT = 32
_PRODUCTS_PER_UNIT_ON_ONE_THREAD = 8
_MOST_PRODUCTS_ON_ONE_THREAD = 1 << 19
_WORK_PER_REDUCED_ROW = 32


class Kernel(NamedTuple):
    name: str
    function: Callable[..., Any]
    """From arrays to an array, or to a tuple of them if there is not exactly one result."""
    results: Sequence[Spec]
    work: int
    """An estimate of its time from the types alone. A unit is one element of an elementwise pass."""
    is_view: bool = False


def bound(typed: ge.Node, results: Sequence[Spec]) -> Kernel:
    operator, rule = typed.operator, rules.kernel[typed.operator]
    function: Callable[..., Any]
    if isinstance(rule, rules.Specialising):
        function = typed.call(rule.specialise, result=results[0])
    else:

        def function(*arrays: Any) -> Any:
            return typed.with_operands(arrays).call(rule, result=results[0])

    if len(results) == 1 and not results[0].shape:
        function = _giving_arrays(function)
    work = 0 if operator in VIEWS else _work(typed, results)
    if results[0].dtype in HALF:
        work *= _HALF_PRECISION
    return Kernel(operator.__name__, function, results, work, operator in VIEWS)


def _giving_arrays(function: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy gives a scalar in place of an array of rank 0."""
    return lambda *arrays: np.asarray(function(*arrays))


def _work(typed: ge.Node, results: Sequence[Spec]) -> int:
    operands, written = typed.operands, sum(spec.size for spec in results)
    if typed.operator is ge.GatherNd:
        return written
    largest = max([written, *(spec.size for spec in operands)])
    if typed.operator in REDUCTIONS:
        return largest + _WORK_PER_REDUCED_ROW * written
    if typed.operator is ge.Contract:
        left, right, _ = ge.Contract.terms(typed.attrs["equation"])
        products = prod(dict(zip(left + right, operands[0].shape + operands[1].shape)).values())
        serial = min(products, _MOST_PRODUCTS_ON_ONE_THREAD) // _PRODUCTS_PER_UNIT_ON_ONE_THREAD
        return largest + serial + products // _PRODUCTS_PER_UNIT
    return largest * _SLOW.get(typed.operator, 1)

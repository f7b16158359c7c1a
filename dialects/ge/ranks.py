"""Type inference with unknown ranks. It still finds the dtypes, since none depends on a shape."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects.dtypes import DType, Spec
from msir.dialects.ge import unknowns
from msir.dialects.ge.node import AnyNode
from msir.dialects.ge.prototype import Port
from msir.dialects.ge.unknowns import UNKNOWN_RANK, NotInferable, is_ranked

_RANKS_TRIED = range(9)
_VECTORS = ("Range", "BroadcastGradientArgs")
"""Their rules need the values of their inputs, but their results are vectors whatever those are."""


def infer(node: AnyNode) -> tuple[Spec, ...]:
    """`unknowns.infer(node)`, or else for GE's built-in operators results of unknown rank."""
    try:
        return unknowns.infer(node)
    except NotInferable:
        if node.operator.header is not None or not node.operator.portable:
            raise
    _raise_rank_independent_error(node)
    shape = (t.UNKNOWN_EXTENT,) if node.operator.__name__ in _VECTORS else UNKNOWN_RANK
    return tuple(Spec(shape, dtype) for dtype in result_dtypes(node))


def _raise_rank_independent_error(node: AnyNode) -> None:
    """Raise an error that occurs at every rank, such as a wrong attribute.

    A `?` in a message shows that the error depends on an unknown extent.
    """
    if all(map(is_ranked, node.operands)) or unknowns.unknown_statics(node):
        return
    errors: dict[str, Exception] = {}
    for rank in _RANKS_TRIED:
        try:
            next(unknowns.possible_results(node.map(partial(_with_rank, rank))))
        except NotInferable:
            return
        except (TypeError, ValueError, IndexError) as error:
            errors[str(error)] = error
        else:
            return
    (message, first), *others = errors.items()
    if not others and "?" not in message:
        raise first


def _with_rank(rank: int, spec: Spec) -> Spec:
    return spec if is_ranked(spec) else spec.reshaped([t.UNKNOWN_EXTENT] * rank)


def result_dtypes(node: AnyNode) -> Sequence[DType]:
    """The dtypes of `node.infer()`, without a look at any shape."""
    if (rule := _EXCEPTIONS.get(node.operator.__name__)) is not None:
        return node.call(rule)
    return [_usual_dtype(node, port) for port in node.operator.outputs]


def _usual_dtype(node: AnyNode, output: Port) -> DType:
    """The dtype of the first input with the same dtype list, else the only listed dtype, else the
    first input's.
    """
    alike: list[DType] = [spec.dtype for port, spec in node.wired() if port.dtypes == output.dtypes]
    if len(output.dtypes) == 1:
        alike += output.dtypes
    return alike[0] if alike else node.operands[0].dtype


def _single(x: Spec) -> DType:
    return t.F32 if x.dtype in t.HALF else x.dtype


def _accumulated(node: AnyNode) -> list[DType]:
    dtype = node.operands[0].dtype
    return [t.I32 if dtype is t.I8 else dtype]


def _of_first_constant(node: AnyNode) -> list[DType]:
    first: Any = next(iter(node.inputs.values()))
    dtype = first.dtype if isinstance(first, Spec) else t.from_numpy(np.asarray(first).dtype)
    return [dtype] * len(node.operator.outputs)


def _softmax(x: Spec, half_to_float: bool) -> list[DType]:
    return [t.F32 if half_to_float and x.dtype is t.F16 else x.dtype]


def _inexact(node: AnyNode) -> list[DType]:
    dtype = node.operands[0].dtype
    return [dtype if dtype.is_inexact else t.F32]


_Rule = Callable[..., Sequence[DType]]


def _each(names: str, rule: _Rule) -> dict[str, _Rule]:
    return dict.fromkeys(names.split(), rule)


_EXCEPTIONS: dict[str, _Rule] = {
    **_each("Cast AscendQuant", lambda dst_type: [t.from_code(dst_type)]),
    **_each("Shape Size AscendDequant", lambda dtype: [t.from_code(dtype)]),
    **_each("ArgMaxV2 ArgMin NonZero ResizeBilinearV2", lambda dtype: [dtype]),
    **_each("RandomUniform RandomStandardNormal", lambda dtype: [dtype]),
    **_each("Range BroadcastGradientArgs", _of_first_constant),
    **_each("Log HardSigmoid", _inexact),
    **_each("MatMulV2 BatchMatMulV2 Conv2D Conv2DTranspose DepthwiseConv2D", _accumulated),
    **_each("Split SplitV", lambda x, num_split: [x.dtype] * num_split),
    "Unpack": lambda x, num: [x.dtype] * num,
    "RealDiv": lambda x1: [t.F32 if x1.dtype is t.BOOL else x1.dtype],
    "SoftmaxV2": _softmax,
    **_each("Conv2DBackpropFilter Conv3DBackpropFilter", lambda x: [_single(x)]),
    "BatchNorm": lambda x: [x.dtype, *[_single(x)] * 5],
    "BatchNormGrad": lambda x: [x.dtype, *[_single(x)] * 4],
    "LayerNormGrad": lambda x, gamma: [x.dtype, gamma.dtype, gamma.dtype],
    **_each("RmsNorm RmsNormGrad", lambda x: [x.dtype, _single(x)]),
}

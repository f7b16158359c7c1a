"""Primitives on Tensors that `ops.operations` lacks, or that a file calls in another way.

Most are those behind `mint` and Tensor's methods, whose inputs are the arguments of those functions.
"""

from collections.abc import Callable
from typing import Any

from msir import mint, ops
from msir._mindir.table import primitive, primitives
from msir.lowering.ge_passes.run_time_shapes import reshaped, sizes_of
from msir.lowering.importers.core.rules import unsupported
from msir.runtime.functions.creation import as_new_shape
from msir.runtime.functions.dynamic import as_count, is_run_time
from msir.runtime.number import from_tensor
from msir.runtime.tensor import Tensor

primitives(
    {
        "AddExt AddScalar": mint.add,
        "SubExt SubScalar": mint.sub,
        "Muls": mint.mul,
        "Divs DivMod DivMods": mint.div,
        "FloorDivScalar": mint.floor_divide,
        "FmodTensor FmodScalar": mint.fmod,
        "RemainderTensorTensor RemainderTensorScalar RemainderScalarTensor": mint.remainder,
        "PowTensorScalar PowScalarTensor": mint.pow,
        "XLogYScalarOther XLogYScalarSelf": mint.xlogy,
        "EqScalar": mint.eq,
        "LessScalar": mint.less,
        "GreaterEqualScalar": mint.greater_equal,
        "BitwiseAndTensor BitwiseAndScalar": mint.bitwise_and,
        "BitwiseOrTensor BitwiseOrScalar": mint.bitwise_or,
        "BitwiseXorTensor BitwiseXorScalar": mint.bitwise_xor,
        "BitwiseNot": mint.bitwise_not,
        "ClampScalar ClampTensor": mint.clamp,
        "AcosExt": mint.acos,
        "AcoshExt": mint.acosh,
        "AsinExt": mint.asin,
        "AsinhExt": mint.asinh,
        "AtanExt": mint.atan,
        "Atan2Ext": mint.atan2,
        "Exp2": mint.exp2,
        "Log2": mint.log2,
        "Log10": mint.log10,
        "LogAddExp": mint.logaddexp,
        "LogAddExp2": mint.logaddexp2,
        "Frac": mint.frac,
        "Round": mint.round,
        "IsNegInf": mint.isneginf,
        "LerpScalar": mint.lerp,
        "AddcmulExt": mint.addcmul,
        "AddcdivExt": mint.addcdiv,
        "SelectV2": mint.where,
        "MaskedFillScalar": ops.masked_fill,
        "MaskedScatter": Tensor.masked_scatter,
        "SumExt": mint.sum,
        "MeanExt": mint.mean,
        "ProdExt": mint.prod,
        "Nansum": mint.nansum,
        "Max MaxDim": mint.max,
        "Min MinDim": mint.min,
        "ArgMaxExt": mint.argmax,
        "ArgMinExt": mint.argmin,
        "Any AnyExt": mint.any,
        "Std": mint.std,
        "Var": mint.var,
        "StdMean": mint.std_mean,
        "VarMean": mint.var_mean,
        "CountNonZero": mint.count_nonzero,
        "CumsumExt": mint.cumsum,
        "CumminExt": mint.cummin,
        "LogSumExp": mint.logsumexp,
        "Norm": mint.norm,
        "LinalgVectorNorm": mint.linalg.vector_norm,
        "MedianExt MedianDim": mint.median,
        "SortExt": mint.sort,
        "ArgSort": mint.argsort,
        "TopkExt": mint.topk,
        "MatMulExt": mint.matmul,
        "BatchMatMulExt": mint.bmm,
        "Mm": mint.mm,
        "Mv": mint.mv,
        "Dot": mint.dot,
        "Outer": mint.outer,
        "Addmm": mint.addmm,
        "Addmv": mint.addmv,
        "Addbmm": mint.addbmm,
        "Baddbmm": mint.baddbmm,
        "EinsumExt": lambda equation, operands: mint.einsum(equation, *operands),
        "MatrixInverseExt": mint.inverse,
        "TraceExt": mint.trace,
        "StackExt": mint.stack,
        "Chunk ChunkView": mint.chunk,
        "SplitTensor SplitTensorView SplitWithSize SplitWithSizeView": mint.split,
        "UnstackExtView": mint.unbind,
        "Narrow NarrowView": mint.narrow,
        "SelectExtView": mint.select,
        "FlattenExt": mint.flatten,
        "TransposeView": mint.permute,
        "TransposeExtView": mint.transpose,
        "TExt": mint.t,
        "ExpandDimsView": mint.unsqueeze,
        "ExpandAs": Tensor.expand_as,
        "ViewAs": Tensor.view_as,
        "Tile Repeat": mint.tile,
        "RepeatInterleaveInt RepeatInterleaveTensor": mint.repeat_interleave,
        "TrilExt": mint.tril,
        "DiagExt": mint.diag,
        "Diagonal DiagonalView": ops.diagonal,
        "IndexSelect": mint.index_select,
        "IndexAddExt": mint.index_add,
        "Take": mint.take,
        "ScatterAddExt": mint.scatter_add,
        "NonZeroExt": mint.nonzero,
        "ZerosLikeExt": mint.zeros_like,
        "OnesLikeExt": mint.ones_like,
        "FullLike": mint.full_like,
        "FillScalar FillTensor": mint.full,
        "NewZeros": Tensor.new_zeros,
        "NewOnes": Tensor.new_ones,
        "NewFull": Tensor.new_full,
        "Arange": mint.arange,
        "LinSpaceExt": mint.linspace,
        "ToDtype": lambda x, dtype, non_blocking, copy: x.astype(dtype),
        "TypeAs": Tensor.type_as,
        "Index InnerIndex": lambda x, indices: x[_advanced_key(indices)],
        "SliceExt SliceExtView": lambda x, dim, *bounds: x[
            (*[slice(None)] * (dim % x.ndim), slice(*bounds))
        ],
    }
)


def _advanced_key(indices: Any) -> tuple[Any, ...]:
    """An empty Tensor of rank 9 stands for a whole axis."""
    return tuple(slice(None) if index.ndim == 9 else index for index in indices)


@primitive("Reshape", "View")
def reshape(x: Tensor, shape: Any) -> Tensor:
    if isinstance(shape, Tensor):
        return reshaped(x, sizes_of(shape))
    return reshaped(x, tuple(as_count(n) if is_run_time(n) else n for n in shape))


@primitive("BroadcastTo", "BroadcastToView")
def broadcast(x: Tensor, shape: Any) -> Tensor:
    return ops.broadcast_to(x, as_new_shape(shape))


def _entries(vector: Any) -> list[Any]:
    return [from_tensor(n) if isinstance(n, Tensor) else n for n in vector]


@primitive("StridedSlice")
def strided_slice(x: Tensor, begin: Any, end: Any, strides: Any, *masks: int) -> Tensor:
    """Unlike the class of this name, it takes bounds that come from data."""
    key = []
    for at, (start, stop, step) in enumerate(zip(*map(_entries, (begin, end, strides)))):
        no_start, no_stop, is_ellipsis, is_new, is_index = (mask >> at & 1 for mask in masks)
        part = slice(None if no_start else start, None if no_stop else stop, step)
        key.append(... if is_ellipsis else None if is_new else start if is_index else part)
    return x[tuple(key)]


@primitive("TensorCopySlices")
def with_slice(x: Tensor, value: Tensor, begin: Any, end: Any, strides: Any) -> Tensor:
    y, key = x.copy(), tuple(map(slice, *map(_entries, (begin, end, strides))))
    y[key] = value.reshape(y[key].shape)
    return y


@primitive("TensorScatterElements")
def scatter_elements(x: Tensor, index: Tensor, updates: Tensor, axis: int, reduce: str) -> Tensor:
    return ops.tensor_scatter_elements(x, index, updates, axis, reduce)


@primitive("Scatter", "ScatterValue")
def scatter(x: Tensor, dim: int, index: Tensor, src: Any, reduce: str) -> Tensor:
    if reduce == "multiply":
        raise unsupported("a scatter that multiplies")
    return (mint.scatter if reduce == "none" else mint.scatter_add)(x, dim, index, src)


def _in_place(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def write(x: Tensor, *arguments: Any) -> Tensor:
        return x.copy_(function(x, *arguments))

    return write


primitives(
    {
        "InplaceAddExt InplaceAddsExt": lambda x, other, alpha: x.add_(other, alpha=alpha),
        "InplaceSubExt InplaceSubScalar": lambda x, other, alpha: x.sub_(other, alpha=alpha),
        "InplaceMul InplaceMuls": lambda x, other: x.mul_(other),
        "InplaceDiv InplaceDivs InplaceDivMod InplaceDivMods": (
            lambda x, other, rounding_mode=None: x.div_(other, rounding_mode=rounding_mode)
        ),
        "InplaceFloorDivide InplaceFloorDivides": _in_place(mint.floor_divide),
        "InplaceRemainderTensorTensor InplaceRemainderTensorScalar": _in_place(mint.remainder),
        "InplaceClampScalar InplaceClampTensor InplaceHardtanh": _in_place(mint.clamp),
        "InplaceMaskedFillScalar InplaceMaskedFillTensor": _in_place(ops.masked_fill),
        "InplaceFillScalar InplaceFillTensor": lambda x, value: x.fill_(value),
        "InplaceCopy": lambda x, src, non_blocking=False: x.copy_(src),
        "InplaceZero": _in_place(mint.zeros_like),
        "InplaceExp": _in_place(mint.exp),
        "InplaceLog": _in_place(mint.log),
        "InplaceFloor": _in_place(mint.floor),
        "InplaceTanh": _in_place(mint.tanh),
        "InplaceSigmoid": _in_place(mint.sigmoid),
        "InplaceReLU": _in_place(ops.relu),
        "InplaceSiLU": _in_place(ops.silu),
        "InplaceScatterAdd": _in_place(mint.scatter_add),
        "InplaceScatterSrc InplaceScatterValue": _in_place(mint.scatter),
        "InplaceIndexPut InnerInplaceIndexPut": lambda x, indices, values, accumulate: x.index_put_(
            _advanced_key(indices), values, accumulate
        ),
    }
)

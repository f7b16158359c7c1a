"""ONNX Runtime's weights of a few bits, with a scale for each block of a row."""

from msir.dialects import dtypes as t
from msir.lowering.importers.core.rules import axis_of, chosen, constant, unsupported
from msir.lowering.importers.onnx.operators.indexing import gather
from msir.lowering.importers.onnx.operators.quantisation import broadcastable, real
from msir.lowering.importers.onnx.rules import rule
from msir.runtime.functions.arithmetic import matmul
from msir.runtime.functions.promotion import widened
from msir.runtime.functions.quantization import unpacked_fields
from msir.runtime.functions.shape import pad
from msir.runtime.tensor import Tensor

_FLOAT4 = (0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4)
_NORMAL4 = (
    -1.0, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0.0,
    0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0,
)  # fmt: skip
_CODE_BOOKS = {0: (*_FLOAT4, *(-size for size in _FLOAT4)), 1: _NORMAL4}
"""What the 16 codes of bitsandbytes' FP4 and NF4 stand for."""


def _fields(packed: Tensor, bits: int) -> Tensor:
    """With a new last axis over the fields of a byte."""
    if bits not in (2, 4, 8):
        raise unsupported(f"bits = {bits}")
    return packed.expand_dims(-1) if bits == 8 else unpacked_fields(packed, bits)


def _row_of_fields(packed: Tensor, bits: int, count: int) -> Tensor:
    """The first `count` fields along the last axis."""
    length = packed.shape[-1] * 8 // bits
    return _fields(packed, bits).reshape((*packed.shape[:-1], length))[..., :count]


@rule("com.microsoft.MatMulNBits")
def product_with_blocks(
    x: Tensor,
    packed: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    block_numbers: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    _k: int,
    _n: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
    weight_prepacked: int = 0,
) -> Tensor:
    """`accuracy_level` allows a runtime to round `x`, and this one never does."""
    if weight_prepacked:
        raise unsupported("a weight that is packed for one kind of GPU")
    if x.shape[-1] != _k:
        raise ValueError(f"K is {_k}, but the input has shape {x.shape}")
    blocks = -(-_k // block_size)
    steps = _fields(packed.reshape((_n, blocks, block_size * bits // 8)), bits)
    if zeros is None:
        zeros = constant(1 << bits - 1, t.F32).broadcast_to((_n, blocks))
    elif zeros.dtype is t.U8:
        zeros = _row_of_fields(zeros.reshape((_n, -1)), bits, blocks)
    scales, zeros = scales.reshape((_n, blocks)), zeros.reshape((_n, blocks))
    if block_numbers is None:
        weight = real(steps, scales[..., None, None], zeros[..., None, None]).reshape((_n, -1))
        rows = pad(x, [*[(0, 0)] * (x.ndim - 1), (0, -_k % block_size)])
    else:
        scales, zeros = (gather(each, block_numbers[:_k], 1) for each in (scales, zeros))
        weight, rows = real(steps.reshape((_n, -1))[:, :_k], scales, zeros), x
    y = matmul(widened(rows), weight.T)
    return (y if bias is None else y + widened(bias)).astype(x.dtype)


@rule("com.microsoft.MatMulBnb4")
def product_with_codes(
    x: Tensor,
    packed: Tensor,
    scales: Tensor,
    *,
    _k: int,
    _n: int,
    block_size: int,
    quant_type: int,
    trans_b: int = 1,
    training_mode: int = 0,
) -> Tensor:
    """The high half of a byte comes first, and blocks run on from one row to the next.

    `training_mode` only keeps a runtime from caching the matrix.
    """
    codes = unpacked_fields(packed.reshape((packed.size,)), 4)[:, ::-1].reshape((-1,))[: _k * _n]
    levels = gather(constant(chosen("quant_type", quant_type, _CODE_BOOKS), t.F32), codes)
    weight = (levels * widened(broadcastable(scales, levels, 0, block_size))).reshape((_n, _k))
    return matmul(widened(x), weight.T if trans_b else weight).astype(x.dtype)


@rule("com.microsoft.GatherBlockQuantized")
def gather_from_blocks(
    table: Tensor,
    indices: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
    is_packed: int = 1,
) -> Tensor:
    """A table of UInt8 has several fields in each byte of its last axis.

    The reader clears `is_packed` for a table of 4-bit integers, which come one to a byte.
    """
    gathered, quantised = axis_of(gather_axis, table.ndim), axis_of(quantize_axis, table.ndim)
    if is_packed and (gathered, quantised) != (0, table.ndim - 1):
        raise ValueError("a table of UInt8 needs the first axis to gather, and the last for blocks")
    if gathered == quantised:
        scales = broadcastable(scales, table, quantised, block_size)
        zeros = None if zeros is None else broadcastable(zeros, table, quantised, block_size)
        return gather(real(table, scales, zeros), indices, gathered).astype(scales.dtype)
    steps, scales = (gather(each, indices, gathered) for each in (table, scales))
    zeros = None if zeros is None else gather(zeros, indices, gathered)
    if is_packed:
        steps = _row_of_fields(steps, bits, table.shape[-1] * 8 // bits)
        middle = constant(1 << bits - 1, t.I32)
        zeros = middle if zeros is None else _row_of_fields(zeros, bits, scales.shape[-1])
    axis = quantised + (indices.ndim - 1 if gathered < quantised else 0)
    zeros = None if zeros is None else broadcastable(zeros, steps, axis, block_size)
    return real(steps, broadcastable(scales, steps, axis, block_size), zeros).astype(scales.dtype)

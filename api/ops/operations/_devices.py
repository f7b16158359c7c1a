"""Primitives that concern an accelerator or a cluster."""

from typing import Any, NoReturn

from msir.common._names import unsupported
from msir.dialects import dtypes as t
from msir.dialects.diagnostics import refusal
from msir.ops import function as ops
from msir.ops.operations._plain import plain
from msir.ops.primitive import Primitive
from msir.runtime.tensor import Tensor

__all__ = [
    "AlltoAllV", "ApplyRotaryPosEmb", "Custom", "CustomRegOp",
    "DataType", "FlashAttentionScore", "FloatStatus", "FusedAdaFactor", "GroupTopk", "Morph",
    "MoveTo", "NPUAllocFloatStatus", "NPUClearFloatStatus", "NPUGetFloatStatus", "PagedAttention",
    "PagedAttentionMask", "Pull", "Push", "ReshapeAndCache", "TBERegOp",
    "TensorDump",
]  # fmt: skip

Custom, CustomRegOp, DataType, TBERegOp = unsupported(
    "Custom CustomRegOp DataType TBERegOp", "write the operator as a function on Tensors"
)


def _refused(names: str, advice: str) -> list[type[Primitive]]:
    """Programs build these whatever their device, and may never call them."""

    def initialise(self: Primitive, *args: Any, **kwargs: Any) -> None:
        """No call will read the attributes."""

    def call(self: Primitive, *args: Any, **kwargs: Any) -> NoReturn:
        raise refusal(NotImplementedError(f"msir does not support {self.name}: {advice}"))

    members = {"__init__": initialise, "__call__": call, "__module__": __name__}
    return [type(name, (Primitive,), members) for name in names.split()]


NPUAllocFloatStatus, NPUClearFloatStatus, NPUGetFloatStatus = _refused(
    "NPUAllocFloatStatus NPUClearFloatStatus NPUGetFloatStatus",
    "it reads a register of the Ascend; test the gradients with FloatStatus or amp.all_finite",
)
ApplyRotaryPosEmb, PagedAttention, PagedAttentionMask, ReshapeAndCache = _refused(
    "ApplyRotaryPosEmb PagedAttention PagedAttentionMask ReshapeAndCache",
    "it is a kernel for serving on an Ascend; use flash_attention_score and rotary_position_embedding",
)
FusedAdaFactor, GroupTopk, Morph, MoveTo, TensorDump = _refused(
    "FusedAdaFactor GroupTopk Morph MoveTo TensorDump",
    "it serves training on many Ascends; write the step with operations on Tensors",
)
AlltoAllV, Pull, Push = _refused(
    "AlltoAllV Pull Push", "it has only even exchanges, and no parameter server"
)


def _float_status(x: Tensor) -> Tensor:
    """`[1]` if `x` holds a NaN or an infinity, and `[0]` otherwise."""
    return (~ops.isfinite(x).all()).astype(t.F32).reshape(1)


FloatStatus = plain("FloatStatus", _float_status)


class FlashAttentionScore(Primitive):
    """The last of four results is the attention. The others, which only the Ascend's backward
    kernel reads, are None.
    """

    def __init__(
        self,
        head_num: int,
        keep_prob: float = 1.0,
        scale_value: float = 1.0,
        pre_tokens: int = 2**31 - 1,
        next_tokens: int = 2**31 - 1,
        inner_precise: int = 0,
        input_layout: str = "BSH",
        sparse_mode: int = 0,
    ) -> None:
        self.head_num, self.keep_prob, self.scale_value = head_num, keep_prob, scale_value
        self.pre_tokens, self.next_tokens = pre_tokens, next_tokens
        self.inner_precise, self.input_layout = inner_precise, input_layout
        self.sparse_mode = sparse_mode

    def __call__(
        self, query: Tensor, key: Tensor, value: Tensor, *args: Any, **kwargs: Any
    ) -> tuple[None, None, None, Tensor]:
        names = "keep_prob pre_tokens next_tokens inner_precise input_layout sparse_mode"
        kwargs |= {name: getattr(self, name) for name in names.split()}
        kwargs["scalar_value"] = self.scale_value
        attention = ops.flash_attention_score(query, key, value, self.head_num, *args, **kwargs)
        return None, None, None, attention

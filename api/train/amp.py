"""Mixed precision: float32 weights, float16 arithmetic."""

from collections.abc import Mapping, Sequence
from typing import Any

from msir import nn, ops
from msir.common import Tensor, bfloat16, float16, float32
from msir.common._names import refuse_options
from msir.dialects import ge
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import DType
from msir.lowering.driver.declarations import Declarations, declarations_of
from msir.nn.wrap import TrainOneStepCell, TrainOneStepWithLossScaleCell, WithLossCell
from msir.nn.wrap.cell_wrapper import _in_float32
from msir.nn.wrap.loss_scale import _all_finite
from msir.runtime.tensor.modes import Autocast
from msir.train.loss_scale_manager import DynamicLossScaleManager, LossScaleManager

__all__ = [
    "all_finite",
    "auto_mixed_precision",
    "build_train_network",
    "custom_mixed_precision",
    "get_black_list",
    "get_white_list",
]

AMP_WHITE_LIST: list[type] = [
    nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.Conv1dTranspose, nn.Conv2dTranspose, nn.Conv3dTranspose,
    nn.Dense, nn.LSTMCell, nn.RNNCell, nn.GRUCell, ops.Conv2D, ops.Conv3D, ops.Conv2DTranspose,
    ops.MatMul, ops.BatchMatMul, ops.PReLU, ops.ReLU,
]  # fmt: skip
AMP_BLACK_LIST: list[type] = [nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.LayerNorm]

_GE_NAMES = {
    "BatchMatMul": "BatchMatMul BatchMatMulV2",
    "Conv2D": "Conv2D DepthwiseConv2D",
    "Conv2DTranspose": "Conv2DTranspose Conv2DBackpropInput",
    "Conv3D": "Convolve",
    "Conv3DTranspose": "ConvolveTransposed",
    "GeLU": "Gelu GeluV2",
    "LogSoftmax": "LogSoftmaxV2",
    "MatMul": "MatMul MatMulV2",
    "PReLU": "PRelu",
    "ReLU": "Relu",
    "ReLU6": "Relu6",
    "Softmax": "SoftmaxV2",
}
"""The `ge` operators of each Primitive whose name is not theirs."""

_AUTO_LOWERED = frozenset({
    ge.BatchMatMul, ge.BatchMatMulV2, ge.Contract, ge.Conv2D, ge.Conv2DBackpropInput,
    ge.Conv2DTranspose, ge.Convolve, ge.ConvolveTransposed,
    ge.DepthwiseConv2D, ge.Einsum, ge.MatMul, ge.MatMulV2, ge.PRelu,
})  # fmt: skip
_AUTO_WIDENED = frozenset({
    ge.Acos, ge.Asin, ge.BatchNorm, ge.Cosh, ge.Cumprod, ge.Cumsum, ge.Exp, ge.Expm1, ge.GroupNorm,
    ge.LayerNorm, ge.Log, ge.Log1p, ge.LogSoftmaxV2, ge.NLLLoss, ge.Pow, ge.Reciprocal, ge.ReduceProd,
    ge.ReduceSum, ge.Rsqrt, ge.Sinh, ge.SoftmaxV2, ge.Softplus, ge.Tan,
})  # fmt: skip

_BY_LEVEL: Any = object()
"""The sentinel for an omitted manager, since None means no loss scaling."""


def all_finite(inputs: Any) -> Tensor:
    """Whether no Tensor of `inputs` holds an infinity or a NaN."""
    return _all_finite(inputs)


class _Float32Outputs(nn.Cell):
    def __init__(self, network: nn.Cell) -> None:
        super().__init__(auto_prefix=False)
        self._backbone = network

    def _msir_inner_declarations(self) -> Declarations:
        return declarations_of(self._backbone)

    def construct(self, /, *args: Any, **kwargs: Any) -> Any:
        return _in_float32(self._backbone(*args, **kwargs))


def get_white_list() -> list[type]:
    """The layers and operators that O1 computes in the lower precision."""
    return list(AMP_WHITE_LIST)


def get_black_list() -> list[type]:
    """The layers that O2 keeps in float32."""
    return list(AMP_BLACK_LIST)


def _layers(network: nn.Cell, kinds: Sequence[type]) -> list[nn.Cell]:
    cells = (cell for _, cell in network.cells_and_names())
    return [cell for cell in cells if isinstance(cell, nn.Cell) and isinstance(cell, tuple(kinds))]


def _operators(kinds: Sequence[type]) -> frozenset[type]:
    """The `ge` operators behind the Primitives among `kinds`."""
    found: set[type] = set()
    for kind in kinds:
        if not (isinstance(kind, type) and issubclass(kind, nn.Cell | ops.Primitive)):
            raise TypeError(
                f"a list for mixed precision holds Cell and Primitive classes, got {kind!r}"
            )
        if issubclass(kind, ops.Primitive):
            names = _GE_NAMES.get(kind.__name__, kind.__name__).split()
            if not all(name in ge.OPERATORS for name in names):
                raise refusal(
                    NotImplementedError(
                        f"msir cannot set the precision of ops.{kind.__name__} alone"
                    ),
                    "list the class of a Cell that calls it",
                )
            found.update(ge.OPERATORS[name] for name in names)
    return frozenset(found)


def _auto_white_list(
    network: nn.Cell, white_list: Sequence[type], dtype: DType = float16
) -> nn.Cell:
    lowered = _operators(white_list)
    for layer in _layers(network, white_list):
        layer.to_float(dtype)._msir_output_precision = float32
    if lowered:
        network._msir_autocast = Autocast(dtype, lowered, gives_float32=True)
    return network


def _auto_black_list(
    network: nn.Cell, black_list: Sequence[type], dtype: DType = float16
) -> nn.Cell:
    if _operators(black_list):
        raise refusal(
            NotImplementedError("a black list holds Cell classes only"),
            "list the class of a Cell that calls the operator",
        )
    network.to_float(dtype)
    for layer in _layers(network, black_list):
        layer.to_float(float32)
    return network


def _check_dtype(dtype: DType) -> None:
    if dtype not in (float16, bfloat16):
        raise ValueError(f"mixed precision takes float16 or bfloat16, got {dtype}")


def _lowered(network: nn.Cell, level: str, dtype: DType, keep_norms: bool | None = None) -> nn.Cell:
    if level not in ("O0", "O1", "O2", "O3", "auto"):
        raise ValueError(f"the precision level must be O0, O1, O2, O3 or auto, got {level!r}")
    if level == "O0":
        return network
    _check_dtype(dtype)
    if level == "O1":
        return _auto_white_list(network, AMP_WHITE_LIST, dtype)
    if level == "auto":
        network._msir_autocast = Autocast(dtype, _AUTO_LOWERED, _AUTO_WIDENED)
        return network
    if keep_norms is None:
        keep_norms = level == "O2"
    return _Float32Outputs(_auto_black_list(network, AMP_BLACK_LIST if keep_norms else (), dtype))


def auto_mixed_precision(
    network: nn.Cell, amp_level: str = "O0", dtype: DType = float16
) -> nn.Cell:
    """Change `network` to compute in `dtype`: the white list at O1, all but the black list at O2,
    and all at O3. Their outputs are float32. "auto" chooses for each operator.
    """
    return _lowered(network, amp_level, dtype)


def custom_mixed_precision(
    network: nn.Cell,
    *,
    white_list: Sequence[type] | None = None,
    black_list: Sequence[type] | None = None,
    dtype: DType = float16,
) -> nn.Cell:
    """As O1 with a `white_list`, or as O2 with a `black_list`."""
    _check_dtype(dtype)
    if white_list is not None and black_list is None:
        return _auto_white_list(network, white_list, dtype)
    if black_list is not None and white_list is None:
        return _Float32Outputs(_auto_black_list(network, black_list, dtype))
    raise ValueError("custom_mixed_precision takes either a white_list or a black_list")


def _check_boost(level: str, config: Mapping[str, Any] | None) -> None:
    if level not in ("O0", "O1", "O2"):
        raise ValueError(f"boost_level must be O0, O1 or O2, got {level!r}")
    switches = dict((config or {}).get("boost", {}))
    mode = switches.pop("mode", "auto")
    refuse_options("boost_config_dict", enable_all=mode == "enable_all")
    refuse_options("boost_config_dict", **(switches if mode == "manual" else {}))
    if level != "O0" and mode == "auto":
        raise refusal(
            NotImplementedError(
                f"boost_level {level} freezes layers and removes norms, which msir does not do"
            ),
            'pass boost_level="O0"',
        )


def build_train_network(
    network: nn.Cell,
    optimizer: Any,
    loss_fn: Any = None,
    level: str = "O0",
    boost_level: str = "O0",
    *,
    loss_scale_manager: LossScaleManager | None = _BY_LEVEL,
    keep_batchnorm_fp32: bool | None = None,
    boost_config_dict: Mapping[str, Any] | None = None,
) -> TrainOneStepCell:
    """One training step. O2 scales the loss dynamically, unless `loss_scale_manager` says otherwise."""
    _check_boost(boost_level, boost_config_dict)
    network = _lowered(network, level, float16, keep_batchnorm_fp32)
    if level == "auto" and loss_fn is not None:
        network = _Float32Outputs(network)
    network = network if loss_fn is None else WithLossCell(network, loss_fn)
    if loss_scale_manager is _BY_LEVEL:
        loss_scale_manager = DynamicLossScaleManager() if level == "O2" else None
    if loss_scale_manager is None:
        return TrainOneStepCell(network, optimizer).set_train()
    if (update := loss_scale_manager.get_update_cell()) is None:
        return TrainOneStepCell(network, optimizer, loss_scale_manager.get_loss_scale()).set_train()
    return TrainOneStepWithLossScaleCell(network, optimizer, update).set_train()

"""Mixed precision: float32 weights, float16 arithmetic."""

from typing import Any

from msir import nn
from msir.common import Tensor, float16, float32
from msir.dialects.dtypes import DType
from msir.nn.wrap import TrainOneStepCell, TrainOneStepWithLossScaleCell, WithLossCell
from msir.nn.wrap.cell_wrapper import _in_float32
from msir.nn.wrap.loss_scale import _all_finite
from msir.train.loss_scale_manager import DynamicLossScaleManager, LossScaleManager

__all__ = ["all_finite", "auto_mixed_precision", "build_train_network"]

_BY_LEVEL: Any = object()
"""The sentinel for an omitted manager, since None means no loss scaling."""


def all_finite(inputs: Any) -> Tensor:
    """Whether no Tensor of `inputs` holds an infinity or a NaN."""
    return _all_finite(inputs)


class _Float32Outputs(nn.Cell):
    def __init__(self, network: nn.Cell) -> None:
        super().__init__(auto_prefix=False)
        self._backbone = network

    def construct(self, /, *args: Any, **kwargs: Any) -> Any:
        return _in_float32(self._backbone(*args, **kwargs))


def _lowered(network: nn.Cell, level: str, dtype: DType, keep_norms: bool | None = None) -> nn.Cell:
    if level not in ("O0", "O2", "O3"):
        raise NotImplementedError(
            f"msir supports the precision levels O0, O2 and O3, not {level!r}"
        )
    if level == "O0":
        return network
    network.to_float(dtype)
    if keep_norms is None:
        keep_norms = level == "O2"
    if keep_norms:
        for _, cell in network.cells_and_names():
            if isinstance(cell, nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d | nn.LayerNorm):
                cell.to_float(float32)
    return _Float32Outputs(network)


def auto_mixed_precision(
    network: nn.Cell, amp_level: str = "O0", dtype: DType = float16
) -> nn.Cell:
    """O3 computes in `dtype`, and O2 too except for batch and layer norms. Outputs are float32."""
    return _lowered(network, amp_level, dtype)


def build_train_network(
    network: nn.Cell,
    optimizer: Any,
    loss_fn: Any = None,
    level: str = "O0",
    boost_level: str = "O0",
    *,
    loss_scale_manager: LossScaleManager | None = _BY_LEVEL,
    keep_batchnorm_fp32: bool | None = None,
) -> TrainOneStepCell:
    """One training step. O2 scales the loss dynamically, unless `loss_scale_manager` says otherwise."""
    if boost_level != "O0":
        raise NotImplementedError(f"msir supports the boost_level O0 only, not {boost_level!r}")
    network = _lowered(network, level, float16, keep_batchnorm_fp32)
    network = network if loss_fn is None else WithLossCell(network, loss_fn)
    if loss_scale_manager is _BY_LEVEL:
        loss_scale_manager = DynamicLossScaleManager() if level == "O2" else None
    if loss_scale_manager is None:
        return TrainOneStepCell(network, optimizer).set_train()
    if (update := loss_scale_manager.get_update_cell()) is None:
        return TrainOneStepCell(network, optimizer, loss_scale_manager.get_loss_scale()).set_train()
    return TrainOneStepWithLossScaleCell(network, optimizer, update).set_train()

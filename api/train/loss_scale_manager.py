"""How `Model` scales the loss."""

from msir.nn.wrap.loss_scale import DynamicLossScaleUpdateCell, FixedLossScaleUpdateCell

__all__ = ["DynamicLossScaleManager", "FixedLossScaleManager", "LossScaleManager"]


class LossScaleManager:
    _scale: float

    def get_loss_scale(self) -> float:
        return self._scale

    def get_drop_overflow_update(self) -> bool:
        return True

    def update_loss_scale(self, overflow: bool) -> None:
        """Update the scale on the host, given whether the last step overflowed."""

    def get_update_cell(self) -> FixedLossScaleUpdateCell | None:
        """The Cell that updates the scale within a step, or None if overflow is not checked."""
        return None


class FixedLossScaleManager(LossScaleManager):
    """Without `drop_overflow_update`, the optimizer's own `loss_scale` must undo the scale."""

    def __init__(self, loss_scale: float = 128.0, drop_overflow_update: bool = True) -> None:
        if loss_scale < 1:
            raise ValueError(f"loss_scale must be at least 1, got {loss_scale}")
        self._scale, self._drops = loss_scale, drop_overflow_update

    def get_drop_overflow_update(self) -> bool:
        return self._drops

    def get_update_cell(self) -> FixedLossScaleUpdateCell | None:
        return FixedLossScaleUpdateCell(self._scale) if self._drops else None


class DynamicLossScaleManager(LossScaleManager):
    """Divides the scale on overflow, and multiplies it after `scale_window` steps without one."""

    def __init__(
        self, init_loss_scale: float = 2**24, scale_factor: float = 2, scale_window: int = 2000
    ) -> None:
        if init_loss_scale < 1 or scale_factor <= 0 or scale_window < 1:
            raise ValueError(
                "init_loss_scale and scale_window must be at least 1, and scale_factor positive"
            )
        self._scale = init_loss_scale
        self.scale_factor, self.scale_window = scale_factor, scale_window
        self._good_steps = 0

    def update_loss_scale(self, overflow: bool) -> None:
        self._good_steps = 0 if overflow else self._good_steps + 1
        if overflow:
            self._scale = max(self._scale / self.scale_factor, 1)
        elif self._good_steps % self.scale_window == 0:
            self._scale *= self.scale_factor

    def get_update_cell(self) -> DynamicLossScaleUpdateCell:
        return DynamicLossScaleUpdateCell(self._scale, self.scale_factor, self.scale_window)

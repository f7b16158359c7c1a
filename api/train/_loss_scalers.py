"""Loss scaling for training steps that a program writes itself."""

from typing import Any

from msir.common import Parameter, Tensor, float32, int32
from msir.runtime.functions.arithmetic import maximum, where
from msir.runtime.state import Versioned
from msir.runtime.tensor.trees import map_tensors

__all__ = ["DynamicLossScaler", "LossScaler", "StaticLossScaler"]


class LossScaler(Versioned):
    """A subclass multiplies in `scale`, divides in `unscale`, and updates its factor in `adjust`."""

    def scale(self, inputs: Any) -> Any:
        raise NotImplementedError

    def unscale(self, inputs: Any) -> Any:
        raise NotImplementedError

    def adjust(self, grads_finite: Any) -> Any:
        raise NotImplementedError


class _Scaler(LossScaler):
    def __init__(self, scale_value: float) -> None:
        if not isinstance(scale_value, int | float):
            raise TypeError(f"scale_value must be a number, got {type(scale_value).__name__}")
        if scale_value < 1:
            raise ValueError(f"scale_value must be at least 1, got {scale_value}")
        self.scale_value = Parameter(Tensor(scale_value, float32), "scale_value", False)

    def scale(self, inputs: Any) -> Any:
        return map_tensors(lambda x: (x * self.scale_value).astype(x.dtype), inputs)

    def unscale(self, inputs: Any) -> Any:
        return map_tensors(lambda x: (x / self.scale_value).astype(x.dtype), inputs)


class StaticLossScaler(_Scaler):
    def adjust(self, grads_finite: Any) -> bool:
        return False


class DynamicLossScaler(_Scaler):
    """Divides the scale on overflow, and multiplies it after `scale_window` steps without one."""

    def __init__(self, scale_value: float, scale_factor: float, scale_window: int) -> None:
        super().__init__(scale_value)
        if scale_factor <= 0 or scale_window < 1:
            raise ValueError(
                f"scale_factor and scale_window must be positive, got {scale_factor} and {scale_window}"
            )
        self.scale_factor, self.scale_window = scale_factor, scale_window
        self.counter = Parameter(Tensor(0, int32), "counter", False)

    def adjust(self, grads_finite: Any) -> bool:
        scale, is_finite = self.scale_value, Tensor(grads_finite).all()
        count = where(is_finite, (self.counter + 1) % self.scale_window, 0)
        raised = scale * self.scale_factor
        kept = where((count == 0) & (raised < float("inf")), raised, scale)
        scale.set_data(where(is_finite, kept, maximum(scale / self.scale_factor, 1.0)))
        self.counter.set_data(count)
        return True

"""Where a Tensor is. Each is in the host's memory, and has its value from the start."""

from typing import Generic

from msir.runtime.tensor.methods import TensorT


class DeviceMethods(Generic[TensorT]):
    device = "CPU"
    has_init = False
    init = None
    is_meta = False

    def data_sync(self, need_wait: bool = True) -> None:
        """Every operation has finished when it returns, so there is nothing to wait for."""

    def flush_from_cache(self) -> None:
        """No Tensor is cached on a device, so there is nothing to write back."""

    def is_pinned(self) -> bool:
        return False

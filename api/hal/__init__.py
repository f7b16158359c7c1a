"""Questions about devices. The only one is the CPU."""

from msir import context
from msir.hal import runtime
from msir.hal.runtime import *

__all__ = ["device_count", "get_device_name", "is_available", "is_initialized"]
__all__ += runtime.__all__


def is_available(device_target: str) -> bool:
    return context._checked_device(device_target) == "CPU"


is_initialized = is_available


def device_count(device_target: str | None = None) -> int:
    return int(is_available(device_target or "CPU"))


def get_device_name(device_id: int, device_target: str | None = None) -> str:
    if not 0 <= device_id < device_count(device_target):
        raise ValueError(f"there is no {device_target or 'CPU'} device {device_id}")
    return "CPU"

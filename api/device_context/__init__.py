"""The settings of each kind of device. They are those of `set_context`, and change no result."""

from msir.device_context import ascend, cpu, gpu

__all__ = ["ascend", "cpu", "gpu"]

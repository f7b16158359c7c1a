"""When a profiler records, and the options that programs pass to it."""

from dataclasses import KW_ONLY, dataclass
from enum import Enum
from typing import Any

__all__ = [
    "AicoreMetrics", "ExportType", "HostSystem", "ProfilerAction", "ProfilerActivity",
    "ProfilerLevel", "schedule",
]  # fmt: skip


class ProfilerAction(Enum):
    NONE = 0
    WARM_UP = 1
    RECORD = 2
    RECORD_AND_SAVE = 3


@dataclass(frozen=True)
class schedule:
    """After `skip_first` steps come `repeat` cycles, or endless ones for 0. Each cycle waits, warms
    up, and records its `active` steps.
    """

    _: KW_ONLY
    wait: int
    active: int
    warmup: int = 0
    repeat: int = 0
    skip_first: int = 0

    def __post_init__(self) -> None:
        if self.active < 1 or min(self.wait, self.warmup, self.repeat, self.skip_first) < 0:
            raise ValueError(f"active must be positive and the others not negative, got {self}")

    def __call__(self, step: int) -> ProfilerAction:
        length = self.wait + self.warmup + self.active
        cycle, at = divmod(step - self.skip_first, length)
        if cycle < 0 or 0 < self.repeat <= cycle or at < self.wait:
            return ProfilerAction.NONE
        if at < self.wait + self.warmup:
            return ProfilerAction.WARM_UP
        return ProfilerAction.RECORD if at < length - 1 else ProfilerAction.RECORD_AND_SAVE


class ProfilerActivity(Enum):
    """All work runs on the CPU, and is recorded whichever of these is asked for."""

    NPU, GPU, CPU = "NPU", "GPU", "CPU"


class ProfilerLevel(Enum):
    LevelNone, Level0, Level1, Level2 = "LevelNone", "Level0", "Level1", "Level2"


class AicoreMetrics(Enum):
    PipeUtilization = "PipeUtilization"
    ArithmeticUtilization = "ArithmeticUtilization"
    Memory, MemoryL0, MemoryUB, MemoryAccess = "Memory", "MemoryL0", "MemoryUB", "MemoryAccess"
    ResourceConflictRatio = "ResourceConflictRatio"
    L2Cache = "L2Cache"
    AiCoreNone = "None"


class ExportType(Enum):
    Db, Text = "db", "text"


class HostSystem(Enum):
    CPU, MEM, DISK, NETWORK, OSRT = "cpu", "mem", "disk", "network", "osrt"


class _ExperimentalConfig:
    """Options for an Ascend's counters. The profiler warns of each that it cannot honour."""

    def __init__(
        self,
        profiler_level: ProfilerLevel = ProfilerLevel.Level0,
        aic_metrics: AicoreMetrics = AicoreMetrics.AiCoreNone,
        **options: Any,
    ) -> None:
        self.options = {"profiler_level": profiler_level, "aic_metrics": aic_metrics, **options}

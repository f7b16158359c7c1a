"""The machine that code is made for."""

import os
from functools import cache
from typing import NamedTuple


class Vectors(NamedTuple):
    """The SIMD registers that schedules and code are made for."""

    bits: int
    registers: int

    def lanes(self, element_bits: int) -> int:
        """Narrow elements get no more lanes than float32, with which they often mix."""
        return self.bits // max(element_bits, 32)

    @property
    def has_fma(self) -> bool:
        """Only SSE lacks it. A wrong guess would cost speed alone, as LLVM then calls `fmaf`."""
        return self.bits > 128 or self.registers > 16


class Machine(NamedTuple):
    triple: str
    cpu: str
    features: str

    @property
    def vectors(self) -> Vectors:
        features = self.features.split(",")
        if "+avx512f" in features:
            return Vectors(512, 32)
        if "+avx2" in features:
            return Vectors(256, 16)
        return Vectors(128, 16 if self.triple.startswith("x86") else 32)


@cache
def host() -> Machine:
    from llvmlite import binding

    return Machine(
        binding.get_process_triple(),
        binding.get_host_cpu_name(),
        binding.get_host_cpu_features().flatten(),
    )


def thread_count() -> int:
    """`MSIR_NUM_THREADS`, or else the CPUs that this process may use."""
    setting = os.environ.get("MSIR_NUM_THREADS")
    if not setting:
        return (
            len(os.sched_getaffinity(0))
            if hasattr(os, "sched_getaffinity")
            else os.cpu_count() or 1
        )
    if not setting.isdecimal() or not 1 <= int(setting) <= 1024:
        raise ValueError(f"MSIR_NUM_THREADS must be a number from 1 to 1024, got {setting!r}")
    return int(setting)

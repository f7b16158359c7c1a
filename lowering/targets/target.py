"""The machine that code is made for."""

from typing import NamedTuple

from msir.runtime.execution.machine import Machine, host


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


def host_vectors() -> Vectors:
    return vectors_of(host())


def vectors_of(machine: Machine) -> Vectors:
    features = machine.features.split(",")
    if "+avx512f" in features:
        return Vectors(512, 32)
    if "+avx2" in features:
        return Vectors(256, 16)
    return Vectors(128, 16 if machine.triple.startswith("x86") else 32)

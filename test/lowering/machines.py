"""A processor for each width and kind of vectors."""

from msir.runtime.execution.machine import Machine

MACHINES = [
    Machine("x86_64-unknown-linux-gnu", "x86-64", "+sse2"),
    Machine("x86_64-unknown-linux-gnu", "haswell", "+avx2,+fma"),
    Machine("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx512f"),
    Machine("aarch64-unknown-linux-gnu", "generic", "+neon"),
]

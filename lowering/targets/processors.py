"""The processors that `ms-compile` writes code for, and how that code recognises them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from msir.dialects.diagnostics import hint, unknown_name
from msir.lowering.targets.target import Target, target_of, with_host_caches
from msir.runtime.execution.machine import Machine, host

FLAG_WORDS = 6


class Architecture(NamedTuple):
    """Code uses no extension beyond `flags`, so `NAME_open` can test for all that it needs."""

    name: str
    baseline: str
    """LLVM's name for the oldest processor."""
    flags: Mapping[str, Sequence[tuple[int, int]]]
    """For each extension, the words and bits of `msir_processor_flags` that must be set."""
    processors: Mapping[str, str]
    """The extensions of each, with spaces between them."""
    usual: Sequence[str]
    """The variants of a model by default, from the best."""
    for_bytes: str
    """The variant that comes ahead of those, if the model has 8-bit integers."""

    @property
    def triple(self) -> str:
        return f"{self.name}-unknown-linux-gnu"


class Processor(NamedTuple):
    machine: Machine
    target: Target
    masks: Mapping[int, int]
    """The bits that it needs in each word of flags."""


_V2 = "sse3 ssse3 sse4.1 sse4.2 popcnt"
_V3 = f"{_V2} avx avx2 fma f16c bmi bmi2"
_V4 = f"{_V3} avx512f avx512dq avx512bw avx512vl"
_VNNI = f"{_V4} avx512vnni"

X86_64 = Architecture(
    "x86_64",
    "x86-64",
    {
        "sse3": [(0, 0)],
        "ssse3": [(0, 9)],
        "fma": [(0, 12)],
        "sse4.1": [(0, 19)],
        "sse4.2": [(0, 20)],
        "popcnt": [(0, 23)],
        # Word 5 says which registers the operating system saves.
        "avx": [(0, 28), (5, 1), (5, 2)],
        "f16c": [(0, 29)],
        "sse4a": [(1, 6)],
        "bmi": [(2, 3)],
        "avx2": [(2, 5)],
        "bmi2": [(2, 8)],
        "avx512f": [(2, 16), (5, 5), (5, 6), (5, 7)],
        "avx512dq": [(2, 17)],
        "avx512bw": [(2, 30)],
        "avx512vl": [(2, 31)],
        "avx512vnni": [(3, 11)],
        "avxvnni": [(4, 4)],
        "avx512bf16": [(4, 5)],
    },
    {
        "x86-64": "",
        "x86-64-v2": _V2,
        **dict.fromkeys(["x86-64-v3", "haswell", "broadwell", "skylake"], _V3),
        **dict.fromkeys(["znver1", "znver2", "znver3"], _V3),
        "alderlake": f"{_V3} avxvnni",
        **dict.fromkeys(["x86-64-v4", "skylake-avx512"], _V4),
        **dict.fromkeys(["cascadelake", "icelake-server", "sapphirerapids"], _VNNI),
        **dict.fromkeys(["znver4", "znver5"], f"{_VNNI} avx512bf16 sse4a"),
    },
    ("x86-64-v4", "x86-64-v3"),
    "cascadelake",
)

AARCH64 = Architecture(
    "aarch64",
    "generic",
    {"neon": [(0, 1)], "dotprod": [(0, 20)], "i8mm": [(1, 13)], "bf16": [(1, 14)]},
    {
        **dict.fromkeys(["generic", "cortex-a53", "cortex-a72"], "neon"),
        **dict.fromkeys(["cortex-a76", "neoverse-n1"], "neon dotprod"),
        **dict.fromkeys(["neoverse-v1", "neoverse-n2", "neoverse-v2"], "neon dotprod i8mm bf16"),
    },
    ("generic",),
    "neoverse-n1",
)

_SMALL_L2_BYTES = 512 << 10
"""Most x86 processors without AVX-512 have no more, and a schedule for less costs little."""


def architecture_of(triple: str | None) -> Architecture:
    """That of a triple such as `aarch64-linux-gnu`, or of this machine."""
    own = host().triple.partition("-")[0].replace("arm64", "aarch64")
    name, *system = (triple or f"{own}-linux-gnu").split("-")
    found = {each.name: each for each in (X86_64, AARCH64)}.get(name)
    if found is None or "linux" not in system:
        error = ValueError(f"there is no target {triple or own!r}")
        raise hint(error, "the targets are x86_64-linux-gnu and aarch64-linux-gnu")
    if found is X86_64 and own != found.name:
        raise ValueError("LLVM assembles the test of an x86-64 processor only on such a machine")
    return found


def processor_named(name: str, architecture: Architecture) -> Processor:
    """`name` may be "native", for this machine with its caches."""
    if name == "native":
        if architecture is not architecture_of(None):
            raise ValueError(f"this machine is no {architecture.name}, so name the processor")
        present = host().features.split(",")
        extensions = [each for each in architecture.flags if f"+{each}" in present]
    elif name in architecture.processors:
        extensions = architecture.processors[name].split()
    else:
        raise unknown_name(f"the target {architecture.name}", name, architecture.processors)
    cpu = host().cpu if name == "native" else name
    machine = Machine(architecture.triple, cpu, ",".join(f"+{each}" for each in extensions))
    masks = defaultdict[int, int](int)
    for word, bit in (flag for each in extensions for flag in architecture.flags[each]):
        masks[word] |= 1 << bit
    target = target_of(machine)
    if name == "native":
        target = with_host_caches(target)
    elif target.bits == 256:
        target = replace(target, l2_bytes=_SMALL_L2_BYTES)
    return Processor(machine, target, masks)

"""What a shipped model takes, keeps and gives."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msir.dialects.dtypes import Spec
from msir.lowering.targets.llvm.program import Program
from msir.lowering.targets.processors import Processor


class Port(NamedTuple):
    name: str
    spec: Spec
    position: int
    """Its place among the arguments, or among the results, of the entry function."""


class Stored(NamedTuple):
    """An argument whose value, or first value, is in the weights file."""

    position: int
    offset: int
    spec: Spec
    successor: int | None
    """For state, the result that is its next value."""


class Interface(NamedTuple):
    prefix: str
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    stored: Mapping[str, Stored]
    file_bytes: int
    fingerprint: bytes
    """Text in the weights file that no other model's file has."""
    fingerprint_offset: int

    @property
    def state(self) -> dict[str, Stored]:
        return {name: each for name, each in self.stored.items() if each.successor is not None}

    @property
    def result_count(self) -> int:
        return len(self.outputs) + len(self.state)


class Variant(NamedTuple):
    name: str
    """It ends the names of this variant's functions."""
    processor: Processor
    program: Program

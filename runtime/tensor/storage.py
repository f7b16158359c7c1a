"""What a Tensor holds: its elements, their type, and the version that names their value."""

import numpy as np
from xdsl.ir import SSAValue

from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import Array, Spec, spec_of, spec_of_array
from msir.runtime.execution.memory import Buffer, new_version

Contents = Array | SSAValue


class Storage:
    """A mutable slot for immutable contents: a NumPy array, or an SSA value while compiling.

    Two Storages with one `version` hold the same value, and the tape takes them for the same
    variable. Whatever is derived from elements, such as a packed weight, is keyed by the version.
    """

    __slots__ = ("_buffer", "contents", "spec", "version")

    def __init__(self, contents: Contents) -> None:
        self.contents = contents
        self.spec = spec_of_contents(contents)
        self.version = new_version()
        self._buffer: Buffer | None = None

    @classmethod
    def over(cls, buffer: Buffer, spec: Spec) -> "Storage":
        """A result of compiled code, whose type is known."""
        storage = cls.__new__(cls)
        storage.contents, storage.spec = buffer.array, spec
        storage.version, storage._buffer = buffer.version, buffer
        return storage

    def copy(self) -> "Storage":
        """The same value in a slot of its own."""
        twin = Storage.__new__(Storage)
        twin.assign(self)
        return twin

    def assign(self, source: "Storage") -> None:
        self.contents, self.spec, self.version = source.contents, source.spec, source.version
        self._buffer = source._buffer

    def buffer(self) -> Buffer:
        """The elements as compiled code takes them: in row-major order, at a fixed `address`."""
        buffer = self._buffer
        if buffer is None or buffer.version != self.version:
            array = self.contents
            if not isinstance(array, np.ndarray):
                raise left_over()
            buffer = self._buffer = Buffer.of(array, self.version)
            # A dense copy replaces a strided array, unless another thread has written meanwhile.
            if self.contents is array:
                self.contents = buffer.array
        return buffer

    @property
    def address(self) -> int:
        return self.buffer().address


def left_over() -> RuntimeError:
    return refusal(
        RuntimeError("this Tensor was left over from compiling a graph, and has no value")
    )


def spec_of_contents(contents: Contents) -> Spec:
    return spec_of_array(contents) if isinstance(contents, np.ndarray) else spec_of(contents.type)

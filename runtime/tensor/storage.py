"""What a Tensor holds: its elements, their type, and the version that names their value."""

import itertools

import numpy as np
from xdsl.ir import SSAValue

from msir.dialects.dtypes import Array, Spec, spec_of, spec_of_array

Contents = Array | SSAValue

_versions = itertools.count()


class Storage:
    """A mutable slot for immutable contents: a NumPy array, or an SSA value while compiling.

    Two Storages with one `version` hold the same value, and the tape takes them for the same
    variable. Whatever is derived from elements, such as a packed weight, is keyed by the version.
    """

    __slots__ = ("contents", "spec", "version")

    def __init__(self, contents: Contents) -> None:
        self.contents = contents
        self.spec = spec_of_contents(contents)
        self.version = next(_versions)

    def copy(self) -> "Storage":
        """The same value in a slot of its own."""
        twin = Storage.__new__(Storage)
        twin.assign(self)
        return twin

    def assign(self, source: "Storage") -> None:
        self.contents, self.spec, self.version = source.contents, source.spec, source.version

    def dense(self) -> Array:
        """The elements in row-major order. They stay so, or every call would copy them again."""
        array = self.contents
        assert isinstance(array, np.ndarray)
        if not array.flags.c_contiguous:
            array = self.contents = np.asarray(array, order="C")
        return array

    @property
    def address(self) -> int:
        """Where the elements start, in row-major order."""
        return self.dense().ctypes.data


def spec_of_contents(contents: Contents) -> Spec:
    return spec_of_array(contents) if isinstance(contents, np.ndarray) else spec_of(contents.type)

"""What a Tensor holds: its elements, their type, and the version that names their value."""

import weakref
from collections.abc import Callable, Container, Iterable
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import Array, Shape, Spec, spec_of, spec_of_array
from msir.runtime.execution.copying import copied
from msir.runtime.execution.memory import Buffer, new_version

Contents = Array | SSAValue

_new = object.__new__
_SMALL_PART = 8
"""A part is copied if the whole is this many times as large, so that the whole stays writable."""


class Storage:
    """A mutable slot for a NumPy array, or for an SSA value while compiling.

    Two Storages with one `version` hold the same value, and whatever is derived from elements,
    such as a packed weight, is keyed by it. `contents` never changes once it has been handed out.

    | State     | `_memory` | `_contents`         | A write                   |
    |-----------|-----------|---------------------|---------------------------|
    | Frozen    | None      | The value           | Copies, and is exclusive  |
    | Exclusive | The value | None                | Is in place               |
    | Shared    | The value | A snapshot, or None | Is in place, or NumPy's   |

    Taking `contents` freezes an exclusive Storage. NumPy's writes cannot be intercepted, so shared
    memory is compared with its snapshot whenever its contents or its version is asked for.
    """

    __slots__ = (
        "_buffer", "_contents", "_lease", "_memory", "_variable", "_version", "has_views",
        "is_volatile", "spec", "was_read",
    )  # fmt: skip

    _contents: Any
    _lease: Callable[[], object] | None
    """For shared memory, a reference that gives None once NumPy has let go of it."""
    is_volatile: bool
    """Whether the value has been seen to change without a write to this Storage."""
    was_read: bool
    """Whether the value has been read since the last write."""

    def __init__(self, contents: Contents) -> None:
        self._start(spec_of_contents(contents), contents, None, new_version())

    def _start(self, spec: Spec, contents: Any, memory: Array | None, version: int) -> None:
        self.spec = spec
        self._contents = contents
        self._memory = memory
        self._version = self._variable = version
        self._buffer: Buffer | None = None
        self._lease = None
        self.has_views = self.is_volatile = self.was_read = False

    @staticmethod
    def sharing(array: Array) -> "Storage":
        """Takes a writable, row-major array that its owner may go on using."""
        storage = owning(array.view(np.ndarray), spec_of_array(array))
        storage._lease = lambda: array
        return storage

    @staticmethod
    def over(buffer: Buffer, spec: Spec) -> "Storage":
        """A result of compiled code, whose type is known."""
        storage = _new(Storage)
        storage._start(spec, None, buffer.array, buffer.version)
        storage._buffer = buffer
        return storage

    @property
    def contents(self) -> Contents:
        self.was_read = True
        if self._memory is not None:
            self._settle()
        contents: Contents = self._contents
        return contents

    @property
    def staged(self) -> SSAValue | None:
        """The SSA value that it holds, if any. Unlike `contents`, this does not count as a read."""
        is_staged = type(self) is Storage and isinstance(self._contents, SSAValue)
        return self._contents if is_staged else None

    @property
    def version(self) -> int:
        if self._lease is not None:
            self._settle()
        return self._version

    @property
    def variable(self) -> int:
        """The name of the value on the tape. Unlike `version`, it survives NumPy's writes."""
        return self._variable

    @property
    def root(self) -> "Storage":
        """The Storage that holds the elements, which for a view is its base."""
        return self

    @property
    def is_whole(self) -> bool:
        """Whether this shows all of `root`, as it is."""
        return True

    @property
    def strides(self) -> Shape | None:
        """The step along each axis in elements, or None if the order is row-major."""
        return None

    @property
    def is_shared(self) -> bool:
        return self._lease is not None and self._lease() is not None

    @property
    def is_frozen(self) -> bool:
        return self.root._memory is None

    @property
    def is_aliased(self) -> bool:
        """Whether a view or a NumPy array may show the same elements."""
        return self.has_views or self.is_shared

    def _settle(self) -> None:
        memory, snapshot = self._memory, self._contents
        if memory is None:
            return
        if self._lease is None:
            self._contents, self._memory = memory if snapshot is None else snapshot, None
            return
        is_shared = self.is_shared
        if snapshot is None or not same_bits(snapshot, memory):
            self.is_volatile |= snapshot is not None
            snapshot, self._version = None, new_version()
        if snapshot is None:
            self._contents = copied(memory) if is_shared else memory
        if not is_shared:
            self._memory = self._lease = None

    def peek(self) -> Contents:
        """The elements, for a reader that keeps no reference to them."""
        self.was_read = True
        memory = self._memory
        contents: Contents = self._contents if memory is None else memory
        return contents

    def array(self) -> Array:
        """As `peek`, outside any graph."""
        self.was_read = True
        array = self._memory
        if array is None and not isinstance(array := self._contents, np.ndarray):
            raise left_over()
        return array

    def check_has_value(self) -> None:
        self.array()

    def borrow(self) -> Buffer | None:
        """As `buffer`, for a reader that keeps nothing. It is None unless the order is row-major."""
        buffer = self._buffer
        if buffer is not None and self._lease is None and buffer.version == self._version:
            self.was_read = True
            return buffer
        array = self.array()
        if not array.flags.c_contiguous:
            return None
        buffer = Buffer.of(array, self._version)
        if self._lease is None:
            self._buffer = buffer
        return buffer

    def part(self, select: Callable[[Array], Array]) -> Array:
        """What `select` takes from the elements, as an array that never changes."""
        memory = self._memory
        if memory is not None and is_small_part(piece := select(memory), memory):
            return piece.copy()
        return select(as_array(self.contents))

    def writable(self) -> Array:
        """The elements under a new version, for a write that the caller makes at once."""
        memory = self._memory
        if memory is None:
            memory = self._memory = copied(as_array(self._contents))
        self._contents = self._buffer = None
        self._version = self._variable = new_version()
        self.was_read = False
        return memory

    def share(self) -> Array:
        """A NumPy array over the elements, which stay shared until it and its views are dropped."""
        self.was_read = True
        if self._memory is None:
            self._memory = copied(as_array(self._contents))
        lease = self._lease and self._lease()
        if lease is None:
            lease = _Lease(self._memory)
            self._lease = weakref.ref(lease)
        return np.asarray(lease).view()

    def copy(self) -> "Storage":
        """The same value in a slot of its own."""
        twin = _new(Storage)
        twin._start(self.spec, self.contents, None, self._version)
        twin._variable, twin._buffer = self._variable, self._buffer
        return twin

    def assign(self, source: "Storage") -> None:
        contents = source.contents
        if self._memory is not None and self.is_shared:
            self._memory[...] = contents
        else:
            self._memory = self._lease = None
        self._contents, self._version = contents, source._version
        self._variable, self._buffer, self.was_read = source._variable, source._buffer, False

    def take(self, source: "Storage") -> None:
        """As `assign`, from a result that nothing else will use, so that this stays exclusive."""
        if source._memory is None or self.root is not self or self.is_shared:
            return self.assign(source)
        self._memory, self._contents, self._lease = source._memory, None, None
        self._version, self._variable = source._version, source._variable
        self._buffer, self.was_read = source._buffer, False

    def donate(self) -> Buffer | None:
        """Exclusive memory under a new version, for compiled code that may write it."""
        memory, known = self._memory, self._buffer
        if memory is None or self.is_shared:
            return None
        self._contents = self._lease = None
        self._version = version = new_version()
        is_known = known is not None and known.array is memory
        self._buffer = Buffer(
            memory, known.address if known and is_known else memory.ctypes.data, version
        )
        return self._buffer

    def mark_written(self) -> None:
        """Note that the code to which this was donated has written it."""
        self._variable, self.was_read = self._version, False

    def become_new_variable(self) -> None:
        """Keep the value, under a name that no tape tracks."""
        self._variable = new_version()

    def retire(self) -> None:
        """Take a new version, which breaks the guards that knew this as a Tensor's Storage."""
        self._version = new_version()

    def buffer(self) -> Buffer:
        """The elements as compiled code takes them: in row-major order, at a fixed `address`."""
        if self._memory is not None:
            self._settle()
        array, buffer, self.was_read = self._contents, self._buffer, True
        if buffer is None or buffer.version != self._version:
            buffer = self._buffer = Buffer.of(as_array(array), self._version)
            # A dense copy replaces a strided array, unless another thread has written meanwhile.
            if self._contents is array:
                self._contents = buffer.array
        return buffer

    def make_dense(self) -> None:
        if not as_array(self.peek()).flags.c_contiguous:
            self.buffer()

    @property
    def address(self) -> int:
        return self.buffer().address


def buffers_of(storages: Iterable[Storage], unversioned: Container[int] = ()) -> list[Buffer]:
    """The `buffer` of each. Most of a network's weights are as the last call left them.

    Nothing lasting is derived from those at the `unversioned` positions, so they need no snapshot.
    """
    return [
        known
        if type(storage) is Storage
        and storage.was_read
        and storage._memory is None
        and (known := storage._buffer) is not None
        and known.version == storage._version
        else (storage._lease and at in unversioned and storage.borrow()) or storage.buffer()
        for at, storage in enumerate(storages)
    ]


def owning(array: Array, spec: Spec) -> Storage:
    """Takes a writable, row-major array to which nothing else refers."""
    storage = _new(Storage)
    storage._start(spec, None, array, new_version())
    return storage


def frozen(array: Array, spec: Spec) -> Storage:
    """Takes an array that never changes."""
    storage = _new(Storage)
    storage._start(spec, array, None, new_version())
    return storage


class _Lease:
    """The base of the arrays that NumPy gets, so it lives exactly as long as the last of them."""

    def __init__(self, memory: Array) -> None:
        self._memory = memory
        self.__array_interface__ = memory.__array_interface__


def apart_from(target: Array, source: Array) -> Array:
    """`source`, or a copy if writing `target` could change it.

    NumPy does not see to this for vectors whose strides differ, such as a row and a column.
    """
    return source.copy() if np.may_share_memory(target, source) else source


def is_small_part(part: Array | Spec, whole: Array | Spec) -> bool:
    return part.size * _SMALL_PART <= whole.size


def same_bits(a: Array, b: Array) -> bool:
    """Unlike `==`, this takes a NaN for itself, and tells -0.0 from 0.0."""
    word = f"u{min(a.itemsize, 8)}"
    return np.array_equal(np.ascontiguousarray(a).view(word), np.ascontiguousarray(b).view(word))


def as_array(contents: Contents) -> Array:
    if not isinstance(contents, np.ndarray):
        raise left_over()
    return contents


def left_over() -> RuntimeError:
    return refusal(
        RuntimeError("this Tensor was left over from compiling a graph, and has no value")
    )


def spec_of_contents(contents: Contents) -> Spec:
    return spec_of_array(contents) if isinstance(contents, np.ndarray) else spec_of(contents.type)

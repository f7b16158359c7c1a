"""Views: Tensors that show, and write, the elements of another.

In eager mode a view's Storage refers to that of its base. In a graph, the evaluator keeps track.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from msir.dialects.dtypes import Array, Shape, Spec
from msir.runtime import compat
from msir.runtime.compat import Feature
from msir.runtime.execution.copying import copied
from msir.runtime.execution.memory import Buffer, new_version
from msir.runtime.tensor import tape
from msir.runtime.tensor.core import Tensor, current_modes, over, storage_of
from msir.runtime.tensor.graph import building, current_graph
from msir.runtime.tensor.steps import Alias, Detach, Path, Reshape, Step, is_row_major
from msir.runtime.tensor.storage import Contents, Storage, apart_from, as_array, same_bits


class View(Storage):
    """The Storage of a view. Its contents are derived on demand, and again once the base changes."""

    __slots__ = ("_base", "_seen", "path")

    def __init__(self, base: Storage, path: Path) -> None:
        self._start(path.spec, None, None, -1)
        self._base, self.path, self._seen = base, path, -1
        self.has_views = base.has_views = True

    @property
    def contents(self) -> Contents:
        self._settle()
        return as_array(self._contents)

    @property
    def version(self) -> int:
        self._settle()
        return self._version

    @property
    def variable(self) -> int:
        if not tape.trackers(self._base):
            return -1
        self._settle()
        return self._variable

    @property
    def root(self) -> Storage:
        return self._base

    @property
    def is_whole(self) -> bool:
        return all(isinstance(step, Alias) for step in self.path.steps)

    @property
    def strides(self) -> Shape | None:
        return None if is_row_major(self.spec.shape, self.path.strides) else self.path.strides

    def _settle(self) -> None:
        base = self._base
        if tapes := tape.trackers(base):
            if self._seen != base.version or any(self._variable not in t.tracked for t in tapes):
                with building(None):
                    value = compat.requesting((), self.path.read, over(base))
                super().assign(storage_of(value))
                self._seen = base.version
        elif base.is_shared:
            # Comparing the part alone keeps a row of a large shared array cheap.
            part = self.peek()
            if self._contents is None or not same_bits(self._contents, part):
                self._renew(part.copy(), -1)
        elif self._seen != base.version:
            self._renew(base.part(self.path.of_array), base.version)

    def _renew(self, part: Array, seen: int) -> None:
        self.is_volatile = self._contents is not None
        self._contents, self._seen = part, seen
        self._version = self._variable = new_version()

    def buffer(self) -> Buffer:
        self._settle()
        return super().buffer()

    def peek(self) -> Array:
        return self.path.of_array(self._base.array())

    array = peek

    def borrow(self) -> Buffer | None:
        array = self.peek()
        return Buffer.of(array) if array.flags.c_contiguous else None

    def writable(self) -> Array:
        return self.path.of_array(self._base.writable())

    def share(self) -> Array:
        """A copy as in MindSpore, except of an alias of the whole base, such as `data`."""
        if self.is_whole:
            return self._base.share()
        return copied(self.peek())

    def assign(self, source: Storage) -> None:
        if tape.trackers(self._base) or tape.trackers(source):
            updated = self.path.write(over(self._base), over(source))
            self._base.assign(storage_of(updated))
        else:
            elements, target = as_array(source.peek()), self.writable()
            target[...] = apart_from(target, elements)

    def retire(self) -> None:
        self._contents, self._seen = None, -1


def rearranged(x: Tensor, step: Step) -> Tensor:
    """What `step` takes from `x`: a view if the program asks for one, and otherwise a value."""
    if not compat.is_requested(Feature.VIEWS):
        return step.read(x)
    if not compat.is_enabled(Feature.VIEWS):
        part = step.read(x)
        part._is_implicit_copy = True
        return part
    may_be_tracked = current_graph() is not None or tape.trackers(storage_of(x).root)
    if may_be_tracked and not current_modes().gradients:
        x = detached(x)
    return _view(x, step)


def detached(x: Tensor) -> Tensor:
    """`x.data`: a view under either setting, through which no gradient flows."""
    return _view(x, Detach())


def _view(x: Tensor, step: Step) -> Tensor:
    graph = current_graph()
    if graph is None:
        return view_of(x, step)
    part = step.read(x)
    graph.add_view(part, x, step)
    return part


def view_of(x: Tensor, step: Step) -> Tensor:
    """An eager view, or a value if the layout allows none."""
    storage = storage_of(x)
    base = storage.root
    path = _extended(storage.path if type(storage) is View else base.spec, step)
    if path is None:
        return compat.requesting((), step.read, x)
    if isinstance(step, Reshape):
        # NumPy would copy a strided base on every read.
        base.make_dense()
    return over(View(base, path))


@lru_cache(maxsize=4096)
def _extended(start: Path | Spec, step: Step) -> Path | None:
    return (Path.to_whole(start) if isinstance(start, Spec) else start).then(step)


def is_view(tensor: Tensor) -> bool:
    graph = current_graph()
    return isinstance(storage_of(tensor), View) or (graph is not None and graph.is_view(tensor))


def can_write_in_place(target: Tensor, value: Tensor) -> bool:
    """Whether neither a graph nor a tape needs to see the write as an operator."""
    return current_graph() is None and not (
        tape.trackers(storage_of(target).root) or tape.trackers(storage_of(value).root)
    )


def overlaps(written: Sequence[Tensor], used: Sequence[Tensor]) -> bool:
    """Whether a Tensor of `written` has elements in common with another one of `used`."""
    targets = [storage for storage in map(storage_of, written) if storage.is_aliased]
    if not targets:
        return False
    others = [storage for storage in map(storage_of, used) if storage.is_aliased]
    return any(a is not b and _overlap(a, b) for a in targets for b in others)


def _overlap(a: Storage, b: Storage) -> bool:
    if a.root is not b.root and not (a.root.is_shared and b.root.is_shared):
        return False
    a.root.make_dense()
    return bool(np.shares_memory(as_array(a.peek()), as_array(b.peek())))

"""Calling object code through the C ABI."""

import ctypes
from collections import deque
from collections.abc import Sequence
from functools import partial
from itertools import starmap
from operator import call
from struct import Struct
from typing import Any

import numpy as np

from msir.dialects.diagnostics import refusal
from msir.runtime import platform
from msir.runtime.execution import abi, loader, machine
from msir.runtime.execution.host import PythonHost, services
from msir.runtime.execution.manifest import Image, Manifest
from msir.runtime.execution.memory import (
    Buffer,
    Layout,
    Pool,
    check_fits,
    heap,
    is_pooled,
    shared_taker,
)
from msir.runtime.execution.model import CompiledModel, Donations
from msir.runtime.execution.packs import Packed, PackedWeights, Table
from msir.runtime.execution.symbolic import SymbolicCalls
from msir.runtime.support import aligned_bytes


def check_supported() -> None:
    if not platform.HAS_POSIX_THREADS:
        raise refusal(
            NotImplementedError("the native back end needs POSIX threads, which this system lacks"),
            'use set_context(backend="numpy")',
        )


class _Context:
    """An execution context: the state of one call at a time."""

    def __init__(self, shared: abi.Host, manifest: Manifest) -> None:
        names = [*manifest.symbols.facts.symbols] if manifest.symbols else []
        dims = self.dims = (ctypes.c_int64 * (len(names) + 1))()
        self.host = PythonHost(shared, manifest.sites, lambda: dict(zip(names, dims)))
        self.workspace, self._size = 0, -1
        self.known: list[int] | None = None
        """What `dims` holds, if the code leaves that alone."""
        self.borrowed: Layout | None = None
        """The workspace that each call takes from the heap, if it does."""

    def reserve(self, size: int, borrows: bool) -> None:
        self.borrowed = None
        if borrows and is_pooled(size):
            check_fits(size, "this graph")
            self.borrowed = Layout((size,), np.dtype(np.uint8))
        elif size > self._size:
            check_fits(size, "this graph")
            self._memory = aligned_bytes(size)
            self.workspace, self._size = self._memory.ctypes.data, size


class NativeModel(CompiledModel):
    def __init__(self, image: Image) -> None:
        check_supported()
        manifest = self.manifest = image.manifest
        if manifest.machine != machine.host():
            raise ValueError(f"this code is for another processor: {manifest.machine.cpu}")
        super().__init__(manifest.arguments)
        self._library = loader.link(image.code, (abi.PREPARE, abi.WORKSPACE_BYTES, abi.RUN))
        self._prepare = abi.Prepare(self._library[abi.PREPARE])
        self._run = abi.Run(self._library[abi.RUN])
        self._workspace_bytes = abi.WorkspaceBytes(self._library[abi.WORKSPACE_BYTES])
        self._symbolic = manifest.symbols and SymbolicCalls(
            manifest.symbols, manifest.arguments, manifest.results, manifest.buffer_sizes
        )
        self.workspace_bytes: int = 0 if self._symbolic else self._workspace_bytes(None)
        """The size of the arena. With symbolic extents it is that of the latest call."""
        self._takers = [] if self._symbolic else [Pool(layout).take for layout in manifest.results]
        self._borrows = False
        outputs = 0 if self._symbolic else sum(layout.nbytes for layout in manifest.results)
        packs = sum(pack.nbytes for pack in manifest.packs)
        check_fits(self.workspace_bytes + outputs + packs, "this graph")
        self._services = services(manifest.uses_threads)
        self._packed = PackedWeights(manifest) if manifest.packs else None
        self._table = Struct(f"{len(manifest.arguments) + len(manifest.results)}P").pack
        self._idle: deque[_Context] = deque()
        self.aliases = {result: argument for result, argument in manifest.aliases}

    def borrow_memory(self) -> None:
        """Keep nothing large between calls, as befits one model of many. Call this before any run."""
        self._borrows = True
        if self._symbolic:
            self._symbolic.borrows = True
        else:
            self._takers = [*map(shared_taker, self.manifest.results)]

    def run_in_place(self, arguments: Sequence[Buffer], donations: Donations) -> list[Buffer]:
        return self.run(arguments, donations if donations.buffers else None)

    def run(self, arguments: Sequence[Buffer], donations: Donations | None = None) -> list[Buffer]:
        try:
            context = self._idle.pop()
        except IndexError:
            context = _Context(self._services, self.manifest)
            context.reserve(self.workspace_bytes, self._borrows)
        packed = None
        if self._packed is not None:
            packed = self._packed.find(arguments) or self._packed.make(
                arguments, partial(self._fill_packs, context.host)
            )
        given = donations.buffers if donations else {}
        if self._symbolic:
            fill = partial(self._fill, context, packed, donations, arguments)
            results = self._symbolic.run(arguments, fill, given)
        else:
            results = (
                [given.get(at) or take() for at, take in enumerate(self._takers)]
                if given
                else [*map(call, self._takers)]
            )
            self._call(context, packed, donations, (*arguments, *results), None)
        self._idle.append(context)
        return results

    def _fill(
        self,
        context: _Context,
        packed: Packed | None,
        donations: Donations | None,
        arguments: Sequence[Buffer],
        dims: list[int],
        results: list[Buffer],
    ) -> int | None:
        if dims != context.known:
            context.dims[:] = [*dims, 0]
            self.workspace_bytes = size = self._workspace_bytes(context.dims)
            context.reserve(size, self._borrows)
        status = self._call(context, packed, donations, (*arguments, *results), context.dims)
        if self._symbolic and not self._symbolic.binds_data:
            context.known = dims
            return None
        *dims[:], outside = context.dims
        return outside if status else None

    def _call(
        self,
        context: _Context,
        packed: Packed | None,
        donations: Donations | None,
        buffers: Sequence[Buffer],
        dims: Any,
    ) -> int:
        # Unpacking an iterator resizes a tuple, which would grow CPython's free list in each call.
        table, host = self._table(*[buffer.address for buffer in buffers]), context.host
        borrowed = context.borrowed and heap.take(context.borrowed)
        workspace = context.workspace if borrowed is None else borrowed.address
        arguments = host.address, packed and packed.table, workspace, table, dims
        status: int = (
            self._run(*arguments) if donations is None else self._run_to_end(arguments, donations)
        )
        if status and status != abi.Status.OUT_OF_RANGE:
            host.raise_for(status)
        return status

    def _run_to_end(self, arguments: tuple[Any, ...], donations: Donations) -> int:
        """A Ctrl-C is raised as the code returns. If that has written in place, the call must go on."""
        statuses: list[int] = []
        try:
            # No Python runs between the call and the append, so the status cannot be lost.
            statuses.extend(starmap(self._run, [arguments]))
        except BaseException as error:
            if statuses != [abi.Status.OK]:
                raise
            donations.interruption = error
        return statuses[0]

    def _fill_packs(self, host: PythonHost, weights: Table, packs: Table) -> None:
        if status := self._prepare(host.address, weights, packs):
            host.raise_for(status)

"""Calling object code through the C ABI."""

from collections import deque
from collections.abc import Sequence
from functools import partial
from struct import Struct

from msir.dialects.diagnostics import refusal
from msir.runtime import platform
from msir.runtime.execution import abi, loader, machine
from msir.runtime.execution.host import PythonHost, services
from msir.runtime.execution.manifest import Image
from msir.runtime.execution.memory import Buffer, Pool, check_fits
from msir.runtime.execution.model import CompiledModel
from msir.runtime.execution.packs import PackedWeights, Table
from msir.runtime.support import aligned_bytes


def check_supported() -> None:
    if not platform.HAS_POSIX_THREADS:
        raise refusal(
            NotImplementedError("the native back end needs POSIX threads, which this system lacks"),
            'use set_context(backend="numpy")',
        )


class _Context:
    """An execution context: the state of one call at a time."""

    def __init__(self, host: PythonHost, workspace_bytes: int) -> None:
        self.host = host
        self._workspace = aligned_bytes(workspace_bytes)
        self.workspace: int = self._workspace.ctypes.data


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
        self.workspace_bytes: int = abi.WorkspaceBytes(self._library[abi.WORKSPACE_BYTES])(None)
        outputs = sum(layout.nbytes for layout in manifest.results)
        packs = sum(pack.nbytes for pack in manifest.packs)
        check_fits(self.workspace_bytes + outputs + packs, "this graph")
        self._services = services(manifest.uses_threads)
        self._pools = [Pool(layout) for layout in manifest.results]
        self._packed = PackedWeights(manifest) if manifest.packs else None
        self._table = Struct(f"{len(manifest.arguments) + len(manifest.results)}P").pack
        self._idle: deque[_Context] = deque()

    def run(self, arguments: Sequence[Buffer]) -> list[Buffer]:
        try:
            context = self._idle.pop()
        except IndexError:
            context = _Context(
                PythonHost(self._services, self.manifest.sites), self.workspace_bytes
            )
        host, packed = context.host, None
        if self._packed is not None:
            packed = self._packed.find(arguments) or self._packed.make(
                arguments, partial(self._fill_packs, host)
            )
        results = [pool.take() for pool in self._pools]
        table = self._table(*[buffer.address for buffer in (*arguments, *results)])
        status = self._run(host.address, packed and packed.table, context.workspace, table, None)
        if status:
            host.raise_for(status)
        self._idle.append(context)
        return results

    def _fill_packs(self, host: PythonHost, weights: Table, packs: Table) -> None:
        if status := self._prepare(host.address, weights, packs):
            host.raise_for(status)

"""From optimised `ge` to something that runs, by way of the code cache."""

import hashlib
import os
from collections.abc import Iterator
from functools import cache

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, ModuleOp
from xdsl.ir import Attribute, SSAValue

import msir.dialects
import msir.lowering
import msir.runtime
from msir.dialects import ge
from msir.dialects.locations import positions
from msir.lowering.driver import backends, passes
from msir.lowering.loop_passes.pipeline import schedule
from msir.lowering.targets import llvm as native
from msir.lowering.to_loop.conversion import ConvertGeToLoop
from msir.runtime.execution.workers import Executable
from msir.runtime.operators.indexing import SCATTERS


def make_executable(
    module: ModuleOp, backend: str, after: passes.Observer | None = None
) -> Executable:
    """This lowers `module` in place. Native code on disk saves all work beyond the core operators."""
    if backend != "native" or after is not None:
        return backends.load(
            passes.run([passes.for_backend(backend)], module, after=after), backend
        )
    remaining = passes.ToLoop().passes(module)
    for step in remaining:
        if isinstance(step, ConvertGeToLoop):
            rest = [step, *remaining, *schedule()]
            return native.load_cached(_fingerprint(module), lambda: passes.run(rest, module))  # noqa: B023
        # The module has been through `to-ge`.
        passes.run([] if isinstance(step, passes.ToGe) else [step], module)
    return native.load(passes.run([passes.ToNative()], module))


@cache
def _compiler_version() -> str:
    packages = (msir.dialects, msir.lowering, msir.runtime)
    return str(sorted(stamp for package in packages for stamp in _stamps(package.__path__[0])))


def _stamps(folder: str) -> Iterator[tuple[str, int, int]]:
    for entry in os.scandir(folder):
        if entry.name.endswith((".py", ".ll")):
            yield entry.name, entry.stat().st_size, entry.stat().st_mtime_ns
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _stamps(entry.path)


def _fingerprint(module: ModuleOp) -> str:
    """All that the code for `module` depends on. Printing it would take several times as long."""
    return hashlib.sha256(repr([_compiler_version(), *_facts(module)]).encode()).hexdigest()


def _facts(module: ModuleOp) -> Iterator[object]:
    numbers: dict[SSAValue, int] = {}
    texts: dict[int, object] = {}

    def text(attribute: Attribute) -> object:
        if id(attribute) not in texts:
            texts[id(attribute)] = (
                (text(attribute.type), attribute.data.data)
                if isinstance(attribute, DenseIntOrFPElementsAttr)
                else str(attribute)
            )
        return texts[id(attribute)]

    for op in module.walk():
        blocks = [block for region in op.regions for block in region.blocks]
        defined = [*op.results, *(argument for block in blocks for argument in block.args)]
        numbers.update(zip(defined, range(len(numbers), len(numbers) + len(defined))))
        yield (
            op.name,
            [numbers[value] for value in op.operands],
            [text(value.type) for value in defined],
            len(blocks),
        )
        yield [(name, text(value)) for name, value in (op.properties | op.attributes).items()]
        if isinstance(op, ge.Assert | ge.GatherNd) or type(op) in SCATTERS:
            yield positions(op.location)

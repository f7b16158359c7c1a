"""From optimised `ge` to something that runs, by way of the code cache."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cache, partial
from importlib.resources import files
from importlib.resources.abc import Traversable

import numpy as np
import xdsl
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, ModuleOp
from xdsl.ir import Attribute, SSAValue
from xdsl.passes import ModulePass

from msir.dialects import ge
from msir.dialects.locations import positions
from msir.lowering.driver import backends, passes, placement, progress
from msir.lowering.loop_passes.pipeline import schedule
from msir.lowering.targets import llvm as native
from msir.lowering.targets.target import Target, host_target
from msir.lowering.to_loop.conversion import ConvertGeToLoop
from msir.lowering.to_loop.own_kernels import has_own_kernel
from msir.runtime.execution.cache import cached_model
from msir.runtime.execution.manifest import Image
from msir.runtime.execution.model import Executable
from msir.runtime.execution.native import check_supported
from msir.runtime.operators.indexing import SCATTERS


@progress.shown("a graph")
def make_executable(
    module: ModuleOp,
    backend: str,
    after: passes.Observer | None = None,
    placed: Sequence[placement.Placed] = (),
) -> Executable:
    """This lowers `module` in place. Native code on disk saves all work beyond the core operators.

    `placed` are the user's passes on `loop`. No key could tell what they do, so they bypass the disk.
    So does an operator with a kernel of its own.
    """
    if backend != "native" or after is not None or placed:
        steps = [passes.ToLoop(guards=True), passes.for_backend(backend)]
        return backends.load(placement.run(steps, module, placed, after), backend)
    check_supported()
    remaining = passes.ToLoop(guards=True).passes(module)
    for step in remaining:
        if isinstance(step, ConvertGeToLoop):
            target = host_target()
            rest = [ConvertGeToLoop(outline=True), *remaining, *schedule(target)]
            if has_own_kernel(module):
                return native.load(passes.run(rest, module))
            return cached_model(_fingerprint(module, target), partial(_build, rest, module, target))
        # The module has been through `to-ge`.
        passes.run([] if isinstance(step, passes.ToGe) else [step], module)
    return native.load(passes.run([passes.ToNative()], module))


def _build(steps: Sequence[ModulePass], module: ModuleOp, target: Target) -> Image:
    passes.run(steps, module)
    progress.enter("machine code")
    return native.image_of(module, target)


@cache
def _compiler_version() -> str:
    """A digest of the compiler's source, and of the versions of the libraries that it runs on."""
    digest = hashlib.sha256(f"{xdsl.__version__} {np.__version__}".encode())
    for package in ("msir.dialects", "msir.lowering", "msir.runtime"):
        for file in _sources(files(package)):
            digest.update(file.name.encode() + hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


def _sources(folder: Traversable) -> Iterator[Traversable]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith((".py", ".ll")):
            yield entry
        elif entry.name.isidentifier() and entry.name != "__pycache__" and entry.is_dir():
            yield from _sources(entry)


def _fingerprint(module: ModuleOp, target: Target) -> str:
    """All that the code for `module` depends on. Printing it would take several times as long."""
    return hashlib.sha256(repr([_compiler_version(), target, *_facts(module)]).encode()).hexdigest()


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

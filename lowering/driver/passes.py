"""Every pass by name, and the pipelines that take IR from any stage to a later one."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.transforms.canonicalize import CanonicalizePass
from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination
from xdsl.utils.arg_spec import parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError

from msir.dialects import plugins, pyfront
from msir.dialects.diagnostics import closest, hint
from msir.dialects.signature import functions
from msir.dialects.symbolic import guarding
from msir.lowering.compiling import compiling
from msir.lowering.driver import progress
from msir.lowering.ge_passes.batch import Batch
from msir.lowering.ge_passes.batch_norm import FoldBatchNorm
from msir.lowering.ge_passes.bucket import BucketReductions
from msir.lowering.ge_passes.cancel import CancelReshapes
from msir.lowering.ge_passes.cse import EliminateCommonSubexpressions
from msir.lowering.ge_passes.dce import EliminateDeadCode
from msir.lowering.ge_passes.declare_symbols import DeclareSymbols, has_unknown_arguments
from msir.lowering.ge_passes.decompose import Decompose
from msir.lowering.ge_passes.differentiate import Differentiate
from msir.lowering.ge_passes.fold import FoldConstants
from msir.lowering.ge_passes.hoist import HoistInvariants
from msir.lowering.ge_passes.inline import Inline
from msir.lowering.ge_passes.insert_casts import InsertCasts
from msir.lowering.ge_passes.layout import PropagateLayout
from msir.lowering.ge_passes.log_softmax import StabilizeLogSoftmax
from msir.lowering.ge_passes.pdl import ApplyPdl
from msir.lowering.ge_passes.portable import CheckPortable
from msir.lowering.ge_passes.simplify import Simplify
from msir.lowering.ge_passes.specialize import InferShapes
from msir.lowering.ge_passes.tile_rows import TileRows
from msir.lowering.loop_passes import pipeline as loop_pipeline
from msir.lowering.loop_passes.target_pass import TargetPass
from msir.lowering.python.calls import simplifying_passes
from msir.lowering.python.conversion import ConvertPyfrontToGe, is_strict
from msir.lowering.python.desugar import Desugar
from msir.lowering.python.jumps import LowerJumps
from msir.lowering.python.strict import CheckStrict
from msir.lowering.to_loop.conversion import ConvertGeToLoop, is_on_tensors
from msir.runtime.tensor.graph import building

Observer = Callable[[ModulePass, ModuleOp], None]


class Pipeline(ModulePass):
    def passes(self, module: ModuleOp) -> Iterator[ModulePass]:
        """The passes to run. Each has run before the next is asked for."""
        raise NotImplementedError

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        run(self.passes(op), op, ctx)


def _is_ge(module: ModuleOp) -> bool:
    return any(map(is_on_tensors, functions(module)))


_CLEANUP = (FoldConstants(), Simplify(), EliminateCommonSubexpressions(), EliminateDeadCode())


@dataclass(frozen=True)
class ToGe(Pipeline):
    """Take IR as far as optimised `ge`."""

    name = "to-ge"

    strict: bool = False

    def passes(self, module: ModuleOp) -> Iterator[ModulePass]:
        if any(isinstance(op, pyfront.Entry) for op in module.ops):
            yield from simplifying_passes(self.strict or is_strict(module))
            yield ConvertPyfrontToGe(self.strict)
        if _is_ge(module):
            yield from (InferShapes(), Differentiate(), Inline(once=True), Batch())
            yield from (FoldBatchNorm(), StabilizeLogSoftmax(), CancelReshapes(), *_CLEANUP)


@dataclass(frozen=True)
class ToLoop(Pipeline):
    """Take IR as far as fused `loop` nests, which every back end runs."""

    name = "to-loop"

    guards: bool = False
    """Whether the caller compiles again for sizes that break a guard, so passes may add some."""

    def passes(self, module: ModuleOp) -> Iterator[ModulePass]:
        yield from (DeclareSymbols(), ToGe()) if has_unknown_arguments(module) else (ToGe(),)
        if _is_ge(module):
            yield BucketReductions()
            yield from (Decompose(), *_CLEANUP, TileRows(guards=self.guards), HoistInvariants())
            yield from (ConvertGeToLoop(), *loop_pipeline.simplifications())


@dataclass(frozen=True)
class ToNative(Pipeline, TargetPass):
    """Take IR as far as `loop` nests with a schedule and a memory plan."""

    name = "to-native"

    def passes(self, module: ModuleOp) -> Iterator[ModulePass]:
        yield from (ToLoop(), *loop_pipeline.schedule(self.target))


@dataclass(frozen=True)
class Canonicalize(Pipeline):
    """Fold constants, simplify and drop dead code, at any stage."""

    name = "canonicalize"

    def passes(self, module: ModuleOp) -> Iterator[ModulePass]:
        if _is_ge(module):
            yield from (FoldConstants(), Simplify(), CancelReshapes(), EliminateDeadCode())
        yield CanonicalizePass()


@dataclass(frozen=True)
class Cse(Pipeline):
    """Compute equal values once, at any stage."""

    name = "cse"

    def passes(self, module: ModuleOp) -> Iterator[ModulePass]:
        yield (
            EliminateCommonSubexpressions() if _is_ge(module) else CommonSubexpressionElimination()
        )


BUILT_IN: list[type[ModulePass]] = [
    Canonicalize,
    Cse,
    ToGe,
    ToLoop,
    ToNative,
    CheckStrict,
    Desugar,
    LowerJumps,
    ConvertPyfrontToGe,
    InsertCasts,
    DeclareSymbols,
    InferShapes,
    Differentiate,
    Batch,
    BucketReductions,
    Inline,
    FoldBatchNorm,
    StabilizeLogSoftmax,
    PropagateLayout,
    CancelReshapes,
    Decompose,
    FoldConstants,
    Simplify,
    EliminateCommonSubexpressions,
    EliminateDeadCode,
    TileRows,
    HoistInvariants,
    CheckPortable,
    ApplyPdl,
    ConvertGeToLoop,
    *(type(step) for step in (*loop_pipeline.simplifications(), *loop_pipeline.schedule())),
]
PASSES = {kind.name: kind for kind in BUILT_IN}


_PIPELINE_PART = re.compile(r'\{(?:"[^"]*"|[^}])*\}|\s*(?:([\w.]+)\s*\(|(\)))\s*|\s*(,)\s*')
_ANCHORS = ("builtin.module", "func.func", "any")


def _flattened(text: str) -> str:
    """`text` without the nesting of MLIR's pipelines. Each of our passes visits every function."""
    depth = 0

    def kept(part: re.Match[str]) -> str:
        nonlocal depth
        anchor, closing, comma = part.groups()
        if anchor and anchor not in _ANCHORS:
            raise ValueError(f"passes run on {' or '.join(_ANCHORS)}, and not on {anchor}")
        depth += bool(anchor) - bool(closing)
        return "" if (anchor or closing) and depth >= 0 else comma or part[0]

    flat = _PIPELINE_PART.sub(kept, text)
    if depth > 0:
        raise ValueError(f"cannot read the passes {text!r}: a ')' is missing")
    return flat


def parse_passes(text: str) -> list[ModulePass]:
    """The passes of a text such as `ge-cse,loop-tile{bits=256}`."""
    try:
        specs = list(parse_pipeline(_flattened(text)))
    except ArgSpecParseError as error:
        reason = str(error).strip().splitlines()[-1].strip()
        raise ValueError(f"cannot read the passes {text!r}: {reason}") from None
    found = []
    for spec in specs:
        if spec.name not in PASSES:
            plugins.load_installed()
        if spec.name not in PASSES:
            guesses = [f"did you mean {name}?" for name in closest(spec.name, PASSES)]
            raise hint(ValueError(f"there is no pass '{spec.name}'"), *guesses)
        try:
            found.append(PASSES[spec.name].from_spec(spec))
        except ValueError as error:
            raise hint(error, f"options are written {spec.name}{{name=value}}") from None
    return found


def run(
    passes: Iterable[ModulePass],
    module: ModuleOp,
    context: Context | None = None,
    after: Observer | None = None,
) -> ModuleOp:
    """Run passes on `module`, in place. `after` sees each that is not a pipeline."""
    with compiling(), building(None), guarding(None):
        for step in passes:
            if isinstance(step, Pipeline):
                run(step.passes(module), module, context, after)
            else:
                progress.enter(step.name)
                step.apply(context or Context(), module)
                if after is not None:
                    after(step, module)
    return module


def for_backend(backend: str) -> ModulePass:
    return ToNative() if backend == "native" else ToLoop()

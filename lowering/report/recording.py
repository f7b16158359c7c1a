"""Snapshots of a module after each pass."""

from difflib import unified_diff
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from msir.dialects import pyfront
from msir.dialects.signature import functions
from msir.lowering.loop_passes.pipeline import schedule
from msir.lowering.report import listings
from msir.lowering.report.listings import Line
from msir.lowering.to_loop.conversion import is_on_tensors


class Change(NamedTuple):
    step: str
    diff: list[str]


class Recording:
    """An observer of passes. It keeps `pyfront` as imported, and `ge` before it is decomposed."""

    def __init__(self, module: ModuleOp) -> None:
        self.stages: dict[str, list[Line]] = {}
        self.changes: list[Change] = []
        self.graph: ModuleOp | None = None
        self.unscheduled: ModuleOp | None = None
        self._names: dict[SSAValue, str] = {}
        self._is_decomposed = self._is_scheduled = False
        self._latest = self._keep(module)

    def __call__(self, step: ModulePass, module: ModuleOp) -> None:
        self._is_decomposed |= step.name == "ge-decompose"
        self._is_scheduled |= step.name in {other.name for other in schedule()}
        before, self._latest = self._latest, self._keep(module)
        self.changes.append(
            Change(str(step), list(unified_diff(before, self._latest, lineterm="", n=2))[2:])
        )

    def _keep(self, module: ModuleOp) -> list[str]:
        lines = listings.of_module(module, self._names)
        if any(isinstance(op, pyfront.Entry) for op in module.ops):
            self.stages.setdefault("pyfront", lines)
        elif not any(map(is_on_tensors, functions(module))):
            self.stages["loop"] = lines
            if not self._is_scheduled:
                self.unscheduled = module.clone()
        elif not self._is_decomposed or self.graph is None:
            self.stages["ge"], self.graph = lines, module.clone()
        return [line.text for line in lines]

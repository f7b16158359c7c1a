"""The result of `lower()`: the IR and the code of a function at each stage."""

import os
from collections.abc import Sequence
from functools import cached_property

from xdsl.dialects.builtin import ModuleOp

from msir.dialects.diagnostics import annotated
from msir.lowering.driver import passes, placement
from msir.lowering.driver.compilation import to_ge
from msir.lowering.driver.variants import with_hints
from msir.lowering.python.conversion import Program
from msir.lowering.report.page import Report, report_on
from msir.lowering.targets.llvm import to_llvm
from msir.lowering.targets.numpy import to_python


class Lowered:
    """A function at each stage, for given arguments. Each stage is made when it is first read."""

    def __init__(self, program: Program, placed: Sequence[placement.Placed]) -> None:
        self._program, self._placed = program, placed

    @cached_property
    def pyfront(self) -> ModuleOp:
        return self._program.to_pyfront(spell_imports=True)

    @cached_property
    def ge(self) -> ModuleOp:
        return to_ge(self._program, self._placed, None)

    @cached_property
    def loop(self) -> ModuleOp:
        return self._lowered(passes.ToLoop(), self.ge, "loop")

    @cached_property
    def numpy(self) -> str:
        return to_python(self.loop)

    @cached_property
    def llvm(self) -> str:
        return to_llvm(self._lowered(passes.ToNative(), self.loop, "scheduled"))

    def _lowered(self, pipeline: passes.Pipeline, module: ModuleOp, stage: str) -> ModuleOp:
        placed = placement.only(self._placed, [stage])
        return placement.run([pipeline], with_hints(module, {}), placed)

    def report(self, path: str | os.PathLike[str] | None = None, *, timed: bool = False) -> Report:
        """A page that shows every stage. `timed` also runs each kernel."""
        title = getattr(self._program.function, "__qualname__", "function")
        with annotated():
            page = report_on(
                self._program.to_pyfront(spell_imports=True),
                title,
                self._placed,
                "native" if timed else None,
            )
        if path is not None:
            page.save(path)
        return page

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

"""The executables of one `ge` module with symbolic extents.

Lowering may add guards of its own, and schedules for the sizes of one call. So a call that breaks
such a guard, or whose sizes are far from those, has the module lowered again.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from math import log2
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from msir.dialects.dtypes import Shape
from msir.dialects.signature import entry_function, signature_of
from msir.dialects.symbolic import ShapeEnv, bind, binder, polynomial_of
from msir.dialects.symbols import declared_symbols, rebind, symbols_of
from msir.lowering.compiling import compiling
from msir.lowering.driver.families import shortened
from msir.runtime.execution.model import Executable

_FAR = log2(8)
"""A call that is 8 times off the hints of every variant gets a schedule of its own."""
_MOST_SIZE_CLASSES = 3
_MOST_VARIANTS = 32

Shapes = tuple[Shape, ...]


class Boundary(NamedTuple):
    """The symbols of a module, and the shapes of the arguments that are no weights."""

    env: ShapeEnv
    patterns: Sequence[Shape]

    @classmethod
    def of(cls, module: ModuleOp) -> "Boundary":
        slots = signature_of(entry_function(module)).arguments
        patterns = [slot.spec.shape for slot in slots if slot.weight is None]
        return cls(declared_symbols(module) or ShapeEnv(), patterns)

    def example(self, shapes: Shapes) -> Shapes:
        """`shapes`, with its hint in place of each axis that a placeholder leaves open."""
        at_hints = self.env.facts.at_hints
        return tuple(
            tuple(at_hints(polynomial_of(n)) if size < 0 else size for n, size in zip(*pair))
            for pair in zip(self.patterns, shapes)
        )


class Variant(NamedTuple):
    executable: Executable
    values: Callable[[Shapes], Mapping[str, int] | None]
    """Gives None for shapes that break a guard of this code."""
    hints: Mapping[str, int]

    def distance(self, values: Mapping[str, int]) -> float:
        """How many doublings lie between these sizes and the hints, in one symbol or in all."""
        pairs = sorted((hint, values[name]) for name, hint in self.hints.items())
        ratios = [log2(max(value, 1) / max(hint, 1)) for hint, value in pairs]
        # Symbols that move together, such as the lengths of a cache and of its mask, count once.
        by_step = {value - hint: ratio for (hint, value), ratio in zip(pairs, ratios)}
        return max(map(abs, [sum(by_step.values()), *ratios]))


class Variants:
    """`lower` takes a module to an Executable in place. `report` hears why it does so again."""

    def __init__(
        self,
        module: ModuleOp,
        lower: Callable[[ModuleOp], Executable],
        report: Callable[[str], None],
    ) -> None:
        self._module, self._lower, self._report = module, lower, report
        self.boundary, self._variants = Boundary.of(module), list[Variant]()
        self.values = lru_cache(maxsize=1024)(binder(*self.boundary))
        self.find = lru_cache(maxsize=1024)(self._find)

    def _find(self, shapes: Shapes) -> Variant:
        # `bind` explains a mismatch.
        values = self.values(shapes) or bind(*self.boundary, shapes)
        with compiling():
            fitting = [v for v in self._variants if v.values(shapes) is not None]
            nearest = min(fitting, key=lambda variant: variant.distance(values), default=None)
            if nearest and (nearest.distance(values) < _FAR or len(fitting) >= _MOST_SIZE_CLASSES):
                return nearest
            variant = self._compile(values)
            if self._variants:
                cause = (
                    "are far from those of its schedule" if nearest else "break a guard of its code"
                )
                self._report(
                    f"the shapes {shortened([str(list(s)) for s in shapes], ', ')} {cause}"
                )
            self._variants = [*self._variants[1 - _MOST_VARIANTS :], variant]
            # A shape that was served by a distant variant may be nearer to this one.
            self.find.cache_clear()
            return variant

    def _compile(self, values: Mapping[str, int]) -> Variant:
        module = with_hints(self._module, values)
        # Lowering leaves its guards in the module that it is given.
        return Variant(self._lower(module), binder(*Boundary.of(module)), values)


def with_hints(module: ModuleOp, values: Mapping[str, int]) -> ModuleOp:
    """A copy of `module` whose later guards are its own."""
    module = module.clone()
    rebind(module, (symbols_of(module) or ShapeEnv()).fork(values))
    return module

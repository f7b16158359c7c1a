"""One compilation of a live function: its pipeline, and how a call's results reach the caller."""

import copy
import itertools
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from xdsl.dialects.builtin import ModuleOp

from msir.dialects import ge
from msir.dialects.diagnostics import annotated, diagnostic_of, refusal, where_raised
from msir.dialects.locations import locate
from msir.dialects.symbolic import is_static
from msir.dialects.text import to_text
from msir.lowering.driver import passes, placement
from msir.lowering.driver.arguments import Flattened
from msir.lowering.driver.donation import Updates
from msir.lowering.driver.guards import GuardFunction
from msir.lowering.driver.placement import Placed
from msir.lowering.driver.runnable import Runnable
from msir.lowering.driver.variants import Boundary, Shapes
from msir.lowering.python.conversion import Program
from msir.lowering.python.local_passes import Transformation, covered_by
from msir.lowering.python.results import Outcome
from msir.lowering.python.values import Template
from msir.runtime.settings import settings
from msir.runtime.tensor import Tensor, views

_dump_numbers = itertools.count()


def to_ge(program: Program, placed: Sequence[Placed], after: passes.Observer | None) -> ModuleOp:
    with annotated(), covered_by(placed):
        return optimise(program.to_pyfront(), placed, after)


def optimise(
    module: ModuleOp, placed: Sequence[Placed], after: passes.Observer | None = None
) -> ModuleOp:
    """Take `module` to optimised `ge`, in place, with the user's passes on the way."""
    return placement.run([passes.ToGe()], module, placed, after)


def inside_a_graph(placed: Sequence[Placed], outer: Sequence[Placed]) -> Transformation:
    """What runs the passes of a function on its own operators, when another graph calls it."""
    placement.refuse_any(
        placement.only(placed, placement.ON_LOOP),
        "its function is part of a larger graph, whose nests fuse across the call",
        "give it to the outermost jit, or to set_context",
    )

    def transform(module: ModuleOp) -> None:
        # A gradient that the function takes is gone by the time that the caller's passes run.
        differentiates = any(isinstance(op, ge.Gradient) for op in module.walk())
        optimise(module, [*placed, *placement.only(outer, ["forward"] * differentiates)])

    return transform


def dumper(name: str, origin: str, source: Callable[[], ModuleOp]) -> passes.Observer | None:
    """If graphs are to be saved, this saves `source()`, and gives what saves each pass's result."""
    if settings.dump_directory is None:
        return None
    name = re.sub(r"\W", "_", name)
    folder = Path(settings.dump_directory) / f"{next(_dump_numbers):03}_{name}"
    steps = itertools.count()
    folder.mkdir(parents=True, exist_ok=True)

    def dump(stage: str, module: ModuleOp) -> None:
        (folder / f"{next(steps):02}_{stage}.mlir").write_text(
            to_text(module, locations=True), encoding="utf-8"
        )

    dump(origin, source())
    return lambda step, module: dump(step.name, module)


def _reached_twice() -> Exception:
    message = "an object is both an argument and read from outside, in a graph that changes objects or compares them with `is`"
    return refusal(TypeError(message), "reach it in one way only")


class Compilation:
    """A program compiled for one key, with the guards under which it is valid."""

    def __init__(
        self,
        program: Program,
        backend: str,
        placed: Sequence[Placed],
        report: Callable[[str], None],
    ) -> None:
        name = getattr(program.function, "__qualname__", "function")
        after = dumper(name, "pyfront", lambda: program.to_pyfront(spell_imports=True))
        module = to_ge(program, placed, after)
        assert program.interface is not None
        self.interface = program.interface
        self.guard = GuardFunction(self.interface.guards)
        self._weights = [weight.tensor for weight in self.interface.weights]
        self._updated = [position for _, position in self.interface.updates]
        self._possible_aliases = frozenset(map(id, self.interface.possible_aliases))
        self._captured = [x for x in self.interface.possible_aliases if isinstance(x, Tensor)]
        self._growing = [
            fetch for at, fetch in self.interface.carried if not is_static(self._weights[at].shape)
        ]
        self.grows = bool(self._growing)
        """Whether the shapes of carried state, and not only those of the arguments, bind symbols."""
        self.boundary = Boundary.of(module)
        with annotated():
            self._runnable = Runnable(module, backend, after, report, placed)
            shapes = Flattened(program.args, program.kwargs).shapes
            self._runnable.prepare(self.boundary.example(self._with_state(shapes)))

    def _with_state(self, shapes: Shapes) -> Shapes:
        return (*shapes, *[fetch().shape for fetch in self._growing]) if self.grows else shapes

    def admits(self, shapes: Shapes) -> bool:
        """Whether it takes arguments of these shapes. If it `grows`, its guard must hold first."""
        return self._runnable.admits(self._with_state(shapes))

    def run(self, arguments: Flattened) -> Any:
        if self._possible_aliases and not self._possible_aliases.isdisjoint(
            map(id, arguments.objects)
        ):
            raise _reached_twice()
        interface, weights, objects = self.interface, self._weights, arguments.objects
        if interface.carried:
            weights = weights.copy()
            for position, fetch in interface.carried:
                weights[position] = fetch()
                objects.append(weights[position])
            self._check_carried(objects)
        outcome, inputs = Outcome((), objects), arguments.tensors + weights
        written = [target(outcome) for target, _ in interface.updates] if interface.updates else ()
        if written and views.overlaps(written, inputs + self._captured):
            message = "a Tensor that this graph writes shares memory with another that it is given"
            raise refusal(TypeError(message), "take the view inside the graph, or pass a copy()")
        updates = Updates(dict(zip(self._updated, written))) if written else None
        try:
            outcome.results = self._runnable.run(inputs, updates)
        except Exception as error:
            self._fail(error)
        for effect in interface.effects:
            effect(outcome)
        if updates and updates.interruption:
            raise updates.interruption
        return interface.result(outcome)

    def _check_carried(self, objects: list[Any]) -> None:
        """A carried Tensor may be any other one, which matters if it is written or compared."""
        interface = self.interface
        if not (interface.updates or interface.compares_identity):
            return
        counts = Counter(map(id, objects)) + Counter(self._possible_aliases)
        written = [target(Outcome((), objects)) for target, _ in interface.updates]
        if any(
            counts[id(value)] > 1 for value in (objects if interface.compares_identity else written)
        ):
            raise _reached_twice()

    def _fail(self, error: Exception) -> NoReturn:
        with annotated():
            raise self._as_raised(error) from None

    def _as_raised(self, error: Exception) -> BaseException:
        """The program's own exception, for the one that stands for it in IR."""
        number = diagnostic_of(error).stands_for
        if number is None:
            return error
        original = self.interface.exceptions[number]
        raised = type(original).__new__(type(original))
        vars(raised).update({name: copy.copy(value) for name, value in vars(original).items()})
        diagnostic_of(raised).hints = list(diagnostic_of(original).hints)
        raised.args = tuple(
            error.args[0] if isinstance(part, Template) else part for part in original.args
        )
        if isinstance(original, OSError):
            # These are neither in `args` nor in the instance's dict.
            for name in ("errno", "strerror", "filename", "filename2"):
                if (value := getattr(original, name)) is not None:
                    setattr(raised, name, error.args[0] if isinstance(value, Template) else value)
        return locate(raised, where_raised(error))

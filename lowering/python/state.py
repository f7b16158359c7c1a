"""The state of a partial evaluation: the graph built so far, the call stack and the journal."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr
from xdsl.ir import Block, Operation, SSAValue

from msir.dialects.diagnostics import refusal, where_raised
from msir.dialects.dtypes import Array
from msir.dialects.literals import is_splat
from msir.dialects.locations import called_from, in_cell, locate
from msir.dialects.symbolic import Dim
from msir.dialects.symbolic.environment import active_locator
from msir.lowering.python import exposure, strict
from msir.lowering.python.aliases import Aliases
from msir.lowering.python.arguments import InputShapes
from msir.lowering.python.environment import Address, CapturedEnvironment
from msir.lowering.python.guards import Like
from msir.lowering.python.journal import PLACES, UNREAD, Attribute, Journal, SharedAttribute
from msir.lowering.python.monitor import CallMonitor
from msir.lowering.python.naming import CellPaths, ValueNames
from msir.lowering.python.objects import (
    CONTAINERS,
    fields_of,
    has_instance_state,
    state_of,
    stored,
)
from msir.lowering.python.specialising import Pinned, Use, Uses
from msir.lowering.python.speculation import NeedsConstant, refusals_need_constants
from msir.lowering.python.values import (
    Closure,
    Conflict,
    LocalVariable,
    ReplayableIterator,
    memory_of,
    reachable,
)
from msir.lowering.python.views import Views
from msir.lowering.rewriting import block_of
from msir.runtime.cell import CellBase
from msir.runtime.functions.arithmetic import where
from msir.runtime.functions.ragged import resized
from msir.runtime.state import Versioned
from msir.runtime.tensor import Tensor, birth_of, clock, storage_of, wrap
from msir.runtime.tensor.core import active_graph, not_constant
from msir.runtime.tensor.graph import Built, Graph, Op
from msir.runtime.tensor.modes import DEFAULT, Modes
from msir.runtime.tensor.storage import Contents

MAX_STEPS = 2_000_000
MAX_OPERATORS = 150_000
MAX_CALL_DEPTH = 1000


@dataclass(frozen=True)
class Mode:
    strict: bool = False
    restricted: bool = False
    """Whether the program was parsed from text, and so runs in the sandbox."""
    rolls_loops: bool = True
    written_captures: Set[Tensor] = frozenset()
    """Captured Tensors that the graph writes, which must be weights rather than constants."""
    in_place: Mapping[int, Any] = field(default_factory=dict)
    """Captured objects, by id, that are both written and exposed, and so get no private copy."""
    carried: Mapping[Address, Like] = field(default_factory=dict)
    """Where the graph replaces a Tensor or a number that it reads, which must then be an input."""
    carries: bool = True
    grows: bool = False
    """Whether a carried Tensor may have symbolic extents, where the graph changes its shape."""
    pinned: Pinned = field(default_factory=dict)


@dataclass(eq=False)
class Frame:
    closure: Closure
    arguments: dict[str, Any]
    variables: dict[str, Any]
    call_site: LocationAttr
    conditions: int
    """How many variable conditions enclose the call."""
    op: Operation
    cleanups: int = 0
    """How many `finally` clauses may still read variables."""
    handling: list[BaseException] = field(default_factory=list)
    values: dict[Any, Any] = field(default_factory=dict)
    locations: dict[Operation, LocationAttr] = field(default_factory=dict)
    on_yield: Callable[[Any], None] | None = None
    """The consumer of a generator that pushes its items."""
    stop_flag: str | None = None
    """The variable by which that consumer stops the generator, if it can."""
    suspending: Set[Operation] = frozenset()
    """The ops within which that flag may be set."""
    deferred_comparisons: list[Any] | None = None
    """In a loop's condition, the comparisons of extents that are left to run time, without guards."""

    @property
    def receiver(self) -> Any:
        """The value of `self` in this function or in an enclosing method."""
        variable = self.variables.get("self")
        if isinstance(variable, LocalVariable):
            return variable.value
        return next(iter(self.arguments.values()), None)


class EvaluatorState(Graph):
    monitor: CallMonitor

    def __init__(self, mode: Mode) -> None:
        super().__init__(Block())
        self.mode = mode
        self.started = next(clock)
        self.entry = self.block
        self.journal, self.aliases = Journal(), Aliases()
        self.views = Views(self)
        self.uses = Uses()
        self.with_symbols = InputShapes(self.symbols, mode.pinned, self.uses)
        self.captured = CapturedEnvironment(
            self.entry,
            mode.written_captures,
            mode.in_place,
            mode.carried,
            self.with_symbols if mode.grows else None,
            lambda value: not self.is_captured(value),
        )
        self.attributes: dict[Address, Attribute] = {}
        self.touched: dict[int, Any] = {}
        """The captured objects that evaluation may have written, by id."""
        self._context = copy_context()
        self.frames: list[Frame] = []
        self.cells, self.names = CellPaths(), ValueNames()
        self._cell_depth: int | None = None
        """How many frames there were when the innermost Cell was called."""
        self.conditions = 0
        """How many variable conditions enclose what is being evaluated."""
        self.handlers: list[Callable[[type[BaseException]], bool]] = []
        """For each enclosing `try` and `with`, a test of whether it catches an exception type."""
        self.exceptions: list[BaseException] = []
        """The exceptions that the graph can raise at run time."""
        self.functions: list[func.FuncOp] = []
        self.open_generators: dict[Any, Operation] = {}
        """The generators that have stopped inside a `try` or a `with`, each with its `yield`."""
        self.outlines: list[Any] = []
        self.inputs: dict[int, int] = {}
        """Maps the id of each symbolic argument to its position among the call's objects."""
        self.arguments: list[Any] = []
        self.identities: dict[int, Tensor] = {}
        """The run-time identities of joined Tensors, keyed by their creation times."""
        self.iterations = LocalVariable("$iterations", 0)
        self._scoped_modes = LocalVariable("$modes", DEFAULT)
        self.epochs: list[tuple[int, Tensor]] = []
        """For each enclosing variable loop, its iteration's start time and `iterations` then."""
        self._steps = self._operators = 0
        self.has_rolled = self._is_speculating = False
        self.compares_identity = False
        self._captured_serials: dict[int, int] = {}
        self._invalidated: dict[int, tuple[Any, Exception]] = {}

    @property
    def location(self) -> LocationAttr:
        if len(self.frames) in (0, self._cell_depth):
            return self._location
        frame = self.frames[-1]
        if frame.op not in frame.locations:
            frame.locations[frame.op] = called_from(frame.op.location, frame.call_site)
        return frame.locations[frame.op]

    @property
    def modes(self) -> Modes:
        modes: Modes = self._scoped_modes.value
        return modes

    @modes.setter
    def modes(self, modes: Modes) -> None:
        self.journal.write(self._scoped_modes, modes)

    @property
    def call_site(self) -> LocationAttr:
        return self.location if self.frames or self._cell_depth == 0 else UNKNOWN_LOC

    @contextmanager
    def calling(self, cell: CellBase) -> Iterator[str]:
        """Put the path of `cell` on the call stack that locations record, and yield it."""
        with self.cells.entered(cell) as path, self.at(in_cell(path, self.call_site)):
            outer, self._cell_depth = self._cell_depth, len(self.frames)
            try:
                yield path
            finally:
                self._cell_depth = outer

    def name(self, value: Any, name: str, *, is_assigned: bool = False) -> None:
        """Offer `name` to the SSA value that a Tensor holds. This stages and guards nothing."""
        if not issubclass(type(value), Tensor) or name.startswith("$"):
            return
        contents = self.journal.written.get(value)
        # The `self` of a subclass's `__init__` has no Storage yet.
        with suppress(AttributeError):
            contents = storage_of(value).staged if contents is None else contents
        if isinstance(contents, SSAValue):
            (self.names.assigned if is_assigned else self.names.seen_as)(contents, name)

    @contextmanager
    def evaluating(self, op: Operation) -> Iterator[None]:
        """Make `op` the current op, at which any error is located."""
        frame = self.frames[-1]
        outer, frame.op = frame.op, op
        try:
            yield
        except Exception as error:
            if not where_raised(error):
                locate(error, self.location)
            raise
        finally:
            frame.op = outer

    def count_steps(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise refusal(
                RuntimeError(
                    f"compiling has evaluated {MAX_STEPS} steps of Python, and has not ended"
                ),
                "compute it outside, or in an ops.constexpr function",
            )

    def insert(self, op: Op, location: LocationAttr | None = None) -> Op:
        self._operators += 1
        if self._operators > MAX_OPERATORS:
            raise refusal(
                RuntimeError(f"the graph has grown past {MAX_OPERATORS} operators"),
                "loop over a range or a Tensor, so that the loop can stay one",
            )
        return super().insert(op, location)

    def check(self, rule: Callable[..., strict.Violation], *arguments: Any) -> None:
        if self.mode.strict:
            strict.enforce(rule(*arguments))

    def bind(self, name: str, value: Any) -> None:
        variable = self.frames[-1].variables.get(name)
        if not isinstance(variable, LocalVariable):
            raise refusal(
                TypeError(f"cannot assign to '{name}', which lives outside the compiled function"),
                "return the value, or keep it in a Parameter",
            )
        self.journal.write(variable, value)
        self.name(value, name, is_assigned=True)

    def is_captured(self, value: Any) -> bool:
        return self.journal.created_at(value) < self.started

    def register(self, *values: Any) -> None:
        """Record the creation time of each object reachable from `values` that is new."""
        for value in reachable(values):
            if isinstance(value, Versioned) and birth_of(value) < self.started:
                self.captured.capture_reached(value, type(value).__name__)
            elif value not in self.captured and not isinstance(value, Tensor | tuple):
                self.journal.register(value)
                if (
                    not isinstance(value, ReplayableIterator)
                    and type(fields := getattr(value, "__dict__", None)) is dict
                ):
                    self.journal.register(fields)

    def contents_of(self, tensor: Tensor, written: Any) -> Any:
        """Return the contents of `tensor`, given its snapshot in the journal."""
        if written is not None:
            return written
        return (
            self.captured.contents(tensor)
            if birth_of(tensor) < self.started
            else storage_of(tensor).contents
        )

    def is_live(self, contents: Any) -> bool:
        return not isinstance(contents, Conflict) and (
            not isinstance(contents, SSAValue) or self.is_open(block_of(contents))
        )

    def read(self, tensor: Tensor) -> Contents:
        if (contents := self.views.read(tensor)) is None:
            contents = self._own_contents(tensor)
        if self.captured.dependencies is not None:
            self.captured.dependencies.add_tensor(tensor, contents)
        return contents

    def _own_contents(self, tensor: Tensor) -> Contents:
        contents: Contents = self.contents_of(tensor, self.journal.written.get(tensor))
        if isinstance(contents, Conflict):
            raise contents.error
        if not self.is_live(contents):
            raise refusal(
                TypeError(
                    "this Tensor was made under a variable condition, and left it in a way that cannot be compiled"
                ),
                "hand it on in a variable, a tuple, a list or a dict",
            )
        return contents

    def add_view(self, view: Tensor, parent: Tensor, step: Any) -> None:
        self.views.add(view, parent, step)

    def is_view(self, tensor: Tensor) -> bool:
        return tensor in self.views

    def replace(self, tensor: Tensor, contents: Contents) -> None:
        if not self.views.replace(tensor, contents):
            self.write(tensor, contents)

    def write(self, tensor: Tensor, contents: Contents) -> None:
        self.views.write(tensor, contents)

    def store(self, tensor: Tensor, contents: Contents) -> None:
        """Write to `tensor` and to its possible aliases, without regard to views."""
        for other, tracked in self.aliases.of(tensor):
            present = self.contents_of(other, self.journal.written.get(other))
            if (
                self.is_live(present)
                and self.is_live(storage_of(other).contents)
                and self.is_live(storage_of(self.identity(other)).contents)
            ):
                if tensor.ndim != other.ndim:
                    self.journal.write(other, Conflict(_ambiguous("Tensor", "x.copy()")))
                    continue
                is_same = self.identity(tensor) == self.identity(other)
                updated = where(is_same, resized(wrap(contents), other.shape), wrap(present))
                self.journal.write(
                    other,
                    self.read(updated) if tracked else Conflict(_ambiguous("Tensor", "x.copy()")),
                )
        # Writing the original contents back cancels the write, so the weight is not a result.
        self.journal.write(tensor, None if contents is self.contents_of(tensor, None) else contents)

    def identity(self, tensor: Tensor) -> Tensor:
        if birth_of(tensor) in self.identities:
            return self.identities[birth_of(tensor)]
        if birth_of(tensor) > self.started:
            serial = Tensor(birth_of(tensor) - self.started)
        else:
            serial = Tensor(
                -self._captured_serials.setdefault(birth_of(tensor), len(self._captured_serials))
            )
        epoch = next(
            (epoch for start, epoch in reversed(self.epochs) if start < birth_of(tensor)), None
        )
        return serial if epoch is None else serial + epoch

    def before_write(self, place: Any) -> None:
        self.journal.before_write(place)
        if place in self.captured:
            original = self.captured.original(place)
            self.touched[id(original)] = original
        if isinstance(place, np.ndarray):
            memory = memory_of(place)
            for view in (*self.journal.arrays[memory], *self.captured.arrays[memory]):
                self.journal.before_write(view)

    def attribute(self, owner: Any, name: str, is_shared: bool) -> Attribute:
        """Return the place of an attribute that is about to be written."""
        key, is_captured = (id(owner), name), self.is_captured(owner)
        place = self.attributes.get(key)
        if place is None:
            kind = SharedAttribute if is_shared else Attribute
            place = self.attributes[key] = kind(owner, name, self.journal.created_at(owner))
            if is_shared and is_captured:
                place.initial = self.captured.read_attribute(owner, name)
        elif is_shared and not isinstance(place, SharedAttribute):
            self.captured.expose([owner])
        if is_captured:
            self.touched[id(owner)] = owner
        if self.conditions and not isinstance(place, SharedAttribute):
            # The paths that do not write it keep the old value.
            self.stored(owner, name)
        return place

    def stored(self, owner: Any, name: str) -> Any:
        """Return what `owner` itself holds under `name`, or UNBOUND."""
        place = self.attributes.get((id(owner), name))
        if place is None and not self.is_outside(owner):
            return self.captured.private(stored(owner, name))
        if place is None and (id(owner), name) not in self.mode.carried:
            return self.captured.read_attribute(owner, name)
        if place is None:
            place = self.attributes[id(owner), name] = Attribute(owner, name, -1)
        if place.value is UNREAD:
            place.initial = self.captured.read_attribute(owner, name, may_carry=True)
        return self.require_valid(place.value)

    def is_outside(self, value: Any) -> bool:
        return value in self.captured or (isinstance(value, Tensor) and self.is_captured(value))

    def is_shared(self, value: Any) -> bool:
        """Whether `value` is a captured object itself, rather than a private copy of one."""
        return value in self.captured and self.captured.original(value) is value

    def before_setattr(self, owner: Any, name: str) -> None:
        """Journal an attribute that msir's own code is about to set."""
        if birth_of(owner) < self.started:
            self.captured.capture(owner, type(owner).__name__)
            if vars(owner) in self.captured:
                self.before_write(vars(owner))
            else:
                self.journal.before_write(self.attribute(owner, name, is_shared=True))
        elif not isinstance(owner, Tensor):
            self.register(owner)
            self.before_write(vars(owner))

    def conflicts(self) -> dict[int, Any]:
        """Return the objects whose private state may differ from what a library has seen."""
        captured = self.captured
        private = {
            id(place.owner)
            for place in self.attributes.values()
            if not isinstance(place, SharedAttribute)
        }
        return {
            key: value
            for key, value in self.touched.items()
            if key in captured.exposed
            and key not in self.mode.in_place
            and (key in captured.copies or key in private)
        }

    def changed_context(self) -> list[str]:
        """Return the names of the context variables that evaluation has set, and not reset."""
        return [
            variable.name
            for variable, value in copy_context().items()
            # `decimal` sets its default context on first use.
            if type(value).__module__ != "decimal"
            and variable not in (active_graph, active_locator)
            and self._context.get(variable, UNREAD) is not value
        ]

    def escape(
        self, values: Iterable[Any], is_msir: bool = False, is_observed: bool = False
    ) -> None:
        """Guard `values`, which escape to a library, and journal them.

        An observed call journals a shared object itself, and only if it changes it.
        """
        for value in reachable(values):
            self.captured.refuse_iterator(self.require_valid(value))
            if is_msir or isinstance(value, Tensor):
                continue
            if isinstance(value, PLACES):
                if not (is_observed and self.is_shared(value)):
                    self.before_write(value)
                if fields_of(value) is None:
                    continue
            if value in self.captured:
                exposure.guard_state(self.captured, value)
            elif has_instance_state(value):
                self._escape_parts(value)

    def _escape_parts(self, owner: Any) -> None:
        for part in state_of([owner], {}):
            if part in self.captured and not isinstance(part, ModuleType):
                exposure.guard_state(self.captured, part)
            if isinstance(part, CONTAINERS) and not self.is_shared(part):
                self.before_write(part)

    def invalidate_aliases(self, container: Any) -> None:
        """Invalidate the possible aliases of a container that the program has mutated."""
        for other, _ in self.aliases.of(container):
            self.invalidate(other, _ambiguous(type(container).__name__, "a copy"))

    def invalidate(self, container: Any, error: Exception) -> None:
        """Make any later use of `container` an error."""
        if self.journal.created_at(container) < self.started or id(container) in self.inputs:
            raise error
        self._invalidated[id(container)] = container, error

    def require_valid(self, value: Any) -> Any:
        """Return `value`, or raise the error of a join conflict or of an invalidation."""
        if isinstance(value, Conflict):
            raise value.error
        if self._invalidated:
            for key in (id(value), id(getattr(value, "__dict__", None))):
                if key in self._invalidated:
                    raise self._invalidated[key][1]
        return value

    @contextmanager
    def speculating(self) -> Iterator[None]:
        """Turn a refusal into NeedsConstant, and undo the invalidations made before it."""
        invalidated, was_speculating = dict(self._invalidated), self._is_speculating
        self._is_speculating = True
        try:
            with refusals_need_constants():
                yield
        except NeedsConstant:
            self._invalidated = invalidated
            raise
        finally:
            self._is_speculating = was_speculating

    def may_need_constants(self, *values: Any) -> None:
        """Note the extents among `values`, as ones to specialise if the program is refused."""
        self.uses.noted += [Use(value, self.location) for value in values if type(value) is Dim]

    @property
    def is_speculative(self) -> bool:
        return self._is_speculating or self.has_rolled

    def before_number_becomes_extent(self) -> None:
        """If a rolled loop may have made the number, unroll it, since static shapes run faster."""
        if self.is_speculative:
            raise not_constant("an extent")

    def once(self, key: Hashable, build: Callable[[], Built]) -> Built:
        def build_anew() -> Built:
            # The next call would find it built, and so stage less than this one.
            if self.captured.dependencies is not None:
                self.captured.dependencies.is_repeatable = False
            return build()

        self.captured.fix(key, built := super().once(key, build_anew))
        return built

    def constant(self, array: Array) -> SSAValue:
        weight = None if is_splat(array) else self.captured.large_constant(array)
        return weight or super().constant(array)

    def may_raise(self, error: type[BaseException]) -> None:
        if any(stops(error) for stops in self.handlers):
            raise refusal(
                TypeError(
                    f"the {error.__name__} that this can raise at run time cannot be caught in a graph"
                ),
                "test the condition with `if`, or catch the error outside the compiled function",
            )


def _ambiguous(kind: str, remedy: str) -> Exception:
    return refusal(
        TypeError(
            f"this {kind} was changed in place through another name, if a variable condition made them the same object"
        ),
        f"bind the other name to {remedy}",
    )

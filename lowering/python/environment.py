"""The captured environment: the objects that exist before compilation and that the graph uses.

Evaluation works on a private copy of each captured container, so other threads see nothing of a
compilation. An object is *exposed* if library code can reach it without the evaluator. Only an
exposed object is written in place, and the journal undoes those writes.
"""

import array
import builtins
import copy
import gc
import sys
from abc import ABCMeta
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Block, SSAValue

from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import UNKNOWN_EXTENT, Array, tensor_type
from msir.dialects.names import suggest_name
from msir.lowering.python.arguments import InputShapes
from msir.lowering.python.dependencies import Dependencies
from msir.lowering.python.guards import Guards, Like, cell_value, items_of
from msir.lowering.python.journal import UNREAD, Attribute
from msir.lowering.python.library_state import LibraryState
from msir.lowering.python.objects import (
    BOOKKEEPING,
    CONTAINERS,
    VIEWS,
    fields_of,
    has_instance_state,
    is_immutable_class,
    is_internal,
    parts_of,
    receiver_of,
    slots_of,
    stored,
)
from msir.lowering.python.origins import is_library, module_of
from msir.lowering.python.values import ATOMS, UNBOUND, members, memory_of, reachable
from msir.runtime import number
from msir.runtime.cell import CellBase
from msir.runtime.parameter import Parameter
from msir.runtime.state import Versioned
from msir.runtime.tensor import Tensor, over, spec_of_tensor, storage_of, wrap
from msir.runtime.tensor.birth import backdate
from msir.runtime.tensor.dispatch import LARGEST_FOLDED
from msir.runtime.tensor.graph import building
from msir.runtime.tensor.placeholder import SymbolicAxis
from msir.runtime.tensor.storage import Contents, Storage

BUFFERS = (bytearray, array.array)
_COPIED = (*CONTAINERS, OrderedDict, defaultdict, Counter)

Address = tuple[int, Any]
"""The id of a captured object, with one of its attribute names or keys."""


class Weight(NamedTuple):
    name: str
    tensor: Tensor
    argument: SSAValue


class Carried(NamedTuple):
    """State that one call leaves for the next. Each call fetches it, and passes it as a weight."""

    stand_in: Tensor
    fetch: Callable[[], Tensor]


class CapturedEnvironment:
    """Guards what evaluation reads of captured objects, and passes Parameters as weights."""

    def __init__(
        self,
        entry: Block,
        written: Set[Tensor],
        in_place: Mapping[int, Any],
        carried: Mapping[Address, Like],
        with_symbols: InputShapes | None,
        is_local: Callable[[Any], bool],
    ) -> None:
        self.guards = Guards()
        self._library_state = LibraryState(self.guards)
        self.weights: dict[int, Weight] = {}
        self.constants: set[Tensor] = set()
        self.arrays: dict[int, list[np.ndarray]] = defaultdict(list)
        """The captured arrays, keyed by the memory that they share."""
        self.global_writes: dict[Address, Attribute] = {}
        """The module attributes that the graph assigns, keyed by the id of the module's dict."""
        self.carried: list[Carried] = []
        self.carried_lists: dict[int, list[Any]] = {}
        """The copies that stand for lists of carried state, by id."""
        self.exposed: dict[int, Any] = dict(in_place)
        self.copies: dict[int, Any] = {}
        """The private copy of each captured container, keyed by the id of the original."""
        self._originals: dict[int, Any] = {}
        self._entry, self._written, self.is_local = entry, set(written), is_local
        self._to_carry, self._with_symbols = carried, with_symbols
        self._is_exposing = False
        self._read: set[Address] = set()
        self._names: dict[int, tuple[Any, str]] = {}
        self._weight_names: set[str] = set()
        self.wholly_guarded: dict[int, Any] = {}
        self.globals_guarded: set[FunctionType | type] = set()
        self.dependencies: Dependencies | None = None
        """Those of the innermost call that is being recorded."""

    def __contains__(self, value: Any) -> bool:
        return id(value) in self._names

    def mutables(self) -> list[Any]:
        """Return the captured mutable objects that a call could also pass as arguments."""
        return [
            value
            for value, _ in self._names.values()
            if type(value) in (Tensor, list, dict, np.ndarray)
        ]

    def name_of(self, value: Any) -> str:
        return self._names[id(value)][1] if value in self else type(value).__name__

    def private(self, value: Any) -> Any:
        """Return the object that stands for `value` during evaluation."""
        return self.copies.get(id(value), value)

    def original(self, value: Any) -> Any:
        return self._originals.get(id(value), value)

    @contextmanager
    def recording(self, inner: Dependencies) -> Iterator[None]:
        outer, self.dependencies = self.dependencies, inner
        try:
            yield
        finally:
            self.dependencies = outer
            if outer is not None:
                outer.include(inner)

    def fix(self, *values: Any) -> None:
        """Note that the call being recorded depends on these very objects, and all that they hold."""
        if self.dependencies is not None:
            self.dependencies.fix(*values)

    def capture(self, value: Any, name: str) -> Any:
        """As `capture_reached`, for a value that comes from a global, a class or the like."""
        self.fix(value)
        return self.capture_reached(value, name)

    def capture_reached(self, value: Any, name: str) -> Any:
        """Record `value` as captured, guard its contents, and return what stands for it."""
        pending, found = [(value, name)], []
        while pending:
            item, path = pending.pop()
            if not (isinstance(item, ATOMS) or item in self or self.is_local(item)):
                self._names[id(item)] = item, path
                found.append(item)
                pending += self._guard_contents(item, path)
        if self._is_exposing:
            self.expose(found)
        if found:
            self._make_copies(found)
        return self.private(value)

    def _guard_contents(self, item: Any, path: str) -> list[tuple[Any, str]]:
        """Guard what a library could read directly from `item`, and return what it holds."""
        hidden: list[tuple[Any, str]] = []
        if is_internal(item):
            return []
        self._guard_class(item)
        if _module_name(item) == "decimal":
            # Its arithmetic reads the thread's context, without any call that could be observed.
            self.guards.expect("the decimal context", _rounding(), "{}()", _rounding)
        if isinstance(item, CONTAINERS):
            self.guards.require(f"the items of {path}", "holds({}, {})", item, self._expected(item))
        elif isinstance(item, BUFFERS):
            self.guards.require(f"the items of {path}", "bytes({}) == {}", item, bytes(item))
        elif isinstance(item, np.ndarray):
            self.arrays[memory_of(item)].append(item)
            self.guards.require(
                f"the elements of {path}", "has_elements({}, {})", item, item.copy()
            )
        elif isinstance(item, Versioned):
            read = self._library_state.guard(item, path)
            hidden = [(part, f"{path}.{name}") for name, part in read]
        elif isinstance(item, VIEWS):
            # Python offers no other way to reach the mapping behind a read-only proxy.
            hidden = [(viewed, path) for viewed in gc.get_referents(item)]
        elif isinstance(item, MethodType | partial) or receiver_of(item) is not None:
            return [(part, "self") for part in parts_of(item) if part is not fields_of(item)]
        elif isinstance(item, FunctionType) and is_library(module_of(item)):
            # A library's wrapper hands the objects that it holds back to the evaluator.
            return [(cell_value(cell), path) for cell in item.__closure__ or ()]
        elif has_instance_state(item) and str(type(item).__module__).startswith("msir."):
            held = (fields_of(item) or {}).values()
            hidden = [(part, path) for part in held if callable(part)]
        for part, _ in hidden:
            if isinstance(part, CONTAINERS):
                self.exposed[id(part)] = part
        if isinstance(item, dict):
            keyed = [pair for pair in list(dict.items(item)) if pair[0] not in BOOKKEEPING]
            hidden += [(key, path) for key, _ in keyed]
        else:
            keyed = list(enumerate(tuple(members(item))))
        if self._to_carry and self._is_copied(item):
            keyed = [(key, part) for key, part in keyed if self._pattern(item, key, part) is part]
        return hidden + [
            (part, f"{path}[{key if isinstance(key, int | str) else '...'!r}]")
            for key, part in keyed
        ]

    def _expected(self, container: Any) -> tuple[Any, ...]:
        if not (self._to_carry and self._is_copied(container)):
            return items_of(container)
        if isinstance(container, dict):
            entries = dict(container).items()
            return items_of({key: self._pattern(container, key, item) for key, item in entries})
        return tuple(self._pattern(container, *pair) for pair in enumerate(tuple(container)))

    def _pattern(self, owner: Any, key: Any, value: Any) -> Any:
        if (widened := self._to_carry.get((id(owner), key))) is None:
            return value
        like = widened if self._with_symbols and widened.fits(value) else Like.of(value)
        return value if like is None else like

    def _is_copied(self, value: Any) -> bool:
        return type(value) in _COPIED and id(value) not in self.exposed and not fields_of(value)

    def _make_copies(self, found: list[Any]) -> None:
        originals = list(filter(self._is_copied, found))
        for original in originals:
            self._add_copy(original, copy.copy(original))
        for item in reversed(found):
            if isinstance(item, tuple | BuiltinMethodType):
                self._rebuilt(item)
        for original in originals:
            private = self.private(original)
            if isinstance(private, set):
                continue
            for key, item in list(
                private.items() if isinstance(private, dict) else enumerate(private)
            ):
                fetch = partial(original.__getitem__, key)
                private[key] = self._stand_in(original, key, item, fetch)

    def _add_copy(self, original: Any, private: Any) -> None:
        self.copies[id(original)], self._originals[id(private)] = private, original
        self._names[id(private)] = private, self.name_of(original)

    def _rebuilt(self, value: Any) -> Any:
        """Return what stands for `value`, which may be immutable and yet hold a copied container."""
        if id(value) in self.copies or is_internal(value):
            return self.private(value)
        if isinstance(value, tuple):
            parts = list(map(self._rebuilt, value))
            if any(new is not old for new, old in zip(parts, value)):
                self._add_copy(value, tuple.__new__(type(value), parts))
        elif id(receiver := receiver_of(value)) in self.copies:
            self._add_copy(value, getattr(self.private(receiver), value.__name__))
        return self.private(value)

    def _stand_in(self, owner: Any, key: Any, value: Any, read: Callable[[], Any]) -> Any:
        """Return what stands for the `value` that `owner` holds: a graph input, if it is carried."""
        like = self._pattern(owner, key, value)
        if like is value:
            return self.private(value)
        return self._input(f"{self.name_of(owner)}.{key}", value, like, read)

    def _input(self, name: str, value: Any, like: Like, read: Callable[[], Any]) -> Any:
        if like.sequence:
            items = like.sequence(
                self._input(f"{name}.{at}", item, like.kind[at], partial(_item, read, at))
                for at, item in enumerate(value)
            )
            self.carried_lists |= {id(items): items} if like.sequence is list else {}
            return items

        def fetch() -> Tensor:
            if not like.fits(present := read()):
                raise RuntimeError(f"another thread changed the type of {name} during the call")
            return present if isinstance(present, Tensor) else number.as_scalar(present)

        with building(None):
            tensor = fetch().copy()
        if self._with_symbols and isinstance(value, Tensor) and UNKNOWN_EXTENT in like.kind.shape:
            pattern = [SymbolicAxis(2) if n == UNKNOWN_EXTENT else None for n in like.kind.shape]
            spec = self._with_symbols(spec_of_tensor(value), pattern)
            # Its elements are never read, since `contents` gives the graph's argument for it.
            tensor = over(Storage.over(storage_of(tensor).buffer(), spec))
        backdate(tensor)
        self._names[id(tensor)] = tensor, name
        self._written.add(tensor)
        self.contents(tensor)
        self.carried.append(Carried(tensor, fetch))
        return tensor if isinstance(value, Tensor) else number.Number(tensor)

    def read_attribute(self, owner: Any, name: str, *, may_carry: bool = False) -> Any:
        """Return what `owner` itself holds under `name`, or UNBOUND, and guard it."""
        value, path = stored(owner, name), f"{self.name_of(owner)}.{name}"
        fields = None if name in slots_of(type(owner)) else fields_of(owner)
        if self.dependencies is not None:
            self.dependencies.attributes[id(owner), name] = owner, name, value
        if fields is not None and id(fields) in self.wholly_guarded:
            return self.private(value)
        if isinstance(owner, CellBase) and fields is not None and isinstance(value, CellBase):
            # The guard on the whole Cell compares its children by identity.
            return self.capture_reached(value, path)
        self._read.add((id(owner), name))
        expected = self._pattern(owner, name, value) if may_carry else value
        expression = "stored({}, {})" if fields is None else "{}.__dict__.get({}, UNBOUND)"
        self.guards.expect(path, expected, expression, owner, name)
        if expected is value:
            return self.capture_reached(value, path)
        return self._stand_in(owner, name, value, partial(stored, owner, name))

    def has_read(self, owner: Any, name: str) -> bool:
        return (id(owner), name) in self._read

    def read_global(self, namespace: dict[str, Any], name: str) -> Any:
        place = self.global_writes.get((id(namespace), name))
        if place is not None and place.value is not UNREAD:
            return place.value
        value = namespace.get(name, UNBOUND)
        self.guards.expect(f"the global {name}", value, "{}.get({}, UNBOUND)", namespace, name)
        if value is UNBOUND:
            known = namespace.get("__builtins__", builtins)
            known = known if isinstance(known, dict) else vars(known)
            value = known.get(name, UNBOUND)
            self.guards.expect(f"the built-in {name}", value, "{}.get({}, UNBOUND)", known, name)
        return self.capture(value, name)

    def read_cell(self, cell: Any, name: str) -> Any:
        value = cell_value(cell)
        self.guards.expect(f"the enclosing variable {name}", value, "cell_value({})", cell)
        return self.capture(value, name)

    def _guard_class(self, value: Any) -> None:
        if not (is_immutable_class(type(value)) or isinstance(value, Tensor | Versioned | type)):
            subject = f"the class of {self.name_of(value)}"
            self.guards.require(subject, "type({}) is {}", value, type(value))

    def guard_registrations(self, kind: type, bases: Any) -> None:
        """Guard that `kind` is not registered later with an abstract class among `bases`."""
        for base in reachable([bases]):
            if type(base) is ABCMeta and not all(
                is_library(part.__module__) for part in (kind, base)
            ):
                with suppress(TypeError):
                    subject, is_one = f"the subclasses of {base.__name__}", issubclass(kind, base)
                    self.guards.require(subject, "issubclass({}, {}) is {}", kind, base, is_one)

    @contextmanager
    def exposing(self) -> Iterator[None]:
        """Expose whatever the block captures, so that it gets no private copy."""
        self._is_exposing = True
        try:
            yield
        finally:
            self._is_exposing = False

    def expose(self, values: Iterable[Any]) -> None:
        self.exposed |= {id(value): value for value in values if id(value) not in self._originals}

    def refuse_iterator(self, value: Any) -> None:
        if value in self and isinstance(value, Iterator):
            raise refusal(
                TypeError(
                    f"the iterator {self.name_of(value)} would advance at compile time, instead of on every call"
                ),
                "take its items outside the compiled function, and pass them in",
            )

    def contents(self, tensor: Tensor) -> Contents:
        """Return a weight for a Parameter or a written Tensor, and otherwise a guarded constant."""
        storage = storage_of(tensor)
        if not isinstance(storage.contents, np.ndarray):
            raise refusal(
                RuntimeError(
                    "this Tensor was left over from compiling another graph, and has no value"
                )
            )
        if isinstance(tensor, Parameter):
            return self._weight(id(tensor), tensor.name, tensor)
        # Folding floats that change through NumPy or through a base would recompile on every call.
        if tensor in self._written or (storage.is_volatile and tensor.dtype.is_inexact):
            return self._weight(id(tensor), self.name_of(tensor), tensor)
        if tensor not in self.constants:
            self.constants.add(tensor)
            self.guards.require(
                f"the elements of {self.name_of(tensor)}",
                f"{{}}.version == {storage.version}",
                storage,
            )
        return storage.contents

    def large_constant(self, array: Array) -> SSAValue | None:
        if array.size <= LARGEST_FOLDED:
            return None
        self._names.setdefault(id(array), (array, "a constant"))
        self.fix(weight := self._weight(id(array), "constant", wrap(np.asarray(array, order="C"))))
        return weight

    def _weight(self, key: int, name: str, tensor: Tensor) -> SSAValue:
        if key not in self.weights:
            unique = name if name not in self._weight_names else f"{name}#{len(self.weights)}"
            self._weight_names.add(unique)
            argument = self._entry.insert_arg(
                tensor_type(spec_of_tensor(tensor)), len(self._entry.args)
            )
            suggest_name(argument, name)
            self.weights[key] = Weight(unique, tensor, argument)
        return self.weights[key].argument


def _item(read: Callable[[], Any], position: int) -> Any:
    return read()[position]


def _module_name(value: Any) -> str:
    if isinstance(value, ModuleType):
        return value.__name__
    return (value if isinstance(value, type) else type(value)).__module__


def _rounding() -> tuple[int, str]:
    context = sys.modules["decimal"].getcontext()
    return context.prec, context.rounding

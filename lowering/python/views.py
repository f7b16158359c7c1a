"""Views in a graph. Only a base has contents in the journal, and its views are derived from them.

A read of a view repeats its steps if the base has changed, and a write to it updates the base.
A join makes a new Tensor, which may be a view at run time. Comparing identities keeps the two in
step. Where that cannot be done, whatever a write may have reached becomes a Conflict.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Protocol

from msir.dialects.diagnostics import refusal
from msir.dialects.symbolic import Undecided, guarding, is_static
from msir.lowering.python.aliases import Aliases
from msir.lowering.python.journal import Journal
from msir.lowering.python.values import Conflict
from msir.runtime import compat
from msir.runtime.functions.arithmetic import where
from msir.runtime.functions.promotion import cast
from msir.runtime.functions.ragged import resized
from msir.runtime.tensor import Tensor, birth_of, spec_of_tensor, storage_of, wrap
from msir.runtime.tensor.birth import clock, set_birth
from msir.runtime.tensor.core import not_constant
from msir.runtime.tensor.steps import Broadcast, Path, Reshape, Step
from msir.runtime.tensor.storage import Contents

_IN_PLACE = frozenset({"add", "sub", "mul", "truediv", "floordiv", "mod"})
"""The augmented assignments that MindSpore's graphs make in place."""


class _State(Protocol):
    journal: Journal
    aliases: Aliases
    epochs: list[tuple[int, Tensor]]
    outlines: list[Any]

    def contents_of(self, tensor: Tensor, written: Any) -> Any: ...
    def is_live(self, contents: Any) -> bool: ...
    def is_captured(self, value: Any) -> bool: ...
    def identity(self, tensor: Tensor) -> Tensor: ...
    def read(self, tensor: Tensor) -> Contents: ...
    def store(self, tensor: Tensor, contents: Contents) -> None: ...
    def may_need_constants(self, *values: Any) -> None: ...


@dataclass(eq=False)
class _Family:
    """The views of one base."""

    base: Tensor
    loop: int | None
    """The start of the innermost loop iteration in which the base was made."""
    created_at: int = field(default_factory=clock.__next__)
    joined: dict[int, _View] = field(default_factory=dict)
    """The views that have reached a join."""


@dataclass(eq=False)
class _View:
    tensor: Tensor
    family: _Family
    path: Path
    loop: int | None
    """The start of the innermost loop iteration in which the view was made."""
    original: tuple[Contents, Contents]
    """The contents of the base when the view was made, and those of the view."""
    latest: tuple[Contents, Contents]
    follows_base: bool


class _PresumedCopy(NamedTuple):
    """A reshape that is a view for some extents, such as 1. Only a write could tell."""

    tensor: Tensor
    base: Tensor
    path: Callable[[], Path | None]


def _proved_path(path: Path, step: Step) -> Path | None:
    try:
        with guarding(None):
            return path.then(step)
    except Undecided:
        return None


class Views:
    def __init__(self, state: _State) -> None:
        self._state = state
        self._views: dict[int, _View] = {}
        self._families: dict[int, _Family] = {}
        """Both are keyed by the creation time of a Tensor: the view, and the base."""
        self._presumed: dict[int, _PresumedCopy] = {}

    def __contains__(self, tensor: object) -> bool:
        return isinstance(tensor, Tensor) and birth_of(tensor) in self._views

    def may_be_view(self, tensor: Tensor) -> bool:
        return tensor in self or birth_of(tensor) in self._presumed

    def is_base(self, tensor: Tensor) -> bool:
        is_presumed = any(copy.base is tensor for copy in self._presumed.values())
        return is_presumed or birth_of(tensor) in self._families

    def add(self, tensor: Tensor, parent: Tensor, step: Step) -> None:
        """Record that `step` made `tensor` from `parent`, if that gives a view."""
        state, outer = self._state, self._views.get(birth_of(parent))
        # Elements that share memory have no single new value, so a broadcast is a copy.
        if isinstance(step, Broadcast) or (outer and not outer.follows_base):
            return
        before = outer.path if outer else Path.to_whole(spec_of_tensor(parent))
        if isinstance(step, Reshape) and not is_static(parent.shape):
            path = _proved_path(before, step)
            if path is None:
                base = outer.family.base if outer else parent
                copy = _PresumedCopy(tensor, base, partial(before.then, step))
                self._presumed[birth_of(tensor)] = copy
        else:
            path = before.then(step)
        if path is None:
            return
        if outer is None and birth_of(parent) not in self._families:
            self._families[birth_of(parent)] = _Family(parent, self._loop_of(parent))
        family = outer.family if outer else self._families[birth_of(parent)]
        derived = state.read(family.base), storage_of(tensor).contents
        # One element keeps its value, as in NumPy, so that `t[i], t[j] = t[j], t[i]` swaps.
        follows_base = bool(tensor.ndim) or not parent.ndim
        loop = self._loop_of(tensor)
        self._views[birth_of(tensor)] = _View(
            tensor, family, path, loop, derived, derived, follows_base
        )

    def _loop_of(self, tensor: Tensor) -> int | None:
        return max((at for at, _ in self._state.epochs if at < birth_of(tensor)), default=None)

    def _has_ended(self, loop: int | None) -> bool:
        return loop is not None and all(loop != start for start, _ in self._state.epochs)

    def read(self, tensor: Tensor) -> Contents | None:
        """The contents of a view, or None for a Tensor that holds its own."""
        view = self._views.get(birth_of(tensor))
        if view is None or not view.follows_base:
            return None
        return self._derived(view, self._state.read(view.family.base))

    def _derived(self, view: _View, base: Contents) -> Contents:
        for source, contents in (view.original, view.latest):
            if source is base and self._state.is_live(contents):
                return contents
        part = compat.requesting((), view.path.read, wrap(base))
        view.latest = base, self._state.read(part)
        return view.latest[1]

    def at_join(self, tensor: Tensor, snapshot: Callable[[Tensor], Any]) -> Any:
        """The contents that `tensor` brings to a join, given the journal's snapshots there.

        For a view whose base has changed this is a function, to call where the operators belong.
        """
        view = self._views.get(birth_of(tensor))
        if view is not None:
            view.family.joined[birth_of(tensor)] = view
        if view is None or not view.follows_base:
            return self._state.contents_of(tensor, snapshot(tensor))
        base = self._state.contents_of(view.family.base, snapshot(view.family.base))
        if base is view.original[0]:
            return view.original[1]
        return base if isinstance(base, Conflict) else lambda: self._derived(view, base)

    def write(self, tensor: Tensor, contents: Contents) -> None:
        state = self._state
        if view := self._views.get(birth_of(tensor)):
            if not view.follows_base:
                state.store(tensor, contents)
            tensor, contents = view.family.base, self._written_back(view, wrap(contents))
        self._confirm_copies(tensor)
        state.store(tensor, contents)
        if self._views:
            self._cross_joins(tensor, wrap(contents))

    def _confirm_copies(self, written: Tensor) -> None:
        """Guard that no presumed copy is a view that a write to the base `written` would reach."""
        is_joined = bool(self._presumed and self._state.aliases.keys_of(written))
        reached = {birth_of(written)}
        for copy in reversed(self._presumed.values()):
            if not (is_joined or reached & {birth_of(copy.tensor), birth_of(copy.base)}):
                continue
            # The layout of its base matters too, and that may be an earlier presumed copy.
            reached.add(birth_of(copy.base))
            if copy.path() is not None:
                self._state.may_need_constants(*copy.base.shape)
                raise not_constant("whether a reshaped Tensor is a view")

    def _written_back(self, view: _View, part: Tensor) -> Contents:
        return self._state.read(compat.requesting((), view.path.write, view.family.base, part))

    def _cross_joins(self, written: Tensor, value: Tensor) -> None:
        """Pass a write on to the bases that `written` may be a view of, and to joined views."""
        state, changed, unknown = self._state, self._with_aliases(written), []
        for view, tracked in self._views_among_aliases(written):
            base = view.family.base
            is_alike = tracked and view.tensor.ndim == written.ndim
            if is_alike and self._is_usable(view) and not self._views_among_aliases(base):
                is_same = state.identity(written) == state.identity(view.tensor)
                present = view.path.read(base)
                updated = where(is_same, resized(value, present.shape), present)
                state.store(base, self._written_back(view, updated))
                changed += self._with_aliases(base)
            else:
                unknown.append(base)
        for view in dict.fromkeys(view for base in changed for view in self._joined_views(base)):
            for other, tracked in state.aliases.of(view.tensor):
                if other is written or other in self or not self._is_readable(other):
                    continue
                is_alike = tracked and view.tensor.ndim == other.ndim
                if is_alike and self._is_usable(view) and not self._joined_views(other):
                    is_same = state.identity(other) == state.identity(view.tensor)
                    updated = where(is_same, resized(view.tensor, other.shape), other)
                    state.journal.write(other, state.read(updated))
                else:
                    unknown.append(other)
        self._invalidate(unknown, written)

    def _invalidate(self, pending: list[Tensor], written: Tensor) -> None:
        seen = {birth_of(written)}
        while pending:
            tensor = pending.pop()
            if birth_of(tensor) in seen or tensor in self:
                continue
            seen.add(birth_of(tensor))
            if self._is_readable(tensor):
                self._state.journal.write(tensor, Conflict(_ambiguous()))
            pending += self._with_aliases(tensor)
            pending += [view.family.base for view, _ in self._views_among_aliases(tensor)]
            for view in self._joined_views(tensor):
                pending += self._with_aliases(view.tensor)

    def _with_aliases(self, tensor: Tensor) -> list[Tensor]:
        """Retired bases count too, since they stand for those of earlier iterations."""
        aliases = self._state.aliases
        bases = (self._families[at].base for at in aliases.keys_of(tensor) if at in self._families)
        return list(dict.fromkeys([tensor, *(other for other, _ in aliases.of(tensor)), *bases]))

    def _views_among_aliases(self, tensor: Tensor) -> list[tuple[_View, bool]]:
        aliases = self._state.aliases.keys_of(tensor).items()
        return [(self._views[at], tracked) for at, tracked in aliases if at in self._views]

    def _joined_views(self, base: Tensor) -> list[_View]:
        family = self._families.get(birth_of(base))
        return [view for view in family.joined.values() if view.follows_base] if family else []

    def _is_readable(self, tensor: Tensor) -> bool:
        state, family = self._state, self._families.get(birth_of(tensor))
        if family is not None and self._has_ended(family.loop):
            return False
        return state.is_live(storage_of(tensor).peek()) and not isinstance(
            state.journal.written.get(tensor), Conflict
        )

    def _is_usable(self, view: _View) -> bool:
        """Whether the view's base, indices and identity can all be computed here."""
        indices = (index for step in view.path.steps for index in step.operands)
        return (
            not self._has_ended(view.loop)
            and self._is_readable(view.family.base)
            and all(map(self._is_readable, indices))
        )

    def replace(self, tensor: Tensor, contents: Contents) -> bool:
        """Give `tensor` new contents, which neither its views nor its base see.

        Returns False, with nothing done, for a view whose value only its base knows.
        """
        state = self._state
        if view := self._views.get(birth_of(tensor)):
            if view.follows_base and state.read(view.family.base) is not view.original[0]:
                return False
            del self._views[birth_of(tensor)]
            view.family.joined.pop(birth_of(tensor), None)
        self._release(filter(self._is_readable, self._with_aliases(tensor)))
        state.store(tensor, contents)
        return True

    def _release(self, bases: Iterable[Tensor]) -> None:
        """Move the views of each base to a copy of it."""
        for base in bases:
            if family := self._families.pop(birth_of(base), None):
                family.base = base.copy()
                # The journal must take the copy to be as old as the views.
                set_birth(family.base, family.created_at)
                self._families[birth_of(family.base)] = family

    def augment(self, name: str, target: Any, result: Any) -> Any:
        """The value of an augmented assignment to `target`, whose operator gave `result`."""
        state = self._state
        if not (
            compat.is_enabled(compat.Feature.IN_PLACE_OPERATORS)
            and name in _IN_PLACE
            and isinstance(target, Tensor)
            and isinstance(result, Tensor)
            and result.shape == target.shape
        ):
            return result
        result = cast(result, target.dtype)
        # An outlined function cannot write to its arguments.
        is_value = state.outlines and not state.is_captured(target)
        return target if not is_value and self.replace(target, state.read(result)) else result


def _ambiguous() -> Exception:
    return refusal(
        TypeError(
            "this Tensor may have been changed through a view that a variable condition or a loop chose"
        ),
        "write to the base by index, or take a copy() of the view",
    )

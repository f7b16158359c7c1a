"""Source locations, and errors that point at them.

An error keeps the type that Python would give it. Its location and its hints ride along as
attributes, so that any layer can add to them and one place prints them.
"""

import linecache
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple, TypeVar

from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    ArrayAttr,
    CallSiteLoc,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    LocationAttr,
    NameLoc,
    StringAttr,
)
from xdsl.ir import Attribute

Error = TypeVar("Error", bound=BaseException)

_MOST_CALLERS_SHOWN = 12


class Position(NamedTuple):
    """A place in a file. Lines and columns count from 1."""

    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


@lru_cache(maxsize=8192)
def location_at(position: Position) -> FileLineColLoc:
    file, line, column = position
    return FileLineColLoc(StringAttr(file), IntAttr(line), IntAttr(column))


def called_from(callee: LocationAttr, caller: LocationAttr) -> LocationAttr:
    return callee if caller == UNKNOWN_LOC else CallSiteLoc(callee, caller)


def positions(location: Attribute) -> list[Position]:
    """The position that a location names, then those of its callers."""
    found: list[Position] = []
    while isinstance(location, CallSiteLoc):
        found += positions(location.callee)
        location = location.caller
    match location:
        case FileLineColLoc():
            found.append(Position(location.filename.data, location.line.data, location.column.data))
        case NameLoc():
            found += positions(location.location)
        case FusedLoc(locations=ArrayAttr(data=[first, *_])):
            found += positions(first)
    return found


def locate(error: Error, where: Attribute | Sequence[Position]) -> Error:
    """Say where `error` happened, unless that is known already."""
    if not where_raised(error):
        vars(error)["_where"] = positions(where) if isinstance(where, Attribute) else list(where)
    return error


def where_raised(error: BaseException) -> list[Position]:
    return [Position(*place) for place in vars(error).get("_where", ())]


@contextmanager
def located(location: Attribute) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        locate(error, location)
        raise


def hint(error: Error, *hints: str) -> Error:
    """Tell the user what to do about `error`."""
    vars(error).setdefault("_hints", []).extend(hints)
    return error


def refusal(error: Error, *hints: str) -> Error:
    """Mark an error that Python itself would not raise.

    A program's own `except` clause must never see one: its handler would compute an answer
    that the program does not give under CPython.
    """
    vars(error)["_refusal"] = True
    return hint(error, *hints)


def is_refusal(error: BaseException) -> bool:
    return "_refusal" in vars(error)


@contextmanager
def annotated() -> Iterator[None]:
    """Let Python's own traceback show the place and the hints of an error, as a note."""
    try:
        yield
    except Exception as error:
        if where_raised(error) and "_annotated" not in vars(error):
            vars(error)["_annotated"] = True
            error.add_note(render(error))
        raise


def closest(name: str, known: Iterable[str], cutoff: float = 0.6) -> list[str]:
    """The known name that `name` most resembles, if there is one."""
    # Only an error needs this, and every start would pay for it.
    from difflib import get_close_matches

    return get_close_matches(name, list(known), 1, cutoff)


def unknown_name(owner: str, name: str, known: Iterable[str]) -> AttributeError:
    guesses = "".join(f"; the nearest name is '{guess}'" for guess in closest(name, known))
    return AttributeError(f"{owner} does not offer '{name}'{guesses}")


def render(error: BaseException, headline: str | None = None) -> str:
    """`file:line:col: error: ...` with the line and a caret, then the callers and the hints."""
    headline = headline or f"{type(error).__name__}: {error}".removesuffix(": ")
    where = where_raised(error)
    if where:
        lines = [f"{where[0]}: error: {headline}", *_excerpt(where[0])]
    else:
        lines = [f"error: {headline}"]
    callers = list(dict.fromkeys(where[1:]))
    for caller in callers[:_MOST_CALLERS_SHOWN]:
        lines += [f"{caller}: note: called from here", *_excerpt(caller)]
    if len(callers) > _MOST_CALLERS_SHOWN:
        lines.append(f"note: and from {len(callers) - _MOST_CALLERS_SHOWN} more places")
    lines += [f"help: {text}" for text in vars(error).get("_hints", ())]
    return "\n".join(lines)


def _excerpt(position: Position) -> list[str]:
    text = linecache.getline(position.file, position.line).rstrip()
    if not text:
        return []
    before = text[: position.column - 1].expandtabs(4)
    width = sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in before)
    gutter = f"{position.line:>5}"
    return [f"{gutter} | {text.expandtabs(4)}", f"{' ' * len(gutter)} | {' ' * width}^"]

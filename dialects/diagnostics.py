"""Errors that point at the user's source.

An error keeps the type that Python would give it. Its location and its hints are in a
`Diagnostic`, so that any layer can add to them and one place prints them.
"""

import linecache
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import NamedTuple, TypeVar

Error = TypeVar("Error", bound=BaseException)

_MOST_CALLERS_SHOWN = 12
_SOURCES: dict[str, list[str]] = {}


class Position(NamedTuple):
    """A place in a file. Lines and columns count from 1."""

    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


@dataclass
class Diagnostic:
    """What msir knows of an error beyond its type and its message."""

    where: list[Position] = field(default_factory=list)
    """The place of the error, and then those of its callers."""
    hints: list[str] = field(default_factory=list)
    is_refusal: bool = False
    is_annotated: bool = False
    """Whether a note on the error shows all this already."""
    stands_for: int | None = None
    """For a failed run-time check, the number of the program's own exception that it raises."""


def diagnostic_of(error: BaseException) -> Diagnostic:
    # The error keeps Python's own type, which takes no weak reference, so it carries the record.
    found: Diagnostic = vars(error).setdefault("__diagnostic__", Diagnostic())
    return found


def where_raised(error: BaseException) -> list[Position]:
    return diagnostic_of(error).where


def hint(error: Error, *hints: str) -> Error:
    """Tell the user what to do about `error`."""
    diagnostic_of(error).hints.extend(hints)
    return error


def refusal(error: Error, *hints: str) -> Error:
    """Mark an error that Python itself would not raise.

    A program's own `except` clause must never see one: its handler would compute an answer
    that the program does not give under CPython.
    """
    diagnostic_of(error).is_refusal = True
    return hint(error, *hints)


def is_refusal(error: BaseException) -> bool:
    return diagnostic_of(error).is_refusal


@contextmanager
def annotated() -> Iterator[None]:
    """Let Python's own traceback show the place and the hints of an error, as a note."""
    try:
        yield
    except Exception as error:
        diagnostic = diagnostic_of(error)
        if diagnostic.where and not diagnostic.is_annotated:
            diagnostic.is_annotated = True
            error.add_note(render(error))
        raise


def closest(name: str, known: Iterable[str], cutoff: float = 0.6) -> list[str]:
    """The known name that `name` most resembles, if there is one."""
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
    lines += [f"help: {text}" for text in diagnostic_of(error).hints]
    return "\n".join(lines)


def register_source(file: str, text: str) -> None:
    """Quote `text` for this file, which may be a pipe or in an encoding that Python cannot guess."""
    _SOURCES[file] = text.split("\n")


def source_line(file: str, line: int) -> str:
    """A line without its trailing white space, or "" if there is no such line."""
    if file not in _SOURCES:
        return linecache.getline(file, line).rstrip()
    return _SOURCES[file][line - 1].rstrip() if 0 < line <= len(_SOURCES[file]) else ""


def _excerpt(position: Position) -> list[str]:
    text = source_line(position.file, position.line)
    if not text:
        return []
    before = text[: position.column - 1].expandtabs(4)
    width = sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in before)
    gutter = f"{position.line:>5}"
    return [f"{gutter} | {text.expandtabs(4)}", f"{' ' * len(gutter)} | {' ' * width}^"]

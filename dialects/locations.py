"""Conversion between IR locations and source positions, and attaching them to errors."""

from collections.abc import Sequence
from functools import lru_cache

from xdsl.dialects.builtin import (
    ArrayAttr,
    CallSiteLoc,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    LocationAttr,
    NameLoc,
    NoneAttr,
    StringAttr,
    UnknownLoc,
)
from xdsl.ir import Attribute

from msir.dialects.diagnostics import Error, Position, diagnostic_of, where_raised


@lru_cache(maxsize=8192)
def location_at(position: Position) -> FileLineColLoc:
    file, line, column = position
    return FileLineColLoc(StringAttr(file), IntAttr(line), IntAttr(column))


def called_from(callee: LocationAttr, caller: LocationAttr) -> LocationAttr:
    return callee if type(caller) is UnknownLoc else CallSiteLoc(callee, caller)


def in_cell(path: str, caller: LocationAttr) -> LocationAttr:
    """A call of a Cell is a frame of the call stack, which has its path in place of a position."""
    return called_from(NameLoc(StringAttr(path), NoneAttr()), caller)


def positions(location: Attribute) -> list[Position]:
    """The position that a location names, then those of its callers."""
    return [frame for frame in call_stack(location) if isinstance(frame, Position)]


def cell_path(location: Attribute) -> str:
    """The path of the innermost Cell, or the name of an imported node, if there is one."""
    return next((frame for frame in call_stack(location) if isinstance(frame, str)), "")


def call_stack(location: Attribute) -> list[Position | str]:
    """The positions and the names in a location, from the innermost to the outermost."""
    found: list[Position | str] = []
    while isinstance(location, CallSiteLoc):
        found += call_stack(location.callee)
        location = location.caller
    match location:
        case FileLineColLoc():
            found.append(Position(location.filename.data, location.line.data, location.column.data))
        case NameLoc():
            found += [location.desc.data, *call_stack(location.location)]
        case FusedLoc(locations=ArrayAttr(data=[first, *_])):
            found += call_stack(first)
    return found


def locate(error: Error, where: Attribute | Sequence[Position]) -> Error:
    """Set the source position of `error`, unless it already has one."""
    if not where_raised(error):
        diagnostic_of(error).where = (
            positions(where) if isinstance(where, Attribute) else list(where)
        )
    return error


class located:
    """Locates the errors of a block. Passes enter it for each op, and a class is the cheapest."""

    __slots__ = ("_location",)

    def __init__(self, location: Attribute) -> None:
        self._location = location

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception):
            locate(error, self._location)

"""Conversion between IR locations and source positions, and attaching them to errors."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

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

from msir.dialects.diagnostics import Error, Position, diagnostic_of, where_raised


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
    """Set the source position of `error`, unless it already has one."""
    if not where_raised(error):
        diagnostic_of(error).where = (
            positions(where) if isinstance(where, Attribute) else list(where)
        )
    return error


@contextmanager
def located(location: Attribute) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        locate(error, location)
        raise

"""What `loop.print` and `loop.assert` do on the host."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msir.dialects import loop
from msir.dialects.diagnostics import Position, diagnostic_of
from msir.dialects.dtypes import Array
from msir.dialects.locations import positions
from msir.runtime import support


class Announcement(NamedTuple):
    """Plain data, so that it can be stored beside code. Without an `error` it prints."""

    template: str
    error: str | None = None
    where: Sequence[Any] = ()
    options: dict[str, Any] | None = None

    @classmethod
    def of(cls, op: loop.Message) -> "Announcement":
        if isinstance(op, loop.Print):
            return cls(op.string("format"), options=op.options)
        return cls(op.string("format"), op.string("error"), positions(op.location))

    def make(self, values: Sequence[Array]) -> None:
        text = support.render(self.template, values)
        if self.error is not None:
            raise failure(self.error, text, self.where)
        print(text, **self.options or {})


def failure(error: str, message: str, where: Sequence[Any]) -> Exception:
    """`support.failure`, with a Diagnostic. `error` is a type's name, and may end in `#number`."""
    exception = support.failure(error, message, ())
    diagnostic, number = diagnostic_of(exception), error.partition("#")[2]
    diagnostic.where = [Position(*place) for place in where]
    diagnostic.stands_for = int(number) if number.isdecimal() else None
    return exception

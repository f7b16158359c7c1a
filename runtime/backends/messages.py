"""What `loop.print` and `loop.assert` do on the host."""

from collections.abc import Callable, Sequence

from msir.dialects import loop
from msir.dialects.diagnostics import positions
from msir.dialects.dtypes import Array
from msir.runtime import support

Announcement = Callable[[Sequence[Array]], None]


def announcement(op: loop.Message) -> Announcement:
    """A function of the op's values that prints them, or raises. It does not keep the IR alive."""
    template = op.string("format")
    if isinstance(op, loop.Print):
        options = op.options
        return lambda values: print(support.render(template, values), **options)
    error, where = op.string("error"), positions(op.location)

    def fail(values: Sequence[Array]) -> None:
        raise support.failure(error, support.render(template, values), where)

    return fail

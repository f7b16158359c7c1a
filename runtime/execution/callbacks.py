"""What `loop.print`, `loop.assert` and `loop.collective` do on the host."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msir.dialects.diagnostics import Position, diagnostic_of
from msir.runtime import support, tracing
from msir.runtime.distributed.collectives import communicate
from msir.runtime.execution.memory import Array


class HostCallback(NamedTuple):
    """Plain data, so that it can be stored beside code. Without an `error` it prints."""

    template: str
    error: str | None = None
    where: Sequence[Any] = ()
    options: dict[str, Any] | None = None
    probe: int | None = None
    """For a profiler's probe, which notes the time instead of printing, the number of its kernel."""
    collective: dict[str, Any] | None = None
    """For a `loop.collective`, its request. It reads the first `sources` values, and fills the rest."""
    sources: int = 0

    def run(self, values: Sequence[Array]) -> None:
        if self.collective is not None:
            return communicate(self.collective, values[: self.sources], values[self.sources :])
        if self.probe is not None:
            tracing.pass_probe(self.probe)
            return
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

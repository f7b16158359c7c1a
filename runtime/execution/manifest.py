"""All that calling an object file takes, beside the file."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from msir.dialects.numpy_dtypes import numpy_dtype
from msir.dialects.symbolic import Dim, ShapeEnv
from msir.dialects.symbolic.polynomials import Polynomial
from msir.runtime.execution.callbacks import HostCallback
from msir.runtime.execution.machine import Machine
from msir.runtime.execution.memory import Layout


class Site(NamedTuple):
    """A place where the code calls the host back, with buffers of these layouts."""

    layouts: Sequence[Layout]
    callback: HostCallback


class Pack(NamedTuple):
    """A block of memory that `prepare` computes from some weights."""

    recipe: str
    """A digest of the computation. Equal recipes on equal weights give equal bytes."""
    arguments: Sequence[int]
    """The positions of those weights among the arguments, in the recipe's order."""
    nbytes: int


class Manifest(NamedTuple):
    machine: Machine
    arguments: Sequence[Layout]
    results: Sequence[Layout]
    weights: Sequence[int]
    """The positions of the arguments that `prepare` takes."""
    packs: Sequence[Pack]
    sites: Sequence[Site]
    uses_threads: bool
    symbols: ShapeEnv | None = None
    buffer_sizes: Sequence[int] = ()
    """The symbolic sizes of its buffers, in bytes."""
    aliases: Sequence[Sequence[int]] = ()
    """Pairs of a result and an argument, for which a caller may pass one buffer."""

    def to_json(self) -> Any:
        return _plain(self)

    @classmethod
    def from_json(cls, fields: Any) -> "Manifest":
        env = fields["symbols"] and ShapeEnv.from_json(fields["symbols"])

        def extents(entries: Sequence[Any]) -> tuple[int, ...]:
            return tuple(
                n if type(n) is int else Dim(Polynomial.from_json(n), env) for n in entries
            )

        def layouts(entries: Sequence[dict[str, Any]]) -> list[Layout]:
            return [
                Layout(extents(entry["shape"]), numpy_dtype(entry["dtype"])) for entry in entries
            ]

        return cls(
            Machine(**fields["machine"]),
            layouts(fields["arguments"]),
            layouts(fields["results"]),
            fields["weights"],
            [Pack(**pack) for pack in fields["packs"]],
            [Site(layouts(s["layouts"]), HostCallback(**s["callback"])) for s in fields["sites"]],
            fields["uses_threads"],
            env,
            extents(fields["buffer_sizes"]),
            [tuple(pair) for pair in fields.get("aliases", ())],
        )


class Image(NamedTuple):
    """A compiled model."""

    code: bytes
    manifest: Manifest


def _plain(value: Any) -> Any:
    if isinstance(value, Manifest | Machine | Layout | Pack | Site | HostCallback):
        return {name: _plain(field) for name, field in value._asdict().items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Dim | ShapeEnv):
        return (value.polynomial if isinstance(value, Dim) else value).to_json()
    return value.name if isinstance(value, np.dtype) else value

"""The vocabulary in which an operator is declared, after GE's REG_OP."""

from collections.abc import Set
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from msir.dialects.dtypes import DType
from msir.dialects.ge.attributes import Kind

REQUIRED: Any = object()


@dataclass(frozen=True)
class Port:
    """An input or an output.

    A `static` input decides the shape of a result, so it must be a constant. Rules receive it
    as a Python int, or as nested tuples of them. Ports with the same `symbol` share a dtype.
    """

    name: str
    dtypes: Set[DType]
    static: bool = False
    symbol: str | None = None
    kind: ClassVar[str] = "required"


class Input(Port):
    pass


class OptionalInput(Port):
    kind = "optional"


class DynamicInput(Port):
    kind = "dynamic"


class Output(Port):
    pass


class DynamicOutput(Port):
    kind = "dynamic"


class Subgraph(NamedTuple):
    name: str
    kind: str = "required"


@dataclass(frozen=True)
class Attr:
    name: str
    kind: Kind
    default: Any = REQUIRED

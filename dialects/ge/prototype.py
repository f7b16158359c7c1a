"""The vocabulary in which an operator is declared, after GE's REG_OP."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from msir.dialects.dtypes import Array, DType, Spec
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


class Prototype:
    """What the class of an operator declares. Inference and checking need no more than this."""

    inputs: ClassVar[Sequence[Port]] = ()
    outputs: ClassVar[Sequence[Port]] = ()
    attrs: ClassVar[Sequence[Attr]] = ()
    subgraphs: ClassVar[Sequence[Subgraph]] = ()
    infer: ClassVar[Callable[..., Spec | Sequence[Spec]]]

    agree: ClassVar[Sequence[str]] = ()
    """The inputs that must share a dtype."""
    also: ClassVar[Set[DType]] = frozenset()
    """Dtypes beyond GE's lists that msir accepts on `agree`, or else on the first input."""
    portable: ClassVar[bool] = True
    """Whether GE itself has this operator."""
    is_builder_only: ClassVar[bool] = False
    """Whether the builder turns it into other operators, so that IR never has it."""
    takes_stacks: ClassVar[bool] = False
    keeps_static_arrays: ClassVar[bool] = False
    """Whether rules receive static inputs as arrays, because their dtype matters."""
    header: ClassVar[str | None] = None
    """The header of a loaded operator, which has no `infer` until `ge.define` defines it."""

    accepted: ClassVar[Mapping[str, Set[DType]]]
    groups: ClassVar[Mapping[str, str]]
    """A label for each input that shares its dtype with the others of that label."""
    in_place: ClassVar[Set[str]]
    """The inputs that an output of the same name updates."""

    @classmethod
    def static_value(cls, array: Array, dtype: DType | None = None) -> Any:
        """Convert the value of a static input to the form that rules receive.

        An array of objects has Dims in it, and `dtype` is that of its tensor.
        """
        if cls.keeps_static_arrays:
            return array if dtype is None else array.astype(dtype.numpy, copy=False)
        return _nested_tuples(array.tolist())

    @classmethod
    def has_meaning(cls) -> bool:
        return hasattr(cls, "infer")


def _nested_tuples(value: Any) -> Any:
    return tuple(map(_nested_tuples, value)) if isinstance(value, list) else value

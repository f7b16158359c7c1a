"""An operator applied to values of any kind: Specs, arrays, Tensors or SSA values."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Generic, Self, TypeVar

from msir.dialects.diagnostics import closest
from msir.dialects.dtypes import F32, DType, Spec
from msir.dialects.ge.prototype import REQUIRED, Port, Prototype
from msir.dialects.symbolic import Undecided, guarding
from msir.dialects.symbolic.environment import Unprintable

Result = TypeVar("Result")
Op_co = TypeVar("Op_co", bound=Prototype, covariant=True)


@dataclass(slots=True)
class BaseNode(Generic[Op_co]):
    """An operator with its inputs and attributes, independent of the IR.

    `inputs` holds a value for each port: None if it is unwired, a tuple if it is dynamic, and
    plain integers if it is static. The others are Specs for inference, arrays for a kernel,
    Tensors for a composite or a gradient, and so on.
    """

    operator: type[Op_co]
    inputs: dict[str, Any]
    attrs: dict[str, Any]
    formats: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        operator: type[Op_co],
        inputs: Sequence[Any],
        attrs: Mapping[str, Any],
        formats: Mapping[str, str] | None = None,
    ) -> Self:
        """Match inputs with ports by position, check the attributes, and fill in defaults."""
        name, given, wired = operator.__name__, iter(inputs), {}
        for port in operator.inputs:
            wired[port.name] = value = next(given, None)
            if value is None and port.kind == "required":
                raise TypeError(f"{name} needs its input '{port.name}'")
        values = {}
        for attr in operator.attrs:
            if attr.name in attrs:
                try:
                    values[attr.name] = attr.kind.normalise(attrs[attr.name])
                except TypeError as error:
                    raise TypeError(f"{name}: attribute '{attr.name}' {error}") from None
            elif attr.default is REQUIRED:
                raise TypeError(f"{name} needs its attribute '{attr.name}'")
            else:
                values[attr.name] = attr.default
        for unknown in attrs.keys() - values.keys() if attrs else ():
            raise TypeError(f"{name} has no attribute '{unknown}'{nearest(unknown, values)}")
        return cls(operator, wired, values, formats or {})

    def wired(self) -> list[tuple[Port, Any]]:
        """Each value of a port that is not static, in the order of the operands."""
        found = []
        for port in self.operator.inputs:
            value = self.inputs[port.name]
            if port.kind == "dynamic":
                found += [(port, item) for item in value]
            elif value is not None and not port.static:
                found.append((port, value))
        return found

    @property
    def operands(self) -> list[Any]:
        return [value for _, value in self.wired()]

    def with_operands(self, operands: Iterable[Any]) -> Self:
        supply = iter(operands)
        return self.map(lambda _: next(supply))

    def map(self, convert: Callable[[Any], Any]) -> Self:
        inputs = dict(self.inputs)
        for port in self.operator.inputs:
            if port.kind == "dynamic":
                inputs[port.name] = tuple(map(convert, inputs[port.name]))
            elif inputs[port.name] is not None and not port.static:
                inputs[port.name] = convert(inputs[port.name])
        return type(self)(self.operator, inputs, self.attrs, self.formats)

    def call(self, rule: Callable[..., Result], **extra: Any) -> Result:
        """Call `rule` with what its parameters name: ports, attributes, `extra`, or `node`.

        A trailing underscore is dropped, for names such as `else`.
        """
        # A loaded operator may have a port called `node`.
        known = {"node": self, **extra, **self.attrs, **self.inputs, "_node": self}
        return rule(*[known[name] for name in _parameters(rule)])

    def infer(self) -> tuple[Spec, ...]:
        """Check a node of Specs against its prototype, and give the types of its results."""
        try:
            self.check_dtypes()
            inferred = self.call(self.operator.infer)
        except Unprintable:
            # The rule was writing its message, which may name the symbol.
            with guarding(None):
                return self.infer()
        except Undecided:
            raise
        except (TypeError, ValueError, IndexError) as error:
            raise type(error)(f"{self.operator.__name__} {error}") from None
        return (inferred,) if isinstance(inferred, Spec) else tuple(inferred)

    def check_dtypes(self) -> None:
        operator = self.operator
        wired = self.wired()
        firsts: dict[str, int] = {}
        for at, (port, spec) in enumerate(wired):
            allowed = operator.accepted[port.name]
            if spec.dtype not in allowed and not (spec.dtype.item and operator.takes_stacks):
                raise TypeError(self._refused_dtype(at))
            if (group := operator.groups.get(port.name)) is None:
                continue
            first = firsts.setdefault(group, at)
            if spec.dtype is not (agreed := wired[first][1].dtype):
                raise TypeError(
                    f"needs one dtype, but '{self.slot_name(first)}' is {agreed} and "
                    f"'{self.slot_name(at)}' is {spec.dtype}{_cast_advice(agreed)}"
                )

    def slot_name(self, at: int) -> str:
        """GE's name for operand `at`, which is numbered if its port is dynamic."""
        ports = [port for port, _ in self.wired()]
        port = ports[at]
        return f"{port.name}{at - ports.index(port)}" if port.kind == "dynamic" else port.name

    def _refused_dtype(self, at: int) -> str:
        groups, wired = self.operator.groups, self.wired()
        port, spec = wired[at]
        allowed = sorted(self.operator.accepted[port.name], key=lambda dtype: dtype.name)
        listed = [dtype for dtype in allowed if dtype.storage is not None] or allowed
        group = groups.get(port.name)
        siblings = [
            other.dtype for each, other in wired if group and groups.get(each.name) == group
        ]
        targets = [dtype for dtype in (*siblings, F32, *listed) if dtype in allowed]
        advice = _cast_advice(targets[0]) if targets else ""
        takes = ", ".join(map(str, listed)) or "a stack"
        return f"does not take {spec.dtype} for '{self.slot_name(at)}'; it takes {takes}{advice}"


AnyNode = BaseNode[Prototype]


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A "did you mean" suffix for a message about an unknown name."""
    guesses = closest(name, known, cutoff)
    return f"; did you mean '{guesses[0]}'?" if guesses else ""


def _cast_advice(target: DType) -> str:
    return f"; insert a Cast with dst_type = {target.code} ({target.ge_name})"


@cache
def _parameters(rule: Callable[..., Any]) -> tuple[str, ...]:
    return tuple(name.removesuffix("_") for name in inspect.signature(rule).parameters)

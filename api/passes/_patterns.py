"""Rewrites whose pattern is a function on Tensors, as their replacement is."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from msir.dialects.dtypes import Spec
from msir.lowering.driver.placement import ON_GE
from msir.lowering.ge_passes.patterns import Misses, Pattern, as_tensors
from msir.passes._rewrites import Function, Rewrites, checked_values, pass_of
from msir.runtime.tensor import Tensor, spec_of_tensor


@dataclass(frozen=True)
class _PatternRule:
    pattern: Pattern
    function: Function
    condition: Callable[..., object] | None
    kind = None
    stages = ON_GE
    takes_symbols = True

    def replacement(self, op: Operation, misses: Misses) -> Sequence[SSAValue] | None:
        for result in op.results:
            if result.first_use and isinstance(result.type, TensorType):
                for arguments in self.pattern.matches(result, misses):
                    if (value := self._value(arguments, result, misses)) is not None:
                        return [value if other is result else other for other in op.results]
        return None

    def _value(
        self, arguments: Mapping[str, Any], result: SSAValue, misses: Misses
    ) -> SSAValue | None:
        if self.condition and not _call(self.condition, arguments):
            misses.add(Misses.MATCHED, "the pattern matches, but `where` is false")
        elif (staged := _call(self.function, arguments)) is None:
            misses.add(Misses.MATCHED, "the pattern matches, but the replacement is None")
        else:
            return checked_values(self.function, staged, [result])[0]
        return None


def _call(function: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    named = {name: arguments[name] for name in inspect.signature(function).parameters}
    return function(**as_tensors(named))


def _check_names(function: Callable[..., Any], role: str, compiled: Pattern) -> None:
    for name in inspect.signature(function).parameters:
        if name not in compiled.names:
            raise TypeError(
                f"{role} takes '{name}', but the pattern {compiled.name} has {', '.join(compiled.names)}"
            )


def pattern(
    function: Callable[..., Tensor],
    *,
    where: Callable[..., object] | None = None,
    examples: Mapping[str, Tensor | Spec] | None = None,
) -> Callable[[Function], type[Rewrites]]:
    """Make a pass that replaces what `function` computes by what the decorated function does.

    A parameter of `function` matches any Tensor, or a constant if it is annotated as a float, an
    int, a bool, a tuple or a str. The replacement and the condition `where` take those that they
    name. `examples` has arguments that `function` accepts, if small square ones will not do.
    """
    if not callable(function) or isinstance(function, type):
        raise TypeError("pattern takes a function on Tensors; for the class of an op, use rewrite")
    specs = {
        n: x if isinstance(x, Spec) else spec_of_tensor(x) for n, x in (examples or {}).items()
    }
    compiled = Pattern(function, specs)
    # Tracing now shows a mistake at the line that declares the pattern.
    _ = compiled.skeletons
    if where is not None:
        _check_names(where, "`where`", compiled)

    def decorate(replacement: Function) -> type[Rewrites]:
        _check_names(replacement, replacement.__name__, compiled)
        return pass_of(replacement, [_PatternRule(compiled, replacement, where)])

    return decorate

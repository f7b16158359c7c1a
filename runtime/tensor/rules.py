"""The tables that give `ge` operators their meaning. Rules are called by `Node.call`.

A core operator has a kernel and a gradient here, and a lowering in `msir.lowering.to_loop`.
A composite gets all three from one function, and may have a gradient of its own.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from msir.dialects.dtypes import Spec
from msir.dialects.ge import Node, Operator

Rule = TypeVar("Rule", bound=Callable[..., Any])


derived: list[dict[Any, Any]] = []
"""The caches of what is derived from rules, which are cleared when a table is updated."""


class Table(dict[type[Operator], Callable[..., Any]]):
    def update(self, *others: Any, **named: Any) -> None:
        super().update(*others, **named)
        for cache in derived:
            cache.clear()

    def __call__(self, *operators: type[Operator]) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            self.update(dict.fromkeys(operators, rule))
            return rule

        return register


kernel = Table()
"""From NumPy arrays to arrays, which must not change its inputs. `result` is the first Spec."""


class Specialising:
    """A kernel in two stages, so that eager mode does the first only once for each signature.

    `specialise` gives a function of the operands alone, and reads only their shapes and ranks.
    """

    def __init__(self, specialise: Callable[..., Callable[..., Any]]) -> None:
        self.specialise = specialise

    def __call__(self, node: Node, result: Spec) -> Any:
        return node.call(self.specialise, result=result)(*node.operands)


composite = Table()
"""From Tensors to Tensors, through other operators. `result` is the first Spec."""

gradient = Table()
"""From Tensors to a gradient or None for each operand, before any broadcast is summed away.

`y` is the result and `dy` its gradient; they are tuples if the operator has several outputs.
They are also named `result` and `cotangent`, for operators whose inputs take those names.
"""

batching = Table()
"""From `Items` to the results for all `count` items of a `vmap`, with the batch on the first axis.

`result` is the first Spec of one item. A rule may give None, which counts as having no rule. A
composite without a gradient of its own is then expanded, and any other operator runs in a loop.
"""

core_when = Table()
"""For an operator with both a kernel and a composite: whether a node of Specs is core."""


data_dependent = Table()
"""For an operator whose result has an extent from data: a composite for graphs, which binds it."""

stateful: set[type[Operator]] = set()
"""Composites that read and advance state, so they expand where that state is carried."""


def is_composite(node: Node) -> bool:
    """A node of dtypes that have no storage is left as it is, to be refused by their names."""
    operator = node.operator
    return (
        operator in composite
        and all(spec.dtype.storage is not None for spec in node.operands)
        and not (operator in core_when and node.call(core_when[operator]))
    )


def is_built_in(rule: Callable[..., Any] | None) -> bool:
    """Such a rule is a pure function of its node, which a program's own need not be."""
    return getattr(rule, "__module__", "").startswith("msir.runtime.operators.")

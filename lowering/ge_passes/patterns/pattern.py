"""A function on Tensors as a pattern: its parameters, its examples and its matches."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice, product
from math import frexp
from typing import Any

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue

from msir.dialects import dtypes as t
from msir.dialects.diagnostics import hint
from msir.dialects.dtypes import Spec
from msir.dialects.symbolic import guarding
from msir.lowering.ge_passes import cancel, simplify
from msir.lowering.ge_passes.patterns.skeleton import (
    Proposal,
    Skeleton,
    adapted,
    names_in,
    proposals,
    skeleton_of,
)
from msir.lowering.ge_passes.patterns.terms import Comparison, Misses
from msir.lowering.ge_passes.peephole import apply_rules
from msir.lowering.rewriting import tensor_of, value_of
from msir.runtime.tensor import Tensor, wrap
from msir.runtime.tensor.graph import Graph, building, new_block

_REFUSALS = (TypeError, ValueError, IndexError, NotImplementedError)
"""What a function raises for arguments that it does not take."""

_EXAMPLE_CONSTANTS: dict[type, Any] = {float: 0.375, int: 1, bool: True, tuple: (1,), str: ""}
_POWER_OF_TWO = _EXAMPLE_CONSTANTS | {float: 0.25}
"""`ge-simplify` turns a division by such a number into a product with its reciprocal."""
_USUAL_SPECS = (
    *(Spec((4,) * rank, t.F32) for rank in (2, 1, 4, 3)),
    Spec((4, 4), t.BOOL),
    Spec((4,), t.I32),
)
_MOST_EXAMPLES = 400

_CLEANUP = simplify.RULES | cancel.RULES


class NotOneTensor(TypeError):
    """The function itself is at fault, whatever its arguments."""


def _constant_kind(parameter: inspect.Parameter) -> type | None:
    spelt = parameter.annotation
    name = (spelt if isinstance(spelt, str) else getattr(spelt, "__name__", "")).partition("[")[0]
    annotated = next((kind for kind in _EXAMPLE_CONSTANTS if kind.__name__ == name), None)
    given = type(parameter.default)
    return annotated or (given if given in _EXAMPLE_CONSTANTS else None)


def _candidates(kind: type, seen: Iterable[Any]) -> list[Any]:
    """The values that a captured constant may have, from the constants of the matched ops."""
    if kind is bool:
        return [False, True]
    listed = list(seen)
    if kind is int:
        listed += [x[0] for x in listed if type(x) is tuple and x]
        listed += [int(x) for x in listed if type(x) is float and x.is_integer()]
    elif kind is float:
        listed += [1 / x for x in listed if type(x) is float and abs(frexp(x)[0]) == 0.5]
    elif kind is tuple:
        listed += [(x,) for x in listed if type(x) is int]
    return [*{repr(x): x for x in listed if type(x) is kind}.values()]


class Pattern:
    """A parameter matches any Tensor, or a constant if its annotation or its default says so.

    `examples` has Specs for those Tensors for which the usual ones would not do.
    """

    def __init__(
        self, function: Callable[..., Tensor], examples: Mapping[str, Spec] | None = None
    ) -> None:
        self._function, self._examples = function, examples or {}
        self.name = getattr(function, "__name__", "function")
        self._parameters = inspect.signature(function).parameters
        if any(
            x.kind not in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY)
            for x in self._parameters.values()
        ):
            raise TypeError(f"each parameter of the pattern {self.name} needs a name of its own")
        kinds = {name: _constant_kind(parameter) for name, parameter in self._parameters.items()}
        self._constants = {name: kind for name, kind in kinds.items() if kind}
        self._tensors = [name for name, kind in kinds.items() if not kind]
        self.names, self._has_floats = tuple(kinds), float in kinds.values()
        for unknown in self._examples.keys() - set(self._tensors):
            raise TypeError(f"the pattern {self.name} has no Tensor parameter '{unknown}'")

    @contextmanager
    def _staged(self, block: Block, arguments: Mapping[str, Any]) -> Iterator[Operation]:
        """Stage the function in `block`, and give an op whose operand follows its result."""
        try:
            # A match is never worth a guard.
            with building(Graph(block)), guarding(None):
                result = self._function(**arguments)
                if not isinstance(result, Tensor):
                    got = type(result).__name__
                    raise NotOneTensor(f"the pattern {self.name} must return one Tensor, got {got}")
                block.add_op(holder := scf.YieldOp(value_of(result)))
            yield holder
        finally:
            block.drop_all_references()

    @cached_property
    def skeletons(self) -> Sequence[Skeleton]:
        """As the function is written and as `to-ge` leaves it, for examples of several ranks."""
        found: list[Skeleton] = []
        errors: list[Exception] = []
        for count, specs in enumerate(islice(self._example_specs(), _MOST_EXAMPLES)):
            if found and count >= 4:
                break
            try:
                for constants in (_EXAMPLE_CONSTANTS, _POWER_OF_TWO)[: 1 + self._has_floats]:
                    for each in self._traced(specs, constants):
                        found += [each] * (each not in found)
            except NotOneTensor:
                raise
            except _REFUSALS as error:
                errors.append(error)
        if not found:
            message = f"the pattern {self.name} cannot be traced: {errors[0]}"
            raise TypeError(f"{message}; give `examples` of its Tensors") from errors[0]
        for unused in set(self._tensors) - names_in(found[0]):
            failure = TypeError(f"the result of the pattern {self.name} does not use '{unused}'")
            raise hint(failure, f"if it is a constant, annotate it, as in `{unused}: float`")
        return [each for each in found if names_in(each) == set(self._tensors)]

    def _example_specs(self) -> Iterator[Sequence[Spec]]:
        """First all of one type, and then mixtures, those of the most usual types first."""
        free = [name for name in self._tensors if name not in self._examples]
        numbers = range(len(_USUAL_SPECS))
        choices = [(n,) * len(free) for n in range(4 if free else 1)]
        mixtures = (
            choice
            for total in range(1, len(free) * len(numbers))
            for choice in _summing_to(total, len(free), len(numbers))
        )
        for group in (choices, mixtures):
            for choice in group:
                specs = {name: _USUAL_SPECS[n] for name, n in zip(free, choice)} | {
                    **self._examples
                }
                yield [specs[name] for name in self._tensors]

    def _traced(self, specs: Sequence[Spec], constants: Mapping[type, Any]) -> list[Skeleton]:
        block = new_block(specs)
        names: dict[SSAValue, str] = dict(zip(block.args, self._tensors))
        arguments: dict[str, Any] = {name: wrap(value) for value, name in names.items()}
        for name, kind in self._constants.items():
            default = self._parameters[name].default
            arguments[name] = default if type(default) is kind else constants[kind]
        with self._staged(block, arguments) as holder:
            written = skeleton_of(holder.operands[0], names)
            apply_rules(block, _CLEANUP)
            return [written, skeleton_of(holder.operands[0], names)]

    def matches(self, value: SSAValue, misses: Misses | None = None) -> Iterator[dict[str, Any]]:
        """Arguments for which the function gives `value`: SSA values, and Python constants."""
        misses, tried = misses or Misses(), set[tuple[Any, ...]]()
        for skeleton in self.skeletons:
            for proposal in proposals(skeleton, value, misses, Proposal()):
                for arguments in self._arguments(proposal, value, misses):
                    key = tuple(
                        x if isinstance(x, SSAValue) else repr(x) for x in arguments.values()
                    )
                    if key not in tried:
                        tried.add(key)
                        if self._gives(value, arguments, misses):
                            yield arguments

    def _arguments(
        self, proposal: Proposal, root: SSAValue, misses: Misses
    ) -> Iterator[dict[str, Any]]:
        choices: dict[str, Sequence[Any]] = {
            name: [x for x in adapted(proposal.values[name]) if x is not root]
            for name in self._tensors
        }
        for name, kind in self._constants.items():
            choices[name] = _candidates(kind, proposal.constants)
            if not choices[name]:
                misses.add(Misses.COMPARED, f"'{name}' must be a constant {kind.__name__}")
        return (dict(zip(choices, values)) for values in product(*choices.values()))

    def _gives(self, value: SSAValue, arguments: Mapping[str, Any], misses: Misses) -> bool:
        block = Block()
        try:
            with self._staged(block, as_tensors(arguments)) as holder:
                if Comparison(block, misses).equivalent(holder.operands[0], value):
                    return True
                apply_rules(block, _CLEANUP)
                return Comparison(block, misses).equivalent(holder.operands[0], value)
        except _REFUSALS as error:
            misses.add(Misses.COMPARED - 1, f"the pattern does not take these inputs: {error}")
            return False


def as_tensors(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tensor_of(x) if isinstance(x, SSAValue) else x for name, x in arguments.items()}


def _summing_to(total: int, count: int, limit: int) -> Iterator[tuple[int, ...]]:
    """The tuples of `count` numbers below `limit` that have this sum."""
    if not count:
        yield from [()] * (total == 0)
        return
    for first in range(min(total + 1, limit)):
        yield from ((first, *rest) for rest in _summing_to(total - first, count - 1, limit))

"""A straight-line program of NumPy kernels, which is how eager mode runs an operator at first."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from msir.dialects.dtypes import Array, Spec
from msir.runtime.execution.memory import check_fits
from msir.runtime.tensor.kernels import Kernel, quietly
from msir.runtime.tensor.storage import Storage, as_array, frozen, is_small_part, owning

_SURELY_FITS = 1 << 20


class Instruction(NamedTuple):
    kernel: Kernel
    operands: tuple[int, ...]
    result: int


class Program:
    """Values are numbered: first the arguments, then the constants and the results in any order."""

    def __init__(
        self,
        arguments: Sequence[Spec],
        constants: dict[int, Array],
        instructions: Sequence[Instruction],
        outputs: Sequence[int],
        results: Sequence[Spec],
    ) -> None:
        self.arguments, self.constants, self.instructions = arguments, constants, instructions
        self.outputs, self.results = outputs, results
        kernels = [instruction.kernel for instruction in instructions]
        self.work = sum(kernel.work for kernel in kernels)
        self.largest = max(
            [(y.nbytes, k.name) for k in kernels if not k.is_view for y in k.results],
            default=(0, ""),
        )
        """The bytes of the largest array that it allocates, and the operator that gives it."""
        self._evaluate = self._evaluator()
        self.run: Callable[[Sequence[Storage]], list[Storage]] = self._run
        """Gives new Storages, whatever memory they share with the operands."""
        self._viewed = self._viewed_arguments()
        if self._viewed and all(kernel.is_view for kernel in kernels):
            self.run = self._run_frozen
        elif len(outputs) == 1 and self.largest[0] < _SURELY_FITS and not self._viewed:
            self.run = self._run_small

    @classmethod
    def of(cls, kernel: Kernel, arguments: Sequence[Spec]) -> "Program":
        count = len(arguments)
        instructions = [Instruction(kernel, tuple(range(count)), count)]
        if len(kernel.results) != 1:
            instructions += [
                Instruction(_item(at, spec), (count,), count + 1 + at)
                for at, spec in enumerate(kernel.results)
            ]
        outputs = [instruction.result for instruction in instructions[-len(kernel.results) :]]
        return cls(arguments, {}, instructions, outputs, kernel.results)

    def with_kernels(self, replace: Callable[[Kernel], Kernel]) -> "Program":
        instructions = [step._replace(kernel=replace(step.kernel)) for step in self.instructions]
        return Program(self.arguments, self.constants, instructions, self.outputs, self.results)

    def _viewed_arguments(self) -> set[int]:
        """Those of which a result shows a large part, and which must therefore not change."""
        count = len(self.arguments)
        bases = {number: number for number in range(count)}
        for kernel, operands, result in self.instructions:
            if kernel.is_view and operands[0] in bases:
                bases[result] = bases[operands[0]]
        return {
            bases[number]
            for number, spec in zip(self.outputs, self.results)
            if number in bases and not is_small_part(spec, self.arguments[bases[number]])
        }

    def _evaluator(self) -> Callable[..., Any]:
        """From the arguments to the one output, or to a sequence of the outputs."""
        count, instructions, outputs = len(self.arguments), self.instructions, self.outputs
        if [step[1:] for step in instructions] == [(tuple(range(count)), *outputs)]:
            return instructions[0].kernel.function
        last = max([count - 1, *self.constants, *(step.result for step in instructions)])
        rest = [self.constants.get(number) for number in range(count, last + 1)]
        live, steps = set(outputs), []
        for kernel, operands, result in reversed(instructions):
            dying = set(operands) - live if self.largest[0] >= _SURELY_FITS else ()
            live.update(operands)
            steps.append((kernel.function, _getter(operands), result, dying))
        steps.reverse()
        gather = itemgetter(*outputs) if outputs else _getter(())

        def evaluate(*arguments: Array) -> Any:
            values: list[Any] = [*arguments, *rest]
            for function, fetch, result, dying in steps:
                values[result] = function(*fetch(values))
                for number in dying:
                    values[number] = None
            return gather(values)

        return evaluate

    def _results(self, arrays: Sequence[Array]) -> Sequence[Array]:
        results: Any = quietly().run(self._evaluate, *arrays)
        return [results] if len(self.outputs) == 1 else results

    def _run_frozen(self, operands: Sequence[Storage]) -> list[Storage]:
        arrays = [as_array(operand.contents) for operand in operands]
        return [*map(frozen, self._results(arrays), self.results)]

    def _run_small(self, operands: Sequence[Storage]) -> list[Storage]:
        arrays = [operand.array() for operand in operands]
        result = quietly().run(self._evaluate, *arrays)
        if arrays and result.base is None and result.flags.carray:
            for array in arrays:
                if array is result:
                    break
            else:
                return [owning(result, self.results[0])]
        return self._stored([result], operands, arrays)

    def _run(self, operands: Sequence[Storage]) -> list[Storage]:
        if self.largest[0] >= _SURELY_FITS:
            check_fits(self.largest[0], f"the result of {self.largest[1]}")
        if self._viewed:
            operands = [x.copy() if at in self._viewed else x for at, x in enumerate(operands)]
        arrays = [operand.array() for operand in operands]
        return self._stored(self._results(arrays), operands, arrays)

    def _stored(
        self, results: Sequence[Array], operands: Sequence[Storage], arrays: Sequence[Array]
    ) -> list[Storage]:
        """`results`, made independent of any operand's memory that can be written in place."""
        if len(results) == 1 and _is_fresh(results[0], arrays):
            return [owning(results[0], self.results[0])]
        borrowed = [
            (result, array)
            for operand, array in zip(operands, arrays)
            if not operand.is_frozen
            for result in results
            if result is array or (result.base is not None and np.may_share_memory(result, array))
        ]
        if not all(is_small_part(*pair) for pair in borrowed):
            return self._run_frozen(operands)
        if borrowed:
            results = [result.copy() for result in results]
        return [*map(frozen, results, self.results)]


def _is_fresh(result: Array, operands: Sequence[Array]) -> bool:
    """Whether a Storage can own `result`. A kernel without operands may return an attribute."""
    if not (operands and result.flags.carray):
        return False
    return not any(result is x or np.may_share_memory(result, x) for x in operands)


def _getter(numbers: Sequence[int]) -> Callable[[list[Any]], Sequence[Any]]:
    """Unlike `itemgetter`, this gives a sequence for any count of numbers."""
    if len(numbers) > 1:
        return itemgetter(*numbers)
    return itemgetter(slice(numbers[0], numbers[0] + 1) if numbers else slice(0))


def _item(position: int, spec: Spec) -> Kernel:
    return Kernel("item", lambda results: np.asarray(results[position]), [spec], 0, is_view=True)

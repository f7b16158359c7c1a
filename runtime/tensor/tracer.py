"""Tracing a function of Tensors into a Program, by running it on Tensors without elements.

This makes no IR, so it costs about as much as one run of the function on small Tensors.
"""

from collections.abc import Callable, Sequence
from contextvars import Context, ContextVar
from typing import TYPE_CHECKING, Any, NoReturn

from msir.dialects.dtypes import Array, Spec
from msir.runtime.execution.memory import new_version
from msir.runtime.tensor.core import Tensor, over, storage_of
from msir.runtime.tensor.kernels import Kernel, quietly
from msir.runtime.tensor.program import Instruction, Program
from msir.runtime.tensor.storage import Storage, as_array, frozen

Function = Callable[[Sequence[Tensor]], Sequence[Tensor]]

_LARGEST_CONSTANT = 4096
"""A larger array is computed on each run, since a Program would keep it alive."""


class Untraceable(Exception):
    """The function needs the elements of an operand, or has an effect."""


class Traced(Storage):
    """Stands for the value of this `number` in the Program that is being traced."""

    __slots__ = ("number",)

    def __init__(self, spec: Spec, number: int) -> None:
        self._start(spec, None, None, new_version())
        del self._contents
        self.number = number

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            raise Untraceable if name == "_contents" else AttributeError(name)

    def check_has_value(self) -> None:
        """It will have one when the Program runs."""

    def copy(self) -> Storage:
        twin = Traced(self.spec, self.number)
        twin._version, twin._variable = self._version, self._variable
        return twin

    def assign(self, source: Storage) -> None:
        tracer = active_tracer.get()
        assert tracer is not None
        self.number = tracer.number_of(source)
        self._version, self._variable = source.version, source.variable


class Tracer:
    """Folds small constants and merges common subexpressions as it goes."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._constants: dict[int, Array] = {}
        self._instructions: list[Instruction] = []
        self._numbers: dict[Any, int] = {}

    def _new_number(self) -> int:
        self._count += 1
        return self._count - 1

    def number_of(self, storage: Storage) -> int:
        if isinstance(storage, Traced):
            return storage.number
        return self._constant(as_array(storage.contents))

    def _constant(self, array: Array) -> int:
        key = (array.dtype, array.tobytes()) if not array.ndim else id(array)
        if key not in self._numbers:
            number = self._numbers[key] = self._new_number()
            self._constants[number] = array
        return self._numbers[key]

    def _apply(self, kernel: Kernel, operands: tuple[int, ...]) -> int:
        is_small = len(kernel.results) == 1 and kernel.results[0].size <= _LARGEST_CONSTANT
        if is_small and all(number in self._constants for number in operands):
            arrays = [self._constants[number] for number in operands]
            return self._constant(quietly().run(kernel.function, *arrays))
        key = id(kernel), operands
        if key not in self._numbers:
            self._numbers[key] = self._new_number()
            self._instructions.append(Instruction(kernel, operands, self._numbers[key]))
        return self._numbers[key]

    def inline(self, program: Program, operands: Sequence[Storage]) -> list[Storage]:
        numbers = dict(enumerate(map(self.number_of, operands)))
        numbers.update((at, self._constant(array)) for at, array in program.constants.items())
        for kernel, inputs, result in program.instructions:
            numbers[result] = self._apply(kernel, tuple([numbers[at] for at in inputs]))
        outputs = [numbers[at] for at in program.outputs]
        return [
            frozen(self._constants[at], spec) if at in self._constants else Traced(spec, at)
            for at, spec in zip(outputs, program.results)
        ]

    def check(self, verify: Callable[..., None], operands: Sequence[Tensor]) -> None:
        """Have the Program call `verify` on the elements of `operands`."""
        numbers = tuple([self.number_of(storage_of(x)) for x in operands])
        self._apply(Kernel("Assert", verify, (), 0), numbers)

    def finish(self, arguments: Sequence[Spec], results: Sequence[Storage]) -> Program:
        """The Program that gives `results`, without dead code."""
        outputs = [*map(self.number_of, results)]
        live, kept = set(outputs), []
        for instruction in reversed(self._instructions):
            if instruction.result in live or not instruction.kernel.results:
                live.update(instruction.operands)
                kept.append(instruction)
        constants = {at: array.view() for at, array in self._constants.items() if at in live}
        for array in constants.values():
            # No Storage may take a constant for memory of its own.
            array.flags.writeable = False
        return Program(arguments, constants, kept[::-1], outputs, [y.spec for y in results])


active_tracer: ContextVar[Tracer | None] = ContextVar("tracer", default=None)


def traced(function: Function, arguments: Sequence[Spec]) -> Program | None:
    """None if `function` cannot be traced. It runs with no tape, no mode and no compat feature."""

    def trace() -> Program:
        active_tracer.set(tracer := Tracer(len(arguments)))
        results = function([over(Traced(spec, at)) for at, spec in enumerate(arguments)])
        return tracer.finish(arguments, [*map(storage_of, results)])

    try:
        return Context().run(trace)
    except Untraceable:
        return None

"""The native kernels of eager mode. `runtime/tensor/routines.py` decides when to ask for one."""

import warnings
from collections.abc import Callable, Sequence
from contextvars import Context
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Region

from msir.dialects import ge
from msir.dialects.dtypes import Array, Shape, Spec
from msir.dialects.symbolic import Dim, ShapeEnv, Symbol
from msir.dialects.symbols import declare_symbols
from msir.lowering.compiling import compiling
from msir.lowering.driver import passes
from msir.lowering.driver.executables import make_executable
from msir.lowering.driver.variants import Variants
from msir.lowering.rewriting import value_of
from msir.runtime.binding import eager_compiler
from msir.runtime.execution.memory import Buffer, check_fits
from msir.runtime.execution.native import NativeModel
from msir.runtime.tensor import Tensor, steps, wrap
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.graph import Graph, building, new_block
from msir.runtime.tensor.routines import Family, Routine, Run
from msir.runtime.tensor.storage import Storage

_MOST_SYMBOLIC = 4
"""How many symbolic compilations a Family gets."""


class _Order(NamedTuple):
    """How an array derives from a row-major one: by a transposition, and then a broadcast."""

    axes: Shape
    """The axes of the array, in the order in which they lie in memory."""
    stored: Shape
    """The shape of the row-major array."""

    def read(self, stored: Tensor, shape: Shape) -> Tensor:
        transposed = steps.Permute(steps.inverse(self.axes)).read(stored)
        return transposed if transposed.shape == shape else apply(ge.BroadcastTo, transposed, shape)


Orders = tuple[_Order | None, ...]


@lru_cache(maxsize=1024)
def _order_of(shape: Shape, strides: Shape, itemsize: int) -> _Order | None:
    """None if the array has gaps or overlaps."""
    axes = sorted(range(len(shape)), key=lambda axis: -strides[axis])
    stored = tuple(shape[axis] if strides[axis] else 1 for axis in axes)
    dense = steps.row_major(stored)
    if all(n == 1 or strides[axis] == by * itemsize for axis, n, by in zip(axes, stored, dense)):
        return _Order(tuple(axes), stored)
    return None


def _overlaps(array: Array) -> bool:
    """Whether a row-major copy would be larger than the memory that `array` spans."""
    low, high = np.lib.array_utils.byte_bounds(array)
    return bool(array.nbytes > high - low)


def _computed(routine: Routine) -> list[int]:
    """The positions of the results that are no argument, which a kernel would have to copy."""
    program = routine.program
    return [at for at, number in enumerate(program.outputs) if number >= len(program.arguments)]


def _module(
    routine: Routine, specs: Sequence[Spec], orders: Orders, env: ShapeEnv | None = None
) -> ModuleOp:
    stored = [x.reshaped(order.stored) if order else x for x, order in zip(specs, orders)]
    graph = Graph(new_block(stored))
    with building(graph):
        arguments = [
            order.read(wrap(value), spec.shape) if order else wrap(value)
            for value, spec, order in zip(graph.block.args, specs, orders)
        ]
        results = routine.function(arguments)
        values = [value_of(results[at]) for at in _computed(routine)]
    graph.insert(func.ReturnOp(*values))
    types = graph.block.arg_types, [value.type for value in values]
    module = ModuleOp([func.FuncOp("main", types, Region(graph.block))])
    if env is not None:
        declare_symbols(module, env)
    return passes.run([passes.ToGe()], module)


def _load(module: ModuleOp) -> NativeModel:
    model = make_executable(module, "native")
    assert isinstance(model, NativeModel)
    model.borrow_memory()
    return model


def _isolated(compile: Callable[[], NativeModel | None]) -> NativeModel | None:
    """A compilation sees none of the caller's tapes and modes."""
    with compiling():
        return Context().run(compile)


class _Kernel:
    """Runs a Routine natively. `compile` gives its code for operands in these orders, if it can."""

    def __init__(
        self, routine: Routine, compile: Callable[[Orders], NativeModel | None], is_static: bool
    ) -> None:
        self._program, self._compile, self._is_static = routine.program, compile, is_static
        self._passes_operands = len(_computed(routine)) < len(routine.program.outputs)
        self._row_major: Orders = (None,) * len(routine.program.arguments)
        self._models: dict[Orders, NativeModel | None] = {}
        for spec in routine.program.results:
            check_fits(spec.nbytes, f"the result of {routine.name}")

    def __call__(self, operands: Sequence[Storage]) -> list[Storage]:
        program, orders = self._program, self._row_major
        buffers: list[Any] = [operand.borrow() for operand in operands]
        if None in buffers:
            if (strided := self._strided(operands, buffers)) is None:
                return program.run(operands)
            buffers, orders = strided
        if (model := self._models.get(orders)) is None:
            if orders not in self._models:
                model = self._models[orders] = _isolated(partial(self._compile, orders))
            if model is None:
                return program.run(operands)
        results = model.run(buffers)
        if not self._passes_operands:
            return [*map(Storage.over, results, program.results)]
        supply = iter(results)
        return [
            _renamed(operands[number]) if number < len(operands) else Storage.over(next(supply), y)
            for number, y in zip(program.outputs, program.results)
        ]

    def _strided(
        self, operands: Sequence[Storage], borrowed: Sequence[Buffer | None]
    ) -> tuple[list[Buffer], Orders] | None:
        """Static code reads a transposed or broadcast operand where it lies. Others are copied."""
        buffers, orders = [], []
        for operand, buffer in zip(operands, borrowed):
            order = None
            if buffer is None:
                array = operand.array()
                if self._is_static and (
                    order := _order_of(array.shape, array.strides, array.itemsize)
                ):
                    buffer = Buffer(array, array.ctypes.data, -1)
                elif array.nbytes > self._program.largest[0] and _overlaps(array):
                    return None
                else:
                    buffer = Buffer.of(array)
            buffers.append(buffer)
            orders.append(order)
        return buffers, tuple(orders)


def _renamed(operand: Storage) -> Storage:
    twin = operand.copy()
    twin.become_new_variable()
    return twin


def _is_compilable(routine: Routine) -> bool:
    program = routine.program
    results = (y for step in program.instructions for y in step.kernel.results)
    return all(spec.dtype.kind != "complex" for spec in (*program.arguments, *results))


def static_kernel(routine: Routine) -> Run:
    def compile(orders: Orders) -> NativeModel | None:
        try:
            return _load(_module(routine, routine.program.arguments, orders))
        except MemoryError:
            raise
        except Exception as error:
            # NumPy can run it, so a fault of the compiler need not stop an eager program.
            message = f"{routine.name} stays on NumPy, since it could not be compiled: {error!r}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
            return None

    return _Kernel(routine, compile, True) if _is_compilable(routine) else routine.program.run


def symbolic_kernel(routine: Routine, family: Family) -> Run:
    """The code of the Routine's Family. If that cannot serve it, it gets static code."""
    if not _is_compilable(routine):
        return routine.program.run
    model = _isolated(partial(_shared_model, routine, family))
    return static_kernel(routine) if model is None else _Kernel(routine, lambda _: model, False)


def _shared_model(routine: Routine, family: Family) -> NativeModel | None:
    # At some extents a result may be an argument, which the code then leaves out.
    known: list[Variants | None] = family.kernels.setdefault(tuple(_computed(routine)), [])
    shapes = tuple(spec.shape for spec in routine.program.arguments)
    variants = next((each for each in known if each and each.values(shapes) is not None), None)
    try:
        if variants is None:
            if len(known) >= _MOST_SYMBOLIC:
                return None
            known.append(None)
            env = ShapeEnv()
            specs = _generalised(routine, family, env)
            module = _module(routine, specs, (None,) * len(specs), env)
            variants = known[-1] = Variants(module, _load, lambda _: None)
        model = variants.find(shapes).executable
    except Exception:
        # As under `jit`, static code is tried next, and reports the fault if it has it too.
        return None
    assert isinstance(model, NativeModel)
    return model


def _generalised(routine: Routine, family: Family, env: ShapeEnv) -> list[Spec]:
    """An axis that varies in the Family is symbolic. Those that always agree share a symbol."""
    arguments = routine.program.arguments
    members = [arguments, *family.members]
    symbols: dict[Shape, int] = {}

    def extent(position: int, axis: int) -> int:
        sizes = tuple(member[position].shape[axis] for member in members)
        # An extent of 0 or 1 stays static, since it may broadcast.
        if sizes[0] < 2 or len(set(sizes)) == 1:
            return sizes[0]
        if sizes not in symbols:
            symbols[sizes] = Dim(env.declare(Symbol(2, None, sizes[0])), env)
        return symbols[sizes]

    return [x.reshaped([extent(at, a) for a in range(x.ndim)]) for at, x in enumerate(arguments)]


eager_compiler.update(static_kernel=static_kernel, symbolic_kernel=symbolic_kernel)

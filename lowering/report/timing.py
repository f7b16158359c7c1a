"""The time of each kernel, found by running it as a module of its own."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import Block, Operation, Region

from msir.dialects import loop, symbolic
from msir.dialects.dtypes import BOOL, Spec, buffer_type, spec_of
from msir.dialects.symbolic import Dim, ShapeEnv, polynomial_of, symbol
from msir.dialects.symbols import rebind, symbols_of
from msir.dialects.text import to_text
from msir.lowering.driver import backends
from msir.lowering.driver.instrumented import cell_of
from msir.lowering.report.listings import Origin, origins_of

_SECONDS_EACH, _MOST_RUNS = 0.02, 200
_KERNELS = (loop.Parallel, loop.Copy, loop.Scatter, loop.Scan, loop.Sort)


class Timing(NamedTuple):
    kernel: str
    origins: tuple[Origin, ...]
    lines: tuple[Origin, ...]
    """The origins of the kernel's own ops, without their callers."""
    cell: str
    seconds: float


def measure(module: ModuleOp, backend: str) -> Iterator[Timing]:
    known: dict[str, float] = {}
    preparing = {op for once in module.walk() if isinstance(once, loop.Once) for op in once.walk()}
    for op in module.walk():
        if (
            isinstance(op, _KERNELS)
            and op not in preparing
            and not isinstance(op.parent_op(), loop.Loop)
        ):
            alone = _alone(op, module)
            if (text := to_text(alone)) not in known:
                known[text] = _best_time(_runner(alone, backend))
            name = f"{op.name} {list(op.extents)}" if isinstance(op, loop.Loop) else op.name
            lines = dict.fromkeys(origin for inner in op.walk() for origin in origins_of(inner)[:1])
            yield Timing(name, origins_of(*op.walk()), tuple(lines), cell_of(op), known[text])


def _alone(op: Operation, module: ModuleOp) -> ModuleOp:
    buffers = dict.fromkeys(
        value
        for inner in op.walk()
        for value in inner.operands
        if isinstance(value.type, MemRefType)
    )
    block = Block(arg_types=[buffer.type for buffer in buffers])
    block.add_ops([op.clone(dict(zip(buffers, block.args))), func.ReturnOp()])
    # Each symbol becomes one of the arguments, which an empty buffer binds to its hint.
    own, outer = ShapeEnv(), symbols_of(module) or ShapeEnv()
    for name, entry in outer.facts.symbols.items():
        own.declare(replace(entry, hint=outer.facts[name], origin=symbolic.Origin.ARGUMENT), name)
        block.insert_arg(buffer_type(Spec((Dim(symbol(name), own), 0), BOOL)), len(block.args))
    own.facts.nonnegative, own.facts.nonzero = outer.facts.nonnegative, outer.facts.nonzero
    alone = ModuleOp([func.FuncOp("main", (block.arg_types, []), Region(block))])
    rebind(alone, own)
    return alone


def _runner(module: ModuleOp, backend: str) -> Callable[[], object]:
    (function,) = module.ops
    numbers = np.random.default_rng(0)
    hints = (symbols_of(module) or ShapeEnv()).facts
    specs = [
        spec.reshaped([hints.at_hints(polynomial_of(n)) for n in spec.shape])
        for spec in map(spec_of, function.regions[0].block.arg_types)
    ]
    # The data has ordinary magnitudes, since zeros and subnormal numbers run at other speeds.
    arrays = [
        np.array(numbers.random(shape, np.float32) + 0.5, dtype.numpy) for shape, dtype in specs
    ]
    run = backends.load(module, backend)
    return lambda: run(arrays)


def _best_time(run: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < 2 or (sum(times) < _SECONDS_EACH and len(times) < _MOST_RUNS):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)

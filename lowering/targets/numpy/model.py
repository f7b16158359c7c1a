"""Calling a printed module."""

import contextvars
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from msir.dialects import loop
from msir.dialects.loop.measures import symbolic_sizes
from msir.dialects.signature import signature_of
from msir.dialects.symbols import symbols_of
from msir.lowering.targets.preparation import layout_of
from msir.lowering.targets.target import Target
from msir.runtime.execution.memory import Buffer, Pool
from msir.runtime.execution.model import CompiledModel
from msir.runtime.execution.symbolic import SymbolicCalls


class _Context(NamedTuple):
    """An execution context: the prepared function, which serves one call at a time."""

    versions: list[int]
    fill: Callable[..., Any]
    settings: contextvars.Context
    """NumPy keeps its settings in a context, which is cheaper to enter than `errstate`."""


class NumpyModel(CompiledModel):
    """`self_made` has the positions of the results that the prepared function returns."""

    def __init__(
        self,
        main: func.FuncOp,
        prepare: Callable[..., Any],
        self_made: Sequence[int],
        target: Target,
    ) -> None:
        arguments, results = signature_of(main)
        super().__init__([layout_of(slot.spec) for slot in arguments])
        weights = loop.steady_weights(main)
        self._weights = [at for at in range(len(arguments)) if main.args[at] in weights]
        self._others = [at for at in range(len(arguments)) if main.args[at] not in weights]
        self._prepare, self._self_made, self._tuning = prepare, self_made, target.numpy
        module, layouts = main.parent_op(), [layout_of(slot.spec) for slot in results]
        assert isinstance(module, ModuleOp)
        env = symbols_of(module)
        self._symbolic = env and SymbolicCalls(
            env, self._arguments, layouts, symbolic_sizes(module)
        )
        self._pools = [Pool(y) for at, y in enumerate(layouts) if at not in self_made and not env]
        self._idle: deque[_Context] = deque()

    def run(self, arguments: Sequence[Buffer]) -> list[Buffer]:
        context = self._context_for([arguments[at] for at in self._weights])
        if self._symbolic:
            inputs = [arguments[at].array for at in self._others]
            results = self._symbolic.run(
                arguments,
                lambda dims, ys: context.settings.run(
                    context.fill, dims, *inputs, *(y.array for y in ys)
                ),
            )
            self._idle.append(context)
            return results
        results = [pool.take() for pool in self._pools]
        passed = (*[arguments[at] for at in self._others], *results)
        made = context.settings.run(context.fill, *[buffer.array for buffer in passed])
        self._idle.append(context)
        for at, array in zip(self._self_made, made if isinstance(made, tuple) else [made]):
            results.insert(at, Buffer.of(array))
        return results

    def _context_for(self, weights: Sequence[Buffer]) -> _Context:
        versions = [weight.version for weight in weights]
        try:
            if (context := self._idle.pop()).versions == versions:
                return context
            del context
        except IndexError:
            pass
        settings = contextvars.Context()
        settings.run(np.seterr, all="ignore")
        settings.run(np.setbufsize, self._tuning.buffered_elements)
        fill = settings.run(self._prepare, *[weight.array for weight in weights])
        return _Context(versions, fill, settings)

"""Calling a compiled graph on PyTorch's tensors, whose memory it reads where it is."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch.autograd.forward_ad import unpack_dual

from msir.dialects.diagnostics import annotated
from msir.dialects.dtypes import Array, Spec
from msir.lowering.compiling import compiling
from msir.lowering.driver.traced import Given, Order, TracedFunction, given_number
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.core.walk import check_operators
from msir.lowering.importers.torch import fx
from msir.lowering.importers.torch.aliases import Functional
from msir.lowering.importers.torch.epilogue import Epilogue, epilogue_of
from msir.lowering.importers.torch.table import TABLE
from msir.lowering.importers.torch.traced import Size
from msir.runtime.execution.memory import Buffer, new_version
from msir.runtime.tensor import Tensor, over, steps, wrap
from msir.runtime.tensor.storage import Storage


def _order_of(value: Any) -> Order:
    record = fx.record_of(value)
    if record is None or [*record.order] == sorted(record.order):
        return None
    return (*record.order, value.ndim) if value.is_complex() else record.order


def _borrowed(x: Any) -> Tensor:
    """A Tensor over the memory of a contiguous `x`, which does not keep that memory alive."""
    spec, address = Spec(tuple(x.shape), fx.DTYPES[x.dtype]), x.data_ptr()
    if not spec.size:
        return wrap(np.empty(spec.shape, spec.dtype.numpy))
    memory: Any = (ctypes.c_char * spec.nbytes).from_address(address)
    array: Array = np.ndarray(spec.shape, spec.dtype.numpy, memory)
    return over(Storage.over(Buffer(array, address, new_version()), spec))


def _sizes_of(placeholder: Any) -> Sequence[Size]:
    """A number that has no expression is a symbol of its own."""
    value = placeholder.meta.get("val")
    if isinstance(value, torch.Tensor):
        return (*value.shape, *[2] * value.is_complex())
    return [value if isinstance(value, torch.SymInt) else f"given_{placeholder.name}"]


def _converter(traced: Any) -> Callable[[Array], Any]:
    """From an array to the kind of result that PyTorch traced."""
    if fx.is_complex(traced):
        return lambda y: torch.view_as_complex(fx.tensor_of(y))
    return fx.tensor_of if isinstance(traced, torch.Tensor) else lambda y: y.item()


class CompiledGraph:
    """An FX graph of ATen operators. It is compiled at its first call, which gives the hints.

    PyTorch cannot tell of every write to a Parameter, since one through `.data` leaves no trace.
    So Parameters are plain inputs, unless the caller promises by `freezing` not to write to them.
    """

    def __init__(
        self, module: Any, backend: str, freezing: bool = False, is_differentiated: bool = False
    ) -> None:
        fx.describe_random_replays(module.graph)
        self._is_differentiated = is_differentiated
        self._module, self._backend, self._freezing = module, backend, freezing
        self._function: TracedFunction | None = None

    @cached_property
    def _epilogue(self) -> Epilogue:
        return epilogue_of(self._module)

    @cached_property
    def _functional(self) -> Functional:
        with compiling():
            return fx.read_graph(self._module, self._epilogue.computed)

    def is_functional(self) -> bool:
        """Whether its writes can all be rewritten, and none reaches an input."""
        try:
            return not self._functional.written
        except NotImplementedError:
            return False

    def _read(self, given: Sequence[Any]) -> TracedFunction:
        module, (graph, _, anchored) = self._module, self._functional
        check_operators(graph, TABLE)
        inputs = module.graph.find_nodes(op="placeholder")
        results = [node.meta["val"] for node in self._epilogue.computed]
        self._anchored = [at for at, name in enumerate(graph.inputs) if name in anchored]
        self._orders = [*map(_order_of, results)]
        self._converters = [*map(_converter, results)]
        self._latest: list[tuple[Any, Given]] = [(None, given_number(0))] * len(inputs)
        """For each input, the place where it was in the last call, and the argument for that."""
        self._complex = {at for at, x in enumerate(inputs) if fx.is_complex(x.meta.get("val"))}
        sizes = [*map(_sizes_of, inputs)]
        self._frozen = {
            at: x
            for at, x in enumerate(given)
            if self._freezing
            and isinstance(x, torch.nn.Parameter)
            and {*map(type, sizes[at])} <= {int}
        }
        """Holding a Parameter keeps another from taking its address, and so its packed copy."""
        weights, is_differentiated = self._frozen.keys(), self._is_differentiated
        return TracedFunction(graph, sizes, self._orders, self._backend, weights, is_differentiated)

    def _argument(self, at: int, x: Any, copies: list[Any]) -> Given:
        if not isinstance(x, torch.Tensor):
            return given_number(0 if x is None else x)
        if type(x) is not torch.nn.Parameter and unpack_dual(x).tangent is not None:
            raise unsupported("a dual tensor", "call torch.func.jvp inside the compiled function")
        if at in self._complex:
            # Conjugation may have made a copy.
            copies.append(x := fx.as_real(x))
        place, (known, given) = (x.data_ptr(), x.shape, x.stride(), x.is_neg()), self._latest[at]
        if place == known:
            return given
        if at in self._frozen:
            self._frozen[at] = x.detach()
        order = None if x.is_contiguous() else _order_of(x)
        ordered = x if order is None else x.detach().permute(order)
        # A gradient that is known to be zero has no memory.
        if not ordered.is_contiguous() or x.is_neg() or not x.data_ptr():
            copies.append(x.detach().clone(memory_format=torch.contiguous_format))
            return Given(_borrowed(copies[-1]))
        self._latest[at] = place, (given := Given(_borrowed(ordered), order))
        return given

    def __call__(self, *inputs: Any) -> Any:
        with annotated():
            function = self._function = self._function or self._read(inputs)
            if any(inputs[at].storage_offset() for at in self._anchored):
                raise unsupported("as_strided with an offset on a view", "call clone() on it first")
            copies: list[Any] = []
            arguments = [self._argument(at, x, copies) for at, x in enumerate(inputs)]
            if function.draws:
                # From PyTorch's generator, so that `torch.manual_seed` repeats a run.
                seed = torch.randint(2**63 - 1, (), device="cpu").item()
                arguments.append(Given(wrap(np.array(seed, np.uint64))))
            arrays = [y._array() for y in function(arguments)]
        results = [
            convert(y if order is None else y.transpose(steps.inverse(order)))
            for y, order, convert in zip(arrays, self._orders, self._converters)
        ]
        return self._epilogue.function(*inputs, *results)

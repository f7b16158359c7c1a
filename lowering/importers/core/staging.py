"""Staging a network as `ge`, with symbols for its free axes."""

from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import Any, TypeVar

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Region, SSAValue

from msir.dialects.diagnostics import hint
from msir.dialects.dtypes import UNKNOWN_EXTENT, Array, Spec, spec_of_array
from msir.dialects.names import suggest_name
from msir.dialects.signature import Slot, marks
from msir.dialects.symbolic import Dim, ShapeEnv, Symbol, estimate, identical
from msir.dialects.symbols import declare_symbols, settle
from msir.dialects.verifier import verify
from msir.lowering.importers.core.network import InputDeclaration, Network
from msir.lowering.importers.core.rules import ValueNeeded, constant
from msir.runtime.tensor import Tensor, contents, spec_of_tensor, storage_of, wrap
from msir.runtime.tensor.control import check
from msir.runtime.tensor.extents import tensor_of
from msir.runtime.tensor.graph import Graph, building, new_block

Result = TypeVar("Result")

_LARGEST_SPECIALISED = 32
"""A larger input is data, and compiling once for each of its values would never pay."""


class Specialisation:
    """The positions of the inputs for whose values a network is compiled.

    Extents may come from data, so an input is `fixed` only if staging fails without its value.
    `deciding` are the small inputs that decided an extent or a failure in the last staging.
    Changing either invalidates no compilation.
    """

    __slots__ = ("deciding", "fixed")

    def __init__(self) -> None:
        self.fixed, self.deciding = set[int](), set[int]()

    def stage(
        self, network: Network, inputs: Sequence[Any], weights: Sequence[Tensor]
    ) -> list[Any]:
        sources: set[SSAValue] = set()
        try:
            return network.stage(inputs, weights, sources)
        except ValueNeeded as error:
            sources = error.sources
            if needed := _small_inputs(inputs, sources):
                names = ", ".join(f"'{network.declarations[at].name}'" for at in sorted(needed))
                hint(
                    error, f"give a constant for {names}; for ms-opt, give the inputs with --input"
                )
            raise
        finally:
            self.deciding = _small_inputs(inputs, sources)

    def until_compiled(self, attempt: Callable[[set[int]], Result]) -> Result:
        """`attempt` with ever more inputs fixed. If all fail, none of these stays fixed."""
        fixed = self.fixed
        while True:
            self.deciding = set()
            try:
                result = attempt(fixed)
            except Exception:
                if self.deciding <= fixed:
                    raise
                fixed = fixed | self.deciding
            else:
                self.fixed = fixed
                return result


def _small_inputs(inputs: Sequence[Any], sources: set[SSAValue]) -> set[int]:
    return {
        at
        for at, x in enumerate(inputs)
        if isinstance(x, Tensor)
        and isinstance(data := contents(x), SSAValue)
        and data in sources
        and x.ndim < 2
        and estimate(x.size) <= _LARGEST_SPECIALISED
    }


def to_module(
    network: Network, shapes: Sequence[Spec] | None = None, values: Sequence[Array] = ()
) -> tuple[ModuleOp, dict[str, Array]]:
    """A model as verified `ge` IR for inputs of `shapes`, and its weights by name.

    A free axis of the model becomes a symbol, unless `shapes` gives it a number. An input that
    decides a shape is fixed to its entry in `values`, which the module checks. The new values of
    the inputs and the weights that the model writes to follow its results.
    """
    weights = network.weights
    given = [declared.spec() for declared in network.inputs] if shapes is None else shapes
    network.check(given)
    specialisation = Specialisation()

    def attempt(fixed: set[int]) -> ModuleOp:
        env = ShapeEnv()
        slots = [Slot(spec) for spec in _with_symbols(network.inputs, given, env)]
        slots += [Slot(spec_of_array(array), name) for name, array in weights.arrays.items()]
        graph = Graph(new_block([slot.spec for slot in slots]))
        graph.symbols = env
        names = [*(declared.name for declared in network.inputs), *weights.arrays]
        for argument, name in zip(graph.block.args, names):
            suggest_name(argument, name)
        arguments = [wrap(argument) for argument in graph.block.args]
        inputs, stored = arguments[: len(given)], arguments[len(given) :]
        with building(graph):
            for at in sorted(fixed):
                inputs[at] = _fixed(inputs[at], network.inputs[at].name, values[at])
            results = specialisation.stage(network, inputs, stored)
            tensors = [*_tensors_in(results)]
            written = [
                at for at, x in enumerate(arguments) if contents(x) is not graph.block.args[at]
            ]
        outputs = [*(Slot(spec_of_tensor(y)) for y in tensors), *(slots[at] for at in written)]
        tensors += [arguments[at] for at in written]
        returned = graph.insert(
            func.ReturnOp(*(graph.operand(storage_of(y).contents) for y in tensors))
        )
        signature = graph.block.arg_types, returned.operand_types
        main = func.FuncOp(
            "main", signature, Region(graph.block), arg_attrs=marks(slots), res_attrs=marks(outputs)
        )
        declare_symbols(module := ModuleOp([main]), env)
        settle(module)
        return module

    if len(values) == len(given):
        module = specialisation.until_compiled(attempt)
        if specialisation.deciding:
            module = attempt(specialisation.fixed | specialisation.deciding)
    else:
        module = attempt(set())
    verify(module)
    return module, weights.arrays


def _tensors_in(result: Any) -> Iterator[Tensor]:
    """A function of IR returns Tensors alone. None is left out, and a number becomes a scalar."""
    if isinstance(result, list | tuple):
        for item in result:
            yield from _tensors_in(item)
    elif isinstance(result, Dim):
        yield tensor_of(result)
    elif result is not None:
        yield result if isinstance(result, Tensor) else constant(result)


def _with_symbols(
    inputs: Sequence[InputDeclaration], specs: Sequence[Spec], env: ShapeEnv
) -> list[Spec]:
    """A symbol for each `?`. Axes with one name share theirs."""
    named: dict[str, int] = {}

    def extent(given: int, declared: int | str, example: int | None) -> int:
        if not identical(given, UNKNOWN_EXTENT):
            return given
        if isinstance(declared, int):
            return declared
        if declared == "?" or declared not in named:
            named[declared] = Dim(env.declare(Symbol(hint=example), symbol_name(declared)), env)
        return named[declared]

    def symbolic(declared: InputDeclaration, spec: Spec) -> Spec:
        extents, example = declared.extents or "?" * spec.ndim, declared.example or repeat(None)
        return spec.reshaped([*map(extent, spec.shape, extents, example)])

    return [*map(symbolic, inputs, specs)]


def symbol_name(name: str) -> str | None:
    """The name of an axis, if IR and generated code can both spell it."""
    is_plain = name.isascii() and name.isidentifier() and name[0] != "_"
    return name if is_plain and name not in ("min", "max", "floordiv") else None


def _fixed(x: Tensor, name: str, value: Array) -> Tensor:
    """`value` as a constant, after a check at run time that `x` equals it."""
    message = f"the module is specialised for {name} = {value.tolist()}"
    check(x == wrap(value), ValueError, message.replace("{", "{{").replace("}", "}}"))
    return wrap(value)

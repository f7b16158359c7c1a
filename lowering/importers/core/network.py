"""A model as its reader gives it: a graph, its table of rules, its inputs and its weights."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from xdsl.ir import SSAValue

from msir.dialects.diagnostics import hint
from msir.dialects.dtypes import UNKNOWN_EXTENT, DType, Spec
from msir.dialects.symbolic import identical
from msir.lowering.importers.core.graph import Graph
from msir.lowering.importers.core.rules import Table, unsupported
from msir.lowering.importers.core.walk import Walker, check_operators
from msir.lowering.importers.core.weights import Weights
from msir.runtime.tensor import Tensor, spec_of_tensor


@dataclass(frozen=True)
class InputDeclaration:
    """What a model declares about an input. A free axis has a name or "?". The rank may be None."""

    name: str
    dtype: DType
    extents: tuple[int | str, ...] | None
    is_sequence: bool = False
    """It is a list of such Tensors."""
    is_optional: bool = False
    """It may be None."""
    example: tuple[int, ...] | None = None
    """The shape that the model was traced with, which gives its symbols their hints."""

    def __str__(self) -> str:
        extents = "..." if self.extents is None else ", ".join(map(str, self.extents))
        return f"{self.dtype}[{extents}]"

    def spec(self) -> Spec:
        """Its type, with a `?` for each free axis."""
        if self.is_sequence:
            raise unsupported(f"IR for a model whose input '{self.name}' is a sequence")
        if self.extents is None:
            error = ValueError(f"the input '{self.name}' is {self}, which has no rank")
            raise hint(error, "give the type of each input with --arg, or its value with --input")
        return Spec(
            tuple(UNKNOWN_EXTENT if isinstance(n, str) else n for n in self.extents), self.dtype
        )

    def check(self, spec: Spec) -> None:
        if spec.dtype is not self.dtype:
            raise TypeError(f"the input '{self.name}' must be {self}, got {spec}")
        if not self._allows(spec.shape):
            raise ValueError(f"the input '{self.name}' must be {self}, got {spec}")

    def check_value(self, value: Any) -> None:
        if value is None and self.is_optional:
            return
        if not isinstance(value, list if self.is_sequence else Tensor):
            wanted = f"a list of {self}" if self.is_sequence else self
            raise TypeError(f"the input '{self.name}' must be {wanted}, got {type(value).__name__}")
        for x in value if isinstance(value, list) else [value]:
            self.check(spec_of_tensor(x))

    def _allows(self, shape: Sequence[int]) -> bool:
        if self.extents is None:
            return True
        return len(self.extents) == len(shape) and all(
            isinstance(extent, str) or identical(given, UNKNOWN_EXTENT) or extent == given
            for extent, given in zip(self.extents, shape)
        )


@dataclass(frozen=True)
class Network:
    """`graph` takes the `inputs`, and refers to its weights by `Weight`.

    A Network whose table lacks an operator cannot be constructed.
    """

    graph: Graph
    table: Table
    inputs: Sequence[InputDeclaration]
    output_names: Sequence[str]
    weights: Weights = field(default_factory=Weights)
    defaults: Sequence[InputDeclaration] = ()
    """The constants of `graph` that a caller may replace."""

    def __post_init__(self) -> None:
        check_operators(self.graph, self.table)

    def check(self, specs: Sequence[Spec]) -> None:
        if len(specs) != len(self.inputs):
            names = ", ".join(declared.name for declared in self.inputs)
            raise TypeError(
                f"the model takes {len(self.inputs)} input(s) ({names}), got {len(specs)}"
            )
        for declared, spec in zip(self.inputs, specs):
            declared.check(spec)

    @property
    def declarations(self) -> list[InputDeclaration]:
        return [*self.inputs, *self.defaults]

    def check_values(self, inputs: Sequence[Any]) -> None:
        """After the `inputs` may come a value, or None, for each of the `defaults`."""
        for at, (declared, value) in enumerate(zip(self.declarations, inputs)):
            if at < len(self.inputs) or value is not None:
                declared.check_value(value)

    def stage(
        self, inputs: Sequence[Any], weights: Sequence[Tensor], deciding: set[SSAValue]
    ) -> list[Any]:
        """`weights` are in the order of `self.weights.arrays`."""
        self.check_values(inputs)
        count = len(self.inputs)
        replaced = {each.name: x for each, x in zip(self.defaults, inputs[count:]) if x is not None}
        graph = replace(self.graph, inputs=[*self.graph.inputs, *replaced])
        named = dict(zip(self.weights.arrays, weights, strict=True))
        return Walker(self.table, named, deciding).run_graph(
            graph, [*inputs[:count], *replaced.values()]
        )

"""Building an ONNX graph, and the table of writers that use it."""

from collections import ChainMap
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np
import onnx
from onnx import helper

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import DType, Spec
from msir.dialects.symbolic import is_static, polynomial_of
from msir.dialects.symbolic.polynomials import Atom, Polynomial, of_atom
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.onnx.types import code_of, proto_of

OPSET = 18

Function = TypeVar("Function", bound=Callable[..., Any])


class NamedValue(NamedTuple):
    name: str
    spec: Spec


class GraphBuilder:
    """Appends nodes to one graph. A subgraph's builder shares its names and its constants."""

    def __init__(self, outer: "GraphBuilder | None" = None) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.names: set[str] = outer.names if outer else set()
        self.constants: dict[object, onnx.TensorProto] = outer.constants if outer else {}
        self.extents: ChainMap[Polynomial, str] = outer.extents.new_child() if outer else ChainMap()
        """The Int64 scalar that holds each symbol, and each expression so far, in this scope."""

    def fresh(self, stem: str) -> str:
        number = len(self.names)
        while (name := f"{stem}_{number}") in self.names:
            number += 1
        self.names.add(name)
        return name

    def constant(self, value: Any, dtype: DType = t.I64) -> str:
        array = np.asarray(value, dtype.numpy)
        key = dtype, array.shape, array.tobytes()
        if key not in self.constants:
            self.constants[key] = proto_of(array, self.fresh("constant"))
        return self.constants[key].name

    def integers(self, values: Any) -> str:
        """An extent, or nested sequences of them, as a tensor of Int64."""
        array = ge.extent_array(values)
        if array.dtype != object:
            return self.constant(array)
        scalars = [self.extent(polynomial_of(n)) for n in array.flat]
        if not array.ndim:
            return scalars[0]
        vector = self("Concat", *(self.reshape(scalar, [1]) for scalar in scalars), axis=0)
        return vector if array.ndim == 1 else self.reshape(vector, array.shape)

    def extent(self, p: Polynomial) -> str:
        if p.is_constant:
            return self.constant(p.constant)
        if p not in self.extents:
            terms = []
            for monomial, coefficient in p.terms:
                factors = [self.constant(coefficient)] * (coefficient != 1 or not monomial)
                terms.append(reduce(partial(self, "Mul"), [*map(self._atom, monomial), *factors]))
            self.extents[p] = reduce(partial(self, "Add"), terms)
        return self.extents[p]

    def _atom(self, atom: Atom) -> str:
        if (found := self.extents.get(of_atom(atom))) is not None:
            return found
        if not atom.operands:
            # Arguments and `ge.BindExtent` bind every symbol but a capacity.
            raise unsupported("exporting a Tensor that grows without a bound in a loop or a branch")
        a, b = map(self.extent, atom.operands)
        if atom.name != "floordiv":
            found = self(atom.name.capitalize(), a, b)
        else:
            if not atom.operands[1].is_constant:
                # A divisor can only be 0 in the shape of a value that is never computed.
                b = self("Where", self("Equal", b, self.constant(0)), self.constant(1), b)
            # Div truncates, whereas Mod takes the sign of the divisor.
            found = self("Div", self("Sub", a, self("Mod", a, b)), b)
        return self.extents.setdefault(of_atom(atom), found)

    def several(self, count: int, operator: str, *inputs: str, **attributes: Any) -> list[str]:
        outputs = [self.fresh(operator) for _ in range(count)]
        self.nodes.append(helper.make_node(operator, inputs, outputs, outputs[0], **attributes))
        return outputs

    def __call__(self, operator: str, *inputs: str, **attributes: Any) -> str:
        return self.several(1, operator, *inputs, **attributes)[0]

    def cast(self, name: str, source: DType, target: DType) -> str:
        return name if source is target else self("Cast", name, to=code_of(target))

    def reshape(self, name: str, shape: Sequence[int]) -> str:
        may_be_empty = not is_static(shape) or 0 in shape
        return self("Reshape", name, self.integers(shape), allowzero=int(may_be_empty))

    def transpose(self, name: str, perm: Sequence[int]) -> str:
        return name if sorted(perm) == list(perm) else self("Transpose", name, perm=perm)


class Writer(NamedTuple):
    """`function(b, node, result)` gives the name of the first result of a node of NamedValues.

    With `widens`, it gets its operands in their `compute_dtype` dtypes, and so gives `result`. `when`
    tells, of a node of Specs, whether this spelling fits.
    """

    function: Callable[[GraphBuilder, ge.Node, Spec], str]
    widens: bool
    when: Callable[[ge.Node], bool]


WRITERS: dict[type[ge.Operator], Writer] = {}


def writer(
    *operators: type[ge.Operator],
    widens: bool = True,
    when: Callable[[ge.Node], bool] = lambda node: True,
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        WRITERS.update(dict.fromkeys(operators, Writer(function, widens, when)))
        return function

    return register


def compute_dtype(dtype: DType) -> DType:
    """The dtype to compute in: runtimes have few kernels for narrow ones."""
    if dtype in t.HALF:
        return t.F32
    if dtype in (t.I8, t.I16, t.U8, t.U16):
        return t.I32
    return t.I64 if dtype is t.U32 else dtype


def arithmetic_dtype(dtype: DType) -> DType:
    """The dtype to add and select in: runtimes have no such kernels for Bool and UInt64."""
    return t.I64 if dtype in (t.BOOL, t.U64) else dtype


def names(node: ge.Node) -> list[str]:
    return [value.name for value in node.operands]

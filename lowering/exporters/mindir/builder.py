"""A MindIR function under construction. MindSpore takes the type of each node from the file."""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects.dtypes import DType, Spec, spec_of_array
from msir.dialects.symbolic import Dim, is_static, polynomial_of, same_shape
from msir.dialects.symbolic.polynomials import Atom, Polynomial, of_atom
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.mindir.schema import (
    DTYPES,
    MESSAGES,
    PRIMITIVE,
    PRIMITIVE_FUNCTION,
    REFERENCE,
    TYPE_IDS,
    Kind,
)
from msir.lowering.importers.mindir.values import Token

_CODES = {dtype: code for code, dtype in reversed(DTYPES.items())}
_TYPE_IDS = {dtype: code for code, dtype in TYPE_IDS.items()}
_ATOMS = {"floordiv": "ScalarFloorDiv", "min": "ScalarMin", "max": "ScalarMax"}

Type = Any
"""A Spec, `int`, `bool`, `float`, a monad, a tuple or list of Types, or an Attribute as it is."""


class Value(NamedTuple):
    name: str
    type: Type


def describe(tensor: Any, spec: Spec) -> None:
    if spec.dtype not in _CODES:
        raise unsupported(f"exporting a Tensor of {spec.dtype} to MindIR")
    tensor.dims.extend(-1 if type(n) is Dim else n for n in spec.shape)
    tensor.data_type = _CODES[spec.dtype]


def _write_type(attribute: Any, kind: Type) -> None:
    if isinstance(kind, Spec):
        attribute.type = Kind.TENSORS
        describe(attribute.tensors.add(), kind)
    elif isinstance(kind, tuple | list):
        attribute.type = Kind.LIST if isinstance(kind, list) else Kind.TUPLE
        for item in kind:
            _write_type(attribute.values.add(), item)
    elif kind is Token.MONAD or kind is None:
        attribute.type = Kind.NONE if kind is None else Kind.UMONAD
    elif isinstance(kind, type):
        attribute.type = Kind.SCALAR
        describe(attribute.tensors.add(), Spec((0,), {int: t.I64, bool: t.BOOL}.get(kind, t.F32)))
    else:
        attribute.MergeFrom(kind)


def _write_value(attribute: Any, value: Any, is_item: bool = False) -> None:
    def scalar(kind: Kind, field: str, repeated: str, held: Any) -> None:
        attribute.type = kind
        getattr(attribute, repeated).append(held) if is_item else setattr(attribute, field, held)

    match value:
        case np.ndarray():
            attribute.type = Kind.TENSORS
            tensor = attribute.tensors.add(name="value0", raw_data=value.tobytes())
            describe(tensor, spec_of_array(value))
        case tuple() | list():
            attribute.type = Kind.LIST if isinstance(value, list) else Kind.TUPLE
            for item in value:
                _write_value(attribute.values.add(), item, is_item=True)
        case str():
            scalar(Kind.STRING, "s", "strings", value.encode())
        case float():
            scalar(Kind.FLOAT, "f", "floats", value)
        case int():
            scalar(Kind.BOOL if isinstance(value, bool) else Kind.INT64, "i", "ints", int(value))
        case _:
            _write_type(attribute, value)


def _type_of(constant: Any) -> Type:
    if isinstance(constant, np.ndarray):
        return spec_of_array(constant)
    if isinstance(constant, tuple | list):
        return type(constant)(map(_type_of, constant))
    return constant if constant is None or constant is Token.MONAD else type(constant)


class Model:
    def __init__(self, producer_version: str) -> None:
        self.proto = MESSAGES.Model(
            ir_version="1.1",
            producer_name="msir",
            producer_version=producer_version,
            model_version="2.10.0",
            little_endian=True,
            mind_ir_version=3,
        )
        self._numbers = count()
        self._primitives: dict[tuple[str, str], str] = {}

    def fresh(self, stem: str) -> str:
        return f"{stem}_{next(self._numbers)}"

    def primitive(self, operator: str, attributes: Mapping[str, Any], kind: int) -> str:
        if (key := (operator, repr(attributes))) not in self._primitives:
            self._primitives[key] = name = f"{operator}:{next(self._numbers)}"
            proto = self.proto.primitives.add(name=name, op_type=operator, prim_type=kind)
            for label, value in attributes.items():
                _write_value(proto.attribute.add(name=label), value)
        return self._primitives[key]


class Function:
    def __init__(self, model: Model, proto: Any, stem: str) -> None:
        self.model, self.proto = model, proto
        self.name = proto.name = model.fresh(stem)
        self.extents: dict[Polynomial, Value] = {}
        """The int that holds each symbol, and each expression so far."""
        self.checks: list[Value] = []
        """The nodes that must run although nothing reads them."""
        self._constants: dict[str, Value] = {}

    def input(self, kind: Type, name: str = "") -> Value:
        value = Value(f"{self.name}:{name or self.model.fresh('input')}", kind)
        self._declare(self.proto.input, value)
        return value

    def finish(self, result: Value) -> None:
        self._declare(self.proto.output, self.after_checks(result))

    def _declare(self, infos: Any, value: Value) -> None:
        info = infos.add(name=value.name)
        if isinstance(value.type, Spec):
            describe(info.tensor.add(), value.type)
        else:
            _write_type(info.attr_info, value.type)

    def after_checks(self, value: Any) -> Value:
        result, checks, self.checks = self.operand(value), self.checks, []
        for each in checks:
            result = self("Depend", result.type, result, each, attributes={})
        return result

    def operand(self, given: Any) -> Value:
        """A Value for a constant, an extent, a DType, or a tuple or list of any of these."""
        if isinstance(given, Value):
            return given
        if isinstance(given, DType):
            return self.operand(_TYPE_IDS[given])
        if type(given) is Dim:
            return self.extent(polynomial_of(given))
        if isinstance(given, tuple | list) and not all(type(n) is int for n in given):
            items, operator = [*map(self.operand, given)], "MakeTuple"
            operator = "make_list" if isinstance(given, list) else operator
            return self(operator, type(given)(x.type for x in items), *items, attributes={})
        is_large = isinstance(given, np.ndarray) and given.size > 1
        key = self.model.fresh("") if is_large else repr(_type_of(given)) + repr(_bytes_of(given))
        if key not in self._constants:
            name = self.model.fresh("constant")
            node = self.proto.node.add(output=[name], name=name, op_type="Constant")
            _write_value(node.attribute.add(name="value"), given)
            self._constants[key] = Value(name, _type_of(given))
        return self._constants[key]

    def call(self, callee: str, kind: Type, *inputs: Any, stem: str = "call") -> Value:
        """`callee` names a function, a primitive or a closure."""
        names, label = [self.operand(x).name for x in inputs], self.model.fresh(stem)
        name = f"{self.name}:{label}"
        node = self.proto.node.add(
            input=names,
            output=[name],
            name=name,
            op_type=REFERENCE + callee,
            domain=f"Default/{label}",
        )
        _write_type(node.attribute.add(name="shape"), kind)
        return Value(name, kind)

    def __call__(
        self, operator: str, kind: Type, *inputs: Any, attributes: Mapping[str, Any] | None = None
    ) -> Value:
        """MindSpore defines a primitive with `attributes`, be there none, or with further inputs."""
        form = PRIMITIVE_FUNCTION if attributes is None else PRIMITIVE
        callee = self.model.primitive(operator, attributes or {}, form)
        return self.call(callee, kind, *inputs, stem=operator)

    def item(self, items: Value, at: int) -> Value:
        return self("TupleGetItem", items.type[at], items, at, attributes={})

    def extent(self, p: Polynomial) -> Value:
        if p.is_constant:
            return self.operand(p.constant)
        if p not in self.extents:
            terms = []
            for monomial, coefficient in p.terms:
                factors = [*map(self._atom, monomial)]
                factors += [self.operand(coefficient)] if coefficient != 1 or not monomial else []
                terms.append(reduce(lambda a, b: self("ScalarMul", int, a, b), factors))
            self.extents[p] = reduce(lambda a, b: self("ScalarAdd", int, a, b), terms)
        return self.extents[p]

    def _atom(self, atom: Atom) -> Value:
        if of_atom(atom) not in self.extents:
            if not atom.operands:
                raise unsupported(
                    "exporting a Tensor that grows without a bound in a loop or a branch"
                )
            a, b = map(self.extent, atom.operands)
            if atom.name == "floordiv" and not atom.operands[1].is_constant:
                # A divisor can only be 0 in the shape of a value that is never computed.
                b = self("ScalarMax", int, b, 1)
            self.extents[of_atom(atom)] = self(_ATOMS[atom.name], int, a, b)
        return self.extents[of_atom(atom)]

    def scalar(self, value: Any, dtype: DType) -> Value:
        """A number or an extent, as a Tensor."""
        if type(value) is Dim or isinstance(value, Value):
            return self.cast(self("ScalarToTensor", Spec((), t.I64), value, t.I64), dtype)
        return self.operand(np.asarray(value, dtype.numpy))

    def cast(self, x: Value, dtype: DType) -> Value:
        return x if x.type.dtype is dtype else self("Cast", x.type.cast(dtype), x, dtype)

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        if same_shape(x.type.shape, tuple(shape)):
            return x
        return self("Reshape", x.type.reshaped(shape), x, tuple(shape))

    def broadcast(self, x: Value, shape: Sequence[int]) -> Value:
        if same_shape(x.type.shape, tuple(shape)):
            return x
        return self("BroadcastTo", x.type.reshaped(shape), x, tuple(shape))

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        if sorted(order) == list(order):
            return x
        return self("Transpose", x.type.reshaped([x.type.shape[at] for at in order]), x, (*order,))

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        shape = [*parts[0].type.shape]
        shape[axis] = sum(x.type.shape[axis] for x in parts)
        kind = parts[0].type.reshaped(shape)
        return parts[0] if len(parts) == 1 else self("Concat", kind, tuple(parts), axis)

    def pad(self, x: Value, pads: Mapping[int, tuple[int, int]], value: float) -> Value:
        """`pads` has the counts before and after, by axis."""
        for axis, sides in pads.items():
            shape, fill = x.type.shape, self.scalar(value, x.type.dtype)
            before, after = (
                [self.broadcast(fill, (*shape[:axis], n, *shape[axis + 1 :]))]
                if not is_static([n]) or n
                else []
                for n in sides
            )
            x = self.concat([*before, x, *after], axis)
        return x


def _bytes_of(constant: Any) -> Any:
    return constant.tobytes() if isinstance(constant, np.ndarray) else constant

"""Conversion of prototypes to and from JSON data."""

from collections.abc import Iterable, Set
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects.dtypes import DType
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.operator import Operator
from msir.dialects.ge.prototype import (
    REQUIRED,
    Attr,
    DynamicInput,
    DynamicOutput,
    Input,
    OptionalInput,
    Output,
    Port,
    Subgraph,
)

Description = dict[str, Any]

FAMILIES = {
    "ALL": t.ALL,
    "QuantifiedType": t.QUANTIZED,
    "OrdinaryType": t.ORDINARY,
    "BasicType": t.BASIC,
    "NumberType": t.NUMBER,
    "RealNumberType": t.REAL,
    "ComplexDataType": t.COMPLEX,
    "IntegerDataType": t.INTEGER,
    "SignedDataType": t.SIGNED,
    "UnsignedDataType": t.UNSIGNED,
    "FloatingDataType": t.FLOATING,
    "IndexNumberType": t.INDEX,
    "UnaryDataType": t.UNARY,
    "FLOAT": t.FLOAT,
}
_PORT_CLASSES = {
    "inputs": {"required": Input, "optional": OptionalInput, "dynamic": DynamicInput},
    "outputs": {"required": Output, "dynamic": DynamicOutput},
}


def in_order(names: Iterable[str]) -> list[str]:
    """The names without duplicates: first the families, and then the dtypes by code."""
    return sorted(dict.fromkeys(names), key=lambda n: -1 if n in FAMILIES else t.BY_GE_NAME[n].code)


def describe(operator: type[Operator]) -> Description:
    def port(port: Port) -> Description:
        symbol = {"symbol": port.symbol} if port.symbol else {}
        # GE declares this internal input as required, though it stays unwired.
        kind = "required" if operator.name == "ge.Variable" else port.kind
        return {"name": port.name, "kind": kind, "dtypes": _names(port.dtypes), **symbol}

    def attribute(attr: Attr) -> Description:
        value = {"required": True} if attr.default is REQUIRED else {"default": _data(attr.default)}
        return {"name": attr.name, "type": attr.kind.value, **value}

    subgraphs = [subgraph._asdict() for subgraph in operator.subgraphs]
    return {
        "name": operator.__name__,
        "inputs": [port(each) for each in operator.inputs],
        "outputs": [port(each) for each in operator.outputs],
        "attrs": [attribute(each) for each in operator.attrs],
        **({"subgraphs": subgraphs} if subgraphs else {}),
        "file": operator.header,
    }


def _names(dtypes: Set[DType]) -> list[str]:
    broad = [name for name in ("ALL", "BasicType", "NumberType") if FAMILIES[name] <= dtypes][:1]
    rest = set(dtypes).difference(*(FAMILIES[name] for name in broad))
    return in_order([*broad, *(dtype.ge_name for dtype in rest)])


def _data(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_data(item) for item in value]
    return value.ge_name if isinstance(value, DType) else value


def attribute_value(kind: Kind, data: Any) -> Any:
    """Convert a default value from JSON to the form that rules receive."""
    if kind.item:
        return tuple(attribute_value(kind.item, item) for item in data)
    return (
        None if data is None else kind.normalise(t.BY_GE_NAME[data] if kind is Kind.TYPE else data)
    )


def declare(description: Description) -> type[Operator]:
    """Register the operator that `description` describes. It has no meaning yet."""

    def ports(section: str) -> tuple[Port, ...]:
        return tuple(
            _PORT_CLASSES[section][port["kind"]](
                port["name"], _dtypes(port["dtypes"]), symbol=port.get("symbol")
            )
            for port in description[section]
        )

    def attribute(attr: Description) -> Attr:
        kind = Kind(attr["type"])
        default = attribute_value(kind, attr["default"]) if "default" in attr else REQUIRED
        return Attr(attr["name"], kind, default)

    members = {
        "inputs": ports("inputs"),
        "outputs": ports("outputs"),
        "attrs": tuple(map(attribute, description["attrs"])),
        "subgraphs": tuple(Subgraph(**each) for each in description.get("subgraphs", ())),
        "header": description["file"],
    }
    return type(description["name"], (Operator,), members)


def _dtypes(names: Iterable[str]) -> Set[DType]:
    """The dtypes of a port. If none of its names is recognised, every dtype is allowed."""
    listed = frozenset().union(*(FAMILIES.get(name) or {t.BY_GE_NAME[name]} for name in names))
    return listed or t.EVERY_DTYPE

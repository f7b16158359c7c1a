"""The descs, tensors and attributes of a ModelDef, as Python values."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Array, DType, Spec
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.formats import FORMAT_CODES
from msir.dialects.ge.unknowns import UNKNOWN_RANK
from msir.lowering.importers.air.schema import DESC_DTYPES, LIST_FIELDS, Message
from msir.lowering.importers.core.files import path_beside, read_range
from msir.lowering.importers.ge.records import Desc

_NO_LAYOUT = ("", "ND", "RESERVED", "ALL")


@dataclass(frozen=True)
class Opaque:
    """An attribute outside the prototype that has no plain value, kept so that it can be saved."""

    data: bytes


def attribute(owner: Message, name: str, default: Any = None) -> Any:
    """A plain attribute of a node or of a descriptor."""
    return extra_value(owner.attr[name]) if name in owner.attr else default


def dtype_of(desc: Message) -> DType:
    if not 0 <= desc.dtype < len(DESC_DTYPES):
        raise ValueError(f"has the unknown dtype {desc.dtype}")
    return DESC_DTYPES[int(desc.dtype)]


def layout_of(desc: Message) -> str | None:
    """The format, or else the origin format, which says what the axes of an ND tensor mean."""
    for layout in (desc.layout, attribute(desc, "origin_format", "")):
        if layout not in _NO_LAYOUT:
            if layout not in FORMAT_CODES:
                raise ValueError(f"has the unknown format {layout!r}")
            return str(layout)
    return None


def desc_of(desc: Message) -> Desc:
    shape = tuple(desc.shape.dim)
    if shape != UNKNOWN_RANK and min(shape, default=0) < -1:
        raise ValueError(f"has the shape {list(shape)}")
    ranges = attribute(desc, "shape_range") or attribute(desc, "origin_shape_range") or ()
    if min(shape, default=0) >= 0:
        ranges = ()
    ranges = Kind.LIST_LIST_INT.normalise(ranges)
    if any(len(pair) != 2 for pair in ranges):
        raise ValueError(f"has a shape range that is no list of pairs: {ranges}")
    return Desc(Spec(shape, dtype_of(desc)), layout_of(desc), ranges)


def is_external(tensor: Message) -> bool:
    return "location" in tensor.desc.attr


def lacks_data(tensor: Message) -> bool:
    return not tensor.data and not is_external(tensor) and 0 not in tensor.desc.shape.dim


def array_of(tensor: Message, file: str) -> Array:
    spec = Spec(tuple(tensor.desc.shape.dim), dtype_of(tensor.desc))
    if is_external(tensor):
        return external_array(spec, file, attribute(tensor.desc, "location"), 0)
    return _array(spec, tensor.data)


def external_array(spec: Spec, file: str, location: Any, offset: Any) -> Array:
    path = path_beside(file, Kind.STRING.normalise(location), "a weight")
    return _array(spec, read_range(path, Kind.INT.normalise(offset), spec.nbytes, "a weight"))


def _array(spec: Spec, data: Any) -> Array:
    if min(spec.shape, default=0) < 0 or len(data) != spec.nbytes:
        raise ValueError(
            f"has {len(data)} bytes for {spec.dtype.ge_name} of shape {list(spec.shape)}"
        )
    if spec.dtype is t.BOOL:
        # Any byte but 0 is true, and generated code expects 1.
        return np.asarray(np.frombuffer(data, np.uint8).reshape(spec.shape) != 0)
    return np.frombuffer(data, spec.dtype.numpy).reshape(spec.shape)


def _value(attr: Message) -> Any:
    """Tensors, descriptors and graphs stay messages."""
    match field := attr.WhichOneof("value"):
        case None:
            return None
        case "list":
            lists = ((name, getattr(attr.list, name)) for name in LIST_FIELDS)
            return tuple(_item(name, item) for name, items in lists for item in items)
        case "list_list_int":
            return tuple(tuple(row.list_i) for row in attr.list_list_int.list_list_i)
        case "list_list_float":
            return tuple(tuple(row.list_f) for row in attr.list_list_float.list_list_f)
    return _item(field, getattr(attr, field))


def _item(field: str, item: Any) -> Any:
    if field == "s":
        return item.decode()
    return t.from_code(item) if field == "dt" else item


def extra_value(attr: Message) -> Any:
    """The value of an attribute outside the prototype."""
    # A string need not be UTF-8, and a newer GE has more dtypes.
    with suppress(ValueError):
        if _is_plain(value := _value(attr)):
            return value
    return Opaque(attr.SerializeToString())


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | str | bytes | DType)


def declared_value(attr: Message, kind: Kind, file: str) -> Any:
    """The value of an attribute of the prototype. GE's empty Tensor is None."""
    if kind is Kind.TENSOR and attr.HasField("t") and lacks_data(attr.t):
        return None
    return kind.normalise(_converted(_value(attr), kind, file))


def _converted(value: Any, kind: Kind, file: str) -> Any:
    """Producers differ in whether they store dtypes and flags as integers."""
    if kind.item and isinstance(value, tuple):
        return tuple(_converted(item, kind.item, file) for item in value)
    match kind, value:
        case Kind.INT, DType():
            return value.code
        case Kind.TYPE, int():
            return t.from_code(value)
        case Kind.BOOL, 0 | 1:
            return bool(value)
        case Kind.TENSOR, _ if hasattr(value, "desc"):
            return array_of(value, file)
        case Kind.NAMED_ATTRS, _ if hasattr(value, "attr"):
            return {name: extra_value(item) for name, item in value.attr.items()}
    return value

"""Which version of ONNX's operator set gives a node its meaning."""

from collections.abc import Iterable, Mapping

import onnx
from onnx import defs

Opsets = Mapping[str, int]
"""The version of each domain. The standard domain is the empty string."""

_STANDARD = ("", "ai.onnx")
_PINNED = "msir.opset"


def opsets_of(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {"" if entry.domain in _STANDARD else entry.domain: entry.version for entry in imports}


def pinned_domain(version: int) -> str:
    """An alias of the standard domain, for nodes whose opset is not that of their model."""
    return f"{_PINNED}{version}"


def domain_of(node: onnx.NodeProto) -> str:
    return "" if node.domain in _STANDARD or node.domain.startswith(_PINNED) else node.domain


def version_of(node: onnx.NodeProto, opsets: Opsets) -> int | None:
    return opsets.get("" if node.domain in _STANDARD else node.domain)


def schema_of(node: onnx.NodeProto, opsets: Opsets) -> defs.OpSchema | None:
    domain, version = domain_of(node), version_of(node, opsets)
    if version is None or not defs.has(node.op_type, version, domain):
        return None
    return defs.get_schema(node.op_type, version, domain)

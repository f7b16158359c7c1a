"""Write docs/operators.md from the prototypes of the `ge` dialect."""

import inspect
import json
import sys
from collections.abc import Iterator, Set
from itertools import groupby
from pathlib import Path

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import DType
from msir.dialects.ge.operator import BUILDER_ONLY, WITH_SUBGRAPHS
from msir.dialects.ge.prototype import REQUIRED, Attr, Port
from msir.dialects.ge.variants import Variant

FAMILIES = {
    "All": t.ALL,
    "Basic": t.BASIC,
    "Number": t.NUMBER,
    "Ordinary": t.ORDINARY,
    "Real": t.REAL,
    "Integer": t.INTEGER,
    "Float": t.ANY_FLOAT,
    "Signed": t.SIGNED,
    "Unsigned": t.UNSIGNED,
    "Complex": t.COMPLEX,
    "Quantized": t.QUANTIZED,
}

INTRODUCTION = """\
# Operators

The operators of the `ge` dialect. `python scripts/operator_reference.py` writes this page from
their prototypes.

- A *constant* input decides the shape of a result, so its value must be known when compiling.
- "Also" lists the dtypes that msir takes beyond GE's own. `ge-check-portable` reports their use,
  and that of the operators marked *msir only*.
- No operator converts a dtype implicitly. Sums, products and formulas of half precision are
  computed in Float32, except in TensorScatterAdd, ScatterElements, OverlapAdd and AddN.
- Complex numbers run in eager mode, on `interp` and on `numpy`. They are ordered by real and then
  by imaginary part. Ordering, Sign, Round and `complex_conj` give NaN for an infinite part.
- Dtypes whose names begin with `DT_` verify, and refuse to run.
- Where GE's sources leave a behaviour open, it is TensorFlow's, and the entry states it.
"""


def dtype_names(dtypes: Set[DType], families: dict[str, frozenset[DType]] = FAMILIES) -> str:
    names, rest = [], set(dtypes)
    for name, members in families.items():
        if members <= rest:
            names.append(f"*{name}*")
            rest -= members
    return ", ".join([*names, *sorted(dtype.name for dtype in rest)]) or "a stack"


def port_row(port: Port, role: str, accepted: Set[DType]) -> str:
    marks = ["constant"] * port.static + [port.kind] * (port.kind != "required")
    further = accepted - port.dtypes
    also = f"; also {dtype_names(further)}" if further else ""
    return f"| `{port.name}` | {' '.join([*marks, role])} | {dtype_names(port.dtypes)}{also} |"


def attribute_row(attr: Attr) -> str:
    row = f"| `{attr.name}` | attribute | {attr.kind.value}"
    if attr.default is REQUIRED:
        return f"{row}, required |"
    return f"{row}, default `{json.dumps(attr.default, default=str)}` |"


def entry(operator: type[ge.Operator]) -> Iterator[str]:
    yield f"### {operator.__name__}\n"
    mark = "" if operator.portable else "*msir only.* "
    yield f"{mark}{inspect.cleandoc(operator.__doc__ or '')}\n"
    if issubclass(operator, Variant):
        return
    rows = [
        *(port_row(port, "input", operator.accepted[port.name]) for port in operator.inputs),
        *(port_row(port, "output", port.dtypes) for port in operator.outputs),
        *map(attribute_row, operator.attrs),
        *(f"| `{each.name}` | subgraph | {each.kind} |" for each in operator.subgraphs),
    ]
    if rows:
        yield "\n".join(["| Name | Role | Type |", "|---|---|---|", *rows, ""])


def page() -> str:
    declared = [*ge.OPERATORS.values(), *WITH_SUBGRAPHS.values(), *BUILDER_ONLY.values()]
    built_in = [
        each for each in declared if each.header is None and each.__module__.startswith(ge.__name__)
    ]
    built_in.sort(key=lambda operator: (operator.__module__, operator.__name__))
    index, sections = ["| Family | Operators |", "|---|---|"], []
    for module, group in groupby(built_in, lambda operator: operator.__module__):
        title, members = module.rpartition(".")[2].capitalize(), list(group)
        links = (f"[{each.__name__}](#{each.__name__.lower()})" for each in members)
        index.append(f"| {title} | {', '.join(links)} |")
        sections += [f"## {title} operators\n", f"{inspect.getdoc(sys.modules[module])}\n"]
        sections += [part for operator in members for part in entry(operator)]
    legend = ["| Name | Dtypes |", "|---|---|"]
    for at, (name, dtypes) in enumerate(FAMILIES.items(), 1):
        legend.append(f"| *{name}* | {dtype_names(dtypes, dict(list(FAMILIES.items())[at:]))} |")
    return "\n".join([INTRODUCTION, *index, "", *legend, "", *sections])


if __name__ == "__main__":
    (Path(__file__).resolve().parent.parent / "docs/operators.md").write_text(page())

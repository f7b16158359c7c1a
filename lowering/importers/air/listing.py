"""Showing a ModelDef that cannot be run, and finding out why it cannot."""

from collections.abc import Iterator

from msir.dialects.ge.formats import BANNED_FORMATS
from msir.lowering.importers.air.schema import DESC_DTYPES, Message
from msir.lowering.importers.air.values import attribute, lacks_data
from msir.lowering.importers.ge.prototypes import Operators

_PLAIN_LAYOUTS = ("NCHW", "NHWC", "HWCN", "NCDHW", "NDHWC", "DHWCN")


def obstacles(model: Message) -> Iterator[str]:
    """Clauses that say what keeps the model from running on any operators."""
    ops = [op for graph in model.graph for op in graph.op]
    layouts = [{*map(_device_layout, (*op.input_desc, *op.output_desc))} - {""} for op in ops]
    if count := sum(map(bool, layouts)):
        names = ", ".join(sorted(set[str]().union(*layouts)))
        yield f"{count} of its {len(ops)} nodes use a device's formats ({names})"
    constants = [op for op in ops if op.type in ("Const", "Constant") and "value" in op.attr]
    if count := sum(lacks_data(op.attr["value"].t) for op in constants):
        yield f"the graph holds no data for {count} of its {len(constants)} constants"


def _device_layout(desc: Message) -> str:
    """A plain format counts too, if the operator's attributes are meant for another."""
    origin = attribute(desc, "origin_format")
    is_moved = (
        {desc.layout, origin} <= {*_PLAIN_LAYOUTS}
        and origin != desc.layout
        and len(desc.shape.dim) == len(origin)
    )
    if is_moved:
        return f"{desc.layout} for {origin}"
    return str(desc.layout) if desc.layout in BANNED_FORMATS else ""


def listing(model: Message, operators: Operators) -> str:
    """A line for each node, with the attributes of its prototype if that is known."""
    facts = {name: attribute(model, name) for name in ("soc_version", "framework_type")}
    lines = [f"model {model.name!r}"]
    lines += [f"  {name} = {value!r}" for name, value in facts.items() if value]
    for graph in model.graph:
        lines.append(f"graph {graph.name!r}, {len(graph.op)} nodes")
        lines += [f"  {_node_text(op, operators)}" for op in graph.op]
    return "".join(f"{_printable(line)}\n" for line in lines)


def _printable(line: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line)


def _node_text(op: Message, operators: Operators) -> str:
    inputs = ", ".join(name for name in op.input if name and not name.endswith(":-1"))
    text = f"{op.name} = {op.type}({inputs})"
    declared = operators[op.type].attrs if op.type in operators else ()
    names = [attr.name for attr in declared if attr.name in op.attr and attr.kind.is_plain]
    if names:
        text += f" {{{', '.join(f'{name} = {attribute(op, name)!r}' for name in names)}}}"
    if op.output_desc:
        text += f" : {', '.join(map(_desc_text, op.output_desc))}"
    if after := [name.removesuffix(":-1") for name in op.input if name.endswith(":-1")]:
        text += f" after {', '.join(after)}"
    return f"{text} subgraphs {', '.join(op.subgraph_name)}" if op.subgraph_name else text


def _desc_text(desc: Message) -> str:
    is_known = 0 <= desc.dtype < len(DESC_DTYPES)
    dtype = DESC_DTYPES[desc.dtype].ge_name if is_known else f"dtype {desc.dtype}"
    return f"{dtype}{list(desc.shape.dim)} {desc.layout or 'ND'}"

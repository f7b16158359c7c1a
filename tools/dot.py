"""A module as a Graphviz picture of its data flow."""

from collections.abc import Iterator
from itertools import count

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from msir.dialects import loop, pyfront


def to_dot(module: ModuleOp) -> str:
    lines = ["digraph {", "  node [shape=box]", *_Picture().block(module.body.block), "}"]
    return "".join(f"{line}\n" for line in lines)


def _escaped(line: str) -> str:
    printable = "".join(letter if letter.isprintable() else "?" for letter in line)
    return printable.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")


def _quoted(*lines: str) -> str:
    return '"' + "\\n".join(_escaped(line) for line in lines if line) + '"'


def _detail(op: Operation) -> str:
    if isinstance(op, pyfront.PyOp):
        return op.label if op.labelled else ""
    if isinstance(op, func.FuncOp):
        return f"@{op.sym_name.data}"
    return ", ".join(map(str, op.result_types))


class _Picture:
    def __init__(self) -> None:
        self._nodes: dict[SSAValue, str] = {}
        self._numbers = count()

    def block(self, block: Block) -> Iterator[str]:
        for argument in block.args:
            self._nodes[argument] = f"n{next(self._numbers)}"
            label = _quoted(f"argument {argument.index}", str(argument.type))
            yield f"  {self._nodes[argument]} [label={label}, shape=ellipse]"
        for op in block.ops:
            yield from self._op(op)

    def _op(self, op: Operation) -> Iterator[str]:
        node = f"n{next(self._numbers)}"
        self._nodes.update(dict.fromkeys(op.results, node))
        declaration = f"  {node} [label={_quoted(op.name, _detail(op))}]"
        if isinstance(op, loop.Loop):
            yield declaration
            yield from dict.fromkeys(self._accesses(op, node))
            return
        if op.regions:
            yield from (f"  subgraph cluster_{node} {{", declaration)
            for region in op.regions:
                for block in region.blocks:
                    yield from self.block(block)
            yield "  }"
        else:
            yield declaration
        yield from (f"  {self._nodes[value]} -> {node}" for value in op.operands)

    def _accesses(self, nest: loop.Loop, node: str) -> Iterator[str]:
        """A nest is one box, with an edge from each buffer it reads and to each that it writes."""
        for access in loop.accesses(nest):
            buffer = self._nodes[access.buffer]
            yield (
                f"  {buffer} -> {node}"
                if isinstance(access, loop.Load)
                else f"  {node} -> {buffer}"
            )

"""A module as a Graphviz picture of its data flow."""

from collections.abc import Iterator
from itertools import count

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from msir.dialects import loop, pyfront


def to_dot(module: ModuleOp) -> str:
    return "\n".join(
        ["digraph {", "  node [shape=box]", *_Picture().block(module.body.block), "}", ""]
    )


def _quoted(*lines: str) -> str:
    plain = ("".join(c if c.isprintable() else "?" for c in line) for line in lines if line)
    return (
        '"'
        + "\\n".join(
            line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in plain
        )
        + '"'
    )


class _Picture:
    def __init__(self) -> None:
        self._nodes: dict[SSAValue, str] = {}
        self._numbers = count()

    def block(self, block: Block) -> Iterator[str]:
        for argument in block.args:
            self._nodes[argument] = f"n{next(self._numbers)}"
            yield f"  {self._nodes[argument]} [label={_quoted(f'argument {argument.index}', str(argument.type))}, shape=ellipse]"
        for op in block.ops:
            yield from self._op(op)

    def _op(self, op: Operation) -> Iterator[str]:
        node = f"n{next(self._numbers)}"
        self._nodes.update(dict.fromkeys(op.results, node))
        if isinstance(op, pyfront.PyOp):
            detail = op.label if op.labelled else ""
        else:
            detail = (
                f"@{op.sym_name.data}"
                if isinstance(op, func.FuncOp)
                else ", ".join(map(str, op.result_types))
            )
        declaration = f"  {node} [label={_quoted(op.name, detail)}]"
        if isinstance(op, loop.Loop):
            yield declaration
            ends = (
                (self._nodes[access.buffer], node)[:: 1 if isinstance(access, loop.Load) else -1]
                for access in loop.accesses(op)
            )
            yield from (f"  {source} -> {target}" for source, target in dict.fromkeys(ends))
            return
        if op.regions:
            inner = (
                line
                for region in op.regions
                for block in region.blocks
                for line in self.block(block)
            )
            yield from (f"  subgraph cluster_{node} {{", declaration, *inner, "  }")
        else:
            yield declaration
        yield from (f"  {self._nodes[value]} -> {node}" for value in op.operands)

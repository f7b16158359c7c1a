"""Write docs/pyfront-ops.md and docs/loop-ops.md from the declarations of those dialects."""

import inspect
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from operator_reference import dtype_names

from msir.dialects import loop, pyfront
from msir.dialects.loop.syntax import LoopOp

DOCS = Path(__file__).resolve().parent.parent / "docs"

PYFRONT = """\
# The ops of pyfront

`pyfront` is [Python source as IR](architecture.md#pyfront). `python scripts/dialect_reference.py`
writes this page from the declarations of its ops, which share one syntax:

```mlir
%result = pyfront.name "label" (%a, %b) <option = ["text"]> region_name { ... }
```

Every value is a `!pyfront.object`, so types are left out. Every option is a list of strings.
Variables whose names begin with `$` are the compiler's own.
"""

LOOP = """\
# The ops of loop

[The loop level](loop.md) explains the dialect and its schedules. `python scripts/dialect_reference.py`
writes this page from the declarations of its ops. Unless an entry shows another syntax, it is:

```mlir
%result = loop.name %a, %b {attribute = ...} : type
```
"""

ARITHMETIC = """\
### Arithmetic

Each op has NumPy's meaning, and operands of one dtype. [The operators' page](operators.md) lists
the families of dtypes.

| Ops | Operands | Dtypes | Result |
|---|---|---|---|"""


def counted(number: int | None, noun: str) -> str:
    if number is None:
        return f"a variable number of {noun}s"
    return f"{number or 'no'} {noun}{'s' * (number != 1)}"


def entry(op: type[pyfront.PyOp | LoopOp], facts: list[str]) -> str:
    if not op.__doc__:
        raise ValueError(f"{op.name} needs a docstring")
    return f"### {op.name}\n\n{inspect.cleandoc(op.__doc__)}\n\n*It has {', '.join(facts)}.*\n"


def index(ops: list[type[pyfront.PyOp]] | list[type[LoopOp]]) -> str:
    links = (f"[{op.name.partition('.')[2]}](#{op.name.replace('.', '')})" for op in ops)
    return ", ".join(links) + "\n"


def pyfront_page() -> Iterator[str]:
    ops = [op for op in pyfront.PYFRONT.operations if issubclass(op, pyfront.PyOp)]
    ops.sort(key=lambda op: op.name)
    yield from (PYFRONT, index(ops), "## Ops\n")
    for op in ops:
        facts = ["a label"] * op.labelled
        facts += [counted(op.arity, "operand"), counted(int(op.gives_value), "result")]
        for name in op.region_names:
            kind = "any number of regions" if name.endswith("*") else "the region"
            facts.append(f"{kind} `{name.rstrip('*')}`{' ending in a yield' * op.yielding}")
        yield entry(op, facts)


def loop_page() -> Iterator[str]:
    declared = [op for op in loop.LOOP.operations if issubclass(op, LoopOp)]
    ops = [op for op in declared if not issubclass(op, loop.Arithmetic)]
    yield LOOP
    ops.sort(key=lambda op: (op.__module__, op.name))
    yield index(ops)
    for module, group in groupby(ops, lambda op: op.__module__):
        yield f"## {module.rpartition('.')[2].capitalize()}\n"
        for op in group:
            facts = [counted(op.arity, "operand"), counted(op.result_count, "result")]
            yield entry(op, facts + [counted(op.region_count, "region")] * (op.region_count != 0))
        if module == loop.Arithmetic.__module__:
            yield "\n".join([ARITHMETIC, *arithmetic_rows(), ""])


def arithmetic_rows() -> Iterator[str]:
    alike = groupby(loop.ARITHMETIC.values(), lambda op: (op.arity, op.dtypes, op.compares))
    for (arity, dtypes, compares), group in alike:
        names = ", ".join(f"`{op.name}`" for op in group)
        yield f"| {names} | {arity} | {dtype_names(dtypes)} | {'Bool' if compares else 'The same'} |"


def pages() -> dict[Path, str]:
    return {
        DOCS / "pyfront-ops.md": "\n".join(pyfront_page()),
        DOCS / "loop-ops.md": "\n".join(loop_page()),
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")

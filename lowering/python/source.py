"""Recovery of the syntax tree of a live function from its source file."""

import ast
import dis
import linecache
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from msir.dialects.diagnostics import refusal

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Source(NamedTuple):
    node: Definition
    file: str
    lines: list[str]
    class_name: str | None
    """The innermost enclosing class, after which private names are mangled."""


class _File(NamedTuple):
    tree: ast.Module
    codes: dict[tuple[str, int], list[CodeType]]


def has_source(function: FunctionType) -> bool:
    return bool(linecache.getlines(function.__code__.co_filename, function.__globals__))


def find_source(function: FunctionType) -> Source:
    code = function.__code__
    if not has_source(function):
        raise refusal(
            OSError(
                f"cannot compile '{function.__qualname__}': Python has no source for {code.co_filename}"
            ),
            "define the function in a file or a notebook cell",
        )
    found = _look_up(function)
    if found is None:
        linecache.checkcache(code.co_filename)
        found = _look_up(function)
    if found is None:
        raise refusal(
            OSError(
                f"cannot compile '{function.__qualname__}': {code.co_filename} has changed since it was loaded"
            ),
            "restart the program, or reload the module",
        )
    return found


def _look_up(function: FunctionType) -> Source | None:
    code = function.__code__
    lines = linecache.getlines(code.co_filename, function.__globals__)
    file, key = _parsed("".join(lines)), (code.co_name, code.co_firstlineno)
    candidates = list(_definitions(file.tree, *key))
    if not candidates or not any(_matches_source(code, other) for other in file.codes.get(key, ())):
        return None
    node, class_name = max(candidates, key=lambda candidate: _match_score(code, candidate[0]))
    return Source(node, code.co_filename, lines, class_name)


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _definitions(tree: ast.Module, name: str, line: int) -> Iterator[tuple[Definition, str | None]]:
    """Yield the definitions of `name` that start on `line`, each with its enclosing class."""
    pending: list[tuple[ast.AST, str | None]] = [(tree, None)]
    while pending:
        node, class_name = pending.pop()
        # Skip statements that do not span the line, because walking a long file is slow.
        if isinstance(node, ast.stmt) and not _first_line(node) <= line <= (node.end_lineno or 0):
            continue
        is_named = getattr(node, "name", "<lambda>") == name
        if isinstance(node, Definition) and is_named and _first_line(node) == line:
            yield node, class_name
        inner = node.name if isinstance(node, ast.ClassDef) else class_name
        pending += [(child, inner) for child in ast.iter_child_nodes(node)]


@lru_cache(maxsize=64)
def _parsed(text: str) -> _File:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text.removeprefix("\ufeff"))
            module = compile(
                tree, "<source>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True
            )
    except (SyntaxError, ValueError):
        return _File(ast.Module([], []), {})
    file = _File(tree, {})
    for code in codes_in(module):
        file.codes.setdefault((code.co_name, code.co_firstlineno), []).append(code)
    return file


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def _matches_source(live: CodeType, fresh: CodeType) -> bool:
    """Whether the source on disk still compiles to the code that was loaded."""
    if live == fresh:
        return True
    # An import hook that rewrites code, such as pytest's, adds names that are not identifiers.
    rewritten = any(
        not name.isidentifier() and name[0] != "."
        for code in codes_in(live)
        for name in code.co_names
    )
    return rewritten or list(_normalised_instructions(live)) == list(
        _normalised_instructions(fresh)
    )


def _normalised_instructions(root: CodeType) -> Iterator[Any]:
    """Yield the instructions, omitting details that depend on the rest of the file."""
    for code in codes_in(root):
        for instruction in dis.get_instructions(code):
            name, argument = instruction.opname, instruction.argval
            if name not in ("PUSH_NULL", "EXTENDED_ARG", "NOP"):
                plain = instruction.opcode not in dis.hasjrel and not isinstance(argument, CodeType)
                yield name.replace("METHOD", "ATTR"), (type(argument), argument) if plain else None


def _match_score(code: CodeType, node: Definition) -> tuple[int, int]:
    """Rank lambdas on one line: the best is the innermost that spans the most instructions."""
    body = node.body if isinstance(node, ast.Lambda) else node
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    inside = sum(
        start <= (line or 0, column or 0) and (end_line or 0, end_column or 0) <= end
        for line, end_line, column, end_column in code.co_positions()
    )
    return inside, node.col_offset

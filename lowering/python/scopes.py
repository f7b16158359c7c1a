"""Scope analysis: the parameters, locals, captured names and globals of a function."""

import ast
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msir.lowering.python.source import Definition


class Names(NamedTuple):
    """The options of `pyfront.function`."""

    parameters: list[str]
    locals: list[str]
    captured: list[str]
    globals: list[str]


def names_of(
    signature: ast.arguments, nodes: Sequence[ast.AST], mangled: Callable[[str], str]
) -> Names:
    """Classify the names of a function. `nodes` are the nodes in its own scope."""

    def declared(kind: type[ast.Global | ast.Nonlocal]) -> list[str]:
        return [mangled(name) for node in nodes if isinstance(node, kind) for name in node.names]

    parameters, globals_ = _parameters(signature, mangled), declared(ast.Global)
    others = {*globals_, *declared(ast.Nonlocal), *(name.strip("*=") for name in parameters)}
    locals_ = [name for name in map(mangled, bound_names(nodes)) if name not in others]
    inner = (part for node in nodes if isinstance(node, Definition) for part in ast.walk(node))
    used = {mangled(part.id) for part in inner if isinstance(part, ast.Name)}
    return Names(parameters, locals_, sorted(used & {*locals_, *others}), globals_)


def defaults_of(signature: ast.arguments) -> dict[ast.arg, ast.expr]:
    positional = [*signature.posonlyargs, *signature.args]
    defaulted = positional[len(positional) - len(signature.defaults) :]
    keywords = zip(signature.kwonlyargs, signature.kw_defaults)
    return dict(zip(defaulted, signature.defaults)) | {
        name: value for name, value in keywords if value
    }


def _parameters(signature: ast.arguments, mangled: Callable[[str], str]) -> list[str]:
    defaults = defaults_of(signature)

    def text_of(argument: ast.arg) -> str:
        return mangled(argument.arg) + ("=" if argument in defaults else "")

    parameters = list(map(text_of, signature.posonlyargs))
    if parameters:
        parameters.append("/")
    parameters += map(text_of, signature.args)
    if signature.vararg:
        parameters.append(f"*{text_of(signature.vararg)}")
    elif signature.kwonlyargs:
        parameters.append("*")
    parameters += map(text_of, signature.kwonlyargs)
    if signature.kwarg:
        parameters.append(f"**{text_of(signature.kwarg)}")
    return parameters


def own_nodes(root: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes under `root` that run in its scope or in that of its comprehensions."""
    for child in ast.iter_child_nodes(root):
        yield child
        if not isinstance(child, Definition | ast.ClassDef):
            yield from own_nodes(child)


def comprehension_targets(clauses: Sequence[ast.AST]) -> list[ast.Name]:
    targets = (
        node
        for clause in clauses
        if isinstance(clause, ast.comprehension)
        for node in ast.walk(clause.target)
    )
    return [
        node for node in targets if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    ]


def bound_names(nodes: Sequence[ast.AST]) -> Iterator[str]:
    private = set(comprehension_targets(nodes))
    for node in nodes:
        match node:
            case ast.Name(ctx=ast.Store() | ast.Del()) if node not in private:
                yield node.id
            case (
                ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.ExceptHandler()
            ) if node.name:
                yield node.name
            case (
                ast.MatchAs(name=str(name))
                | ast.MatchStar(str(name))
                | ast.MatchMapping(rest=str(name))
            ):
                yield name
            case ast.alias():
                yield node.asname or node.name.partition(".")[0]

"""Report the MindSpore names that some checkouts use and msir lacks, the most widely used first.

    python scripts/check_imports.py [--depth N] CHECKOUT ...

It reads the imports, and the attributes of imported modules, without running anything of a
checkout. Each folder N levels below a checkout counts as one project.
"""

import argparse
import ast
import warnings
from collections import defaultdict
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from msir.tools import alias


class Use(NamedTuple):
    module: str
    attributes: tuple[str, ...] = ()


def _is_mindspore(module: str | None) -> bool:
    return (module or "").partition(".")[0] == "mindspore"


def uses_in(tree: ast.AST) -> Iterator[Use]:
    bound: dict[str, Use] = {}
    nodes = list(ast.walk(tree))
    for node in nodes:
        if isinstance(node, ast.Import):
            for name in (name for name in node.names if _is_mindspore(name.name)):
                yield Use(name.name)
                bound[name.asname or "mindspore"] = Use(name.name if name.asname else "mindspore")
        elif isinstance(node, ast.ImportFrom) and not node.level and _is_mindspore(node.module):
            for name in node.names:
                use = Use(str(node.module), () if name.name == "*" else (name.name,))
                bound[name.asname or name.name] = use
                yield use
    for node in nodes:
        path: tuple[str, ...] = ()
        while isinstance(node, ast.Attribute):
            path, node = (node.attr, *path), node.value
        if path and isinstance(node, ast.Name) and node.id in bound:
            yield Use(bound[node.id].module, bound[node.id].attributes + path)


def missing_part(use: Use) -> str | None:
    """The shortest prefix of `use` that does not resolve."""
    path = use.module
    try:
        value = import_module(path)
        for name in use.attributes:
            if not isinstance(value, ModuleType):
                break
            path = f"{path}.{name}"
            value = getattr(value, name) if hasattr(value, name) else import_module(path)
    except ImportError:
        return path
    return None


def projects_by_use(checkouts: list[Path], depth: int) -> dict[Use, set[Path]]:
    projects = defaultdict(set)
    for checkout in checkouts:
        for file in checkout.rglob("*.py"):
            if not file.is_file() or b"mindspore" not in (source := file.read_bytes()):
                continue
            try:
                with warnings.catch_warnings(action="ignore"):
                    tree = ast.parse(source)
            except SyntaxError:
                print(f"skipped {file}, which is not Python 3")
                continue
            project = checkout.joinpath(*file.relative_to(checkout).parent.parts[:depth])
            for use in uses_in(tree):
                projects[use].add(project)
    return projects


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkouts", nargs="+", type=Path)
    parser.add_argument("--depth", type=int, default=0)
    options = parser.parse_args()
    if absent := [str(path) for path in options.checkouts if not path.is_dir()]:
        parser.error(f"there is no folder {absent[0]}")
    alias.install()
    uses = projects_by_use(options.checkouts, options.depth)
    missing = defaultdict[str, set[Path]](set)
    for use, projects in uses.items():
        if path := missing_part(use):
            missing[path] |= projects
    for path, projects in sorted(missing.items(), key=lambda item: (-len(item[1]), item[0])):
        print(f"{len(projects):5}  {path}")
    everyone, affected = set().union(*uses.values()), set().union(*missing.values())
    print(f"{len(everyone - affected)} of {len(everyone)} projects use no missing name")


if __name__ == "__main__":
    main()

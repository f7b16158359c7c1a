"""Write docs/api.md from the `__all__` lists: python scripts/write_api_table.py"""

import inspect
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msir
from msir.common._names import Unsupported

MODULES = (
    "", "context", "dtype", "common.initializer", "nn", "nn.probability.distribution", "nn.utils", "ops",
    "mint", "mint.nn", "mint.nn.functional", "mint.linalg", "mint.optim", "mint.special", "mint.distributed", "numpy",
    "train", "experimental.optim", "experimental.optim.lr_scheduler", "dataset", "dataset.config",
    "dataset.audio", "dataset.text", "dataset.transforms", "dataset.vision", "mindrecord", "amp", "boost",
    "profiler", "communication", "hal", "parallel", "log",
)  # fmt: skip
CLASSES = ("Tensor", "Parameter", "nn.Cell", "ops.Primitive", "Model", "dataset.Dataset")
INTRODUCTION = """\
# Supported API

The MindSpore names that msir offers. Under `ms-run`, `mindspore` stands for `msir`. A name that is
not here fails on use, with the nearest one that is. [Moving a program over](migrating.md) lists
the differences in behaviour. `python scripts/write_api_table.py` writes this page.
"""


def resolved(path: str) -> Any:
    value: Any = msir
    for name in filter(None, path.split(".")):
        value = getattr(value, name)
    return value


def kind_of(value: Any) -> str:
    if inspect.ismodule(value):
        return "Modules"
    if isinstance(value, type):
        return "Can be imported, but not used" if issubclass(value, Unsupported) else "Classes"
    return "Functions" if callable(value) else "Constants"


def row(label: str, names: Iterable[str]) -> str:
    ordered = sorted(set(names), key=lambda name: (name.lower(), name))
    return f"| {label} | {len(ordered)} | {' '.join(f'`{name}`' for name in ordered)} |"


def page() -> str:
    lines = [INTRODUCTION]
    for path in MODULES:
        module, kinds = resolved(path), dict[str, list[str]]()
        for name in module.__all__:
            kinds.setdefault(kind_of(getattr(module, name)), []).append(name)
        lines += [f"## {f'msir.{path}'.rstrip('.')}\n", "| Kind | Count | Names |", "|---|---|---|"]
        lines += [*(row(kind, names) for kind, names in sorted(kinds.items())), ""]
    lines += ["## Members\n", "| Class | Count | Members |", "|---|---|---|"]
    lines += [
        row(f"`{path}`", (name for name in members(path) if name[0] != "_")) for path in CLASSES
    ]
    return "\n".join(lines) + "\n"


def members(path: str) -> set[str]:
    return set(dir(resolved(path))) - (set(dir(msir.Tensor)) if path == "Parameter" else set())


if __name__ == "__main__":
    (Path(__file__).resolve().parent.parent / "docs/api.md").write_text(page(), encoding="utf-8")

"""Finding and importing plug-ins, which register what they add through `msir.passes`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

from xdsl.ir import Dialect

from msir.dialects.diagnostics import hint

GROUP = "msir.plugins"

DIALECTS: dict[str, Dialect] = {}
"""The dialects that plug-ins have added."""


@cache
def load_installed() -> None:
    """Import the module of each entry point in the group `msir.plugins`."""
    for entry in sorted(entry_points(group=GROUP), key=lambda entry: entry.name):
        with _loading(entry.name):
            entry.load()


def load_file(path: str) -> None:
    file = Path(path).resolve()
    if any(
        getattr(module, "__dict__", {}).get("__file__") == str(file)
        for module in [*sys.modules.values()]
    ):
        return
    Path(path).stat()
    name = f"{file.stem}_plugin{len(sys.modules)}"
    spec = spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        raise ValueError(f"a plug-in is a .py file, got {path}")
    module = sys.modules[name] = module_from_spec(spec)
    try:
        with _loading(path):
            spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        hint(error, f"this comes from loading the plug-in {name}")
        raise

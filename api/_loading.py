"""Importing a submodule. The first brings xDSL with it, which is most of a short program's time."""

import dataclasses
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from msir._patterns import pattern_compiler


def load(submodule: str) -> Any:
    name = f"msir.{submodule}"
    if name in sys.modules:
        return import_module(name)
    with _collector_spared(), _like_methods_compiled_once():
        return import_module(name)


@contextmanager
def _collector_spared() -> Iterator[None]:
    """Importing makes many objects and little garbage."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            # This moves them to the oldest generation without walking them.
            gc.freeze()
            gc.unfreeze()
        gc.enable()


@contextmanager
def _like_methods_compiled_once() -> Iterator[None]:
    """`dataclasses` writes each method as text for `exec`, and xDSL's 1,100 have few patterns."""
    compiled = pattern_compiler()

    def execute(text: str, *namespaces: Any) -> None:
        exec(compiled(text), *namespaces)

    is_outermost = vars(dataclasses).setdefault("exec", execute) is execute
    try:
        yield
    finally:
        if is_outermost:
            del vars(dataclasses)["exec"]

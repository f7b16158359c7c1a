"""The settings of the process."""

from dataclasses import dataclass
from typing import Any

GRAPH_MODE = 0
PYNATIVE_MODE = 1


@dataclass
class Settings:
    mode: int = PYNATIVE_MODE
    strict: bool = False
    backend: str = "native"
    dump_directory: str | None = None
    compat: str = "msir"
    deterministic: bool = False
    passes: tuple[Any, ...] = ()
    """Placed passes, which every compiled graph gets."""
    plugin_passes: tuple[Any, ...] = ()


settings = Settings()

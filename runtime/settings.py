"""The settings of the process."""

from dataclasses import dataclass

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


settings = Settings()

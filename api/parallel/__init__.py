"""The modules from which training code reads how many devices it has. There is one."""

from typing import Any

from msir.common._names import submodule

__all__: list[str] = []


def __getattr__(name: str) -> Any:
    return submodule(__name__, name, __all__)

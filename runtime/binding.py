"""The one late binding: how Tensor reaches the functions that implement its methods.

Methods and functions are mutually recursive: `x.softmax(0)` calls a function that is written with
`x.exp()`. So Tensor declares each method and calls its entry in `implementations`, which the
layers above fill. The package `msir` names those layers in `providers`, and Python imports it
before any of its modules. A Tensor is therefore complete however it was obtained, even by
unpickling. This module imports nothing of msir, so `import msir` does not load xDSL.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

providers: list[str] = []
"""The modules that fill the tables below, lowest first. The first registers the operator rules."""


class _Implementations(dict[str, Callable[..., Any]]):
    def __missing__(self, name: str) -> Callable[..., Any]:
        for provider in providers:
            import_module(provider)
            if name in self:
                return self[name]
        raise NotImplementedError(f"no module implements the Tensor method '{name}'")


implementations = _Implementations()
"""The function behind each method, by the method's name. It takes the Tensor first."""

eager_compiler = _Implementations()
"""`static_kernel` and `symbolic_kernel`, by which `lowering` gives eager mode its native kernels."""


@cache
def load_rules() -> None:
    """Register the operator rules, for a caller that has used no method of Tensor yet."""
    import_module(providers[0])

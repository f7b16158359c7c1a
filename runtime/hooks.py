"""Hooks are kept in tuples, so that adding or removing one is a change of an attribute."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self


@dataclass(frozen=True, eq=False)
class Hook:
    """One registration of a function, which may be registered several times."""

    function: Callable[..., Any]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(f"a hook must be callable, got {type(self.function).__name__}")


class HookHandle(NamedTuple):
    """Removes its hook when asked to, or at the end of a `with`."""

    owner: Any
    hook: Hook
    attribute: str = "_msir_hooks"

    def remove(self) -> None:
        hooks = getattr(self.owner, self.attribute)
        setattr(self.owner, self.attribute, tuple(hook for hook in hooks if hook is not self.hook))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()


def attach(owner: Any, attribute: str, hook: Hook, prepend: bool = False) -> HookHandle:
    hooks = getattr(owner, attribute, ())
    setattr(owner, attribute, (hook, *hooks) if prepend else (*hooks, hook))
    return HookHandle(owner, hook, attribute)

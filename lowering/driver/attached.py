"""State that lives exactly as long as the object that it was made for.

A compilation refers to its object through its guards, so a weak table would keep both alive. The
object holds it instead, as it holds a `functools.cached_property`, and the collector frees the cycle.
"""

from typing import Any

_NAME = "_jit_caches"


class _Attached(dict[Any, Any]):
    def __init__(self, owner: object) -> None:
        self.owner = owner

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of the object starts afresh, since compilations hold the original's weights."""
        return dict, ()


def attached_to(owner: object) -> dict[Any, Any] | None:
    """A table that `owner` keeps, unless it can take no attribute."""
    attributes = getattr(owner, "__dict__", None)
    if type(attributes) is not dict:
        return None
    found = attributes.get(_NAME)
    if not isinstance(found, _Attached) or found.owner is not owner:
        found = attributes[_NAME] = _Attached(owner)
    return found

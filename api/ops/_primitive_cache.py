"""MindSpore's private cache of Primitives, which libraries use to build one inside a function."""

from typing import TypeVar

Class = TypeVar("Class", bound=type)


def _get_cache_prim(cls: Class) -> Class:
    """A maker of instances of `cls`. msir's are cheap to build, so that is the class itself."""
    return cls

"""Building a network without paying for weights that a checkpoint will replace."""

from collections.abc import Iterator
from contextlib import contextmanager

from msir.common.initializer import _is_deferred

__all__ = ["no_init_parameters"]


@contextmanager
def no_init_parameters() -> Iterator[None]:
    """Within it, an initializer runs only when its Tensor is first read, if it ever is."""
    token = _is_deferred.set(True)
    try:
        yield
    finally:
        _is_deferred.reset(token)

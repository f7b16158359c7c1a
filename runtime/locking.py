"""The process-wide locks. A thread that needs several takes them in the order of this file."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from msir.runtime.platform import at_fork

compilation = threading.RLock()
packing = threading.RLock()
donating = threading.RLock()


class _Compiler(threading.local):
    depth = 0


_compiler = _Compiler()


@contextmanager
def compiler_running() -> Iterator[None]:
    """Hold `compilation`, and have `is_compiling` say so."""
    with compilation:
        _compiler.depth += 1
        try:
            yield
        finally:
            _compiler.depth -= 1


def is_compiling() -> bool:
    """Whether this thread is within a compilation."""
    return _compiler.depth > 0


# A child must not inherit a lock, ours or LLVM's, from a thread that it does not have.
# The hooks that run before a fork go in reverse order.
for _lock in (donating, packing, compilation):
    at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)

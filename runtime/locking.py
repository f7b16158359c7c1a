"""The process-wide locks. A thread that needs several takes them in the order of this file."""

import threading

from msir.runtime.platform import at_fork

compilation = threading.RLock()
packing = threading.RLock()
donating = threading.RLock()

# A child must not inherit a lock, ours or LLVM's, from a thread that it does not have.
# The hooks that run before a fork go in reverse order.
for _lock in (donating, packing, compilation):
    at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)

"""The one lock under which compilations take turns."""

import os
import threading

compilation = threading.RLock()

# A child must not inherit this lock, or LLVM's own, from a thread that it does not have.
os.register_at_fork(
    before=compilation.acquire,
    after_in_parent=compilation.release,
    after_in_child=compilation.release,
)

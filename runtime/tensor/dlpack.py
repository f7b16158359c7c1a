"""DLPack's two forms: the `__dlpack__` protocol, and the bare capsule of older libraries."""

from dataclasses import dataclass
from typing import Any

CPU = (1, 0)
"""DLPack's device type and number."""


@dataclass(frozen=True)
class _Capsule:
    """No tuple, since NumPy 2.0 would unpack one into arguments."""

    capsule: Any

    def __dlpack__(self, **options: Any) -> Any:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return CPU


def producer(source: Any) -> Any:
    """`source` as an object with `__dlpack__`, which is all that NumPy reads."""
    if hasattr(source, "__dlpack__"):
        return source
    # `types.CapsuleType` needs Python 3.13.
    if type(source).__name__ != "PyCapsule":
        raise TypeError(
            f"from_dlpack needs a capsule or an object with __dlpack__, got {type(source).__name__}"
        )
    return _Capsule(source)

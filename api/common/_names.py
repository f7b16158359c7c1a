"""What a package does about a name that it lacks, or that exists only to be imported."""

from collections.abc import Iterable
from importlib import import_module
from importlib.util import find_spec
from typing import Any, ClassVar

from msir.dialects.diagnostics import refusal, unknown_name


def submodule(package: str, name: str, known: Iterable[str]) -> Any:
    """The body of a package's `__getattr__`, so that `ms.a.b` needs no import of `b`."""
    if name.isidentifier() and not name.startswith("__") and find_spec(f"{package}.{name}"):
        return import_module(f"{package}.{name}")
    raise unknown_name(package, name, known)


class Unsupported:
    """A name that programs import whether or not they use it. Using it is an error."""

    advice: ClassVar[str]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise refusal(
            NotImplementedError(f"msir does not support {type(self).__name__}: {self.advice}")
        )


def unsupported(names: str, advice: str) -> list[type[Unsupported]]:
    """A stand-in for each of `names`, whether MindSpore's is a class or a function."""
    return [type(name, (Unsupported,), {"advice": advice}) for name in names.split()]


def refuse_options(owner: str, **options: Any) -> None:
    """Raise for each of `options` that is set, where msir has nothing that it could mean."""
    for name, value in options.items():
        if value is not None and value is not False:
            raise refusal(NotImplementedError(f"msir does not support '{name}' of {owner}"))

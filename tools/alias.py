"""Making `mindspore` and its submodules resolve to `msir`, in this process only.

A program that imports `mindspore` also gets MindSpore's meaning of Tensors.
"""

import importlib
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType

from msir.runtime.settings import settings


class _Alias(MetaPathFinder, Loader):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname.partition(".")[0] != "mindspore":
            return None
        if _ours(fullname) not in sys.modules and find_spec(_ours(fullname)) is None:
            raise ModuleNotFoundError(f"msir does not offer the module '{fullname}'", name=fullname)
        return ModuleSpec(fullname, self)

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ == "mindspore":
            settings.compat = "mindspore"
        # The import system returns whatever `sys.modules` holds under the name afterwards.
        sys.modules[module.__name__] = importlib.import_module(_ours(module.__name__))


def _ours(name: str) -> str:
    return "msir" + name.removeprefix("mindspore")


def install() -> None:
    if not any(isinstance(finder, _Alias) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Alias())

"""Making `mindspore` and its submodules resolve to `msir`, in this process only.

A program that imports `mindspore` also gets MindSpore's meaning of Tensors. Each submodule is
msir's own module, or a view that `module_paths` lists. The top level is a view too, because its
`__version__` and its `runtime` are not msir's.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import import_module, metadata
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

import msir
from msir import version
from msir.dialects.diagnostics import unknown_name
from msir.runtime.settings import settings
from msir.tools.module_paths import BORROWED, RENAMED, SUBMODULES


def _ours(name: str) -> str:
    return RENAMED.get(name) or "msir" + name.removeprefix("mindspore")


def _has_file(name: str) -> bool:
    try:
        return _ours(name) in sys.modules or find_spec(_ours(name)) is not None
    except ModuleNotFoundError:
        return False


def _exists(name: str) -> bool:
    package, _, last = name.rpartition(".")
    return _has_file(name) or last in SUBMODULES.get(package, ())


def _top_level() -> ModuleType:
    def attribute(name: str) -> Any:
        is_renamed = f"mindspore.{name}" in RENAMED
        try:
            value = None if is_renamed else getattr(msir, name)
        except AttributeError:
            if name.startswith("__") or not _exists(f"mindspore.{name}"):
                raise
            value = import_module(f"mindspore.{name}")
        if is_renamed or getattr(value, "__name__", "") == f"msir.{name}":
            value = import_module(f"mindspore.{name}")
        setattr(module, name, value)
        return value

    module = ModuleType("msir", msir.__doc__)
    vars(module).update(
        __dir__=msir.__dir__,
        __file__=msir.__file__,
        __getattr__=attribute,
        __path__=msir.__path__,
        __spec__=_spec("mindspore"),
        __version__=version.__version__,
    )
    return module


def _view(name: str) -> ModuleType:
    """A module that offers the names of the packages above `name`, the nearest first."""
    parts = name.split(".")
    packages = [".".join(parts[:end]) for end in range(len(parts) - 1, 0, -1)]

    def attribute(wanted: str) -> Any:
        sources = [import_module(_ours(package)) for package in packages if _has_file(package)]
        if wanted == "__all__" or not wanted.startswith("__"):
            for source in sources:
                with suppress(AttributeError):
                    return getattr(source, wanted)
        if f"{name}.{wanted}" in sys.modules:
            return sys.modules[f"{name}.{wanted}"]
        raise unknown_name(name, wanted, getattr(sources[0], "__all__", ()))

    module = module_from_spec(ModuleSpec(_ours(name), None))
    vars(module)["__getattr__"] = attribute
    return module


def _publish(name: str, module: ModuleType) -> None:
    """Register `module` as `name`, with its views and the submodules that it has loaded.

    Importing a submodule binds it in its package, which would replace a function of the same name,
    such as `common.mutable`. The import system does not do that for a module that it finds in
    `sys.modules`, and does not ask whether its parent is a package.
    """
    sys.modules[name] = module
    for borrowed in BORROWED.get(name, ()):
        vars(module).setdefault(borrowed.rpartition(".")[2], attrgetter(borrowed)(msir))
    prefix = f"{module.__name__}."
    loaded = [path.removeprefix(prefix) for path in list(sys.modules) if path.startswith(prefix)]
    listed = [path.removeprefix(f"{name}.") for path in (*SUBMODULES, *RENAMED)]
    for child in dict.fromkeys((*loaded, *listed, *SUBMODULES.get(name, ()))):
        path = f"{name}.{child}"
        if "." not in child and child != "mindspore" and _exists(path):
            _publish(path, _load(path))
            if _has_file(name) and child not in vars(module).get("__all__", ()):
                vars(module).setdefault(child, sys.modules[path])


def _load(name: str) -> ModuleType:
    return import_module(_ours(name)) if _has_file(name) else _view(name)


class _Distribution(metadata.Distribution):
    """What `importlib.metadata` knows of the package "mindspore"."""

    def read_text(self, filename: str) -> str | None:
        fields = f"Metadata-Version: 2.1\nName: mindspore\nVersion: {version.__version__}\n"
        return {"METADATA": fields, "top_level.txt": "mindspore\n"}.get(filename)

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(msir.__file__).parent.parent / path


class _Alias(metadata.DistributionFinder, Loader):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname.partition(".")[0] != "mindspore":
            return None
        if not _exists(fullname):
            raise ModuleNotFoundError(f"msir does not offer the module '{fullname}'", name=fullname)
        return _spec(fullname)

    def find_distributions(
        self, context: metadata.DistributionFinder.Context | None = None
    ) -> Iterator[metadata.Distribution]:
        if context is None or (context.name or "mindspore").lower() == "mindspore":
            yield _Distribution()

    def exec_module(self, module: ModuleType) -> None:
        # The import system returns whatever `sys.modules` holds under the name afterwards.
        name = module.__name__
        if name != "mindspore":
            _publish(name, _load(name))
            return
        settings.compat = "mindspore"
        sys.modules[name] = _top_level()
        for child in SUBMODULES[name]:
            _publish(f"{name}.{child}", _load(f"{name}.{child}"))


def _spec(name: str) -> ModuleSpec:
    return ModuleSpec(name, _Alias(), origin=msir.__file__ if name == "mindspore" else None)


def install() -> None:
    if not any(isinstance(finder, _Alias) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Alias())

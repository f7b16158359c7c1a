"""Compiled models in the code cache."""

from collections.abc import Callable
from pathlib import Path

from msir.runtime.execution import store
from msir.runtime.execution.manifest import Image, Manifest
from msir.runtime.execution.native import NativeModel


def cached_model(key: str, build: Callable[[], Image]) -> NativeModel:
    """`key` stands for all that `build` reads. The model is built only if the cache lacks it."""

    def entry() -> store.Entry:
        code, manifest = build()
        return code, manifest.to_json()

    return _model(store.cached(key, entry))


def load_entry(path: Path) -> NativeModel:
    """The model of a cache entry, given its JSON file."""
    code, fields = store.read(path)
    if fields is None:
        raise ValueError(f"{path} holds a part of msir's runtime, and no model")
    return _model((code, fields))


def _model(entry: store.Entry) -> NativeModel:
    code, fields = entry
    return NativeModel(Image(code, Manifest.from_json(fields)))

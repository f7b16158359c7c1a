"""Loading compiled code from its JSON file."""

import json
import os
from pathlib import Path

from msir.runtime.execution.cache import load_entry
from msir.runtime.execution.native import NativeModel
from msir.runtime.execution.shipped import FORMAT, ShippedModel


def load(path: str | os.PathLike[str]) -> NativeModel | ShippedModel:
    """What `ms-compile` wrote, or an entry of the code cache. It runs the code: trust the files."""
    try:
        fields = json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise ValueError(f"{os.fspath(path)} is damaged, or is no JSON file: {error}") from None
    if isinstance(fields, dict) and fields.get("format") == FORMAT:
        return ShippedModel(Path(path), fields)
    return load_entry(Path(path))

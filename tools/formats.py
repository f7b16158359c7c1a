"""The formats of the model files that the commands take."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from pkgutil import resolve_name

from xdsl.dialects.builtin import ModuleOp

from msir.dialects.dtypes import Array, Spec

FORMATS = {
    "*.onnx": "msir.onnx:read_module",
    **dict.fromkeys(
        ("*.air", "*.air.txt", "*.modeldef", "*.om", "ge_proto*.txt", "ge_onnx*.pbtxt"),
        "msir.ge._files:read_module",
    ),
    "*.pt2": "msir.torch:read_module",
}
"""For each pattern of a file's name, in lower case, the function that `read_model` calls.

They are named and not imported, since a format may need an optional package.
"""


def _reader(path: str) -> str | None:
    name = Path(path).name.lower()
    return next((reader for pattern, reader in FORMATS.items() if fnmatchcase(name, pattern)), None)


def is_model(path: str) -> bool:
    return _reader(path) is not None


def read_model(
    path: str, shapes: Sequence[Spec] | None, values: Sequence[Array]
) -> tuple[ModuleOp, dict[str, Array]]:
    """A model as `ge` IR for inputs of `shapes`, and its weights. `values` may decide shapes."""
    reader = _reader(path)
    assert reader is not None
    module, weights = resolve_name(reader)(path, shapes, values)
    return module, weights

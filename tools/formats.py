"""The formats of the model files that the commands take."""

from fnmatch import fnmatchcase
from pathlib import Path
from pkgutil import resolve_name

from msir.lowering.importers.core.model_files import ModelFile, NetworkFile
from msir.lowering.importers.core.network import Network

FORMATS = {
    "*.onnx": "msir.onnx._model:read",
    **dict.fromkeys(
        ("*.air", "*.air.txt", "*.modeldef", "*.om", "ge_proto*.txt", "ge_onnx*.pbtxt"),
        "msir.ge._files:read",
    ),
    "*.mindir": "msir._mindir.reading:read",
    "*.pt2": "msir.torch._model:read_network",
    **dict.fromkeys(("*.pb", "*.pbtxt"), "msir.lowering.importers.tensorflow.reading:GraphFile"),
}
"""For each pattern of a file's name, in lower case, a function from a path to its model.

The first pattern that fits decides. They are named and not imported, since a format may need an optional package.
"""


def _reader(path: str) -> str | None:
    name = Path(path).name.lower()
    return next((reader for pattern, reader in FORMATS.items() if fnmatchcase(name, pattern)), None)


def is_model(path: str) -> bool:
    return _reader(path) is not None


def open_model(path: str) -> ModelFile:
    reader = _reader(path)
    assert reader is not None
    model: Network | ModelFile = resolve_name(reader)(path)
    return NetworkFile(model) if isinstance(model, Network) else model

"""A MindIR file as a Network."""

from msir._mindir import analysis, indexing, layers, structure, tensors  # noqa: F401
from msir._mindir.table import TABLE
from msir.lowering.importers.core.files import FilePath
from msir.lowering.importers.mindir import reading


def read(path: FilePath) -> reading.FuncGraph:
    return reading.read(path, TABLE)

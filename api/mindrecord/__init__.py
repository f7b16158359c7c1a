"""MindSpore's record files. `msir.dataset.MindDataset` reads them into a pipeline."""

from typing import NoReturn

from msir.dialects.diagnostics import unknown_name
from msir.mindrecord._reader import FileReader
from msir.mindrecord._writer import FAILED, SUCCESS, FileWriter

__all__ = ["FAILED", "SUCCESS", "FileReader", "FileWriter"]


def __getattr__(name: str) -> NoReturn:
    raise unknown_name(__name__, name, __all__)

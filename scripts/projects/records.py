"""MindRecord files, for projects whose own converter only takes the full public data set."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from projects.workspace import Workspace


def write_mindrecords(work: Workspace, files: Mapping[str, Mapping[str, np.ndarray]]) -> str:
    """Write the columns of each file with the runner's FileWriter, and return their folder."""
    folder = work.folder / "records"
    folder.mkdir()
    for name, columns in files.items():
        np.savez(folder / f"{name}.npz", **columns)
    work.run(Path(__file__).parent / "tools/npz_to_mindrecord.py", folder)
    return f"{folder}/"

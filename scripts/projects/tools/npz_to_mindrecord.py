"""Convert each NAME.npz of a folder to the MindRecord file NAME, with a column for each array."""

import sys
from pathlib import Path

import numpy as np
from mindspore.mindrecord import FileWriter

for path in sorted(Path(sys.argv[1]).glob("*.npz")):
    columns = dict(np.load(path))
    writer = FileWriter(str(path.with_suffix("")))
    schema = {name: {"type": array.dtype.name} for name, array in columns.items()}
    for name, array in columns.items():
        if array.ndim > 1:
            schema[name]["shape"] = list(array.shape[1:])
        else:
            columns[name] = array.tolist()
    writer.add_schema(schema)
    writer.write_raw_data([dict(zip(columns, row)) for row in zip(*columns.values())])
    writer.commit()

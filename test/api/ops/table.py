"""The table of calls in `calls/`, and the script that records what MindSpore gives for them.

A line is an expression over INPUTS. After ` => ` comes a NumPy expression for the expected value,
where MindSpore's CPU build cannot run the call or has a fault. Each element is compared relative
to itself; where terms cancel, their size comes last, after ` ~ `. With MindSpore installed:

    python test/api/ops/table.py [FAMILY ...]
"""

import importlib.util
import json
import sys
import tempfile
from pathlib import Path
from uuid import uuid4

import numpy as np

HERE = Path(__file__).parent
FAMILIES = sorted(path.stem for path in (HERE / "calls").glob("*.txt"))
RECORDED_COMPILED = {"methods"}
"""Where MindSpore's eager and compiled results differ, and the compiled ones count."""


def _floats(*shape, seed=0):
    """Distinct values between -2 and 2, in an order that no version of NumPy changes."""
    count = int(np.prod(shape))
    return (
        ((np.arange(1, count + 1) * 0.6180339887 + seed * 0.37) % 1 * 4 - 2)
        .astype(np.float32)
        .reshape(shape)
    )


INPUTS = {
    "x": _floats(2, 3), "y": _floats(2, 3, seed=1), "z": _floats(2, 3, seed=2),
    "p": (_floats(2, 3) + 2.1) / 4.3, "q": (_floats(2, 3, seed=1) + 2.1) / 4.3,
    "v": _floats(3, seed=3), "u": _floats(2, seed=4), "s": np.array(0.75, np.float32),
    "m": _floats(3, 3, seed=5), "cube": _floats(2, 3, 2), "half": _floats(2, 3).astype(np.float16),
    "odd": np.array([np.nan, np.inf, -np.inf, -0.0, 0.5, 2.5], np.float32),
    "ties": np.array([[1, 3, 3], [0, 0, -1]], np.float32),
    "i": np.array([[7, -7, 3], [0, 2, -4]], np.int32), "j": np.array([[2, 2, -2], [3, 1, 3]], np.int32),
    "b": np.array([[True, False, True], [False, False, True]]),
    "labels": np.array([2, 0], np.int32), "picks": np.array([[1, 0, 1], [0, 0, 1]], np.int64),
    "rows": np.array([[0, 1], [1, 2], [0, 1]], np.int32),
    "line": _floats(1, 2, 7), "image": _floats(1, 2, 5, 4), "volume": _floats(1, 2, 3, 4, 3),
    "deep": _floats(2, 4, 2, 1), "grid": _floats(1, 2, 3, 2) * 0.8,
    "boxes": np.array([[0, 0, 4, 3], [1, 0.5, 4, 3.5], [2, 1, 9, 6], [0.5, 2, 1, 2.2]], np.float32),
    "rois": np.array([[0, 0, 0, 5, 7], [0, -3, 2.5, 4, 12], [0, 3, 3, 3.5, 3.2]], np.float32),
    "scores": _floats(10, 2, 4), "words": np.array([[1, 1, 2], [2, 0, 3]], np.int32),
    "spots": np.array([[0, 0], [0, 1], [0, 2], [1, 0], [1, 1], [1, 2]], np.int64),
    "lengths": np.array([10, 10], np.int32),
    "k1": _floats(2, 2, 3), "k2": _floats(2, 2, 3, 2), "k3": _floats(2, 2, 2, 2, 2),
}  # fmt: skip


def _rows(family):
    for line in (HERE / "calls" / f"{family}.txt").read_text().splitlines():
        if line and not line.startswith("#"):
            rest, _, scale = line.partition(" ~ ")
            yield *rest.partition(" => ")[::2], float(scale or 0)


def calls(family):
    """Each call of a family, with its NumPy expression or ''."""
    return {call: formula for call, formula, _ in _rows(family)}


def scales(family):
    """Each call of a family, with the size of the terms that cancel in it, or 0."""
    return {call: scale for call, _, scale in _rows(family)}


def function_of(expressions, package, folder):
    """One function of all the inputs that makes the calls, in a file so that it can be compiled."""
    path = Path(folder) / f"calls_{uuid4().hex}.py"
    path.write_text(
        f"import {package} as ms\nimport {package}.numpy as mnp\nfrom {package} import nn, ops\n"
        f"import {package}.nn.probability.distribution as msd\n"
        f"inf = float('inf')\ndef run({', '.join(INPUTS)}):\n    return (\n"
        + "".join(f"        {expression},\n" for expression in expressions)
        + "    )\n"
    )
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.run


def plain(value):
    """Tensors as [dtype, shape, elements] in a dict, and sequences as lists."""
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    if not hasattr(value, "shape"):
        return value if isinstance(value, int | float | None) else str(value)
    array = np.asarray(value.asnumpy() if hasattr(value, "asnumpy") else value)
    elements = array.ravel().tolist()
    if array.dtype.kind == "f":
        elements = [float(f"{element:.7g}") for element in elements]
    return {str(array.dtype): [list(array.shape), elements]}


def recorded(family):
    return json.loads((HERE / "recorded" / f"{family}.json").read_text())


def record(family, folder):
    import mindspore

    results = []
    for call in (call for call, expected in calls(family).items() if not expected):
        function = function_of([call], "mindspore", folder)
        function = mindspore.jit(function) if family in RECORDED_COMPILED else function
        try:
            (result,) = plain(function(*map(mindspore.Tensor, INPUTS.values())))
        except Exception as error:
            print(f"MindSpore fails on {call}: {' '.join(str(error).split())[:170]}", flush=True)
        else:
            results.append(f"{json.dumps(call)}:{json.dumps(result, separators=(',', ':'))}")
    (HERE / "recorded" / f"{family}.json").write_text("{\n" + ",\n".join(results) + "\n}\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or FAMILIES:
            record(name, scratch)

"""Compare msir with the outputs that `scripts/tensorflow_checks/record.py` took from TensorFlow.

    python test/lowering/importers/tensorflow/recorded.py FOLDER [PATTERN ...]

A pattern, such as `operators/conv*`, selects cases by their file and name.
"""

import argparse
import sys
from collections import defaultdict
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

import numpy as np

import msir as ms

DATA = Path(__file__).parent / "data"
TOLERANCES = {"float16": 2e-3, "float32": 1e-4, "float64": 1e-11}
"""As a share of an output's largest finite value. Other dtypes must be equal."""


class Case(NamedTuple):
    path: Path
    name: str
    keys: list[str]

    def __str__(self):
        return f"{self.path.stem}/{self.name}"

    @property
    def runs(self):
        """The inputs and the outputs of each run, by name."""
        runs = defaultdict(lambda: ({}, {}))
        with np.load(self.path.with_suffix(".npz")) as arrays:
            for key in self.keys:
                _, run, side, tensor = key.split("|")
                runs[run][side == "out"][tensor] = arrays[key]
        return [*runs.values()]

    def load(self, backend=""):
        """A case with the name of its file relies on the default inputs and outputs."""
        names = () if self.name == self.path.stem else map(list, self.runs[0])
        return ms.tensorflow.load(self.path, *names, backend=backend)

    def check(self, backend=""):
        """The largest error, which must be within the tolerance."""
        model, errors = self.load(backend), []
        for inputs, outputs in self.runs:
            found = model(**{name.removesuffix(":0"): x for name, x in inputs.items()})
            found = found if isinstance(found, tuple) else (found,)
            pairs = zip(found, outputs.items(), strict=True)
            errors += [error_of(y.asnumpy(), wanted, name) for y, (name, wanted) in pairs]
        return max(errors)


def error_of(found, wanted, name=""):
    assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), (name, found, wanted)
    is_finite = np.isfinite(wanted)
    if wanted.dtype.name not in TOLERANCES or not wanted[is_finite].any():
        np.testing.assert_array_equal(found, wanted, name)
        return 0.0
    scale = float(abs(wanted[is_finite]).max())
    np.testing.assert_allclose(
        found, wanted, 0, TOLERANCES[wanted.dtype.name] * scale, err_msg=name
    )
    return float(abs(found[is_finite] - wanted[is_finite]).max()) / scale


def cases(folder=DATA, patterns=("*",)):
    found = []
    for path in sorted(folder.glob("*.pb*")):
        keys = defaultdict(list)
        with np.load(path.with_suffix(".npz")) as arrays:
            for key in arrays:
                keys[key.split("|")[0]].append(key)
        found += [Case(path, name, own) for name, own in keys.items()]
    return [case for case in found if any(fnmatch(str(case), pattern) for pattern in patterns)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--backend", default="")
    options = parser.parse_args()
    chosen, failures = cases(options.folder, options.patterns), 0
    for case in chosen:
        try:
            print(f"{case!s:60} {case.check(options.backend):.1e}", flush=True)
        except Exception as error:
            failures += 1
            print(f"{case!s:60} FAILED {type(error).__name__}: {error!s:.600}", flush=True)
    print(f"{len(chosen) - failures} of {len(chosen)} cases agree with TensorFlow")
    return 1 if failures or not chosen else 0


if __name__ == "__main__":
    sys.exit(main())

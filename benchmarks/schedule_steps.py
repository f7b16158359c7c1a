"""Time each step of docs/schedules.md against the built-in tiler, as ratios within one run."""

import argparse
import re
import runpy
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np

import msir as ms

PAGE = Path(__file__).resolve().parent.parent / "docs" / "schedules.md"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1024, help="the extent of the square matrices")
    parser.add_argument("--rounds", type=int, default=10, help="the best of this many calls counts")
    options = parser.parse_args()
    blocks = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.S)
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "tutorial.py")
        program.write_text("\n".join(blocks), encoding="utf-8")
        tutorial = runpy.run_path(str(program))
        arrays = np.random.default_rng(0).integers(-9, 9, (2, options.size, options.size))
        a, b = arrays.astype(np.float32)
        x, y = ms.Tensor(a), ms.Tensor(b)
        functions = {"tiler": ms.jit(lambda a, b: a @ b)}
        for step in tutorial["STEPS"]:
            function = functions[step.__name__] = tutorial["compiled"](step)
            np.testing.assert_array_equal(function(x, y).asnumpy(), a @ b)
    best = dict.fromkeys(functions, float("inf"))
    for number in range(options.rounds):
        for name, function in functions.items():
            # Two calls say enough of a step that is far behind.
            if number < 2 or best[name] < 20 * best["tiler"]:
                start = perf_counter()
                function(x, y)
                best[name] = min(best[name], perf_counter() - start)
    for name, seconds in best.items():
        print(f"{name:12}{seconds * 1e3:10.2f} ms{seconds / best['tiler']:9.2f} x the tiler")


if __name__ == "__main__":
    main()

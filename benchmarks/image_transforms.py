"""Times the transforms of ImageNet training in msir and in MindSpore, on one JPEG, in one thread.

python benchmarks/image_transforms.py PYTHON_WITH_MINDSPORE [--calls N]
"""

import argparse
import importlib
import json
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

ROUNDS = 3


def write_photo(path: Path) -> None:
    """A picture of ImageNet's usual size, with about as much detail as a photograph."""
    from PIL import Image

    random = np.random.default_rng(0)
    coarse = Image.fromarray(random.integers(0, 256, (24, 32, 3), np.uint8)).resize((500, 375))
    pixels = np.asarray(coarse) + random.normal(0, 12, (375, 500, 3))
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=92)


def measure(package: str, photo: Path, calls: int) -> dict[str, float]:
    """The seconds that each step takes on the result of the step before it."""
    vision = importlib.import_module(f"{package}.dataset.vision")
    steps = [
        vision.Decode(),
        vision.RandomResizedCrop(224),
        vision.RandomHorizontalFlip(),
        vision.Normalize([123.7, 116.3, 103.5], [58.4, 57.1, 57.4]),
        vision.HWC2CHW(),
    ]

    def timed(step: Callable[[Any], Any], value: Any) -> float:
        step(value)
        return timeit.timeit(lambda: step(value), number=calls) / calls

    value = data = np.fromfile(photo, np.uint8)
    seconds = {}
    for step in steps:
        seconds[type(step).__name__] = timed(step, value)
        value = step(value)
    seconds["all five"] = sum(seconds.values())
    # MindSpore decodes only the window here, whereas OpenCV decodes the whole picture.
    return seconds | {"RandomCropDecodeResize": timed(vision.RandomCropDecodeResize(224), data)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("python", help="an interpreter that has MindSpore")
    parser.add_argument("--calls", type=int, default=300)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(options.measure[0], Path(options.measure[1]), options.calls)))
        return
    rounds: dict[str, list[dict[str, float]]] = {"msir": [], "mindspore": []}
    with tempfile.TemporaryDirectory() as folder:
        photo = Path(folder, "photo.jpg")
        write_photo(photo)
        for _ in range(ROUNDS):
            for package, python in (("msir", sys.executable), ("mindspore", options.python)):
                command = [python, __file__, *sys.argv[1:], "--measure", package, str(photo)]
                rounds[package].append(json.loads(subprocess.check_output(command)))
    print(f"{'':22}{'msir, ms':>10}{'MindSpore, ms':>15}{'speed-up':>10}")
    for step in rounds["msir"][0]:
        ours, theirs = (1e3 * min(times[step] for times in side) for side in rounds.values())
        print(f"{step:22}{ours:10.3f}{theirs:15.3f}{theirs / ours:10.2f}")


if __name__ == "__main__":
    main()

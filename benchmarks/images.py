"""Images a second from ImageFolder with decode, random resized crop, flip and normalise.

    python benchmarks/images.py --peer /path/to/python-with-mindspore

Both libraries run the same pipeline on the same generated JPEG files, in turns.
"""

import argparse
import importlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def write_pictures(folder: Path, count: int) -> None:
    """Smooth colours with noise, at ImageNet's usual size, so that a file has about 100 kB."""
    from PIL import Image

    generator = np.random.default_rng(0)
    for at in range(count):
        coarse = Image.fromarray(generator.integers(256, size=(12, 16, 3), dtype=np.uint8))
        pixels = np.asarray(coarse.resize((500, 375))) + generator.normal(0, 16, (375, 500, 3))
        path = folder / f"class{at % 10}" / f"{at}.jpg"
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=90)


def measure(package: str, folder: str, workers: int, epochs: int) -> dict[str, float]:
    dataset = importlib.import_module(f"{package}.dataset")
    vision = importlib.import_module(f"{package}.dataset.vision")
    dataset.config.set_seed(0)
    steps = [
        vision.Decode(),
        vision.RandomResizedCrop(224),
        vision.RandomHorizontalFlip(),
        vision.Normalize([123.7, 116.3, 103.5], [58.4, 57.1, 57.4]),
        vision.HWC2CHW(),
    ]
    data = dataset.ImageFolderDataset(folder, num_parallel_workers=workers)
    data = data.map(steps, "image", num_parallel_workers=workers).batch(32)
    # The clock starts before the iterator, so that nothing is prefetched for free.
    list(data.take(1))
    start, cpu_start = time.perf_counter(), time.process_time()
    batches = data.create_tuple_iterator(num_epochs=epochs)
    count = sum(images.shape[0] for _ in range(epochs) for images, _ in batches)
    return {
        "rate": count / (time.perf_counter() - start),
        "cpu_ms": 1000 * (time.process_time() - cpu_start) / count,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer", help="a Python that has MindSpore")
    parser.add_argument("--images", type=int, default=640)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(*options.measure, options.workers[0], options.epochs)))
        return
    pythons = {"msir": sys.executable} | ({"mindspore": options.peer} if options.peer else {})
    with tempfile.TemporaryDirectory() as folder:
        write_pictures(Path(folder), options.images)
        for workers in options.workers:
            results: dict[str, list[dict[str, float]]] = {package: [] for package in pythons}
            for _ in range(options.rounds):
                for package, python in pythons.items():
                    sizes = [f"--workers={workers}", f"--epochs={options.epochs}"]
                    command = [python, __file__, "--measure", package, folder, *sizes]
                    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
                    results[package].append(json.loads(output.splitlines()[-1]))
            rates = {}
            for package, rounds in results.items():
                rates[package] = statistics.median(result["rate"] for result in rounds)
                cpu = statistics.median(result["cpu_ms"] for result in rounds)
                print(
                    f"{workers} worker(s), {package}: {rates[package]:.0f} images/s, {cpu:.2f} ms of CPU each"
                )
            if options.peer:
                print(f"{workers} worker(s), ratio: {rates['msir'] / rates['mindspore']:.2f}")


if __name__ == "__main__":
    main()

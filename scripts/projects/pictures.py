"""Small sets of pictures whose classes can be learnt, in the file formats of public data sets."""

import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image


def labelled_pictures(
    count: int, classes: int, side: int, channels: int = 3, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Noisy stripes, whose colour and width tell the class even after a crop or a flip."""
    labels = np.arange(count) % classes
    colours = np.random.default_rng(0).uniform(60, 200, (classes, channels))
    stripes = np.sin(np.outer(labels + 1, np.linspace(0, 2 * np.pi, side)))
    noise = np.random.default_rng(seed).normal(0, 20, (count, side, side, channels))
    pixels = colours[labels, None, None] + 50 * stripes[:, :, None, None] + noise
    return pixels.clip(0, 255).astype(np.uint8), labels.astype(np.uint8)


def write_mnist(folder: Path, prefix: str, count: int) -> None:
    """`prefix` is "train" or "t10k"."""
    pixels, labels = labelled_pictures(count, 10, 28, channels=1, seed=count)
    folder.mkdir(parents=True, exist_ok=True)
    images_header = struct.pack(">4I", 2051, count, 28, 28)
    labels_header = struct.pack(">2I", 2049, count)
    (folder / f"{prefix}-images-idx3-ubyte").write_bytes(images_header + pixels.tobytes())
    (folder / f"{prefix}-labels-idx1-ubyte").write_bytes(labels_header + labels.tobytes())


def write_image_folder(folder: Path, count: int, classes: int, side: int = 64) -> None:
    for index, (pixels, label) in enumerate(
        zip(*labelled_pictures(count, classes, side, seed=count))
    ):
        path = folder / f"class{label}" / f"{index:04}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)


def write_pictures(folder: Path, names: Sequence[str], pixels: np.ndarray) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, picture in zip(names, pixels, strict=True):
        Image.fromarray(picture).save(folder / name)

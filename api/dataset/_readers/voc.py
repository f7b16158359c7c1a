"""The layout of Pascal VOC."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from msir.dataset._readers._annotated import AnnotatedDataset, Sample, numbered_classes
from msir.dataset._readers._files import (
    Decrypt,
    PathLike,
    check_choice,
    existing_folder,
    reading,
    text_lines,
)
from msir.dataset._samplers import select_sampler

__all__ = ["VOCDataset"]

_COLUMNS = {"Segmentation": ["target"], "Detection": ["bbox", "label", "difficult", "truncate"]}


class _Object(NamedTuple):
    name: str
    box: list[float]
    difficult: int
    truncated: int


def _text(element: ElementTree.Element, path: str) -> str:
    if not (text := element.findtext(path, "").strip()):
        raise ValueError(f"an object has no {path}")
    return text


def _read_object(element: ElementTree.Element) -> _Object:
    left, top, right, bottom = (
        float(_text(element, f"bndbox/{e}")) for e in ("xmin", "ymin", "xmax", "ymax")
    )
    if right < left or bottom < top:
        raise ValueError(f"the box {[left, top, right, bottom]} ends before it starts")
    flags = (int(element.findtext(flag, "").strip() or 0) for flag in ("difficult", "truncated"))
    return _Object(_text(element, "name"), [left, top, right - left, bottom - top], *flags)


def _read_objects(path: Path) -> list[_Object]:
    with reading(path, "a VOC annotation"):
        root = ElementTree.parse(path).getroot()
        if root.tag != "annotation":
            raise ValueError(f"its root is <{root.tag}>, not <annotation>")
        return list(map(_read_object, root.findall("object")))


class VOCDataset(AnnotatedDataset):
    """`image` and `target`, or for detection `image`, `bbox`, `label`, `difficult` and `truncate`.

    A box is (x, y, width, height). Detection leaves out the pictures with no object of its classes.
    """

    def __init__(
        self,
        dataset_dir: PathLike,
        task: str = "Segmentation",
        usage: str = "train",
        class_indexing: Mapping[str, int] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        decode: bool = False,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: None = None,
        extra_metadata: bool = False,
        decrypt: Decrypt | None = None,
    ) -> None:
        check_choice("task", task, _COLUMNS)
        if class_indexing and task != "Detection":
            raise ValueError("class_indexing is for the task 'Detection'")
        self._root = existing_folder(dataset_dir)
        self._listing = (
            self._root / "ImageSets" / ("Main" if task == "Detection" else task) / f"{usage}.txt"
        )
        if not self._listing.is_file():
            raise ValueError(f"{self._listing} does not exist")
        chosen = select_sampler(num_samples, sampler, shuffle, num_shards, shard_id)
        super().__init__(
            _COLUMNS[task], chosen, num_parallel_workers, decode, decrypt, extra_metadata
        )
        self.task, self.usage, self.class_indexing = task, usage, dict(class_indexing or {})

    def _stems(self) -> list[str]:
        return [line.strip() for _, line in text_lines(self._listing)]

    def _picture(self, folder: str, name: str) -> Path:
        path = self._root / folder / name
        capital = path.with_suffix(path.suffix.upper())
        return capital if not path.exists() and capital.exists() else path

    @cached_property
    def _objects(self) -> list[tuple[str, list[_Object]]]:
        return [(s, _read_objects(self._root / "Annotations" / f"{s}.xml")) for s in self._stems()]

    def get_class_indexing(self) -> dict[str, Any]:
        if self.class_indexing or self.task != "Detection":
            return dict(self.class_indexing)
        names = (found.name for _, objects in self._objects for found in objects)
        return numbered_classes(names, self._root / "Annotations")

    def _read_samples(self) -> list[Sample]:
        if self.task == "Segmentation":
            return [
                (
                    self._picture("JPEGImages", f"{s}.jpg"),
                    {"target": self._picture("SegmentationClass", f"{s}.png")},
                )
                for s in self._stems()
            ]
        classes, samples = self.get_class_indexing(), []
        for stem, objects in self._objects:
            if kept := [found for found in objects if found.name in classes]:
                row = {
                    "bbox": np.array([found.box for found in kept], np.float32),
                    "label": np.array([[classes[found.name]] for found in kept], np.uint32),
                    "difficult": np.array([[found.difficult] for found in kept], np.uint32),
                    "truncate": np.array([[found.truncated] for found in kept], np.uint32),
                }
                samples.append((self._picture("JPEGImages", f"{stem}.jpg"), row))
        if not samples:
            raise ValueError(
                f"no picture of {self._listing} has an object of the classes {list(classes)}"
            )
        return samples

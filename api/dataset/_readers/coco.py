"""COCO's annotation files."""

import json
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from msir.dataset._readers._annotated import AnnotatedDataset, Sample
from msir.dataset._readers._files import (
    Decrypt,
    PathLike,
    check_choice,
    existing_folder,
    matching_files,
    reading,
)
from msir.dataset._samplers import select_sampler
from msir.dialects.dtypes import Array

__all__ = ["CocoDataset"]

_COLUMNS = {
    "Detection": ["bbox", "category_id", "iscrowd"],
    "Stuff": ["segmentation", "iscrowd"],
    "Keypoint": ["keypoints", "num_keypoints"],
    "Panoptic": ["bbox", "category_id", "iscrowd", "area"],
    "Captioning": ["captions"],
}


def _outlines(segmentation: Any) -> list[list[float]]:
    if not isinstance(segmentation, dict):
        return list(segmentation)
    if isinstance(segmentation["counts"], str):
        raise ValueError("a segmentation is a compressed run-length code, not a list of numbers")
    return [segmentation["counts"]]


def _column(name: str, annotations: list[dict[str, Any]]) -> Array:
    """One row for each annotation, or for each outline, which is padded with -1."""
    if name == "captions":
        return np.array([[annotation["caption"]] for annotation in annotations], np.str_)
    values = [annotation[name] for annotation in annotations]
    if name == "segmentation":
        outlines = [outline for value in values for outline in _outlines(value)]
        width = max(map(len, outlines), default=0)
        values = [outline + [-1] * (width - len(outline)) for outline in outlines]
    if name == "bbox" and any(len(box) != 4 for box in values):
        raise ValueError("a bbox does not have 4 numbers")
    if name not in ("bbox", "keypoints", "segmentation"):
        return np.array(values, np.uint32).reshape(-1, 1)
    if not np.isfinite(array := np.array(values, np.float32)).all():
        raise ValueError(f"a {name} holds something that is not a finite number")
    return array


class CocoDataset(AnnotatedDataset):
    """`image` and the annotations of one task. Pictures without annotations are left out."""

    def __init__(
        self,
        dataset_dir: PathLike,
        annotation_file: PathLike,
        task: str = "Detection",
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
        existing_folder(dataset_dir)
        matching_files(annotation_file)
        chosen = select_sampler(num_samples, sampler, shuffle, num_shards, shard_id)
        super().__init__(
            _COLUMNS[task], chosen, num_parallel_workers, decode, decrypt, extra_metadata
        )
        self.dataset_dir, self.annotation_file, self.task = dataset_dir, annotation_file, task

    @cached_property
    def _contents(self) -> tuple[list[Sample], dict[str, list[int]]]:
        with reading(self.annotation_file, f"COCO annotations for {self.task}"):
            document = json.loads(Path(self.annotation_file).read_bytes())
            by_image: dict[Any, list[dict[str, Any]]] = defaultdict(list)
            for annotation in document["annotations"]:
                parts = annotation["segments_info"] if self.task == "Panoptic" else [annotation]
                by_image[annotation["image_id"]] += parts
            if unknown := by_image.keys() - {image["id"] for image in document["images"]}:
                raise ValueError(
                    f"an annotation is for the image {unknown.pop()!r}, which is not listed"
                )
            samples = [
                (
                    Path(self.dataset_dir, image["file_name"]),
                    {name: _column(name, annotations) for name in _COLUMNS[self.task]},
                )
                for image in document["images"]
                if (annotations := by_image.get(image["id"]))
            ]
            if not samples:
                raise ValueError("no image has an annotation")
            keys = {"Detection": ["id"], "Panoptic": ["id", "isthing"]}.get(self.task, [])
            categories = document["categories"] if keys else []
            return samples, {c["name"]: [int(c[key]) for key in keys] for c in categories}

    def _read_samples(self) -> list[Sample]:
        return self._contents[0]

    def get_class_indexing(self) -> dict[str, Any]:
        return dict(self._contents[1])

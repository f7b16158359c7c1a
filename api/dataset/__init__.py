"""Pipelines of rows of NumPy arrays."""

from typing import Any

from msir.common._names import Unsupported, submodule
from msir.dataset import _batching, _mappable, _pipeline, _samplers, _schema, _sources
from msir.dataset._batching import *
from msir.dataset._mappable import *
from msir.dataset._pipeline import *
from msir.dataset._readers.cifar import Cifar10Dataset, Cifar100Dataset
from msir.dataset._readers.clue import CLUEDataset
from msir.dataset._readers.coco import CocoDataset
from msir.dataset._readers.csv import CSVDataset
from msir.dataset._readers.image_folder import ImageFolderDataset
from msir.dataset._readers.manifest import ManifestDataset
from msir.dataset._readers.mindrecord import MindDataset
from msir.dataset._readers.mnist import (
    EMnistDataset,
    FashionMnistDataset,
    KMnistDataset,
    MnistDataset,
    QMnistDataset,
)
from msir.dataset._readers.text import TextFileDataset
from msir.dataset._readers.tfrecord import TFRecordDataset
from msir.dataset._readers.voc import VOCDataset
from msir.dataset._samplers import *
from msir.dataset._schema import *
from msir.dataset._sources import *

__all__ = [
    "CLUEDataset",
    "CSVDataset",
    "Cifar100Dataset",
    "Cifar10Dataset",
    "CocoDataset",
    "DatasetCache",
    "EMnistDataset",
    "FashionMnistDataset",
    "ImageFolderDataset",
    "KMnistDataset",
    "ManifestDataset",
    "MindDataset",
    "MnistDataset",
    "QMnistDataset",
    "TFRecordDataset",
    "TextFileDataset",
    "VOCDataset",
]
__all__ += _batching.__all__
__all__ += _mappable.__all__
__all__ += _pipeline.__all__
__all__ += _samplers.__all__
__all__ += _schema.__all__
__all__ += _sources.__all__


class DatasetCache(Unsupported):
    advice = "it needs MindSpore's cache server; leave out the argument 'cache'"


def __getattr__(name: str) -> Any:
    return submodule(__name__, name, __all__)

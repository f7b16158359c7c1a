"""An event file, written through tensorboardX."""

import secrets
import textwrap
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from msir import log
from msir.dialects.dtypes import Array

_HISTOGRAM_BINS = 30
_RECORD_FRAME_BYTES = 16


def _unit_range(images: Array) -> Array:
    """Bytes and values within [0, 1] keep their brightness. Any others are stretched to fit."""
    if images.dtype == np.uint8:
        return images / 255
    images = np.nan_to_num(images.astype(np.float64), posinf=0, neginf=0)
    low, high = images.min(initial=0), images.max(initial=1)
    stretched: Array = (images - low) / (high - low)
    return stretched


def _summary(plugin: str, name: str, value: Any) -> Any:
    from tensorboardX import summary
    from tensorboardX.proto import summary_pb2, tensor_pb2

    if plugin == "text":
        # TensorBoard renders Markdown, in which an indented block stays as it is.
        return summary.text(name, textwrap.indent(value, "    "))
    if plugin == "image":
        return summary.image(name, _unit_range(value), dataformats="NCHW")
    value = np.asarray(value, np.float64)
    if plugin == "scalar":
        return summary_pb2.Summary(value=[{"tag": name, "simple_value": value.item()}])
    if plugin == "histogram":
        finite = value[np.isfinite(value)]
        return summary.histogram(name, finite, _HISTOGRAM_BINS) if finite.size else None
    shape = {"dim": [{"size": size} for size in value.shape]}
    tensor = tensor_pb2.TensorProto(
        dtype="DT_DOUBLE", tensor_shape=shape, tensor_content=value.tobytes()
    )
    return summary_pb2.Summary(value=[{"tag": name, "tensor": tensor}])


class EventFile:
    def __init__(self, folder: Path, prefix: str, suffix: str, most_bytes: int | None) -> None:
        if not all(map(find_spec, ("tensorboardX", "PIL"))):
            raise ModuleNotFoundError(
                'summaries need tensorboardX and Pillow: pip install "msir[summary]"'
            )
        from tensorboardX import RecordWriter

        folder.mkdir(parents=True, exist_ok=True)
        # TensorBoard finds its files by "tfevents" in their names, and reads them in that order.
        self.path = (
            folder / f"{prefix}.out.tfevents.{time.time_ns()}.{secrets.token_hex(4)}{suffix}"
        )
        self._writer = RecordWriter(str(self.path))
        self._room = float("inf") if most_bytes is None else most_bytes
        self._write(file_version="brain.Event:2")

    def _write(self, **fields: Any) -> None:
        from tensorboardX.proto import event_pb2

        record = event_pb2.Event(wall_time=time.time(), **fields).SerializeToString()
        had_room, self._room = self._room >= 0, self._room - len(record) - _RECORD_FRAME_BYTES
        if self._room >= 0:
            self._writer.write(record)
        elif had_room:
            log.warning("%s has reached max_file_size, so nothing more is written", self.path)

    def add(self, plugin: str, name: str, value: Any, step: int) -> None:
        if (summary := _summary(plugin, name, value)) is not None:
            self._write(step=step, summary=summary)

    def flush(self) -> None:
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()

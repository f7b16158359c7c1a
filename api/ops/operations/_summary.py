"""Operators that keep a value for the next `SummaryRecord.record`."""

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

from msir.dialects.dtypes import Array, Spec
from msir.ops import function as ops
from msir.ops.primitive import Primitive
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor, overwrite, spec_of_tensor
from msir.runtime.tensor.birth import backdate
from msir.runtime.tensor.graph import building

__all__ = ["HistogramSummary", "ImageSummary", "ScalarSummary", "TensorSummary"]


class _Slot(NamedTuple):
    """Parameters, so that compiled code writes them like any state, in branches and loops too."""

    value: Parameter
    is_fresh: Parameter


_slots: dict[tuple[str, str, Spec], _Slot] = {}


def _slot(plugin: str, name: str, spec: Spec) -> _Slot:
    key = plugin, name, spec
    if key not in _slots:
        with building(None):
            starts = ops.zeros(spec.shape, spec.dtype), Tensor(False)
            slot = _Slot(
                *(Parameter(x, f"summary_{len(_slots)}_{at}", False) for at, x in enumerate(starts))
            )
        for parameter in slot:
            backdate(parameter)
        _slots[key] = slot
    return _slots[key]


def take_summaries() -> Iterator[tuple[str, str, Array]]:
    """The plugin, the name and the latest value of what has been kept since the last time."""
    for (plugin, name, _), slot in list(_slots.items()):
        if slot.is_fresh:
            slot.is_fresh.set_data(False)
            yield plugin, name, slot.value.copy().asnumpy()


def check_summary(plugin: str, name: Any, value: Any) -> None:
    if not isinstance(name, str) or not name:
        raise ValueError(f"a summary's name must be a constant str that is not empty, got {name!r}")
    if not isinstance(value, Tensor):
        raise TypeError(f"the summary '{name}' needs a Tensor, got {type(value).__name__}")
    if plugin == "scalar" and value.size != 1:
        raise ValueError(f"the scalar '{name}' must have one element, got shape {value.shape}")
    if plugin == "image" and (value.ndim != 4 or value.shape[1] not in (1, 3)):
        raise ValueError(f"the image '{name}' must be NCHW with 1 or 3 channels, got {value.shape}")


class _Summary(Primitive):
    _plugin: ClassVar[str]

    def __call__(self, name: str, value: Tensor) -> None:
        check_summary(self._plugin, name, value)
        slot = _slot(self._plugin, name, spec_of_tensor(value))
        overwrite(slot.value, ops.stop_gradient(value))
        overwrite(slot.is_fresh, Tensor(True))


class ScalarSummary(_Summary):
    _plugin = "scalar"


class ImageSummary(_Summary):
    _plugin = "image"


class TensorSummary(_Summary):
    _plugin = "tensor"


class HistogramSummary(_Summary):
    _plugin = "histogram"

"""Operators of GE that restate another. They exist in the builder only: IR has their base."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Array
from msir.dialects.ge import control
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.operator import Operator
from msir.dialects.ge.prototype import Attr, Port

_INT, _INTS, _FLOAT = Kind.INT, Kind.LIST_INT, Kind.FLOAT


class Variant(Operator):
    """Its ports are among those of `base`. The other inputs of `base` come from its attributes."""

    is_builder_only = True
    base: ClassVar[type[Operator]]
    sources: ClassVar[Mapping[str, str]]
    """The attribute that gives each further input of `base`."""

    @classmethod
    def restated(cls, attrs: Mapping[str, Any]) -> tuple[dict[str, Array], dict[str, Any]]:
        """The constant inputs and the attributes of `base`, from all the attributes of a node."""
        if attrs.get("axes") == () and "noop_with_empty_axes" not in attrs:
            raise ValueError(f"{cls.__name__} needs at least one of 'axes'")
        ports = {port.name: port for port in cls.base.inputs}
        constants = {
            port: _constant(ports[port], attrs[name]) for port, name in cls.sources.items()
        }
        names = {attr.name for attr in cls.base.attrs}
        return constants, {name: value for name, value in attrs.items() if name in names}


def _constant(port: Port, value: Any) -> Array:
    if isinstance(value, float):
        return np.asarray(value, np.float32)
    wide = np.asarray(value, np.int64)
    narrow = wide.astype(np.int32)
    return narrow if t.I32 in port.dtypes and np.array_equal(narrow, wide) else wide


def _variant(
    name: str,
    base: type[Operator],
    moved: Mapping[str, Kind] = {},
    *,
    sources: Mapping[str, str] = {},
    attrs: Sequence[Attr] | None = None,
    remark: str = "",
    **members: Any,
) -> type[Variant]:
    """`moved` names inputs of `base` that are required attributes here, under the same names."""
    sources = {**{port: port for port in moved}, **sources}
    own = [Attr(port, kind) for port, kind in moved.items()]
    listed = "".join(f", with `{attr}` for its input `{port}`" for port, attr in sources.items())
    declared = {
        "__doc__": f"{base.__name__}{listed}.{remark}",
        "__module__": __name__,
        "base": base,
        "sources": sources,
        "inputs": [port for port in base.inputs if port.name not in sources],
        "outputs": base.outputs,
        "attrs": [*own, *(base.attrs if attrs is None else attrs)],
        "subgraphs": base.subgraphs,
    }
    return type(name, (Variant,), declared | members)


Constant = _variant("Constant", ge.Const)
_variant("AddV2", ge.Add)
_variant("ClipByValueV2", ge.ClipByValue)
_variant("Snapshot", ge.Identity)
_variant("TensorMove", ge.Identity)
_variant("TopK", ge.TopKV2)
_variant("Concat", ge.ConcatV2, inputs=ge.ConcatV2.inputs[::-1], remark=" The axis comes first.")
_variant("Permute", ge.Transpose, sources={"perm": "order"}, attrs=[Attr("order", _INTS, (0,))])
_variant("PadV2", ge.PadV3, attrs=())
_variant(
    "Gather",
    ge.GatherV2,
    sources={"axis": "batch_dims"},
    attrs=[Attr("validate_indices", Kind.BOOL, True), *ge.GatherV2.attrs],
)
_variant("StatelessIf", control.If)
_variant("StatelessWhile", control.While)
_variant("StatelessCase", control.Case)
_variant("StatefulPartitionedCall", control.PartitionedCall)

_SLICE = dict.fromkeys(("begin", "end", "strides"), _INTS)
_WITH_ATTRIBUTES: Mapping[type[Operator], Mapping[str, Kind]] = {
    ge.ArgMin: {"dimension": _INT},
    ge.BroadcastTo: {"shape": _INTS},
    ge.ConcatV2: {"concat_dim": _INT},
    ge.Conv2DBackpropFilter: {"filter_size": _INTS},
    ge.Conv2DBackpropInput: {"input_size": _INTS},
    ge.Conv2DTranspose: {"input_size": _INTS},
    ge.Conv3DBackpropFilter: {"filter_size": _INTS},
    ge.Conv3DBackpropInput: {"input_size": _INTS},
    ge.Cumprod: {"axis": _INT},
    ge.Cumsum: {"axis": _INT},
    ge.DepthwiseConv2DBackpropFilter: {"filter_size": _INTS},
    ge.DepthwiseConv2DBackpropInput: {"input_size": _INTS},
    ge.Fill: {"dims": _INTS},
    ge.OneHot: {"depth": _INT},
    ge.Pad: {"paddings": Kind.LIST_LIST_INT},
    ge.ReduceAll: {"axes": _INTS},
    ge.ReduceAny: {"axes": _INTS},
    ge.ReduceMax: {"axes": _INTS},
    ge.ReduceMin: {"axes": _INTS},
    ge.ReduceProd: {"axes": _INTS},
    ge.ReduceSum: {"axes": _INTS},
    ge.ResizeNearestNeighborV2: {"size": _INTS},
    ge.ResizeNearestNeighborV2Grad: {"size": _INTS},
    ge.ReverseV2: {"axis": _INTS},
    ge.ScatterNd: {"shape": _INTS},
    ge.Slice: {"offsets": _INTS, "size": _INTS},
    ge.Split: {"split_dim": _INT},
    ge.SplitV: {"size_splits": _INTS, "split_dim": _INT},
    ge.StridedSlice: _SLICE,
    ge.StridedSliceGrad: {"shape": _INTS, **_SLICE},
    ge.Tile: {"multiples": _INTS},
    ge.Transpose: {"perm": _INTS},
}
for _base, _moved in _WITH_ATTRIBUTES.items():
    _variant(f"{_base.__name__}D", _base, _moved)

_variant("ArgMaxD", ge.ArgMaxV2, {"dimension": _INT})
_variant("ConcatD", ge.ConcatV2, {"concat_dim": _INT})
_variant("GatherV2D", ge.GatherV2, {"axis": _INT}, attrs=())
_variant("PadV2D", ge.PadV3, {"paddings": Kind.LIST_LIST_INT}, attrs=())
_variant(
    "ResizeBilinearV2D", ge.ResizeBilinearV2, {"size": _INTS}, attrs=ge.ResizeBilinearV2.attrs[:2]
)
_variant("UnsortedSegmentSumD", ge.UnsortedSegmentSum, {"num_segments": _INT}, attrs=())
_variant(
    "ReduceMeanD",
    ge.ReduceMean,
    {"axes": _INTS},
    attrs=[replace(attr, default=False) for attr in ge.ReduceMean.attrs],
)

_VAR_ONLY = " It updates all its state too, but has `var` as its only output."
for _base in (
    *(ge.ApplyMomentumD, ge.ApplyKerasMomentumD, ge.ApplyAdamD, ge.ApplyAdaMaxD),
    *(ge.ApplyAdadeltaD, ge.ApplyAdagradD, ge.ApplyAdagradDAD, ge.ApplyCenteredRMSPropD),
    *(ge.ApplyFtrlD, ge.ApplyFtrlV2D, ge.ApplyProximalAdagradD),
    *(ge.ApplyAddSignD, ge.ApplyPowerSignD),
):
    _variant(_base.__name__.removesuffix("D"), _base, outputs=_base.outputs[:1], remark=_VAR_ONLY)

for _name, _base, _scalars in (
    ("ApplyRMSProp", ge.RMSPropStep, ("rho", "momentum", "epsilon")),
    ("ApplyAdagradV2", ge.AdagradV2Step, ("epsilon",)),
    ("ApplyAdamWithAmsgrad", ge.AmsgradStep, ("beta1", "beta2", "epsilon")),
):
    _variant(_name, _base, outputs=_base.outputs[:1], remark=_VAR_ONLY)
    _variant(f"{_name}D", _base, dict.fromkeys(_scalars, _FLOAT))

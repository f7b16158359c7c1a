"""What operators refuse, and in which words."""

import numpy as np
import pytest
from operators.staging import module_of, run

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.text import parse
from msir.lowering.driver import passes
from msir.lowering.ge_passes.decompose import Decompose
from msir.runtime.tensor import dispatch, wrap
from msir.runtime.tensor.graph import new_block


def ones(*shape, dtype=np.float32):
    return wrap(np.ones(shape, dtype))


def ints(*values):
    return wrap(np.int32(values))


IMAGE, THREE = ones(1, 4, 4, 3), ones(3)
POOL = {"ksize": (1, 2, 2, 1), "strides": (1, 2, 2, 1)}
STRIDED = {"strides": (1, 2, 2, 1), "pads": (0, 0, 0, 0)}

MISFITS = [
    (ge.Select, [ones(3, dtype=bool), ones(2, 3), ones(2, 3)], {}, "needs 'condition' of shape"),
    (ge.Log, [THREE], {"base": 0.0}, "needs a 'base' of -1 or above 0"),
    (ge.Round, [THREE], {"decimals": 400}, "needs 'decimals' from -308 to 308"),
    (ge.ReduceSum, [THREE, ((0,),)], {}, "needs a number or a list of numbers"),
    (ge.BiasAdd, [IMAGE, ones(4)], {}, r"needs 'bias' of shape \(3,\)"),
    (ge.PRelu, [IMAGE, THREE], {}, "cannot broadcast"),
    (ge.GeluV2, [THREE], {"approximate": "fast"}, "needs 'approximate' to be one of none, tanh"),
    (ge.ReluGrad, [THREE, ones(1)], {}, "needs 'features' of shape"),
    (ge.TopKV2, [THREE, 4], {}, "cannot take 4 elements"),
    (ge.Squeeze, [THREE], {"axis": (0,)}, "needs extent 1"),
    (ge.Tile, [THREE, (-1,)], {}, "needs 'multiples' of 0 or more"),
    (ge.Unpack, [THREE], {"num": 2}, "needs num = 2 items"),
    (ge.SplitV, [THREE, (4, -1), 0], {"num_split": 2}, "cannot cut axis 0"),
    (ge.DepthToSpace, [IMAGE], {"block_size": 2}, "cannot make squares of side 2 from 3 channels"),
    (ge.TransData, [IMAGE], {"src_format": "NHWC", "dst_format": "NC1HWC0"}, "needs 'dst_format'"),
    (ge.PadV3, [THREE, (3, 0)], {"mode": "reflect"}, "cannot pad an axis of extent 3"),
    (ge.Pad, [THREE, (-2, -2)], {}, "cannot cut"),
    (ge.Slice, [THREE, (2,), (2,)], {}, "cannot take"),
    (ge.GatherV2, [ones(2, 3), ints([0], [0], [0]), 1], {"batch_dims": 1}, "needs 1 shared axes"),
    (ge.GatherElements, [ones(2, 1), ints([0, 0])], {}, "cannot index axis 0"),
    (ge.Range, list(map(np.array, (0, 3, -1))), {}, "cannot go from 0 to 3 in steps of -1"),
    (ge.Range, list(map(np.array, (0, 3, 0.5))), {}, "needs one dtype"),
    (ge.Einsum, [(ones(2, 3),)], {"equation": "ii", "N": 1}, 'cannot apply "ii"'),
    (ge.Einsum, [(THREE, ones(2))], {"equation": "i,i", "N": 2}, 'cannot apply "i,i"'),
    (ge.MatMulV2, [ones(1, 1), ones(1, 1)], {"offset_x": 1}, "reserves 'offset_w' and 'offset_x'"),
    (ge.Conv2DTranspose, [(1, 20, 8, 1), IMAGE, ones(3, 2, 2, 1)], STRIDED, "needs 'x' of shape"),
    (ge.Conv2DBackpropInput, [(1, -2, 4, 3), IMAGE, IMAGE], STRIDED, "needs extents of 0 or more"),
    (ge.AvgPoolGrad, [4, IMAGE], {**POOL, "padding": "SAME"}, "needs 'input_grad' of rank 4"),
    (ge.StridedSlice, [THREE, 0, 1, 0], {}, "needs 'strides' other than 0"),
    (ge.DepthwiseConv2D, [IMAGE, ones(2, 2, 2, 1)], STRIDED, "cannot apply 2 filters"),
    (ge.AvgPool, [IMAGE], {**POOL, "padding": "CALCULATED"}, "needs 'padding' to be one of"),
    (
        ge.BatchNorm,
        [IMAGE, THREE, THREE],
        {"is_training": False},
        "needs both 'mean' and 'variance'",
    ),
    (ge.LayerNorm, [IMAGE, THREE, THREE], {}, "needs 'gamma' of shape"),
    (ge.GroupNorm, [IMAGE, THREE, THREE], {"num_groups": 2}, "cannot cut 3 channels into 2 groups"),
    (
        ge.ResizeBilinearV2,
        [IMAGE, (2, 2)],
        {"align_corners": True, "half_pixel_centers": True},
        "takes .* but not both",
    ),
    (ge.NLLLoss, [ones(2, 3), ints(0)], {}, "needs 'target' of shape"),
    (ge.Assign, [THREE, ones(2)], {"validate_shape": False}, "needs 'value' of shape"),
]


@pytest.mark.parametrize(
    ("operator", "inputs", "attrs", "message"), MISFITS, ids=[row[0].__name__ for row in MISFITS]
)
def test_misfits(operator, inputs, attrs, message):
    with pytest.raises((TypeError, ValueError), match=f"^{operator.__name__} {message}"):
        dispatch.apply_all(operator, *inputs, **attrs)


OUT_OF_RANGE = [
    (ge.GatherV2, [THREE, ints(-1), 0], {}),
    (ge.GatherElements, [ones(2, 2), ints([2], [0])], {"dim": 1}),
    (ge.ScatterElements, [ones(2, 2), ints([-3], [0]), ones(2, 1)], {"axis": 1}),
    (ge.ScatterNd, [ints([3]), ones(1), (3,)], {}),
    (ge.UnsortedSegmentSum, [ones(1), ints(2), 2], {}),
    (ge.UnsortedSegmentSum, [ones(1), ints(-1), 2], {"check_ids": True}),
    (ge.SparseSoftmaxCrossEntropyWithLogits, [ones(1, 3), ints(3)], {}),
    (ge.NLLLoss, [ones(1, 3), ints(-1)], {}),
]


@pytest.mark.parametrize(
    ("operator", "inputs", "attrs"), OUT_OF_RANGE, ids=[row[0].__name__ for row in OUT_OF_RANGE]
)
def test_indices_out_of_range(operator, inputs, attrs, backend):
    node = ge.Node.of(operator, inputs, attrs)
    with pytest.raises(IndexError, match="out of range"):
        dispatch.evaluate(node)
    with pytest.raises(IndexError, match="out of range"):
        list(run([node], [backend]))


def test_random_numbers_do_not_repeat_in_a_function_without_state():
    module = parse("""
        func.func private @draw() -> tensor<3xf32> {
          %shape = ge.Const() {value = dense<3> : tensor<1xi32>} : tensor<1xi32>
          %y = ge.RandomUniform(shape = %shape) {dtype = f32} : tensor<3xf32>
          func.return %y : tensor<3xf32>
        }
    """)
    with pytest.raises(NotImplementedError, match="RandomUniform would repeat its numbers"):
        passes.run([Decompose()], module)


def opaque(dtype, *shape):
    return wrap(new_block([t.Spec(shape, dtype)]).args[0])


@pytest.mark.parametrize(
    ("operator", "inputs", "attrs", "name"),
    [
        (ge.Relu, [opaque(t.QINT8, 2)], {}, "DT_QINT8"),
        (ge.Add, [opaque(t.STRING, 2)] * 2, {}, "DT_STRING"),
        (ge.ZerosLike, [opaque(t.VARIANT)], {}, "DT_VARIANT"),
        (ge.Identity, [opaque(t.C32, 2)], {}, "DT_COMPLEX32"),
        (ge.MatMulV2, [opaque(t.I4, 2, 2)] * 2, {}, "DT_INT4"),
        (ge.AscendQuant, [THREE], {"scale": 1.0, "offset": 0.0, "dst_type": t.I4.code}, "DT_INT4"),
    ],
)
def test_dtypes_without_storage_verify_but_do_not_run(operator, inputs, attrs, name):
    module = module_of([ge.Node.of(operator, inputs, attrs)])
    module.verify()
    with pytest.raises(NotImplementedError, match=f"{name} can be verified but not run"):
        passes.run([passes.ToLoop()], module)

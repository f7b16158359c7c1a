"""The examples of the GE operator guide, each built, run and compared with NumPy.

ms-run [--backend interp|numpy|native] examples/ge/guide.py
"""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from msir import ge

rng = np.random.default_rng(0)


class Example(NamedTuple):
    graph: ge.Graph
    inputs: Sequence[Any]
    expected: Sequence[Any]


def data(name: str, array: Any, index: int = 0) -> Any:
    desc = ge.Tensor.from_numpy(array).get_tensor_desc()
    return (
        ge.op.Data(name).set_attr_index(index).update_input_desc_x(desc).update_output_desc_y(desc)
    )


def const(array: Any) -> Any:
    return ge.op.Const().set_attr_value(ge.Tensor.from_numpy(array))


def floats(*shape: int) -> Any:
    return rng.standard_normal(shape, np.float32)


def data_node() -> Example:
    desc = ge.TensorDesc(ge.Shape([1, 17, 2, 2]), ge.FORMAT_ND, ge.DT_FLOAT)
    node = ge.op.Data("data")
    node.update_input_desc_x(desc)
    node.update_output_desc_y(desc)
    x = floats(1, 17, 2, 2)
    return Example(ge.Graph("data").set_inputs([node]).set_outputs([node]), [x], [x])


def const_from_bytes() -> Example:
    desc = ge.TensorDesc(ge.Shape([1, 3, 3, 3]), ge.FORMAT_NCHW, ge.DT_INT8)
    weight = ge.op.Const().set_attr_value(ge.Tensor(desc, bytes([1] * 27), 27))
    graph = ge.Graph("const").set_inputs([weight]).set_outputs([weight])
    return Example(graph, [], [np.ones((1, 3, 3, 3), np.int8)])


def weight_from_file(values: Any) -> Any:
    desc = ge.TensorDesc(ge.Shape([5, 17, 1, 1]), ge.FORMAT_NCHW, ge.DT_INT8)
    with tempfile.TemporaryDirectory() as folder:
        values.tofile(path := Path(folder, "const_0.bin"))
        return ge.op.Const("const_0").set_attr_value(ge.Tensor.from_bin(path, desc))


def const_from_bin() -> Example:
    values = rng.integers(-128, 128, (5, 17, 1, 1), np.int8)
    weight = weight_from_file(values)
    return Example(ge.Graph("bin").set_inputs([weight]).set_outputs([weight]), [], [values])


def softmax() -> Example:
    x, w = floats(3, 4), floats(4, 5)
    source = data("x", x)
    matmul = ge.op.MatMul("matmul2").set_input_x1(source).set_input_x2(const(w))
    node = ge.op.SoftmaxV2("Softmax").set_input_x(matmul)
    powers = np.exp(x @ w)
    graph = ge.Graph("softmax").set_inputs([source]).set_outputs([node])
    return Example(graph, [x], [powers / powers.sum(-1, keepdims=True)])


def int8_convolution() -> Example:
    x = rng.integers(-128, 128, (1, 17, 2, 2), np.int8)
    w = rng.integers(-128, 128, (5, 17, 1, 1), np.int8)
    b = rng.integers(-1000, 1000, 5, np.int32)
    quant = data("quant", x)
    conv = (
        ge.op.Conv2D("Conv2d")
        .set_input_x(quant)
        .set_input_filter(weight_from_file(w))
        .set_input_bias(const(b))
        .set_attr_strides([1, 1, 1, 1])
        .set_attr_pads([0, 0, 0, 0])
        .set_attr_dilations([1, 1, 1, 1])
    )
    # An empty Shape asks for inference. The formats decide, not `data_format`.
    conv.update_input_desc_x(ge.TensorDesc(ge.Shape(), ge.FORMAT_NCHW, ge.DT_INT8))
    conv.update_input_desc_filter(ge.TensorDesc(ge.Shape(), ge.FORMAT_NCHW, ge.DT_INT8))
    conv.update_input_desc_bias(ge.TensorDesc(ge.Shape(), ge.FORMAT_NCHW, ge.DT_INT32))
    conv.update_output_desc_y(ge.TensorDesc(ge.Shape(), ge.FORMAT_NCHW, ge.DT_INT32))
    y = np.einsum("nchw,oc->nohw", x.astype(np.int32), w[:, :, 0, 0].astype(np.int32))
    graph = ge.Graph("conv").set_inputs([quant]).set_outputs([conv])
    return Example(graph, [x], [y + b[:, None, None]])


def addn() -> Example:
    source = data("data", x := floats(2, 3))
    node = (
        ge.op.AddN("addn")
        .create_dynamic_input_x(2)
        .set_dynamic_input_x(0, source)
        .set_dynamic_input_x(1, source)
        .set_attr_N(2)
    )
    return Example(ge.Graph("addn").set_inputs([source]).set_outputs([node]), [x], [x + x])


def addn_by_index() -> Example:
    data1, data2 = data("data1", x := floats(2, 3)), data("data2", y := floats(2, 3), index=1)
    node = (
        ge.op.AddN("addn")
        .create_dynamic_input_byindex_x(2, 0)
        .set_dynamic_input_x(0, data1)
        .set_dynamic_input_x(1, data2)
        .set_attr_N(2)
    )
    return Example(ge.Graph("addn").set_inputs([data1, data2]).set_outputs([node]), [x, y], [x + y])


def split() -> Example:
    source = data("data", x := floats(4, 6))
    halves = (
        ge.op.Split("split")
        .set_input_x(source)
        .set_input_split_dim(const(np.int32(1)))
        .set_attr_num_split(2)
        .create_dynamic_output_y(2)
    )
    first = (
        ge.op.AddN("addn")
        .create_dynamic_input_x(1)
        .set_dynamic_input_x(0, halves, "y0")
        .set_attr_N(1)
    )
    second = ge.op.Softplus("softplus").set_input_x(halves, "y1")
    graph = ge.Graph("split").set_inputs([source]).set_outputs([first, second])
    return Example(graph, [x], [x[:, :3], np.logaddexp(x[:, 3:], 0)])


def cast() -> Example:
    a, b, x = floats(2, 3), floats(2, 3), floats(2, 3)
    source = data("data", x)
    greater = ge.op.Greater("greater").set_input_x1(const(a)).set_input_x2(const(b))
    converted = ge.op.Cast("cast").set_input_x(greater).set_attr_dst_type(0)
    total = (
        ge.op.AddN("addn")
        .create_dynamic_input_x(3)
        .set_dynamic_input_x(0, converted)
        .set_dynamic_input_x(1, source)
        .set_dynamic_input_x(2, source)
        .set_attr_N(3)
    )
    graph = ge.Graph("cast").set_inputs([source]).set_outputs([total])
    return Example(graph, [x], [(a > b) + x + x])


EXAMPLES: Sequence[Callable[[], Example]] = (
    data_node,
    const_from_bytes,
    const_from_bin,
    softmax,
    int8_convolution,
    addn,
    addn_by_index,
    split,
    cast,
)


def check(example: Example) -> None:
    session = ge.Session()
    session.add_graph(0, example.graph)
    results = session.run_graph(0, example.inputs)
    for result, expected in zip(results, example.expected, strict=True):
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-6)
        else:
            np.testing.assert_array_equal(result, expected)


if __name__ == "__main__":
    for build in EXAMPLES:
        check(build())
        print(f"{build.__name__}: as NumPy")

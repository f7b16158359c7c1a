"""The values after each pass. Which rewrites fire is checked by lit."""

import inspect

import numpy as np
import pytest
from ge_building import const, data, graph, node
from harness import assert_close, normal

from msir import ge
from msir.dialects.ge import OPERATORS
from msir.dialects.text import parse, to_text
from msir.dialects.verifier import verify
from msir.lowering.driver import backends, passes
from msir.lowering.ge_passes import cancel, peephole, simplify


def optimised(module, pipeline):
    return passes.run(
        passes.parse_passes(pipeline), module, after=lambda _, changed: verify(changed)
    )


def run(module, *arrays, backend="numpy"):
    return backends.load(passes.run([passes.for_backend(backend)], module), backend)(arrays)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_simplifying_keeps_every_special_value(dtype, backend):
    info = np.finfo(dtype)
    values = np.array(
        [np.nan, np.inf, -np.inf, 0.0, -0.0, 3, info.smallest_subnormal, info.max], dtype
    )
    x = data([len(values)], ge.Tensor.from_numpy(values).get_tensor_desc().get_data_type())
    functions = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "RealDiv": np.divide}
    cases = [(name, c) for name in functions for c in (0.0, -0.0, 1, 4, info.smallest_subnormal)]
    outputs = [node(name, x1=x, x2=const(c, dtype)) for name, c in cases]
    results = run(
        graph([x], [*outputs, node("Sub", x1=x, x2=x)]).to_module(), values, backend=backend
    )
    with np.errstate(all="ignore"):
        expected = [*(functions[name](values, dtype(c)) for name, c in cases), values - values]
    assert [list(map(repr, y)) for y in results] == [list(map(repr, y)) for y in expected]


def convolved(image, weights):
    """NHWC by OIHW."""
    windows = np.lib.stride_tricks.sliding_window_view(image, weights.shape[2:], (1, 2))
    return np.einsum("nhwcij,ocij->nhwo", windows, weights)


@pytest.mark.parametrize(
    ("filter_format", "axes"), [(ge.FORMAT_NCHW, (0, 1, 2, 3)), (ge.FORMAT_HWCN, (2, 3, 1, 0))]
)
def test_folding_batch_norm(filter_format, axes):
    image, w = normal(1, 4, 4, 3), normal(3, 3, 2, 2)
    bias, more, scale, offset, mean, variance = (*normal(5, 3), np.full(3, 2, np.float32))
    x = data(image.shape)
    conv = node(
        "Conv2D",
        x=x,
        filter=const(w.transpose(axes), format=filter_format),
        bias=const(bias),
        strides=[1] * 4,
        pads=[0] * 4,
    )
    statistics = dict(
        scale=const(scale), offset=const(offset), mean=const(mean), variance=const(variance)
    )
    norm = node(
        "BatchNorm",
        x=node("BiasAdd", x=conv, bias=const(more)),
        **statistics,
        is_training=False,
        epsilon=0.1,
    )
    module = optimised(graph([x], [(norm, "y")]).to_module(), "to-ge")
    assert "BatchNorm" not in to_text(module)
    centred = convolved(image, w) + bias + more - mean
    expected = centred / np.sqrt(variance + np.float32(0.1)) * scale + offset
    assert_close(run(module, image), [expected], scale=convolved(abs(image), abs(w)) * abs(scale))


def test_propagating_a_layout():
    image, w, shift = normal(1, 5, 7, 3), normal(4, 3, 2, 2), normal(4, 1, 1)
    x = data(image.shape)
    y = node("Transpose", x=x, perm=const([0, 3, 1, 2], np.int32))
    y = node("Conv2D", x=y, filter=const(w), strides=[1, 1, 1, 2], pads=[0] * 4, data_format="NCHW")
    y = node("Relu", x=node("Add", x1=y, x2=const(shift)))
    y = node("MaxPoolV3", x=y, ksize=[1, 1, 2, 1], strides=[1, 1, 2, 1])
    y = node("Transpose", x=y, perm=const([0, 2, 3, 1], np.int32))
    module = optimised(graph([x], [y]).to_module(), "ge-propagate-layout,ge-dce")
    assert "Transpose" not in to_text(module)
    expected = (
        np.maximum(convolved(image, w)[:, :, ::2] + shift.ravel(), 0).reshape(1, 2, 2, 3, 4).max(2)
    )
    assert_close(run(module, image), [expected])


def test_cancelling_composes_permutations_in_order():
    x = data([2, 2, 2])
    y = node(
        "Transpose",
        x=node("Transpose", x=x, perm=const([1, 0, 2], np.int32)),
        perm=const([0, -1, 1], np.int32),
    )
    product = node("BatchMatMul", x1=x, x2=node("Transpose", x=x, perm=const([0, 2, 1], np.int32)))
    a = normal(2, 2, 2)
    assert_close(
        run(graph([x], [y, product]).to_module(), a),
        [a.transpose(1, 0, 2).transpose(0, 2, 1), a @ a.mT],
    )


def test_a_loop_without_iterations_does_not_fail_on_its_invariants(backend):
    text = """
    func.func @main(%go: tensor<i1>, %x: tensor<2xf32>, %at: tensor<1x1xi64>) -> tensor<2xf32> {
      %no = ge.Const() {value = dense<false> : tensor<i1>} : tensor<i1>
      %y = scf.while (%more = %go, %sum = %x) : (tensor<i1>, tensor<2xf32>) -> tensor<2xf32> {
        %flag = tensor.extract %more[] : tensor<i1>
        scf.condition(%flag) %sum : tensor<2xf32>
      } do {
      ^bb0(%old: tensor<2xf32>):
        %sine = ge.Sin(x = %x) : tensor<2xf32>
        %item = ge.GatherNd(x = %sine, indices = %at) : tensor<1xf32>
        %new = ge.Add(x1 = %old, x2 = %item) : tensor<2xf32>
        scf.yield %no, %new : tensor<i1>, tensor<2xf32>
      }
      func.return %y : tensor<2xf32>
    }"""
    x = normal(2)
    execute = backends.load(passes.run([passes.for_backend(backend)], parse(text)), backend)
    assert_close(execute([np.array(False), x, np.array([[9]])]), [x])
    assert_close(execute([np.array(True), x, np.array([[1]])]), [x + np.sin(x[1])])


def test_rules_ask_only_for_what_their_operators_have():
    assert OPERATORS.keys() >= peephole.POINTWISE
    for name, rule in (simplify.RULES | cancel.RULES).items():
        offered = {each.name for each in (*OPERATORS[name].inputs, *OPERATORS[name].attrs)}
        asked = {each.removesuffix("_") for each in inspect.signature(rule).parameters}
        assert asked <= offered | {"node", "result"}, name


def test_unreadable_passes_are_a_value_error():
    with pytest.raises(ValueError, match="cannot read the passes"):
        passes.parse_passes("ge-inline{once=")

"""The operators that the builder restates as others, and the optimisers."""

import json

import numpy as np
import pytest
from ge_building import const, data, graph, node
from harness import ROOT, assert_close, normal
from operators.table import CASES

import msir as ms
from msir import ge
from msir.dialects import dtypes as t
from msir.dialects.ge.operator import BUILDER_ONLY
from msir.dialects.ge.variants import Variant

STEPS = json.loads((ROOT / "test/data/optimizer_steps.json").read_text())
VARIANTS = {name: op for name, op in BUILDER_ONLY.items() if issubclass(op, Variant)}
TABULATED = [name for name, op in VARIANTS.items() if op.sources and op.base.__name__ in CASES]


def run(inputs, outputs, *arrays):
    session = ge.Session(backend="numpy")
    session.add_graph(0, graph(inputs, outputs))
    return session, session.run_graph(0, list(arrays))


@pytest.mark.parametrize("name", sorted({*TABULATED} - {"Gather"}))
def test_an_attribute_stands_for_a_constant_input(name):
    """On the first row of the base's table that the variant can express."""
    variant = VARIANTS[name]
    own = {attr.name: attr for attr in variant.attrs}
    shared = {*own, "noop_with_empty_axes"}
    case = next(case for case in CASES[variant.base.__name__] if case.attrs.keys() <= shared)
    dtype = t.F32 if t.F32 in case.dtypes else case.dtypes[0]
    base = case.node(dtype)
    given = {name: base.attrs[name] for name in own.keys() & base.attrs.keys()}
    for port, attr in variant.sources.items():
        rank = own[attr].kind.value.count("List")
        value = np.array(base.inputs[port], int)
        given[attr] = value.reshape([(), (-1,), (-1, 2)][rank]).tolist()
    inputs = [base.inputs[port.name] for port in variant.inputs]
    results = ge.function(name)(*inputs, formats=case.formats, **given)
    case.checker(dtype)(results if isinstance(results, tuple) else [results])


def test_variants_in_a_graph():
    x, array = data([2, 3]), normal(2, 3)
    rows = ge.op.Constant().set_attr_value(np.int32([2, 0]))
    moved = node("TransposeD", x=x, perm=[1, 0])
    joined = node("ConcatD", x=[moved, node("Gather", x=moved, indices=rows)], concat_dim=0, N=2)
    first = ge.op.Concat().set_input_concat_dim(const(1, np.int32)).create_dynamic_input_x(2)
    first.set_dynamic_input_x(0, x).set_dynamic_input_x(1, x).set_attr_N(2)
    batched = node("Gather", x=x, indices=rows, batch_dims=1)
    _, found = run([x], [joined, first, batched], array)
    expected = [array.T[[0, 1, 2, 2, 0]], np.hstack([array, array]), array[[0, 1], [2, 0]]]
    assert_close(found, expected)


def test_empty_axes_are_refused_where_their_meaning_is_unknown():
    x = data([2])
    with pytest.raises(ge.GraphError, match="ReduceSumD needs at least one of 'axes'"):
        graph([x], [node("ReduceSumD", x=x, axes=[])]).to_module()


def as_array(port, value):
    return np.asarray(value, np.int64 if port == "global_step" else np.float32)


@pytest.mark.parametrize("step", STEPS, ids=lambda step: step["operator"])
def test_an_optimizer_updates_all_its_state_as_tensorflow_does(step):
    name, after = step["operator"], {k: np.float32(v) for k, v in step["after"].items()}
    sources = {
        port: (ge.op.Variable if port in after else ge.op.Const)(port).set_attr_value(
            as_array(port, value)
        )
        for port, value in step["inputs"].items()
    }
    session, found = run([sources["var"]], [node(name, **sources, **step["attrs"])])
    assert_close([*found, *map(session.get_variable, after)], [after["var"], *after.values()], 1e-5)
    if hasattr(ge.op, f"{name}D"):
        attrs = {attr.name for attr in getattr(ge.op, f"{name}D")._prototype.attrs}
        given = {
            k: v if k in attrs else ms.Tensor(as_array(k, v)) for k, v in step["inputs"].items()
        }
        assert_close([*ge.function(f"{name}D")(**given, **step["attrs"])], [*after.values()], 1e-5)


def test_a_const_must_not_feed_an_optimizers_slot():
    var, one = ge.op.Variable("var").set_attr_value(np.float32([1])), const([1])
    step = node("ApplyMomentum", var=var, accum=one, lr=one, grad=one, momentum=one)
    with pytest.raises(ge.GraphError, match="updates 'accum' in place"):
        graph([var], [step]).to_module()


def test_a_volumes_format_reaches_the_next_convolution():
    x, w = normal(1, 2, 2, 2, 2), normal(2, 2, 1, 1, 1)
    y = source = data(x.shape, format=ge.FORMAT_NCDHW)
    for _ in range(2):
        y = node("Conv3D", x=node("Neg", x=y), filter=const(w), strides=[1] * 5, pads=[0] * 6)
    matrix = w.reshape(2, 2)
    assert_close(
        run([source], [y], x)[1], [np.einsum("po,oc,ncdhw->npdhw", matrix, matrix, x)], 1e-5
    )


def test_a_defined_operator_takes_the_place_of_a_variant(tmp_path):
    ports = ".INPUT(x, TensorType({DT_FLOAT})).OUTPUT(y, TensorType({DT_FLOAT}))"
    (tmp_path / "a.h").write_text(f"REG_OP(Permute){ports}.OP_END_FACTORY_REG(Permute)")
    ge.load_ops(tmp_path / "a.h")
    assert hasattr(ge.op.Permute(), "set_attr_order")
    ge.define("Permute")(lambda x: x[::-1])
    x = data([2])
    assert_close(run([x], [node("Permute", x=x)], np.float32([1, 2]))[1], [np.float32([2, 1])])

"""Inference, control flow, state and formats, on graphs made with the builder."""

import numpy as np
import pytest
from ge_building import const, data, graph, node, runner
from harness import assert_close, normal

from msir import ge
from msir.dialects.dtypes import F32, Spec, spec_of_array
from msir.dialects.text import parse, to_text
from msir.dialects.verifier import verify
from msir.lowering.driver import backends, passes
from msir.lowering.ge_passes.specialize import specialize


def through_text(built, *arrays):
    """Print, parse, specialise and run, as ms-opt does."""
    module = parse(to_text(built.to_module()))
    specialize(module, list(map(spec_of_array, arrays)))
    verify(module)
    assert "?" not in to_text(module)
    return backends.load(passes.run([passes.ToLoop()], module), "numpy")(arrays)


def subgraph(count, compute):
    def build():
        inputs = [ge.op.Data().set_attr_index(index) for index in range(count)]
        return graph(inputs, compute(*inputs))

    return build


def branch(cond, x):
    return (
        node("If", "if", cond=cond, input=[x])
        .create_dynamic_output_output(1)
        .set_subgraph_builder_then_branch(subgraph(1, lambda x: [node("Neg", x=x)]))
        .set_subgraph_builder_else_branch(subgraph(1, lambda x: [node("Add", x1=x, x2=const(1))]))
    )


def doubling(count, x, step=lambda x: node("Add", x1=x, x2=x)):
    def body(n, x):
        following = node("Sub", x1=n, x2=const(1, np.int32))
        return [following, step(x).add_control_input(following)]

    return (
        node("While", "loop", input=[count, x])
        .create_dynamic_output_output(2)
        .set_subgraph_builder_cond(subgraph(1, lambda n: [n]))
        .set_subgraph_builder_body(subgraph(2, body))
    )


def test_unknown_extents_are_specialised_per_run(backend):
    x, w = data([-1, 4]), normal(4, 3)
    y = node("Relu", x=node("MatMul", x1=x, x2=const(w)))
    assert "-> tensor<?x3xf32>" in to_text(graph([x], [y]).to_module())
    run = runner([x], [y])
    for rows in (2, 0, 5, 2):
        assert_close(run(normal(rows, 4)), [np.maximum(normal(rows, 4) @ w, 0)])
    with pytest.raises(
        ge.GraphError, match=r"takes DT_FLOAT of shape \[-1, 4\], got DT_FLOAT of shape \[2, 5\]"
    ):
        run(normal(2, 5))
    with pytest.raises(ge.GraphError, match="got DT_DOUBLE"):
        run(np.zeros((2, 4)))


def test_a_shape_computed_from_an_unknown_one():
    x, like = data([-1]), data([-1, -1], index=1)
    y = node("Reshape", x=x, shape=node("Shape", x=like))
    arrays = normal(9), normal(3, 3)
    assert_close(runner([x, like], [y])(*arrays), [arrays[0].reshape(3, 3)])
    assert_close(through_text(graph([x, like], [y]), *arrays), [arrays[0].reshape(3, 3)])


@pytest.mark.parametrize(
    ("build", "result"),
    [
        (lambda x: node("Reshape", x=x, shape=const([600, 700], np.int32)), "600x700"),
        (lambda x: node("Reshape", x=x, shape=const([-1, 7], np.int32)), "?x7"),
        (lambda x: node("ReduceSum", x=x, axes=const([0, 2], np.int32)), "?x?"),
        (lambda x: node("Add", x1=x, x2=const(np.ones((5, 1)))), "?x?x5x?"),
        (
            lambda x: node(
                "Conv2D",
                x=x,
                filter=const(np.ones((8, 7, 7, 3))),
                strides=[1, 2, 2, 1],
                pads=[0] * 4,
                groups=2,
            ),
            "?x?x?x8",
        ),
    ],
)
def test_what_is_known_of_results(build, result):
    x = data([-1] * 4)
    assert f"-> tensor<{result}xf32>" in to_text(parse(to_text(graph([x], [build(x)]).to_module())))


def test_mistakes_beside_unknown_extents():
    x = data([-1, 3])
    with pytest.raises(
        ge.GraphError, match=r"cannot broadcast shapes \(\?, 3\) and \(4,\) \(node 'sum'\)"
    ):
        runner([x], [node("Add", "sum", x1=x, x2=const(np.ones(4)))])
    x = data([-1])
    run = runner([x], [node("Add", "sum", x1=x, x2=const(np.ones(4)))])
    with pytest.raises(ge.GraphError, match=r"\(3,\) and \(4,\) \(node 'sum'\)"):
        run(normal(3))
    with pytest.raises(TypeError, match="is given tensor<3x2xf32>, but tensor<.xf32> is declared"):
        specialize(graph([x := data([-1])], [x]).to_module(), [Spec((3, 2), F32)])


def test_an_unknown_rank():
    x = data([-2])
    run = runner([x], [node("Neg", x=x)])
    for array in (normal(), normal(2, 3)):
        assert_close(run(array), [-array])


def of_unknown_rank():
    x = data([-2])
    return x, x


def squeezed():
    x = data([-1, -1])
    return x, node("Squeeze", x=x)


def reshaped_like_an_unknown_rank():
    x = data([-2])
    return x, node("Reshape", x=node("Neg", x=x), shape=node("Shape", x=x))


def chosen_by_a_branch():
    x = data([-2])
    return x, branch(x, x)


@pytest.mark.parametrize(
    "start", [of_unknown_rank, squeezed, reshaped_like_an_unknown_rank, chosen_by_a_branch]
)
def test_mistakes_after_an_unknown_rank_are_found_by_add_graph(start):
    for mistake, message in (
        (lambda y: node("Add", x1=y, x2=node("IsNan", x=y)), "'x1' is Float32 and 'x2' is Bool"),
        (lambda y: node("Sqrt", x=node("Cast", x=y, dst_type=3)), "Sqrt does not take Int32"),
        (lambda y: node("Invert", x=node("MatMul", x1=y, x2=y)), "Invert does not take Float32"),
        (lambda y: node("GeluV2", x=y, approximate="fast"), "needs 'approximate' to be one of"),
        (lambda y: node("AddN", x=[y, y], N=3), "needs N = 3 inputs"),
        (lambda y: node("MatMulV2", x1=y, x2=y, bias=const([1], np.int32)), "'bias' of Float32"),
        (lambda y: node("Assign", ref=const(1), value=y), "must not feed it"),
    ):
        x, y = start()
        with pytest.raises(ge.GraphError, match=message):
            runner([x], [mistake(y)])
    x, y = start()
    assert runner([x], [node("Neg", x=y)])(normal(2, 3))[0].shape == (2, 3)
    with pytest.raises(ge.GraphError, match="unknown rank, which IR cannot show"):
        graph([x], [y]).to_module()


def test_axes_from_data_are_refused_by_add_graph_beside_unknown_extents():
    x, perm = data([-1, 2]), data([2], ge.DT_INT32, index=1)
    with pytest.raises(ge.GraphError, match="to depend on constants and shapes alone"):
        runner([x, perm], [node("Transpose", x=x, perm=node("Abs", x=perm))])


def test_if_tests_a_scalar_for_zero(backend):
    cond, x = data([]), data([-1], index=1)
    run = runner([cond, x], [branch(cond, x)])
    for value, expected in ((0.5, -normal(3)), (np.nan, -normal(3)), (-0.0, normal(3) + 1)):
        assert_close(run(np.float32(value), normal(3)), [expected])


def test_if_tests_any_other_tensor_for_emptiness():
    cond, x = data([-1], ge.DT_BOOL), data([3], index=1)
    built = [cond, x], [branch(cond, x)]
    run = runner(*built)
    for flags, expected in (([False], -normal(3)), ([], normal(3) + 1)):
        assert_close(run(np.array(flags, bool), normal(3)), [expected])
        assert_close(through_text(graph(*built), np.array(flags, bool), normal(3)), [expected])


def test_while(backend):
    count, x = data([], ge.DT_INT32), data([-1], index=1)
    built = [count, x], [(doubling(count, x), "output1")]
    run = runner(*built)
    for iterations in (0, 3):
        assert_close(run(np.int32(iterations), normal(2)), [normal(2) * 2**iterations])
    assert_close(through_text(graph(*built), np.int32(2), normal(5)), [normal(5) * 4])


def test_a_loop_keeps_its_types():
    count, x = data([], ge.DT_INT32), data([2], index=1)
    loop = doubling(
        count, x, lambda x: node("ConcatV2", x=[x, x], concat_dim=const(0, np.int32), N=2)
    )
    with pytest.raises(
        ge.GraphError, match=r"keep the types .*2xf32.*, got .*4xf32.* \(node 'loop'\)"
    ):
        runner([count, x], [loop])


def test_case_runs_the_last_branch_out_of_range(backend):
    index, x = data([], ge.DT_INT32), data([2], index=1)
    case = (
        node("Case", branch_index=index, input=[x])
        .create_dynamic_output_output(1)
        .create_dynamic_subgraph_branches(4)
    )
    for k in range(4):
        case.set_dynamic_subgraph_builder_branches(
            k, subgraph(1, lambda x, k=k: [node("Add", x1=x, x2=const(k))])
        )
    run = runner([index, x], [case])
    for given, taken in ((0, 0), (1, 1), (2, 2), (3, 3), (4, 3), (-1, 3)):
        assert_close(run(np.int32(given), normal(2)), [normal(2) + taken])


def test_the_parent_index_counts_the_condition():
    def picking(parent_index):
        return lambda: graph([x := ge.op.Data().set_attr("_parent_node_index", parent_index)], [x])

    cond = data([], ge.DT_BOOL)
    choice = node("If", cond=cond, input=[const(10), const(20)]).create_dynamic_output_output(1)
    run = runner(
        [cond],
        [
            choice.set_subgraph_builder_then_branch(picking(2)).set_subgraph_builder_else_branch(
                picking(1)
            )
        ],
    )
    assert [run(np.bool_(flag))[0] for flag in (True, False)] == [20, 10]


def variable(name="v"):
    return ge.op.Variable(name).update_output_desc_y(ge.TensorDesc([2]))


def test_variables_are_shared_by_name_and_ordered_by_control_edges(backend):
    session, x = ge.Session(), data([2])
    session.add_graph(0, graph([node("Assign", ref=variable(), value=const([1, 2]))], []))
    update = node("AssignAdd", ref=(v := variable()), value=x)
    after = node("Identity", x=v).add_control_input(ge.op.NoOp().add_control_input(update))
    session.add_graph(1, graph([x], [node("Identity", x=v), after]))
    step = np.float32([10, 10])
    with pytest.raises(ge.GraphError, match=r"read before it has a value.*\(node 'v'\)"):
        session.run_graph(1, [step])
    assert session.run_graph(0, []) == []
    for old in (np.float32([1, 2]), np.float32([11, 12])):
        assert_close(session.run_graph(1, [step]), [old, old + 10])
    assert_close(session.get_variable("v"), np.float32([21, 22]))


def test_variables_in_different_containers_are_different():
    first, second = (
        node("Variable", value=np.float32(value), shared_name="v", container=container)
        for value, container in ((1, "a"), (2, "b"))
    )
    session = ge.Session()
    session.add_graph(0, graph([first], [first]))
    session.add_graph(1, graph([second], [second]))
    assert session.run_graph(0) == [1] and session.get_variable("v") == 1
    assert session.run_graph(1) == [2] and session.get_variable("b::v") == 2
    with pytest.raises(ge.GraphError, match="several Variables are named 'v'"):
        session.get_variable("v")


def test_a_variable_has_one_first_value():
    both = [node("Variable", value=np.float32(value), shared_name="v") for value in (1, 2)]
    with pytest.raises(ge.GraphError, match="has another 'value'"):
        runner(both, both)


def test_updates_chain_through_their_outputs():
    v = ge.op.Variable("v").set_attr_value(ge.Tensor.from_numpy(np.float32([1, 2])))
    first = node("AssignAdd", ref=v, value=const([1, 1]))
    run = runner([v], [first, node("AssignSub", var=first, value=const([5, 5])), v])
    run()
    assert_close(run(), list(np.float32([[-2, -1], [-7, -6], [-7, -6]])))


def unpooled(x):
    window = {"ksize": [1] * 4, "strides": [1] * 4, "padding": "VALID"}
    return node("MaxPoolGrad", x1=x, x2=x, grad=x, **window)


@pytest.mark.parametrize(
    ("between", "reference"),
    [
        (lambda x: node("Relu", x=x), lambda x: np.maximum(x, 0)),
        (lambda x: node("ReluGrad", gradients=x, features=x), lambda x: np.maximum(x, 0)),
        (unpooled, lambda x: x),
        (lambda x: branch(x, x), lambda x: -x),
    ],
    ids=["Relu", "ReluGrad", "MaxPoolGrad", "If"],
)
def test_a_format_reaches_a_convolution_through_other_operators(between, reference):
    x, w, image = data([1, 2, 2, 2], format=ge.FORMAT_NCHW), normal(1, 1, 2, 3), normal(1, 2, 2, 2)
    filter = const(w, format=ge.FORMAT_HWCN)
    conv = node("Conv2D", x=between(x), filter=filter, strides=[1] * 4, pads=[0] * 4)
    assert_close(
        runner([x], [conv])(image), [np.einsum("nchw,co->nohw", reference(image), w[0, 0])]
    )


def test_the_format_of_any_image_wins_over_data_format():
    dy, w, image = data([1, 2, 2, 2], format=ge.FORMAT_NCHW), normal(1, 1, 2, 2), normal(1, 2, 2, 2)
    size, filter = const([1, 2, 2, 2], np.int32), const(w, format=ge.FORMAT_HWCN)
    unit = {"strides": [1] * 4, "pads": [0] * 4}
    dx = node("Conv2DBackpropInput", input_size=size, filter=filter, out_backprop=dy, **unit)
    assert_close(runner([dy], [dx])(image), [np.einsum("nohw,co->nchw", image, w[0, 0])])
    x = const(image, format=ge.FORMAT_NHWC)
    dw = node("Conv2DBackpropFilter", x=x, filter_size=size, out_backprop=dy, **unit)
    with pytest.raises(ge.GraphError, match="'x' is NHWC and 'out_backprop' is NCHW"):
        runner([dy], [dw])


def test_a_tensor_is_fed_in_the_format_of_its_data():
    x, image = data([1, 2, 2, 2], format=ge.FORMAT_NCHW), normal(1, 2, 2, 2)
    run = runner([x], [x])
    for format in (ge.FORMAT_NCHW, ge.FORMAT_ND):
        assert_close(run(ge.Tensor.from_numpy(image, format)), [image])
    with pytest.raises(ge.GraphError, match="takes format NCHW, got NHWC"):
        run(ge.Tensor.from_numpy(image, ge.FORMAT_NHWC))


def test_inserting_casts():
    x = data([3])
    total = node("AddN", x=[node("Greater", x1=x, x2=const(0)), x], N=2)
    assert_close(runner([x], [total], insert_casts=True)(normal(3)), [(normal(3) > 0) + normal(3)])


def test_large_constants(backend):
    x, w = data([1, 70]), normal(70, 70)
    run, row = runner([x], [node("MatMul", x1=x, x2=const(w))]), normal(1, 70)
    assert_close(run(row), [row @ w], scale=abs(row) @ abs(w))


def test_random_numbers_are_new_on_each_run_and_follow_their_seed():
    def draws(seed):
        shape = const([50], np.int32)
        run = runner(
            [shape],
            [node("RandomUniform", shape=shape, dtype=ge.DT_FLOAT, seed=seed) for _ in range(2)],
        )
        return np.array([*run(), *run()])

    for numbers in (draws(0), draws(7)):
        assert len(np.unique(numbers)) > 195 and 0 <= numbers.min() < numbers.max() < 1
    np.testing.assert_array_equal(draws(7), draws(7))

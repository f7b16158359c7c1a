"""Unknown extents compile once, and shapes may come from data."""

import numpy as np
import pytest
from ge_building import const, data, graph, node
from harness import assert_close, normal

from msir import ge
from msir.dialects.text import to_text


def session_of(inputs, outputs, backend="numpy"):
    session = ge.Session(backend=backend)
    session.add_graph(0, graph(inputs, outputs))
    return session


def check(session, calls, expected):
    for inputs in calls:
        assert_close(session.run_graph(0, list(inputs)), expected(*inputs))
    first, *others = session.explain(0).splitlines()
    assert "alone" not in first and all("its schedule" in line for line in others), session.explain(
        0
    )


def ranged(shape, ranges):
    desc = ge.TensorDesc(ge.Shape(shape)).set_shape_range(ranges)
    return ge.op.Data("x").set_attr_index(0).update_input_desc_x(desc).update_output_desc_y(desc)


def ints(*values):
    return np.array(values, np.int32)


@pytest.mark.parametrize("shape", [[-1, -1], [-2]])
def test_one_compilation_serves_every_size(shape, backend):
    x, y = data(shape), data([-1], index=1)
    total = node("Add", x1=x, x2=y)
    flat = node("Reshape", x=total, shape=node("Pack", x=[node("Size", x=x)], N=1))
    calls = [(normal(m, n), normal(n)) for m, n in [(1, 3), (4, 5), (2, 1), (7, 2)]]
    check(session_of([x, y], [flat], backend), calls, lambda x, y: [(x + y).ravel()])


def test_a_mismatch_is_an_error_with_the_real_sizes():
    x, y = data([-1, 3]), data([-1, 3], index=1)
    session = session_of([x, y], [node("Add", "sum", x1=x, x2=y)])
    session.run_graph(0, [normal(2, 3), normal(2, 3)])
    with pytest.raises(ge.GraphError, match=r"\(4, 3\) and \(5, 3\) \(node 'sum'\)"):
        session.run_graph(0, [normal(4, 3), normal(5, 3)])
    assert_close(session.run_graph(0, [normal(4, 3), normal(1, 3)]), [normal(4, 3) + normal(1, 3)])


def test_a_size_outside_its_range_is_an_error():
    x = ranged([-1, 3], [(2, 8), (3, 3)])
    session = session_of([x], [y := node("Neg", x=x)])
    check(session, [(normal(n, 3),) for n in (2, 8, 5)], lambda x: [-x])
    for size in (1, 9):
        with pytest.raises(
            ge.GraphError, match=rf"ranges \[\(2, 8\), \(3, 3\)\], got .*\[{size}, 3\]"
        ):
            session.run_graph(0, [normal(size, 3)])
    assert "#ge.symbols<[s0 from 2 to 8]>" in to_text(graph([x], [y]).to_module())


@pytest.mark.parametrize(
    "ranges", [[(1, 2)], [(1, 2), (4, 5)], [(3, 2), (3, 3)], [(-1, 2), (3, 3)], [1, 2]]
)
def test_ranges_that_do_not_fit_are_refused(ranges):
    with pytest.raises(ge.GraphError, match="range"):
        x = ranged([-1, 3], ranges)
        session_of([x], [x])


@pytest.mark.parametrize(
    "desc", [ge.TensorDesc([4]), ge.TensorDesc([-1]).set_shape_range([(1, 4)])]
)
def test_the_desc_of_a_later_node_is_checked_by_each_run(desc):
    x = data([-1])
    session = session_of([x], [node("Neg", "minus", x=x).update_output_desc_y(desc)])
    assert_close(session.run_graph(0, [normal(4)]), [-normal(4)])
    with pytest.raises(
        ge.GraphError, match=r"Neg has shape \[5\] on 'y', but its desc says .*'minus'"
    ):
        session.run_graph(0, [normal(5)])


def test_nonzero_and_a_shape_that_follows_from_it(backend):
    x = data([-1])
    places = node("NonZero", x=x)
    ones = node("Fill", dims=node("Shape", x=places), value=const(1))
    calls = [(np.float32(x),) for x in ([0, 2, 0, 1], [0, 0], [3])]
    session = session_of([x], [places, ones], backend)
    check(session, calls, lambda x: [np.argwhere(x), np.ones(np.argwhere(x).shape, np.float32)])


def test_a_range_as_long_as_an_axis():
    x = data([-1])
    places = node(
        "Range", start=const(0, np.int32), limit=node("Size", x=x), delta=const(1, np.int32)
    )
    check(
        session_of([x], [places]), [(normal(n),) for n in (3, 5)], lambda x: [ints(*range(x.size))]
    )


FROM_DATA = {
    "Reshape": (lambda x, a: node("Reshape", x=x, shape=a), np.reshape, [(3, 8), (-1, 2)]),
    "Tile": (lambda x, a: node("Tile", x=x, multiples=a), np.tile, [(1, 2), (3, 0)]),
    "Fill": (
        lambda x, a: node("Fill", dims=a, value=const(2)),
        lambda x, a: np.full(a, 2, np.float32),
        [(1, 2), (30, 5)],
    ),
    "BroadcastTo": (
        lambda x, a: node("BroadcastTo", x=const([1, 2]), shape=a),
        lambda x, a: np.broadcast_to(np.float32([1, 2]), a),
        [(1, 2), (3, 2)],
    ),
    "Slice": (
        lambda x, a: node("Slice", x=x, offsets=a, size=const([2, -1], np.int32)),
        lambda x, a: x[a[0] : a[0] + 2, a[1] :],
        [(1, 2), (2, 6)],
    ),
    "StridedSlice": (
        lambda x, a: node(
            "StridedSlice",
            x=x,
            begin=a,
            end=const([9, -1], np.int32),
            strides=const([1, 2], np.int32),
            shrink_axis_mask=1,
        ),
        lambda x, a: x[a[0], a[1] : -1 : 2],
        [(1, 2), (-1, 0)],
    ),
    "Pad": (
        lambda x, a: node("Pad", x=x, paddings=node("Pack", x=[a, a], N=2)),
        np.pad,
        [(1, 2), (0, 3)],
    ),
}


@pytest.mark.parametrize("name", FROM_DATA)
def test_a_shape_from_a_data(name):
    build, expected, values = FROM_DATA[name]
    x, a = data([4, 6]), data([2], ge.DT_INT32, index=1)
    calls = [(normal(4, 6), ints(*value)) for value in values]
    check(session_of([x, a], [build(x, a)]), calls, lambda x, a: [expected(x, a)])


def test_counts_from_a_data():
    x, k = data([-1]), data([], ge.DT_INT32, index=1)
    top = (node("TopKV2", x=x, k=k), "values")
    places = node("Range", start=const(0, np.int32), limit=k, delta=const(1, np.int32))
    session = session_of([x, k], [top, places])
    calls = [(normal(n), np.int32(k)) for n, k in [(5, 2), (7, 7), (3, 0)]]
    check(session, calls, lambda x, k: [np.sort(x)[::-1][:k], np.arange(k, dtype=np.int32)])
    with pytest.raises(ge.GraphError, match="k from 0 to 3, got 4"):
        session.run_graph(0, [normal(3), np.int32(4)])


def test_branches_that_give_extents_from_data():
    def finding(kind):
        x = ge.op.Data().set_attr_index(0)
        return lambda: graph([x], [node("NonZero", x=node(kind, x=x))])

    cond, x = data([], ge.DT_BOOL), data([-1], index=1)
    choice = node("If", cond=cond, input=[x]).create_dynamic_output_output(1)
    choice.set_subgraph_builder_then_branch(finding("Relu"))
    choice.set_subgraph_builder_else_branch(finding("Neg"))
    calls = [(np.bool_(c), np.float32(x)) for c in (1, 0) for x in ([1, -2, 0], [-1, 3, 4, 0, 5])]
    check(session_of([cond, x], [choice]), calls, lambda c, x: [np.argwhere(x > 0 if c else x)])

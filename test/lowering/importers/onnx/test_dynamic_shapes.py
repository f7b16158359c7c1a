"""Free axes and shapes from data: one compilation agrees with ONNX's evaluator at every size."""

import numpy as np
import onnx
import pytest
from harness import assert_close, normal
from onnx_models import model, reference

import msir as ms
from msir.dialects.text import to_text


def ints(*values):
    return np.array(values, np.int64)


def check(made, calls, expected=None, backend="numpy"):
    """Gives what `explain` says of the one compilation."""
    net = ms.onnx.load(made, backend=backend)
    for inputs in calls:
        got = net(*inputs)
        wanted = reference(made, *inputs) if expected is None else expected(*inputs)
        assert_close(list(got) if isinstance(got, tuple) else [got], wanted)
    first, *others = net.explain().splitlines()
    assert all("its schedule" in line for line in others), net.explain()
    assert "alone" not in first
    return first


ENCODER = """g (float[b, s, 8] x, int64[b, s] mask) => (float[b, s, 8] y)
    <int64 zero = {0}, int64 one = {1}, int64[1] front = {0}, int64[1] second = {1}, int64[1] last = {9223372036854775807},
     int64[2] heads = {2, -1}, int64[2] middle = {1, 2}, int64[4] keep = {-1, 1, -1, -1}, int64 free = {-1}> {
    shape = Shape(x)
    length = Gather(shape, one)
    places = Range(zero, length, one)
    rows = Gather(table, places)
    placed = Add(x, rows)
    outer = Shape<end = 2>(x)
    wanted = Concat<axis = 0>(outer, heads)
    split = Reshape(placed, wanted)
    q = Transpose<perm = [0, 2, 1, 3]>(split)
    k = Transpose<perm = [0, 2, 3, 1]>(split)
    scores = MatMul(q, k)
    all = Shape(scores)
    is_free = Equal(keep, free)
    sizes = Where(is_free, all, keep)
    wide = Unsqueeze(mask, middle)
    spread = Expand(wide, sizes)
    bias = Cast<to = 1>(spread)
    ones = ConstantOfShape<value = float[1] {1}>(all)
    biased = Sum(scores, bias, ones)
    weights = Softmax(biased)
    mixed = MatMul(weights, q)
    back = Transpose<perm = [0, 2, 1, 3]>(mixed)
    merged = Reshape(back, shape)
    y = Slice(merged, front, last, second)
}"""


def test_shape_arithmetic_needs_no_guard_but_the_equalities_of_the_inputs(backend):
    calls = [
        (normal(b, s, 8), np.arange(b * s).reshape(b, s) % 2)
        for b, s in [(1, 1), (3, 5), (1, 7), (2, 1)]
    ]
    said = check(model(ENCODER, table=normal(16, 8)), calls, backend=backend)
    assert "[s0, s1, 8], [s0, s1]" in said and "<" not in said and ">" not in said


def test_ir_names_its_symbols_after_the_axes(tmp_path):
    onnx.save(model(ENCODER, table=normal(16, 8)), tmp_path / "model.onnx")
    assert "-> tensor<?x?x8xf32, #ge.dims<[b, s]>>" in to_text(
        ms.onnx.read_module(tmp_path / "model.onnx")[0]
    )


def test_two_axes_of_one_name_may_differ_where_no_operator_minds():
    made = model("g (float[n] a, float[n] b) => (float[m] y) { y = Concat<axis = 0>(a, b) }")
    check(made, [(normal(2), normal(2)), (normal(3), normal(1))])


# Cells of one sign keep cancellation out of the weighted sums.
IMAGES = [(normal(*shape) + 8,) for shape in [(1, 2, 7, 9), (2, 2, 12, 5), (3, 2, 6, 6)]]


@pytest.mark.slow
@pytest.mark.parametrize(
    "body",
    [
        'y = Resize(x, "", twice)',
        'y = Resize<mode = "linear">(x, "", odd)',
        'shape = Shape(x) sizes = Add(shape, more) y = Resize<mode = "cubic">(x, "", "", sizes)',
        "y = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(x)",
        "a = GlobalAveragePool(x) y = Flatten(a)",
        "n = Size(x) limit = Cast<to = 1>(n) start = Constant<value = float {0}>() step = Constant<value = float {2}>() y = Range(start, limit, step)",
    ],
)
def test_images_of_any_size(body):
    constants = "float[4] twice = {1, 1, 2, 2}, float[4] odd = {1, 1, 1.3, 0.7}, int64[4] more = {0, 0, 3, 1}"
    made = model(f"g (float[n, 2, h, w] x) => (float[] y) <{constants}> {{ {body} }}")
    assert "[s0, 2, s1, s2]" in check(made, IMAGES)


X = normal(4, 6)
RUN_TIME = {
    "y = Reshape(x, a)": [ints(3, 8), ints(-1, 2), ints(0, 6), ints(24, 1)],
    "y = ConstantOfShape(a)": [ints(2, 3), ints(0, 5), ints(40, 1)],
    "y = Tile(x, a)": [ints(1, 2), ints(3, 1), ints(0, 1)],
    "m = ReduceMax<keepdims = 1>(x, one) y = Expand(m, a)": [ints(4, 2), ints(1, 30), ints(1, 1)],
    "y = Slice(x, zeros, a)": [ints(2, 3), ints(-1, 100), ints(0, 2)],
    "y = Slice(x, a, far, axes, back)": [ints(2, 3), ints(-1, 100)],
    "k = Gather(a, one) y, places = TopK(x, k)": [ints(0, 2), ints(0, 6), ints(0, 1)],
    "s = Gather(a, zero) e = Gather(a, unit) r = Range(s, e, unit) y = Cast<to = 1>(r)": [ints(2, 5), ints(4, 1), ints(-3, 70)],
    **{
        f'p = Concat<axis = 0>(a, axes) y = Pad<mode = "{mode}">(x, p)': [ints(1, 2), ints(3, 0), ints(0, 5)]
        for mode in ("constant", "edge", "reflect")
    },
}  # fmt: skip


@pytest.mark.parametrize("body", RUN_TIME)
def test_an_input_that_decides_a_shape_needs_no_compilation_for_each_value(body):
    constants = """int64[1] one = {1}, int64[2] zeros = {0, 0}, int64[2] axes = {0, 1}, int64 zero = {0},
        int64 unit = {1}, int64[2] far = {-100, -100}, int64[2] back = {-1, -2}"""
    made = model(f"g (float[4, 6] x, int64[2] a) => (float[] y) <{constants}> {{ {body} }}")
    check(made, [(X, a) for a in RUN_TIME[body]])


@pytest.mark.parametrize(
    ("body", "a", "message"),
    [
        ("y = Reshape(x, a)", ints(5, 5), r"cannot reshape \[4,? 6\] into \[5,? 5\]"),
        ("y = Reshape(x, a)", ints(-1, -1), "cannot reshape"),
        ("y = ConstantOfShape(a)", ints(2, -3), "0 or more, got -3"),
        ("y = Expand(x, a)", ints(4, 5), "extents (6 and 5|5 and 6)"),
        ("y, i = TopK(x, a)", ints(7), "k from 0 to 6, got 7"),
    ],
)
def test_a_value_that_does_not_fit_is_an_error(body, a, message):
    net = ms.onnx.load(
        model(f"g (float[4, 6] x, int64[{a.size}] a) => (float[] y) {{ {body} }}"), backend="numpy"
    )
    net(X, ints(4, 6)[: a.size])
    with pytest.raises(ValueError, match=message):
        net(X, a)


def test_an_input_that_decides_a_rank_is_specialised_by_value():
    net = ms.onnx.load(
        model("""g (float[1, 3] x, bool c) => (float[] y) {
        y = If(c) <then_branch = a () => (float[3] z) { z = Squeeze(x) }, else_branch = b () => (float[1, 3] z) { z = Neg(x) }>
    }"""),
        backend="numpy",
    )
    x = normal(1, 3)
    assert_close([net(x, np.array(c)) for c in (True, False, True)], [x[0], -x, x[0]])


TABLES = [
    (np.random.default_rng(n).integers(-1, 2, (n, 2)).astype(np.float32),) for n in (6, 1, 17)
]


@pytest.mark.parametrize(
    "body",
    [
        "(int64[] y) { y = NonZero(x) }",
        "(float[] y) { i = NonZero(x) j = Transpose(i) v = GatherND(x, j) y = ReduceSum(v) }",
        "(float[] y) { m = ReduceMax<axes = [1], keepdims = 0>(x) c = Cast<to = 9>(m) y = Compress<axis = 0>(x, c) }",
        "(float[] y, int64[] a, int64[] b, int64[] c) { y, a, b, c = Unique(x) }",
        "(float[] y, int64[] a, int64[] b, int64[] c) { y, a, b, c = Unique<axis = 0>(x) }",
    ],
)
def test_results_whose_number_depends_on_data(body):
    check(model(f"g (float[n, 2] x) => {body}", 13), TABLES)


def test_unique_in_order_of_appearance():
    made = model(
        "g (int64[n] x) => (int64[] y, int64[] a, int64[] b, int64[] c) { y, a, b, c = Unique<sorted = 0>(x) }"
    )
    wanted = [ints(7, 2, 5), ints(0, 1, 3), ints(0, 1, 1, 2, 0), ints(2, 2, 1)]
    check(made, [(ints(7, 2, 2, 5, 7),)], lambda _: wanted)


@pytest.mark.slow
@pytest.mark.parametrize("centred", [0, 1])
def test_non_maximum_suppression(centred, backend):
    made = model(f"""g (float[b, n, 4] boxes, float[b, 3, n] scores, int64[1] most) => (int64[k, 3] y)
        <float[1] overlap = {{0.2}}, float[1] least = {{0.3}}> {{
        y = NonMaxSuppression<center_point_box = {centred}>(boxes, scores, most, overlap, least)
    }}""")
    draw = np.random.default_rng(0).random
    calls = [
        (draw((b, n, 4), np.float32), draw((b, 3, n), np.float32), ints(most))
        for b, n, most in [(2, 20, 4), (1, 9, 100), (3, 1, 2)]
    ]
    check(made, calls, backend=backend)


def test_branches_of_different_shapes(backend):
    made = model("""g (float[n] x) => (float[m] y) <float zero = {0}> {
        total = ReduceSum<keepdims = 0>(x)
        c = Less(total, zero)
        z = If(c) <then_branch = a () => (float[n] p) { p = Abs(x) }, else_branch = b () => (float[m] q) { q = Concat<axis = 0>(x, x) }>
        y = Neg(z)
    }""")
    check(made, [(np.float32(x),) for x in ([1, 2], [-1, -2, 0], [5])], backend=backend)


GROWING = """g (float[n] x, int64 most, float limit) => (float[m] y, float[k] sums) <bool go = {1}> {
    y, sums = Loop(most, go, x) <body = iteration (int64 i, bool c, float[] v) => (bool again, float[] grown, float total) {
        whole = ReduceSum(v)
        grown = Concat<axis = 0>(v, whole)
        total = Squeeze(whole)
        again = Less(total, limit)
    }>
}"""


def test_a_loop_that_grows_a_tensor_and_may_stop_early(backend):
    def expected(x, most, limit):
        sums = []
        while len(sums) < most and (not sums or sums[-1] < limit):
            sums.append(x.sum())
            x = np.append(x, sums[-1])
        return [x, np.float32(sums)]

    cases = [(2, 5, 1e9), (3, 2**62, 20), (1, 0, 1), (2, 40, 1e30)]
    calls = [
        (np.ones(n, np.float32), np.array(most), np.float32(limit)) for n, most, limit in cases
    ]
    check(model(GROWING), calls, expected, backend)


@pytest.mark.slow
def test_a_loop_over_a_free_axis_that_slices_by_its_iteration():
    made = model("""g (float[n, 2] x) => (float[n, 1, 2] y) <int64 zero = {0}, int64[1] front = {0}, int64[1] one = {1}> {
        shape = Shape(x)
        n = Gather(shape, zero)
        y = Loop(n, "") <body = iteration (int64 i, bool c) => (bool again, float[1, 2] row) {
            again = Identity(c)
            start = Unsqueeze(i, front)
            end = Add(start, one)
            row = Slice(x, start, end)
        }>
    }""")
    check(made, [(normal(n, 2),) for n in (3, 1, 20)], lambda x: [x[:, None]])


def test_a_recurrence_of_any_length():
    made = model(
        "g (float[t, b, 3] x) => (float[] y, float[] h) { y, h = GRU<hidden_size = 4>(x, w, r) }",
        w=normal(1, 12, 3),
        r=normal(1, 12, 4),
    )
    assert "[s0, s1, 3]" in check(
        made, [(normal(*shape, 3),) for shape in [(1, 1), (5, 2), (3, 4)]]
    )


def test_the_weights_before_a_shape_from_data_stay_parameters():
    made = model(
        """g (float[n, 3] x) => (float[m] y) <float zero = {0}, float one = {1}> {
        h = MatMul(x, w)
        top = ReduceMax<keepdims = 0>(h)
        y = Range(zero, top, one)
    }""",
        w=normal(3, 2),
    )
    assert [weight.name for weight in ms.onnx.load(made).weights] == ["w"]

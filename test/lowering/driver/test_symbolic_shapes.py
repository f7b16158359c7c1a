"""One compilation serves many shapes. Expected values are NumPy's, or else eager mode's."""

import gc

import numpy as np
import pytest
from harness import assert_close, normal

import msir as ms
from msir import Tensor, nn, ops
from msir.dialects import text
from msir.lowering.driver import backends, passes
from msir.lowering.driver.compilation import to_ge
from msir.lowering.python.arguments import SymbolicAxis
from msir.lowering.python.conversion import Program
from msir.lowering.targets import numpy as numpy_target
from msir.runtime.execution.packs import packed_bytes

TABLE = normal(60, 3, seed=9)
ROWS = [(5, 3), (7, 3), (2, 3), (19, 3), (34, 3)]


def leaves(value):
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in leaves(item)]
    return [value.asnumpy() if isinstance(value, Tensor) else np.asarray(value)]


def assert_same(actual, expected):
    for got, wanted in zip(leaves(actual), leaves(expected), strict=True):
        assert got.shape == wanted.shape
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4)


def compilations(function):
    return len(function.explain().splitlines())


def arithmetic_on_extents(x, table):
    n = len(x)
    return x.reshape(n * 3)[n // 2 :] / n, n * 0.5, x.shape, table[:n] + x


def slices(x, table):
    return x[1:] - x[:-1], x[::-1], x[::2], x[-1], x[-2:, 1]


def rows_in_a_loop(x, table):
    total = x[0] * 0
    for i in range(x.shape[0]):
        total = total + x[i] * i
    return total


def products(x, table):
    return (x @ x.T).sum(0), x.T @ x, x.mean(0), x.cumsum(0), x.argmax(0)


def masks(x, table):
    rows = x[x[:, 0] > 0]
    return x[x > 0], rows * 2, rows.sum(0), rows[:2], rows[1:], x[x > 99], len(rows)


def two_masks_of_one_count(x, table):
    return x[x > 0] + (x * 2)[x * 2 > 0]


def a_count_of_one_broadcasts(x, table):
    return x[x > 0] - x[x == x.max()]


def assignment_through_a_mask(x, table):
    y = x.copy()
    y[x > 0] = x[x > 0] * 2
    return y


def windows(x, table):
    at = x[:, 0].argmax()
    y = table.copy()
    y[at : at + 2] = x[:2]
    return table[at : at + 2] * x[:2], table[:at].sum(0), table[at::-2], y


def branches_of_different_shapes(x, table):
    if x.sum() > 0:
        return x[:2] * 2
    return x[x[:, 1] > 0] if x[0, 0] > 0 else table


def shrinking(x, table):
    values, total = x[:, 0], x[0, 0] * 0
    while len(values) > 0:
        total = total + values.max()
        values = values[values < values.max() - 0.5]
    return total


PROGRAMS = [
    *(arithmetic_on_extents, slices, rows_in_a_loop, products, masks, two_masks_of_one_count),
    *(a_count_of_one_broadcasts, assignment_through_a_mask, windows),
    *(branches_of_different_shapes, shrinking),
]


def growing(x):
    y = x
    while y.sum() < 400:
        y = ops.cat([y, y[:2].abs() + 3])
    return y


def growing_in_numpy(x):
    while x.sum() < 400:
        x = np.concatenate([x, abs(x[:2]) + 3])
    return x


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.slow
def test_the_second_compilation_serves_every_shape(program, backend):
    compiled = ms.jit(program)
    for seed, shape in enumerate(ROWS):
        x = normal(*shape, seed=seed)
        assert_same(compiled(Tensor(x), Tensor(TABLE)), program(x, TABLE))
    assert compilations(compiled) == 2


def symbolic_module(program, *arguments):
    patterns = [[SymbolicAxis(2), None], [None, None]]
    live = Program(program, tuple(map(Tensor, arguments)), patterns=patterns)
    return to_ge(live, (), None)


@pytest.mark.parametrize(
    "program", [products, masks, windows, branches_of_different_shapes, growing]
)
def test_each_stage_prints_parses_verifies_and_runs(program):
    arguments = [normal(9, 3), TABLE][: program.__code__.co_argcount]
    module = symbolic_module(program, *arguments)
    for pipeline in (passes.ToGe(), passes.ToLoop(), passes.ToNative()):
        printed = text.to_text(passes.run([pipeline], module))
        module = text.parse(printed)
        assert text.to_text(module) == printed
    emitted = {}
    exec(numpy_target.to_python(module), emitted)
    arguments[0] = normal(23, 3, seed=4)
    expected = (growing_in_numpy if program is growing else program)(*arguments)
    for run in (backends.load(module, "native"), lambda given: emitted["main"](*given)):
        assert_same(run(arguments), expected)


def test_a_tensor_grows_in_a_while_and_has_a_gradient(backend):
    def loss(x):
        return (growing(x) ** 2).sum()

    compiled, gradient = ms.jit(growing), ms.jit(ms.grad(loss))
    for seed in range(2):
        x = normal(4, 3, seed=seed)
        assert_same(compiled(Tensor(x)), growing_in_numpy(x))
        assert_same(gradient(Tensor(x)), ms.grad(loss)(Tensor(x)))
    assert compilations(compiled) == 1


def test_functions_whose_results_depend_on_data(backend):
    @ms.jit
    def found(x):
        values, positions = ops.unique(x)
        return values, positions, ops.nonzero(x), ops.masked_select(x, x > 1), ops.arange(x[0] * 9)

    for items in ([3, 0, 3, 1, 0], [0, 0], [5, 2, 2, 7, 5, 0, 1]):
        x, distinct = np.array(items), [*dict.fromkeys(items)]
        expected = (
            distinct,
            [*map(distinct.index, items)],
            np.argwhere(x),
            x[x > 1],
            np.arange(x[0] * 9),
        )
        assert_same(found(Tensor(x)), [np.array(part) for part in expected])


def test_the_eager_tape_differentiates_a_compiled_function_of_any_shape():
    compiled = ms.jit(lambda x: (x[x > 0] ** 2, x[1:] * 3))

    def loss(x):
        return sum(y.sum() for y in compiled(x))

    for length in (4, 6, 9):
        x = normal(length, seed=length)
        expected = 2 * np.maximum(x, 0) + 3 * (np.arange(length) > 0)
        assert_same(ms.grad(loss)(Tensor(x)), expected)


def test_a_branch_on_an_extent_is_guarded_and_explained():
    @ms.jit
    def choose(x):
        return x + 1 if x.shape[0] > 6 else x - 1

    for length in (3, 4, 9, 5, 12, 1):
        assert_close(
            choose(Tensor(np.zeros(length, np.float32))).asnumpy(),
            np.full(length, 1 if length > 6 else -1, np.float32),
        )
    line = choose.__wrapped__.__code__.co_firstlineno + 2
    assert compilations(choose) == 4
    assert f"test_symbolic_shapes.py:{line} needs s0 < 7" in choose.explain()


def test_an_extent_as_a_key_or_in_a_library_is_specialised():
    @ms.jit
    def look_up(x, y):
        return x * {3: 10, 4: 20, 5: 30}[x.shape[0]], y + float(np.sqrt(x.shape[0]))

    for rows, other in ((3, 2), (4, 5), (4, 9), (5, 9)):
        x, y = np.ones(rows, np.float32), np.zeros(other, np.float32)
        assert_same(look_up(Tensor(x), Tensor(y)), (x * (rows - 2) * 10, y + rows**0.5))
    assert compilations(look_up) == 3 and "needs s0 == 4" in look_up.explain()


def test_what_needs_a_number_is_compiled_for_each_shape():
    @ms.jit
    def listed(x):
        return [x[i] for i in range(x.shape[0])]

    for length in (2, 3, 4):
        assert [int(y) for y in listed(Tensor(np.arange(length)))] == [*range(length)]
    assert compilations(listed) == 3 and "needs s0 == 4" in listed.explain()


def test_shapes_that_do_not_fit_are_an_error_with_their_real_sizes():
    add = ms.jit(lambda x, y: x + y)
    for length in (3, 4):
        add(Tensor(normal(length)), Tensor(normal(length)))
    assert add(Tensor(normal(6)), Tensor(normal(1))).shape == (6,)
    with pytest.raises(ValueError, match=r"cannot broadcast shapes \(6,\) and \(7,\)"):
        add(Tensor(normal(6)), Tensor(normal(7)))


def test_a_mismatch_in_data_is_an_error_at_its_line(backend):
    @ms.jit
    def mismatched(x):
        return x[x > 0] + x[x < 0]

    with pytest.raises(ValueError, match="cannot broadcast the extents [23] and [23]") as raised:
        mismatched(Tensor([1.0, 2.0, -1.0, -2.0, -3.0]))
    assert "x[x > 0] + x[x < 0]" in "".join(raised.value.__notes__)


def test_the_maximum_of_nothing_is_an_error(backend):
    with pytest.raises(ValueError, match="needs an extent of 1 or more, got 0"):
        ms.jit(lambda x: x[x > 9].max())(Tensor([1.0, 2.0]))


def test_a_shape_prints_its_real_extents(capsys):
    @ms.jit
    def show(x):
        print(x.shape, f"{len(x[x > 0]):02}")

    for length in (2, 3, 4):
        show(Tensor(np.arange(length)))
    assert capsys.readouterr().out == "(2,) 01\n(3,) 02\n(4,) 03\n"
    assert compilations(show) == 2


def test_a_distant_size_gets_a_schedule_of_its_own():
    compiled = ms.jit(lambda x: x.sum())
    for length in (3, 4, 5, 100, 120, 9000, 1_000_000):
        assert compiled(Tensor(np.ones(length, np.float32))) == length
    assert compiled.explain().count("are far from those of its schedule") == 2


def test_lengths_that_grow_in_step_count_once_towards_a_new_schedule():
    compiled = ms.jit(lambda cache, mask: cache.sum() + mask.sum(), backend="numpy")
    for length in (3, 4, 20):
        cache, mask = (Tensor(np.ones(n, np.float32)) for n in (length, length + 2))
        assert compiled(cache, mask) == 2 * length + 2
    assert compilations(compiled) == 2 and "are far from" not in compiled.explain()


def test_a_long_symbolic_sum_does_not_drift_whatever_its_hint():
    compiled = ms.jit(lambda x: x.sum(0))
    for length in (3, 4, 100, 3000):
        compiled(Tensor(np.ones((length, 2), np.float32)))
    total = compiled(Tensor(np.full((3_000_000, 2), 0.1, np.float32)))
    np.testing.assert_allclose(total.asnumpy(), 300_000, rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize("kind", ["encoder", "images"])
def test_training_steps_of_any_shape(kind, backend):
    ms.set_seed(0)
    if kind == "encoder":
        net = nn.TransformerEncoderLayer(32, 4, 64, dropout=0.0, batch_first=True)
        shapes = [(2, 15, 32), (3, 17, 32), (4, 70, 32), (2, 9, 32)]
    else:
        layers = nn.Conv2d(3, 16, 3, 2), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(3, 2, "same")
        net = nn.SequentialCell(*layers, nn.Conv2d(16, 16, 3, 1, "pad", 1), nn.AvgPool2d(2, 2))
        shapes = [(2, 3, 20, 20), (3, 3, 21, 30), (4, 3, 33, 22), (2, 3, 40, 41)]
    step = ms.value_and_grad(lambda x: net(x).sin().mean(), 0, net.trainable_params())
    compiled = ms.jit(step, backend=backend)
    for shape in shapes:
        assert_same(compiled(Tensor(normal(*shape))), step(Tensor(normal(*shape))))
    assert compilations(compiled) == 2


@pytest.mark.parametrize("depth", [96, 2048])
def test_size_classes_share_one_packed_copy(depth):
    weight = normal(192, depth, seed=1) / depth**0.5
    dense = nn.Dense(depth, 192, weight_init=Tensor(weight), has_bias=False)
    dense.set_inputs(Tensor(shape=[None, depth], dtype=ms.float32))
    net = ms.jit(dense, backend="native")
    gc.collect()
    before = packed_bytes()
    for rows in (60, 7, 700):
        x = normal(rows, depth)
        np.testing.assert_allclose(net(Tensor(x)).asnumpy(), x @ weight.T, atol=1e-4)
    assert packed_bytes() - before == weight.nbytes

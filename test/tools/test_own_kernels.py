import re
import runpy

import numpy as np
import pytest
from harness import ROOT, assert_close, normal

import msir as ms
from msir import passes

pytestmark = pytest.mark.usefixtures("registries")

X = normal(5, 7)
ROWS = np.array([4, 0, 9, -1, 2], np.int32)


def with_kernel(rule, infer=lambda x: x):
    class Own(passes.Operator):
        inputs = tuple(kind(name, passes.dtypes.REAL) for kind, name in PORTS)
        outputs = (passes.Output("y", passes.dtypes.REAL),)

    Own.infer = staticmethod(infer)
    passes.kernel(Own)(rule)
    return Own


PORTS = (passes.Input, "x"), (passes.OptionalInput, "rows")


def softmax(x):
    def at(i, j):
        top = passes.reduce("max", x.shape[1], lambda k: x[i, k])
        total = passes.reduce("add", x.shape[1], lambda k: np.exp(x[i, k] - top))
        return np.exp(x[i, j] - top) / total

    return at


def smoothed(x):
    def at(i, j):
        total = first = x[i, j]
        for step in -1, 1:
            total += x[i, np.clip(j + step, 0, x.shape[1] - 1)]
        return total * first

    return at


def nested(x):
    def at(i, j):
        return passes.reduce(
            "max", 5, lambda m: passes.reduce("add", 7, lambda k: x[i, k] * x[m, k]) * x[m, j]
        )

    return at


PADDED = np.pad(X, ((0, 0), (1, 1)), "edge")
CASES = {
    "softmax": (softmax, np.exp(X) / np.exp(X).sum(1, keepdims=True)),
    "stencil": (smoothed, (PADDED[:, :-2] + X + PADDED[:, 2:]) * X),
    "nested": (nested, ((X @ X.T)[:, :, None] * X).max(1)),
    "whole": (
        lambda x: lambda *at: x[at] - passes.reduce("min", x.shape, lambda *k: x[k]),
        X - X.min(),
    ),
    "gather": (lambda x, rows: lambda i, j: x[rows[i], 6 - j], X[ROWS.clip(0, 4), ::-1]),
    "indices": (
        lambda x: lambda i, j: np.where((j >= i) & ~(j == 6), x[i // 2, j] * j, i / 2),
        np.fromfunction(
            lambda i, j: np.where((j >= i) & (j != 6), X[i // 2, j] * j, i / 2), (5, 7), dtype=int
        ),
    ),
    "count": (
        lambda x: lambda i, j: passes.reduce("add", 7, lambda k: x[i, k] < x[i, j]),
        X.argsort(1).argsort(1),
    ),
    "empty sum": (lambda x: lambda i, j: x[i, j] + passes.reduce("add", 0, lambda k: x[i, k]), X),
}


@pytest.mark.parametrize(
    "case", ["softmax", *(pytest.param(name, marks=pytest.mark.slow) for name in [*CASES][1:])]
)
def test_a_kernel_runs_eagerly_and_on_every_back_end(case, backend):
    rule, expected = CASES[case]
    own, x, rows = with_kernel(rule), ms.Tensor(X), ms.Tensor(ROWS)
    expected = expected.astype(np.float32)
    assert_close(passes.apply(own, x, rows), expected)
    fused = ms.jit(lambda x, rows: passes.apply(own, x.T * 2, rows) + 1, backend=backend)
    assert_close(fused(ms.Tensor(X.T / 2), rows), expected + 1)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.float16, np.float64])
def test_numbers_take_on_the_type_of_an_element(dtype):
    own, x = with_kernel(lambda x: lambda i: (x[i] * 100) // 3), np.arange(5).astype(dtype)
    np.testing.assert_array_equal(passes.apply(own, ms.Tensor(x)).asnumpy(), x * 100 // 3)


def test_a_schedule_meets_one_form_at_every_size(backend):
    own = with_kernel(
        lambda x: lambda i, j: passes.reduce("add", x.shape[1], lambda k: x[i, k] * x[j, k]),
        lambda x: x.reshaped((x.shape[0],) * 2),
    )
    seen = []

    @passes.schedule(own)
    def tile(nest, x):
        seen.append(nest.extents)
        whole, _ = passes.split(nest, 1, 4)
        passes.pack(passes.vectorize(passes.unroll(whole, [2, 1, 1]), 4), x)
        passes.parallel(whole, 2)

    gram = ms.jit(lambda x: passes.apply(own, x), backend=backend)
    for shape in (1, 1), (2, 0), (5, 3), (9, 4), (3, 2), (14, 6):
        x = (normal(*shape) * 9).round()
        np.testing.assert_array_equal(gram(ms.Tensor(x)).asnumpy(), x @ x.T)
    assert seen[0] == (1, 1) and type(seen[-1][0]) is not int


@pytest.mark.parametrize(
    "factor",
    [lambda n: 2 if n == 9 else 3, lambda n: 2 if n % 2 else 3, lambda n: {6: 2}.get(n, 3)],
)
def test_a_kernel_may_branch_on_a_symbolic_extent(factor):
    own = with_kernel(lambda x: lambda i, j: x[i, j] * factor(x.shape[1]))
    scaled = ms.jit(lambda x: passes.apply(own, x), backend="numpy")
    for shape in (3, 4), (5, 6), (7, 9), (2, 11), (4, 8), (3, 9), (2, 6):
        x = normal(*shape)
        assert_close(scaled(ms.Tensor(x)), x * factor(shape[1]))


def test_a_changed_kernel_is_not_served_from_the_code_cache():
    def scaled(factor):
        own = with_kernel(lambda x: lambda i, j: x[i, j] * factor)
        return ms.jit(lambda x: passes.apply(own, x))(ms.Tensor(X))

    for factor in 2, 3:
        assert_close(scaled(factor), X * factor)


def test_gradients_and_vmap():
    own, x = with_kernel(lambda x: lambda *at: np.sin(x[at])), ms.Tensor(X)

    def total(x):
        return passes.apply(own, x).sum()

    with pytest.raises(NotImplementedError, match="Own has no gradient"):
        ms.grad(total)(x)
    passes.gradient(own)(lambda dy, x: dy * x.cos())
    for run in lambda f: f, ms.jit:
        assert_close(run(ms.grad(total))(x), np.cos(X))
        assert_close(run(ms.vmap(lambda row: passes.apply(own, row)))(x), np.sin(X))


@pytest.mark.parametrize(
    ("rule", "error", "message"),
    [
        (lambda x: lambda i, j: x[i, j + 1], IndexError, "subscript 1 of 'x' runs from 1 to 7"),
        (lambda x: lambda i, j: x[i], IndexError, "needs 2 subscript"),
        (lambda x: lambda i, j: x[i, x[i, j]], TypeError, "must be an integer"),
        (lambda x: lambda i, j: max(x[i, j], 0), TypeError, "use np.where"),
        (lambda x: lambda i, j: float(x[i, j]), TypeError, "no Python number"),
        (lambda x: lambda i, j: np.gcd(i, j), TypeError, "cannot use np.gcd"),
        (lambda x: lambda i, j: x[i, j] * 1j, TypeError, "convert it with astype"),
        (lambda x: x[0, 0], TypeError, "must return a function"),
        (lambda z: z, TypeError, "no input or attribute 'z'"),
    ],
)
def test_a_wrong_kernel_is_refused(rule, error, message):
    with pytest.raises(error, match=message):
        passes.apply(with_kernel(rule), ms.Tensor(X))


def test_a_built_in_operator_keeps_its_definition():
    with pytest.raises(ValueError, match="has a definition already"):
        passes.kernel(passes.ge.Exp)
    with pytest.raises(ValueError, match="needs a kernel of its own"):
        passes.schedule(passes.ge.MatMul)


@pytest.mark.slow
def test_the_tutorial_runs(tmp_path):
    page = (ROOT / "docs/schedules.md").read_text(encoding="utf-8")
    program = tmp_path / "tutorial.py"
    program.write_text("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), encoding="utf-8")
    tutorial = runpy.run_path(str(program))
    x = ms.Tensor(tutorial["a"])
    lowered = tutorial["compiled"](tutorial["threaded"]).lower(x, x)
    schedule = f"unroll [1, 6, 1] lanes {tutorial['LANES']} threads 2 manual"
    assert schedule in passes.to_text(lowered.loop)

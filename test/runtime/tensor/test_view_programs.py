"""Generated programs of views, reads and writes, against NumPy: eager, compiled and differentiated."""

import importlib.util
import random

import numpy as np
import pytest

import msir as ms

SHAPE = (3, 4)
X = np.random.default_rng(0).uniform(0.5, 1.5, SHAPE)


def key_for(rng, shape):
    """A basic index that keeps an axis, since NumPy gives one element as a scalar."""

    def item(n, may_drop):
        start = rng.randrange(n)
        if may_drop and rng.random() < 0.4:
            return str(start - rng.choice([0, n]))
        return rng.choice([":", f"{start}:", f":{start + 1}", f"{start}::2"])

    kept = rng.randrange(len(shape))
    items = [item(n, axis != kept) for axis, n in enumerate(shape)]
    return ", ".join(items + ["None"] * (rng.random() < 0.15))


def program(seed):
    """The source of `f(x, c, n)`, where `c` and `n` are only known at run time."""
    rng, lines = random.Random(seed), ["a = x * 1"]
    scope = {"a": X * 1}

    def view():
        name = rng.choice(list(scope))
        array = scope[name]
        forms = [f"[{key_for(rng, array.shape)}]"] * 3 + [".T", ".reshape(-1)", ".reshape(1, -1)"]
        forms += [".swapaxes(0, -1)"] + [".reshape(2, -1)"] * (array.size % 2 == 0)
        return name + rng.choice(forms)

    def write():
        name, other = rng.choice(list(scope)), rng.choice(list(scope))
        operator = rng.choice(["=", "+=", "*="])
        key = rng.choice([key_for(rng, scope[name].shape), "[0]", "..."])
        return f"{name}[{key}] {operator} ({other} * {other}).mean() % 0.7 + 0.5"

    for step in range(9):
        name, chance = f"v{step}", rng.random()
        if chance < 0.4:
            lines.append(f"{name} = {view()}")
            exec(lines[-1], {}, scope)
        elif chance < 0.5:
            source = rng.choice(list(scope))
            other = rng.choice([f"{source}[-1]", f"{source}[0] * 2"])
            if scope[source].ndim > 1:
                lines += [f"{name} = {source}[0] if c else {other}", f"{name}[0] = 0.25", write()]
                lines.append(f"a[0, 0] += {name}.sum()")
        elif chance < 0.6:
            lines += ["if c:", f"    {write()}", "else:", f"    {write()}"]
        elif chance < 0.7:
            lines += ["for i in range(n):", "    row = a[i]", f"    {write()}", "    row[1] += 1"]
        else:
            lines.append(write())
    lines.append(f"return {', '.join(scope)},")
    return "def f(x, c, n):\n" + "".join(f"    {line}\n" for line in lines)


def load(source, folder):
    (folder / "generated.py").write_text(source)
    spec = importlib.util.spec_from_file_location("generated", folder / "generated.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.f


@pytest.mark.parametrize("seed", range(10))
def test_views_and_writes_agree_with_numpy(seed, tmp_path):
    ms.set_context(compat="mindspore", backend="numpy")
    f = load(program(seed), tmp_path)

    def loss(x, c, n):
        return sum([(part * part).sum() for part in f(x, c, n)])

    compiled, gradient = ms.jit(f), ms.jit(ms.grad(loss))
    direction = np.random.default_rng(seed).normal(size=SHAPE)
    for c, n in [(True, 2), (False, 3)]:
        expected = f(X, c, n)
        for found in f(ms.Tensor(X), c, n), compiled(ms.Tensor(X), ms.Tensor(c), ms.mutable(n)):
            for part, array in zip(found, expected, strict=True):
                np.testing.assert_allclose(part.asnumpy(), array, rtol=1e-9)
        slope = (loss(X + 1e-7 * direction, c, n) - loss(X - 1e-7 * direction, c, n)) / 2e-7
        eager = ms.grad(loss)(ms.Tensor(X), c, n)
        for dx in eager, gradient(ms.Tensor(X), ms.Tensor(c), ms.mutable(n)):
            assert (dx.asnumpy() * direction).sum() == pytest.approx(slope, rel=1e-4, abs=1e-4)


@pytest.mark.filterwarnings("ignore:this write changed a copy")
@pytest.mark.parametrize("compat", ["mindspore", "msir"])
@pytest.mark.parametrize("seed", range(10))
def test_a_write_in_place_reaches_only_what_shares_memory(seed, compat):
    ms.set_context(compat=compat, backend="numpy")
    rng, doubled = random.Random(seed), ms.jit(lambda x: x * 2)
    shared = (lambda array: array) if compat == "mindspore" else np.copy
    pairs = [(ms.Tensor(np.zeros((10, 10))), np.zeros((10, 10)))]
    for step in range(80):
        at = rng.randrange(len(pairs))
        (held, array), row = pairs[at], rng.randrange(len(pairs[at][1]))
        action = rng.choice(["write"] * 3 + ["view", "copy", "flip", "share", "call", "drop"])
        if action == "write" or not isinstance(held, ms.Tensor):
            held[row] = array[row] = step
        elif action == "view":
            pairs.append((held[row : row + 1], shared(array[row : row + 1])))
        elif action == "copy":
            pairs.append((held.copy(), array.copy()))
        elif action == "flip":
            pairs.append((ms.ops.flip(held, 0), array[::-1].copy()))
        elif action == "share":
            pairs.append((held.asnumpy(), shared(array) if array.base is None else array.copy()))
        elif action == "call":
            pairs.append((doubled(held), array * 2))
        elif at:
            del pairs[at]
        assert [held.tolist() for held, _ in pairs] == [array.tolist() for _, array in pairs]

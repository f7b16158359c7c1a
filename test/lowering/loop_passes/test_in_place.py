"""Generated loops of writes, copies, swaps and branches, against the same source run on NumPy."""

import random
import runpy

import numpy as np
import pytest

import msir as ms

ROWS = "abc"


def statements(rng, depth):
    for _ in range(rng.randint(1, 3)):
        x, y, z = (rng.choice(ROWS) for _ in range(3))
        first, second = rng.sample(ROWS, 2)
        kind = rng.randrange(6 if depth else 4)
        if kind < 2:
            yield f"{x}[j] = ({y}[j - 1] + {z}[{rng.randrange(5)}] + 1) % 7"
        elif kind == 2:
            yield rng.choice([f"{x} = {y}.copy()", f"{x} = ({y}[::-1] + {z}) % 7"])
        elif kind == 3:
            yield f"{first}, {second} = {second}, {first}"
        else:
            yield f"if {x}[j] > {y}[0]:"
            yield from (f"    {line}" for line in statements(rng, depth - 1))
            if kind == 5:
                yield "else:"
                yield from (f"    {line}" for line in statements(rng, depth - 1))


@pytest.mark.parametrize("seed", range(25))
def test_updates_in_place_keep_every_value(seed, tmp_path):
    rng = random.Random(seed)
    body = "".join(f"        {line}\n" for _ in range(2) for line in statements(rng, 2))
    head = "def f(x, n):\n    a, b, c = x[0] + 0, x[1] + 0, x[2] + 0\n    for j in range(n):\n"
    (tmp_path / "program.py").write_text(f"{head}{body}    return a + 0, b + 0, c + 0\n")
    function = runpy.run_path(tmp_path / "program.py")["f"]
    x = np.random.default_rng(seed).integers(7, size=(3, 5))
    found = ms.jit(function, backend="interp")(ms.Tensor(x), ms.Tensor(5))
    assert [row.tolist() for row in found] == [row.tolist() for row in function(x, 5)], body

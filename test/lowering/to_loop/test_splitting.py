"""Nests that are split at the seams of a concatenation, against NumPy."""

import numpy as np
import pytest
from harness import assert_close, normal

import msir as ms
import msir.numpy as mnp
from msir.dialects.text import to_text
from msir.lowering.to_loop import splitting


@pytest.fixture(autouse=True)
def any_size(monkeypatch):
    monkeypatch.setattr(splitting, "_LEAST_ELEMENTS", 1)


def laplacian(xp, x):
    return sum(xp.roll(x, step, axis) for axis in range(3) for step in (1, -1)) - 6 * x


def diagonal_neighbours(xp, x):
    total = sum(xp.roll(x, (i, j), (0, 2)) for i in (-1, 1) for j in (-2, 1))
    return xp.where(total > 0, x, total)


def rotated_halves(xp, x):
    return x * x[0, 0] + xp.concatenate([-x[..., 3:], x[..., :3]], -1) * x[1, :, :1]


PROGRAMS = {
    "laplacian": laplacian,
    "diagonal neighbours": diagonal_neighbours,
    "rotated halves": rotated_halves,
    "rolled twice": lambda xp, x: x - xp.roll(xp.roll(x, 2, 1), 1, 1),
    "transposed": lambda xp, x: (x + xp.roll(x * 2, 1, 0)).transpose(2, 0, 1) * 3,
    "reversed": lambda xp, x: x * xp.concatenate([x[:, :1:-1], x[:, 1::3]], 1),
    "also reduced": lambda xp, x: ((y := xp.roll(x, 1, 2)) + x) * y.sum(1, keepdims=True),
    "within one operand": lambda xp, x: xp.concatenate([x * 2, xp.exp(x)], 1)[:, 6:9] + 1,
    "an empty operand": lambda xp, x: x + xp.concatenate([x[2:], x[:0], x[:2]], 0),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_pieces_make_up_the_whole(name):
    program, x = PROGRAMS[name], normal(4, 5, 6)
    assert_close(ms.jit(lambda x: program(mnp, x))(ms.Tensor(x)).asnumpy(), program(np, x))


@pytest.mark.parametrize("program", [laplacian, diagonal_neighbours, rotated_halves])
def test_nothing_but_the_result_is_stored(program):
    lowered = ms.jit(lambda x: program(mnp, x)).lower(ms.Tensor(normal(4, 5, 6)))
    assert "loop.alloc" not in to_text(lowered.loop)


def test_a_piece_does_not_read_what_another_has_updated():
    start = normal(16, 16, 32)
    state = ms.Parameter(start.copy())

    @ms.jit
    def diffuse(steps):
        u = state * 1
        while steps > 0:
            u, steps = u + 0.1 * laplacian(mnp, u), steps - 1
        state[...] = u + mnp.roll(state, 1, 0)

    expected = start
    for _ in range(3):
        diffuse(ms.Tensor(3))
        u = expected
        for _ in range(3):
            u = u + 0.1 * laplacian(np, u)
        expected = u + np.roll(expected, 1, 0)
    assert_close(state.asnumpy(), expected)


def test_the_other_axes_may_be_symbolic():
    compiled = ms.jit(lambda x: rotated_halves(mnp, x) + mnp.roll(x, 1, 1))
    for batch in (2, 3, 7):
        x = normal(batch, 5, 6)
        assert_close(compiled(ms.Tensor(x)).asnumpy(), rotated_halves(np, x) + np.roll(x, 1, 1))

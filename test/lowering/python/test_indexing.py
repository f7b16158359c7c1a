"""Random keys, read and written, against NumPy."""

import random

import numpy as np
import pytest

import msir as ms

SHAPE = (4, 3, 5)


def random_key(rng):
    key, axis = [], 0
    while axis < len(SHAPE) and rng.random() < 0.85:
        extent = SHAPE[axis]
        bound = lambda extent=extent: rng.choice([None, rng.randint(-extent - 1, extent + 1)])  # noqa: E731
        positions = [rng.randrange(-extent, extent) for _ in range(2)]
        choices = [
            positions[0],
            slice(bound(), bound(), rng.choice([None, 2, -1, -3])),
            None,
            positions,
            np.array(positions)[:, None],
            np.array(positions[0]),
            [at < 2 for at in range(extent)],
        ]
        key.append(rng.choice(choices))
        axis += key[-1] is not None
    return (*key, ..., 1) if axis < len(SHAPE) and rng.random() < 0.3 else tuple(key)


def read_and_write(x, keys, values):
    written = [x * 1 for _ in keys]
    for target, key, value in zip(written, keys, values):
        target[key] = value
    return [x[key] for key in keys], written


@pytest.mark.parametrize("seed", range(4))
def test_keys_follow_numpy(seed, backend):
    rng, x = random.Random(seed), np.arange(60).reshape(SHAPE)
    keys = [random_key(rng) for _ in range(15)]
    values = [-1 - np.arange(x[key].size).reshape(x[key].shape) for key in keys]
    expected = read_and_write(x, keys, values)
    keys = [
        tuple(ms.Tensor(item) if isinstance(item, np.ndarray) else item for item in key)
        for key in keys
    ]
    for function in (read_and_write, ms.jit(read_and_write)):
        for found, wanted in zip(
            function(ms.Tensor(x), keys, list(map(ms.Tensor, values))), expected
        ):
            for key, a, b in zip(keys, found, wanted):
                assert (a.shape, a.tolist()) == (b.shape, b.tolist()), key


def test_a_variable_mask_can_be_written_through(backend):
    def assign(x, rows):
        x[x % 7 == 0] = -1
        x[x[:, 1] > 4] = rows
        return x

    x, rows = np.arange(12).reshape(4, 3), np.arange(3).reshape(1, 3)
    assert ms.jit(assign)(ms.Tensor(x), ms.Tensor(rows)).tolist() == assign(x.copy(), rows).tolist()


def test_a_variable_mask_selects_as_many_elements_as_it_has_true():
    select = ms.jit(lambda x: x[x > 1], backend="interp")
    assert [select(ms.Tensor(x)).tolist() for x in ([1, 2, 3], [5, 0, 1], [0, 0, 1])] == [
        [2, 3],
        [5],
        [],
    ]

"""Random functions: their distributions, and their streams."""

import pytest

import msir as ms
from msir import ops

COUNT = 20000


@pytest.fixture(autouse=True)
def seeded():
    ms.set_seed(0)


@pytest.mark.parametrize(
    ("draw", "mean", "deviation"),
    [
        (lambda: ops.normal((COUNT,), 3.0, 2.0), 3, 2),
        (lambda: ops.StandardNormal(1, 2)((COUNT,)), 0, 1),
        (lambda: ops.uniform((COUNT,), ms.Tensor(1.0), ms.Tensor(4.0)), 2.5, 3 / 12**0.5),
        (lambda: ops.randint(-1, 2, (COUNT,)), 0, (2 / 3) ** 0.5),
        (lambda: ops.bernoulli(ops.zeros(COUNT), 0.2), 0.2, 0.4),
        (lambda: ops.dropout(ops.ones(COUNT), 0.8), 1, 2),
        (lambda: ops.Dropout(0.8)(ops.ones(COUNT))[0], 1, 0.5),
        (lambda: ops.multinomial(ms.Tensor([1.0, 0.0, 3.0]), COUNT), 1.5, 0.75**0.5),
        (
            lambda: ops.gumbel_softmax(ops.log(ms.Tensor([1.0, 4.0])).tile(COUNT, 1), hard=True)[
                :, 0
            ],
            0.2,
            0.4,
        ),
    ],
)
def test_moments(draw, mean, deviation):
    values = draw().asnumpy()
    assert values.mean() == pytest.approx(mean, abs=4 * deviation / COUNT**0.5)
    assert values.std() == pytest.approx(deviation, rel=0.03)


@pytest.mark.parametrize(
    "draw",
    [
        lambda: ops.randperm(50),
        lambda: ops.shuffle(ops.arange(50)),
        lambda: ops.multinomial(ops.ones(50), 50, False),
    ],
)
def test_permutations(draw):
    order = draw().tolist()
    assert order != sorted(order) == list(range(50))


def test_multinomial_draws_each_row_by_its_own_weights():
    assert ops.multinomial(ms.Tensor([[0.0, 2.0, 0.0], [0.0, 0.0, 0.1]]), 9).tolist() == [
        [1] * 9,
        [2] * 9,
    ]


def test_dropout2d_drops_whole_channels():
    y = ops.dropout2d(ops.ones((4, 8, 2, 2))).asnumpy()
    assert set(y.sum((2, 3)).ravel()) == {0, 8}


def test_a_seed_names_a_stream_that_compiled_code_advances_too():
    compiled = ms.jit(lambda: ops.rand(3, seed=987))
    first, second = compiled().tolist(), compiled().tolist()
    ms.set_seed(0)
    ops.rand(3)
    assert first != second
    assert [ops.rand(3, seed=987).tolist() for _ in range(2)] == [first, second]

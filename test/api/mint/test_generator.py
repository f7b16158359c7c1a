"""Generators, and the random functions that take one."""

import copy

import numpy as np
import pytest

import msir as ms
from msir import mint

N = 4000
DRAWS = {
    "rand": (lambda g: mint.rand(N, generator=g), ms.float32, 0.5, 12**-0.5),
    "randn": (lambda g: mint.randn((N,), generator=g, dtype=ms.float64), ms.float64, 0, 1),
    "randint": (lambda g: mint.randint(2, (N,), generator=g), ms.int64, 0.5, 0.5),
    "randint with low": (lambda g: mint.randint(3, 5, size=(N,), generator=g), ms.int64, 3.5, 0.5),
    "randperm": (lambda g: mint.randperm(N, generator=g), ms.int64, N / 2, N * 12**-0.5),
    "normal": (lambda g: mint.normal(mint.ones(N), 2.0, generator=g), ms.float32, 1, 2),
    "bernoulli": (lambda g: mint.bernoulli(mint.full((N,), 0.2), generator=g), ms.float32, 0.2, 0.4),
    "multinomial": (lambda g: mint.multinomial(ms.Tensor([4.0, 1.0]), N, True, generator=g), ms.int64, 0.2, 0.4),
    "uniform": (lambda g: mint.zeros(N).uniform(1, 3, g), ms.float32, 2, 3**-0.5),
    "normal_": (lambda g: mint.zeros(N).normal_(1, 2, generator=g), ms.float32, 1, 2),
    "bernoulli_": (lambda g: mint.zeros(N).bernoulli_(0.8, generator=g), ms.float32, 0.8, 0.4),
    "exponential_": (lambda g: mint.zeros(N).exponential_(4, generator=g), ms.float32, 0.25, 0.25),
    "random_": (lambda g: mint.zeros(N, dtype=ms.uint8).random_(generator=g), ms.uint8, 127.5, 73.9),
}  # fmt: skip


@pytest.mark.parametrize("name", DRAWS)
def test_a_function_draws_its_distribution_from_its_generator_alone(name):
    draw, dtype, mean, deviation = DRAWS[name]
    generator, default_state = ms.Generator().manual_seed(3), ms.get_rng_state().tolist()
    first = draw(generator)
    assert first.dtype is dtype
    assert first.asnumpy().mean() == pytest.approx(mean, abs=4 * deviation / N**0.5)
    assert first.asnumpy().std() == pytest.approx(deviation, rel=0.1)
    assert draw(generator).tolist() != first.tolist()
    assert draw(generator.manual_seed(3)).tolist() == first.tolist()
    assert ms.get_rng_state().tolist() == default_state


def test_the_state_of_a_fresh_seed_is_mindspores():
    assert ms.Generator().initial_seed() == 0
    assert ms.Generator().manual_seed(5).get_state().tolist() == [5, *[0] * 15]


def test_a_state_or_a_copy_resumes_the_stream():
    seed = ms.seed()
    mint.rand(5)
    state, resumed = ms.get_rng_state(), ms.Generator()
    resumed.set_state(state)
    twin, expected = copy.deepcopy(resumed), mint.rand(3).tolist()
    assert mint.rand(3, generator=resumed).tolist() == expected
    assert mint.rand(3, generator=twin).tolist() == expected
    ms.set_rng_state(state)
    assert mint.rand(3).tolist() == expected
    assert ms.initial_seed() == resumed.initial_seed() == seed


def test_manual_seed_restarts_dropout():
    def dropped():
        assert ms.manual_seed(1) is ms.default_generator
        return mint.nn.Dropout().set_train()(mint.ones(64)).tolist()

    first = dropped()
    assert set(first) == {0, 2}
    assert dropped() == first


def test_compiled_code_advances_the_generator_that_it_is_given():
    def draws(prepare):
        first, second = ms.Generator().manual_seed(1), ms.Generator().manual_seed(2)
        draw = prepare(lambda generator: mint.rand(2, generator=generator))
        values = [draw(generator).tolist() for generator in (first, first, second, first)]
        return [*values, draw(first.manual_seed(1)).tolist(), second.get_state().tolist()]

    assert draws(ms.jit) == draws(lambda function: function)


def test_a_generator_made_in_compiled_code_starts_afresh_on_each_call():
    def draw(x):
        return x + mint.rand(2, generator=ms.Generator().manual_seed(4))

    compiled, x = ms.jit(draw), mint.zeros(2)
    for _ in range(2):
        np.testing.assert_array_equal(compiled(x).asnumpy(), draw(x).asnumpy())


def test_bad_seeds_and_states_are_refused():
    with pytest.raises(TypeError, match="constant int"):
        ms.Generator().manual_seed(1.5)
    with pytest.raises(TypeError, match="16 UInt8"):
        ms.set_rng_state(ms.Tensor([1]))
    with pytest.raises(TypeError, match="would run once"):
        ms.jit(lambda x: x + ms.seed())(ms.Tensor(1))

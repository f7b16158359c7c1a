import numpy as np
import onnx
import pytest
from onnx_models import model
from scipy import stats

import msir as ms
from msir.dialects.signature import entry_function, signature_of

COUNT = 4000


def load(nodes, opset=18, **weights):
    return ms.onnx.load(
        model(f"g () => (float[] y) {{ {nodes} }}", opset, **weights), backend="numpy"
    )


@pytest.mark.parametrize(
    ("node", "law"),
    [
        (
            f"RandomUniform<shape = [{COUNT}], low = -1.0, high = 3.0, seed = 1.0>()",
            stats.uniform(-1, 4),
        ),
        ("RandomNormalLike<mean = 2.0, scale = 3.0, seed = 2.0>(x)", stats.norm(2, 3)),
    ],
)
def test_continuous_draws_follow_their_law(node, law):
    draws = load(f"y = {node}", x=np.zeros(COUNT, np.float32))().asnumpy()
    assert draws.dtype == np.float32 and stats.kstest(draws, law.cdf).pvalue > 1e-3


def test_discrete_draws_follow_their_law():
    shares = np.float32([[0.1, 0.6, 0.3]])
    classes = load(f"y = Multinomial<sample_size = {COUNT}, seed = 3.0>(x)", x=np.log(shares))()
    assert classes.dtype == ms.int32
    assert np.bincount(classes.asnumpy()[0]) / COUNT == pytest.approx(shares[0], abs=0.03)
    ones = load("y = Bernoulli<seed = 4.0>(x)", x=shares.repeat(COUNT, 0))().asnumpy()
    assert ones.mean(0) == pytest.approx(shares[0], abs=0.03)


def test_dropout_scales_what_it_keeps():
    inputs = {"x": np.ones(COUNT, np.float32), "r": np.float32(0.75), "t": np.array(True)}
    y = load("y = Dropout<seed = 5>(x, r, t)", **inputs)().asnumpy()
    assert set(y.tolist()) == {0, 4} and y.mean() == pytest.approx(1, abs=0.12)


def test_a_seed_gives_each_loaded_model_the_same_changing_draws(tmp_path):
    nodes = "y = RandomUniform<shape = [4], seed = 7.5>()"
    first, second = ([net().tolist(), net().tolist()] for net in (load(nodes), load(nodes)))
    assert first == second and first[0] != first[1]
    onnx.save(model(f"g () => (float[] y) {{ {nodes} }}"), tmp_path / "m.onnx")
    module, weights = ms.onnx.read_module(tmp_path / "m.onnx")
    assert [slot.weight for slot in signature_of(entry_function(module)).results] == [
        None,
        *weights,
    ]


def test_every_iteration_and_call_draws_afresh_until_set_seed():
    net = load(
        """y = Loop(n, "") <body = a (int64 i, bool c) => (bool d, float[] rows) { d = Identity(c)
            rows = Loop(n, "") <body = b (int64 j, bool e) => (bool f, float[] z) {
                f = Identity(e) z = RandomUniform<shape = [2], dtype = 11>() }> }>""",
        n=np.array(3),
    )
    ms.set_seed(0)
    draws = np.array([net().asnumpy(), net().asnumpy()])
    assert np.unique(draws).size == 36
    ms.set_seed(0)
    assert (net().asnumpy() == draws[0]).all()

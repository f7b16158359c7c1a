import subprocess
import sys

import numpy as np
import pytest
from harness import assert_close, normal

import msir as ms
from msir import boost, dataset, nn, train


def losses_of_a_seeded_run():
    ms.set_seed(5)
    net = nn.SequentialCell(nn.Dense(3, 4), nn.BatchNorm1d(4), nn.Dropout(p=0.5), nn.Dense(4, 1))
    data = dataset.NumpySlicesDataset((normal(8, 3), normal(8, 1))).shuffle(4).batch(4)
    model = ms.Model(net, nn.MSELoss(), nn.Adam(net.trainable_params(), 0.1))
    history = train.History()
    model.train(3, data, history)
    return np.float32(history.history["net_output"]), model


def test_a_seed_gives_one_run_on_every_back_end_from_one_graph(backend):
    eager, _ = losses_of_a_seeded_run()
    ms.set_context(mode=ms.GRAPH_MODE)
    compiled, model = losses_of_a_seeded_run()
    assert_close(compiled, eager, 1e-4)
    assert len(set(eager)) == 3
    assert model.train_network._msir_compiled.explain() == "1: the first call"


class Weighted(nn.Cell):
    """A loss whose gradient is the input."""

    def __init__(self):
        super().__init__()
        self.w = ms.Parameter([0.0])

    def construct(self, x):
        return (self.w * x).sum()


@pytest.fixture(params=[ms.PYNATIVE_MODE, ms.GRAPH_MODE])
def mode(request):
    ms.set_context(mode=request.param, backend="numpy")


def test_an_overflow_skips_the_update_and_lowers_the_scale(mode):
    net = Weighted()
    step = nn.TrainOneStepWithLossScaleCell(
        net, nn.SGD([net.w], 1.0), nn.DynamicLossScaleUpdateCell(8.0, 2, 2)
    )
    seen = []
    for x in (1.0, 2.0, 1e38, 4.0, 8.0):
        _, overflow, scale = step(ms.Tensor([x]))
        seen.append((bool(overflow), float(scale), float(net.w)))
    assert seen == [(False, 8, -1), (False, 8, -3), (True, 16, -3), (False, 8, -7), (False, 8, -15)]


def test_a_subclass_writes_its_own_step(mode):
    class Clipped(nn.TrainOneStepCell):
        def construct(self, x):
            loss = self.network(x)
            sens = ms.ops.fill(loss.dtype, loss.shape, self.sens)
            gradients = self.grad_reducer(self.grad(self.network, self.weights)(x, sens))
            return ms.ops.depend(loss, self.optimizer(tuple(g.clip(-5, 5) for g in gradients)))

    net = Weighted()
    step = Clipped(net, nn.SGD([net.w], 1.0), sens=2.0)
    assert [float(step(ms.Tensor([x]))) for x in (1.0, 4.0)] == [0, -8]
    assert float(net.w) == -7


def test_gradients_accumulate(mode):
    weight = ms.Parameter([0.0], "w")
    step = boost.GradientAccumulation(2, nn.SGD([weight], 1.0))
    seen = [float(step(ms.Tensor(0.0), (ms.Tensor([g]),)) + weight) for g in (1.0, 3.0, 4.0, 8.0)]
    assert seen == [0, -2, -2, -8]


def line(rate, **options):
    """y = w x from w = 0, on the one sample x = y = 1, so a step multiplies 1 - w by 1 - 2 rate."""
    net = nn.Dense(1, 1, "zeros", has_bias=False)
    data = dataset.NumpySlicesDataset((np.ones((1, 1), np.float32),) * 2).batch(1)
    model = ms.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), rate), {"mae"}, **options)
    return net, data, model


def test_fit_stops_early_and_restores_the_best_weights():
    net, data, model = line(1.5)
    history, stopper = train.History(), train.EarlyStopping(patience=2, restore_best_weights=True)
    model.fit(9, data, data, callbacks=[history, stopper])
    assert history.history == {"net_output": [1, 4, 16], "mae": [2, 4, 8]}
    assert (stopper.stopped_epoch, float(net.weight)) == (3, 3)


def test_sink_size_is_the_length_of_an_epoch_and_the_rate_can_be_steered():
    net, data, model = line(0.25)
    halver = train.LearningRateScheduler(lambda rate, step: rate / 2 if step == 2 else rate)
    model.train(2, data, halver, dataset_sink_mode=True, sink_size=2)
    assert float(net.weight) == 1 - 0.5**2 * 0.75**2


def test_mixed_precision_keeps_float32_weights():
    net, data, model = line(0.25, amp_level="O2", loss_scale_manager=ms.FixedLossScaleManager(64))
    model.train(2, data)
    assert (net.weight.dtype, float(net.weight)) == (ms.float32, 0.75)
    assert model.predict(ms.Tensor([[1 + 2**-12]])).tolist() == [[0.75]]


def test_a_second_run_leaves_the_checkpoints_of_the_first(tmp_path):
    _, data, model = line(0.25)
    for _ in range(2):
        model.train(1, data, train.ModelCheckpoint("net", tmp_path))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["net-1_1.ckpt", "net_1-1_1.ckpt"]


def test_a_loss_that_is_not_finite_ends_training():
    _, data, model = line(1e30)
    with pytest.raises(ValueError, match="the loss is inf at epoch: 2 step: 1"):
        model.train(5, data, train.LossMonitor(0))


@pytest.mark.parametrize(("rate", "last_epoch"), [(0.25, 4), (1.5, 2)])
def test_early_stopping_waits_while_an_error_falls(rate, last_epoch):
    _, data, model = line(rate)
    history = train.History()
    model.fit(4, data, data, callbacks=[history, train.EarlyStopping("mae", patience=1)])
    assert history.epoch["epoch"][-1] == last_epoch


def test_a_manager_follows_the_scale_of_its_model():
    manager = ms.DynamicLossScaleManager(8, scale_factor=2, scale_window=2)
    _, data, model = line(0.25, loss_scale_manager=manager)
    model.train(4, data)
    assert manager.get_loss_scale() == float(model.train_network.scale_sense) == 8 * 2 * 2


def test_a_network_in_mixed_precision_takes_keywords():
    net = ms.amp.auto_mixed_precision(nn.Dense(1, 1, 2.0, 0.5), "O3")
    assert_close(net(x=ms.Tensor([[1.0]])), np.float32([[2.5]]))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"valid_frequency": -1}, ValueError, "valid_frequency must be positive"),
        ({"callbacks": train.LearningRateScheduler(max)}, TypeError, "one fixed learning rate"),
    ],
)
def test_a_run_that_makes_no_sense_is_refused(options, error, message):
    _, data, model = line([0.25])
    with pytest.raises(error, match=message):
        model.fit(1, data, **options)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: dataset.DatasetCache(1), "does not support DatasetCache"),
        (lambda: ms.set_auto_parallel_context(device_num=8), "one process"),
        (lambda: dataset.NumpySlicesDataset([1]).map(abs, callbacks=[max]), "callbacks"),
        (lambda: line(1, boost_config_dict={"boost": {"mode": "enable_all"}}), "enable_all"),
    ],
)
def test_what_is_missing_fails_on_use(use, message):
    with pytest.raises(NotImplementedError, match=message):
        use()


def test_compiling_a_function_loads_no_layers_or_training():
    script = """
import sys, msir as ms
ms.jit(abs, backend="interp")(ms.Tensor(1.0))
print([name for name in ("msir.nn", "msir.ops", "msir.train", "msir.dataset", "google.protobuf") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_fit_compiles_each_graph_once():
    ms.set_context(mode=ms.GRAPH_MODE, backend="numpy")
    _, data, model = line(0.25)
    model.fit(3, data, data)
    for network in (model.train_network, model.eval_network):
        assert network._msir_compiled.explain() == "1: the first call"

"""Sinking data, recovery, and the tools around checkpoints."""

import json

import numpy as np
import pytest

import msir as ms
from msir import dataset, nn, ops, train

ONES = [(ops.ones((1, 1)), ops.ones((1, 1)))]


def halving(rate=0.25):
    """A model whose error of 1 is halved by each step."""
    net = nn.Dense(1, 1, "zeros", has_bias=False)
    return net, ms.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), rate), {"mae"})


def counting():
    return dataset.NumpySlicesDataset({"x": np.arange(3)}, shuffle=False)


def test_data_sink_goes_round_the_dataset():
    total = ms.Parameter(0)
    sink = ms.data_sink(lambda x: total.set_data(total * 10 + x).item(), counting(), sink_size=2)
    assert [sink(), sink(), sink()] == [1, 120, 12012]


def test_a_helper_yields_an_epoch_at_a_time():
    helper = ms.DatasetHelper(counting(), sink_size=2)
    net = ms.connect_network_with_dataset(nn.Identity(), helper)
    assert [[net(*batch).item() for batch in helper] for _ in range(2)] == [[0, 1], [2, 0]]


def test_build_compiles_the_steps_without_training():
    ms.set_context(mode=ms.GRAPH_MODE, backend="numpy")
    net, model = halving()
    model.build(ONES, ONES)
    assert (net.weight.item(), model.train_network._msir_compiled.explain()) == (
        0,
        "1: the first call",
    )
    model.fit(1, ONES, ONES)
    for network in (model.train_network, model.eval_network):
        assert network._msir_compiled.explain() == "1: the first call"


def test_the_rate_falls_on_a_plateau():
    _, model = halving(1.0)
    rates = []
    note = train.LambdaCallback(
        on_train_epoch_end=lambda run: rates.append(
            run.original_args().optimizer.learning_rate.item()
        )
    )
    plateau = train.ReduceLROnPlateau("loss", 0.5, patience=2, min_delta=5, min_lr=0.375)
    model.train(7, ONES, [plateau, note])
    assert rates == [1, 1, 0.5, 0.5, 0.375, 0.375, 0.375]


def test_a_backup_restores_an_interrupted_run(tmp_path):
    def fail(run):
        if run.original_args().cur_epoch_num == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        halving()[1].train(
            3,
            ONES,
            [train.BackupAndRestore(tmp_path), train.LambdaCallback(on_train_step_end=fail)],
        )
    net, model = halving()
    model.train(1, ONES, train.BackupAndRestore(tmp_path))
    assert (net.weight.item(), list(tmp_path.iterdir())) == (7 / 8, [])


def test_a_request_to_exit_stops_and_saves(tmp_path):
    (config := tmp_path / "exit.json").write_text(json.dumps({"GracefulExit": 1}))
    halving()[1].train(5, ONES, train.OnRequestExit(True, False, "net", tmp_path, config))
    assert ms.load_checkpoint(tmp_path / "rank_0/net_train.ckpt")["weight"].item() == 0.5


def test_a_loop_of_its_own_can_drive_callbacks(tmp_path):
    progress = train.callback._InternalCallbackParam(train_network=halving()[0], batch_num=10)
    saver = train.ModelCheckpoint("net", tmp_path, train.CheckpointConfig(20))
    with train.callback._CallbackManager([saver]) as manager:
        for epoch in range(1, 4):
            progress.cur_epoch_num, progress.cur_step_num = epoch, epoch * 10
            manager.step_end(train.RunContext(progress))
    assert [path.name for path in tmp_path.iterdir()] == ["net-2_10.ckpt"]


def test_the_safetensors_checksum_is_mindspores(tmp_path):
    path, entries = tmp_path / "net.safetensors", {"b": ms.Tensor([1.0, 2]), "a": ms.Tensor([3])}
    ms.save_checkpoint(entries, path, crc_check=True)
    assert b'"crc_num":"93337925"' in path.read_bytes()
    assert list(ms.load_checkpoint(path, crc_check=True, choice_func="b".__eq__)) == ["b"]
    path.write_bytes(path.read_bytes()[:-1] + b"A")
    with pytest.raises(ValueError, match="checksum is wrong"):
        ms.load_checkpoint(path, crc_check=True)


def test_conversion_both_ways_and_loading_in_the_background(tmp_path):
    ms.save_checkpoint({"old": ms.Tensor([1.5])}, tmp_path / "a/rank_0/net.ckpt")
    ms.ckpt_to_safetensors(tmp_path / "a", tmp_path / "b", {"old": "new"})
    ms.safetensors_to_ckpt(tmp_path / "b/rank_0/net.safetensors")
    assert ms.load_checkpoint_async(tmp_path / "b/rank_0/net.ckpt").result()["new"].item() == 1.5
    with pytest.raises(ValueError, match="no checkpoint file"):
        ms.load_checkpoint_async(tmp_path / "absent.ckpt").result()


def test_a_schedule_takes_a_python_int():
    assert nn.WarmUpLR(0.3, 3)(2).item() == pytest.approx(0.2)


def test_the_roc_of_each_class_is_that_class_against_the_rest():
    scores = np.array([[0.9, 0.1], [0.4, 0.6], [0.3, 0.7], [0.2, 0.8]])
    false, true, _ = train.ROC(2)(scores, np.array([0, 1, 0, 1]))
    assert (false[0].tolist(), true[0].tolist()) == ([0, 0, 0.5, 0.5, 1], [0, 0.5, 0.5, 1, 1])
    assert train.auc(false[1], true[1]) == 0.75


def test_micro_batches_are_summed():
    assert nn.MicroBatchInterleaved(ops.ReduceMax())(ms.Tensor([1.0, 2, 4, 8])) == 10

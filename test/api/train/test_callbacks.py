"""The options of callbacks, as MindSpore 2.10 applies them."""

import numpy as np
import pytest

import msir as ms
from msir import nn, train

BATCHES = [(np.float32([[0], [2]]),) * 2] * 2


def model_of(net):
    return ms.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), 0.01), metrics={"mae"})


def test_a_mode_that_a_callback_sets_stays_until_the_model_evaluates():
    net, seen = nn.SequentialCell(nn.Dense(1, 1), nn.BatchNorm1d(1)), []
    callback = train.LambdaCallback(
        on_train_begin=lambda _: net[1].set_train(False),
        on_train_step_end=lambda _: seen.append((net[0].training, net[1].training)),
    )
    model_of(net).fit(2, BATCHES, BATCHES, callbacks=callback)
    assert seen == [(True, False)] * 2 + [(True, True)] * 2


def epochs_run(values, monitor="mae", **options):
    stopper = train.EarlyStopping(monitor, **options)
    progress = train.callback._base.Progress(net_outputs=0.0)
    run = train.RunContext(progress)
    stopper.on_train_begin(run)
    for epoch, value in enumerate(values, 1):
        progress.update(cur_epoch_num=epoch, eval_results={monitor: value})
        stopper.on_train_epoch_end(run)
        if run.get_stop_requested():
            return epoch
    return None


def test_when_early_stopping_stops():
    falling = [5, 4, 3, 2]
    assert epochs_run(falling) == 1
    assert epochs_run(falling, patience=1) is None
    assert epochs_run(falling, "val_mae", patience=1) == 2
    assert epochs_run(falling, "val_mae", patience=1, mode="min") is None
    # MindSpore's manual: stop if the value has not beaten the baseline within the patience.
    assert epochs_run(falling, patience=2, baseline=3.5) == 2
    assert epochs_run(falling, patience=3, baseline=3.5) is None


def saved(folder, **options):
    saver = train.ModelCheckpoint("n", folder, train.CheckpointConfig(**options))
    model_of(nn.Dense(1, 1)).train(2, BATCHES, saver)
    return ms.load_checkpoint(saver.latest_ckpt_file_name)


@pytest.mark.parametrize("limit", [0, None])
def test_without_a_limit_one_checkpoint_is_kept(tmp_path, limit):
    saved(tmp_path, keep_checkpoint_max=limit)
    assert [path.name for path in tmp_path.iterdir()] == ["n-2_2.ckpt"]


def test_a_new_run_is_numbered_after_the_latest(tmp_path):
    (tmp_path / "n_4-1_1.ckpt").touch()
    saved(tmp_path)
    assert (tmp_path / "n_5-2_2.ckpt").exists()


def test_counting_resumes_from_the_appended_numbers(tmp_path):
    values = saved(tmp_path, append_info=[{"epoch_num": 7, "rate": 3}, "epoch_num", "step_num"])
    assert [int(values[name]) for name in ("epoch_num", "step_num", "rate")] == [9, 4, 3]

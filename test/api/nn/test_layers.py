"""Layers that MindSpore 2.10 cannot run on a CPU, against NumPy, and what layers refuse."""

import numpy as np
import pytest
from harness import assert_close, normal

import msir as ms
from msir import nn, ops


def test_instance_norm_uses_each_image_alone_and_tracks_the_means_in_training():
    x, layer = normal(2, 3, 4, 5) * 2 + 1, nn.InstanceNorm2d(3, gamma_init=2.0, beta_init=0.5)
    mean, variance = x.mean((2, 3), keepdims=True), x.var((2, 3), keepdims=True)
    for training in False, True:
        assert_close(
            layer.set_train(training)(ms.Tensor(x)), (x - mean) / np.sqrt(variance + 1e-5) * 2 + 0.5
        )
    assert_close(layer.moving_mean, 0.1 * x.mean((0, 2, 3)))
    assert_close(layer.moving_variance, 0.9 + 0.1 * x.var((2, 3), ddof=1).mean(0))


def test_unfold_orders_a_window_by_row_column_and_channel():
    x = normal(1, 2, 4, 5)
    expected = np.concatenate(
        [x[:, :, row : row + 2, column : column + 3 : 2] for row in (0, 2) for column in (0, 1)], 1
    )
    assert_close(nn.Unfold([1, 2, 2, 1], [1, 1, 2, 1], [1, 2, 1, 1])(ms.Tensor(x)), expected)


def test_the_old_resize_layer_samples_from_the_corner():
    resized = nn.ResizeBilinear()(ms.Tensor([[[[0.0, 2.0]]]]), scale_factor=2)
    assert_close(resized, np.float32([[[[0, 1, 2, 2]] * 2]]))


def test_channels_last_gives_the_transpose_of_channels_first():
    def net(layout, weight):
        return nn.SequentialCell(
            nn.Conv2d(3, 4, 2, weight_init=ms.Tensor(weight), data_format=layout),
            nn.BatchNorm2d(4, data_format=layout),
            nn.MaxPool2d((2, 1), data_format=layout),
            nn.AvgPool2d((1, 2), data_format=layout),
        ).set_train()

    x, weight, last = normal(2, 3, 5, 6), normal(4, 3, 2, 2), (0, 2, 3, 1)
    expected = net("NCHW", weight)(ms.Tensor(x)).transpose(last)
    actual = net("NHWC", weight.transpose(last))(ms.Tensor(x.transpose(last)))
    # Each result averages normalised values of about 1, which may cancel.
    assert_close(actual, expected, scale=1)


def test_dropout2d_drops_whole_channels():
    ms.set_seed(0)
    kept = nn.Dropout2d(0.5).set_train()(ops.ones((4, 8, 3, 3))).sum((2, 3))
    assert set(kept.asnumpy().ravel()) == {0, 18}


def test_the_padding_row_of_an_embedding_starts_at_zero_in_a_table_of_its_own():
    given = ops.ones((3, 1))
    layer = nn.Embedding(3, 1, embedding_table=given, padding_idx=1)
    assert layer.embedding_table.tolist() == [[1], [0], [1]]
    assert given.tolist() == [[1], [1], [1]]


def test_a_subclass_can_build_on_the_steps_of_a_layer():
    conv, norm = nn.Conv2d(2, 3, 3, 2, has_bias=True), nn.LayerNorm((4,))
    x = ms.Tensor(normal(1, 2, 4, 4))
    assert_close(conv.bias_add(conv.conv2d(x / 2, conv.weight * 2), conv.bias), conv(x))
    y, mean, _ = norm.layer_norm(x, norm.gamma * 2, norm.beta)
    assert_close((y, mean), (norm(x) * 2, x.asnumpy().mean(-1, keepdims=True)))


def test_a_long_sequence_stays_a_loop():
    def size(length):
        return len(list(ms.jit(nn.GRU(2, 2)).lower(ops.ones((length, 1, 2))).ge.walk()))

    assert size(20) == size(200)


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda: nn.Conv2d(1, 1, 3, padding=1), ValueError, "needs pad_mode='pad'"),
        (lambda: nn.Conv2d(3, 4, 1, group=2), ValueError, "do not divide into 2 groups"),
        (
            lambda: nn.Conv2d(3, 4, 1)(ops.ones((1, 2, 3, 3))),
            ValueError,
            "expected 3 channels, got 2",
        ),
        (lambda: nn.MaxPool2d(2, ceil_mode=True), ValueError, "ceil_mode needs"),
        (lambda: nn.Dense(2.0, 1), TypeError, "in_channels must be an int"),
        (lambda: nn.Dense(2, 1)(ops.ones((1, 3))), ValueError, "expected 2 features"),
        (lambda: nn.LayerNorm(4), TypeError, "must be a tuple or a list"),
        (lambda: nn.BatchNorm2d(2)(ops.ones((1, 2))), ValueError, "needs an input of rank 4"),
        (lambda: nn.ReLU(True), TypeError, "positional argument"),
        (lambda: nn.Embedding(3, 2)(ms.Tensor([3])), IndexError, "out of range"),
        (
            lambda: nn.LSTM(1, 1)(ops.ones((1, 1, 1)), ops.ones((1, 1, 1))),
            ValueError,
            "needs 2 state",
        ),
        (
            lambda: nn.SoftmaxCrossEntropyWithLogits(True, "mean")(
                ops.ones((1, 2)), ms.Tensor([2])
            ),
            IndexError,
            "not one of the 2 classes",
        ),
        (lambda: nn.SGD([]), ValueError, "at least one Parameter"),
        (lambda: nn.SGD([{"params": [], "momentum": 0.9}]), KeyError, "not momentum"),
        (lambda: nn.SGD([ms.Parameter(1.0)], -0.1), ValueError, "none negative"),
        (lambda: nn.SGD([ms.Parameter(1.0)])((ops.ones(2),)), ValueError, "does not fit"),
    ],
)
def test_misuse_is_refused(misuse, error, message):
    with pytest.raises(error, match=message):
        misuse()


def test_a_list_of_rates_that_runs_out_is_an_error_in_a_compiled_step():
    step = ms.jit(nn.SGD([ms.Parameter(1.0)], [0.1]))
    step((ms.Tensor(1.0),))
    with pytest.raises(IndexError, match="ran out after 1 steps"):
        step((ms.Tensor(1.0),))


def test_roll_shifts_each_axis():
    x = np.arange(12).reshape(3, 4)
    assert_close(nn.Roll((1, -2), (0, 1))(ms.Tensor(x)), np.roll(x, (1, -2), (0, 1)), 0)


@pytest.mark.parametrize("loss, labels", [(nn.FocalLoss, [[3]]), (nn.MultiMarginLoss, [-1])])
def test_a_label_that_is_no_class_is_refused(loss, labels):
    with pytest.raises(IndexError, match="not one of the 3 classes"):
        loss()(ms.Tensor([[1.0, 2.0, 3.0]]), ms.Tensor(labels))

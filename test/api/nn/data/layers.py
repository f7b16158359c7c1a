"""Layers and losses, with their gradients."""

import mindspore as ms
import numpy as np
from mindspore import nn, ops
from recording import floats, ints, probed, record

ROW, IMAGE, VOLUME = (2, 4, 7), (2, 4, 5, 6), (1, 2, 4, 5, 3)
TABLE, SEQUENCE, LONG, MEMORY = (3, 5), (3, 2, 4), (12, 2, 4), (5, 2, 4)
CASES = {}


def case(name, make, *inputs, train=False, gradients=True):
    assert name not in CASES
    CASES[name] = lambda: probed(make().set_train(train), *inputs, gradients=gradients)


class With(nn.Cell):
    """A layer, with some arguments of its call fixed."""

    def __init__(self, layer, *args):
        super().__init__()
        self.layer, self.args = layer, args

    def construct(self, x):
        return self.layer(x, *self.args)


case("dense", lambda: nn.Dense(7, 3, activation="tanh"), ROW)
case("dense vector", lambda: nn.Dense(7, 3, has_bias=False, activation=ops.Sigmoid()), (7,))
case("bidense", lambda: nn.BiDense(5, 2, 4), TABLE, (3, 2))
case("conv1d", lambda: nn.Conv1d(4, 2, 4, 2, has_bias=True), ROW)
case("conv1d pad", lambda: nn.Conv1d(4, 2, 3, 1, "pad", 2, 2, 2), ROW)
case("conv2d", lambda: nn.Conv2d(4, 2, (2, 3), 2, has_bias=True), IMAGE)
case("conv2d valid", lambda: nn.Conv2d(4, 4, 2, (1, 2), "valid", dilation=2, group=4), IMAGE)
case("conv2d pad", lambda: nn.Conv2d(4, 2, 3, 1, "pad", (0, 1, 2, 0), group=2), IMAGE)
case("conv3d", lambda: nn.Conv3d(2, 3, 2, (1, 2, 1), has_bias=True), VOLUME)
case("conv3d pad", lambda: nn.Conv3d(2, 2, 3, 1, "pad", (1, 1, 0, 0, 2, 2)), VOLUME)
case("conv1d transpose", lambda: nn.Conv1dTranspose(4, 2, 3, 2, has_bias=True), ROW)
case("conv1d transpose pad", lambda: nn.Conv1dTranspose(4, 2, 4, 2, "pad", 1), ROW)
case("conv2d transpose", lambda: nn.Conv2dTranspose(4, 2, (3, 4), 2, has_bias=True), IMAGE)
case("conv2d transpose gaps", lambda: nn.Conv2dTranspose(4, 1, (1, 2), 3), IMAGE)
case("conv2d transpose valid", lambda: nn.Conv2dTranspose(4, 2, (1, 3), 2, "valid", group=2), IMAGE)
case(
    "conv2d transpose pad",
    lambda: nn.Conv2dTranspose(4, 2, 3, 2, "pad", (1, 0, 2, 1), dilation=2),
    IMAGE,
)
case(
    "conv2d transpose extra",
    lambda: nn.Conv2dTranspose(4, 2, 3, 2, "pad", 1, 1, has_bias=True),
    IMAGE,
)
case("conv3d transpose", lambda: nn.Conv3dTranspose(2, 1, 3, 2), VOLUME)
case(
    "conv3d transpose pad", lambda: nn.Conv3dTranspose(2, 1, 3, 2, "pad", 1, has_bias=True), VOLUME
)
case(
    "conv3d transpose extra",
    lambda: nn.Conv3dTranspose(2, 1, 3, 2, "pad", 1, output_padding=1),
    VOLUME,
)
case(
    "conv bn act",
    lambda: nn.Conv2dBnAct(4, 2, 3, has_bn=True, activation="leakyrelu", alpha=0.1),
    IMAGE,
    train=True,
)
case("dense bn act", lambda: nn.DenseBnAct(5, 2, has_bn=True, activation="relu"), TABLE)

case("maxpool1d", lambda: nn.MaxPool1d(2, 2, "same"), ROW)
case("maxpool2d", lambda: nn.MaxPool2d(2), IMAGE)
case("maxpool2d same", lambda: nn.MaxPool2d(3, 2, "same"), IMAGE)
case("maxpool2d pad", lambda: nn.MaxPool2d(3, 2, "pad", 1, ceil_mode=True), IMAGE)
case("maxpool2d indices", lambda: nn.MaxPool2d(2, 1, "pad", 1, 2, True), IMAGE, gradients=False)
case("maxpool3d", lambda: nn.MaxPool3d(2, 2, "same"), VOLUME)
case("avgpool1d", lambda: nn.AvgPool1d(3, 2), ROW)
case("avgpool1d same", lambda: nn.AvgPool1d(3, 2, "same"), ROW)
case("avgpool2d same", lambda: nn.AvgPool2d(3, 2, "same"), IMAGE)
case("avgpool2d pad", lambda: nn.AvgPool2d(3, 2, "pad", 1), IMAGE)
case("avgpool2d uncounted", lambda: nn.AvgPool2d(3, 2, "pad", 1, True, False), IMAGE)
case("avgpool2d divisor", lambda: nn.AvgPool2d(2, 2, "pad", divisor_override=3), IMAGE)
case("avgpool3d", lambda: nn.AvgPool3d(2, 1), VOLUME)
case("adaptive avgpool1d", lambda: nn.AdaptiveAvgPool1d(3), (2, 4, 6))
case("adaptive avgpool2d", lambda: nn.AdaptiveAvgPool2d((3, None)), IMAGE)
case("adaptive avgpool3d", lambda: nn.AdaptiveAvgPool3d(2), VOLUME)
case("adaptive maxpool1d", lambda: nn.AdaptiveMaxPool1d(3), (2, 4, 6))
case("adaptive maxpool2d", lambda: nn.AdaptiveMaxPool2d(2), IMAGE)

case("batchnorm1d", lambda: nn.BatchNorm1d(5, momentum=0.7), TABLE, train=True)
case("batchnorm1d rows", lambda: nn.BatchNorm1d(4, affine=False), ROW, train=True)
case("batchnorm2d", lambda: nn.BatchNorm2d(4, 1e-2), IMAGE)
case("batchnorm2d training", lambda: nn.BatchNorm2d(4), IMAGE, train=True)
case("batchnorm2d always", lambda: nn.BatchNorm2d(4, use_batch_statistics=True), IMAGE)
case("batchnorm2d frozen", lambda: nn.BatchNorm2d(4, use_batch_statistics=False), IMAGE, train=True)
case("batchnorm3d", lambda: nn.BatchNorm3d(2), VOLUME, train=True)
case("layernorm", lambda: nn.LayerNorm((7,)), ROW)
case("layernorm axes", lambda: nn.LayerNorm([4, 7], 1, 1, epsilon=0.1), ROW)
case("layernorm wider", lambda: nn.LayerNorm((7,), 1, -1), ROW)
case("groupnorm", lambda: nn.GroupNorm(2, 4), IMAGE)

for kind in [
    "CELU",
    "ELU",
    "FastGelu",
    "GELU",
    "GLU",
    "HShrink",
    "HSigmoid",
    "HSwish",
    "Hardtanh",
    "LeakyReLU",
    "LogSigmoid",
    "LogSoftmax",
    "Mish",
    "PReLU",
    "ReLU",
    "ReLU6",
    "SeLU",
    "SiLU",
    "Sigmoid",
    "SoftShrink",
    "Softmax",
    "Softmax2d",
    "Softmin",
    "Softsign",
    "Tanh",
    "Tanhshrink",
    "Identity",
    "Flatten",
    "Dropout",
    "Dropout2d",
    "Tril",
    "Triu",
]:
    # MindSpore's gradient of SeLU has the wrong sign below zero.
    case(kind, getattr(nn, kind), floats(1, 2, 3, 4) * 3, gradients=kind != "SeLU")
case("exact gelu", lambda: nn.GELU(False), TABLE)
case("prelu channels", lambda: nn.PReLU(4), IMAGE)
case("threshold", lambda: nn.Threshold(0.3, 2.0), TABLE)

case("embedding", lambda: nn.Embedding(6, 3), ints(6, 2, 5))
case("embedding one hot", lambda: nn.Embedding(6, 3, True), ints(7, 2, 5) - 1)
case("onehot", lambda: nn.OneHot(1, 4, 2.0, -1.0), ints(4, 2, 3), gradients=False)
case("unflatten", lambda: nn.Unflatten(1, (2, 2)), ROW)
case("pad", lambda: nn.Pad(((0, 0), (1, 0), (2, 3))), ROW)
case("pad reflect", lambda: nn.Pad(((1, 2), (0, 3)), "REFLECT"), TABLE)
case("pad symmetric", lambda: nn.Pad(((3, 1), (2, 0)), "SYMMETRIC"), TABLE)
case("constant pad", lambda: nn.ConstantPad2d((1, 0, -1, 2), 0.5), ROW)
case("zero pad", lambda: nn.ZeroPad2d(1), ROW)
case("reflection pad", lambda: nn.ReflectionPad2d((1, 2, 0, 1)), IMAGE)
case("replication pad", lambda: nn.ReplicationPad1d(2), ROW)
case("upsample", lambda: nn.Upsample(scale_factor=2.0, recompute_scale_factor=True), (1, 2, 3, 2))
case("upsample bilinear", lambda: nn.Upsample((4, 5), mode="bilinear", align_corners=True), IMAGE)
case("pixel shuffle", lambda: nn.PixelShuffle(2), IMAGE)
case("pixel unshuffle", lambda: nn.PixelUnshuffle(2), (1, 2, 4, 2))
case("channel shuffle", lambda: nn.ChannelShuffle(2), (1, 6, 2, 2))
case("psnr", lambda: nn.PSNR(2.0), IMAGE, IMAGE)
case("matmul", lambda: nn.MatMul(transpose_x2=True), ROW, (3, 7))
case("clip by norm", lambda: nn.ClipByNorm(1), TABLE, ms.Tensor([2.0]))
case("clip all by norm", lambda: nn.ClipByNorm(), TABLE, ms.Tensor([1.5]))
case("norm", lambda: nn.Norm(), TABLE)
case("moments", lambda: nn.Moments(1, True), TABLE)

LENGTHS = ms.Tensor([12, 7], ms.int32)
case("lstm", lambda: nn.LSTM(4, 3, 2, batch_first=True, bidirectional=True), SEQUENCE)
case(
    "lstm state",
    lambda: nn.LSTM(4, 3, has_bias=False),
    LONG,
    (floats(1, 2, 3), floats(1, 2, 3, key="c")),
)
case("lstm lengths", lambda: With(nn.LSTM(4, 3, bidirectional=True), None, LENGTHS), LONG)
case("gru", lambda: nn.GRU(4, 3, 2), SEQUENCE, (2, 2, 3))
case("gru lengths", lambda: With(nn.GRU(4, 3, bidirectional=True), None, LENGTHS), LONG)
case("rnn", lambda: nn.RNN(4, 3), SEQUENCE)
case("rnn relu", lambda: nn.RNN(4, 3, nonlinearity="relu", bidirectional=True), SEQUENCE)
case("rnn cell", lambda: nn.RNNCell(5, 2), TABLE, (3, 2))
case("gru cell", lambda: nn.GRUCell(5, 2), TABLE, (3, 2))
case("lstm cell", lambda: nn.LSTMCell(5, 2), TABLE, (floats(3, 2), floats(3, 2, key="c")))

PADDING = ms.Tensor(np.arange(5) >= np.array([[5], [3]]))
CAUSAL = ms.Tensor(np.triu(np.ones((3, 3), bool), 1))
case("attention", lambda: nn.MultiheadAttention(4, 2), SEQUENCE, MEMORY, MEMORY, PADDING)
case(
    "attention unbatched",
    lambda: With(
        nn.MultiheadAttention(4, 2, has_bias=False), floats(5, 4), floats(5, 4), None, False
    ),
    (3, 4),
)
case(
    "attention extras",
    lambda: With(
        nn.MultiheadAttention(4, 2, 0.0, True, True, True, 3, 6, True),
        floats(2, 5, 3),
        floats(2, 5, 6),
        None,
        True,
        floats(4, 3, 5),
        False,
    ),
    (2, 3, 4),
)
case(
    "encoder layer",
    lambda: nn.TransformerEncoderLayer(4, 2, 6, activation="gelu", norm_first=True),
    SEQUENCE,
    CAUSAL,
)
case(
    "decoder layer",
    lambda: nn.TransformerDecoderLayer(4, 1, 6, activation=ops.gelu, norm_first=True),
    SEQUENCE,
    MEMORY,
)
case(
    "transformer",
    lambda: With(
        nn.Transformer(4, 2, 2, 1, 6), floats(*SEQUENCE), None, CAUSAL, None, PADDING, None, PADDING
    ),
    MEMORY,
)

CLASSES, CHANCES, SIGNS = ints(5, 3), ops.softmax(floats(*TABLE)), ops.sign(floats(*TABLE))
WEIGHTS = floats(5).abs()
for kind in "MSELoss RMSELoss L1Loss MAELoss SmoothL1Loss HuberLoss DiceLoss".split():  # noqa: SIM905
    case(kind, getattr(nn, kind), TABLE, TABLE)
case("mse sum", lambda: nn.MSELoss("sum"), TABLE, (5,))
case("l1 none", lambda: nn.L1Loss("none"), TABLE, TABLE)
case("softmax loss", nn.SoftmaxCrossEntropyWithLogits, TABLE, CHANCES)
case(
    "softmax loss sparse",
    lambda: nn.SoftmaxCrossEntropyWithLogits(True),
    TABLE,
    ms.Tensor([4, -1, 0], ms.int32),
    gradients=False,
)
case("softmax loss mean", lambda: nn.SoftmaxCrossEntropyWithLogits(True, "mean"), TABLE, CLASSES)
case("cross entropy", lambda: nn.CrossEntropyLoss(WEIGHTS, 3, label_smoothing=0.1), TABLE, CLASSES)
case("cross entropy image", nn.CrossEntropyLoss, IMAGE, ints(4, 2, 5, 6))
case("cross entropy chances", lambda: nn.CrossEntropyLoss(reduction="none"), TABLE, CHANCES)
case("nll", lambda: nn.NLLLoss(WEIGHTS), TABLE, CLASSES)
case("bce", lambda: nn.BCELoss(CHANCES, "sum"), ops.sigmoid(floats(*TABLE, key="p")), CHANCES)
case("bce logits", lambda: nn.BCEWithLogitsLoss("mean", WEIGHTS, WEIGHTS), TABLE, CHANCES)
case("kl", lambda: nn.KLDivLoss("batchmean"), TABLE, CHANCES)
case("multilabel", nn.MultiLabelSoftMarginLoss, TABLE, CHANCES)
case("ranking", lambda: nn.MarginRankingLoss(0.2), TABLE, TABLE, SIGNS)
case("hinge", nn.HingeEmbeddingLoss, TABLE, SIGNS)
case("cosine", nn.CosineEmbeddingLoss, TABLE, TABLE, ms.Tensor([1, -1, 1], ms.int32))
case("focal", lambda: nn.FocalLoss(WEIGHTS, 1.5, "none"), TABLE, CLASSES.reshape(-1, 1))
case("focal image", lambda: nn.FocalLoss(reduction="none"), IMAGE, ints(4, 2, 1, 5, 6))
case("focal chances", lambda: nn.FocalLoss(WEIGHTS, reduction="none"), TABLE, CHANCES)
case(
    "multi margin",
    lambda: nn.MultiMarginLoss(2, 0.5, "none", WEIGHTS),
    TABLE,
    CLASSES.astype(ms.int64),
)
case("poisson", lambda: nn.PoissonNLLLoss(full=True, reduction="none"), TABLE, CHANCES * 4)
case("poisson rates", lambda: nn.PoissonNLLLoss(False), CHANCES, CHANCES * 4)
case("triplet distance", lambda: nn.TripletMarginWithDistanceLoss(swap=True), TABLE, TABLE, TABLE)
case(
    "triplet volume",
    lambda: nn.TripletMarginWithDistanceLoss(reduction="none"),
    IMAGE,
    IMAGE,
    IMAGE,
)
case("l1 regularizer", lambda: nn.L1Regularizer(0.3), TABLE)
case("lrn", lambda: nn.LRN(1, 2.0, 0.3, 0.75), IMAGE)
case("lp pool 1d", lambda: nn.LPPool1d(2, 3, 2, True), (2, 3, 8))
case("lp pool 2d", lambda: nn.LPPool2d(2, (2, 3), ceil_mode=True), IMAGE)
case("adaptive max 3d", lambda: nn.AdaptiveMaxPool3d((2, 2, 3)), (1, 2, 3, 4, 5))
case("unpool 1d", lambda: nn.MaxUnpool1d(3, 2, 1), (1, 1, 3), ms.Tensor([[[1, 2, 4]]]))
case("unpool 2d", lambda: nn.MaxUnpool2d(2), (1, 1, 2), ms.Tensor([[[5, 2]]]))
case("unpool 3d", lambda: nn.MaxUnpool3d(2), (1, 1, 1, 1, 2), ms.Tensor([[[[[5, 14]]]]]))

if __name__ == "__main__":
    record(CASES, __file__)

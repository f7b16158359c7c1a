"""The layers and losses of `nn`, in training mode, each with PyTorch's like."""

import torch
from torch import nn as tn

from msir import nn
from sweep.cases import Case, integers, normal, signs, uniform

X, UNIT = normal(1000, 1024), uniform(1000, 1024)
SIGNAL, IMAGE, VOLUME = normal(16, 64, 1000), normal(16, 64, 32, 32), normal(4, 16, 16, 32, 32)
BY_RANK = {1: SIGNAL, 2: IMAGE, 3: VOLUME}
TOKENS, LABELS = normal(8, 100, 256), integers(1000, high=1024)


def same(name, arguments, *inputs, their_name=None, only_timed=False, **options):
    """A layer that takes the same arguments in both."""
    ours, theirs = getattr(nn, name), getattr(tn, their_name or name)
    return Case(
        lambda: ours(*arguments, **options),
        lambda: theirs(*arguments, **options),
        inputs,
        only_timed,
    )


def convolution(
    rank, draw, inputs, outputs, size, stride=1, dilation=1, groups=1, transposed=False
):
    names = (
        (f"Conv{rank}dTranspose", f"ConvTranspose{rank}d") if transposed else [f"Conv{rank}d"] * 2
    )
    ours, theirs = getattr(nn, names[0]), getattr(tn, names[1])
    common = dict(stride=stride, padding=dilation * (size - 1) // 2, dilation=dilation)
    return Case(
        lambda: ours(inputs, outputs, size, pad_mode="pad", group=groups, has_bias=True, **common),
        lambda: theirs(inputs, outputs, size, groups=groups, **common),
        (draw,),
    )


def pair(ours, theirs, *inputs):
    return Case(ours, theirs, inputs)


ACTIVATIONS = {
    name: same(name, (), X)
    for name in [
        "CELU",
        "ELU",
        "GLU",
        "Hardtanh",
        "LogSigmoid",
        "Mish",
        "ReLU",
        "ReLU6",
        "SiLU",
        "Sigmoid",
        "Softsign",
        "Tanh",
        "Tanhshrink",
    ]
} | {
    "GELU": pair(nn.GELU, lambda: tn.GELU("tanh"), X),
    "GELU_exact": pair(lambda: nn.GELU(False), tn.GELU, X),
    "FastGelu": pair(nn.FastGelu, lambda: lambda x: x * torch.sigmoid(1.702 * x), X),
    "HShrink": same("HShrink", (), X, their_name="Hardshrink"),
    "HSigmoid": same("HSigmoid", (), X, their_name="Hardsigmoid"),
    "HSwish": same("HSwish", (), X, their_name="Hardswish"),
    "SeLU": same("SeLU", (), X, their_name="SELU"),
    "SoftShrink": same("SoftShrink", (), X, their_name="Softshrink"),
    "LeakyReLU": same("LeakyReLU", (0.1,), X),
    "Threshold": same("Threshold", (0.1, 2.0), X),
    "PReLU": same("PReLU", (64,), IMAGE),
    **{name: same(name, (-1,), X) for name in ("Softmax", "Softmin", "LogSoftmax")},
    "Softmax_short": same("Softmax", (-1,), normal(100_000, 10)),
    "Softmax2d": same("Softmax2d", (), IMAGE),
}

LINEAR = {
    "Dense": same("Dense", (768, 1024), normal(256, 768), their_name="Linear"),
    "Dense_few_rows": same("Dense", (2048, 1024), normal(4, 2048), their_name="Linear"),
    "Dense_narrow": same("Dense", (64, 3), normal(50_000, 64), their_name="Linear"),
    "BiDense": same("BiDense", (64, 64, 32), *[normal(512, 64)] * 2, their_name="Bilinear"),
    "Embedding": same("Embedding", (10_000, 256), integers(32, 128, high=10_000)),
    "Conv1d": convolution(1, SIGNAL, 64, 64, 5),
    "Conv1d_dilated": convolution(1, SIGNAL, 64, 64, 3, dilation=8),
    "Conv1d_depthwise": convolution(1, SIGNAL, 64, 64, 31, groups=64),
    "Conv2d": convolution(2, IMAGE, 64, 64, 3),
    "Conv2d_stem": convolution(2, normal(8, 3, 128, 128), 3, 64, 7, 2),
    "Conv2d_to_three": convolution(2, IMAGE, 64, 3, 3),
    "Conv2d_pointwise": convolution(2, IMAGE, 64, 128, 1),
    "Conv2d_strided": convolution(2, IMAGE, 64, 128, 3, 2),
    "Conv2d_dilated": convolution(2, IMAGE, 64, 64, 3, dilation=4),
    "Conv2d_grouped": convolution(2, IMAGE, 64, 64, 3, groups=16),
    "Conv2d_depthwise": convolution(2, IMAGE, 64, 64, 5, groups=64),
    "Conv2d_depthwise_strided": convolution(2, IMAGE, 64, 64, 3, 2, groups=64),
    "Conv2d_small_image": convolution(2, normal(16, 512, 4, 4), 512, 512, 3),
    "Conv3d": convolution(3, VOLUME, 16, 32, 3),
    "Conv1dTranspose": convolution(1, SIGNAL, 64, 32, 8, 4, transposed=True),
    "Conv2dTranspose": convolution(2, IMAGE, 64, 32, 4, 2, transposed=True),
    "Conv3dTranspose": convolution(3, VOLUME, 16, 8, 2, 2, transposed=True),
}

NORMS = {
    "BatchNorm1d": same("BatchNorm1d", (1024,), X),
    "BatchNorm2d": same("BatchNorm2d", (64,), IMAGE),
    "BatchNorm2d_small_image": same("BatchNorm2d", (512,), normal(32, 512, 7, 7)),
    "BatchNorm3d": same("BatchNorm3d", (16,), VOLUME),
    "GroupNorm": same("GroupNorm", (8, 64), IMAGE),
    "InstanceNorm1d": same("InstanceNorm1d", (64,), SIGNAL, affine=True),
    "InstanceNorm2d": same("InstanceNorm2d", (64,), IMAGE, affine=True),
    "InstanceNorm3d": same("InstanceNorm3d", (16,), VOLUME, affine=True),
    "LayerNorm": pair(lambda: nn.LayerNorm((1024,), epsilon=1e-5), lambda: tn.LayerNorm(1024), X),
    "Dropout": same("Dropout", (), X, p=0.1, only_timed=True),
}

RESHAPING = {
    "ChannelShuffle": same("ChannelShuffle", (4,), IMAGE),
    "PixelShuffle": same("PixelShuffle", (2,), IMAGE),
    "PixelUnshuffle": same("PixelUnshuffle", (2,), IMAGE),
    "ZeroPad2d": same("ZeroPad2d", (2,), IMAGE),
    "Tril": pair(nn.Tril, lambda: torch.tril, X),
    "Triu": pair(nn.Triu, lambda: torch.triu, X),
    "Unfold": pair(
        lambda: nn.Unfold([1, 3, 3, 1], [1, 2, 2, 1], [1, 1, 1, 1]),
        lambda: lambda x: x.unfold(2, 3, 2).unfold(3, 3, 2).permute(0, 4, 5, 1, 2, 3).flatten(1, 3),
        IMAGE,
    ),
    "Upsample_linear": same("Upsample", (2000,), SIGNAL, mode="linear"),
    "Upsample_trilinear": same("Upsample", ((24, 48, 48),), VOLUME, mode="trilinear"),
    **{
        f"Upsample_{mode}": same("Upsample", ((64, 64),), IMAGE, mode=mode)
        for mode in ("nearest", "bilinear")
    },
    "Upsample_bicubic": same("Upsample", ((64, 64),), IMAGE, mode="bicubic", only_timed=True),
    "MaxPool2d_overlapping": same("MaxPool2d", (3, 2), IMAGE),
    "MaxPool2d_wide": same("MaxPool2d", (5, 1), IMAGE),
    "AvgPool2d_overlapping": same("AvgPool2d", (3, 1), IMAGE),
    "AdaptiveAvgPool2d_global": same("AdaptiveAvgPool2d", (1,), IMAGE),
}

for rank, draw in BY_RANK.items():
    NORMS[f"Dropout{rank}d"] = same(f"Dropout{rank}d", (0.1,), draw, only_timed=True)
    arguments = {
        "ConstantPad": (2, 1.0),
        "ReflectionPad": (2,),
        "ReplicationPad": (2,),
        "MaxPool": (2, 2),
        "AvgPool": (2, 2),
        "AdaptiveAvgPool": (7,),
        **({"AdaptiveMaxPool": (7,)} if rank < 3 else {}),
    }
    RESHAPING |= {
        f"{kind}{rank}d": same(f"{kind}{rank}d", a, draw) for kind, a in arguments.items()
    }

STATE, BLOCK = normal(64, 256), dict(dim_feedforward=1024, dropout=0.0, batch_first=True)

SEQUENCES = {
    **{name: same(name, (256, 256), TOKENS, batch_first=True) for name in ("RNN", "GRU", "LSTM")},
    "LSTM_bidirectional": same("LSTM", (256, 128, 2), TOKENS, batch_first=True, bidirectional=True),
    **{name: same(name, (256, 256), STATE, STATE) for name in ("RNNCell", "GRUCell")},
    "MultiheadAttention": same("MultiheadAttention", (256, 8), *[TOKENS] * 3, batch_first=True),
    "TransformerEncoderLayer": same("TransformerEncoderLayer", (256, 8), TOKENS, **BLOCK),
    "TransformerDecoderLayer": same("TransformerDecoderLayer", (256, 8), TOKENS, TOKENS, **BLOCK),
}

LOSSES = {
    **{name: same(name, (), X, X) for name in ("HuberLoss", "L1Loss", "MSELoss")},
    "SmoothL1Loss": same("SmoothL1Loss", (), X, X, reduction="mean"),
    "BCELoss": same("BCELoss", (), UNIT, UNIT),
    "BCEWithLogitsLoss": same("BCEWithLogitsLoss", (), X, UNIT),
    "KLDivLoss": same("KLDivLoss", (), X, UNIT, reduction="batchmean"),
    "CrossEntropyLoss": same("CrossEntropyLoss", (), X, LABELS),
    "CrossEntropyLoss_pixels": same("CrossEntropyLoss", (), IMAGE, integers(16, 32, 32, high=64)),
    "NLLLoss": same("NLLLoss", (), X, LABELS),
    "SoftmaxCrossEntropyWithLogits": pair(
        lambda: nn.SoftmaxCrossEntropyWithLogits(True, "mean"), tn.CrossEntropyLoss, X, LABELS
    ),
    "CTCLoss": pair(
        lambda: with_lengths(nn.CTCLoss(), nn.LogSoftmax(-1)),
        lambda: with_lengths(tn.CTCLoss(), tn.LogSoftmax(-1)),
        normal(200, 16, 40),
        integers(16, 30, low=1, high=40),
    ),
    "CosineEmbeddingLoss": same("CosineEmbeddingLoss", (), X, X, signs(1000)),
    "GaussianNLLLoss": same("GaussianNLLLoss", (), X, X, UNIT),
    "HingeEmbeddingLoss": same("HingeEmbeddingLoss", (), X, signs(1000, 1024)),
    "MarginRankingLoss": same("MarginRankingLoss", (), X, X, signs(1000, 1024)),
    "MultiLabelSoftMarginLoss": same("MultiLabelSoftMarginLoss", (), X, UNIT),
    "SoftMarginLoss": same("SoftMarginLoss", (), X, signs(1000, 1024)),
    "TripletMarginLoss": same("TripletMarginLoss", (), X, X, X),
}


def with_lengths(loss, log_softmax):
    return lambda logits, words: loss(
        log_softmax(logits), words, (len(logits),) * len(words), (words.shape[1],) * len(words)
    )


CASES = ACTIVATIONS | LINEAR | NORMS | RESHAPING | SEQUENCES | LOSSES

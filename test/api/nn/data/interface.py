"""Signatures, and the names of Parameters in containers that change."""

import inspect

import numpy as np
from mindspore import nn
from recording import listing, record

SIGNED = """
    CELU ELU GELU GLU FastGelu HShrink HSigmoid HSwish Hardtanh LeakyReLU LogSigmoid LogSoftmax
    Mish PReLU ReLU ReLU6 SeLU SiLU Sigmoid SoftShrink Softmax Softmax2d Softmin Softsign Tanh
    Tanhshrink Threshold get_activation BiDense Dense Dropout Dropout1d Dropout2d Dropout3d
    Flatten Identity OneHot Unflatten Conv2dBnAct DenseBnAct Conv1d Conv1dTranspose Conv2d
    Conv2dTranspose Conv3d Conv3dTranspose Embedding PSNR ChannelShuffle PixelShuffle
    PixelUnshuffle Unfold Upsample ClipByNorm MatMul Moments Norm Tril Triu BatchNorm1d
    BatchNorm2d BatchNorm3d GroupNorm InstanceNorm1d InstanceNorm2d InstanceNorm3d LayerNorm
    SyncBatchNorm ConstantPad1d ConstantPad2d ConstantPad3d Pad ReflectionPad1d ReflectionPad2d
    ReflectionPad3d ReplicationPad1d ReplicationPad2d ReplicationPad3d ZeroPad2d AdaptiveAvgPool1d
    AdaptiveAvgPool2d AdaptiveAvgPool3d AdaptiveMaxPool1d AdaptiveMaxPool2d AvgPool1d AvgPool2d
    AvgPool3d MaxPool1d MaxPool2d MaxPool3d GRUCell LSTMCell RNNCell MultiheadAttention
    Transformer TransformerDecoder TransformerDecoderLayer TransformerEncoder
    TransformerEncoderLayer BCELoss BCEWithLogitsLoss CosineEmbeddingLoss CrossEntropyLoss
    DiceLoss HingeEmbeddingLoss HuberLoss KLDivLoss L1Loss MAELoss MSELoss
    MarginRankingLoss MultiLabelSoftMarginLoss NLLLoss RMSELoss SmoothL1Loss SoftMarginLoss
    SoftmaxCrossEntropyWithLogits CosineDecayLR ExponentialDecayLR InverseDecayLR
    NaturalExpDecayLR PolynomialDecayLR WarmUpLR cosine_decay_lr exponential_decay_lr
    inverse_decay_lr natural_exp_decay_lr piecewise_constant_lr polynomial_decay_lr warmup_lr
""".split()  # noqa: SIM905


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return ", ".join(
        p.name if p.default is p.empty else f"{p.name}={p.default}" for p in parameters
    )


def signatures():
    lines = []
    for name in SIGNED:
        item = getattr(nn, name)
        functions = (item.__init__, item.construct) if inspect.isclass(item) else (item,)
        lines.append(name + "".join(f"({signature(function)})" for function in functions))
    return [np.array(lines, "S")]


def block():
    return nn.SequentialCell(nn.Dense(1, 1, has_bias=False))


def containers():
    net = nn.Cell()
    net.empty, net.listed, net.chain = (
        nn.CellList(),
        nn.CellList([block(), block()]),
        nn.SequentialCell(block()),
    )
    net.named = nn.CellDict({"a": nn.Dense(1, 1)})
    net.uneven = nn.CellList([block(), nn.SequentialCell(nn.ReLU(), block())])
    for container in net.empty, net.listed, net.chain, net.uneven:
        container.append(block())
        container.append(block())
    net.listed.extend([block(), block()])
    net.listed[1] = block()
    return [listing(net)]


def stacked():
    layers = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 6), 2).layers
    return [np.array_equal(layers[0].dense1.weight.asnumpy(), layers[1].dense1.weight.asnumpy())]


CASES = {"signatures": signatures, "containers": containers, "stacked layers": stacked}

if __name__ == "__main__":
    record(CASES, __file__)

"""ResNet-18, with the parameter layout of timm's and torchvision's weights."""

import mindspore as ms
from mindspore import nn
from pretrained import fetch

WEIGHTS = "timm/resnet18.a1_in1k"
NORM_NAMES = {
    "gamma": "weight",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}


def convolution(inputs, outputs, size, stride=1):
    return nn.Conv2d(inputs, outputs, size, stride, pad_mode="pad", padding=size // 2)


class Block(nn.Cell):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.conv1, self.bn1 = convolution(inputs, outputs, 3, stride), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = convolution(outputs, outputs, 3), nn.BatchNorm2d(outputs)
        self.relu = nn.ReLU()
        self.downsample = nn.Identity()
        if stride != 1:
            self.downsample = nn.SequentialCell(
                convolution(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)
            )

    def construct(self, x):
        inner = self.relu(self.bn1(self.conv1(x)))
        return self.relu(self.bn2(self.conv2(inner)) + self.downsample(x))


def stage(inputs, outputs, stride):
    return nn.SequentialCell(Block(inputs, outputs, stride), Block(outputs, outputs, 1))


class ResNet18(nn.Cell):
    """From normalised images, channels first, to a logit for each class."""

    def __init__(self, classes=1000):
        super().__init__()
        self.conv1, self.bn1, self.relu = convolution(3, 64, 7, 2), nn.BatchNorm2d(64), nn.ReLU()
        self.pool = nn.MaxPool2d(3, 2, pad_mode="pad", padding=1)
        self.layer1, self.layer2 = stage(64, 64, 1), stage(64, 128, 2)
        self.layer3, self.layer4 = stage(128, 256, 2), stage(256, 512, 2)
        self.fc = nn.Dense(512, classes)

    def construct(self, images):
        x = self.pool(self.relu(self.bn1(self.conv1(images))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(x.mean((2, 3)))


def load(source=WEIGHTS):
    """The network with the `model.safetensors` of a folder or a repository."""
    net = ResNet18()
    weights = ms.load_checkpoint(fetch(source, "model.safetensors"), format="safetensors")
    for path, parameter in net.parameters_and_names():
        layer, _, name = path.rpartition(".")
        parameter.set_data(weights[f"{layer}.{NORM_NAMES.get(name, name)}"])
    return net

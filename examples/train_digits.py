"""Train a small CNN on scikit-learn's 8x8 digits: an ordinary MindSpore program.

ms-run examples/train_digits.py
"""

import time

import mindspore as ms
import numpy as np
from mindspore import nn

EPOCHS = 20
BATCH = 32
TEST_IMAGES = 357  # The other 1,440 make whole batches.


class DigitNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.features = nn.SequentialCell(
            nn.Conv2d(1, 16, 3, has_bias=True),
            nn.ReLU(),
            nn.Conv2d(16, 32, 3, has_bias=True),
            nn.ReLU(),
            nn.MaxPool2d(2, 2),
            nn.Flatten(),
        )
        self.classify = nn.Dense(32 * 4 * 4, 10)

    def construct(self, images):
        return self.classify(self.features(images))


def load_data(rng):
    """The training set and the test set, each as images and labels."""
    # Only training needs scikit-learn, so ms-opt can compile the network without it.
    from sklearn.datasets import load_digits

    digits = load_digits()
    order = rng.permutation(len(digits.target))
    images = (digits.images[order, None] / 16).astype(np.float32)
    labels = digits.target[order].astype(np.int32)
    training_set = images[TEST_IMAGES:], labels[TEST_IMAGES:]
    test_set = images[:TEST_IMAGES], labels[:TEST_IMAGES]
    return training_set, test_set


def main():
    ms.set_seed(0)
    rng = np.random.default_rng(0)
    (images, labels), (test_images, test_labels) = load_data(rng)
    net, loss_fn = DigitNet(), nn.CrossEntropyLoss()
    optimizer = nn.Adam(net.trainable_params(), learning_rate=3e-3)

    def forward(x, y):
        return loss_fn(net(x), y)

    loss_and_gradients = ms.value_and_grad(forward, None, optimizer.parameters)

    @ms.jit
    def train_step(x, y):
        loss, gradients = loss_and_gradients(x, y)
        optimizer(gradients)
        return loss

    @ms.jit
    def predict(x):
        return net(x).argmax(1)

    start = time.perf_counter()
    for epoch in range(1, EPOCHS + 1):
        batches = rng.permutation(len(labels)).reshape(-1, BATCH)
        losses = [
            train_step(ms.Tensor(images[at]), ms.Tensor(labels[at])).asnumpy() for at in batches
        ]
        print(f"epoch {epoch:2}/{EPOCHS}  loss {np.mean(losses):.4f}", flush=True)
    accuracy = np.mean(predict(ms.Tensor(test_images)).asnumpy() == test_labels)
    print(f"test accuracy {accuracy:.1%}, after {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()

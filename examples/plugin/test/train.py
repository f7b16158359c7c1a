# RUN: ms-run -p forward:fuse-softplus %s | filecheck %s
# RUN: ms-run %s | filecheck %s --check-prefix=UNFUSED
"""One step of `Model.train`, on a network that knows nothing of the plug-in.

The slope of a softplus is 0 far to the left, 1/2 at 0, and 1 far to the right. Unfused, the
exponential overflows on the right. Fused, only the operator's own gradient gives 1/2 at 0.
"""

import mindspore as ms
import numpy as np
from mindspore import nn, ops


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.w = ms.Parameter(np.float32([-100, 0, 100]), "w")

    def construct(self, x):
        return ops.log(ops.exp(self.w * x * 2) + 1) / 2


net, ones = Net(), np.ones((1, 3), np.float32)
model = ms.Model(net, lambda y, label: y.sum(), nn.SGD(net.trainable_params(), learning_rate=1.0))
model.train(1, ms.dataset.NumpySlicesDataset((ones, ones)))

# CHECK: [-100.0, -0.5, 99.0]
# UNFUSED: [-100.0, -0.5, nan]
print(net.w.asnumpy().tolist())

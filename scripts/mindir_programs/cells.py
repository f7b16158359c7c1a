"""Networks with control flow, state and writes. Their inputs are named as in `expressions`."""

# ruff: noqa: ANN001, ANN201, ANN204, SIM108
# mypy: ignore-errors

import mindspore as ms
from mindspore import mint, nn, ops


class Branch(nn.Cell):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Dense(4, 3), nn.Dense(4, 3)

    def construct(self, s):
        if s.sum() > 0:
            return self.left(s), s
        if s.mean() < -0.3:
            return self.right(s) * 2, -s
        return self.right(s), s + 1


class Doubling(nn.Cell):
    def construct(self, x):
        x = x.abs()
        while x.sum() < 5000:
            x = x * 2 if x.max() > 4 else x + 1
        return x


class NestedLoops(nn.Cell):
    def __init__(self):
        super().__init__()
        self.dense = nn.Dense(5, 5)

    def construct(self, m, i):
        outer = i[0] * 0
        while outer < i[1] + 1:
            inner = outer * 0
            while inner < i[2] + 1:
                m = ops.tanh(self.dense(m))
                inner = inner + 1
            outer = outer + 1
        return m + 1, outer


class Jumps(nn.Cell):
    def construct(self, m, i):
        count = i[0] * 0
        while count < 10:
            count = count + 1
            if count == i[1]:
                continue
            m = m * 1.5
            if m.max() > 12:
                break
        return m - 1, count


class EarlyReturn(nn.Cell):
    def construct(self, p):
        while p.sum() < 100:
            if p.max() > 3:
                return -p
            p = p * 2
        return p


class CountedByPython(nn.Cell):
    def construct(self, m):
        count = 0
        while m.abs().sum() < 200:
            m = m * 2
            count += 1
        return m + count


class OverTheBatch(nn.Cell):
    def construct(self, s):
        total, at = ops.zeros((5, 4)), 0
        while at < s.shape[0]:
            total = total * 0.5 + s[at]
            at += 1
        return total


class RangeOverTheBatch(nn.Cell):
    def construct(self, s):
        total = s[0]
        for at in range(1, s.shape[0]):
            total = total * 0.5 + s[at]
        return total


class BranchOnShape(nn.Cell):
    def construct(self, x):
        return x * 2 if x.shape[0] > 1 and x.shape[0] % 7 != 0 else x - 1


class UnrolledBranches(nn.Cell):
    def construct(self, m):
        for step in range(12):
            if m[0, 0] > 0:
                m = m - step
            else:
                m = m * 0.5 + 1
        return m


class Counter(nn.Cell):
    def __init__(self):
        super().__init__()
        self.total = ms.Parameter(ops.zeros((4,)), "total", requires_grad=False)

    def construct(self, v):
        before = self.total * 1
        ops.assign_add(self.total, v)
        if v[0] > 0:
            ops.assign(self.total, self.total * 2)
        return before, self.total + 0


class StateInLoop(nn.Cell):
    def __init__(self):
        super().__init__()
        self.total = ms.Parameter(ops.zeros((4,)), "total", requires_grad=False)

    def construct(self, v, i):
        count = i[0]
        while count < 5:
            self.total = self.total + v
            count = count + 1
        return self.total * 1


class Writes(nn.Cell):
    def construct(self, x, y):
        z = x * 2
        z[:, 1:3] = y[:, :2]
        z[0, 0] = 5
        z += 1
        z[..., ::2] *= 3
        return z


class IndexedWrites(nn.Cell):
    def construct(self, m, n, i, b):
        z = m * 2
        z[i] = n[:3]
        z[b] = 0
        return z


class BatchWrites(nn.Cell):
    def construct(self, x, y, i):
        z = x * 2
        z[1:] = y[1:]
        z[-1] = 1
        z[..., 0] = y[..., 1]
        z[:, :, 1::2, None] = 3
        z[x.shape[0] - 2 :, 2] = y[0, 0]
        z[:, i] = y[:, :3]
        z[i[0] % 2, i[1]] = 7
        return z


class MaskedWrites(nn.Cell):
    def construct(self, s, i):
        z = s * 2
        z[z > 1] = 1
        z[i[:1] % 2] = s[0]
        z[...] = z * 3
        z[:] = z + 1
        return z


class SteppedWrites(nn.Cell):
    def construct(self, s):
        z = s * 2
        z[::2] = s[0]
        z[None, :, [0, 2]] = 4
        z[1, ..., 1:] = s[0, 0, 1:]
        return z


class WritesWithNewAxes(nn.Cell):
    def construct(self, s):
        z = s * 2
        z[None, :, 1] = s[None, :, 0]
        z[:, None, 2:4, None] = s[:, None, :2, None]
        z[:, 0, True] = s[:, 3:4]
        z[None, ...] = z + 1
        return z


class MixedIndices(nn.Cell):
    def construct(self, s, i):
        return s[:, i, None, ::2], s[::2, i], s[..., i], s[1:, [True, False, True, True, False]]


class Analysis(nn.Cell):
    def construct(self, m, n, w):
        return (
            ops.searchsorted(ops.sort(m)[0], n, right=True),
            ops.median(m, 1),
            ops.histc(m, 4, -2, 2),
            ops.diag_embed(m, 1),
            ops.matrix_power(m[:, :4], 2),
            ops.cross(m[:, :3], n[:, :3], 1),
            ops.fold(m[None, :, :4], ms.Tensor([3, 3]), 2),
            ops.channel_shuffle(w[:1], 2),
            ops.deformable_conv2d(
                w[:1], w[..., :2, :2], ops.tile(n[:, 0], (12,)).reshape(1, 12, 2, 2),
                (2, 2), (1, 1, 1, 1), (0, 0, 0, 0),
            ),
        )  # fmt: skip


class WritesInLoop(nn.Cell):
    def construct(self, s):
        z, at = ops.zeros_like(s), 0
        while at != s.shape[0]:
            z[at] = s[: at + 1].sum(0)
            at += 1
        return z


class InPlaceMethods(nn.Cell):
    def construct(self, m, n):
        z = m + 1
        z.add_(n)
        z.mul_(2)
        return z - 1


class Structured(nn.Cell):
    def construct(self, m, n):
        return m + n, [m * n, (n, 3)], 2.5


class SmallCnn(nn.Cell):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(4, 3, 3, has_bias=True), nn.BatchNorm2d(3)
        self.pool, self.dense = nn.MaxPool2d(2, 2), nn.Dense(27, 5)

    def construct(self, x):
        y = self.pool(ops.relu(self.norm(self.conv(x))))
        return ops.softmax(self.dense(y.reshape(x.shape[0], -1)))


class MintBlock(nn.Cell):
    def __init__(self):
        super().__init__()
        self.linear = mint.nn.Linear(4, 4)

    def construct(self, s):
        h = self.linear(s)
        scores = mint.softmax(mint.matmul(h, h.swapaxes(1, 2)) / 2, -1)
        return mint.mean(mint.add(s, mint.matmul(scores, h), alpha=2), 1)


class ChosenLayer(nn.Cell):
    def __init__(self):
        super().__init__()
        self.layers = nn.CellList([nn.ReLU(), nn.Dense(5, 5), nn.Tanh(), nn.Sigmoid()])

    def construct(self, m, i):
        return self.layers[i[0]](m)


class SequentialLoops(nn.Cell):
    def construct(self, p):
        while p.sum() < 30:
            p = p * 2
        while p.max() > 1:
            p = p / 3
        while p.min() < 2:
            p = p + 1
        return p


class TrainingNorm(nn.Cell):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm2d(4, use_batch_statistics=True)

    def construct(self, x):
        return self.norm(x), self.norm.moving_mean * 1, self.norm.moving_variance * 1


class Raising(nn.Cell):
    def construct(self, x):
        if x.shape[0] > 4:
            raise ValueError(f"a batch of {x.shape[0]} is too large")
        return x + 1


class LargeWeights(nn.Cell):
    """Its weights are over 1 GiB, so they are not in the model's file."""

    def __init__(self):
        super().__init__()
        self.table, self.dense = (
            nn.Embedding(2**22 + 1, 64, embedding_table="zeros"),
            nn.Dense(64, 3),
        )

    def construct(self, i):
        return self.dense(self.table(2**22 - i * 2**20))


class WriteToView(nn.Cell):
    def construct(self, m):
        z = m * 2
        mint.narrow(z, 0, 1, 2).add_(1)
        return z + 1


REFUSED = [WriteToView]
"""MindSpore exports these, and msir refuses their files."""

CELLS = [
    Raising, SmallCnn, MintBlock, ChosenLayer, SequentialLoops, TrainingNorm,
    Branch, Doubling, NestedLoops, Jumps, EarlyReturn, CountedByPython, OverTheBatch,
    RangeOverTheBatch, BranchOnShape, UnrolledBranches, Counter, StateInLoop, Writes, IndexedWrites,
    InPlaceMethods, Structured, BatchWrites, MaskedWrites, WritesInLoop, SteppedWrites,
    WritesWithNewAxes, MixedIndices, Analysis, LargeWeights,
]  # fmt: skip

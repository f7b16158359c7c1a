"""Expressions and layers, one operator or so each. They name their inputs by the letters below."""

import numpy as np


def inputs(seed: int, batch: int = 2) -> dict[str, np.ndarray]:
    """`batch` is the first extent of `x`, `y`, `s`, `u` and `t`."""
    generator = np.random.default_rng(seed)
    shapes = {
        "x": (batch, 4, 6, 6), "y": (batch, 4, 6, 6), "s": (batch, 5, 4), "u": (batch, 2, 4, 4, 4),
        "m": (4, 5), "n": (4, 5), "v": (4,), "w": (6, 4, 3, 3), "g": (2, 3, 3, 2),
    }  # fmt: skip
    floats = {name: generator.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    return floats | {
        "p": generator.uniform(0.1, 0.9, (4, 5)).astype(np.float32),
        "b": generator.random((4, 5)) < 0.5,
        "i": generator.permutation(4)[:3].astype(np.int32),
        "j": generator.permutation(4).astype(np.int64),
        "k": generator.permuted(np.tile(np.arange(4), (5, 1)), axis=1).T.copy(),
        "t": generator.integers(0, 9, (batch, 5), np.int32),
    }


BATCHED = "xysut"

_UNARY = """
    abs acos asin asinh atan atanh ceil cos cosh erf erfc erfinv exp exp2 expm1 floor frac isfinite
    isinf isnan log log10 log1p log2 neg reciprocal round rsqrt sigmoid sign sin sinc sinh sqrt
    square tan tanh trunc
"""
_BINARY = """
    add sub mul div maximum minimum atan2 fmod remainder pow eq ne lt le gt ge floor_divide xlogy
    logaddexp
"""

EXPRESSIONS = [
    *(f"{module}.{name}(p)" for module in ("ops", "mint") for name in _UNARY.split()),
    *(f"{module}.{name}(p, n * n)" for module in ("ops", "mint") for name in _BINARY.split()),
    *(f"mint.{name}(p, 2)" for name in _BINARY.split() if name not in ("atan2", "logaddexp")),
    *"""
x + 1, 2 - x, x * 0.5, 1 / x, x / 3, x // 2, x % 2, x**2, 2**x, -x
k + 1, k * 1.5, k / 2, k // 3, (k - 2) % 3, k & 1, k | k, k ^ 2, ~k, k + m
~b, b & (m > 0), b | (m <= 0), m == n, m != 1, m >= n, m < 0
x[0], x[:, 1:3], x[..., ::2], x[None, :, -1], x[:, :, ::-1], x[-1, 2, 3]
m[i], m[:, i], m[i, i], x[:, i, 1:]
m[b]
x.reshape(x.shape[0], -1), x.view(-1, 6), x.flatten(start_dim=1), x.flatten()
x.transpose(0, 2, 3, 1), x.permute(1, 0, 2, 3), x.swapaxes(1, 3), m.T, m.t()
x.sum(), x.sum(1), x.mean((2, 3)), x.mean(axis=-1, keep_dims=True), x.max(), x.min(), p.prod(0)
x.max(axis=1), x.argmax(1), x.argmin(-1), x.std(), x.var(1), b.any(), b.all(1), x.cumsum(1)
x.astype(ms.float16), x.astype(ms.int32), k.float(), x.to(ms.float64), m.bool(), x.type_as(k)
x.expand_dims(1), x.unsqueeze(-1).squeeze(-1), v.broadcast_to((3, 4)), v.expand_as(s)
x.repeat(1, 2, 1, 1), x.tile((1, 1, 2, 1)), x.repeat_interleave(2, 1), x.flip((1, 2))
x.chunk(2, 1), x.split(3, 2), x.split([1, 3], 1), x.unbind(1), x.narrow(2, 1, 3)
x.clamp(-0.5, 0.5), x.clip(0, None), m.masked_fill(b, 3.0), m.tril(), m.triu(1), x.contiguous()
x.shape[0] * 2 + x.shape[1], x.size, x / x.shape[0], x.shape
x.reshape(x.shape[0] * 2, x.shape[1] // 2, -1), x[: x.shape[0] - 1], x.reshape(x.shape[:2] + (36,))
ops.zeros((x.shape[0], 3), ms.float32), ops.ones(x.shape), ops.arange(x.shape[0])
ops.zeros_like(x), ops.ones_like(x), ops.full(x.shape, 2.0), x.new_zeros((2, 2)), x.new_ones(3)
ops.cat([x, y], 1), ops.stack([x, y], -1), ops.unstack(x, 1), ops.split(x, 2, 1), ops.chunk(x, 3, 2)
ops.matmul(m, n.T), ops.matmul(s, m), ops.bmm(s, s.swapaxes(1, 2)), m @ n[0], ops.dense(s, m.T)
ops.MatMul(True, False)(m, n), ops.BatchMatMul(False, True)(x, y), ops.outer(v, v)
ops.einsum("bij,jk->bik", s, m)
ops.gather(x, i, 1), ops.gather_elements(m, 0, k), ops.gather_nd(m, k[:, :2]), ops.index_select(m, 1, i)
ops.tensor_scatter_elements(m, k, n, 0), ops.tensor_scatter_elements(m, k, n, 0, "add")
ops.tensor_scatter_add(m, i[:, None], n[:3]), ops.scatter_nd(i[:, None], n[:3], (4, 5))
ops.one_hot(i, 5), ops.unsorted_segment_sum(m, j, 4), ops.where(b, m, n), ops.select(b, m, 0.0)
ops.softmax(x, 1), ops.log_softmax(x), ops.relu(x), ops.relu6(x * 4), ops.elu(x), ops.selu(x)
ops.gelu(x), ops.gelu(x, "tanh"), ops.silu(x), ops.mish(x), ops.softplus(x), ops.softsign(x)
ops.hardswish(x), ops.hardsigmoid(x), ops.hardtanh(x), ops.leaky_relu(x), ops.prelu(x, v), ops.celu(x)
ops.hardshrink(x), ops.softshrink(x), ops.logsigmoid(x), ops.glu(x, 1), ops.fast_gelu(x)
ops.pad(x, (1, 2, 0, 1)), ops.pad(x, (1, 1), value=2.0), ops.Pad(((0, 0), (0, 0), (1, 2), (2, 1)))(x)
ops.pad(x, (1, 2, 2, 1), "reflect"), ops.pad(x, (1, 2, 2, 1), "replicate")
ops.interpolate(x, (9, 4)), ops.interpolate(x, (9, 4), mode="bilinear")
ops.interpolate(x, (9, 4), mode="bilinear", align_corners=True), ops.interpolate(x, (3, 3), mode="area")
ops.interpolate(x, (9, 8), mode="bicubic")
ops.interpolate(s, 7, mode="linear")
ops.interpolate(x, scale_factor=2.0, recompute_scale_factor=True), ops.ResizeNearestNeighbor((12, 12))(x)
ops.grid_sample(x[:2], g), ops.grid_sample(x[:2], g, "nearest", "border", True)
ops.max_pool2d(x, 3, 2, 1), ops.avg_pool2d(x, 3, 2, 1), ops.adaptive_avg_pool2d(x, (2, 3))
ops.adaptive_max_pool2d(x, (2, 3))
ops.conv2d(x, w, pad_mode="pad", padding=1, stride=2), ops.conv2d(x, w, dilation=2)
ops.topk(x, 2), ops.sort(x, 1, True), ops.argsort(x), ops.argmax(x, 1), ops.max(x, 1), ops.min(x, 2, True)
ops.cumsum(x, 1), ops.cumprod(p, 0), ops.amax(x, (1, 2)), ops.amin(x), ops.logsumexp(x, 1)
ops.norm(m), ops.norm(x, 2, 1), ops.L2Normalize(1)(x), ops.std(x, 1), ops.var(x, 1, True)
ops.roll(x, 2, 2)
ops.reverse(x, [1]), ops.slice(x, (0, 1, 2, 0), (1, 2, 3, -1)), ops.strided_slice(m, (0, 1), (4, 5), (2, 2))
ops.clip_by_value(x, 0, 1), ops.addn([x, y, x]), ops.lerp(m, n, p), ops.nan_to_num(ops.log(m))
ops.logical_and(b, m > 0), ops.logical_or(b, m > 0), ops.logical_xor(b, m > 0), ops.logical_not(b)
ops.nonzero(b), ops.masked_select(m, b)
ops.unique(t.flatten())[0]
ops.meshgrid(v, m[0], indexing="ij"), ops.meshgrid(v, m[0], indexing="xy"), ops.diag(v), ops.eye(3) + v[0]
ops.pixel_shuffle(x, 2), ops.DepthToSpace(2)(x), ops.SpaceToDepth(2)(x), ops.stop_gradient(x)
ops.unfold(x, 2)
ops.cross_entropy(m, j.astype(ms.int32)), ops.mse_loss(m, n), ops.l1_loss(m, n), ops.smooth_l1_loss(m, n)
ops.binary_cross_entropy(p, p * p), ops.binary_cross_entropy_with_logits(m, p)
ops.layer_norm(s, (4,), v, v), ops.group_norm(x, 2, v, v)
ops.rms_norm(s, v)[0]
ops.diagonal(m, 1), ops.trace(m), ops.cdist(m, n), ops.isclose(m, n, atol=1.0)
mint.add(m, n, alpha=2), mint.sub(m, 1, alpha=3), mint.div(m, p, rounding_mode="floor")
mint.div(m, 0.3, rounding_mode="trunc"), mint.pow(2, m), mint.remainder(3, p), mint.acosh(p + 1)
mint.sum(x), mint.sum(x, (1, 2), True), mint.sum(b), mint.sum(t, 1), mint.mean(x, 1), mint.prod(p, 1)
mint.max(x), mint.min(x), mint.max(x, 1), mint.min(x, 1, True), mint.argmax(x), mint.argmin(x, 1)
mint.std(x, 1), mint.var(x, (1, 2), correction=0), mint.var_mean(x, 1), mint.std_mean(x)
mint.any(b), mint.any(b, 1), mint.all(b), mint.all(b, 0, True), mint.count_nonzero(k)
mint.cumsum(x, 1), mint.logsumexp(x, 1), mint.norm(x, 2, 1), mint.linalg.vector_norm(x, 1, -1)
mint.sort(x, dim=1, descending=True), mint.topk(x, 2, 1, False), mint.argsort(x, 2)
mint.matmul(s, m), mint.mm(m, n.T), mint.bmm(s, s.swapaxes(1, 2)), mint.mv(m, n[0]), mint.dot(v, v)
mint.addmm(v, m, n.T, beta=2, alpha=3), mint.baddbmm(s[:, :, :1], s, s.swapaxes(1, 2)), mint.outer(v, v)
mint.einsum("bij,jk->bik", s, m)
mint.cat([x, y], 1), mint.stack([x, y], 1), mint.chunk(x, 3, 1), mint.split(x, 4, 2), mint.unbind(x, 1)
mint.split(x, [1, 3], 1), mint.narrow(x, 1, 1, 2), mint.select(x, 1, 2), mint.flatten(x, 1, 2)
mint.permute(x, (0, 2, 3, 1)), mint.transpose(x, 1, 2), mint.reshape(x, (-1, 6)), mint.t(m)
mint.unsqueeze(x, 1), mint.squeeze(x[:, :1], 1), mint.broadcast_to(v, (2, -1)), mint.tile(m, (2,))
mint.flip(x, (1,)), mint.roll(x, 1, 2), mint.tril(m, 1), mint.triu(m), mint.repeat_interleave(m, 2, 0)
mint.gather(m, 0, k), mint.index_select(m, 0, j), mint.scatter(m, 0, k, n), mint.scatter(m, 0, k[:1], 2.0)
mint.scatter_add(m, 0, k, n), mint.index_add(m, 0, j, n), mint.take(m, j), mint.diag(v)
mint.where(b, m, n), mint.where(b, m, 0.5), mint.clamp(m, n, n + 1), mint.clamp(m, max=0.5), mint.clone(m)
mint.zeros_like(x), mint.ones_like(x, dtype=ms.int32), mint.full_like(x, 2), mint.full(x.shape, 1.5)
mint.arange(0, x.shape[0] * 2, 2), mint.zeros((x.shape[0], 2)), mint.linspace(0, 1, 4) + v
mint.bitwise_and(k, 1), mint.bitwise_or(k, k), mint.bitwise_xor(k, 3), mint.lerp(m, n, 0.3)
mint.addcmul(m, n, p, value=2), mint.addcdiv(m, n, p, value=2)
F.relu(x), F.relu6(x), F.gelu(x), F.gelu(x, approximate="tanh"), F.silu(x), F.mish(x), F.selu(x)
F.elu(x, 0.5), F.leaky_relu(x, 0.1), F.softplus(x, 2), F.hardtanh(x), F.logsigmoid(x), F.threshold(x, 0.1, 2)
F.softmax(x, 1), F.log_softmax(x, 1), F.normalize(x), F.glu(x), F.dropout(x, 0.5, False)
F.linear(s, m.T, m[0]), F.embedding(j, m), F.one_hot(j, 5), F.pixel_shuffle(x, 2), F.unfold(x, 2, 1, 1, 2)
F.layer_norm(s, (4,), v, v), F.group_norm(x, 2, v, v), F.batch_norm(x, v, v * v, v, v)
F.conv2d(x, w, None, 2, 1), F.conv2d(x, w, w[:, 0, 0, 0], padding="same"), F.conv2d(x, w[:, :2], groups=2)
F.conv_transpose2d(x, w.swapaxes(0, 1), None, 2, 1, 1)
F.max_pool2d(x, 3, 2, 1), F.max_pool2d(x, 3, 2, ceil_mode=True, return_indices=True)
F.avg_pool2d(x, 3, 2, 1, False, False), F.adaptive_avg_pool2d(x, (2, 3)), F.avg_pool1d(s, 2)
F.adaptive_avg_pool1d(s, 2), F.adaptive_avg_pool3d(u, 2), F.avg_pool3d(u, 2)
F.interpolate(x, scale_factor=2.0), F.interpolate(x, (9, 4), mode="bilinear"), F.interpolate(s, 7)
F.interpolate(x, (9, 8), mode="bicubic", align_corners=True), F.interpolate(s, 7, mode="linear")
F.interpolate(u, (3, 5, 6)), F.interpolate(u, (3, 5, 6), mode="trilinear")
F.pad(x, (1, 2), value=3.0), F.pad(x, (1, 2, 2, 1), "reflect"), F.pad(s, (1, 2), "replicate")
F.mse_loss(m, n), F.l1_loss(m, n, "sum"), F.cross_entropy(m, j), F.nll_loss(m, j)
""".strip().splitlines(),
]

LAYERS = [
    line.split(" @ ")
    for line in """
nn.Conv2d(4, 6, 3, 2, has_bias=True) @ x
nn.Conv2d(4, 4, (3, 2), 1, "pad", (1, 0, 2, 1), 2, 4) @ x
nn.Conv2d(4, 6, 1, pad_mode="valid", group=2) @ x
nn.Conv1d(5, 3, 3, 2, has_bias=True) @ s
nn.Conv3d(2, 3, 3, 2, has_bias=True) @ u
nn.Conv2dTranspose(4, 3, 3, 2) @ x
nn.Conv2dTranspose(4, 6, 4, 2, "pad", 1, has_bias=True) @ x
nn.Conv1dTranspose(5, 3, 3, 2, "valid") @ s
nn.Conv3dTranspose(2, 3, 2, 2) @ u
nn.Dense(4, 3, activation="relu") @ s
nn.BatchNorm2d(4) @ x
nn.BatchNorm1d(5) @ m
nn.BatchNorm3d(2) @ u
nn.LayerNorm((4,)) @ s
nn.LayerNorm((4, 6, 6), 1, 1) @ x
nn.GroupNorm(2, 4) @ x
nn.MaxPool2d(3, 2, "same") @ x
nn.MaxPool2d(3, 2, "pad", 1, ceil_mode=True) @ x
nn.MaxPool1d(2, 2) @ s
nn.MaxPool3d(2, 2) @ u
nn.AvgPool2d(3, 2, "same") @ x
nn.AvgPool2d(3, 2, "pad", 1) @ x
nn.AvgPool1d(2, 2) @ s
nn.AvgPool3d(2, 2) @ u
nn.AdaptiveAvgPool2d(1) @ x
nn.AdaptiveAvgPool1d(2) @ s
nn.Embedding(9, 4) @ t
nn.Flatten() @ x
nn.Dropout(p=0.5) @ x
nn.PReLU(4) @ x
nn.GELU(False) @ x
ops.LRN(2) @ x
nn.ZeroPad2d(1) @ x
nn.ReflectionPad2d(1) @ x
nn.Pad(((0, 0), (0, 0), (1, 1), (2, 1)), "SYMMETRIC") @ x
nn.Unfold([1, 2, 2, 1], [1, 2, 2, 1], [1, 1, 1, 1]) @ x
nn.LSTM(4, 3, 2, batch_first=True, bidirectional=True) @ s
nn.GRU(4, 3, batch_first=True) @ s
nn.RNN(4, 3, batch_first=True) @ s
nn.MultiheadAttention(4, 2, batch_first=True) @ s, s, s
nn.TransformerEncoderLayer(4, 2, 8, batch_first=True) @ s
nn.SoftmaxCrossEntropyWithLogits(True, "mean") @ m, j
nn.SoftmaxCrossEntropyWithLogits() @ m, p
mint.nn.Linear(4, 3) @ s
mint.nn.Conv1d(5, 3, 3, padding=1) @ s
mint.nn.Conv2d(4, 6, 3, 2, 1, padding_mode="reflect") @ x
mint.nn.Conv3d(2, 3, 3, padding="same") @ u
mint.nn.ConvTranspose2d(4, 6, 3, 2) @ x
mint.nn.BatchNorm2d(4) @ x
mint.nn.LayerNorm(4) @ s
mint.nn.GroupNorm(2, 4) @ x
mint.nn.Embedding(9, 4) @ t
mint.nn.Dropout() @ x
mint.nn.ReLU(inplace=True) @ x + 1
""".strip().splitlines()
]
"""Each is a layer, and its arguments."""

"""Less common operators and layers, on the inputs of `expressions`."""

RARE_EXPRESSIONS = """
x[:, i, None, ::2], x[i[:2] % 2, ..., 1], x[..., i, j[:3]], x[:, b[:, 0]], s[:, 1:, i], x[1:, i]
x[i[0] % 2, :, 1:], x[:, i[0] : i[0] + 1], x[x.shape[0] - 1], x[None, ..., i], x[:, [0, 2]], x[True]
ops.Fill()(ms.float32, (2, 3), 1.5) + v[0], ops.LinSpace()(v[0], v[1], 5), ops.ger(v, v)
ops.TupleToArray()((1, 2)) + i[0], ops.TensorShape()(x), ops.Identity()(m), ops.FloatStatus()(m)
ops.RealDiv()(m, p), ops.DivNoNan()(m, n * b), ops.MulNoNan()(m, n), ops.Xdivy()(m, p), ops.Inv()(p)
ops.SquaredDifference()(m, n), ops.TruncateMod()(k - 2, k + 1), ops.FloorMod()(m, p), ops.Rint()(m)
ops.ApproximateEqual(0.5)(m, n), ops.Eps()(m), ops.fmax(m, n), ops.fmin(m, n), ops.hypot(m, n)
ops.heaviside(m, n), ops.logit(p, 0.2), ops.invert(k), ops.bitwise_left_shift(k, k), ops.copysign(m, n)
ops.addcmul(m, n, p, v[0]), ops.addcdiv(m, n, p, v[0]), ops.ReduceProd(True)(p, 1), ops.L2Loss()(m)
ops.iou(ops.sort(p.T)[0] * 50, ops.sort(p.T)[0][:2] * 60), ops.CheckValid()(p.T * 9, v[:3] + 6)
ops.BoundingBoxDecode((60, 60))(ops.sort(p.T)[0] * 50, m.T * 0.1)
ops.BoundingBoxEncode()(ops.sort(p.T)[0] * 50, ops.sort(p.T)[0] * 60)
ops.NMSWithMask(0.2)(ops.cat([ops.sort(p.T)[0] * 50, p.T[:, :1]], 1))
ops.ROIAlign(2, 2, 0.5, 2)(x[:1], ops.cat([p.T[:, :1] * 0, ops.sort(p.T)[0] * 9], 1))
ops.crop_and_resize(x, p.T[:3], i * 0, (3, 2)), ops.EmbeddingLookup()(m, i, 1)
ops.InTopK(2)(m, j.astype(ms.int32)), ops.reverse_sequence(m, j + 1, 1), ops.index_fill(m, 1, i, 2.0)
ops.FillDiagonal(2.0)(m), ops.DiagPart()(m[:, :4]), ops.SplitV([1, -1], 1, 2)(m)
ops.tensor_scatter_sub(m, i[:, None], n[:3]), ops.tensor_scatter_max(m, i[:, None], n[:3])
ops.tensor_scatter_min(m, i[:, None], n[:3]), ops.tensor_scatter_mul(m, i[:, None], n[:3])
ops.unsorted_segment_max(m, j // 2, 2), ops.unsorted_segment_min(m, j // 2, 2)
ops.unsorted_segment_prod(m, j // 2, 2), ops.unique_consecutive(k.flatten())
ops.cummax(m, 1), ops.cummin(m, 1), ops.kl_div(m, p, "sum"), ops.soft_margin_loss(m, n)
ops.SigmoidCrossEntropyWithLogits()(m, p), ops.nll_loss(m, j.astype(ms.int32)), ops.huber_loss(m, n)
ops.cosine_similarity(m, n), ops.adaptive_avg_pool3d(u, 2)
ops.adaptive_max_pool3d(u, 2), ops.adaptive_max_pool1d(m[None], 2), ops.max_pool3d(u, 2)
ops.MaxPoolWithArgmax(2, 2)(w)[0], ops.Dropout(1.0)(m)[0]
ops.CTCGreedyDecoder()(m.reshape(4, 1, 5), i[:1] + 1)
ops.ctc_loss(ops.log_softmax(m)[:, None], j[None, :2] + 1, (4,), (2,))[0]
ops.cholesky(m @ m.T + ops.eye(4)), ops.inverse(m @ m.T + ops.eye(4)), ops.det(m[:, :4])
ops.matrix_solve(m @ m.T + ops.eye(4), n), ops.slogdet(m[:, :4]), ops.svd(m, compute_uv=False)
ops.matrix_power(m[:, :4], 2), ops.cross(m[:, :3], n[:, :3], 1), ops.kron(m, n), ops.dot(m, n.T)
ops.matrix_band_part(m, 1, 0), ops.diag_embed(m), ops.sequence_mask(j, 5), ops.tensor_dot(m, n, 2)
ops.bucketize(m, [-1.0, 0.0, 0.5]), ops.searchsorted(ops.sort(m)[0], n, right=True), ops.median(m, 1)
ops.bincount(i, minlength=4), ops.histc(m, 4, -2, 2), ops.count_nonzero(k, 1), ops.argwhere(b)
ops.affine_grid(g[..., 0][:, :2], (2, 1, 3, 4)), ops.channel_shuffle(w, 2), ops.pixel_unshuffle(x, 2)
ops.fold(m[None, :, :4], ms.Tensor([3, 3]), 2), ops.repeat_elements(m, 2, 1), ops.rot90(m, 1, (0, 1))
ops.hann_window(4) * v, ops.hamming_window(4) * v, ops.blackman_window(4) * v, ops.bartlett_window(4) * v
ops.tril_indices(3, 3) + j[0], ops.triu_indices(3, 3, 1) + j[0], ops.clip_by_norm(m, 1.0)
ops.deformable_conv2d(w[:1], w, ops.ones((1, 27, 1, 1)) * 0.3, (3, 3), (1, 1, 1, 1), (0, 0, 0, 0))
ops.slice_scatter(m, n[:2], 0, 0, 2), ops.select_scatter(m, v, 1, 2), ops.diff(m), ops.nanmean(m, 1)
ops.tensor_split(m, 2, 1), ops.aminmax(m, axis=1), ops.embedding(j, m)
m.masked_scatter(b, n), m.index_add(0, i, n[:3]), m.index_put([j], n), m.take(i, 1), m.ptp(), m.nonzero()
m.scatter(0, k, n), m.scatter_add(0, k, n), m.gather(0, k), m.topk(2), m.sort(1), m.argsort(), m.roll(1, 0)
m.to(k), m.to(dtype=ms.float16), m.clone(), m.new_full((2,), 3), m.unfold(1, 2, 1), m.round()
m.expand((2, 4, 5)), m.unflatten(0, (2, 2)), m.norm(dim=1), m.softmax(1), m.sum(dim=1, keepdim=True)
mint.cross(m[:, :3], n[:, :3], 1), mint.searchsorted(ops.sort(m)[0], n), mint.diff(m)
mint.cummax(m, 1)
mint.allclose(m, n), mint.eye(3) + v[0], mint.empty_like(m).shape, mint.cumprod(p, 1)
F.smooth_l1_loss(m, n), F.prelu(w, v)
F.binary_cross_entropy_with_logits(m, p), F.grid_sample(w[:2], g)
ops.MaxPoolWithArgmax(2, 1)(w), ops.MaxPoolWithArgmax((3, 2), (2, 1))(w), ops.cross(w, w * w)
m[:3].median(), ops.median(m, 0, True), ops.diag_embed(m, 1), ops.diag_embed(m, -2)
ops.histc(m, 3), ops.matrix_power(m[:, :4], 3)
ops.hamming_window(4, False, 0.6, 0.4, dtype=ms.float64) + v[0].double(), ops.adaptive_max_pool3d(u, 3, True)[1].long()
ops.affine_grid(g[..., 0][:, :2], (2, 1, 3, 4), True), ops.bernoulli(m, 1.0), ops.bernoulli(m, b.float())
ops.fold(w.reshape(1, 36, 6), ms.Tensor([3, 5]), (2, 3), (2, 1), (1, 1), (2, 2))
ops.deformable_conv2d(w[:1], w[..., :2, :2], ops.tile(v, (24,)).reshape(1, 24, 2, 2), (2, 2), (1, 1, 2, 1), (1, 0, 0, 0), deformable_groups=2)
x[:, None, i, ..., None], x[:, [True, False, True, True]], x[:, i, :, i], x[..., None, 1, i]
x[:, i, -1], x[2:, i], ops.sort(ops.shuffle(v))[0], ops.sort(ops.randperm(4).float())[0] + v
ops.rand(2, 3) * 0 + v[0], ops.randn(2, 3) * 0 + v[0], ops.randint(0, 5, (3,)) // 5 + j[0]
ops.dropout(m, 0.5) * 0, ops.dropout2d(w, 0.5) * 0, ops.multinomial(p, 2) // 5, ops.bernoulli(m) // 2
ops.randperm(4).sum() + j, ops.shuffle(v).max(), ops.random_categorical(m, 2) // 5, ops.rand_like(x) // 1
""".strip().splitlines()
"""A random result is scaled to a constant, since only its distribution is the same in both."""

RARE_LAYERS = [
    line.split(" @ ")
    for line in """
nn.LSTMCell(5, 5) @ m, (n, p)
nn.GRUCell(5, 5) @ m, n
nn.LSTM(4, 3, batch_first=True) @ s, None, t[:, 0] % 5 + 1
nn.GRU(4, 3, batch_first=True, bidirectional=True) @ s, None, t[:, 0] % 5 + 1
nn.TransformerDecoderLayer(4, 2, 8, batch_first=True) @ s, s
nn.EmbeddingLookup(9, 4, target="CPU", sparse=False) @ t
nn.BiDense(5, 5, 3) @ m, n
nn.ClipByNorm() @ m, v[:1].abs()
nn.CrossEntropyLoss(label_smoothing=0.1) @ m, p
""".strip().splitlines()
]

_WIDE = "((k + 1) * 6364136223846793005 + j[0])"
_DIVISORS = (
    "(k - 2)",
    f"{_WIDE}[::-1]",
    f"({_WIDE}[::-1] >> 20)",
    "(k.astype(ms.int64) * 0 - 2**63)",
)
EXPORT_ONLY = [
    *(f"{_WIDE} // {d}, {_WIDE} % {d}, ops.fmod({_WIDE}, {d})" for d in _DIVISORS),
    *(f"ops.div({_WIDE}, {d}, rounding_mode='trunc')" for d in _DIVISORS),
    *(f"{_WIDE}.astype(ms.uint64) // {d}.astype(ms.uint64)" for d in _DIVISORS),
    *"""
k.int() // (k.int() - 2), k.int() % (k.int() - 2), ops.fmod(k.int(), k.int() - 2)
ops.rand(2, 3) + v[0], ops.randn(2, 3) + v[0], ops.randint(-9, 1000, (20,)) + j[0], ops.dropout(m, 0.3)
ops.randperm(4) + j, ops.shuffle(m), ops.multinomial(p, 2), ops.bernoulli(p, p), mint.normal(m, p)
""".strip().splitlines(),
]
"""MindSpore must get msir's results from msir's file, although its own operators give others.

It rounds 64-bit quotients, treats a divisor of 0 in another way, and draws other random numbers.
"""

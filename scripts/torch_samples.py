"""Calls of the ATen overloads that have a rule, but that few OpInfo samples reach, or none."""

import torch

aten = torch.ops.aten


def floats(*shape):
    return torch.randn(shape).requires_grad_()


def recurrent_calls():
    for name, gates in {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}.items():

        def state(*shape, name=name):
            return [floats(*shape), floats(*shape)] if name == "lstm" else floats(*shape)

        def weights(width, gates=gates):
            return [
                floats(gates * 4, width),
                floats(gates * 4, 4),
                floats(gates * 4),
                floats(gates * 4),
            ]

        yield getattr(aten, f"{name}_cell").default, floats(2, 3), state(2, 4), *weights(3)
        layers, stacked = getattr(aten, name).input, [w for n in (3, 3, 8, 8) for w in weights(n)]
        yield layers, floats(2, 5, 3), state(4, 2, 4), stacked, True, 2, 0.0, False, True, True
        yield (
            layers,
            floats(5, 2, 3),
            state(1, 2, 4),
            weights(3)[:2],
            False,
            1,
            0.0,
            False,
            False,
            False,
        )


def transformer_calls():
    x, attention = torch.randn(2, 5, 8), [8, 2, *map(torch.randn, [(24, 8), 24, (8, 8), 8])]
    rest = [*map(torch.randn, [8, 8, 8, 8, (6, 8), 6, (8, 6), 8])]
    hidden = torch.rand(2, 2, 5, 5) < 0.3
    hidden[..., 0] = False
    for mask, kind in [(None, None), (hidden[0, 0], 0), (hidden[:, 0, 0], 1), (hidden, 2)]:
        yield (
            aten._native_multi_head_attention.default,
            x,
            x,
            x,
            *attention,
            mask,
            True,
            not kind,
            kind,
        )
        layer = aten._transformer_encoder_layer_fwd.default
        yield layer, x, *attention, kind == 1, not kind, 1e-5, *rest, mask, kind


def calls():
    x, image, whole = floats(3, 4), floats(2, 3, 6, 7), torch.randint(-20, 20, (3, 4))
    rows, mask, small = torch.tensor([2, 0]), whole > 0, whole.abs() % 5
    affine, statistics = (floats(3), floats(3)), (torch.randn(3), torch.rand(3) + 0.5)
    for name in ("__and__", "__or__", "__xor__", "__lshift__", "__rshift__"):
        yield getattr(aten, name).Tensor, whole, small
        yield getattr(aten, name).Scalar, whole, 3
    for name in ("bitwise_and", "bitwise_or", "bitwise_xor", "fmod"):
        yield getattr(aten, name).Scalar, whole, 6
    for count in (1, 2, 3):
        pool = getattr(aten, f"max_pool{count}d").default
        yield (
            pool,
            floats(2, 3, *[7] * count),
            [3] * count,
            [2] * count,
            [1] * count,
            [1] * count,
            True,
        )
    for dims in ([0, 1], [-1], [], None):
        yield aten.all.dims, mask, dims
        yield aten.any.dims, mask, dims, True
    for dim in (0, 1, -1):
        yield aten._weight_norm.default, x, torch.norm_except_dim(x, 2, dim).detach() + 1, dim
    yield from recurrent_calls()
    yield from transformer_calls()
    for name in ("_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa"):
        for size, aligned in [([2, 3], False), ([9, 4], False), ([4, 10], True)]:
            yield getattr(aten, name).vec, image, size, aligned, None
    yield from [
        (aten._assert_async.msg, torch.tensor(True), "holds"),
        (aten._assert_scalar.default, True, "holds"),
        (aten._native_batch_norm_legit.no_stats, image, *affine, True, 0.1, 1e-5),
        (
            aten._native_batch_norm_legit_functional.default,
            image,
            *affine,
            *statistics,
            True,
            0.1,
            1e-5,
        ),
        (
            aten._native_batch_norm_legit_no_training.default,
            image.detach(),
            None,
            None,
            *statistics,
            0.1,
            1e-5,
        ),
        (aten._unsafe_index.Tensor, x, [None, rows]),
        (aten._unsafe_index_put.default, x, [rows], floats(2, 4), True),
        (aten._weight_norm.default, x, floats(3, 1), 0),
        (aten._embedding_bag_forward_only.default, x.detach(), rows, torch.tensor([0, 0, 1])),
        (aten.embedding_renorm_.default, torch.randn(3, 4), rows, 0.5, 2.0),
        (aten._neg_view.default, x),
        (aten.normal.float_Tensor, 1.0, torch.ones(3)),
        (lambda: aten.argsort.stable(whole, stable=True, dim=0, descending=True),),
        (lambda: aten.sort.stable(small, stable=True, descending=True),),
        (aten.conv3d.default, image[None], floats(2, 2, 2, 3, 3), floats(2), [1, 2, 1]),
        (aten.reflection_pad3d.default, image, [1, 2, 0, 3, 2, 1]),
        (aten.replication_pad3d.default, image, [1, 2, 0, 3, 2, 1]),
        (aten.std.dim, x, [1], False, True),
        (aten.var.dim, x, [0], True),
        (aten.bernoulli.Tensor, x.detach(), torch.rand(4)),
        (aten.clamp_max.default, x, 0.5),
        (aten.clip.default, x, -0.5, 0.25),
        (aten.concat.default, [x, whole], 1),
        (aten.concatenate.default, [x, x]),
        (aten.contiguous.default, x.T),
        (aten.copysign.Scalar, x, -0.0),
        (aten.conv2d.padding, image, floats(4, 3, 2, 3), None, [1, 1], "same", [1, 2]),
        (lambda: aten.div.Scalar_mode(whole, -3, rounding_mode="trunc"),),
        (aten.fill.Tensor, x, floats()),
        (aten.lift_fresh_copy.default, whole),
        (aten.meshgrid.default, [floats(2), floats(3)]),
        (aten.movedim.int, image, 1, -1),
        (aten.native_dropout.default, x, 0.5, False),
        (aten.native_dropout.default, x, 0.5, True),
        (aten.nonzero_numpy.default, mask),
        (aten.rand_like.default, x),
        (aten.randperm.default, 5),
        (aten.remainder.Scalar_Tensor, -7, small + 1),
        (lambda: aten.scatter.reduce(whole, 0, small % 3, small, reduce="multiply"),),
        (lambda: aten.scatter.value_reduce(whole, 1, small % 4, 2, reduce="add"),),
        (aten.searchsorted.Scalar, torch.arange(6), 2.5),
        (aten.split.sizes, x, [1, 3], 1),
        (aten.swapaxes.default, image, 0, -1),
        (lambda: aten.sym_constrain_range.default(3, min=1, max=3),),
        (aten.sym_constrain_range_for_size.default, 3),
        (lambda: aten.to.dtype_layout(x, dtype=torch.int32),),
        (aten.to.other, x, whole),
        (aten.type_as.default, whole, x),
        (aten.where.default, mask),
        (aten.where.Scalar, mask, 1, 2.5),
        (aten.where.ScalarOther, mask, whole, 2.5),
        (aten.where.ScalarSelf, mask, 1, x),
    ]


def more_calls():
    torch.manual_seed(0)
    return [(str(function), function, args, {}) for function, *args in calls()]

"""Operators without a CPU kernel in MindSpore, or too large for the table, against plain loops."""

import numpy as np
import pytest

import msir as ms
from msir import nn, ops
from msir.nn.probability import distribution

both_modes = pytest.mark.parametrize(
    "prepare", [lambda function: function, pytest.param(ms.jit, marks=pytest.mark.slow)]
)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


@both_modes
def test_suppression_is_greedy_across_blocks(prepare):
    # A chain, in which each box overlaps only its neighbours, and then a crowd.
    chain = [[at, 0, at + 3, 3, 2 - at / 100] for at in range(70)]
    corners = np.random.default_rng(0).uniform(0, 8, (90, 5))
    corners[:, 2:4] += corners[:, :2]
    boxes = np.float32([*chain, *corners])
    ordered, kept = boxes[np.argsort(-boxes[:, 4], kind="stable")], []
    for at, box in enumerate(ordered):
        shared = np.minimum(box[2:4], ordered[kept, 2:4]) - np.maximum(box[:2], ordered[kept, :2])
        shared = shared.clip(0).prod(1)
        areas = (box[2:4] - box[:2]).prod() + (ordered[kept, 2:4] - ordered[kept, :2]).prod(1)
        kept += [at] * (not (shared / (areas - shared) > 0.3).any())
    found, _, mask = prepare(lambda x: ops.NMSWithMask(0.3)(x))(ms.Tensor(boxes))
    assert (found.tolist(), np.flatnonzero(mask.asnumpy()).tolist()) == (ordered.tolist(), kept)


@both_modes
def test_a_random_choice_takes_true_elements_once(prepare):
    ms.set_seed(0)
    flags = ms.Tensor([[True, False, True], [False, True, False]])
    index, mask = prepare(lambda x: ops.RandomChoiceWithMask(8)(x))(flags)
    assert mask.tolist() == [True] * 3 + [False] * 5 and index.dtype is ms.int32
    assert (
        sorted(index.tolist()[:3]) + index.tolist()[3:] == [[0, 0], [0, 2], [1, 1]] + [[0, 0]] * 5
    )
    choose = prepare(lambda x: ops.choice_with_mask(x, 1)[0])
    assert {str(choose(flags).tolist()) for _ in range(30)} == {"[[0, 0]]", "[[0, 2]]", "[[1, 1]]"}


def attention(q, k, v, hidden, shift=0):
    """For (batch, heads, sequence, depth)."""
    k, v = (np.repeat(x, q.shape[1] // k.shape[1], 1) for x in (k, v))
    weights = np.exp(q @ k.mT / 2 + shift) * ~hidden
    return weights / weights.sum(-1, keepdims=True) @ v


Q, K, V = normal(2, 4, 3, 2), normal(2, 2, 5, 2, seed=1), normal(2, 2, 5, 2, seed=2)
AHEAD = np.arange(5) - np.arange(3)[:, None]
LAYOUTS = {
    "BNSD": lambda x: x,
    "BSND": lambda x: x.swapaxes(1, 2),
    "BSH": lambda x: x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1),
    "SBH": lambda x: x.transpose(2, 0, 1, 3).reshape(x.shape[2], len(x), -1),
    "TND": lambda x: x.swapaxes(1, 2).reshape(-1, x.shape[1], x.shape[3]),
}


@both_modes
@pytest.mark.parametrize(
    ("layout", "options", "hidden"),
    [
        ("BNSD", {"sparse_mode": 1, "real_shift": ms.Tensor(normal(1, 4, 3, 5))}, AHEAD == 1),
        ("BSND", {"sparse_mode": 2}, AHEAD > 0),
        ("BSH", {}, AHEAD == 1),
        ("SBH", {"sparse_mode": 4, "pre_tokens": 1, "next_tokens": 0}, (AHEAD > 2) | (AHEAD < 1)),
        (
            "TND",
            {"sparse_mode": 3, "actual_seq_qlen": (3, 6), "actual_seq_kvlen": (5, 10)},
            AHEAD > 2,
        ),
    ],
)
def test_flash_attention(prepare, layout, options, hidden):
    mask = ms.Tensor(hidden if options.get("sparse_mode", 0) < 2 else ~np.tri(8, dtype=bool))

    def attend(q, k, v):
        return ops.flash_attention_score(
            q, k, v, 4, attn_mask=mask, scalar_value=0.5, input_layout=layout, **options
        )

    found = prepare(attend)(*(ms.Tensor(LAYOUTS[layout](x)) for x in (Q, K, V)))
    wanted = attention(Q, K, V, hidden, np.asarray(options.get("real_shift", 0)))
    np.testing.assert_allclose(found.asnumpy(), LAYOUTS[layout](wanted), 0, 1e-5)


def test_the_attention_primitive_gives_its_result_last():
    primitive = ops.FlashAttentionScore(4, scale_value=0.5, input_layout="BNSD")
    found = primitive(*map(ms.Tensor, (Q, K, V)), None, None, None, ms.Tensor(AHEAD > 0))[3]
    np.testing.assert_allclose(found.asnumpy(), attention(Q, K, V, AHEAD > 0), 0, 1e-5)


@pytest.mark.parametrize(("mode", "wanted"), [(0, [-3, -4, 1, 2]), (1, [-2, 1, -4, 3])])
def test_a_quarter_turn_of_the_rotary_embedding(mode, wanted):
    x = ms.Tensor([1.0, 2.0, 3.0, 4.0])
    assert ops.rotary_position_embedding(x, x * 0, x / x, mode).tolist() == wanted


@both_modes
def test_the_gru_follows_its_equations(prepare):
    x, w, u, bias, h = normal(9, 2, 3), normal(3, 6), normal(2, 6, seed=1), normal(6), normal(2, 2)
    run = prepare(lambda x, w, u, bias, h: ops.DynamicGRUV2()(x, w, u, None, bias, None, h)[0])
    for row, found in zip(x, run(*map(ms.Tensor, (x, w, u, bias, h))), strict=True):
        given, hidden = row @ w, h @ u + bias
        reset, update = np.split(1 / (1 + np.exp(-given - hidden))[:, :4], 2, 1)
        h = (1 - update) * np.tanh(given[:, 4:] + reset * hidden[:, 4:]) + update * h
        np.testing.assert_allclose(found.asnumpy(), h, 0, 1e-5)


def test_dropout_in_two_steps():
    ms.set_seed(0)
    mask = ops.DropoutGenMask()((20, 50), ms.Tensor(0.8))
    kept = np.unpackbits(mask.asnumpy(), bitorder="little")[:1000]
    assert mask.shape == (128,) and kept.mean() == pytest.approx(0.8, abs=0.04)
    found = ops.DropoutDoMask()(ops.ones((20, 50)), mask, ms.Tensor(0.8))
    assert found.flatten().tolist() == (kept * 1.25).tolist()


def test_a_padded_permutation():
    found = ops.Randperm(6)(ms.Tensor([4], ms.int32)).tolist()
    assert sorted(found[:4]) + found[4:] == [0, 1, 2, 3, -1, -1]


def test_a_lookup_clips_its_rows_and_gives_zeros_outside_the_table():
    lookup = nn.EmbeddingLookup(2, 2, ms.Tensor([[3.0, 4.0], [0.6, 0.0]]), max_norm=1.0)
    np.testing.assert_allclose(lookup(ms.Tensor([0, 1, 2])), [[0.6, 0.8], [0.6, 0], [0, 0]], 1e-6)


@pytest.mark.parametrize(
    ("draw", "mean", "variance"),
    [
        (lambda n: distribution.Normal(1.0, 2.0).sample((n,)), 1, 4),
        (lambda n: distribution.Uniform().sample((n,), 1.0, high=7.0), 4, 3),
        (lambda n: distribution.Gumbel(0.0, 1.0).sample((n,)), np.euler_gamma, np.pi**2 / 6),
        (lambda n: distribution.Bernoulli(0.2).sample((n,)), 0.2, 0.16),
        (lambda n: distribution.Categorical([0.25, 0.0, 0.75]).sample((n,)), 1.5, 0.75),
        (lambda n: ops.RandomCategorical()(ms.Tensor([[0.0, np.log(3)]]), n)[0], 0.75, 3 / 16),
    ],
)
def test_samples_have_their_moments(draw, mean, variance):
    ms.set_seed(0)
    samples = draw(20000).asnumpy()
    assert samples.shape == (20000,)
    assert (samples.mean(), samples.var()) == pytest.approx((mean, variance), rel=0.05)


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda x: ops.ctc_loss(x, ms.Tensor([[3]]), (2,), (1,)), ValueError, "not from 0 to 2"),
        (lambda x: ops.ctc_loss(x, ms.Tensor([[1]]), (3,), (1,)), ValueError, "input_lengths"),
        (lambda x: ops.ROIAlign(1, 1, 1.0)(x[None], ops.ones((1, 5))), ValueError, "none of the 1"),
        (lambda x: ops.NPUGetFloatStatus()(x), NotImplementedError, "NPUGetFloatStatus"),
    ],
)
def test_refusals(call, error, cause):
    with pytest.raises(error, match=cause):
        call(ops.zeros((2, 1, 3)))

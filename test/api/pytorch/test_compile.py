"""`torch.compile(backend="msir")` against eager PyTorch. `make test-torch` runs these."""

import copy
import gc
import math

import pytest

from msir.dialects.diagnostics import where_raised
from msir.lowering.driver.runnable import Runnable
from msir.runtime.execution.packs import packed_bytes

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint
scan = pytest.importorskip("torch._higher_order_ops").scan
pytestmark = pytest.mark.slow


def compiled(function, dynamic=None, **options):
    return torch.compile(function, backend="msir", fullgraph=True, dynamic=dynamic, options=options)


def assert_close(found, expected, **options):
    torch.testing.assert_close(found, expected, **{"rtol": 1e-4, "atol": 1e-5} | options)


def count_compilations():
    gc.collect()
    return sum(type(value) is Runnable for value in gc.get_objects())


def convolutional():
    return nn.Sequential(
        nn.Conv2d(2, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1),
        nn.Conv2d(4, 4, 3, 2, 1, groups=2), nn.GroupNorm(2, 4), nn.SiLU(), nn.AdaptiveAvgPool2d(1),
        nn.Flatten(), nn.Linear(4, 3),
    )  # fmt: skip


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.qkv, self.norm = nn.Embedding(9, 8, 0), nn.Linear(8, 16), nn.LayerNorm(8)

    def forward(self, ids):
        x = self.words(ids)
        q, k, v = self.qkv(x).unflatten(2, (8, 2)).transpose(1, 2).split([4, 2, 2], 1)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        x = F.gelu(self.norm(x + mixed.transpose(1, 2).flatten(2))) / math.sqrt(ids.shape[1])
        return F.cross_entropy(F.linear(x, self.words.weight).flatten(0, 1), ids.flatten())


@pytest.mark.parametrize(
    ("build", "draw"),
    [
        (convolutional, lambda n: torch.randn(3 + n, 2, 9 + 2 * n, 8)),
        (Decoder, lambda n: torch.randint(9, (2 + n, 5 + 2 * n))),
    ],
)
def test_training_with_changing_shapes(build, draw):
    ours = build()
    theirs, function = copy.deepcopy(ours), compiled(ours, dynamic=True)
    optimizers = [torch.optim.SGD(model.parameters(), 0.1) for model in (ours, theirs)]
    for step in range(3):
        x = draw(step)
        losses = [model(x).square().mean() for model in (function, theirs)]
        for loss, optimizer in zip(losses, optimizers):
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        assert_close(*losses)
        assert_close(*([p.grad for p in model.parameters()] for model in (ours, theirs)))
    assert_close(ours.state_dict(), theirs.state_dict())


def test_one_compilation_serves_all_sizes():
    def function(x, n):
        scaled = F.interpolate(x[None, None], scale_factor=2.0)[0, 0]
        return scaled[: math.ceil(x.shape[0] / 2)] * n / x.numel(), x.new_ones(n) + max(n, 5)

    ours, before = compiled(function, dynamic=True), count_compilations()
    for rows, n in [(6, 7), (9, 4), (12, 9), (7, 3)]:
        assert_close(ours(x := torch.randn(rows, rows + 11), n), function(x, n))
    assert count_compilations() == before + 1


def test_a_number_that_changes_its_sign():
    ours, x = compiled(lambda x, n, share: x * n + share), torch.arange(4.0)
    for n, share in [(2, 0.5), (3, 1.5), (-4, 2.5), (0, -1.0), (2**40, 0.0)]:
        assert_close(ours(x, n, share), x * n + share)


def test_writes_and_views_alias_as_in_eager_mode():
    def function(x, state):
        state[1:] += x[0]
        y = x.sin()
        y.t()[0].mul_(2)
        return y, y[1], state.t(), y.t().clone()

    x, states = torch.randn(2, 3), [torch.ones(3, 3), torch.ones(3, 3)]
    results = [f(x, state) for f, state in zip((compiled(function), function), states)]
    for _, row, transposed, _ in results:
        row.add_(1), transposed[0].zero_()
    assert_close(*results, check_stride=True)
    assert_close(*states)


@pytest.mark.parametrize("backend", ["native", "numpy"])
def test_inputs_of_any_strides(backend):
    def function(*xs):
        return [x * 2 for x in xs], xs[0].as_strided((2, 2), (3, 1), 1) + 1

    base = torch.randn(2, 3, 4, 5)
    xs = base.to(memory_format=torch.channels_last), base[1, :, ::2], base[:1].expand(3, -1, -1, -1)
    xs += base[:0], base.bfloat16().mT, base[0, 0, 0, 1]
    assert_close(compiled(function, backend=backend)(*xs), function(*xs), check_stride=True)


def test_weights_are_read_where_they_are():
    model, x, before = nn.Linear(64, 64).requires_grad_(False), torch.randn(32, 64), packed_bytes()
    ours = compiled(model)
    assert_close(ours(x), model(x))
    model.weight.data.mul_(2)
    model.bias.numpy()[:] = 3
    assert_close(ours(x), model(x))
    assert packed_bytes() <= before


def test_the_backward_pass_gets_a_view_of_a_weight_and_no_copy():
    model, saved = nn.Linear(5, 7), []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        compiled(model)(torch.randn(3, 5, requires_grad=True))
    assert [x.data_ptr() for x in saved if x.numel() == 35] == [model.weight.data_ptr()]


def test_freezing_packs_each_model_for_itself():
    models, x = [nn.Linear(64, 64).requires_grad_(False) for _ in "ab"], torch.randn(32, 64)
    gc.collect()
    ours, before = compiled(lambda model: model(x), freezing=True), packed_bytes()
    for model in models * 2:
        assert_close(ours(model), model(x))
    assert packed_bytes() > before


def test_random_numbers_follow_the_seed_and_their_distributions():
    def function(x):
        kinds = torch.rand_like(x), torch.randn(x.shape), torch.randint(2, 6, x.shape)
        return F.dropout(x, 0.25), *kinds, torch.empty_like(x).exponential_(2), torch.randperm(50)

    ours, x = compiled(function), torch.ones(20000, requires_grad=True)
    torch.manual_seed(1)
    first, second = ours(x), ours(x)
    torch.manual_seed(1)
    assert_close(ours(x), first)
    assert not any(map(torch.equal, first, second))
    moments = [(1, 1 / 3), (0.5, 1 / 12), (0, 1), (3.5, 1.25), (0.5, 0.25)]
    for y, (mean, variance) in zip(first, moments):
        assert_close(
            [y.float().mean().item(), y.float().var().item()],
            [float(mean), float(variance)],
            atol=0.04,
        )
    assert first[-1].sort().values.tolist() == [*range(50)]
    assert_close(torch.autograd.grad(first[0].sum(), x)[0], first[0])


def test_branches_loops_and_extents_from_data():
    def function(x):
        y = torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x * 2, (x,))
        _, z = torch.while_loop(
            lambda n, z: n < x.argmax(), lambda n, z: (n + 1, z * 2), (torch.tensor(0), y)
        )
        return z, x[x > 0] * x.max().item(), torch.ones((x < 0).sum().item())

    ours = compiled(function)
    for x in (torch.tensor([1.0, -2, 3]), torch.tensor([-1.0, -0.5, -3])):
        assert_close(ours(x), function(x))


def test_a_query_that_sees_no_key_gives_zeros():
    inputs = [torch.randn(1, 2, 3, 4, requires_grad=True) for _ in "qkv"]
    mask = torch.tensor([[0, 0, 0], [1, 0, 1], [1, 1, 1]]).bool()
    ys = [
        f(*inputs, mask)
        for f in (compiled(F.scaled_dot_product_attention), F.scaled_dot_product_attention)
    ]
    assert_close(*([y, torch.autograd.grad(y.square().sum(), inputs)] for y in ys))


def test_autocast():
    model, x = nn.Sequential(nn.Linear(8, 8), nn.Softmax(1)), torch.randn(4, 8)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(compiled(model)(x), model(x))


def test_missing_operators_are_refused_by_name_at_their_line():
    def function(x):
        return torch.special.bessel_j0(x) + torch.special.airy_ai(x)

    with pytest.raises(
        NotImplementedError, match="aten.special_airy_ai, aten.special_bessel_j0"
    ) as caught:
        compiled(function)(torch.ones(2))
    assert where_raised(caught.value)[0][:2] == (__file__, function.__code__.co_firstlineno + 1)


def test_an_index_out_of_range_is_an_error_at_its_line():
    def function(table, ids):
        return F.embedding(ids, table)

    with pytest.raises(IndexError) as caught:
        compiled(function)(torch.ones(3, 2), torch.tensor([0, 3]))
    assert where_raised(caught.value)[0][:2] == (__file__, function.__code__.co_firstlineno + 1)


@pytest.mark.parametrize(
    ("options", "x", "message"),
    [
        ({"mode": "max-autotune"}, 1.0, "has no modes"),
        ({"options": {"cpp_wrapper": True}}, 1.0, "has the options backend, freezing"),
        ({}, 1j, "these operators are not supported: complex.aten.sin"),
    ],
)
def test_what_cannot_be_obeyed_is_refused(options, x, message):
    with pytest.raises(RuntimeError, match=message):
        torch.compile(lambda x: x.sin(), backend="msir", **options)(torch.tensor(x))


def test_the_fused_kernels_of_a_transformer_in_inference():
    layer = nn.TransformerEncoderLayer(8, 2, 12, batch_first=True).eval()
    x, padding = torch.randn(2, 5, 8), torch.arange(5) >= torch.tensor([[3], [5]])

    def function(x):
        return layer(x, src_key_padding_mask=padding), layer.self_attn(x, x, x, need_weights=False)[
            0
        ]

    with torch.no_grad():
        assert_close(compiled(function)(x), function(x))


def test_an_optimizer_step():
    models = [model := nn.Linear(3, 2), copy.deepcopy(model)]
    optimizers = [torch.optim.AdamW(model.parameters(), 0.1, foreach=True) for model in models]
    steps = torch.compile(optimizers[0].step, backend="msir"), optimizers[1].step
    for x in torch.randn(2, 4, 3):
        for model, step in zip(models, steps):
            model.zero_grad()
            model(x).square().sum().backward()
            step()
    assert_close(*(model.state_dict() for model in models))


def test_samples_of_a_multinomial_follow_their_weights():
    def function(weights):
        return torch.multinomial(weights, 4000, True), torch.multinomial(weights.expand(4000, 4), 2)

    weights = torch.tensor([1.0, 0, 2, 5])
    replaced, pairs = compiled(function)(weights)
    for samples in (replaced, pairs[:, 0]):
        assert_close(samples.bincount() / 4000, weights / 8, atol=0.03)
    assert (pairs[:, 0] != pairs[:, 1]).all() and (pairs != 1).all()


def test_scan_and_checkpointing():
    def function(x):
        y = checkpoint(lambda x: x.sin().sin(), x, use_reentrant=False)
        return scan(lambda total, row: (total * row + 1, total - row), torch.ones(3), y)

    x = torch.randn(4, 3, requires_grad=True)
    results = [f(x) for f in (compiled(function), function)]
    assert_close(*([ys, torch.autograd.grad(ys[0].sum() + ys[1].sum(), x)] for ys in results))


def test_a_gradient_without_memory():
    x = torch.randn(5, requires_grad=True)
    compiled(lambda x: x * x)(x).sgn().sum().backward()
    assert x.grad.tolist() == [0] * 5

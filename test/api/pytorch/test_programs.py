"""What training and serving programs do around `torch.compile`. Each also runs in eager mode."""

import pytest
from xdsl.passes import ModulePass

import msir as ms
from msir import ops, passes
from msir.passes import ge

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint
pytestmark = pytest.mark.slow


def compiled(function, **options):
    return torch.compile(function, backend="msir", **options)


def gradients(model):
    return [p.grad for p in model.parameters()]


def accumulating_gradients(wrap):
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Tanh(), nn.Linear(3, 3))
    model[3].weight, function = model[0].weight, wrap(model)
    ys = [function(x) for x in torch.randn(3, 4, 3)]
    for y in [*reversed(ys), ys[0]]:
        y.square().sum().backward(retain_graph=True)
    return ys, gradients(model), model.state_dict()


@torch.no_grad()
def replacing_weights(wrap):
    model, x = nn.Linear(4, 4), torch.randn(2, 4)
    ys = [(function := wrap(model))(x)]
    for assign in (False, True):
        model.load_state_dict(nn.Linear(4, 4).state_dict(), assign=assign)
        ys.append(function(x))
    model.weight.data = torch.randn(4, 4).t()
    return ys, function(x)


def breaking_the_graph(wrap):
    def function(x, w):
        with torch.no_grad():
            y = x * w
            torch._dynamo.graph_break()
            y += w
        return (y * w if y.sum() > 0 else y - w).sum()

    w, function = torch.ones(3, requires_grad=True), wrap(function)
    ys = [function(torch.full((3,), x), w) for x in (2.0, -3.0)]
    sum(ys).backward()
    return ys, w.grad


def scheduling_a_learning_rate(wrap):
    model = nn.Linear(3, 2)
    optimizer = torch.optim.SGD(model.parameters(), torch.tensor(0.1), momentum=0.9)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
    update = wrap(lambda p, rate: p.addcmul_(p, p, value=rate))
    for x in torch.randn(2, 4, 3):
        model(x).square().sum().backward()
        wrap(optimizer.step)(), schedule.step()
        update(model.bias.data, optimizer.param_groups[0]["lr"])
    return model.state_dict()


def counting(wrap):
    def function(x, n):
        found = n.unique(return_inverse=True, return_counts=True), n.unique_consecutive()
        return found, n.view(-1, 2).unique(dim=0), n.bincount(), n.bincount(x), x.histc(5)

    function = wrap(function, fullgraph=True)
    return [function(torch.randn(12), torch.randint(most, (12,))) for most in (2, 6)]


def rotating_by_complex_numbers(wrap):
    def function(x, turns, angles):
        z = torch.view_as_complex(x.unflatten(2, (-1, 2)))
        z = z * turns[1 : x.shape[1] + 1] * torch.polar(torch.ones_like(angles), angles)
        return torch.view_as_real(z).flatten(2), (z.conj() - 2j).transpose(0, 1) + x[0, 0, 0]

    function, results = wrap(function, fullgraph=True), []
    for n in (3, 5):
        x, turns = torch.randn(2, n, 8, requires_grad=True), torch.randn(4, 9, dtype=torch.cfloat)
        y, z = function(x, turns.t().conj(), torch.randn(4))
        results.append((y, z, z.stride(), torch.autograd.grad(y.sin().sum() + z.abs().sum(), x)))
    return results


def filtering_spectra(wrap):
    def function(x, w):
        spectrum = torch.fft.rfft2(x, norm="ortho")
        kept = torch.zeros_like(spectrum)
        kept[..., :2] = torch.einsum("bif,oif->bof", spectrum[..., :2], w)
        frames = torch.stft(x[0], 4, 2, window=torch.hann_window(4), return_complex=True)
        return torch.fft.irfft2(kept, x.shape[1:], norm="ortho"), (1 / (frames + 9)).conj().imag

    function, w, results = wrap(function, fullgraph=True), torch.randn(3, 3, 2) * (1 + 2j), []
    for n in (8, 7):
        ys = function(x := torch.randn(2, 3, n, requires_grad=True), w.requires_grad_())
        results.append((ys, torch.autograd.grad(sum(y.sin().sum() for y in ys), (x, w))))
    return results


def solving_systems(wrap):
    def function(a, b):
        lower = torch.linalg.cholesky(a @ a.mT + torch.eye(a.shape[-1]))
        solutions = torch.linalg.solve(a, b), a.inverse(), torch.cholesky_solve(b[..., None], lower)
        return *solutions, a.det(), a.mT.det(), a.slogdet()[0] * a.mT.slogdet()[1]

    function, results = wrap(function, fullgraph=True), []
    for n in (3, 4):
        a, b = (
            torch.randn(s, dtype=torch.float64, requires_grad=True) for s in [(2, n, n), (2, n)]
        )
        ys = function(a, b)
        results.append((ys, torch.autograd.grad(sum(y.sin().sum() for y in ys), (a, b))))
    return results


def initialising_by_quantiles(wrap):
    y = wrap(torch.erfinv)(x := torch.tensor([-0.99, 0, 0.3], requires_grad=True))
    return y, torch.autograd.grad(y.sum(), x)


def taking_a_tangent_inside(wrap):
    function = wrap(lambda x, dx: torch.func.jvp(torch.sin, (x,), (dx,)), fullgraph=True)
    return function(torch.randn(3), torch.randn(3))


def limiting_embeddings(wrap):
    table = nn.Embedding(5, 3, max_norm=1.0)
    (y := wrap(table)(torch.tensor([1, 1, 3]))).sum().backward()
    return y, table.weight, table.weight.grad


def saving_strides_for_the_backward_pass(wrap):
    def function(x):
        y = (x[:, :, None] * x[:, None]).permute(2, 0, 1)
        y += x.sin()
        return y.square().sum()

    function = wrap(function, dynamic=True)
    xs = [torch.randn(n, n + 2, requires_grad=True) for n in (3, 6)]
    return [torch.autograd.grad(function(x), x) for x in xs]


@pytest.mark.parametrize(
    "program",
    [
        accumulating_gradients,
        replacing_weights,
        breaking_the_graph,
        scheduling_a_learning_rate,
        counting,
        rotating_by_complex_numbers,
        filtering_spectra,
        solving_systems,
        initialising_by_quantiles,
        taking_a_tangent_inside,
        limiting_embeddings,
        saving_strides_for_the_backward_pass,
    ],
)
def test_a_program_agrees_with_eager_mode(program):
    expected = program(lambda function, **options: function)
    torch.manual_seed(0)
    torch.testing.assert_close(program(compiled), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("dynamic", [False, True])
def test_checkpointing_draws_the_same_numbers_again(dynamic):
    def block(x):
        return (F.dropout(x, 0.5) * torch.rand(x.shape)).square()

    function = compiled(lambda x: checkpoint(block, x, use_reentrant=False), dynamic=dynamic)
    x = torch.ones(400, requires_grad=True)
    first, second = function(x), function(x)
    assert 150 < first.count_nonzero() < 250 and not first.equal(second)
    for y in (first, second):
        torch.testing.assert_close(torch.autograd.grad(y.sum(), x)[0], 2 * y)


@pytest.mark.parametrize("has_gradient", [False, True])
@pytest.mark.parametrize(("name", "fault"), [("inv", "singular"), ("cholesky", "positive")])
def test_a_failed_factorisation_raises_unless_it_gives_its_info(name, fault, has_gradient):
    a = torch.stack([torch.eye(3), torch.ones(3, 3)]).requires_grad_(has_gradient)
    with pytest.raises(RuntimeError, match=fault):
        compiled(getattr(torch.linalg, name), fullgraph=True)(a)
    quiet = getattr(torch.linalg, f"{name}_ex")
    assert compiled(quiet, fullgraph=True)(a).info.equal(quiet(a).info)


def test_the_storage_under_a_complex_view_is_refused():
    function = compiled(lambda z: torch.view_as_real(z[1:]).as_strided((2,), (1,), 0) + 1)
    with pytest.raises(NotImplementedError, match="the storage of a complex"):
        function(torch.randn(3, dtype=torch.cfloat))


def test_a_tangent_from_outside_is_refused():
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="a dual tensor"):
        compiled(torch.sin)(forward_ad.make_dual(torch.ones(3), torch.ones(3)))


@passes.rewrite(ge.Sin)
def sine_to_tanh(x):
    return ops.tanh(x)


@pytest.fixture
def place():
    yield lambda *placed: ms.set_context(passes=list(placed))
    ms.set_context(passes=[])


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("stage", ["forward", "ge"])
def test_passes_of_the_context_hold_while_they_are_set(place, stage, dynamic):
    function, x = compiled(lambda x: x.sin() * 2, dynamic=dynamic), torch.randn(5)
    for placed, expected in [
        ((), x.sin()),
        ([passes.at(stage, sine_to_tanh)], x.tanh()),
        ((), x.sin()),
    ]:
        place(*placed)
        torch.testing.assert_close(function(x), expected * 2)


def test_passes_reach_the_backward_graph(place):
    place(sine_to_tanh)
    x = torch.randn(5, requires_grad=True)
    torch.testing.assert_close(torch.autograd.grad(compiled(torch.cos)(x).sum(), x)[0], -x.tanh())


def test_a_pass_cannot_come_before_the_differentiation_of_pytorch(place):
    place(passes.at("forward", sine_to_tanh))
    with pytest.raises(ValueError, match="PyTorch has differentiated this graph already"):
        compiled(torch.sin)(torch.randn(5, requires_grad=True))


def test_passes_on_nests_and_saved_graphs(place, tmp_path):
    seen = []

    class Look(ModulePass):
        name = "look"

        def apply(self, context, module):
            seen.append(passes.to_text(module))

    place(passes.at("loop", Look), passes.at("scheduled", Look))
    ms.set_context(save_graphs=True, save_graphs_path=str(tmp_path))
    try:
        torch.testing.assert_close(compiled(torch.exp)(x := torch.randn(50)), x.exp())
    finally:
        ms.set_context(save_graphs=False)
    assert len(set(seen)) == 2 and all("loop." in text for text in seen)
    assert "ge.Exp" in next(tmp_path.glob("*/00_imported.mlir")).read_text()
    assert len([*tmp_path.glob("*/*_look.mlir")]) == 2

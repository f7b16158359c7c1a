"""Graphs that reach ATen without AOTAutograd, and the kinds that must not, against eager PyTorch."""

import pytest

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
pytestmark = pytest.mark.slow


def compiled(function, is_direct=True):
    """A back end around ours sees which route each graph took."""
    from msir.torch._backend import compile_graph
    from msir.torch._graphs import CompiledGraph

    def backend(module, inputs):
        result = compile_graph(module, inputs)
        assert isinstance(result, CompiledGraph) == is_direct
        return result

    return torch.compile(function, backend=backend, fullgraph=True, dynamic=False)


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5, check_stride=True)


def test_writes_reach_views_and_no_copies():
    def function(x):
        y = x * 2
        row = y[1]
        y.add_(1), row.mul_(3)
        y[:, 0], y[y > 3] = 7, 0.5
        constant = torch.tensor([1.0, 2, 3])
        constant += y[0]
        _, half = y.chunk(2, 1)
        F.hardswish(half, inplace=True)
        copies = F.pad(y, (0, 0)), y.repeat(1, 1), y.roll(0), y.t().reshape(9), y.half()
        for at, each in enumerate(copies):
            each += at + 1
        return y, row, constant, half, x.contiguous(), torch.tensor([4, 5]), *copies

    def run(function, x):
        for at, y in enumerate(first := function(x)):
            y.add_(at)
        return first, function(x), x

    x = torch.randn(3, 3)
    assert_close(run(compiled(function), x.clone()), run(function, x.clone()))


def test_calls_that_differ_in_little_are_traced_apart():
    def function(n, x):
        parts = x.split(2)
        scaled = (
            n * 1,
            n * 1.0,
            x * 0.0,
            x * -0.0,
            n[1:],
            n[:1],
            x @ x,
            x @ x.sin(),
            x.t() + 1,
            x + 1,
        )
        return *scaled, 1 / scaled[3], *(part.as_strided((2,), (1,)) + 1 for part in parts)

    inputs = torch.arange(4), torch.randn(4, 4)
    assert_close(compiled(function)(*inputs), function(*inputs))


def test_modes_hold_for_the_calls_inside_them():
    weight = nn.Parameter(torch.randint(-3, 4, (4, 4)).float())

    @torch.no_grad()
    def function(x):
        with torch.autocast("cpu", torch.bfloat16):
            first = x @ weight
            with torch.autocast("cpu", enabled=False):
                second = x @ weight
            third = x @ weight
        return first, second, third, x @ weight

    assert_close(compiled(function)(x := torch.eye(4) + 1), function(x))
    assert torch.is_grad_enabled() and not torch.is_autocast_enabled("cpu")


def test_a_mask_from_vmap():
    def function(x):
        rows = torch.arange(4)
        mask = torch.vmap(torch.vmap(lambda q, k: k <= q, (None, 0)), (0, None))(rows, rows)
        return F.scaled_dot_product_attention(x, x, x, mask).contiguous()

    assert_close(compiled(function)(x := torch.randn(1, 2, 4, 8)), function(x))


def test_inference_mode_and_channels_last():
    layers = (
        nn.Conv2d(2, 4, 3),
        nn.BatchNorm2d(4),
        nn.ReLU6(inplace=True),
        nn.Upsample(scale_factor=2),
    )
    model = nn.Sequential(*layers).eval().to(memory_format=torch.channels_last)
    with torch.inference_mode():
        x = torch.randn(2, 2, 5, 5).to(memory_format=torch.channels_last)
        assert_close(compiled(model)(x), model(x))


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: a.add_(1) * b,
        lambda a, b: (a + 1).unsqueeze_(0) * b,
        lambda a, b: a @ b.outer(b),
        lambda a, b: torch.add(a, 1, out=b),
        lambda a, b: F.batch_norm(a.expand(2, 3) * 2, b, b.exp(), training=True),
    ],
)
def test_writes_to_inputs_and_to_metadata_take_aot_autograd(function):
    def run(function):
        x = torch.arange(4.0)
        return function(x[:3], x[:3]), x

    assert_close(run(compiled(function, is_direct=False)), run(function))

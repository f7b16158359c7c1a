"""Programs that the installed PyTorch exports. `make test-torch` runs these."""

import pytest

import msir as ms
from msir.dialects.signature import entry_function, signature_of

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
pytestmark = pytest.mark.slow


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


@pytest.fixture
def loaded(tmp_path):
    def load(function, *inputs, dynamic=None):
        torch.manual_seed(0)
        shapes = dynamic and {"inputs": dynamic}
        torch.export.save(
            torch.export.export(Calling(function), inputs, dynamic_shapes=shapes),
            tmp_path / "m.pt2",
        )
        return ms.torch.load(tmp_path / "m.pt2")

    return load


def assert_close(found, expected):
    found = [
        torch.from_numpy(y.asnumpy()) for y in (found if isinstance(found, tuple) else [found])
    ]
    torch.testing.assert_close(
        found, [*expected] if isinstance(expected, tuple) else [expected], rtol=1e-4, atol=1e-5
    )


def test_pytorch_decomposes_what_has_no_rule(loaded):
    def function(x):
        return (
            F.softshrink(x),
            F.smooth_l1_loss(x, x.flip(0)),
            x.nansum(0, dtype=torch.float64),
            x.ravel(),
        )

    model = loaded(function, torch.randn(4, 3), dynamic=({0: torch.export.Dim("rows")},))
    for x in (torch.randn(4, 3), torch.randn(6, 3)):
        assert_close(model(x), function(x))


def test_linear_systems(loaded):
    def function(a):
        return a.inverse(), a.det(), torch.linalg.solve(a, a.tanh().erfinv() + 1)

    model = loaded(function, torch.randn(2, 3, 3))
    assert_close(model(a := torch.rand(2, 3, 3) + torch.eye(3).flip(0)), function(a))


def test_a_write_through_a_view_without_a_rule_is_refused(loaded):
    def function(x):
        y = x + 1
        y.ravel().mul_(2)
        return y

    with pytest.raises(NotImplementedError, match="a write that may reach through aten.ravel"):
        loaded(function, torch.ones(2, 2))


def test_a_conversion_aliases_only_where_it_does_in_pytorch(loaded):
    def function(x):
        y = x + 1
        taken = (
            y.contiguous(),
            y.t().contiguous(),
            y.float(),
            y.double(),
            y.to(torch.float32, copy=True),
        )
        taken += (
            y.flatten(),
            y.t().flatten(),
            F.dropout(y, 0.5, False),
            y.as_strided((2, 2), (1, 2), 1),
        )
        y[1] = 7
        y.permute(1, 0)[::2].mul_(2)
        y[y > 10] = 0
        return taken

    assert_close(loaded(function, x := torch.randn(2, 3))(x), function(x))


def test_an_int_input_and_a_derived_axis(loaded):
    def function(x, y, n):
        return x.sum() + y[:n]

    rows = torch.export.Dim("rows")
    dynamic = {0: 2 * rows}, {0: rows + 8}, torch.export.Dim.DYNAMIC
    model = loaded(function, torch.ones(6), torch.ones(11), 4, dynamic=dynamic)
    assert_close(model(*(inputs := (torch.randn(10), torch.randn(13), 7))), function(*inputs))
    with pytest.raises(ValueError, match="axis 0 of the input 'inputs_1' must have the extent 13"):
        model(torch.randn(10), torch.randn(12), 7)


@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.TransformerEncoderLayer(4, 2, 8, batch_first=True),
        lambda: nn.LSTM(4, 3, 2, proj_size=2),
        lambda: nn.GRU(4, 3, bidirectional=True),
    ],
)
def test_layers(loaded, build):
    layer, x = build().eval(), torch.randn(2, 5, 4)
    found, expected = loaded(layer, x)(x), layer(x)
    assert_close(found[0], expected[0].detach())


def test_dropout_draws_anew_in_each_call(loaded):
    model = loaded(nn.Dropout(0.5), x := torch.ones(4000))
    first, second = model(x).asnumpy(), model(x).asnumpy()
    assert {*first} == {0, 2} and abs(first.mean() - 1) < 0.1 and (first != second).any()


def test_ir_takes_and_gives_the_state_of_its_random_numbers(loaded, tmp_path):
    loaded(nn.Dropout(0.5), torch.ones(3))
    module, weights = ms.torch.read_module(tmp_path / "m.pt2")
    results = signature_of(entry_function(module)).results
    assert [slot.weight for slot in results] == [None, *weights] == [None, "msir.random_state"]


def test_a_branch_on_an_int_input_is_guarded(loaded):
    def function(x, n):
        return x * n if n % 3 else -x

    model = loaded(function, x := torch.ones(2), 4, dynamic=(None, torch.export.Dim.DYNAMIC))
    assert_close(model(x, 7), x * 7)
    with pytest.raises(ValueError, match="exported for inputs with .* % 3"):
        model(x, 6)


def test_squeeze_drops_a_dynamic_axis_of_one(loaded):
    model = loaded(
        lambda x: x.squeeze() + 1, torch.ones(3, 1), dynamic=({0: torch.export.Dim("n")},)
    )
    assert [model(torch.ones(n, 1)).shape for n in (4, 1)] == [(4,), ()]

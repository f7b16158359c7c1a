"""`msir.quantize`, against NumPy on the integers and scales that it stores."""

import copy

import numpy as np
import pytest
from harness import assert_close_in_norm, normal

import msir as ms
from msir import Tensor, mint, nn, ops


def decoded(layer, name, columns):
    """The matrix, read from its Parameters by the documented format."""
    values = getattr(layer, f"{name}_quantized").asnumpy().astype(np.int64)
    scales = getattr(layer, f"{name}_scale").float().asnumpy().astype(np.float64)
    if values.ndim == 2:
        return values * scales[:, None]
    nibbles = np.stack([values % 16, values // 16 % 16], -1).reshape(*scales.shape, 32)
    signed = np.where(nibbles < 8, nibbles, nibbles - 16)
    return (signed * scales[..., None]).reshape(len(values), -1)[:, :columns]


def dense(inputs, outputs):
    return nn.Dense(inputs, outputs, Tensor(normal(outputs, inputs)), Tensor(normal(outputs)))


class Tied(nn.Cell):
    def __init__(self, seed=0):
        super().__init__()
        self.embed = nn.Embedding(50, 64, embedding_table=Tensor(normal(50, 64, seed=seed)))
        self.head = mint.nn.Linear(64, 50, bias=False)
        self.head.weight = None
        self.head.weight = self.embed.embedding_table

    def construct(self, ids):
        x = self.embed(ids)
        return self.head(x), ops.matmul(x, self.embed.embedding_table.T)


@pytest.mark.parametrize(("bits", "error"), [(8, 0.008), (4, 0.09)])
def test_the_matrix_is_near_the_original_and_takes_its_bits(bits, error):
    layer = dense(256, 64)
    assert ms.quantize(layer, bits) is layer
    original = normal(64, 256)
    assert np.linalg.norm(decoded(layer, "weight", 256) - original) < error * np.linalg.norm(
        original
    )
    assert layer.weight_quantized.nbytes == 64 * 256 * bits // 8
    assert [parameter.name for parameter in layer.trainable_params()] == ["bias"]
    assert_close_in_norm(layer.weight, decoded(layer, "weight", 256).astype(np.float32), 1e-7)


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize(
    ("backend", "rows", "columns"),
    [(None, 3, 45), ("numpy", 3, 45), ("native", 1, 96), ("native", 9, 45), ("native", 2, 608)],
)
def test_a_layer_multiplies_by_the_stored_matrix(bits, backend, rows, columns):
    layer, x = ms.quantize(dense(columns, 21), bits), normal(1, rows, columns)
    run = ms.jit(lambda x: layer(x), backend=backend) if backend else layer
    expected = x @ decoded(layer, "weight", columns).T + normal(21)
    assert_close_in_norm(run(Tensor(x)), expected.astype(np.float32))


@pytest.mark.parametrize("bits", [8, 4])
def test_any_number_of_rows_shares_one_compilation(bits):
    layer = ms.quantize(dense(64, 40), bits)
    run = ms.jit(lambda x: layer(x), input_signature=Tensor(shape=[None, 64], dtype=ms.float32))
    for rows in (7, 1, 20):
        expected = normal(rows, 64) @ decoded(layer, "weight", 64).T + normal(40)
        assert_close_in_norm(run(Tensor(normal(rows, 64))), expected.astype(np.float32))


@pytest.mark.parametrize("bits", [8, 4])
def test_tied_weights_stay_one_matrix_and_a_compiled_net_follows(bits):
    net, ids = Tied(), np.array([[3, 49, 0]], np.int32)
    run = ms.jit(lambda ids: net(ids))
    run(Tensor(ids))
    ms.quantize(net, bits)
    assert len(list(net.get_parameters())) == 2
    table = decoded(net.embed, "embedding_table", 64)
    expected = [(table[ids] @ table.T).astype(np.float32)] * 2
    assert_close_in_norm(run(Tensor(ids)), expected)
    assert_close_in_norm(copy.deepcopy(net)(Tensor(ids)), expected)
    assert "50x64xf32>" not in str(run.lower(Tensor(ids)).loop)


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("format", ["ckpt", "safetensors"])
def test_a_checkpoint_loads_into_a_network_that_is_quantized_alike(bits, format, tmp_path):
    saved, other = ms.quantize(Tied(), bits), ms.quantize(Tied(seed=1), bits)
    ms.save_checkpoint(saved, tmp_path / "net", format=format)
    loaded = ms.load_checkpoint(tmp_path / f"net.{format}", format=format)
    assert ms.load_param_into_net(other, loaded) == ([], [])
    np.testing.assert_array_equal(other.head.weight, saved.head.weight)


def test_a_network_of_halves_keeps_its_dtype():
    table = Tensor(normal(9, 40), ms.bfloat16)
    net = nn.SequentialCell(
        mint.nn.Embedding(9, 40, _weight=table, dtype=ms.bfloat16),
        nn.Dense(40, 5, dtype=ms.bfloat16),
    )
    ids = Tensor([1, 8])
    before, after = net(ids), ms.quantize(net)(ids)
    assert after.dtype is ms.bfloat16
    assert_close_in_norm(after.float(), before.float().asnumpy(), 0.03)


def test_a_gradient_passes_through_a_quantized_layer():
    layer = ms.quantize(dense(32, 5), 4)
    found = ms.grad(lambda x: layer(x).sum())(Tensor(normal(1, 32)))
    assert_close_in_norm(found, decoded(layer, "weight", 32).sum(0)[None].astype(np.float32))


@pytest.mark.parametrize("bits", [8, 4])
def test_rows_of_zeros_stay_zero(bits):
    layer = ms.quantize(nn.Dense(32, 2, weight_init="zeros"), bits)
    np.testing.assert_array_equal(layer.weight, np.zeros((2, 32)))


def test_what_cannot_be_quantized_is_refused_and_changes_nothing():
    net = nn.SequentialCell(dense(4, 4), nn.Dense(4, 4, Tensor(np.full((4, 4), np.nan, "f4"))))
    with pytest.raises(ValueError, match=r"'1\.weight', which holds NaN"):
        ms.quantize(net)
    assert isinstance(net[0].weight, ms.Parameter)
    with pytest.raises(ValueError, match="bits must be 8 or 4, got 2"):
        ms.quantize(net, 2)
    with pytest.raises(ValueError, match="has no Dense, Linear or Embedding"):
        ms.quantize(nn.ReLU())
    with pytest.raises(ValueError, match="has 8 bits already"):
        ms.quantize(ms.quantize(dense(4, 4)), 4)
    with pytest.raises(ValueError, match="max_norm"):
        ms.quantize(mint.nn.Embedding(4, 4, max_norm=1.0))


@pytest.mark.parametrize("bits", [8, 4])
def test_to_converts_the_matrix_and_keeps_its_scales(bits):
    table = Tensor(normal(5, 64) * 2e-4)
    layer = ms.quantize(nn.Embedding(5, 64, embedding_table=table), bits)
    expected = decoded(layer, "embedding_table", 64).astype(np.float32).astype(np.float16)
    rows = layer.to(ms.float16)(ops.arange(5)).asnumpy()
    np.testing.assert_array_equal(rows, expected, strict=True)

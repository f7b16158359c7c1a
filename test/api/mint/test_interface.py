"""What PyTorch's values do not show: signatures, Parameters, views, refusals and collectives."""

import json
import math
from operator import attrgetter

import numpy as np
import pytest
from mint import signatures

import msir as ms
from msir import mint
from msir.mint import distributed
from msir.mint.nn import functional as F

RECORDED = json.loads(signatures.RECORD.read_text())


def test_signatures_are_mindspores():
    ours = {
        f"{module}.{name}": signatures.signature(attrgetter(f"{module}.{name}")(ms))
        for module in signatures.MODULES
        for name in attrgetter(module)(ms).__all__
        if f"{module}.{name}" in RECORDED
    }
    assert len(ours) > 250
    assert {
        name: (found, RECORDED[name]) for name, found in ours.items() if found != RECORDED[name]
    } == {}


@pytest.mark.parametrize("layer", signatures.LAYERS)
def test_parameters_are_mindspores(layer):
    assert signatures.parameters(ms, layer) == RECORDED[layer]


@pytest.mark.parametrize(
    ("layer", "fan_in"),
    [
        ("Linear(100, 200)", 100),
        ("Conv2d(16, 200, 3, groups=2)", 72),
        ("ConvTranspose2d(8, 200, 2, groups=2)", 400),
    ],
)
def test_weights_start_uniform_within_the_root_of_the_fan_in(layer, fan_in):
    ms.set_seed(0)
    for weight in eval(layer, vars(mint.nn)).get_parameters():
        assert 0.9 < np.abs(weight.asnumpy()).max() * math.sqrt(fan_in) <= 1


def test_an_embedding_starts_standard_normal_with_a_zero_padding_row():
    ms.set_seed(0)
    table = mint.nn.Embedding(100, 40, padding_idx=-1).weight.asnumpy()
    assert table[:-1].std() == pytest.approx(1, abs=0.05)
    assert not table[-1].any()


def test_a_changed_option_recompiles():
    layer, x = mint.nn.Softmax(0), mint.zeros((2, 4))
    compiled = ms.jit(lambda x: layer(x), backend="numpy")
    assert compiled(x)[0, 0].item() == 0.5
    layer.dim = 1
    assert compiled(x)[0, 0].item() == 0.25


def test_to_float_casts_the_weights():
    assert mint.nn.Conv1d(1, 1, 1).to_float(ms.float16)(mint.ones((1, 1, 2))).dtype is ms.float16


@pytest.mark.parametrize(
    "view",
    ["mint.split(x, 1, 1)[1]", "mint.select(x, 1, 1)", "mint.t(x)[1]", "mint.flatten(x)[1::2]",
     "mint.narrow(x, 1, 1, 1)", "mint.permute(x, (1, 0))[1]", "mint.chunk(x, 2, -1)[1]"],
)  # fmt: skip
def test_views_reach_their_base_as_in_mindspore(view, monkeypatch):
    monkeypatch.setattr("msir.runtime.settings.settings.compat", "mindspore")
    x = mint.zeros((2, 2))
    eval(view).fill_(1)
    assert x.tolist() == [[0, 1], [0, 1]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("mint.max(x, x, True)", TypeError, "either a second Tensor"),
        ("mint.where(x > 0, x)", TypeError, "both input and other"),
        ("mint.dot(x, x)", ValueError, "dot needs ranks"),
        ("mint.rand(2, generator=1)", TypeError, "must be a Generator"),
        ("mint.empty(2, device='cuda')", ValueError, "device must be"),
        ("mint.kthvalue(x, 3)", ValueError, "no value number 3"),
        ("mint.repeat_interleave(x, 2, output_size=3)", ValueError, "add up to the output_size 3"),
        ("mint.nn.Conv1d(1, 1, 3, 2, 'same')", ValueError, "needs a stride of 1"),
        ("mint.nn.Embedding(2, 2, sparse=True)", NotImplementedError, "'sparse'"),
        ("F.batch_norm(x, None, None)", ValueError, "running statistics"),
        ("x.masked_scatter(x > 0, x[0])", ValueError, "selects 4 places"),
        ("x.index_add_(0, ms.Tensor([2]), x[:1])", IndexError, "out of range"),
        ("distributed.broadcast(x, 1)", ValueError, "the only rank is 0"),
        ("distributed.all_gather([x, x], x)", ValueError, "needs one item"),
        ("distributed.init_process_group(world_size=2)", NotImplementedError, "one process"),
        ("mint.nn.Lineer", AttributeError, "the nearest name is 'Linear'"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        eval(
            call,
            {"ms": ms, "mint": mint, "F": F, "distributed": distributed, "x": mint.ones((2, 2))},
        )


def test_collectives_of_one_process_give_its_own_values():
    distributed.init_process_group()
    try:
        assert distributed.is_initialized()
        assert (distributed.get_rank(), distributed.get_world_size()) == (0, 1)
        x, gathered, objects = ms.Tensor([1.0, 2.0]), [mint.zeros(2)], [None]
        distributed.all_reduce(x, async_op=True).wait()
        distributed.all_gather(gathered, x)
        distributed.all_gather_object(objects, "text")
        assert (gathered[0].tolist(), objects) == ([1, 2], ["text"])
    finally:
        distributed.destroy_process_group()
    assert not distributed.is_initialized()


def test_a_compiled_function_may_call_collectives():
    @ms.jit(backend="numpy")
    def mean_over_ranks(x):
        total = mint.zeros_like(x)
        distributed.all_gather_into_tensor(total, x)
        distributed.all_reduce(total)
        return total / distributed.get_world_size()

    assert [mean_over_ranks(ms.Tensor([n])).tolist() for n in (1.0, 2.0)] == [[1], [2]]


def test_a_new_dtype_or_shape_reaches_compiled_code():
    weight, table = ms.Parameter([1.5]), ms.Tensor([1.0])
    compiled = ms.jit(lambda: (weight * 2, table + 1), backend="numpy")
    compiled()
    assert weight.set_dtype(ms.int32) is ms.int32
    table.assign_value(ms.Tensor([3, 4]))
    assert [(y.dtype, y.tolist()) for y in compiled()] == [(ms.int32, [2]), (ms.int64, [4, 5])]
    with pytest.raises(TypeError, match="cannot change a Tensor from"):
        ms.jit(lambda x: x.set_dtype(ms.int32))(ms.Tensor(1.0))


def test_from_dlpack_takes_a_capsule():
    assert ms.Tensor.from_dlpack(np.arange(3.0).__dlpack__()).tolist() == [0, 1, 2]
    assert ms.from_dlpack(ms.Tensor([1, 2]).to_dlpack()).tolist() == [1, 2]
    with pytest.raises(TypeError, match="needs a capsule"):
        ms.from_dlpack([1, 2])


def test_polar_gives_complex_numbers():
    z = mint.polar(ms.Tensor([2.0]), ms.Tensor([math.pi / 6]))
    assert (z.real().item(), mint.imag(z).item()) == pytest.approx((math.sqrt(3), 1))


@pytest.mark.parametrize(
    ("optimizer", "expected"),
    [
        (lambda weights: mint.optim.SGD(weights, 0.1, momentum=0.5), 1 - 0.1 * 2 - 0.1 * 3),
        (lambda weights: mint.optim.Adam(weights, 0.1), 1 - 0.1 - 0.1),
        (lambda weights: mint.optim.AdamW(weights, 0.1, weight_decay=1), (0.9 - 0.1) * 0.9 - 0.1),
    ],
)
def test_two_compiled_steps_with_a_gradient_of_two(optimizer, expected):
    weight = ms.Parameter([1.0], "weight")
    update = optimizer([weight])
    step = ms.jit(lambda gradient: update((gradient,)), backend="numpy")
    for _ in range(2):
        step(ms.Tensor([2.0]))
    assert weight.item() == pytest.approx(expected)


def test_attention_as_a_function_equals_the_layer():
    from msir.nn._attention_functions import multi_head_attention_forward

    ms.set_seed(0)
    layer, x = ms.nn.MultiheadAttention(4, 2, add_bias_kv=True), mint.randn(3, 2, 4)
    projections = layer.in_proj_weight, layer.in_proj_bias, layer.bias_k, layer.bias_v
    output = layer.out_proj.weight, layer.out_proj.bias
    found = multi_head_attention_forward(
        x, x, x, 4, 2, *projections, False, 0, *output, is_causal=True
    )
    expected = layer(x, x, x, attn_mask=mint.ones((3, 3), dtype=ms.bool_).triu(1))
    for actual, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(actual.asnumpy(), wanted.asnumpy(), atol=1e-6)


@pytest.mark.parametrize("prepare", [lambda function: function, ms.jit(backend="numpy")])
def test_a_list_of_indices_is_a_tuple_as_in_mindspore(prepare, monkeypatch):
    def indexed(x, i):
        y = x + 0
        y[[i, i]] = 9
        return x[[slice(None), slice(1)]], x[[i, i]], x[[[0, 1]]], x[[1, 0]], y

    x, i = ms.Tensor([[1, 2], [3, 4]]), ms.Tensor([0, 1])
    assert x[[i, i]].shape == (2, 2, 2)
    monkeypatch.setattr("msir.runtime.settings.settings.compat", "mindspore")
    found = [y.tolist() for y in prepare(indexed)(x, i)]
    assert found == [[[1], [3]], [1, 4], [[1, 2], [3, 4]], [[3, 4], [1, 2]], [[9, 2], [3, 9]]]

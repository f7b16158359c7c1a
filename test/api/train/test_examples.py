"""The examples' networks at a small size. scripts/check_examples.py checks the public weights."""

import pytest
from harness import ROOT

import msir as ms


def test_a_tiny_gpt2_gives_the_greedy_tokens_of_pytorch(load_program):
    """The weights are random ones of Transformers' GPT2LMHeadModel, whose `generate` gave these."""
    ms.set_context(backend="numpy")
    net = load_program("examples/gpt2.py").load(ROOT / "test/data/tiny_gpt2")
    for expected in (
        [3, 1, 4, 18, 8, 8, 21, 8, 8, 8, 21, 0, 0],
        [2, 7, 1, 18, 18, 8, 0, 8, 8, 8, 8, 23],
    ):
        tokens, length = net.generate(ms.Tensor(expected[:3]), 10)
        assert tokens.tolist()[: int(length)] == expected
    whole = [3, 1, 4, 18, 8, 8, 21, 8, 8, 8, 21, 0, 0]
    for given, count in ((4, 1), (12, 1), (6, 3)):
        assert net.generate(ms.Tensor(whole[:given]), count)[0].tolist() == whole[: given + count]
    alone = net.generate(ms.Tensor([3]), 4)[0]
    assert alone.tolist() == net.generate(alone[:2], 3)[0].tolist()
    first, *later = net.fill.explain().splitlines()
    assert first.endswith("[s0], [s1], []") and all("its schedule" in line for line in later)
    with pytest.raises(ValueError, match="to 16 in all"):
        net.generate(ms.Tensor([1, 2]), 15)


@pytest.mark.parametrize(
    "precision, backend",
    [
        ("float32", "numpy"),
        pytest.param("float32", "native", marks=pytest.mark.slow),
        pytest.param("bfloat16", "native", marks=pytest.mark.slow),
    ],
)
def test_a_tiny_llama_gives_the_greedy_tokens_of_pytorch(load_program, precision, backend):
    """The weights are random bfloat16 ones of Transformers' LlamaForCausalLM, run in float32."""
    ms.set_context(backend=backend)
    net = load_program("examples/llama.py").load(ROOT / "test/data/tiny_llama", precision, 15)
    first = [3, 1, 4, 11, 10, 3, 3, 10, 15, 10, 5, 3, 13, 5, 22, 3]
    second = [2, 7, 1, 8, 2, 3, 21, 5, 13, 10, 5, 13, 23, 7, 0, 5]
    assert list(net.generate(first[:3])) == first[3:]
    history = second[:5]
    for token in net.generate(history):
        history.append(token)
    assert history == second
    assert list(net.generate(second[:9], cached=6)) == second[9:]
    assert len(net.decode.explain().splitlines()) == 1
    with pytest.raises(ValueError, match="1 to 15 tokens, not 16"):
        next(net.generate(first))


def test_resnet18_has_the_published_number_of_weights(load_program):
    net = load_program("examples/resnet.py").ResNet18()
    assert sum(weight.size for weight in net.trainable_params()) == 11_689_512

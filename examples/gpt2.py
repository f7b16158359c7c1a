"""GPT-2 with a key-value cache, and greedy decoding as one compiled `while`."""

import json
from pathlib import Path

import mindspore as ms
from mindspore import nn, ops
from pretrained import fetch

WEIGHTS = "distilbert/distilgpt2"
ANY_TOKENS = ms.Tensor(shape=[None], dtype=ms.int64)
OWN_NAMES = {"gamma": "weight", "beta": "bias", "embedding_table": "weight"}


class Attention(nn.Cell):
    def __init__(self, width, heads):
        super().__init__()
        self.c_attn, self.c_proj = nn.Dense(width, 3 * width), nn.Dense(width, width)
        self.heads = heads

    def construct(self, x, start, cache):
        """Store the keys and values of `x` from position `start`, and attend to all up to them."""
        query, key, value = self.c_attn(x).reshape(len(x), 3, self.heads, -1).unbind(1)
        positions = start + ops.arange(len(x))
        cache[0][positions], cache[1][positions] = key, value
        keys, values = cache[0][: start + len(x)], cache[1][: start + len(x)]
        scores = query.transpose(1, 0, 2) @ keys.transpose(1, 2, 0) * query.shape[-1] ** -0.5
        is_future = ops.arange(len(keys)) > positions[:, None]
        weights = ops.softmax(scores.masked_fill(is_future, float("-inf")))
        mixed = weights @ values.transpose(1, 0, 2)
        return self.c_proj(mixed.transpose(1, 0, 2).reshape(x.shape))


class FeedForward(nn.Cell):
    def __init__(self, width):
        super().__init__()
        self.c_fc, self.c_proj = nn.Dense(width, 4 * width), nn.Dense(4 * width, width)
        self.gelu = nn.GELU(approximate=True)

    def construct(self, x):
        return self.c_proj(self.gelu(self.c_fc(x)))


class Block(nn.Cell):
    def __init__(self, width, heads, epsilon):
        super().__init__()
        self.ln_1, self.attn = nn.LayerNorm((width,), epsilon=epsilon), Attention(width, heads)
        self.ln_2, self.mlp = nn.LayerNorm((width,), epsilon=epsilon), FeedForward(width)

    def construct(self, x, start, cache):
        x = x + self.attn(self.ln_1(x), start, cache)
        return x + self.mlp(self.ln_2(x))


class GPT2(nn.Cell):
    """`config` is the dict of a Hugging Face config.json."""

    def __init__(self, config):
        super().__init__()
        width, heads, epsilon = config["n_embd"], config["n_head"], config["layer_norm_epsilon"]
        self.wte = nn.Embedding(config["vocab_size"], width, embedding_table="zeros")
        self.wpe = nn.Embedding(config["n_positions"], width, embedding_table="zeros")
        self.h = nn.CellList([Block(width, heads, epsilon) for _ in range(config["n_layer"])])
        self.ln_f = nn.LayerNorm((width,), epsilon=epsilon)
        self.head_shape = heads, width // heads
        self.longest, self.end_token = config["n_positions"], config["eos_token_id"]

    def construct(self, tokens, start, caches):
        """The logits of the token that follows the last of `tokens`."""
        x = self.wte(tokens) + self.wpe(start + ops.arange(len(tokens)))
        for block, cache in zip(self.h, caches):
            x = block(x, start, cache)
        return self.wte.embedding_table @ self.ln_f(x[-1])

    def generate(self, prompt, count):
        """Room for `count` more tokens after the prompt, and how much of the whole is filled."""
        if not 0 < len(prompt) < len(prompt) + count <= self.longest:
            raise ValueError(
                f"the prompt and the new tokens need from 1 token each to {self.longest} in all"
            )
        room = ops.zeros(count, ms.int64)
        return self.fill(prompt.astype(ms.int64), room, ms.Tensor(len(prompt)))

    @ms.jit
    @ms.enable_dynamic(prompt=ANY_TOKENS, room=ANY_TOKENS)
    def fill(self, prompt, room, position):
        """Decode from `position` on. Both lengths are dynamic, so this is compiled once."""
        tokens = ops.concat((prompt, room))
        length = len(tokens)
        shape = (length, *self.head_shape)
        caches = [(ops.zeros(shape), ops.zeros(shape)) for _ in self.h]
        tokens[position] = self(prompt, 0, caches).argmax()
        while position + 1 < length and tokens[position] != self.end_token:
            tokens[position + 1] = self(tokens[position].reshape(1), position, caches).argmax()
            position = position + 1
        return tokens, position + 1


def load(source=WEIGHTS):
    """The network with the config.json and model.safetensors of a folder or a repository."""
    net = GPT2(json.loads(Path(fetch(source, "config.json")).read_bytes()))
    stored = ms.load_checkpoint(fetch(source, "model.safetensors"), format="safetensors")
    weights = {name.removeprefix("transformer."): value for name, value in stored.items()}
    for path, parameter in net.parameters_and_names():
        layer, _, name = path.rpartition(".")
        value = weights[f"{layer}.{OWN_NAMES.get(name, name)}"]
        # GPT-2 stores a dense layer's weight as (inputs, outputs).
        parameter.set_data(ms.Tensor(value.asnumpy().T) if name == "weight" else value)
    return net

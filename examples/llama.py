"""A LLaMA-style language model, whose key-value cache compiled code writes in place."""

import json
from pathlib import Path

import mindspore as ms
from mindspore import nn, ops
from pretrained import fetch

import msir

WEIGHTS = "HuggingFaceTB/SmolLM2-135M-Instruct"
PRECISIONS = ("float32", "bfloat16", "int8", "int4")
"""How the matrices are stored. Activations and the cache are always float32."""

ANY_TOKENS = ms.Tensor(shape=[None], dtype=ms.int64)


def dense(inputs, outputs):
    """It computes in float32, and widens a narrower matrix as it reads it."""
    return nn.Dense(inputs, outputs, weight_init="zeros", has_bias=False).to_float(ms.float32)


class RMSNorm(nn.Cell):
    def __init__(self, config):
        super().__init__()
        self.weight = ms.Parameter(ops.ones(config["hidden_size"]))
        self.epsilon = config["rms_norm_eps"]

    def construct(self, x):
        return ops.rms_norm(x, self.weight, self.epsilon)[0]


class Attention(nn.Cell):
    """Grouped-query attention: the heads of a group share their keys and values."""

    def __init__(self, config, context):
        super().__init__()
        width, groups = config["hidden_size"], config["num_key_value_heads"]
        depth = width // config["num_attention_heads"]
        self.q_proj, self.o_proj = dense(width, width), dense(width, width)
        self.k_proj, self.v_proj = dense(width, groups * depth), dense(width, groups * depth)
        self.keys = ms.Parameter(ops.zeros((groups, context, depth)), requires_grad=False)
        self.values = ms.Parameter(ops.zeros((groups, context, depth)), requires_grad=False)

    def construct(self, x, positions, end, rotation):
        groups, _, depth = self.keys.shape

        def by_head(projection):
            return projection(x).reshape(len(x), -1, depth).swapaxes(0, 1)

        queries = ops.rotary_position_embedding(by_head(self.q_proj), *rotation)
        self.keys[:, positions] = ops.rotary_position_embedding(by_head(self.k_proj), *rotation)
        self.values[:, positions] = by_head(self.v_proj)
        keys, values = self.keys[:, :end], self.values[:, :end]

        scores = ops.einsum("ghqd,gkd->ghqk", queries.reshape(groups, -1, len(x), depth), keys)
        is_future = ops.arange(keys.shape[1]) > positions[:, None]
        weights = ops.softmax((scores * depth**-0.5).masked_fill(is_future, float("-inf")))
        return self.o_proj(ops.einsum("ghqk,gkd->qghd", weights, values).reshape(x.shape))


class FeedForward(nn.Cell):
    def __init__(self, config):
        super().__init__()
        width, inner = config["hidden_size"], config["intermediate_size"]
        self.gate_proj, self.up_proj = dense(width, inner), dense(width, inner)
        self.down_proj = dense(inner, width)

    def construct(self, x):
        return self.down_proj(ops.silu(self.gate_proj(x)) * self.up_proj(x))


class Layer(nn.Cell):
    def __init__(self, config, context):
        super().__init__()
        self.input_layernorm, self.self_attn = RMSNorm(config), Attention(config, context)
        self.post_attention_layernorm, self.mlp = RMSNorm(config), FeedForward(config)

    def construct(self, x, positions, end, rotation):
        x = x + self.self_attn(self.input_layernorm(x), positions, end, rotation)
        return x + self.mlp(self.post_attention_layernorm(x))


class Llama(nn.Cell):
    """`config` is the dict of a Hugging Face config.json. The cache holds `context` tokens."""

    def __init__(self, config, context):
        super().__init__()
        width, vocabulary = config["hidden_size"], config["vocab_size"]
        self.embed_tokens = nn.Embedding(vocabulary, width, embedding_table="zeros")
        layers = range(config["num_hidden_layers"])
        self.layers = nn.CellList([Layer(config, context) for _ in layers])
        self.norm, self.lm_head = RMSNorm(config), dense(width, vocabulary)
        if config["tie_word_embeddings"]:
            self.lm_head.weight = self.embed_tokens.embedding_table
        depth = width // config["num_attention_heads"]
        self.frequencies = 1 / config["rope_theta"] ** (ops.arange(0, depth, 2) / depth).tile((2,))
        self.context = context

    def construct(self, tokens, start):
        """The hidden states of `tokens`, which follow the first `start` tokens of the cache."""
        positions, end = start + ops.arange(len(tokens)), start + len(tokens)
        angles = positions[:, None] * self.frequencies
        x, rotation = self.embed_tokens(tokens).float(), (angles.cos(), angles.sin())
        for layer in self.layers:
            x = layer(x, positions, end, rotation)
        return self.norm(x)

    @ms.jit
    @ms.enable_dynamic(prompt=ANY_TOKENS)
    def prefill(self, prompt, start):
        """The likeliest token after a prompt. One compilation serves prompts of any length."""
        return self.lm_head(self(prompt, start)[-1:]).argmax(-1)

    @ms.jit
    def decode(self, token, start):
        """The same after one token, whose static shape gets kernels that suit a single row."""
        return self.lm_head(self(token, start)).argmax(-1)

    def generate(self, tokens, cached=0):
        """The greedy continuation of `tokens`, of which the cache has `cached`, until it is full."""
        length = len(tokens)
        if not cached < length <= self.context:
            raise ValueError(f"the cache holds 1 to {self.context} tokens, not {length}")
        token = self.prefill(ms.Tensor(tokens[cached:], ms.int64), ms.Tensor(cached))
        yield token.item()
        for position in range(length, self.context):
            token = self.decode(token, ms.Tensor(position))
            yield token.item()


def load(source=WEIGHTS, precision="float32", context=2048):
    """The network with the config.json and model.safetensors of a folder or a repository."""
    config = json.loads(Path(fetch(source, "config.json")).read_bytes())
    if (
        config["model_type"] != "llama"
        or config["hidden_act"] != "silu"
        or config.get("rope_scaling")
    ):
        raise ValueError(f"{source} is not a LLaMA with SiLU and unscaled rotary embeddings")
    net = Llama(config, context)
    parameters = {name: p for name, p in net.parameters_and_names() if p.requires_grad}
    stored = ms.load_checkpoint(fetch(source, "model.safetensors"), format="safetensors")
    for name, value in stored.items():
        name = name.removeprefix("model.").replace("tokens.weight", "tokens.embedding_table")
        if name not in parameters:
            raise ValueError(f"{source} has weights that this network lacks: {name}")
        if precision == "bfloat16" and value.ndim == 2:
            parameters[name].set_dtype(ms.bfloat16)
        parameters.pop(name).set_data(value)
    if parameters:
        raise ValueError(f"{source} has no weights for {', '.join(parameters)}")
    bits = {"float32": None, "bfloat16": None, "int8": 8, "int4": 4}[precision]
    return msir.quantize(net, bits) if bits else net

"""Run small random models of several architectures, in PyTorch or in mindone.

    python tiny_models.py (pytorch | mindone | compiled) FOLDER CLASS[:cached | :uncached] ...

"pytorch" writes each model and its inputs to FOLDER/CLASS, and the others read them. Each writes
the first output, the norm of the gradients and, after a colon, greedy tokens to a file there of its
own name, or prints why it failed.
"""

import inspect
import sys
import traceback
from pathlib import Path

import numpy as np
import transformers

SMALL = {
    32: """hidden_size d_model n_embd embed_dim embedding_size dim emb_dim word_embed_proj_dim
        projection_dim pooler_hidden_size""",
    48: """intermediate_size ffn_dim d_ff n_inner hidden_dim encoder_ffn_dim decoder_ffn_dim
        moe_intermediate_size shared_expert_intermediate_size ffn_hidden_size""",
    2: """num_hidden_layers num_layers n_layer n_layers encoder_layers decoder_layers
        num_decoder_layers window_size num_key_value_heads 
        num_experts_per_tok""",
    4: """num_attention_heads num_heads n_head n_heads encoder_attention_heads
        decoder_attention_heads num_local_experts num_experts n_routed_experts rotary_dim
        patch_size""",
    8: "head_dim d_kv num_mel_bins",
    64: "image_size",
    12: "max_source_positions",
    99: "vocab_size",
}
SMALL_LISTS = {
    "conv_dim": 16,
    "hidden_sizes": 16,
    "depths": 1,
    "num_heads": 2,
    "num_attention_heads": 2,
}
SPECIAL_TOKENS = {
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


def shrink(config: transformers.PretrainedConfig) -> dict[str, object]:
    """The settings of `config`, with small sizes."""
    settings = config.to_dict() | {"decoder_start_token_id": 1}
    sizes = {name: size for size, names in SMALL.items() for name in names.split()} | SPECIAL_TOKENS
    for name, value in settings.items():
        if name in sizes and type(value) is int:
            settings[name] = sizes[name]
        elif name in SMALL_LISTS and isinstance(value, list | tuple):
            settings[name] = [SMALL_LISTS[name]] * len(value)
        elif isinstance(getattr(config, name, None), transformers.PretrainedConfig):
            settings[name] = shrink(getattr(config, name))
    dropped = (
        "layer_types",
        "out_features",
        "out_indices",
        "stage_names",
        "d_head",
        "begin_suppress_tokens",
        "suppress_tokens",
    )
    return {name: value for name, value in settings.items() if name not in dropped}


def inputs_for(model: "transformers.PreTrainedModel") -> dict[str, np.ndarray]:
    numbers, config = np.random.default_rng(0), model.config
    accepted = inspect.signature(model.forward).parameters
    inputs = {}
    if "input_ids" in accepted:
        inputs["input_ids"] = numbers.integers(3, 90, (2, 7))
        if "attention_mask" in accepted:
            inputs["attention_mask"] = np.array([[1] * 7, [1] * 5 + [0] * 2])
    if "decoder_input_ids" in accepted:
        inputs["decoder_input_ids"] = numbers.integers(3, 90, (2, 5))
    shapes = {
        "pixel_values": (2, 3, 64, 64),
        "input_values": (2, 2000),
        "input_features": (2, 8, 24),
    }
    for name, shape in shapes.items():
        if name == model.main_input_name or (name in accepted and config.model_type == "clip"):
            inputs[name] = numbers.standard_normal(shape, np.float32)
    return inputs


def greedy_tokens(model, inputs: dict, use_cache: bool) -> np.ndarray:
    prompt = {name: x[:1] for name, x in inputs.items() if name != "decoder_input_ids"}
    return model.generate(**prompt, max_new_tokens=5, do_sample=False, use_cache=use_cache).numpy()


def loss_of(output, tensor):
    """A sum with a different weight for each element."""
    weights = np.cos(np.arange(np.prod(output.shape)), dtype=np.float32).reshape(output.shape)
    return (output * tensor(weights)).sum()


def norm_of(gradients) -> np.ndarray:
    return np.linalg.norm([np.linalg.norm(gradient.numpy()) for gradient in gradients])


def in_pytorch(name: str, folder: Path, generation: str) -> dict[str, np.ndarray]:
    import torch

    torch.manual_seed(0)
    kind = getattr(transformers, name)
    config = kind.config_class.from_dict(shrink(kind.config_class()))
    with torch.device("meta"):
        if kind(config).num_parameters() > 2e7:
            raise ValueError("the configuration did not become small")
    model = kind(config).eval()
    # Initial biases are 0 and initial scales 1, which would hide a wrong use of either.
    for parameter in model.parameters():
        parameter.data += torch.randn_like(parameter) * 0.05
    # mindone knows weight normalisation by its older names.
    state = {
        key.replace("parametrizations.weight.original0", "weight_g").replace(
            "parametrizations.weight.original1", "weight_v"
        ): value
        for key, value in model.state_dict().items()
    }
    model.save_pretrained(folder, state_dict=state)
    np.savez(folder / "inputs.npz", **inputs_for(model))
    inputs = {key: torch.tensor(x) for key, x in inputs_for(model).items()}
    output = model(**inputs)[0]
    loss_of(output, torch.tensor).backward()
    gradients = [p.grad for p in model.parameters() if p.grad is not None]
    results = {"output": output.detach().numpy(), "gradient": norm_of(gradients)}
    if generation:
        results["tokens"] = greedy_tokens(model, inputs, generation == "cached")
    return results


def in_mindone(name: str, folder: Path, generation: str, compiled: bool) -> dict[str, np.ndarray]:
    import mindone.transformers
    import mindspore

    model = getattr(mindone.transformers, name).from_pretrained(folder).set_train(False)
    inputs = {key: mindspore.tensor(x) for key, x in np.load(folder / "inputs.npz").items()}

    options = {"use_cache": False} if generation == "uncached" else {}

    def forward(inputs):
        output = model(**inputs, **options)[0]
        return loss_of(output, mindspore.tensor), output

    step = mindspore.value_and_grad(forward, None, model.trainable_params(), has_aux=True)
    (_, output), gradients = (mindspore.jit(step) if compiled else step)(inputs)
    results = {"output": output.numpy(), "gradient": norm_of(gradients)}
    if generation and not compiled:
        results["tokens"] = greedy_tokens(model, inputs, generation == "cached")
    return results


if __name__ == "__main__":
    mode, root, *cases = sys.argv[1:]
    for case in cases:
        name, _, generation = case.partition(":")
        folder = Path(root).absolute() / name
        try:
            if mode == "pytorch":
                results = in_pytorch(name, folder, generation)
            else:
                results = in_mindone(name, folder, generation, mode == "compiled")
        except Exception:
            print(f"{name} failed: {traceback.format_exc()}", flush=True)
        else:
            np.savez(folder / f"{mode}.npz", **results)

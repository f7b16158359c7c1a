"""A LLaMA's weights as a GGUF file for llama-bench, with every matrix at one width.

The file serves timing alone. It has no vocabulary, and its rows keep Hugging Face's rotary order.
"""

import json
from pathlib import Path

import gguf
import mindspore as ms
from pretrained import fetch

TYPES = {"float32": "F32", "bfloat16": "BF16", "int8": "Q8_0", "int4": "Q4_0"}


def write_gguf(source, precision, path):
    config = json.loads(Path(fetch(source, "config.json")).read_bytes())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    stored = ms.load_checkpoint(fetch(source, "model.safetensors"), format="safetensors")
    for name, value in stored.items():
        kind = gguf.GGMLQuantizationType[TYPES[precision] if value.ndim == 2 else "F32"]
        array = gguf.quants.quantize(value.astype(ms.float32).asnumpy(), kind)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), array, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

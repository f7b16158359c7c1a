"""Inductor with `--variant compile`, and otherwise msir."""

import sys

import torch
import transformers as hf

BACKEND = "inductor" if "compile" in sys.argv else "msir"
IMAGE = 1, 3, 224, 224
SMALL = {"hidden_size": 384, "intermediate_size": 1536}

MODELS = {
    "resnet50": (hf.ResNetForImageClassification, {"num_labels": 1000}, IMAGE),
    "mobilenet_v2": (hf.MobileNetV2ForImageClassification, {"num_labels": 1000, "tf_padding": False}, IMAGE),
    "convnext": (hf.ConvNextForImageClassification, {"num_labels": 1000}, IMAGE),
    "vit": (hf.ViTForImageClassification, SMALL | {"num_labels": 1000, "num_attention_heads": 6}, IMAGE),
    "minilm": (hf.BertModel, SMALL | {"num_hidden_layers": 6}, (4, 128)),
    "smollm2": (
        hf.LlamaForCausalLM,
        {"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30, "vocab_size": 49152}
        | {"num_attention_heads": 9, "num_key_value_heads": 3, "tie_word_embeddings": True, "use_cache": False},
        (1, 64),
    ),
}  # fmt: skip


def inference(draws, name, is_frozen):
    kind, options, shape = MODELS[name]
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    model = kind(kind.config_class(**options))
    x = torch.randn(shape) if shape == IMAGE else torch.randint(1000, shape)
    # One pass in training mode gives BatchNorm statistics that keep the activations near 1.
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    model.train()(x)
    options = {"freezing": True} if is_frozen else None
    compiled = torch.compile(model.eval(), backend=BACKEND, options=options)
    return lambda: compiled(x)[0]

"""Small configurations of real architectures, with random weights and without dropout.

Each entry gives a model, and a function from a size class, 0 to 3, to its inputs by name.
"""

from functools import partial

import torch


def prepared(model):
    """Initialisers leave scales at 0 or 1 and biases at 0, which would hide errors."""
    for module in model.modules():
        for name, value in [*vars(module).items()]:
            if isinstance(value, float) and (name == "p" or "drop" in name):
                setattr(module, name, 0.0)
    with torch.no_grad():
        for x in [
            *model.parameters(),
            *(x for name, x in model.named_buffers() if "running" in name),
        ]:
            if x.is_floating_point() and x.min() == x.max():
                x.add_(torch.rand_like(x) * 0.2)
    return model


def images(name, side, step):
    return lambda n: {name: torch.randn(2 + 2 * n, 3, side + step * n, side)}


def from_torchvision(build, side=64, step=32):
    from torchvision import models

    return prepared(build(models)), images("x", side, step)


def from_timm(name, side=64, step=32, **options):
    import timm

    build = getattr(timm.models, name) if name[0].isupper() else partial(timm.create_model, name)
    return prepared(build(num_classes=10, **options)), images("x", side, step)


def tokens(n, name="input_ids"):
    ids = torch.randint(3, 100, (2 + n, 9 + 4 * n))
    mask = torch.ones_like(ids)
    mask[0, -3:] = 0
    return {name: ids, "attention_mask": mask}


def translation(n):
    return tokens(n) | {"decoder_input_ids": torch.randint(3, 100, (2 + n, 6 + n))}


def speech(n):
    return {
        "input_features": torch.randn(2 + n, 8, 40),
        "decoder_input_ids": torch.randint(3, 100, (2 + n, 6 + n)),
    }


def from_transformers(kind, inputs=tokens, **options):
    import transformers

    model = getattr(transformers, kind)
    small = {"vocab_size": 100, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    small |= {"intermediate_size": 48, "use_cache": False, "pad_token_id": 1}
    return prepared(model(model.config_class(**small | options))), inputs


def regnet(models):
    blocks = models.regnet.BlockParams.from_init_params(4, 16, 12, 2, 8, se_ratio=0.25)
    return models.RegNet(blocks, num_classes=10)


def efficientnet(models):
    fused, plain = models.efficientnet.FusedMBConvConfig, models.efficientnet.MBConvConfig
    blocks = [fused(2, 3, 2, 8, 16, 1), plain(4, 5, 2, 16, 24, 2)]
    return models.EfficientNet(blocks, 0.0, 0.0, num_classes=10)


def convnext(models):
    blocks = [models.convnext.CNBlockConfig(16, 32, 1), models.convnext.CNBlockConfig(32, None, 2)]
    return models.ConvNeXt(blocks, num_classes=10)


_TORCHVISION = {
    "resnet": lambda m: m.ResNet(m.resnet.BasicBlock, [1, 1, 1, 1]),
    "resnext": lambda m: m.ResNet(m.resnet.Bottleneck, [1, 1, 1, 1], groups=4, width_per_group=4),
    "squeezenet": lambda m: m.squeezenet1_1(num_classes=10),
    "densenet": lambda m: m.DenseNet(8, (2, 2), 16, num_classes=10),
    "mobilenet_v3": lambda m: m.mobilenet_v3_small(num_classes=10, width_mult=0.5),
    "shufflenet": lambda m: m.ShuffleNetV2([2, 1, 1], [8, 16, 32, 64, 64], num_classes=10),
    "efficientnet": efficientnet,
    "regnet": regnet,
    "convnext": convnext,
}
_SEQUENCES = {
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_ffn_dim": 48,
    "decoder_ffn_dim": 48,
}
_SEQUENCES |= {"decoder_attention_heads": 4, "num_hidden_layers": 1}

MODELS = {name: partial(from_torchvision, build) for name, build in _TORCHVISION.items()} | {
    "vit": partial(from_torchvision, lambda m: m.VisionTransformer(32, 8, 2, 4, 32, 48), 32, 0),
    "swin": partial(from_torchvision, lambda m: m.SwinTransformer([4, 4], 16, [2, 1], [2, 4], [4, 4]), 32, 0),
    "mlp_mixer": partial(from_timm, "MlpMixer", 32, 0, img_size=32, patch_size=8, num_blocks=2, embed_dim=32),
    "poolformer": partial(from_timm, "MetaFormer", depths=(1, 1, 1, 1), dims=(8, 16, 24, 32)),
    "nfnet": partial(from_timm, "test_nfnet"),
    "byobnet": partial(from_timm, "test_byobnet"),
    "mambaout": partial(from_timm, "test_mambaout"),
    "eva": partial(from_timm, "eva02_tiny_patch14_224", 28, 0, img_size=28, depth=2),
    "xcit": partial(from_timm, "xcit_nano_12_p16_224", depth=1),
    "pvt_v2": partial(from_timm, "pvt_v2_b0", depths=(1, 1, 1, 1)),
    "bert": partial(from_transformers, "BertForMaskedLM"),
    "roberta": partial(from_transformers, "RobertaModel"),
    "deberta_v2": partial(from_transformers, "DebertaV2Model", relative_attention=True, position_buckets=8, pos_att_type=["p2c", "c2p"]),
    "gpt2": partial(from_transformers, "GPT2LMHeadModel"),
    "gpt_neox": partial(from_transformers, "GPTNeoXForCausalLM"),
    "llama": partial(from_transformers, "LlamaForCausalLM", num_key_value_heads=2),
    "gemma2": partial(from_transformers, "Gemma2ForCausalLM", num_key_value_heads=2, head_dim=8, sliding_window=4),
    "t5": partial(from_transformers, "T5ForConditionalGeneration", translation, d_ff=48, d_kv=8, num_layers=1, num_hidden_layers=1),
    "bart": partial(from_transformers, "BartModel", translation, **_SEQUENCES),
    "whisper": partial(from_transformers, "WhisperModel", speech, num_mel_bins=8, max_source_positions=20, **_SEQUENCES),
    "dinov2": partial(from_transformers, "Dinov2Model", images("pixel_values", 24, 0), image_size=32, patch_size=8),
    "segformer": partial(
        from_transformers, "SegformerForSemanticSegmentation", images("pixel_values", 64, 32),
        depths=[1] * 4, hidden_sizes=[8, 16, 16, 32], num_attention_heads=[1, 2, 2, 4], decoder_hidden_size=16,
    ),
}  # fmt: skip

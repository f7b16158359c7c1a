"""Compare one model of each family of mindcv 0.3.0 with MindSpore, in graph mode.

    pip install --no-deps mindcv==0.3.0 tqdm
    python scripts/check_mindcv.py record FOLDER [MODEL ...]    # where MindSpore 2.10 is installed
    ms-run scripts/check_mindcv.py compare FOLDER [MODEL ...]

Both sides derive each weight from its path, so no checkpoint passes between them.
"""

import argparse
import sys
import time
import zlib
from pathlib import Path
from typing import Any

import mindcv
import mindspore as ms
import numpy as np

# MindSpore itself cannot run pvt, coat, rexnet, volo and halonet.
MODELS = """
    resnet18 mobilenet_v3_small_075 vit_b_32_224 BiT_resnet50 cait_xxs24_224 cmt_tiny convit_tiny
    convnextv2_atto crossvit_9 densenet121 dpn92 edgenext_xx_small efficientnet_b0 ghostnet_050
    googlenet inception_v3 inception_v4 mae_b_16_224_finetune mixnet_s mlp_mixer_s_p32 mnasnet_050
    mobilenet_v1_025 mobilenet_v2_035_224 mobilevit_xx_small nasnet_a_4x1056 pit_ti pnasnet
    poolformer_s12 pvt_v2_b0 regnet_y_200mf repmlp_t224 repvgg_a0 res2net50 resnest14 resnetv2_50
    seresnet18 shufflenet_v1_g3_05 shufflenet_v2_x0_5 skresnet18 squeezenet1_1 swin_tiny
    swinv2_tiny_window8 vgg11 visformer_tiny xception xcit_tiny_12_p16_224 hrnet_w32
""".split()  # noqa: SIM905
GRADIENT_SIDES = {"resnet18": 64, "mobilenet_v3_small_075": 224, "vit_b_32_224": 224}
"""Among ResNet's millions of ReLUs at 224, rounding puts some on the other side of their kink."""
SIDES = {
    "cmt_tiny": 160,
    "edgenext_xx_small": 256,
    "hrnet_w32": 64,
    "inception_v3": 299,
    "inception_v4": 299,
    "mobilevit_xx_small": 256,
    "swinv2_tiny_window8": 256,
    "xception": 299,
}
TOLERANCE = 1e-3
GAINS = (1.4, 1.0, 1.7, 2.0, 0.7, 2.4)
SMALL_GAINS = {"hrnet_w32": (0.8, 0.7, 0.9)}
"""HRNet casts some activations to float16, where the usual gains overflow.

MindSpore's logits stay finite even so, because its ReLU turns NaN into 0.
"""
SAMPLES = 2048
"""How many elements of each gradient are compared."""


def set_weights(net: Any, gain: float) -> None:
    for path, parameter in net.parameters_and_names():
        if not parameter.requires_grad and "moving_" not in path:
            continue
        shape = parameter.shape
        generator = np.random.default_rng(zlib.crc32(path.encode()))
        # Uniform, with a mean of 0 and a variance of 1.
        noise = (generator.random(shape, np.float32) - 0.5) * 12**0.5
        if path.endswith(("gamma", "moving_variance")):
            value = 1 + 0.1 * noise
        elif path.endswith("weight") and len(shape) > 1:
            value = noise * float(gain / np.sqrt(np.prod(shape[1:])))
        else:
            value = noise * (0.02 if path.endswith(("bias", "beta", "moving_mean")) else 0.2)
        parameter.set_data(ms.Tensor(value, parameter.dtype))


def image(side: int, seed: int) -> np.ndarray:
    """Noise on coloured patches, since pooling would average noise alone away."""
    generator = np.random.default_rng(seed)
    patch = np.arange(side) * 3 // side
    colours = generator.standard_normal((1, 3, 3, 3))[:, :, patch[:, None], patch]
    return (colours + generator.standard_normal((1, 3, side, side)) * seed / 2).astype(np.float32)


def logits(net: Any, *images: np.ndarray) -> np.ndarray:
    return np.stack([net(ms.Tensor(pixels)).asnumpy() for pixels in images])


def gradients(net: Any, pixels: np.ndarray) -> dict[str, np.ndarray]:
    weights, loss = net.trainable_params(), ms.nn.CrossEntropyLoss()
    labels = ms.Tensor([7], ms.int32)

    def forward(x: Any) -> Any:
        return loss(net(x), labels)

    found = ms.jit(ms.grad(forward, None, weights))(ms.Tensor(pixels))
    return {
        f"gradient {weight.name}": gradient.asnumpy().ravel()[:: weight.size // SAMPLES | 1]
        for weight, gradient in zip(weights, found)
    }


def distance(actual: np.ndarray, expected: np.ndarray) -> float:
    if actual.shape != expected.shape or not np.isfinite(actual).all():
        return np.inf
    return float(np.abs(actual - expected).max() / max(np.abs(expected).max(), 1e-30))


def names(net: Any) -> list[str]:
    return [f"{parameter.name} {parameter.shape}" for parameter in net.get_parameters()]


def record(name: str, path: Path) -> str:
    """Find weights under which the logits tell two images apart, yet do not amplify rounding."""
    net = mindcv.create_model(name).set_train(False)
    images = [image(SIDES.get(name, 224), seed) for seed in (1, 2)]
    for gain in SMALL_GAINS.get(name, GAINS):
        set_weights(net, gain)
        first, second, nudged = logits(net, *images, images[0] * np.float32(1 + 1e-6))
        spread = distance(first, second)
        if 30 * TOLERANCE < spread < np.inf and distance(nudged, first) < TOLERANCE / 20:
            break
    else:
        raise ValueError("no gain makes the logits depend on the image in a stable way")
    slopes = gradients(net, image(GRADIENT_SIDES[name], 1)) if name in GRADIENT_SIDES else {}
    np.savez(path, gain=gain, logits=np.stack([first, second]), names=names(net), **slopes)
    return f"gain {gain}, the two images differ by {spread:.2f}"


def compare(name: str, path: Path) -> str:
    expected = np.load(path)
    net = mindcv.create_model(name).set_train(False)
    for ours, theirs in zip(names(net), expected["names"], strict=True):
        if ours != theirs:
            raise ValueError(f"a Parameter is {ours}, but {theirs} in MindSpore")
    set_weights(net, float(expected["gain"]))
    images = [image(SIDES.get(name, 224), seed) for seed in (1, 2)]
    errors = {"logits": max(map(distance, logits(net, *images), expected["logits"]))}
    if name in GRADIENT_SIDES:
        found = gradients(net, image(GRADIENT_SIDES[name], 1))
        errors["gradients"] = max(distance(found[key], expected[key]) for key in found)
    summary = ", ".join(f"{what} within {error:.1e}" for what, error in errors.items())
    if max(errors.values()) > TOLERANCE:
        raise ValueError(summary)
    return summary


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", default=MODELS)
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    ms.set_context(mode=ms.GRAPH_MODE)
    action = record if options.action == "record" else compare
    passed = 0
    for name in options.models:
        start = time.process_time()
        try:
            outcome = "ok: " + action(name, options.folder / f"{name}.npz")
            passed += 1
        except Exception as error:
            notes = getattr(error, "__notes__", [])
            outcome = " ".join([f"FAILED: {type(error).__name__}: {error}", *notes])
        print(f"{name:24} {time.process_time() - start:4.0f} s  {outcome}", flush=True)
    print(f"{passed} of {len(options.models)} models")
    return passed != len(options.models)


if __name__ == "__main__":
    sys.exit(main())

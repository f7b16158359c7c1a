"""To add these models to the folder that `benchmarks/with_onnx.py` filled, with ONNX Runtime:

PYTHONPATH=benchmarks python -m suites.narrow.with_onnx FOLDER
"""

import shutil
import sys
from pathlib import Path

from workloads import Draws

from suites.serving.with_onnx import runner, sentences


def minilm(draws, count, length):
    return runner("minilm_int8", **sentences(draws, count, length))


def resnet18(draws, count):
    return runner("resnet18_int8", image=draws.array(count, 3, 224, 224))


class Images:
    """A few inputs, from which the quantiser learns the ranges of the activations."""

    def __init__(self):
        self._left = list(Draws().array(4, 1, 3, 224, 224))

    def get_next(self):
        return {"image": self._left.pop()} if self._left else None


def fill(folder):
    from huggingface_hub import hf_hub_download
    from onnxruntime.quantization import QuantType, quantize_static

    published = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    shutil.copyfile(published, folder / "minilm_int8.onnx")
    # With 7-bit weights, ONNX Runtime's AVX2 sums do not saturate, so its result can be the check.
    quantize_static(
        folder / "resnet18.onnx",
        folder / "resnet18_int8.onnx",
        Images(),
        per_channel=True,
        reduce_range=True,
        activation_type=QuantType.QUInt8,
    )


if __name__ == "__main__":
    fill(Path(sys.argv[1]))

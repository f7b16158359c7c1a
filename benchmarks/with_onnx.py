"""The ONNX models of a folder, on msir or with `--variant onnxruntime` on ONNX Runtime.

To fill the folder, with PyTorch and transformers: `python benchmarks/with_onnx.py FOLDER`.
"""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
from workloads import Draws


def runner(name, **inputs):
    path = Path(os.environ["ONNX_MODELS"]) / f"{name}.onnx"
    if "onnxruntime" in sys.argv:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
        session = onnxruntime.InferenceSession(path, options)
        return lambda: session.run(None, inputs)[0]
    import msir as ms

    net, tensors = ms.onnx.load(path), [ms.Tensor(array) for array in inputs.values()]
    return lambda: net(*tensors)


def onnx_minilm(draws):
    words = 1000 + draws.labels(128).astype(np.int64)[None]
    return runner(
        "minilm",
        input_ids=words,
        attention_mask=np.ones_like(words),
        token_type_ids=np.zeros_like(words),
    )


def onnx_resnet18(draws):
    return runner("resnet18", image=draws.array(1, 3, 224, 224))


def fill(folder):
    import torch
    import with_torch
    from huggingface_hub import hf_hub_download
    from transformers import ResNetForImageClassification

    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(
        hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), folder / "minilm.onnx"
    )
    networks = {
        "resnet18": with_torch.resnet18_network(Draws()),
        "resnet50": ResNetForImageClassification.from_pretrained("microsoft/resnet-50"),
    }
    for name, net in networks.items():
        torch.onnx.export(
            net.eval(),
            (torch.zeros(1, 3, 224, 224),),
            folder / f"{name}.onnx",
            input_names=["image"],
            dynamic_axes={"image": {0: "batch"}},
            dynamo=False,
        )


if __name__ == "__main__":
    fill(Path(sys.argv[1]))

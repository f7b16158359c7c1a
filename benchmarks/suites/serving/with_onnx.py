import os
from pathlib import Path

import numpy as np
from dynamic_onnx import session


def runner(name, **inputs):
    run = session(Path(os.environ["ONNX_MODELS"]) / f"{name}.onnx")
    return lambda: run(inputs)


def sentences(draws, count, length):
    words = 1000 + draws.labels(count * length, 20_000).astype(np.int64).reshape(count, length)
    return dict(
        input_ids=words, attention_mask=np.ones_like(words), token_type_ids=np.zeros_like(words)
    )


def minilm(draws, count, length):
    return runner("minilm", **sentences(draws, count, length))


def resnet50(draws, count):
    return runner("resnet50", image=draws.array(count, 3, 224, 224))

"""Real models from ONNX files, from NumPy arrays to a NumPy array."""

from functools import partial

from suites import Workload

served = partial(Workload, peers=("ONNX Runtime", "OpenVINO"), ours="with_onnx")

WORKLOADS = {
    "minilm_1x16": served("minilm", (1, 16)),
    "minilm_1x128": served("minilm", (1, 128)),
    "minilm_8x200": served("minilm", (8, 200)),
    "resnet50_1": served("resnet50", (1,)),
    "resnet50_8": served("resnet50", (8,)),
}

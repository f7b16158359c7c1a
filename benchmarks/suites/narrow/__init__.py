"""Products of narrow types, and quantised models from ONNX files."""

from functools import partial

from suites import Workload

# Two results that are rounded to bfloat16 may be a unit in the last place apart.
halves = partial(Workload, peers=("JAX", "PyTorch"), tolerance=2**-7)
# An activation that rounds the other way moves by a whole step, and later layers spread that.
quantised = partial(Workload, peers=("ONNX Runtime",), ours="with_onnx", tolerance=0.1)

WORKLOADS = {
    **{
        f"{dtype}_{name}": halves(program, (dtype, *sizes))
        for dtype in ("bfloat16", "float16")
        for name, program, sizes in [
            ("product", "product", (1024, 1024, 1024)),
            ("odd_product", "product", (517, 771, 1003)),
            ("layer_128", "layer", (128, 2048, 2048)),
            ("layer_1", "layer", (1, 4096, 8192)),
        ]
    },
    "minilm_int8_1x16": quantised("minilm", (1, 16)),
    "minilm_int8_1x128": quantised("minilm", (1, 128)),
    "minilm_int8_8x200": quantised("minilm", (8, 200)),
    "resnet18_int8": quantised("resnet18", (1,)),
}

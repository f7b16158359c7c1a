"""Programs without `jit`, beside eager PyTorch."""

from functools import partial

from suites import Workload

eager = partial(Workload, peers=("PyTorch",))

WORKLOADS = {
    "mlp_step": eager("mlp_step", (128, 784, 512, 256, 10)),
    "cnn_step": eager("cnn_step", (32, 32, 32, 64)),
    "encoder_step": eager("encoder_step", (8, 64, 4, 64)),
    "small_operations": eager("small_operations", (16, 32)),
    "row_writes": eager("row_writes", (256, 128)),
}

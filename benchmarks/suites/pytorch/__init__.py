"""Real PyTorch models through `torch.compile`, with the back end msir and with Inductor.

The models come from transformers, with random weights. msir's own Python needs torch and
transformers too. The `frozen` workloads turn on `freezing` in both back ends.
"""

from suites import Workload

WORKLOADS = {
    f"{name}{'_frozen' * is_frozen}": Workload(
        "inference", (name, is_frozen), peers=("torch.compile",), ours="with_torch"
    )
    for is_frozen in (False, True)
    for name in ("resnet50", "mobilenet_v2", "convnext", "vit", "minilm", "smollm2")
}

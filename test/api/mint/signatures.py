"""The script that records MindSpore's signatures and Parameter names. With MindSpore installed:

python test/api/mint/signatures.py
"""

import inspect
import json
from operator import attrgetter
from pathlib import Path

RECORD = Path(__file__).parent / "data/signatures.json"
MODULES = ("mint", "mint.nn", "mint.nn.functional", "mint.linalg", "mint.distributed", "mint.optim")
LAYERS = (
    "Linear(3, 2)", "Linear(3, 2, False)", "Conv1d(4, 2, 3, groups=2)", "Conv2d(4, 2, (3, 1), bias=False)",
    "Conv3d(1, 2, 2)", "ConvTranspose2d(4, 6, 3, groups=2)", "BatchNorm2d(3)", "BatchNorm1d(3, affine=False)",
    "GroupNorm(2, 4)", "GroupNorm(2, 4, affine=False)", "LayerNorm((2, 3), bias=False)",
    "Embedding(3, 2, _freeze=True)", "PReLU(3)",
)  # fmt: skip


def signature(function):
    """None if the function hides its arguments behind `**kwargs`."""
    target = function.__init__ if inspect.isclass(function) else function
    parts = []
    for p in inspect.signature(target).parameters.values():
        if p.kind is p.VAR_KEYWORD or p.name in ("args", "auto_prefix"):
            return None
        default = float(p.default) if type(p.default) is int else p.default
        mark = {p.KEYWORD_ONLY: "*,", p.VAR_POSITIONAL: "*"}.get(p.kind, "")
        parts.append(mark + p.name + ("" if default is p.empty else f"={default}"))
    return " ".join(part for part in parts if part != "self")


def parameters(package, layer):
    members = eval(f"nn.{layer}", {"nn": package.mint.nn}).get_parameters()
    return [[p.name, list(p.shape), str(p.dtype), p.requires_grad] for p in members]


if __name__ == "__main__":
    import mindspore
    import mindspore.mint.distributed

    record = {layer: parameters(mindspore, layer) for layer in LAYERS}
    for module in MODULES:
        for name, member in inspect.getmembers(attrgetter(module)(mindspore), callable):
            if not name.startswith("_") and (found := signature(member)):
                record[f"{module}.{name}"] = found
    rows = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in record.items())
    RECORD.write_text("{\n" + ",\n".join(rows) + "\n}\n")

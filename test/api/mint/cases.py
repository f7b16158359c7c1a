"""The cases in `data/*.txt`, and the script that records what PyTorch gives for them.

MindSpore's CPU build has no kernels for most of `mint`, which follows PyTorch. A line is an
expression over the inputs of `ops/table.py`. After ` => ` comes PyTorch's spelling, if it differs.
A line of `layers.txt` is a layer, and after ` | ` its inputs. With PyTorch installed:

    PYTHONPATH=test/api python test/api/mint/cases.py
"""

import ast
import json
from pathlib import Path

import numpy as np
from ops.table import INPUTS, _floats, plain

DATA = Path(__file__).parent / "data"
FAMILIES = ("functions", "functional", "methods", "data_dependent", "layers")


def lines(family):
    """Each case, with PyTorch's spelling of it."""
    rows = (line.partition(" => ") for line in (DATA / f"{family}.txt").read_text().splitlines())
    return {case: spelling or case for case, _, spelling in rows}


def inputs_of(expression):
    names = {node.id for node in ast.walk(ast.parse(expression)) if isinstance(node, ast.Name)}
    return [name for name in INPUTS if name in names]


def is_float(x):
    return hasattr(x, "shape") and "float32" in str(x.dtype).lower()


def floats_of(result):
    return [y for y in (result if isinstance(result, tuple | list) else [result]) if is_float(y)]


def loss_of(result, tensor, shapes=None):
    """A sum with a different weight for each element, or None if the result holds no floats.

    NumPy draws the weights, so a graph needs `shapes` where they depend on data.
    """
    parts = floats_of(result)
    weights = [tensor(np.array(_floats(*s, seed=7))) for s in shapes or [y.shape for y in parts]]
    return sum((y * w).sum() for y, w in zip(parts, weights)) if parts else None


def weights_of(layer_state):
    """Distinct positive values for each float of a layer's state."""
    floats = (item for item in sorted(layer_state.items()) if is_float(item[1]))
    return {name: _floats(*x.shape, seed=at) / 4 + 0.6 for at, (name, x) in enumerate(floats)}


def recorded(family):
    return json.loads((DATA / f"{family}.json").read_text())


def _record(family, spelling):
    import torch

    def numbers(value):
        if isinstance(value, tuple | list):
            return [numbers(item) for item in value]
        return plain(value.detach().numpy().copy() if torch.is_tensor(value) else value)

    def gradients(result, variables):
        loss = loss_of(result, torch.tensor)
        if loss is None or not loss.requires_grad:
            return None
        return numbers(torch.autograd.grad(loss, variables, materialize_grads=True))

    scope = {"mint": torch, "ms": torch, "nn": torch.nn, "F": torch.nn.functional, "inf": np.inf}
    scope |= {name: torch.tensor(x, requires_grad=is_float(x)) for name, x in INPUTS.items()}
    if family != "layers":
        result = eval(spelling, scope)
        variables = [scope[name] for name in inputs_of(spelling) if is_float(scope[name])]
        has_gradient = family != "data_dependent" and "odd" not in inputs_of(spelling)
        return [numbers(result), gradients(result, variables) if has_gradient else None]
    constructor, _, arguments = spelling.partition(" | ")
    layer, inputs = eval(constructor, scope), eval(f"[{arguments}]", scope)
    state = weights_of(dict(layer.named_parameters()))
    layer.load_state_dict({name: torch.tensor(x) for name, x in state.items()}, strict=False)
    trained = layer(*inputs)
    variables = [*filter(is_float, inputs[:1]), *layer.parameters()]
    return [numbers(trained), gradients(trained, variables), numbers(layer.eval()(*inputs))]


if __name__ == "__main__":
    for name in FAMILIES:
        rows = [
            f"{json.dumps(case)}:{json.dumps(_record(name, spelling), separators=(',', ':'))}"
            for case, spelling in lines(name).items()
        ]
        (DATA / f"{name}.json").write_text("{\n" + ",\n".join(rows) + "\n}\n")

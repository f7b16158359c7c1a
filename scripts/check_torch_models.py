"""Compare small models from torchvision, timm and transformers with eager PyTorch.

    pip install '.[torch]' torchvision timm transformers
    python scripts/check_torch_models.py [--checks infer,train,...] [--automatic] [MODEL ...]

| Check | What must agree |
|---|---|
| infer | The outputs of `torch.compile(model, backend="msir")` |
| resize | The same at several input sizes, which PyTorch traces with symbols |
| train | In training mode: the outputs, each parameter's gradient, and the updated buffers |
| retrain | The same at several input sizes |
| export | The outputs of `msir.torch.load`, on the file that `torch.export.save` wrote |

With `--automatic` PyTorch finds the dynamic axes itself, and otherwise it is given `dynamic=True`.
Each line counts the graphs that PyTorch traced and msir's compilations, which should be as many.

The reference is eager PyTorch in float64. An error counts if it is over 1e-4 of the largest value,
and also 10 times that of eager PyTorch in float32, since a deep network can amplify any rounding.
"""

import argparse
import copy
import gc
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

import torch
from torch_models import MODELS

import msir


def leaves(tree):
    if isinstance(tree, msir.Tensor):
        return [torch.from_numpy(tree.asnumpy())]
    if isinstance(tree, dict | list | tuple):
        return [
            x for item in (tree.values() if isinstance(tree, dict) else tree) for x in leaves(item)
        ]
    return [tree.detach()] if torch.is_tensor(tree) else []


def widened(inputs):
    return {name: x.double() if x.is_floating_point() else x for name, x in inputs.items()}


def error_of(found, exact):
    """The worst error of a group of tensors, as a share of the group's largest value."""
    assert [y.shape for y in found] == [y.shape for y in exact], "the shapes differ"
    gaps = [(y.double() - z.double()).abs().max() for y, z in zip(found, exact) if z.numel()]
    largest = max((float(z.abs().max()) for z in exact if z.numel()), default=1)
    return float(torch.stack(gaps).max()) / largest if gaps else 0


def compare(run, ours, model, inputs):
    """`run` gives groups of tensors, from a callable, the module that it runs, and inputs."""
    single, double = copy.deepcopy(model), copy.deepcopy(model).double()
    found, eager = run(ours, model, inputs), run(single, single, inputs)
    worst = 0
    for mine, theirs, exact in zip(found, eager, run(double, double, widened(inputs))):
        error, usual = error_of(mine, exact), error_of(theirs, exact)
        assert error <= max(1e-4, 10 * usual), (
            f"an error of {error:.1e}, against eager's {usual:.1e}"
        )
        assert usual < 1e-3, f"eager PyTorch is itself {usual:.1e} off, so this shows nothing"
        worst = max(worst, error)
    return worst


def inference(function, model, inputs):
    with torch.no_grad():
        return [leaves(function(**inputs))]


def training(function, model, inputs):
    model.zero_grad()
    outputs, source = function(**inputs), torch.Generator().manual_seed(0)
    y = outputs if torch.is_tensor(outputs) else outputs[0]
    y.backward(torch.randn(y.shape, generator=source).to(y.dtype))
    # For an output that is not used, AOTAutograd gives zeros where eager mode gives None.
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in model.parameters()]
    return [leaves(outputs), gradients, [x for x in model.buffers() if x.is_floating_point()]]


def counts():
    gc.collect()
    return Counter(type(value).__name__ for value in gc.get_objects())


def check(kind, model, make_inputs, options):
    backend, is_training = options.backend, "train" in kind
    sizes = {"infer": [0], "train": [1]}.get(kind, [0, 1, 2, 3] if options.automatic else [1, 2, 3])
    if kind != "export":
        dynamic = len(sizes) > 1 and (None if options.automatic else True)
        # In training, LayerDrop branches on a random number, which breaks the graph.
        settings = {"fullgraph": not is_training, "dynamic": dynamic}
        compiled = torch.compile(model, backend="msir", options={"backend": backend}, **settings)
        run = training if is_training else inference
        return max(compare(run, compiled, model.train(is_training), make_inputs(n)) for n in sizes)
    with tempfile.TemporaryDirectory() as folder:
        path, inputs = Path(folder) / "model.pt2", make_inputs(0)
        program = torch.export.export(model.eval(), (), inputs)
        # PyTorch cannot save the `vmap` of transformers' causal masks until it is traced again.
        has_vmap = any("flat_apply" in str(node.target) for node in program.graph.nodes)
        torch.export.save(program.run_decompositions({}) if has_vmap else program, path)
        return compare(inference, msir.torch.load(path, backend=backend), model, inputs)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of {', '.join(MODELS)}")
    parser.add_argument("--checks", default="infer,resize,train,retrain,export")
    parser.add_argument("--automatic", action="store_true")
    parser.add_argument("--backend", default="native")
    options, failures = parser.parse_args(), 0
    warnings.simplefilter("ignore")
    for name in options.models or MODELS:
        for kind in options.checks.split(","):
            torch.manual_seed(0)
            torch.compiler.reset()
            (model, make_inputs), before, start = MODELS[name](), counts(), time.process_time()
            try:
                outcome = f"agrees, to {check(kind, model, make_inputs, options):.0e}"
                made = counts() - before
                outcome += f", graphs: {made['TracedFunction']}, compiled: {made['NativeModel']}"
            except Exception as error:
                failures += 1
                outcome = f"FAILS: {type(error).__name__}: {' '.join(str(error).split())[:300]}"
            print(f"{name:22} {kind:7} {time.process_time() - start:5.1f} s  {outcome}", flush=True)
    return failures


if __name__ == "__main__":
    sys.exit(bool(main()))

"""Time each operator and layer under `jit` beside eager PyTorch, forward and with its gradients.

It needs msir and PyTorch in one Python. Both get the same weights, and their results are compared.
"""

import argparse
import time
from fnmatch import fnmatch
from statistics import geometric_mean

import numpy as np
import torch
from measure import steady_state
from sweep import layers, operators

import msir as ms

CASES = operators.CASES | layers.CASES
TOLERANCE = 2e-3
SPINNING_SECONDS = 0.01
"""How long the threads of one contestant may spin into the turn of the other."""


def main_result(result):
    return result[0] if isinstance(result, tuple | list) else result


def paired_weights(ours, theirs):
    """Our Parameters and theirs, in one order and with our values."""
    if not isinstance(theirs, torch.nn.Module):
        return [], []
    mine = ours.set_train().trainable_params()
    named = dict(theirs.named_parameters())
    # MindSpore keeps all weights of a recurrent layer ahead of its biases.
    others = (
        [named[p.name] for p in mine] if {p.name for p in mine} == set(named) else named.values()
    )
    with torch.no_grad():
        for parameter, other in zip(mine, others, strict=True):
            other.copy_(torch.as_tensor(parameter.asnumpy()).reshape(other.shape))
    return mine, list(others)


def contests(case):
    """Our function and theirs, for the result, and then for the gradients if there are any."""
    rng = np.random.default_rng(0)
    arrays = [draw(rng) for draw in case.inputs]
    ours, theirs = case.ours(), case.theirs()
    our_weights, their_weights = paired_weights(ours, theirs)
    our_inputs, their_inputs = [*map(ms.Tensor, arrays)], [*map(torch.as_tensor, arrays)]

    forward = ms.jit(lambda *inputs: main_result(ours(*inputs)))
    their_forward = torch.no_grad()(lambda: [main_result(theirs(*their_inputs))])
    yield lambda: [forward(*our_inputs)], their_forward

    first = next((at for at, array in enumerate(arrays) if array.dtype.kind == "f"), None)
    sources = [*([] if first is None else [their_inputs[first].requires_grad_()]), *their_weights]
    (result,) = their_forward()
    if not sources or result.dtype != torch.float32:
        return
    their_seed = torch.as_tensor(rng.standard_normal(result.shape, np.float32))
    our_seed = ms.Tensor(their_seed.numpy())

    @ms.jit
    def backward(seed, *inputs):
        def weighted(*inputs):
            return (main_result(ours(*inputs)) * seed).sum()

        if first is None:
            return ms.grad(weighted, None, our_weights)(*inputs)
        of_input, of_weights = ms.grad(weighted, first, our_weights)(*inputs)
        return of_input, *of_weights

    def their_backward():
        return torch.autograd.grad(main_result(theirs(*their_inputs)), sources, their_seed)

    yield lambda: backward(our_seed, *our_inputs), their_backward


def agree(ours, theirs):
    pairs = [
        (a.asnumpy().astype(np.float64).ravel(), b.double().numpy().ravel())
        for a, b in zip(ours, theirs, strict=True)
    ]
    scale = max(np.abs(b).max() for _, b in pairs)
    return all(np.abs(a - b).max() <= TOLERANCE * scale for a, b in pairs)


def times(functions, options):
    def turn(function):
        time.sleep(SPINNING_SECONDS)
        return steady_state(function, options.seconds / options.turns)

    turns = [[turn(function) for function in functions] for _ in range(options.turns)]
    return [geometric_mean(column) for column in zip(*turns)]


def row(case, options):
    """The cells of a case, and its ratios."""
    cells, ratios = [], []
    for ours, theirs in contests(case):
        try:
            expected = theirs()
        except RuntimeError:
            # PyTorch has no gradient of this operator.
            break
        result = ours()
        if not case.only_timed and not agree(result, expected):
            cells += ["", "", "differs"]
            continue
        our_time, their_time = times([ours, theirs], options)
        ratios.append(their_time / our_time)
        cells += [f"{1e3 * our_time:.3g}", f"{1e3 * their_time:.3g}", f"{ratios[-1]:.2f}"]
    return cells + [""] * (6 - len(cells)), ratios


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="names, such as 'Conv*'")
    parser.add_argument("--seconds", type=float, default=0.09, help="how long to time each")
    parser.add_argument("--turns", type=int, default=3, help="in how many turns")
    options = parser.parse_args()
    names = [name for name in CASES if any(fnmatch(name, each) for each in options.patterns)]
    if not names:
        parser.error("no case has such a name")
    print("| Time, ms | msir | PyTorch | Ratio | With gradients | PyTorch | Ratio |")
    print(f"|---|{'--:|' * 6}")
    found = {}
    for name in names:
        cells, ratios = row(CASES[name], options)
        found |= dict(zip([name, f"the gradient of {name}"], ratios))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    least = min(found, key=found.get)
    print(f"\nOf {len(found)} ratios, the geometric mean is {geometric_mean(found.values()):.2f},")
    print(f"and the least is {found[least]:.2f}, for {least}.")


if __name__ == "__main__":
    main()

"""What the scripts of this folder share. Each runs unchanged on MindSpore and on msir.

`python layers.py` with MindSpore 2.10 wrote `layers.npz`, in graph mode, and so on.
"""

import sys
import zlib
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import nn, ops


def noise(key, shape):
    return np.random.RandomState(zlib.crc32(key.encode())).standard_normal(shape).astype(np.float32)


def floats(*shape, key=""):
    return ms.Tensor(noise(f"{key}{shape}", shape))


def ints(below, *shape):
    return ms.Tensor(np.random.RandomState(below).randint(below, size=shape), ms.int32)


def filled(net):
    """`net`, with weights that depend on their paths alone."""
    for path, parameter in net.parameters_and_names():
        value = noise(path, parameter.shape)
        if path.endswith(("gamma", "variance")):
            value = 1 + np.abs(value) / 4
        else:
            value = value / np.sqrt(np.prod(value.shape[1:]) if value.ndim > 1 else 8)
        parameter.set_data(ms.Tensor(value, parameter.dtype))
    return net


def leaves(value):
    if not isinstance(value, (tuple, list)):  # noqa: UP038
        return (value,)
    found = ()
    for item in value:
        found += leaves(item)
    return found


def listing(net):
    return np.array([f"{weight.name} {weight.shape}" for weight in net.get_parameters()], "S")


class Scored(nn.Cell):
    """A number that depends on every element of the outputs, and then those outputs."""

    def __init__(self, net):
        super().__init__(auto_prefix=False)
        self.net = net

    def construct(self, *inputs):
        outputs = leaves(self.net(*inputs))
        score = 0
        for output in outputs:
            score += ops.sin(output.astype(ms.float32)).sum()
        return (score,) + outputs


class Probe(nn.Cell):
    """The outputs, and the gradients of the weights and of a first input of floats."""

    def __init__(self, net, position):
        super().__init__(auto_prefix=False)
        weights = ms.ParameterTuple(net.trainable_params()) or None
        self.scored = Scored(net)
        self.both = ms.value_and_grad(self.scored, position, weights, has_aux=True)

    def construct(self, *inputs):
        values, gradients = self.both(*inputs)
        return values[1:] + leaves(gradients)


def probed(net, *inputs, gradients=True):
    """The names of the Parameters, what a Probe gives, and the state that is not trained."""
    inputs = [
        floats(*x, key=f"input {n}") if isinstance(x, tuple) and isinstance(x[0], int) else x
        for n, x in enumerate(inputs)
    ]
    filled(net)
    run = Probe(net, 0 if inputs[0].dtype == ms.float32 else None) if gradients else net
    return listing(net), *leaves(run(*inputs)), *net.untrainable_params()


def arrays(values):
    return [
        value.asnumpy().copy() if isinstance(value, ms.Tensor) else np.asarray(value)
        for value in values
    ]


def record(cases, script):
    """Record the cases that the command line names, or all."""
    ms.set_context(mode=ms.GRAPH_MODE)
    path = Path(script).with_suffix(".npz")
    found = dict(np.load(path)) if sys.argv[1:] else {}
    found = {
        key: value
        for key, value in found.items()
        if key.split("/")[0] in cases.keys() - sys.argv[1:]
    }
    for name in sys.argv[1:] or cases:
        try:
            found |= {f"{name}/{n}": array for n, array in enumerate(arrays(cases[name]()))}
        except Exception as error:
            print(f"{name} was not recorded: {str(error)[:300]}")
    np.savez_compressed(path, **found)

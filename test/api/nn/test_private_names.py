"""A program's private names are its own. MindSpore 2.10 leaves all of those used here free."""

import copy
import pickle
from pathlib import Path
from types import SimpleNamespace

import pytest

import msir as ms
from msir import nn

# Those of `dir(mindspore.nn.Cell())` that programs read or override.
MINDSPORES = {
    "_auto_prefix", "_buffers", "_cells", "_load_from_state_dict", "_non_persistent_buffers_set",
    "_params", "_save_to_state_dict",
}  # fmt: skip
MODES = [ms.PYNATIVE_MODE, ms.GRAPH_MODE]


def test_each_private_name_of_a_cell_is_mindspores_or_reserved():
    private = {name for name in dir(nn.Cell()) if name[0] == "_" and not name.endswith("__")}
    assert {name for name in private - MINDSPORES if not name.startswith("_msir_")} == {"_born"}


class Residual(nn.Dense):
    def __init__(self):
        super().__init__(1, 1, 2.0, has_bias=False)

    def construct(self, x):
        return x + self._forward(self._cast(x))

    def _forward(self, x):
        return super().construct(x)

    def _cast(self, x):
        return x + 1


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "extend",
    [
        lambda net: None,
        lambda net: net.to_float(ms.float16),
        lambda net: net.recompute(),
        lambda net: net.register_forward_hook(lambda cell, inputs, output: None),
    ],
)
def test_private_methods_are_called_by_the_program_alone(extend, mode):
    ms.set_context(mode=mode)
    extend(net := Residual())
    assert net(ms.Tensor([[3.0]])).item() == 3 + 2 * (3 + 1)


class Settings(nn.Cell):
    def __init__(self):
        super().__init__()
        self._version, self._precision, self._hooks, self._compiled = 2, 3, [5], 7

    def construct(self, x):
        return x * self._version * self._precision * self._hooks[0] * self._compiled


@pytest.mark.parametrize("mode", MODES)
def test_private_attributes_keep_their_values(mode):
    ms.set_context(mode=mode)
    net, x = Settings(), ms.Tensor(1.0)
    assert (net(x).item(), copy.deepcopy(net)(x).item()) == (210, 210)
    net._version = 4
    assert net(x).item() == 420


@pytest.mark.parametrize("name", ["_version", "_compiled"])
def test_private_attributes_of_other_objects_are_guarded(name):
    state, x = SimpleNamespace(**{name: 2}), ms.Tensor(1.0)
    scaled = ms.jit(lambda x: x * sum(vars(state).values()))
    assert scaled(x).item() == 2
    setattr(state, name, 3)
    assert scaled(x).item() == 3


def test_a_pickle_of_the_first_release_keeps_its_precision_tuples_and_hooks():
    """It is a float16 Dense with the weight 2, a ParameterTuple, and `slice` as its hook."""
    net = pickle.loads((Path(__file__).parent / "data/cell_of_release_0_1_0.pickle").read_bytes())
    assert [name for name, _ in net.parameters_and_names()] == ["weight", "scale"]
    x = ms.Tensor([[3.0]])
    assert isinstance(net(x), slice)
    net.handle.remove()
    assert (net(x).item(), net(x).dtype) == (6, ms.float16)

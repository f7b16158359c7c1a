"""Buffers, state dicts and dtypes. The keys and their order are those of MindSpore 2.10."""

import copy

import numpy as np
import pytest

import msir as ms
from msir import nn
from msir.common.initializer import Initializer, initializer


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.register_buffer("shift", ms.Tensor([1.0, 2.0]))
        self.w = ms.Parameter([3.0], name="own")
        self.register_buffer("count", ms.Tensor([0]), persistent=False)
        self.register_buffer("absent", None)
        self.fc = nn.Dense(2, 2)
        self.tied = self.fc

    def construct(self, x):
        self.count += 1
        return x * self.w + self.shift


def test_the_keys_are_paths_and_include_persistent_buffers():
    net = Net()
    keys = ["w", "shift", "fc.weight", "fc.bias", "tied.weight", "tied.bias"]
    assert list(net.state_dict()) == keys
    assert net.state_dict()["w"] is net.w
    assert [name for name, _ in nn.SequentialCell(net).named_buffers()] == ["0.shift", "0.count"]
    assert list(copy.deepcopy(net).state_dict()) == keys
    del net.shift
    assert list(net._buffers) == ["count", "absent"]


def test_compiled_code_sees_each_way_of_changing_a_buffer():
    net, x = Net(), ms.Tensor([1.0, 1.0])
    run = ms.jit(net)
    assert run(x).tolist() == [4, 5]
    net.load_state_dict({"shift": ms.Tensor([5, 6], ms.float16)}, strict=False)
    assert run(x).tolist() == [8, 9]
    net._buffers["shift"] = ms.Tensor([0.0, 1.0])
    assert run(x).tolist() == [3, 4]
    assert net.count.tolist() == [3]
    total = ms.jit(lambda: sum(buffer.sum() for buffer in net.buffers()))
    assert total() == 4
    net.shift = ms.Tensor([7.0, 0.0])
    assert total() == 10


def test_compiled_code_can_register_a_buffer_again():
    net = Net()
    double = ms.jit(lambda: net.register_buffer("shift", net.shift * 2))
    double(), double()
    assert net.shift.tolist() == [4, 8]


def test_loading_reports_keys_and_shapes():
    net = Net()
    assert repr(net.load_state_dict(Net().state_dict())) == "<All keys matched successfully>"
    state = {**net.state_dict(), "extra": net.w, "fc.extra": net.w}
    del state["fc.bias"]
    assert net.load_state_dict(state, strict=False) == (["fc.bias"], ["extra", "fc.extra"])
    with pytest.raises(
        RuntimeError, match=r"Missing key\(s\): fc.bias\n\tUnexpected key\(s\): extra"
    ):
        net.load_state_dict(state)
    with pytest.raises(RuntimeError, match=r"size mismatch for 'shift': \(3,\)"):
        net.load_state_dict({"shift": ms.Tensor([1.0, 2, 3])}, strict=False)


def test_hooks_can_rename_keys_both_ways():
    net = Net()

    def rename(state, old, new):
        state[new] = state.pop(old)

    net.register_state_dict_post_hook(lambda cell, state, *_: rename(state, "w", "gain"))
    handle = net.register_load_state_dict_pre_hook(
        lambda cell, state, *_: rename(state, "gain", "w")
    )
    state = {**net.state_dict(), "gain": ms.Tensor([9.0])}
    net.load_state_dict(state)
    assert net.w.tolist() == [9]
    handle.remove()
    net.register_load_state_dict_post_hook(lambda cell, keys: keys.unexpected_keys.clear())
    assert net.load_state_dict(state, strict=False) == (["w"], [])


def test_to_converts_floats_in_place_and_compiled_code_follows():
    net, x = Net(), ms.Tensor([1, 1], ms.float16)
    run, weight = ms.jit(net), net.w
    assert run(x).dtype is ms.float32
    assert net.to("CPU", ms.float16) is net and net.w is weight
    assert (run(x).dtype, run(x).tolist(), net.count.dtype) == (ms.float16, [4, 5], ms.int64)
    with pytest.raises(TypeError, match="float or complex"):
        net.to(ms.int32)


def test_writing_to_the_dict_of_children_replaces_a_child():
    net = nn.SequentialCell(nn.ReLU())
    net._cells["0"] = nn.Identity()
    assert net(ms.Tensor([-1.0])).tolist() == [-1]


def test_a_deferred_initializer_runs_only_if_its_value_is_read():
    runs = []

    class Sevens(Initializer):
        def _initialize(self, array):
            runs.append(array.shape)
            array[...] = 7

    with nn.utils.no_init_parameters():
        loaded, kept = (ms.Parameter(initializer(Sevens(), [size])) for size in (2, 3))
    loaded.set_dtype(ms.float16)
    loaded.set_data(ms.Tensor([1.0, 2.0]))
    assert (loaded.tolist(), runs) == ([1, 2], [])
    np.testing.assert_array_equal(ms.jit(lambda: kept + 1)(), [8, 8, 8])
    assert (kept.tolist(), runs) == ([7, 7, 7], [(3,)])


def test_compile_runs_nothing_and_serves_the_call():
    ms.set_context(mode=ms.GRAPH_MODE)
    net, x = Net(), ms.Tensor([1.0, 1.0])
    net.compile(x)
    assert (net.count.tolist(), net._msir_compiled.explain()) == ([0], "1: the first call")
    assert net(x).tolist() == [4, 5]
    assert net._msir_compiled.explain() == "1: the first call"

"""A graph's writes to Python objects happen on every call, and nothing else is written."""

import collections
import configparser
import contextvars
import dataclasses
import functools
import heapq
import logging
import os
import random
import threading
import types

import numpy as np
import pytest

import msir as ms
from msir import nn, ops
from msir.dialects.diagnostics import render
from msir.runtime.settings import settings

ONE = ms.Tensor(1.0)


def jit(function):
    return ms.jit(function, backend="interp")


def compilations(compiled):
    return len(compiled.explain().splitlines())


class Averager(nn.Cell):
    def __init__(self):
        super().__init__()
        self.layer, self.mean, self.steps = nn.ReLU(), ms.Tensor(0.0), 0

    def construct(self, x):
        self.last = self.layer(x)
        self.steps += 1
        if x > 0:
            self.mean = (self.mean + self.last) / 2
        return self.mean * self.steps


def test_a_cell_keeps_state_in_plain_attributes_and_compiles_once(backend):
    net = Averager()
    compiled, other = ms.jit(net, backend=backend), jit(lambda x: net.layer(x))
    found = [(float(compiled(ms.Tensor(x))), float(other(ONE)))[0] for x in (4.0, -1.0, 6.0, 2.0)]
    assert found == [2, 4, 12, 12]
    assert (net.steps, float(net.last), float(net.mean)) == (4, 2, 3)
    assert compilations(compiled) == compilations(other) == 1
    net.mean = ms.Tensor([1.0, 3.0])
    assert compiled(ONE).tolist() == [5, 10]


def test_graph_mode_fixes_which_attributes_a_cell_has_and_its_numbers(monkeypatch):
    monkeypatch.setattr(settings, "mode", ms.GRAPH_MODE)
    net = Averager()
    with pytest.raises(TypeError, match="cannot assign to self.last"):
        net(ONE)
    net.last = None
    with pytest.raises(TypeError, match="cannot assign to self.steps"):
        net(ONE)
    net.steps = ms.Tensor(0.0)
    assert [float(net(ONE * 4)) for _ in range(2)] == [2, 6]


def test_state_that_must_be_a_constant_is_compiled_for_each_value():
    box = types.SimpleNamespace(size=0)

    def grow():
        box.size += 1
        return ops.ones(box.size)

    compiled = jit(grow)
    assert [compiled().shape for _ in range(3)] == [(1,), (2,), (3,)]


def test_a_tensor_in_a_dict_is_carried():
    totals = {"sum": ms.Tensor(0.0), "last": 0.0, "pair": (ONE, ONE * 2)}

    def add(x):
        totals["sum"] = totals["sum"] + x
        totals["last"] = float(x)
        totals["pair"] = totals["pair"][1], totals["pair"][0] + x

    compiled = jit(add)
    for x in (1.0, 2.0, 4.0):
        compiled(ms.Tensor(x))
    assert (float(totals["sum"]), float(totals["last"]), compilations(compiled)) == (7, 4, 1)
    assert [float(item) for item in totals["pair"]] == [4, 6]


def test_a_carried_tensor_with_two_names_is_not_written_through_one():
    box = types.SimpleNamespace(kept=ms.Tensor([0.0]))

    def step(x):
        x[0] += 1
        before, box.kept = box.kept + 0, x
        return before

    compiled, x = jit(step), ms.Tensor([1.0])
    assert compiled(x).tolist() == [0]
    with pytest.raises(TypeError, match="both an argument"):
        compiled(x)


def test_msirs_own_effects_happen_on_every_call():
    net, loss, manager = nn.Dropout(p=0.5), ms.train.Loss(), ms.DynamicLossScaleManager(64)

    def evaluate(x):
        net.set_train(False)
        loss.update(ms.Tensor(2.0))
        manager.update_loss_scale(True)
        ms.set_context(max_call_depth=5)
        return net(x) * manager.get_loss_scale()

    compiled = jit(evaluate)
    for scale in (32, 16, 8):
        net.set_train(True), ms.set_context(max_call_depth=1000)
        assert float(compiled(ONE)) == scale
        assert (net.training, ms.get_context("max_call_depth")) == (False, 5)
    loss.update(ms.Tensor(6.0))
    assert loss.eval() == 3


VARIABLE = contextvars.ContextVar("variable", default=1)
LOGGER = logging.getLogger("test_state_writes")
LOGGER.setLevel(logging.INFO)


@pytest.mark.parametrize(
    "action",
    [
        lambda path: ms.load_checkpoint(path),
        lambda path: ms.save_checkpoint([{"name": "w", "data": ONE}], path),
        lambda path: np.save(path, np.ones(1)),
        lambda path: np.ones(1).tofile(path),
        lambda path: os.remove(path),
        lambda path: configparser.ConfigParser().read(path),
        lambda path: LOGGER.info(path),
        lambda path: random.choice(path),
        lambda path: VARIABLE.set(2),
    ],
)
def test_an_effect_that_cannot_be_replayed_is_refused_before_it_happens(action, tmp_path):
    path = tmp_path / "weights.ckpt"
    ms.save_checkpoint([{"name": "w", "data": ONE * 5}], str(path))
    before = path.read_bytes()
    with pytest.raises(TypeError, match="once, at compile time") as caught:
        jit(action)(str(path))
    assert render(caught.value).startswith(f"{__file__}:")
    assert (list(tmp_path.iterdir()), path.read_bytes(), VARIABLE.get()) == ([path], before, 1)


def test_a_context_variable_may_be_set_for_a_while():
    def scoped():
        token = VARIABLE.set(5)
        inner = VARIABLE.get()
        VARIABLE.reset(token)
        return inner + VARIABLE.get()

    assert jit(scoped)() == 6


def test_another_thread_loses_no_write_and_sees_no_compile_time_tensor():
    table, log, net, seen = {"loss": ONE, "other": 0}, ["start"], Averager(), []

    module, kind, counts = types.ModuleType("state"), type("Kind", (), {"last": None}), np.zeros(2)
    module.last = None

    def interfere():
        seen.extend([float(table["loss"]), float(net.mean), len(log)])
        seen.extend([module.last, kind.last])
        counts[1] += 1
        table["other"] += 1
        table["new"] = net.note = True
        log.append("other")

    @functools.cache
    def let_the_thread_run():
        thread = threading.Thread(target=interfere)
        thread.start(), thread.join()

    def step(x):
        table["loss"] = net.mean = module.last = kind.last = x * 3 + counts.min() + np.min(counts)
        log.append("step")
        let_the_thread_run()

    jit(step)(ONE)
    assert seen == [1, 0, 1, None, None]
    assert (float(module.last), float(kind.last), counts.tolist()) == (3, 3, [0, 1])
    assert (float(table.pop("loss")), table) == (3, {"other": 1, "new": True})
    assert (log, float(net.mean), net.note) == (["start", "other", "step"], 3, True)


class Slotted:
    __slots__ = ("value",)


@dataclasses.dataclass
class Record:
    value: int = 1


class Doubling:
    def __setattr__(self, name, value):
        super().__setattr__(name, value * 2)


class World:
    """Many kinds of state, each holding a small number."""

    def __init__(self):
        self.kind = type("Kind", (), {"value": 1})
        self.instance, self.module = self.kind(), types.ModuleType("settings")
        self.slotted, self.record, self.doubling = Slotted(), Record(), Doubling()
        self.cell, self.layer, self.tensor = nn.Cell(), nn.LeakyReLU(1.0), ms.Tensor(1.0)
        self.local, self.config = threading.local(), configparser.ConfigParser()
        for owner in (self.module, self.slotted, self.doubling, self.cell, self.tensor, self.local):
            owner.value = 1
        self.config["a"] = {"k": "1"}
        self.table, self.items, self.heap, self.members = {"k": 1, "j": 1}, [1, 2], [1], {1}
        self.window, self.array = collections.deque([1], 2), np.ones(2)
        self.ordered, self.wrapped = collections.OrderedDict(k=1, j=2), collections.UserDict(k=1)
        self.nested, self.proxy = (
            (self.items, {"table": self.table}),
            types.MappingProxyType(self.table),
        )
        self.append = self.items.append


OWNERS = ["kind", "instance", "module", "slotted", "record", "doubling", "cell", "tensor", "local"]
# Each group has the reads and the writes of one piece of state.
GROUPS = [
    *(([f"w.{owner}.value"], [f"w.{owner}.value = {{}}"]) for owner in OWNERS),
    (["w.instance.value", "w.kind.value"], ["w.kind.value = {}", "w.instance.value = {}"]),
    (
        ["vars(w.record)['value']", "w.record.value", "len(repr(w.record))"],
        ["w.record.__dict__.update(value={})", "w.record.value = {}"],
    ),
    (["w.cell.value"], ["vars(w.cell)['value'] = {}", "object.__setattr__(w.cell, 'value', {})"]),
    (["w.layer.training * 1"], ["w.layer.set_train({} % 2 == 0)", "w.layer.training = {} > 4"]),
    (["-w.layer(-x) / x"], ["w.layer.alpha = float({})"]),
    (["w.config.getint('a', 'k')", "int(w.config['a']['k'])"], ["w.config['a']['k'] = str({})"]),
    (
        ["w.table['k']", "w.proxy['k']", "w.nested[1]['table']['k']", "len(w.table)"],
        ["w.table['k'] = {}", "w.table[{}] = 0", "w.table['j'] = w.table.pop('j') + {}"],
    ),
    (
        ["w.items[-1]", "sum(w.nested[0])", "len(w.items)"],
        ["w.append({})", "w.items.insert(1, {})", "w.nested[0][0] = {}", "w.items[1:] = [{}]"],
    ),
    (["w.heap[0]"], ["heapq.heappush(w.heap, {})", "heapq.heapreplace(w.heap, {})"]),
    (["sum(w.members)"], ["w.members.add({})", "w.members.discard({})"]),
    (["w.window[0]"], ["w.window.append({})", "w.window.appendleft({})", "w.window.rotate({})"]),
    (["float(w.array.sum())"], ["w.array[0] = {}", "w.array[1:] += {}"]),
    (["next(iter(w.ordered.values()))"], ["w.ordered.move_to_end('k', {} > 4)"]),
    (["w.wrapped['k']"], ["w.wrapped['k'] = {}", "w.wrapped.update(k={})"]),
]


def contents(w):
    values = [getattr(w, owner).value for owner in OWNERS]
    containers = [list(w.table.items()), w.items, w.heap, w.members, w.window, w.ordered, w.wrapped]
    return values, containers, w.array.tolist(), w.layer.training, w.config["a"]["k"]


def generated(rng):
    """Return the source of a function of reads and writes, and the writes to make between calls."""
    groups = rng.sample(GROUPS, 2)
    reads, writes = ([text for group in groups for text in group[side]] for side in (0, 1))
    lines = ["def step(x):", "    total = x"]
    for _ in range(5):
        write = rng.choice(writes).format(rng.randrange(2, 9))
        lines.append(
            f"    total = total * 2 + {rng.choice(reads)}" if rng.random() < 0.5 else f"    {write}"
        )
    if rng.random() < 0.5:
        lines += ["    if x > 1:", f"        w.{rng.choice(['slotted', 'local'])}.value = 9"]
    changes = [rng.choice([*writes, "pass"]).format(rng.randrange(2, 9)) for _ in range(4)]
    return "\n".join([*lines, "    return total", ""]), changes


@pytest.mark.parametrize("seed", range(80))
def test_generated_programs_agree_with_plain_python(seed, tmp_path):
    text, changes = generated(random.Random(seed))
    (path := tmp_path / "program.py").write_text(text)
    plain, compiled = ({"__name__": "program", "w": World(), "heapq": heapq} for _ in range(2))
    for namespace in (plain, compiled):
        exec(compile(text, path, "exec"), namespace)
    compiled["step"] = jit(compiled["step"])
    for call, change in enumerate(changes):
        x = ms.Tensor(1.0 + call % 2)
        assert float(compiled["step"](x)) == float(plain["step"](x)), text
        assert contents(compiled["w"]) == contents(plain["w"]), text
        for namespace in (plain, compiled):
            exec(change, namespace)

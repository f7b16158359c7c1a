"""A compiled function sees every change that plain Python would, and compiles only when it must."""

import collections
import operator
import os
import sys
import types

import numpy as np
import pytest

import msir as ms
from msir import nn, ops
from msir.lowering.driver.jit import MOST_CACHED

ONE = ms.Tensor(1.0)
OFFSET = 1


class Config:
    shared = 1

    def __init__(self):
        self.own, self.nested, self.array, self.tensor = (
            1,
            {"list": [1]},
            np.ones(2),
            ms.Tensor([1.0]),
        )

    @property
    def derived(self):
        return self.own * 2


class Slotted:
    __slots__ = ("value",)


def with_default(x, by=1):
    return x + by


CHANGES = {
    "attribute": (lambda c: c.own, lambda c: setattr(c, "own", 5)),
    "property": (lambda c: c.derived, lambda c: setattr(c, "own", 5)),
    "shadowed class attribute": (lambda c: c.shared, lambda c: setattr(c, "shared", 5)),
    "new attribute": (lambda c: getattr(c, "extra", 1), lambda c: setattr(c, "extra", 5)),
    "nested item": (lambda c: c.nested["list"][-1], lambda c: c.nested["list"].append(5)),
    "library read of a list": (
        lambda c: float(np.sum(c.nested["list"])),
        lambda c: c.nested["list"].append(5),
    ),
    "array element": (lambda c: float(c.array[1]), lambda c: c.array.fill(5)),
    "tensor element": (lambda c: c.tensor[0], lambda c: c.tensor.__setitem__(0, 5)),
    "vars": (lambda c: vars(c)["own"], lambda c: setattr(c, "own", 5)),
    "constexpr": (ops.constexpr(lambda c: c.own), lambda c: setattr(c, "own", 5)),
    "format field": (lambda c: int("{0.own}".format(c)), lambda c: setattr(c, "own", 5)),  # noqa: UP030, UP032
}


@pytest.mark.parametrize("kind", CHANGES)
def test_a_change_to_an_object_recompiles(kind):
    (read, change), config = CHANGES[kind], Config()
    compiled = ms.jit(lambda x: x * read(config))
    before = float(compiled(ONE))
    assert float(compiled(ONE)) == before == float(read(config))
    change(config)
    assert float(compiled(ONE)) == float(read(config)) != before
    assert len(compiled.explain().splitlines()) == 2


def test_what_is_read_through_a_library_object_is_guarded(monkeypatch):
    table, buffer, slotted = {"k": 1}, bytearray([1]), Slotted()
    wrapper, module = collections.UserDict(k=1), types.ModuleType("settings")
    proxy, chain, view = types.MappingProxyType(table), collections.ChainMap(table), table.values()
    outer = types.SimpleNamespace(inner=Config())

    def set_all(value):
        table["k"] = wrapper["k"] = buffer[0] = value
        slotted.value = module.value = outer.inner.own = value
        monkeypatch.setattr(Config, "shared", value)
        monkeypatch.setenv("GUARDED", str(value))

    reads = [
        lambda: proxy["k"],
        lambda: chain["k"],
        lambda: sum(view),
        lambda: wrapper["k"],
        lambda: buffer[0],
        lambda: operator.attrgetter("value")(slotted),
        lambda: operator.attrgetter("value")(module),
        lambda: operator.attrgetter("inner.own")(outer),
        lambda: outer.inner.__dict__["own"],
        lambda: vars(Config)["shared"],
        lambda: int(os.environ["GUARDED"]),
    ]
    compiled = [ms.jit(read, backend="interp") for read in reads]
    for value in (1, 2):
        set_all(value)
        assert [read() for read in compiled] == [value] * len(reads)


def test_classes_modules_slots_and_defaults_are_guarded(monkeypatch):
    module, slotted = types.ModuleType("settings"), Slotted()
    module.value = slotted.value = 1
    compiled = ms.jit(
        lambda x: with_default(x) + Config.shared + module.value + slotted.value + OFFSET
    )
    assert float(compiled(ONE)) == 6
    changes = [
        (with_default, "__defaults__", (2,)),
        (Config, "shared", 2),
        (module, "value", 2),
        (slotted, "value", 2),
        (sys.modules[__name__], "OFFSET", 2),
    ]
    for count, change in enumerate(changes, 1):
        monkeypatch.setattr(*change)
        assert float(compiled(ONE)) == 6 + count
    assert compiled.explain().splitlines()[-1] == "6: the global OFFSET changed"


def test_training_mode_recompiles_but_new_weights_do_not():
    class Net(nn.Cell):
        def __init__(self):
            super().__init__()
            self.weight = ms.Parameter(ms.Tensor(2.0))

        def construct(self, x):
            return x * self.weight if self.training else x

    net = Net()
    compiled = ms.jit(nn.SequentialCell(net))
    assert float(compiled(ONE)) == 1
    net.set_train()
    assert float(compiled(ONE)) == 2
    net.weight.set_data(ms.Tensor(3.0))
    assert float(compiled(ONE)) == 3
    assert len(compiled.explain().splitlines()) == 2


def test_explain_names_the_argument():
    compiled = ms.jit(lambda x, k: x * k)
    compiled(ONE, 1), compiled(ONE, 1.0), compiled(ops.ones(2), 1.0)
    assert compiled.explain().splitlines()[1:] == [
        "2: argument k changed from 1 to 1.0",
        "3: argument x changed from Tensor(shape=(), dtype=Float32) to Tensor(shape=(2,), dtype=Float32)",
    ]


def test_mutable_numbers_do_not_recompile():
    compiled = ms.jit(lambda x, k, flag: (x * k, k // 2) if flag else (x, k))
    found = [compiled(ONE, ms.mutable(k), ms.mutable(k > 3)) for k in (3, 8)]
    assert [(float(y), half) for y, half in found] == [(1, 3), (8, 4)]
    assert compiled.explain() == "1: the first call"


def test_the_cache_is_bounded_and_warns_once():
    compiled = ms.jit(lambda k: k + 1, backend="interp")
    with pytest.warns(RuntimeWarning, match="has been compiled") as warned:
        assert [compiled(k) for k in range(MOST_CACHED + 1)] == list(range(1, MOST_CACHED + 2))
    assert len(warned) == 1
    compiled(MOST_CACHED), compiled(0)
    assert compiled.explain().splitlines()[-1].startswith(f"{MOST_CACHED + 2}: ")


def test_changes_to_outside_objects_are_made_on_every_call():
    log, counter, table = [], ms.Tensor([0]), {"last": None}

    @ms.jit
    def step(x, items):
        log.append(x + 1)
        counter[0] += 1
        items[0] = x * 2

    @ms.jit
    def remember(x):
        table["last"] = x * 3

    items = [ONE]
    step(ONE, items), step(ONE + 1, items), remember(ONE)
    assert ([float(x) for x in log], counter.tolist(), float(items[0]), float(table["last"])) == (
        [2, 3],
        [2],
        4,
        3,
    )

"""State that is read through classes, libraries and msir's own objects never goes stale."""

import abc
import argparse
import collections
import configparser
import contextvars
import decimal
import enum
import functools
import gc
import importlib
import logging
import os
import shlex
import sys
import threading
import weakref
from unittest import mock

import numpy as np
import pytest

import msir as ms
from msir import nn, ops

ONE = ms.Tensor(1.0)
SOURCES = {}


def source(make):
    """`make` returns a function that reads some state, and one that sets it to a number."""
    SOURCES[make.__name__] = make
    return make


def jit(function):
    return ms.jit(function, backend="interp")


def compilations(compiled):
    return len(compiled.explain().splitlines())


class Box:
    def __init__(self, value=0):
        self.value = value


def setter(owner, name):
    return functools.partial(setattr, owner, name)


def parser():
    config = configparser.ConfigParser()
    return config, lambda n: config.read_dict({"net": {"depth": n}})


@source
def the_seed_of_datasets():
    return ms.dataset.config.get_seed, ms.dataset.config.set_seed


@source
def a_setting_of_numpy():
    return lambda: np.getbufsize() // 4096, lambda value: np.setbufsize(4096 * value)


@source
def config_item():
    config, change = parser()
    return lambda: int(config["net"]["depth"]), change


@source
def config_method():
    config, change = parser()
    return lambda: config.getint("net", "depth", fallback=0), change


@source
def config_iteration():
    config, change = parser()
    return lambda: sum(int(text) for _, text in config["net"].items()), change


@source
def namespace_membership():
    options = argparse.Namespace()
    return lambda: 2 + ("k3" in options), lambda n: setattr(options, f"k{n}", n)


@source
def context_variable():
    variable = contextvars.ContextVar("depth")
    return lambda: variable.get(), variable.set


@source
def weak_reference():
    box = Box()
    reference = weakref.ref(box)
    return lambda: reference().value, setter(box, "value")


@source
def weak_proxy():
    box = Box()
    proxy = weakref.proxy(box)
    return lambda: proxy.value, setter(box, "value")


@source
def weak_dictionary():
    box = Box()
    table = weakref.WeakValueDictionary(box=box)
    return lambda: table["box"].value + table.get("box").value - box.value, setter(box, "value")


@source
def thread_local():
    local = threading.local()
    return lambda: local.value, setter(local, "value")


@source
def event():
    flag = threading.Event()
    return lambda: 2 + flag.is_set(), lambda n: flag.set() if n == 3 else flag.clear()


@source
def environment():
    return lambda: int(os.getenv("MSIR_DEPTH")), lambda n: os.environ.update(MSIR_DEPTH=str(n))


@source
def logger_level():
    logger = logging.getLogger("test_state_reads")
    return lambda: logger.getEffectiveLevel(), logger.setLevel


@source
def decimal_context():
    context = decimal.Context()
    return lambda: context.prec, setter(context, "prec")


@source
def decimal_arithmetic():
    def change(n):
        decimal.getcontext().prec = n

    return lambda: len(str(decimal.Decimal(1) / 3)) - 2, change


@source
def chain_map():
    table = {}
    chain = collections.ChainMap({}, table)
    return lambda: chain.get("k"), functools.partial(table.__setitem__, "k")


@source
def library_module():
    return lambda: sys.msir_depth, setter(sys, "msir_depth")


@source
def enum_member():
    kind = enum.Enum("Kind", "A")
    return lambda: kind.A.depth, setter(kind.A, "depth")


@source
def function_attribute():
    def function():
        pass

    return lambda: function.depth, setter(function, "depth")


@source
def nested_caches():
    inner = functools.cache(lambda: {"box": Box()})
    outer = functools.lru_cache(lambda key: inner()[key])
    return lambda: outer("box").value, lambda n: setattr(inner()["box"], "value", n)


@source
def cleared_cache():
    box = Box()
    cached = functools.cache(lambda: box.value)
    return lambda: cached(), lambda n: (setattr(box, "value", n), cached.cache_clear())


@source
def overloads():
    dispatch = functools.singledispatch(lambda _: 0)
    return lambda: dispatch(1), lambda n: dispatch.register(int, lambda _: n)


def replaced(name, use, base=object):
    def make():
        kind = type("Base", (base,), {})
        instance = type("Derived", (kind,), {})()
        return lambda: use(instance), lambda n: setattr(kind, name, lambda *_: n)

    SOURCES[f"{name} of {base.__name__}"] = make


replaced("method", lambda it: it.method())
replaced("__call__", lambda it: it())
replaced("__add__", lambda it: it + 1)
replaced("__rmul__", lambda it: 2 * it)
replaced("__neg__", lambda it: -it)
replaced("__len__", lambda it: len(it))
replaced("__getitem__", lambda it: it[0])
replaced("__getattr__", lambda it: it.missing)
replaced("__index__", lambda it: range(9)[it])
replaced("construct", lambda it: it(), nn.Cell)
replaced("__call__", lambda it: it(), nn.Cell)


@source
def initialiser():
    class Made:
        pass

    def change(n):
        Made.__init__ = lambda self: setattr(self, "value", n)

    return lambda: Made().value, change


@source
def property_over_an_attribute():
    class Shadowed(Box):
        pass

    box = Shadowed(2)

    def change(n):
        Shadowed.value = property(lambda _: n) if n == 3 else None

    return lambda: box.value, change


@source
def instance_class():
    kinds = {n: type("Kind", (), {"value": n}) for n in (2, 3)}
    instance = kinds[2]()
    return lambda: instance.value, lambda n: setattr(instance, "__class__", kinds[n])


@source
def registered_subclass():
    marked, box = abc.ABCMeta("Marked", (), {}), type("Kind", (), {})()
    return lambda: 2 + isinstance(box, marked), lambda n: n == 3 and marked.register(type(box))


@source
def method_of_one_tensor():
    tensor = ms.Tensor([2.0])
    return lambda: tensor.sum(), lambda n: n == 3 and setattr(tensor, "sum", lambda: 3)


@source
def method_behind_super():
    class Base:
        pass

    class Derived(Base):
        def value(self):
            return super().value()

    instance = Derived()
    return lambda: instance.value(), lambda n: setattr(Base, "value", lambda _: n)


@source
def layer_dict():
    layer = nn.LeakyReLU()
    return lambda: -layer(-ONE), lambda n: vars(layer).update(alpha=float(n))


@source
def construct_of_an_instance():
    layer = nn.ReLU()
    return lambda: layer(ONE), lambda n: vars(layer).update(construct=lambda x: x * n)


@source
def hook_object():
    class Scale(Box):
        def __call__(self, cell, inputs, output):
            return output * self.value

    layer, scale = nn.ReLU(), Scale()
    layer.register_forward_hook(scale)
    return lambda: layer(ONE), setter(scale, "value")


@source
def loss_scale():
    manager = ms.DynamicLossScaleManager(2, 1.5, 1)
    return (
        lambda: manager.get_loss_scale(),
        lambda n: n != manager.get_loss_scale() and manager.update_loss_scale(n == 2),
    )


@source
def metric():
    loss = ms.train.Loss()
    return lambda: loss.eval(), lambda n: loss(ms.Tensor(float(n)))


@source
def seed():
    return lambda: ms.get_seed(), ms.set_seed


@source
def context():
    return lambda: ms.get_context("max_call_depth"), lambda n: ms.set_context(max_call_depth=n)


@source
def optimizer_attribute():
    optimizer = nn.SGD([ms.Parameter(ONE, "w")])
    return lambda: 1 / optimizer.scale_grad((ONE,))[0], setter(optimizer, "loss_scale")


@source
def tensor_attribute():
    tensor = ms.Tensor(1.0)
    return lambda: tensor.gain, setter(tensor, "gain")


@source
def parameter_attribute():
    parameter = ms.Parameter(ONE)
    return lambda: parameter.gain, setter(parameter, "gain")


@pytest.mark.parametrize("name", SOURCES)
def test_a_read_follows_its_state(name, monkeypatch):
    monkeypatch.setenv("MSIR_DEPTH", "")
    monkeypatch.setattr(sys, "msir_depth", 0, raising=False)
    read, change = SOURCES[name]()
    compiled = jit(lambda x: x * read())
    with decimal.localcontext(), np.errstate():
        for value in (2, 3):
            change(value)
            assert [float(compiled(ONE)) for _ in range(2)] == [value, value]
    assert compilations(compiled) == 2


@pytest.mark.parametrize(
    ("owner", "name", "use"),
    [
        (ops, "relu", lambda x: ops.relu(x)),
        (ms.Tensor, "abs", lambda x: x.abs()),
        (ms.Tensor, "__mul__", lambda x: x * 1),
        (nn.ReLU, "construct", lambda x, layer=nn.ReLU(): layer(x)),  # noqa: B008
    ],
)
def test_a_patch_of_msir_holds_while_it_lasts(owner, name, use):
    compiled = jit(use)
    before = float(compiled(ONE))
    with mock.patch.object(owner, name, lambda *_: ms.Tensor(7.0)):
        during = float(compiled(ONE))
    assert (before, during, float(compiled(ONE))) == (1, 7, 1)


PACKAGE = """
import random

OPTIONS = {"gain": 2}
CALLS = []

def gain():
    CALLS.append(1)
    return OPTIONS["gain"]

def beyond_the_compiler():
    class Local:
        pass
    return OPTIONS["gain"]

def noise():
    class Local:
        pass
    return random.random()
"""


@pytest.mark.parametrize("folder", ["project", "site-packages"])
def test_a_package_means_the_same_wherever_it_is_installed(folder, tmp_path, monkeypatch):
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "holder.py").write_text(PACKAGE)
    monkeypatch.syspath_prepend(tmp_path / folder)
    monkeypatch.delitem(sys.modules, "holder", raising=False)
    holder = importlib.import_module("holder")
    inlined, folded = jit(lambda: holder.gain()), jit(lambda: holder.beyond_the_compiler())
    for holder.OPTIONS["gain"] in (2, 3):
        assert inlined() == inlined() == folded() == holder.OPTIONS["gain"]
    assert len(holder.CALLS) == 4
    with pytest.raises(TypeError, match="cannot be compiled"):
        jit(lambda: holder.noise())()


def test_other_packages_compute_on_constants():
    special, linalg, signal, stats = (
        pytest.importorskip(f"scipy.{name}") for name in ("special", "linalg", "signal", "stats")
    )
    folded = [
        lambda: special.comb(5, 2),
        lambda: special.factorial(4, exact=True),
        lambda: linalg.hadamard(4).sum(),
        lambda: linalg.inv(np.eye(2) * 4).sum(),
        lambda: linalg.expm(np.eye(2)).sum(),
        lambda: signal.get_window("hann", 8).sum(),
        lambda: stats.norm.cdf(0.5),
        lambda: np.linalg.svd(np.pad(np.eye(2), 1))[1].sum(),
        lambda: len(shlex.split("a b")),
        lambda: len(np.array2string(np.linspace(0, 1, 3))),
    ]
    for function in folded:
        compiled = jit(function)
        assert compiled() == compiled() == compiled() == function()
        assert compilations(compiled) <= 2


class Doubled(ms.Tensor):
    def sum(self):
        return super().sum() * 2


def test_a_tensor_argument_keeps_its_class_and_attributes():
    compiled = jit(lambda x: x.sum() * getattr(x, "gain", 1))
    tagged = ms.Tensor([1.0, 2.0])
    found = [float(compiled(tagged)), float(compiled(Doubled([1.0, 2.0])))]
    for tagged.gain in (3, ms.Tensor(4.0), ms.Tensor(5.0)):
        found.append(float(compiled(tagged)))
    assert found == [3, 6, 9, 12, 15]
    assert compilations(compiled) == 4


def test_a_tensor_result_keeps_its_class_and_attributes():
    def tag(x):
        x.seen = True
        result = Doubled(x + 1)
        result.source = x * 3
        return result

    x = ms.Tensor(1.0)
    result = jit(tag)(x)
    assert (type(result), float(result.sum()), float(result.source), x.seen) == (
        Doubled,
        4,
        3,
        True,
    )


def test_a_subclass_that_a_join_would_lose_is_refused():
    with pytest.raises(TypeError, match="'sum' of a Tensor that a variable condition chose"):
        jit(lambda x, y: (x if y > 0 else y).sum())(Doubled(1.0), ONE)


@pytest.mark.parametrize(
    "weakly",
    [weakref.ref, lambda box: functools.partial(weakref.WeakValueDictionary(a=box).get, "a")],
)
def test_a_weakly_referenced_object_may_die(weakly):
    box = Box(2)
    find = weakly(box)
    compiled = jit(lambda x: x * (7 if find() is None else find().value))
    assert [float(compiled(ONE)) for _ in range(2)] == [2, 2]
    box.value = 3
    assert float(compiled(ONE)) == 3
    del box
    gc.collect()
    assert (float(compiled(ONE)), compilations(compiled)) == (7, 3)

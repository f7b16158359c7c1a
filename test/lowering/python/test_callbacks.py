"""The user's code keeps its guards and its effects when a library, or Python itself, runs it."""

import bisect
import collections
import copy
import cProfile
import dataclasses
import functools
import heapq
import importlib
import itertools
import json
import operator
import pstats
import re
import subprocess
import sys
import threading
import types

import numpy as np
import pytest

import msir as ms
from msir import nn, ops
from msir.dialects.diagnostics import render

settings = types.SimpleNamespace()


@pytest.fixture(autouse=True)
def fresh_settings():
    settings.gain, settings.log, settings.is_loud = 1, [], False


def gain(*_):
    if settings.is_loud:
        print("asked")
    settings.log.append(1)
    return settings.gain


def gain_as_text(_):
    return str(gain())


class Dial:
    def __init__(self, size=0):
        self.size = size

    def __call__(self, *_):
        return gain()

    def __index__(self):
        return gain()

    def __lt__(self, other):
        return self.size * gain() < other.size * 1.5

    def __eq__(self, other):
        return gain() == other

    def __hash__(self):
        return 1

    def __repr__(self):
        return str(gain())

    def __deepcopy__(self, memo):
        return gain()

    @functools.singledispatchmethod
    def dispatched(self, value):
        return gain()


class Table(dict):
    def __missing__(self, key):
        return gain()


class Proxy:
    def __getattribute__(self, name):
        return gain() if name == "gain" else object.__getattribute__(self, name)


@dataclasses.dataclass
class Record:
    value: int = dataclasses.field(default_factory=gain)


class Failure(Exception):
    def __init__(self):
        self.value = gain()


class Loss(nn.L1Loss):
    def get_loss(self, x, weights=1.0):
        return x * gain()


DIAL, TABLE, PROXY, LOSS = Dial(), Table(), Proxy(), Loss()
UFUNC = np.frompyfunc(gain, 1, 1)

ROUTES = {
    "numpy": lambda: int(np.piecewise(np.ones(1), [True], [gain])[0]),
    "a function": lambda: int(json.dumps(range(1), default=gain)),
    "a bound method": lambda: int(json.dumps(range(1), default=DIAL.__call__)),
    "a callable object": lambda: int(json.dumps(range(1), default=DIAL)),
    "a partial": lambda: int(json.dumps(range(1), default=functools.partial(gain, 0))),
    "a lazy iterator": lambda: len(list(heapq.merge([Dial(1)], [Dial(2)]))) * settings.gain,
    "a wrapper": lambda: UFUNC(0),
    "a method by name": lambda: operator.methodcaller("__index__")(DIAL),
    "singledispatchmethod": lambda: DIAL.dispatched(0),
    "a default factory": lambda: Record().value,
    "__index__": lambda: (5, 6, 7)[DIAL],
    "__lt__": lambda: sorted([Dial(2), Dial(2.5)])[0].size,
    "__eq__": lambda: int(1 in [DIAL]),
    "__eq__ of a key": lambda: len({DIAL, 1}),
    "__repr__": lambda: int(f"{[DIAL]}"[1]),
    "__deepcopy__": lambda: copy.deepcopy(DIAL),
    "__missing__": lambda: TABLE["absent"],
}
EVALUATED_ROUTES = {
    "fromfunction": lambda: int(np.fromfunction(gain, (1,))),
    "apply_along_axis": lambda: int(np.apply_along_axis(DIAL.__call__, 0, np.ones(1))),
    "operator.call": lambda: operator.call(functools.partial(DIAL, 0)),
    "bisect": lambda: bisect.bisect([0], 1, key=gain),
    "merge": lambda: len(list(heapq.merge([1], [2], key=DIAL))) * settings.gain,
    "list.sort": lambda: [1, 2].sort(key=gain) or settings.gain,
    "a pattern": lambda: int(re.compile("a").sub(gain_as_text, "a")),
    "a lambda": lambda: int(re.sub("a", lambda _: str(gain()), "a")),
    "a method that a Cell overrides": lambda: LOSS(ops.ones(()), ops.zeros(())),
    "itertools": lambda: next(itertools.starmap(gain, [()])),
    "defaultdict": lambda: collections.defaultdict(gain)["absent"],
    "__getattribute__": lambda: PROXY.gain,
    "an exception": lambda: Failure().value,
}
ALL_ROUTES = ROUTES | EVALUATED_ROUTES


def when_positive(route):
    return lambda x: x * route() if x > 0 else x


@pytest.mark.parametrize("name", ALL_ROUTES)
def test_what_a_callback_reads_is_guarded_and_what_it_writes_is_written(name):
    route = ALL_ROUTES[name]

    def observe(function):
        found = []
        for settings.gain in (1, 1, 2):
            settings.log.clear()
            found.append((float(function(ms.Tensor(1.0))), len(settings.log)))
        return found

    def scaled(x):
        return x * route()

    assert observe(ms.jit(scaled, backend="interp")) == observe(scaled)


@pytest.mark.parametrize("name", ROUTES)
def test_a_print_that_would_be_lost_is_refused(name):
    settings.is_loud = True
    with pytest.raises(TypeError, match="would print once, at compile time") as caught:
        ms.jit(when_positive(ROUTES[name]), backend="interp")(ms.Tensor(1.0))
    assert render(caught.value).startswith(f"{__file__}:")


@pytest.mark.parametrize("name", EVALUATED_ROUTES)
def test_a_wrapped_callback_prints_on_every_call(name, capsys):
    settings.is_loud = True

    def printed(function):
        function()
        function()
        return capsys.readouterr().out

    route = EVALUATED_ROUTES[name]
    assert printed(ms.jit(route, backend="interp")) == printed(route) != ""


def test_only_the_callback_of_a_higher_order_function_is_wrapped():
    def passes_a_function():
        return functools.reduce(lambda first, _: first, [0], gain) is gain

    assert ms.jit(passes_a_function, backend="interp")() is True


def test_a_write_under_a_variable_condition_happens_only_when_it_holds():
    counts = {"calls": 0}

    def count(_):
        counts["calls"] += 1
        return 1

    compiled = ms.jit(
        when_positive(lambda: int(json.dumps(range(1), default=count))), backend="interp"
    )
    seen = [(compiled(ms.Tensor(x)), counts["calls"])[1] for x in (-1.0, 1.0, -1.0, 1.0)]
    assert seen == [0, 1, 1, 2]


def test_a_library_cannot_swallow_the_refusal():
    class Noisy:
        def __len__(self):
            print("measured")
            return 1

    noisy = Noisy()
    with pytest.raises(TypeError, match="would print once"):
        ms.jit(lambda: operator.length_hint(noisy), backend="interp")()


def test_a_builtin_that_is_handed_to_a_library_keeps_its_effect(capsys):
    compiled = ms.jit(when_positive(lambda: operator.call(print, "up") or 1), backend="interp")
    for x in (-1.0, 1.0, 1.0):
        compiled(ms.Tensor(x))
    assert capsys.readouterr().out == "up\nup\n"


def test_a_memoised_function_may_do_anything_once():
    @functools.cache
    def draw():
        return np.random.default_rng().random()

    assert ms.jit(lambda: draw(), backend="interp")() == draw()


def test_a_library_may_import_and_make_classes(tmp_path, monkeypatch):
    (tmp_path / "loaded_late.py").write_text(
        "def load():\n    print()\n    return 3\nSIZE = load()"
    )
    monkeypatch.syspath_prepend(tmp_path)

    def build():
        kind = dataclasses.make_dataclass("Box", ["size"])
        return kind(importlib.import_module("loaded_late").SIZE).size

    assert ms.jit(build, backend="interp")() == 3


def test_a_constexpr_function_is_guarded_through_attributes():
    read = ops.constexpr(lambda: settings.gain)
    compiled = ms.jit(lambda: read(), backend="interp")
    assert [compiled() for settings.gain in (1, 2)] == [1, 2]


@pytest.mark.parametrize(
    ("install", "installed"), [(sys.settrace, sys.gettrace), (sys.setprofile, sys.getprofile)]
)
def test_the_users_hook_sees_library_calls_during_a_compilation(install, installed):
    started = []

    def hook(frame, event, argument):
        if event == "call":
            started.append(frame.f_code)

    compiled, before = ms.jit(ROUTES["a function"], backend="interp"), installed()
    install(hook)
    try:
        results = [compiled() for settings.gain in (1, 2)]
        after = installed()
    finally:
        install(before)
    assert results == [1, 2]
    assert after is hook
    assert started.count(json.dumps.__code__) == started.count(gain.__code__) == 2


def test_cprofile_keeps_running_after_a_compilation():
    with cProfile.Profile() as profile:
        assert ms.jit(ROUTES["a function"], backend="interp")() == 1
        gain_as_text(None)
    assert "gain_as_text" in pstats.Stats(profile).get_stats_profile().func_profiles


def test_another_threads_calls_are_not_taken_for_callbacks(capsys):
    requested, finished = threading.Event(), threading.Event()

    def shout():
        print("elsewhere")

    def work():
        requested.wait()
        shout()
        finished.set()

    # An installed package's function is called directly, while the monitor is on.
    package = {"__name__": "package", "requested": requested, "finished": finished}
    source = "def wait(*_):\n    requested.set()\n    return finished.wait(10)"
    exec(compile(source, "site-packages/package.py", "exec"), package)
    wait, thread = package["wait"], threading.Thread(target=work, daemon=True)
    thread.start()
    assert ms.jit(lambda: wait(), backend="interp")() is True
    thread.join()
    assert capsys.readouterr().out == "elsewhere\n"


@pytest.mark.slow
def test_a_library_may_make_the_first_finalizer_of_a_process(tmp_path):
    (script := tmp_path / "first.py").write_text(
        "import msir as ms\n"
        "weight = ms.Parameter(ms.Tensor([1.0]))\n"
        "assert ms.jit(lambda: ms.amp.all_finite([weight]), backend='numpy')()\n"
    )
    subprocess.run([sys.executable, script], check=True)

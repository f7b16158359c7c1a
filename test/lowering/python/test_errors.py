"""What cannot be compiled is an error at the user's line."""

import concurrent.futures
import importlib.util
import itertools
import random
import time

import numpy as np
import pytest

import msir as ms
from msir import ops
from msir.dialects.diagnostics import render
from msir.dialects.text import parse, to_text
from msir.lowering.driver import passes

COUNT = 0
BUFFER = bytearray()
STREAM = iter(range(9))


def generator(x):
    yield x


async def coroutine(x):
    return x


def assigns_a_global(x):
    global COUNT
    COUNT += 1


def catches_at_run_time(x):
    try:
        return x[x[0]]
    except IndexError:
        return x[0]


def hides_a_refusal(x):
    try:
        return x.asnumpy()
    except Exception:
        return x


def grows_a_list(x):
    items = []
    if x[0] > 0:
        items.append(x)
    return len(items)


def never_ends(x):
    return never_ends(x)


def changes_an_alias(x):
    first, second = [1], [2]
    chosen = first if x[0] > 0 else second
    chosen[0] = 3
    return first


def goes_on_after_a_break(x):
    items = iter([0, 1, 2, 3])
    for item in items:
        if item > x[0]:
            break
    return sum(items)


def goes_on_after_any(x):
    items = iter([x[0] > 0, True, False])
    return any(items), list(items)


def prints_past_a_break(x):
    for item in itertools.filterfalse(print, range(4)):
        if item > x[0]:
            break


def writes_through_a_view(x):
    whole = np.zeros(3)
    if x[0] > 0:
        whole[:2][0] = 1
    return whole[0]


def test_an_argument_that_is_also_a_global_is_not_changed_behind_its_back():
    log = []
    with pytest.raises(TypeError, match="both an argument and read from outside"):
        ms.jit(lambda items: (items.append(1), len(log)))(log)


REFUSED = [
    (generator, "cannot leave a graph"),
    (coroutine, "async code cannot be compiled"),
    (assigns_a_global, "lives outside the compiled function"),
    (catches_at_run_time, "cannot be caught in a graph"),
    (hides_a_refusal, "asnumpy.. needs a constant"),
    (grows_a_list, "List of 1 in one branch of a variable `if`, and List of 0"),
    (never_ends, "nested more than 1000 deep"),
    (changes_an_alias, "through another name"),
    (goes_on_after_a_break, "how far this iterator has advanced"),
    (goes_on_after_any, "how far this iterator has advanced"),
    (prints_past_a_break, "taking the next item has an effect"),
    (writes_through_a_view, "changed in place"),
    (lambda x: BUFFER.append(1), "cannot change a bytearray"),
    (lambda x: np.isscalar(int(x[0])), "needs a constant"),
    (lambda x: x + random.random(), "would run once"),
    (lambda x: x + np.random.rand(), "would run once"),
    (lambda x: concurrent.futures.ThreadPoolExecutor(), "would run once"),
    (lambda x: x + time.time(), "would run once"),
    (lambda x: x + next(STREAM), "would advance at compile time"),
    (lambda x: [0] * int(x[0]), "needs a constant"),
    (lambda x: np.sin(x), "needs a constant"),
    (lambda x: lambda: x, "cannot leave"),
    (lambda x: list(range(10**12)), "cannot be made at compile time"),
    (lambda x: [0] * 10**12, "cannot be made at compile time"),
    (lambda x: "a".ljust(2) * 10**12, "cannot be made at compile time"),
    (lambda x: 10**10**10, "cannot be computed at compile time"),
]


@pytest.mark.parametrize(("function", "message"), REFUSED)
def test_refused_at_the_users_line(function, message):
    with pytest.raises(Exception, match=message) as caught:
        ms.jit(function)(ms.Tensor([1, 2]))
    assert render(caught.value).startswith(f"{__file__}:")


def test_a_run_time_error_names_its_line_and_callers(backend):
    def pick(x, at):
        return x[at]

    with pytest.raises(IndexError) as caught:
        ms.jit(lambda x: pick(x, x[1]))(ms.Tensor([1, 2]))
    lines = render(caught.value).splitlines()
    assert (
        lines[0]
        == f"{__file__}:{pick.__code__.co_firstlineno + 1}:16: error: IndexError: index 2 is out of range for axis 0 of extent 2"
    )
    assert lines[3].endswith("note: called from here")


def load(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


SOURCE = "def größe(x):\n\tif x > 0:\n\t\treturn x + len('é')\n\treturn x"


@pytest.mark.parametrize(
    "data",
    [
        SOURCE.encode("utf-8-sig"),
        SOURCE.replace("\n", "\r\n").encode(),
        f"# coding: latin-1\n{SOURCE}".encode("latin-1"),
    ],
)
def test_source_is_found_however_it_was_saved(data, tmp_path):
    (tmp_path / "模型.py").write_bytes(data)
    assert int(ms.jit(load(tmp_path / "模型.py").größe)(ms.Tensor(2))) == 3


def test_an_edited_file_is_not_mistaken_for_the_loaded_one(tmp_path):
    (tmp_path / "edited.py").write_text("def f(x):\n    return x + 1\n")
    function = load(tmp_path / "edited.py").f
    (tmp_path / "edited.py").write_text("def f(x):\n    return x + 2\n")
    with pytest.raises(OSError, match="has changed since it was loaded"):
        ms.jit(function)(ms.Tensor(1))


def test_a_function_without_source_says_so():
    with pytest.raises(OSError, match="has no source"):
        ms.jit(eval("lambda x: x"))(ms.Tensor(1))


def test_a_long_loop_is_no_larger_than_a_short_one():
    def repeat(x, count):
        for step in range(count):
            x = ops.sin(x) + step
        return x

    short, long = (
        len(list(ms.jit(repeat).lower(ops.ones(3), count).ge.walk())) for count in (100, 100_000)
    )
    assert short == long


@pytest.mark.parametrize(
    "function",
    [
        lambda: open("file"),  # noqa: SIM115
        lambda: ().__class__,
        lambda: __import__("os"),
        lambda: ms.set_context,
        lambda: "{0.real}".format,
    ],
)
def test_text_can_only_compute(function):
    module = parse(to_text(ms.jit(function).lower().pyfront))
    with pytest.raises((TypeError, NameError), match="read as text|is not defined"):
        passes.run([passes.ToGe()], module)


def test_an_os_error_at_run_time_keeps_its_parts():
    def fail(x):
        if x > 0:
            raise FileNotFoundError(2, "not there", "weights.bin")
        return x

    with pytest.raises(FileNotFoundError) as raised:
        ms.jit(fail)(ms.Tensor(1))
    assert str(raised.value) == "[Errno 2] not there: 'weights.bin'"

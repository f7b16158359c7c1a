"""Tensors whose extents differ between paths, beside writes, views and aliases.

Each program gives what CPython gives, or is in REFUSED.
"""

import pytest
from python.comparison import assert_as_in_cpython, collector

import msir as ms
from msir import ops
from msir.dialects.diagnostics import is_refusal

PROGRAMS = []
program = collector(PROGRAMS)


@program
def a_write_after_the_join(n, x):
    y = x[:2] * 2 if n > 1 else x * 3
    y[0] = 9
    y += 1
    return y


@program
def a_write_reaches_the_argument(n, x):
    y = x if n > 1 else x[:2] * 2
    y[0] = 9
    return y


@program
def a_write_to_a_source_reaches_the_join(n, x):
    short = x[:2] * 2
    y = x if n > 1 else short
    short[0] = 9
    return y


@program
def a_write_reaches_a_local(n, x):
    long, short = x * 2, x[:2] * 3
    y = long if n > 1 else short
    y[1] = 9
    return long, short


@program
def two_names_of_one_join(n, x):
    y = z = x * 2
    if n > 1:
        y = z = ops.cat((x, x))
    y[0] = 9
    return z


@program
def two_names_on_one_path(n, x):
    y, z = x * 2, x[:2] * 3
    if n > 1:
        y = z = ops.cat((x, x))
    y[0] = 9
    return y, z


@program
def identity(n, x):
    y = x if n > 1 else x[:2] * 2
    return y is x


@program
def a_view_crosses_the_join(n, x):
    y = x[:2] if n > 1 else x[:1]
    y[0] = 9
    return x


@program
def the_base_of_a_view_is_written(n, x):
    y = x[:2] if n > 1 else x[:1]
    x[0] = 9
    return y


@program
def a_view_of_the_join(n, x):
    y = x[:2] * 2 if n > 1 else x * 3
    z = y[1:]
    z[0] = 9
    return y, z


@program
def a_write_in_one_branch(n, x):
    y = x[x > n]
    if n > 1:
        y += 1
    return y


@program
def a_write_in_a_growing_loop(n, x):
    y = x * 1
    while len(y) < 3 * n:
        y[0] += 1
        y = ops.cat((y, x[:2]))
    return y


@program
def the_first_iteration_writes_the_argument(n, x):
    y, i = x, 0
    while i < n:
        y[0] += 1
        y, i = ops.cat((y, x[:1])), i + 1
    return y


@program
def the_last_iteration_is_kept(n, x):
    y = last = x * 1
    for _ in range(n):
        last, y = y, ops.cat((y, x[:1]))
        last[0] += 1
    return last, y


@program
def items_of_containers(n, x):
    items, table = [x, x * 2], {"k": x}
    if n > 1:
        items[1], table["k"] = x[:1] * 5, x[x > 1]
    return items, table, len(items[1]), table["k"].shape


def _grown(y, n):
    return y if n <= 0 else _grown(ops.cat((y, y[:1])), n - 1)


def _shrunk(y, n):
    return y[:1] * 1 if n <= 0 else ops.cat((_shrunk(y, n - 1), y[:1]))


@program
def recursion_grows_its_argument(n, x):
    return _grown(x, n)


@program
def recursion_grows_its_result(n, x):
    return _shrunk(x, n)


def _prefixes(n, x):
    y = x[:1] * 1
    while len(y) <= n:
        yield y
        y = ops.cat((y, x[1:2]))


@program
def a_generator_grows_its_items(n, x):
    return sum(y.sum() for y in _prefixes(n, x)) + x


@program
def the_last_item_of_a_generator(n, x):
    last = x
    for y in _prefixes(n, x):
        last = y
    return last


@program
def a_consumer_writes_to_the_items(n, x):
    total = x * 0
    for y in _prefixes(n, x):
        y[0] += 1
        total = total + y.sum()
    return total


def _either(n, x):
    yield x if n > 1 else x[:2] * 2
    yield x[x > n]


@program
def a_generator_is_drawn_by_hand(n, x):
    items = _either(n, x)
    return next(items), next(items)


REFUSED = {
    (recursion_grows_its_argument, "msir"): "nested more than",
    (recursion_grows_its_argument, "mindspore"): "nested more than",
    (recursion_grows_its_result, "msir"): "at one depth",
    (recursion_grows_its_result, "mindspore"): "at one depth",
}


@pytest.mark.filterwarnings("ignore:this write changed a copy")
@pytest.mark.parametrize("compat", [pytest.param("msir", marks=pytest.mark.slow), "mindspore"])
@pytest.mark.parametrize("function", PROGRAMS)
def test_right_or_refused(function, compat):
    ms.set_context(compat=compat)
    if (function, compat) not in REFUSED:
        return assert_as_in_cpython(function, (0, 1, 2, 3))
    with pytest.raises(Exception, match=REFUSED[function, compat]) as raised:
        ms.jit(function)(ms.Tensor(1), ms.Tensor([1, 2, 4]))
    assert is_refusal(raised.value)

"""Lazy iterators and generators draw their items, with their effects, when CPython does."""

import collections
import contextlib
import functools
import itertools
import operator
import types

import numpy as np
import pytest
from python.comparison import assert_as_in_cpython, collector

import msir as ms
from msir.dialects.diagnostics import is_refusal, render
from msir.dialects.text import parse, to_text
from msir.lowering.driver import passes

PROGRAMS = []
program = collector(PROGRAMS)


def loud(value):
    print(f"drew {value}")
    return value


def naturals(start=0):
    while True:
        yield start
        start += 1


def loudly(values):
    for value in values:
        print(f"before {value}")
        yield value
        print(f"after {value}")
    return "done"


@program
def adapters_interleave(n, x):
    stream = enumerate(zip(map(loud, "abc"), filter(loud, (0, 1, 2, 0, 3, 4))), 5)
    print("made")
    for at, (letter, value) in stream:
        print(at, letter, value)
    return list(stream)


@program
def nothing_is_drawn_unasked(n, x):
    unused = map(loud, range(3)), (1 // 0 for _ in "a"), loudly("b")
    first, second = (loud(k) for k in (1, 2))
    return len(unused), first, second, next(12 // k for k in (4, 0)), next(iter(()), x)


@program
def expressions_bind_late_but_take_their_source_early(n, x):
    scale, source = 1, [1, 2]
    scaled = (x * k * scale for k in source)
    scale = 10
    source.append(3)
    source = None
    return list(scaled), list(scaled)


@program
def an_expression_outlives_its_function(n, x):
    def multiples(base, flip):
        if flip:
            return (-base * k for k in range(3))
        return (base * k for k in range(3))

    return sum(multiples(x, True)), list(multiples(n, False))


@program
def any_and_all_stop_at_a_variable(n, x):
    return (
        any(loud(k) >= n for k in range(4)),
        all(map(lambda k: loud(k) < n, range(4))),
        n in (loud(k) for k in (1, 3)),
        3 in map(loud, (1, 3, 5)),
    )


@program
def only_a_drawn_item_fails(n, x):
    return any(6 // k > n for k in (6, 3, 2, 0))


@program
def only_a_drawn_item_fails_at_run_time(n, x):
    return any(x[n + k] > 1 for k in range(5))


@program
def writes_stop_with_the_search(n, x):
    def bump(k):
        x[0] += 1
        return k

    return any(bump(k) > n for k in range(4)), x


@program
def a_long_pure_search(n, x):
    return any(a + b == n for a, b in zip(range(210), itertools.count(1)))


@program
def a_variable_break_stops_the_generator(n, x):
    for value in loudly(range(4)):
        if value >= n:
            break
        x = x + value
    else:
        print("ran out")
    return x


@program
def a_variable_return_stops_the_map(n, x):
    for value in map(loud, (1, 2, 3)):
        if value == n:
            return x * value
    return x


@program
def infinite_sources(n, x):
    squares = (k * k for k in itertools.count(1))
    return (
        next(k for k in squares if k > 20),
        list(itertools.islice(naturals(3), 3)),
        list(zip("ab", itertools.cycle((1, 2, 3)), itertools.repeat(x), naturals())),
        list(itertools.takewhile(lambda k: k < 60, squares)),
        any(k > 5 for k in range(10**12)),
    )


@program
def a_variable_ends_a_count(n, x):
    for k in itertools.count(2, 3):
        if k > n * 40:
            break
        x = x + k
    return x, k


@program
def a_variable_ends_an_infinite_generator(n, x):
    for at, value in enumerate(naturals(n)):  # noqa: B007
        if value > n * 12:
            break
    return at, value


@program
def a_variable_loop_carries_a_generator(n, x):
    def powers(base):
        value = base
        while True:
            yield value
            value = value * base

    stream = powers(x)
    total = next(stream)
    for _ in range(n):
        total = total + next(stream)
    return total, next(stream)


@program
def a_long_loop_draws_singly(n, x):
    stream, sliced = (x * k for k in range(50)), itertools.islice(naturals(), 50)
    for _ in range(45):
        x = x + next(sliced)
    return [next(stream) for _ in range(40)][-1]


@program
def both_branches_draw(n, x):
    stream = loudly([x, x * 2, x * 3])
    next(stream)
    first = next(stream) + 1 if n > 1 else next(stream) - 1
    return first, next(stream)


@program
def variable_filters_feed_a_sum(n, x):
    return sum(v for v in x if v > n), sum(x * k for k in range(n)), sum(1 for v in x if v <= n)


@program
def a_variable_loop_yields_to_a_for(n, x):
    def countdown(k):
        while k > 0:
            if k % 2:
                yield k
            else:
                yield from (k, -k)
            k = k - 1

    for value in countdown(n):
        if value < 0:
            continue
        print(value)
        x = x * 2 + value
    return x


def countdown(k):
    while k > 0:
        print(f"at {k}")
        yield k
        k = k - 1
    yield from loudly((0, -1))
    print("lift-off")


@program
def a_variable_loop_yields_until_a_jump(n, x):
    for value in countdown(n):
        if value == 3:
            continue
        if value * 2 < n - 2:
            break
        if n == 1 and value < 0:
            return x * 0
        x = x * 2 + value
    else:
        print("no break")
    return x


@program
def searches_of_a_variable_length(n, x):
    return (
        any(x[k] > 1 for k in range(n)),
        all(loud(k) < 2 for k in range(n) if k != 1),
        any(value == 0 for value in countdown(n)),
        next((v for v in x if v > n), -n),
        next(k for k in itertools.count() if k * k > n),
    )


@program
def extremes_of_a_variable_length(n, x):
    return max((v for v in x if v < n), default=-n), min(x[k % 3] - k for k in range(n))


@program
def a_shared_generator_keeps_its_place(n, x):
    def evens(limit):
        return (k for k in range(limit) if k % 2 == 0)

    shared = evens(12)
    firsts = next(iter(shared)), any(k > 3 for k in shared), next((lambda: shared)())
    return firsts, list(shared), any(k == 2 for k in evens(n))


@program
def filter_by_a_variable(n, x):
    for value in filter(lambda v: v != n, x):
        print(f"{value}")
        if value > n:
            break
    return (
        sum(filter(lambda v: v > n, x)),
        next(filter(lambda k: k * k > n, itertools.count())),
        any(map(lambda k: k * 3 > n, itertools.count())),
    )


@program
def itertools_stop_at_a_variable(n, x):
    for value in itertools.islice(loudly(range(9)), 1, 7, 2):
        if value > n:
            break
    for weight, one in zip(itertools.cycle((1, 2, 3)), itertools.repeat(1)):
        x = x + weight + one
        if x[0] > n * 40:
            break
    return value, x, any(k > n for k in itertools.chain(loudly((1, 2)), map(loud, (3, 4))))


@program
def slices_draw_what_cpython_draws(n, x):
    for bounds in [(0,), (2,), (3, 1), (1, 6, 3), (2, None, 2), (None,), (9,)]:
        source = loudly(range(6))
        print(list(itertools.islice(source, *bounds)), next(source, None))
    return list(itertools.repeat(x, 2)), list(itertools.repeat(x, -1)), list(itertools.cycle(()))


@program
def a_variable_loop_starts_a_generator(n, x):
    stream = naturals(3)
    for _ in range(n):
        x = x + next(stream)
    return x


@program
def a_temporary_is_closed_at_once(n, x):
    def guarded():
        try:
            yield from (1, 2)
        finally:
            print("closed")

    for value in guarded():
        print(value)
        break
    print(next(guarded()), any(guarded()))


@program
def iterators_have_their_own_types(n, x):
    made = [naturals(), (k for k in x), map(abs, x), zip(), iter([]), reversed(()), iter({})]
    return [type(item).__name__ for item in made], isinstance(made[0], types.GeneratorType)


@program
def delegation_and_recursion(n, x):
    def leaves(tree):
        if isinstance(tree, list):
            for branch in tree:
                yield from leaves(branch)
        else:
            yield tree

    def outer():
        print((yield from loudly("ab")))
        yield from range(2)

    tree = [x, [n, [x * 2], []], 3]
    return list(leaves(tree)), sum(leaves(tree)), list(outer()), [v for v in outer()]


@program
def send_throw_and_close(n, x):
    def averager():
        total = 0
        try:
            while True:
                try:
                    total = total + (yield total)
                except KeyError:
                    total = -total
                else:
                    print("added")
        finally:
            print(f"closed {total}")

    def wrapper():
        yield from averager()

    stream = wrapper()
    found = [next(stream), stream.send(x), stream.throw(KeyError), stream.send(n)]
    stream.close()
    return found, next(stream, "ended")


@program
def yields_in_every_clause(n, x):
    def clauses(divisor):
        try:
            yield "try"
            yield 4 // divisor
        except ZeroDivisionError as error:
            yield "except"
            yield type(error).__name__
        else:
            yield "else"
        finally:
            yield "finally"
        for k in range(9):
            if k == 1:
                continue
            if (yield k) or k == 3:
                return
        yield "never"

    return list(clauses(0)), list(clauses(2))


@program
def stop_iteration_carries_the_result(n, x):
    def leaks():
        yield next(iter(()))

    try:
        next(loudly(()))
    except StopIteration as end:
        value = end.value
    try:
        list(leaks())
    except RuntimeError:
        return value, x


@contextlib.contextmanager
def scope(name, swallows=()):
    print("enter", name)
    try:
        yield name * 2
    except swallows:
        print("swallowed")
    finally:
        print("leave", name)


@program
def context_managers(n, x):
    @contextlib.contextmanager
    def doubled(values):
        values[0] *= 2
        yield values
        values[0] += 1

    with scope("a", KeyError) as name, scope("b"):
        print(name)
        {}["missing"]
    with doubled(x) as same, scope("c"):
        if n > 2:
            return same * 1
        same[1] = n
    return x


@program
def a_manager_in_a_loop_that_cannot_be_rolled(n, x):
    for k in range(34):
        with scope("a"):
            x = x + len("b" * k)
    return x


class Bag:
    def __init__(self, *values):
        self.values = values

    def __iter__(self):
        for value in self.values:
            yield loud(value)


@program
def a_method_is_a_generator(n, x):
    first, *rest = Bag(n, x, 3)
    return first, rest, sum(Bag(x, n)), list(zip("a", Bag(1, 2)))


@program
def libraries_draw_from_generators(n, x):
    grown = [x]
    grown.extend(x * k for k in (2, 3))
    return (
        functools.reduce(operator.add, loudly(grown)),
        dict((k, x + k) for k in range(2)),
        list(collections.deque(loudly(range(3)), 1)),
        list(itertools.chain(loudly("a"), map(loud, "b"))),
        int(np.fromiter((k * k for k in range(4)), int).sum()),
        "-".join(str(k) for k in range(3)),
        max(v * n for v in x),
    )


@pytest.mark.parametrize("function", PROGRAMS, ids=lambda function: function.__name__)
def test_compiled_as_in_cpython(function):
    assert_as_in_cpython(function)


def test_a_returned_iterator_is_drawn_with_its_effects():
    calls = ms.Parameter(ms.Tensor(0))
    compiled = ms.jit(lambda: (ms.ops.assign_add(calls, ms.Tensor(k)) is None for k in (1, 2)))
    assert (len(compiled()), len(compiled()), int(calls)) == (2, 2, 6)


KEPT = []


def drops_a_cleanup(x):
    def guarded():
        try:
            yield 1
        finally:
            print("cleanup")

    stream = guarded()
    return next(stream)


def draws_on_one_path(x):
    stream = (k for k in (1, 2))
    if x[0] > 0:
        next(stream)
    return next(stream)


def goes_on_after_a_search(x):
    source = iter([1, 2, 3])
    any(k > x[0] for k in source)
    return list(source)


def nests_without_end(x):
    def nested():
        yield from nested()

    return next(nested())


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: list(v for v in x if v > 1), "a variable decides whether this yields"),
        (lambda x: list(filter(None, x)), "a variable decides whether filter"),
        (lambda x: naturals(x), "cannot leave a graph"),
        (lambda x: list(itertools.pairwise(Bag(1))), "cannot be a generator"),
        (lambda x: KEPT.append(map(abs, x)), "cannot be stored outside"),
        (drops_a_cleanup, "dropped at this yield"),
        (draws_on_one_path, "how far this iterator has advanced"),
        (goes_on_after_a_search, "how far this iterator has advanced"),
        (nests_without_end, "nested more than 1000 deep"),
    ],
)
def test_refused_at_the_users_line(function, message):
    with pytest.raises(Exception, match=message) as caught:
        ms.jit(function)(ms.Tensor([1, 2]))
    assert is_refusal(caught.value) and render(caught.value).startswith(f"{__file__}:")


def test_strict_keeps_its_own_rules():
    def matches(x):
        match x:
            case _:
                return x

    strict = functools.partial(ms.jit, jit_config=ms.JitConfig(jit_syntax_level="STRICT"))
    assert strict(lambda: len(k * 2 for k in (1, 2)))() == 2
    for function, message in [
        (matches, "a match statement is not supported"),
        (lambda x: next(naturals(x)), "yield is not supported"),
        (lambda x: x if x > 0 else 0, "in one branch of a variable `if`"),
    ]:
        with pytest.raises(TypeError, match=message):
            strict(function)(ms.Tensor(1))


def test_generators_survive_printing_and_parsing():
    def total(x):
        def parts():
            yield x
            yield from (x * k for k in (2, 3))

        return sum(parts())

    text = to_text(ms.jit(total).lower(ms.Tensor(1.0)).pyfront)
    module = parse(text)
    assert to_text(module) == text
    passes.run([passes.Desugar(), passes.LowerJumps()], module)
    module = parse(to_text(module))
    passes.run([passes.ToGe()], module)
    assert to_text(module).count("ge.Add(") == 3

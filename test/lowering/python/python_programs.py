"""Programs in all of Python's styles. Each takes an integer Tensor and a vector of three."""

import collections
import contextlib
import dataclasses
import enum
import functools
import itertools
import math
import operator
import typing

import numpy as np

import msir as ms
from msir import nn, ops

PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


@dataclasses.dataclass
class Point:
    x: object
    y: object = 2

    def __post_init__(self):
        if self.x > 2:
            self.y = self.y + 1

    @property
    def total(self):
        return self.x + self.y if self.x > 0 else -self.x

    @staticmethod
    def twice(value):
        return value * 2

    @classmethod
    def diagonal(cls, value):
        return cls(value, 7)

    def __add__(self, other):
        return Point(self.x + other.x, self.y)


class Pair(typing.NamedTuple):
    first: object
    second: object = 0

    def larger(self):
        return self.first if self.first > self.second else self.second


class Colour(enum.Enum):
    RED, GREEN = 1, 2


class Account:
    rate = 3

    def __init__(self, balance):
        self.__balance = balance

    def deposit(self, amount):
        if amount > 0:
            self.__balance += amount * self.rate
        return self

    def __len__(self):
        return 2

    def __getitem__(self, position):
        if position >= 2:
            raise IndexError
        return self.__balance + position

    def __str__(self):
        return f"account of {self.__balance}"


class Savings(Account):
    def deposit(self, amount):
        return super().deposit(amount + 1)


class TooLarge(ValueError):
    def __init__(self, message, limit=0):
        super().__init__(message)
        self.limit = limit


def doubled(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs) * 2

    return wrapper


@doubled
def shifted(x, /, by=1, *, sign=1):
    return x + by * sign if x > 1 else x


@functools.singledispatch
def measure(value):
    return value if value > 1 else -value


@measure.register
def _(value: int):
    print("an int")
    return value * 2


def noisy(value):
    print("looking at", value)
    return value < 2


@program
def callbacks(n, v):
    return (
        measure(n),
        measure(int(n)),
        list(itertools.takewhile(noisy, range(5))),
        collections.defaultdict(lambda: n)["new"],
    )


@program
def strings(n, v):
    word = "many" if n > 1 else "few"
    print(word, n, sep="|", end="!\n")
    return (
        f"{word:>6} {n} {float(n) / 3:.2f} {v!r} {{}}",
        "%d of %s" % (n, word),  # noqa: UP031
        f"{n}-{word}",
        word.upper(),
        ", ".join([word, str(n)]),
        str((n, [int(n)])),
    )


@program
def unpacking(n, v):
    (a, *rest), [b, (c, d)] = v, [n, (n + 1, 4)]
    merged = {**{"a": a}, "b": b}
    return [*rest, c, d], merged, (total := a + b) * total


@program
def comprehensions(n, v):
    scale = 2
    grid = [[x * y * scale for x in v] for y in range(3) if y != 1]
    last = [seen := x for x in v]
    return (
        grid,
        {k: n + k for k in (1, 2)},
        sorted({k % 2 for k in range(5)}),
        seen,
        len(last),
        tuple(x for x in reversed(v)),
    )


@program
def sorting(n, v):
    items = [3, 1, 2]
    items.sort(key=lambda item: -item)
    return (
        sorted([n, v[0], v[2]]),
        sorted([int(n), 2, 0], reverse=True),
        items,
        max(v, key=lambda x: -abs(x - n)),
        min(int(n), 2),
    )


@program
def classes(n, v):
    point = Point(n) + Point.diagonal(v[0])
    return (
        point.total,
        point.y,
        Point.twice(n),
        Pair(n, v[1]).larger(),
        Pair(n)._replace(second=1),
        dataclasses.replace(point, y=9).y,
    )


@program
def objects(n, v):
    account = Savings(v[0]).deposit(n)
    for x in v:
        if x > n:
            account.deposit(x)
    return list(account), len(account), str(account), isinstance(account, Account), bool(account)


@program
def enums(n, v):
    colour = Colour.RED if n > 1 else Colour.GREEN
    return (
        colour,
        colour.name,
        colour.value + 1,
        colour is Colour.RED,
        {Colour.RED: v, Colour.GREEN: -v}[colour],
    )


@program
def functions(n, v):
    def scale(x, by=n):
        return x * by

    chosen = scale if n > 2 else functools.partial(shifted, sign=-1)
    return (
        chosen(n),
        shifted(n, 2),
        functools.reduce(operator.add, map(scale, v)),
        list(itertools.accumulate(v, lambda a, b: a if a > b else b)),
    )


@program
def mathematics(n, v):
    x = float(n) + 3.5
    return (
        math.sqrt(x),
        math.floor(x),
        math.isnan(x),
        round(x),
        abs(-x),
        divmod(int(n), -2),
        math.pi * 2,
        math.gcd(4, 6),
        2 ** abs(int(n)),
        math.pow(x, 2),
        math.log2(x + 0.5 - float(n)),
        math.hypot(3, 4),
    )


@program
def raising(n, v):
    assert n != 0, "zero"
    if n > 4:
        raise TooLarge(f"{n} is too large", limit=4)
    return v[n]


@program
def python_division(n, v):
    return 7 // int(n), 7 / int(n)


@program
def catching(n, v):
    log = []
    try:
        v @ ops.ones((2, 2))
    except (KeyError, ValueError) as error:
        log.append(type(error).__name__)
    else:
        log.append("fine")
    finally:
        log.append("done")
    with contextlib.suppress(KeyError):
        {}["missing"]
    try:
        if n > 1:
            return log, n
    finally:
        print("leaving", v[0])
    return log, -n


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def is_even(n):
    return True if n <= 0 else is_odd(n - 1)


def is_odd(n):
    return False if n <= 0 else is_even(n - 1)


@program
def recursion(n, v):
    def walk(depth, count):
        if depth <= 0:
            return v, count
        rest, count = walk(depth - 1, count + 1)
        return rest + v * n, count

    def flat(tree):
        return [leaf for part in tree for leaf in flat(part)] if isinstance(tree, tuple) else [tree]

    return fibonacci(n), is_even(n), walk(n, 0), flat((n, (v, (1,)))), fibonacci(10)


@program
def long_loops(n, v):
    total, rows = 0, ops.zeros((50, 3), ms.int64)
    for i in range(300):
        v = (v * 3 + i) % 11
        total += i
    for i in range(50):
        rows[i] = v + i
    for row in rows:
        n = n + row[0]
    collected = []
    for i in range(40):
        collected.append(v[i % 3 :].sum())
    k = 0
    while k < 100:
        k, v = k + 7, v + 1
    return v, total, n, collected[-2:], i, k


@program
def a_long_loop_that_assigns_its_name(n, v):
    for i in range(40):
        v, i = v + i, 7
    return v, i


@program
def a_long_loop_that_decides_a_shape(n, v):
    size = 0
    for _ in range(40):
        v, size = v + n, size + 1
    return ops.ones(size).sum(), v


@program
def iterators(n, v):
    items = iter([n, n + 1, n + 2])
    first = next(items)
    pairs = list(zip(itertools.count(5), items))
    return (
        first,
        pairs,
        next(items, None),
        any(x > n for x in v),
        all(x > n for x in v),
        list(enumerate("ab", 1)),
    )


@program
def other_containers(n, v):
    queue, counts = collections.deque([n], maxlen=2), collections.defaultdict(int)
    ordered = collections.OrderedDict(a=n)
    for x in v:
        queue.append(x)
        counts["all"] += 1
    if n > 1:
        ordered["a"] = n * 5
        queue[0] = n
    return (
        list(queue),
        dict(counts),
        ordered["a"],
        (n, 1) == (v[1], 1),
        [n, v[0]].count(v[1]),
        {1: 10, 2: 20}.get(int(n), -1),
        [1, 2, 5].index(int(n)) if int(n) in [1, 2, 5] else -1,
    )


@program
def identity(n, v):
    other = v if n > 1 else v + 0
    other[0] = 50
    grid = ops.zeros((2, 2), ms.int64)
    grid[1][n % 2] = 4
    row = grid[0]
    row[0] = 9
    return v, other is v, grid


@program
def numpy_constants(n, v):
    table = np.arange(6).reshape(2, 3)
    table[0, 0] = 4
    return v + ms.Tensor(table.sum(0)), int(np.prod(table.shape)), v * np.int64(2)


@program
def cells_by_index(n, v):
    return (nn.ReLU(), lambda x: x * 2, ops.neg)[n % 3](v - 2)


@program
def run_time_ranges(n, v):
    total = 0
    for i in range(n, -3, -2):
        for j in range(i):
            if j == 3:
                break
            total += i * j
        else:
            total -= 1
    return total, len(range(n))


class Base:
    def __add__(self, other):
        return "base"

    def __rmod__(self, other):
        return "never asked"

    def __str__(self):
        return "text"

    @functools.cached_property
    def parts(self):
        return [1]


class Derived(Base):
    def __radd__(self, other):
        return "derived"


class Five:
    def __new__(cls):
        return 5

    def __init__(self):
        raise AssertionError


class Named(type):
    def __call__(cls):
        return cls.__name__


class NeverMade(metaclass=Named):
    def __init__(self):
        raise AssertionError


@program
def object_protocols(n, v):
    base = Base()
    base.parts.append(2)
    return base + Derived(), "%s" % base, base.parts, Five(), NeverMade()  # noqa: UP031


@program
def views_are_sets(n, v):
    first, second = {"a": 1, "b": 2}, {"b": 2, "a": 1}
    return (
        first.keys() == second.keys() == {"a", "b"},
        first.items() != second.items(),
        {"b": 0}.keys() <= first.keys(),
        first.keys() ^ {"a", "c"},
    )


@program
def loops_see_their_own_writes(n, v):
    sums, products, stack = [n, 2, 3], [2, n, 3], [0, 1, 2]
    for at, item in enumerate(sums):
        if at < 2:
            sums[at + 1] += item
    for at, item in zip(range(2), products):
        products[at + 1] *= item
    return sums, products, list(iter(stack.pop, 0))


@program
def writes_by_any_method(n, v):
    items, table = [1, 2], collections.UserDict(k=1)
    if n > 1:
        items.__setitem__(0, 5)
        table["k"] = 3
    return items, table["k"], operator.is_(bool(n), True)


@program
def failing_mathematics(n, v):
    return math.pow(float(n), -1), math.log(8.0, float(n) - 1 if n > 1 else 2.0)

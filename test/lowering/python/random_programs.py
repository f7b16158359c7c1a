"""Seeded random programs, and a comparison of each with what CPython makes of it in eager mode.

For a long run: `python test/lowering/python/random_programs.py FIRST_SEED COUNT [BACKEND ...]`.
"""

import contextlib
import io
import linecache
import random
import sys
from collections import Counter

import numpy as np

import msir as ms

SCALARS, VECTORS, NUMBERS = ["a", "b", "c"], ["u", "v", "w"], ["m", "n"]

OPENING = """\
def program(a, b, u, v, outer):
    c, w, m, n = a - b, u + v, 1, 2
    items, table, pair, word = [a + 1, b + 2], {"x": u * 2, "y": v * 3}, (a, u), "one"
    def bump(by):
        nonlocal c
        c = c + by
        if c > 20:
            return c - 20
        return c * 2
    def poke(vector, at):
        vector[at % 3] += 1
        return vector[0]
    def noisy(*values):
        for value in values:
            ms.ops.assign_add(STATE, value % 3)
            yield value
            print(f"{value}")
    def countdown(k):
        while k > 0:
            yield k
            k = k - 1
    total = 0
    late = lambda k=3: w.sum() + k
"""
RESULT = "a, b, c, u, v, w, m, n, items, table, pair, word, total"


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.loops = 0

    def pick(self, *options):
        chosen = self.random.choice(options)
        return chosen() if callable(chosen) else chosen

    def number(self):
        return self.pick(
            *NUMBERS,
            "0",
            "1",
            "2",
            "-3",
            lambda: f"({self.number()} + {self.number()})",
            lambda: f"int({self.pick(*SCALARS)} % 4)",
        )

    def scalar(self, depth=2):
        if depth == 0 or self.random.random() < 0.3:
            return self.pick(
                *SCALARS, *SCALARS, "items[0]", "items[-1]", "pair[0]", "outer[0]", "(STATE + 0)"
            )
        inner = lambda: self.scalar(depth - 1)  # noqa: E731
        return self.pick(
            lambda: (
                f"({inner()} {self.pick('+', '-', '*', '//', '%')} {self.pick(inner, self.number)})"
            ),
            lambda: f"({inner()} + {self.number()})",
            lambda: f"{self.vector(depth - 1)}[{self.pick('0', '-1', lambda: f'{inner()} % 3')}]",
            lambda: f"{self.vector(depth - 1)}.{self.pick('sum', 'max')}()",
            lambda: f"({inner()} if {self.condition(depth - 1)} else {inner()})",
            lambda: f"({inner()} {self.pick('and', 'or')} {inner()})",
            lambda: f"{self.pick('min', 'max')}({inner()}, {inner()})",
            lambda: f"items[{inner()} % 2]",
            lambda: f"sum(item * 2 for item in [{inner()}, {inner()}])",
            lambda: f"bump({inner()})",
            lambda: f"poke({self.pick(*VECTORS)}, {inner()})",
            "late()",
            lambda: f"next({self.stream(depth - 1)})",
            lambda: f"(a + sum(k for k in {self.stream(depth - 1)} if k > {self.scalar(0)}))",
            lambda: f"(b + sum(countdown({inner()} % 3)))",
        )

    def stream(self, depth=1):
        """A lazy iterator over scalars, whose draws may have effects."""
        values = f"{self.scalar(depth)}, {self.scalar(0)}"
        return self.pick(
            f"noisy({values})",
            f"map(bump, ({values}))",
            f"(k * m for k in noisy({values}))",
            f"(k + at for at, k in enumerate([{values}]))",
        )

    def vector(self, depth=2):
        if depth == 0 or self.random.random() < 0.4:
            return self.pick(*VECTORS, *VECTORS, "table['x']", "table['y']", "pair[1]")
        inner = lambda: self.vector(depth - 1)  # noqa: E731
        return self.pick(
            lambda: (
                f"({inner()} {self.pick('+', '-', '*')} {self.pick(inner, self.number, lambda: self.scalar(depth - 1))})"
            ),
            lambda: f"{inner()}[::-1]",
            lambda: f"({inner()} if {self.condition(depth - 1)} else {inner()})",
        )

    def condition(self, depth=1):
        simple = (
            lambda: (
                f"{self.scalar(depth)} {self.pick('<', '>', '!=', '>=')} {self.pick(lambda: self.scalar(0), self.number)}"
            ),
            lambda: f"{self.scalar(depth)} % 2",
            lambda: f"{self.number()} < {self.number()}",
            lambda: f"-2 < {self.scalar(0)} <= 4",
            lambda: f"{self.scalar(0)} in (1, m, b)",
            "word == 'one'",
            lambda: f"{self.pick('any', 'all')}(k > {self.scalar(0)} for k in {self.stream(0)})",
            lambda: f"{self.scalar(0)} in {self.stream(0)}",
        )
        joined = (
            lambda: (
                f"({self.condition(depth - 1)} {self.pick('and', 'or')} {self.condition(depth - 1)})"
            ),
            lambda: f"not ({self.condition(depth - 1)})",
        )
        return self.pick(*simple, *joined * depth)

    def simple(self):
        return self.pick(
            lambda: f"{self.pick(*SCALARS)} {self.pick('=', '+=', '-=')} {self.scalar()}",
            lambda: f"{self.pick(*SCALARS)} = {self.scalar()}",
            lambda: f"{self.pick(*VECTORS)} {self.pick('=', '=', '+=')} {self.vector()}",
            lambda: f"{self.pick(*NUMBERS)} = {self.number()} % 17",
            lambda: (
                f"{self.pick(*VECTORS, 'pair[1]')}[{self.pick('0', '1:', lambda: f'{self.scalar(1)} % 3')}] = {self.scalar(1)}"
            ),
            lambda: (
                f"{self.pick('items', 'outer')}[{self.pick('0', '-1', 'm % 2')}] = {self.scalar()}"
            ),
            lambda: f"table[{self.random.choice('xy')!r}] = {self.vector()}",
            lambda: f"total {self.pick('+=', '=', '*=')} {self.pick(self.scalar, '0', 'm')}",
            lambda: f"pair = {self.scalar(1)}, {self.vector(1)}",
            lambda: f"word = {self.random.choice(['one', 'two', 'three'])!r}",
            lambda: f"print(word, m, f'{{{self.pick(*SCALARS, *VECTORS)}}}')",
            lambda: f"ms.ops.assign_add(STATE, {self.scalar(1)})",
            lambda: self.pick(
                "a, b = b, a",
                "u, v = v, u",
                "c, w = pair",
                "items.reverse()",
                "alias = items; alias[0] = b * 2",
                "spare = c",
                "b = b + spare if a > 3 else b",
            ),
            lambda: self.pick("pass", "pass", f"assert {self.scalar(1)} != 5, 'five'"),
        )

    def block(self, depth, in_loop):
        return [
            "    " + line
            for _ in range(self.random.randint(1, 3))
            for line in self.statement(depth, in_loop)
        ]

    def cases(self, depth, in_loop):
        patterns = ["0, _", "(1 | 2) as b, 'one'", f"c, _ if {self.condition(0)}", "[*_, 'two']"]
        return [
            "    " + line
            for pattern in self.random.sample(patterns, 2)
            for line in [f"case {pattern}:", *self.block(depth, in_loop)]
        ]

    def statement(self, depth, in_loop):
        roll = self.random.random()
        if depth == 0 or roll < 0.5:
            return [self.simple()]
        if roll < 0.65:
            jump = self.pick(f"return {RESULT}", *["break", "continue"] * 2 * in_loop)
            return [f"if {self.condition()}:", f"    {self.simple()}", f"    {jump}"]
        otherwise = (
            ["else:", *self.block(depth - 1, in_loop)] if self.random.random() < 0.35 else []
        )
        if roll < 0.69:
            return [f"match {self.scalar(1)} % 3, word:", *self.cases(depth - 1, in_loop)]
        if roll < 0.82:
            return [f"if {self.condition()}:", *self.block(depth - 1, in_loop), *otherwise]
        self.loops += 1
        fuel = f"fuel{self.loops}"
        head = self.pick(
            lambda: [
                f"{fuel} = {self.scalar(0)} % 4",
                f"while {fuel} > 0{self.pick('', lambda: f' and {self.condition(0)}')}:",
                f"    {fuel} -= 1",
            ],
            lambda: [
                f"{fuel} = 0",
                "while True:",
                f"    {fuel} += 1",
                f"    if {fuel} > {self.scalar(0)} % 3:",
                "        break",
            ],
            lambda: (
                [f"for n in range({self.pick('2', '2', '35', lambda: f'{self.scalar(0)} % 4')}):"]
                if depth == 1
                else ["for n in range(2):"]
            ),
            lambda: [f"for b in {self.stream()}:"],
            lambda: [f"for b in ({self.scalar(1)}, {self.scalar(1)}):"],
        )
        return [*head, *self.block(depth - 1, True), *otherwise]

    def program(self):
        body = [*self.block(2, False), *self.block(3, False)]
        return OPENING + "\n".join([*body, f"    return {RESULT}", ""])


def plain(value):
    if isinstance(value, ms.Tensor):
        return str(value.dtype), value.tolist()
    if isinstance(value, tuple | list | dict):
        return type(value), [
            plain(item) for item in (value.items() if isinstance(value, dict) else value)
        ]
    return type(value), value


def observe(function, state, numbers):
    """All that a caller can see of one call."""
    state.set_data(ms.Tensor(1))
    args = [
        *(ms.Tensor(part) for part in (numbers[0], numbers[1], numbers[2:5], numbers[5:8])),
        [ms.Tensor(n) for n in numbers[8:]],
    ]
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            return plain((function(*args), args, state)), output.getvalue()
        except (AssertionError, NameError) as error:
            return type(error), str(error)


def compare(seed, backend):
    """Raise if the program of `seed` is refused, or differs from CPython."""
    source, file = Writer(seed).program(), f"<program {seed}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    namespace = {"ms": ms, "STATE": ms.Parameter(ms.Tensor(1)), "__name__": "program"}
    exec(compile(source, file, "exec"), namespace)
    compiled = ms.jit(namespace["program"], backend=backend)
    for numbers in np.random.default_rng(seed).integers(-4, 8, (4, 10)):
        expected = observe(namespace["program"], namespace["STATE"], numbers)
        actual = observe(compiled, namespace["STATE"], numbers)
        # A name that no path binds fails the compilation, ahead of what would fail at run time.
        fails_early = (
            actual[0] in (NameError, UnboundLocalError)
            and expected[0] is AssertionError
            and compiled.explain() == "not compiled yet"
        )
        assert fails_early or actual == expected, f"{source}\n{numbers}\n{actual}\n{expected}"


if __name__ == "__main__":
    first, count, backends = (
        int(sys.argv[1]),
        int(sys.argv[2]),
        sys.argv[3:] or ["interp", "numpy", "native"],
    )
    tally = Counter()
    for seed in range(first, first + count):
        try:
            compare(seed, backends[seed % len(backends)])
            tally["equal"] += 1
        except Exception as error:
            tally["different"] += 1
            print(f"seed {seed}: {type(error).__name__}: {str(error).splitlines()[:1]}", flush=True)
    print(dict(tally))
    sys.exit(bool(tally["different"]))

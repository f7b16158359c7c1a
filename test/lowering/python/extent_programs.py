"""Generated Python programs over the extents of a Tensor, each compared with CPython."""

import contextlib
import io
import linecache
import math
import random

import numpy as np

import msir as ms

PRELUDE = """
import collections, copy, dataclasses, fractions, functools, itertools, json, math, numbers, operator
import numpy as np
import msir as ms
from msir import ops

Pair = collections.namedtuple("Pair", "first second")

@dataclasses.dataclass
class Record:
    size: int

@dataclasses.dataclass(slots=True, frozen=True)
class Slotted:
    size: int

class Box:
    last = None

box, table, latest = Box(), {}, None
module = __import__("sys").modules[__name__]

@functools.lru_cache
def memoised(n):
    return n, type(n).__name__

@ops.constexpr
def constant(n):
    return n + 1 if type(n) is int else -1

def halves(n):
    while n > 0:
        yield n
        n //= 2

def triangle(n):
    return 0 if n <= 0 else n + triangle(n - 4)

def kind(value):
    match value:
        case 4:
            return 40
        case int():
            return 1
        case (first, *_):
            return first
    return -1
"""

INTS = """
I + I; I - I; I * I; I // K; I % K; I // (I + 0); I % (I + 0); -I; abs(I); ~I; I ** 2; I << 2; I >> 1
I & I; I | K; 2 ** h; h ** 8 * w ** 8 % 1000; min(I, I); max(I, I, K); divmod(I, K)[1]; I if B else I
int(F); round(F); math.floor(F); math.ceil(F); math.trunc(F); int(I); round(I); round(I, -1)
sum(S); math.prod(S); min(S); len(S); S[0]; sorted(S)[0]; S.index(max(S)); S.count(h); int(np.prod(S))
functools.reduce(operator.mul, S); math.gcd(I, I); math.isqrt(abs(I)); (I).bit_length(); len(x); x.size
len(range(I % 9)); sum(range(I % 9)); sum(i * h for i in range(w)); len([0] * h); len(T); int(B); B + I
{h: 1, w: 2}[h]; {3: 7}.get(I, K); len({h, w, 4}); memoised(I)[0]; constant(I); kind(I); kind(S)
Pair(I, I).second; Record(I).size; copy.deepcopy(S)[0]; sum(halves(h)); triangle(w); hash(I)
int(np.ceil(F)); int(np.arange(h).sum()); json.loads(json.dumps(S))[0]; int(str(I)); range(h)[-1]
fractions.Fraction(h, w).numerator; [*itertools.accumulate(S)][-1]; x[1:].shape[0]; x[::2].size
ops.zeros((abs(I) % 7, 2)).shape[0]; x.reshape(-1, np.prod(x.shape[1:])).shape[1]; B and I or K
"""
FLOATS = """
I / K; I * C; C * I; I / C; F + C; F * C; F / K; F - I; F + F; -F; abs(F); float(I); I / w; h ** 0.5
w ** -1; math.sqrt(h); math.log2(w); F // 2; F % 2; min(F, C); round(F, 1); float(np.sqrt(h))
np.prod(S) / K; float(np.mean(S))
"""
BOOLS = """
I < I; I >= K; I == I; I != K; F > C; F <= I; F == I; not I; bool(I); K < I <= 9; I in S; I in (3, 4)
I in range(5); K in range(h); S == S; S < S; B and B; B or B; isinstance(I, int); isinstance(F, float)
isinstance(I, numbers.Integral); type(I) is int; type(F) is float; isinstance(np.prod(S), int)
(F).is_integer(); any(n > 5 for n in S); all(S); math.isfinite(F); T == T; np.isscalar(I)
np.array_equal(S, S); I is None; all(map(lambda n: type(n) is int, S))
"""
SEQUENCES = "x.shape; x.shape[::-1]; (I, I); (*S, I); tuple([I, K]); x.T.shape; S + (K,)"
TEXTS = """
f"{I}"; f"{I:03d} {S}"; f"{F:.2f}"; "%d by %s" % (I, I); "%s" % (S,); "%5.1f" % F; "{}-{}".format(I, B)
str(I); repr(S); "x".join(map(str, S)); hex(I); "ab" * h; type(I).__name__; memoised(I)[1]; T + T
repr(np.prod(S)); "%x" % h
"""
VALUES = """
I; F; B; S; T; [I, F]; {I: S}; {S: I}; {I, I}; frozenset(S); Pair(I, F); Record(I); Slotted(I)
slice(I, None); np.prod(S); np.prod(S) * 2; np.array(S); np.array([h, None]); x * F; x + I
collections.deque(S); collections.Counter(S); ValueError(I); functools.partial(max, I).args
fractions.Fraction(I, K); [n * 2 for n in range(h)]; x[: abs(I)]; ms.Tensor(S); dict(zip("hw", S))
ops.ones(int(abs(F)) % 9); ops.leaky_relu(x, 1 / w); ops.arange(I % 5 + 1)
"""
STATEMENTS = [
    "a = I",
    "b = F",
    "a, *_ = S",
    "a += I",
    "out.append(V)",
    "out.append(V)",
    "out.append(V)",
    "print(T, I, S)",
    "box.last = V",
    "module.latest = V",
    "table[K] = V",
    "if B:\n    a = I\nelse:\n    out.append(V)",
    "if B:\n    return out, V",
    "if B:\n    raise ValueError(V0)",
    "if x.sum() > 6 * K:\n    c = I",
    "assert B, T",
    "for i in range(w):\n    out.append(i + I)",
    "for i in range(1, h, 2):\n    a = (a + i) % 50",
    "for row in x:\n    a = a + len(row)",
    "while a > K:\n    a //= 2",
    "try:\n    a = I // (h - 4)\nexcept ZeroDivisionError:\n    a = K",
    "try:\n    b = F / (w - 3)\nexcept ZeroDivisionError:\n    b = C",
    "try:\n    a = (1, 2, 3, 4)[h]\nexcept IndexError:\n    a = K",
    "try:\n    raise ValueError(I)\nexcept ValueError as error:\n    out.append(error.args)",
]
SHAPES = [(3, 5), (4, 2), (10, 3), (4, 7), (5, 5), (10, 2), (7, 3)]


def _forms(text):
    return [form.strip() for line in text.splitlines() for form in line.split(";") if form.strip()]


RULES = {
    "I": (_forms(INTS), ["h", "w", "a", "h", "w"]),
    "F": (_forms(FLOATS), ["b", "h / 2", "w * 0.7"]),
    "B": (_forms(BOOLS), ["h > w", "h % 2 == 0"]),
    "S": (_forms(SEQUENCES), ["x.shape"]),
    "T": (_forms(TEXTS), ['f"{h}"']),
    "V": (_forms(VALUES), ["h"]),
    "K": ((), ["2", "3", "4", "32"]),
    "C": ((), ["0.5", "0.1", "0.7", "1.5", "0.875", "2.0", "1.1"]),
}


def _expanded(rng, form, depth):
    """Each capital that stands alone is an expression. One inside an f-string is a leaf."""
    form, parts = form.replace("V0", rng.choice("ITS")), []
    for at, letter in enumerate(form):
        around = form[at - 1 : at] + form[at + 1 : at + 2]
        if letter in RULES and not any(c.isalpha() for c in around) and form[at - 1 : at] != ".":
            forms, leaves = RULES[letter]
            is_leaf = depth <= 0 or not forms or form.startswith('f"') or rng.random() < 0.2
            inner = rng.choice(leaves) if is_leaf else _expanded(rng, rng.choice(forms), depth - 1)
            parts.append(f"({inner})")
        else:
            parts.append(letter)
    return "".join(parts)


def source_of(seed):
    rng = random.Random(seed)
    body = ["h, w = x.shape", "a, b, c, out = h, 0.5, w, []"]
    body += [_expanded(rng, rng.choice(STATEMENTS), rng.choice((1, 2, 3))) for _ in range(3)]
    body += [f"result = {_expanded(rng, 'V', 3)}"]
    # An error that is certain is raised while compiling, so one that depends on data comes last.
    body += [_expanded(rng, "if x.sum() > 6 * K:\n    raise KeyError(V0)", 0)] * (seed % 5 == 0)
    body += ["return out, a, b, c, result"]
    return "def function(x):\n" + "".join(f"    {n}\n" for s in body for n in s.splitlines())


def load(source, name, modules):
    """A module of its own, so that each side has its own globals and caches."""
    text, file = PRELUDE + source, f"<{name}>"
    linecache.cache[file] = len(text), None, text.splitlines(True), file
    module = modules[name] = type(math)(name)
    exec(compile(text, file, "exec"), vars(module))
    return module


def plain(value):
    """With exact types, so that a symbolic extent that has leaked differs from an int."""
    name = type(value).__name__
    if isinstance(value, ms.Tensor):
        return str(value.dtype), value.shape, [f"{n:.4g}" for n in value.asnumpy().flat]
    if isinstance(value, np.ndarray):
        return value.dtype, plain(value.tolist())
    if isinstance(value, dict):
        return name, plain([*value.items()])
    if isinstance(value, set | frozenset):
        return name, sorted(map(plain, value))
    if isinstance(value, slice | Exception):
        return name, plain(value.__reduce__()[1])
    if name in ("Record", "Slotted"):
        return name, plain(value.size)
    if isinstance(value, tuple | list) or name == "deque":
        return name, [*map(plain, value)]
    # The last digit of `pow` and of `log2` depends on the library that computes it.
    return name, f"{value + 0:.13g}" if isinstance(value, float) else value


def observe(function, module, shape):
    x = ms.Tensor(np.arange(math.prod(shape), dtype=np.float32).reshape(shape) % 3)
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            result = function(x)
        except (ValueError, KeyError, AssertionError) as error:
            # A compiled call that fails leaves the caller's objects as they were.
            module.box.last, module.latest = None, None
            module.table.clear()
            return type(error), plain(error.args) if is_ours(error) else None
        except (ArithmeticError, IndexError) as error:
            module.box.last, module.latest = None, None
            module.table.clear()
            return type(error), None
    return plain([result, module.box.last, module.latest, module.table]), output.getvalue()


def is_ours(error):
    """Python's and msir's own messages may be worded differently at run time."""
    return not any(isinstance(part, str) and any(map(str.isalpha, part[:2])) for part in error.args)


def compare(source, name, modules):
    """Gives what `explain` says, once all the shapes have agreed."""
    ours, theirs = (load(source, f"{name}_{side}", modules) for side in ("compiled", "plain"))
    compiled = ms.jit(ours.function, backend="interp")
    for shape in SHAPES:
        expected = observe(theirs.function, theirs, shape)
        found = observe(compiled, ours, shape)
        assert found == expected, f"{source}for {shape}:\n{found}\n{expected}"
    return compiled.explain()

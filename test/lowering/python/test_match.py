"""`match` statements, on constant and on variable subjects."""

import collections
import dataclasses
import enum

import pytest
from python.comparison import assert_as_in_cpython, collector

import msir as ms
from msir.dialects.text import parse, to_text

PROGRAMS = []
program = collector(PROGRAMS)

Point = collections.namedtuple("Point", "x y")


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


@dataclasses.dataclass
class Scale:
    factor: object
    bias: object = 0


def classify(subject):
    match subject:
        case None | True:
            return "singleton"
        case 1 | -2.5 | "one" | Colour.RED:
            return "value"
        case []:
            return "empty"
        case Point(0, y=[*ys]) | Scale([*ys], bias=1):
            return "class", ys
        case [first, *middle, (last,) as box]:
            return first, middle, last, box
        case (_, _):
            return "pair"
        case {"op": "add" | "sub" as op, "by": int(by), **rest} if by > 0:
            return op, by, rest
        case {}:
            return "mapping"
        case str(text) | bytes(text):
            return len(text)
        case Scale(missing=_) | Scale(bias=2):
            return "bias"
        case other:
            return type(other).__name__


@program
def every_kind_of_pattern(n, x):
    subjects = [
        None,
        True,
        False,
        1.0,
        -2.5,
        "one",
        Colour.RED,
        Colour.BLUE,
        (),
        range(0),
        range(2),
    ]
    subjects += [Point(0, (1, 2)), Point(1, 2), Scale([x], 1), Scale(1, 2), Scale(1), "ab", b"abc"]
    subjects += [[x, 2, 3, [n]], (1, (2,)), collections.deque([1, 2]), {1, 2}]
    subjects += [{"op": "sub", "by": 2, "k": x}, {"op": "add", "by": -1}, collections.Counter()]
    return [classify(subject) for subject in subjects]


@program
def a_variable_subject(n, x):
    match n:
        case 0:
            x = x + 10
        case 1 | 3 as odd:
            return x * odd
        case many if many > 4:
            print("many", many)
    return x


@program
def variables_within_a_subject(n, x):
    match int(n) % 2, n > 1, x:
        case (0, big, y) if big:
            return y * 2
        case (1, _, y) | (_, False, y):
            return y + 1
    return -x


@program
def the_types_of_variables(n, x):
    found = []
    for subject in (int(n), float(n), bool(n), x, f"{n}"):
        match subject:
            case bool(flag):
                found.append(not flag)
            case int(k) | float(k):
                found.append(k + 1)
            case [*_]:
                found.append("sequence")
            case ms.Tensor(shape=(length,)):
                found.append(length)
            case str():
                found.append("text")
    return found


@program
def a_subject_chosen_by_a_variable(n, x):
    match "low" if n < 2 else "high", Colour.RED if n % 2 else Colour.BLUE:
        case "low", Colour.RED:
            return x
        case "high", colour:
            return x * colour.value + 5
    return x * 0


@program
def cases_jump_and_failed_guards_bind(n, x):
    seen = -1
    for k in range(n):
        match k:
            case 1:
                continue
            case seen if seen > 2:
                break
        x = x + k
    return x, seen


@pytest.mark.parametrize("function", PROGRAMS, ids=lambda function: function.__name__)
def test_compiled_as_in_cpython(function):
    assert_as_in_cpython(function)


def test_too_many_positional_patterns_fail_as_in_python():
    def unpack(x):
        match Point(x, x):
            case Point(_, _, _):
                return x

    with pytest.raises(TypeError, match=r"accepts 2 positional sub-patterns \(3 given\)"):
        ms.jit(unpack)(ms.Tensor(1))


def test_patterns_print_parse_and_verify():
    text = to_text(ms.jit(classify).lower(1).pyfront)
    assert to_text(parse(text)) == text
    with pytest.raises(Exception, match="has the wrong operands"):
        parse(text.replace('pattern "mapping"', 'pattern "or"')).verify()

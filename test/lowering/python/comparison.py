"""Comparison of a function of (n, x), compiled, with the same function in CPython."""

import contextlib
import io

from python.random_programs import plain

import msir as ms


def outcome(function, n):
    args = ms.Tensor(n), ms.Tensor([1, 2, 4])
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            return plain((function(*args), args)), output.getvalue()
        except Exception as error:
            return type(error), output.getvalue()


def assert_as_in_cpython(function, counts=(0, 1, 2, 3, 5)):
    compiled = ms.jit(function, backend="interp")
    # A refusal must fail the test with its message, and not pass for one of Python's errors.
    assert compiled.lower(ms.Tensor(1), ms.Tensor([1, 2, 4])).ge
    expected = [outcome(function, n) for n in counts]
    assert any(not isinstance(found, type) for found, _ in expected), expected
    for n, wanted in zip(counts, expected):
        found = outcome(compiled, n)
        assert found == wanted, f"for n = {n}:\n{found}\n{wanted}"


def collector(programs):
    def collect(function):
        programs.append(function)
        return function

    return collect

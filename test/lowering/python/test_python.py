"""Programs must give, compiled, what CPython gives, whichever way their conditions go."""

import types

import pytest
from python.python_programs import PROGRAMS, TooLarge
from python.random_programs import plain

import msir as ms


def test_a_namespace_and_a_slice_leave_with_their_values():
    compiled = ms.jit(lambda x: (types.SimpleNamespace(y=x + 1), slice(x * 2)), backend="interp")
    record, bounds = compiled(ms.Tensor(3))
    assert (int(record.y), int(bounds.stop)) == (4, 6)


def outcome(function, n, capsys):
    args = ms.Tensor(n), ms.Tensor([1, 2, 4])
    try:
        return plain((function(*args), args)), capsys.readouterr().out
    except Exception as error:
        return (
            type(error),
            str(error) if isinstance(error, TooLarge | AssertionError) else "",
            getattr(error, "limit", None),
        )


@pytest.mark.parametrize("function", PROGRAMS, ids=lambda function: function.__name__)
def test_compiled_as_in_cpython(function, backend, capsys):
    compiled = ms.jit(function)
    outcomes = [outcome(function, n, capsys) for n in (-1, 0, 1, 2, 3, 5)]
    assert any(not isinstance(found[0], type) for found in outcomes), outcomes
    compiled(ms.Tensor(1), ms.Tensor([1, 2, 4]))
    capsys.readouterr()
    assert [outcome(compiled, n, capsys) for n in (-1, 0, 1, 2, 3, 5)] == outcomes
    assert compiled.explain() == "1: the first call"

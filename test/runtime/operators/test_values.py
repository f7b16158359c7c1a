"""Every operator against the table, in eager mode and on each back end."""

from itertools import islice

import ml_dtypes
import numpy as np
import pytest
from harness import assert_close
from operators.staging import run
from operators.table import CASES

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.runtime.tensor import dispatch

IN_TEST_RANDOM = {"RandomUniform", "RandomStandardNormal", "RandomUniformInt"}
EAGER_ONLY = {"NonZero"}


def test_no_operator_is_left_out():
    # Operators of msir's own that serve effects and differentiation have no values to tabulate.
    families = {"graph", "differentiation", "custom"}
    expected = {
        name
        for name, operator in ge.OPERATORS.items()
        if operator.__module__.startswith("msir.dialects.ge.")
        and operator.header is None
        and (operator.portable or operator.__module__.rpartition(".")[2] not in families)
    }
    assert set(CASES) | IN_TEST_RANDOM == expected


@pytest.mark.parametrize("name", CASES)
def test_no_dtype_is_left_out(name):
    operator = ge.OPERATORS[name]
    tried = {
        operand.dtype
        for case in CASES[name]
        for dtype in case.dtypes
        for operand in case.node(dtype).operands
    }
    listed = {
        dtype
        for port in operator.inputs
        if not port.static and port.name != "offset_w"
        for dtype in port.dtypes
        if dtype.storage
    }
    assert listed - t.INDEX <= tried


def check(case, dtype, actual, expected, where):
    """Half precision is within 2 units of its last place, on the scale of the largest value."""
    for found, wanted in zip(actual, expected, strict=True):
        kind = t.from_numpy(wanted.dtype)
        units = 2 if kind in t.HALF else 32
        epsilon = float(ml_dtypes.finfo(kind.numpy).eps) if kind.is_inexact else 0
        try:
            assert_close(found, wanted, max(units * epsilon, case.least_tolerance), scale=np.inf)
        except AssertionError as error:
            error.add_note(f"{where}: {dtype}, {case.attrs}")
            raise


def one_dtype_in_turn(case, row):
    return [list(case.dtypes)[row % len(case.dtypes)]]


def every_dtype(case, row):
    return case.dtypes


@pytest.mark.parametrize(
    "dtypes", [one_dtype_in_turn, pytest.param(every_dtype, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("name", CASES)
def test_values(name, dtypes):
    cases = CASES[name]
    expected = {
        (row, dtype): case.expected(dtype)
        for row, case in enumerate(cases)
        for dtype in dtypes(case, row)
    }
    for (row, dtype), wanted in expected.items():
        found = dispatch.evaluate(cases[row].node(dtype))
        check(cases[row], dtype, found, wanted, f"eager, row {row}")
    if name in EAGER_ONLY:
        return
    real = [key for key in expected if key[1] not in t.COMPLEX]
    groups = {
        ("interp", "numpy", "native"): real,
        ("interp", "numpy"): [key for key in expected if key not in real],
    }
    for names, group in groups.items():
        if not group:
            continue
        for backend, arrays in run([cases[row].node(dtype) for row, dtype in group], names):
            supply = iter(arrays)
            for row, dtype in group:
                wanted = expected[row, dtype]
                found = list(islice(supply, len(wanted)))
                check(cases[row], dtype, found, wanted, f"{backend}, row {row}")

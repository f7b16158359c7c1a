"""Every operator against the table, in eager mode and on each back end."""

from collections import defaultdict
from itertools import islice

import pytest
from operators.staging import run
from operators.table import CASES

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.ge import optimizers
from msir.runtime.tensor import dispatch, rules, spec_of_tensor


def test_no_operator_is_left_out():
    # Operators of msir's own that serve effects, transforms and extents have no values to tabulate.
    families = {"graph", "differentiation", "custom", "mapping", "symbolic"}
    expected = {
        name
        for name, operator in ge.OPERATORS.items()
        if operator.__module__.startswith("msir.dialects.ge.")
        and operator.header is None
        and (operator.portable or operator.__module__.rpartition(".")[2] not in families)
    }
    # Operators that draw on random state have no fixed values either. See test_random.py.
    expected -= {operator.__name__ for operator in rules.stateful}
    # Collectives need several processes. See test/runtime/distributed.
    expected = {name for name in expected if not issubclass(ge.OPERATORS[name], ge.Collective)}
    # The optimisers are compared with recorded steps, in test/api/ge/test_variants.py.
    assert set(CASES) == expected - set(optimizers.__all__)


def is_reserved(port, case):
    """Whether the operator refuses every operand at this optional port."""
    node = case.node(case.dtypes[0]).map(spec_of_tensor)
    if port.kind != "optional" or node.inputs[port.name] is not None:
        return False
    node.inputs[port.name] = t.Spec((1,), min(port.dtypes, key=lambda dtype: dtype.code))
    try:
        node.infer()
    except (TypeError, ValueError) as error:
        return f"reserves '{port.name}'" in str(error)
    return False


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
        if not port.static and not is_reserved(port, CASES[name][0])
        for dtype in port.dtypes
        if dtype.storage
    }
    assert listed - t.INDEX <= tried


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
    checks = {
        (row, dtype): case.checker(dtype)
        for row, case in enumerate(cases)
        for dtype in dtypes(case, row)
    }

    def check(row, dtype, found, where):
        try:
            checks[row, dtype](found)
        except AssertionError as error:
            error.add_note(f"{where}, row {row}: {dtype}, {cases[row].attrs}")
            raise

    groups = defaultdict(list)
    for row, dtype in checks:
        node = cases[row].node(dtype)
        results = dispatch.evaluate(node)
        check(row, dtype, results, "eager")
        # The native back end has no complex numbers.
        names = ("interp", "numpy") if dtype in t.COMPLEX else ("interp", "numpy", "native")
        groups[names].append((row, dtype, node, len(results)))
    for names, group in groups.items():
        for backend, arrays in run([node for _, _, node, _ in group], names):
            supply = iter(arrays)
            for row, dtype, _, count in group:
                check(row, dtype, list(islice(supply, count)), backend)

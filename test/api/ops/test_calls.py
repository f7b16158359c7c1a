"""Every call of the table, eager and compiled, against MindSpore's recorded result or NumPy's."""

import math

import numpy as np
import pytest
from ops import table

import msir as ms

ALGORITHMS = ("detection", "linalg", "sequences", "statistics")
"""These families compile to many kernels."""
COMPILED = [
    pytest.param(name, marks=[pytest.mark.slow] * (name in ALGORITHMS)) for name in table.FAMILIES
]


def expectations(family):
    recorded, scope = table.recorded(family), {"np": np, "math": math, **table.INPUTS}
    with np.errstate(all="ignore"):
        return {
            call: table.plain(eval(formula, scope)) if formula else recorded[call]
            for call, formula in table.calls(family).items()
        }


def agrees(actual, expected, scale):
    if isinstance(expected, list):
        return (
            isinstance(actual, list)
            and len(actual) == len(expected)
            and all(agrees(part, wanted, scale) for part, wanted in zip(actual, expected))
        )
    if not isinstance(expected, dict):
        return actual == expected and type(actual) is type(expected)
    if not isinstance(actual, dict) or actual.keys() != expected.keys():
        return False
    (dtype,) = expected
    (shape, elements), (wanted_shape, wanted) = actual[dtype], expected[dtype]
    tolerance = 2e-3 if dtype == "float16" else 1e-5 if dtype.startswith("float") else 0
    return shape == wanted_shape and np.allclose(
        elements, wanted, tolerance, tolerance * scale, equal_nan=True
    )


def wrong_calls(family, prepare, folder):
    expected, scales = expectations(family), table.scales(family)
    function = prepare(table.function_of(expected, "msir", folder))
    results = table.plain(function(*map(ms.Tensor, table.INPUTS.values())))
    return {
        call: (actual, wanted)
        for (call, wanted), actual in zip(expected.items(), results, strict=True)
        if not agrees(actual, wanted, scales[call])
    }


@pytest.mark.parametrize("family", table.FAMILIES)
def test_eager(family, tmp_path):
    assert wrong_calls(family, lambda function: function, tmp_path) == {}


@pytest.mark.parametrize("family", COMPILED)
@pytest.mark.slow
def test_compiled(family, tmp_path):
    assert wrong_calls(family, ms.jit, tmp_path) == {}

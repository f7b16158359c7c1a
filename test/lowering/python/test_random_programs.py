import pytest
from python.random_programs import compare

from msir.lowering.driver.backends import NAMES


@pytest.mark.parametrize("seed", range(45))
def test_compiled_code_does_what_cpython_does(seed):
    compare(seed, NAMES[seed % 3])

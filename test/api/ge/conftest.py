import pytest

from msir.dialects.ge.operator import OPERATORS, WITH_SUBGRAPHS
from msir.runtime.tensor import rules


@pytest.fixture(autouse=True)
def only_built_in_operators_remain():
    yield
    for table in (OPERATORS, WITH_SUBGRAPHS):
        for name in [name for name, operator in table.items() if operator.header]:
            rules.composite.pop(table.pop(name), None)

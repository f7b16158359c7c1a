"""The operator table, lowered and run by upstream MLIR."""

from itertools import islice

import pytest
import upstream
from operators.staging import module_of
from operators.table import CASES

from msir.dialects import dtypes as t
from msir.lowering.driver import backends, passes
from msir.runtime.tensor import spec_of_tensor

pytestmark = [pytest.mark.slow, upstream.needs_mlir]


@pytest.mark.parametrize("name", CASES)
def test_mlir_and_interp_give_the_tables_values(name):
    """Each row takes its dtypes in turn, and the first row takes them all."""
    rows = []
    for at, case in enumerate(CASES[name]):
        real = [dtype for dtype in case.dtypes if dtype not in t.COMPLEX]
        for dtype in real[at % len(real) :][:1] if at and real else real:
            node = case.node(dtype)
            specs = node.map(spec_of_tensor).infer()
            if not any(spec.dtype in t.COMPLEX for spec in specs):
                rows.append((case, dtype, node, len(specs)))
    module = passes.run([passes.ToLoop()], module_of([node for _, _, node, _ in rows]))
    arrays = [operand._array() for _, _, node, _ in rows for operand in node.operands]

    for results in (upstream.run(module, arrays), backends.load(module, "interp")(arrays)):
        supply = iter(results)
        for case, dtype, _, count in rows:
            case.checker(dtype)(list(islice(supply, count)))

import numpy as np
import pytest

import msir as ms
from msir import ops
from msir.dialects import loop
from msir.dialects.diagnostics import positions
from msir.dialects.text import parse, to_text
from msir.lowering import passes

CORNERS = np.float32([np.nan, np.inf, -np.inf, -0.0, 0.0, 123456792.0, 1e-45])


def program(x):
    for step in range(2):
        if x.sum() > step and not x[0] < 0:
            x = ops.softmax(x * -0.0)
    print(f"x is {x}")
    return ms.Tensor(CORNERS), x + float("-inf")


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize("pipeline", [[], [passes.ToGe()], [passes.ToLoop()], [passes.ToNative()]])
def test_each_stage_round_trips_with_its_locations(pipeline, generic):
    module = passes.run(pipeline, ms.jit(program).lower(ops.ones(40)).pyfront)
    text = to_text(module, generic=generic, locations=True)
    assert to_text(parse(text), locations=True) == to_text(module, locations=True)
    for op in module.body.walk():
        assert positions(op.location)[0].file == __file__, op.name


def test_constants_keep_every_bit():
    module = parse(to_text(ms.jit(program).lower(ops.ones(3)).ge))
    module = parse(to_text(passes.run([passes.ToLoop()], module)))
    assert CORNERS.tobytes() in [
        op.value.tobytes() for op in module.walk() if isinstance(op, loop.Data)
    ]
